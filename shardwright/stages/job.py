"""All that the steps of a build are told. Its size does not depend on the dataset."""

from dataclasses import dataclass

from shardwright.model.options.build import BuildOptions
from shardwright.sources.base import Source
from shardwright.stages.inputs import Inputs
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
