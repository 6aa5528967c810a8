"""All that the steps of a build are told. Its size does not depend on the dataset."""

import functools
from dataclasses import dataclass

from shardwright.dataset.lock import Lease
from shardwright.dataset.manifest import STAGING
from shardwright.dataset.staging import Staging
from shardwright.mailbox import Mailbox
from shardwright.options.commands import BuildOptions, WriteOptions
from shardwright.planning.inputs import Inputs
from shardwright.planning.source import Source
from shardwright.storage import Folder


@dataclass(frozen=True, kw_only=True)
class Job:
    output: Folder
    options: WriteOptions
    lease: Lease | None = None  # None where the launcher's lock on a local folder is enough
    mailbox: Mailbox = Mailbox()

    @functools.cached_property
    def staging(self) -> Staging:
        return Staging(self.output.sub(STAGING))

    def renew_lease(self) -> None:
        if self.lease:
            self.lease.renew()


@dataclass(frozen=True, kw_only=True)
class BuildJob(Job):
    options: BuildOptions
    inputs: Inputs
    functions: tuple[str, ...] = ()  # fingerprints of the user's own augmentations

    @property
    def source(self) -> Source:
        return self.inputs.source
