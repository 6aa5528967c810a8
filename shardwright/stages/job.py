"""All that the steps of a build are told. Its size does not depend on the dataset."""

import functools
from dataclasses import dataclass

from shardwright.model.options.build import BuildOptions
from shardwright.model.output_names import STAGING
from shardwright.sources.base import Source
from shardwright.stages.inputs import Inputs
from shardwright.stages.stubs import ImageStaging
from shardwright.writing.job import Job


@dataclass(frozen=True, kw_only=True)
class BuildJob(Job):
    lists_sources = True
    options: BuildOptions
    inputs: Inputs
    functions: tuple[str, ...] = ()  # fingerprints of the user's own augmentations

    @property
    def source(self) -> Source:
        return self.inputs.source

    @functools.cached_property
    def staging(self) -> ImageStaging:
        return ImageStaging(self.output.sub(STAGING), self.source, self.options)
