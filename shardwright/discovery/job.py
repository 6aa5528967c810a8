"""What the steps of a build are given."""

from dataclasses import dataclass

from shardwright.discovery.inputs import Inputs
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Source
from shardwright.writing.job import Job


@dataclass(frozen=True, kw_only=True)
class BuildJob(Job):
    lists_sources = True
    options: BuildOptions
    inputs: Inputs
    config: bytes = b""  # for build.yaml
    functions: tuple[str, ...] = ()  # fingerprints of the user's own augmentations

    @property
    def source(self) -> Source:
        return self.inputs.source
