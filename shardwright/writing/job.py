"""All that the steps of writing are told. Its size does not depend on the dataset."""

import contextlib
import functools
from dataclasses import dataclass
from typing import ClassVar

from shardwright.containers.base import Container, container_named
from shardwright.core.filenames import STAGING
from shardwright.options.running import WriteOptions
from shardwright.storage import Folder
from shardwright.storage.result_file import ResultFile
from shardwright.writing.lease import Lease
from shardwright.writing.staging import Staging


@dataclass(frozen=True, kw_only=True)
class Job:
    lists_sources: ClassVar[bool] = False  # it makes its records from files, and notes which for each
    copies_sources: ClassVar[bool] = False  # it copies such notes with the records, where there are any
    output: Folder
    options: WriteOptions
    lease: Lease | None = None  # None where the job writes nothing, or cannot
    result_file: ResultFile = ResultFile()

    def __post_init__(self) -> None:
        self.container.check(self.options.cap)

    @property
    def container(self) -> Container:
        return container_named(self.options.format, self.options.compression)

    @functools.cached_property
    def staging(self) -> Staging:
        return Staging(self.output.sub(STAGING))

    def renew_lease(self) -> None:
        if self.lease:
            self.lease.renew()

    def with_heartbeat(self) -> contextlib.AbstractContextManager[None]:
        """For a step that may wait long for a store, where no launcher may be there to beat for it."""
        is_needed = self.lease and self.lease.is_taken_by_a_worker and not self.lease.process
        return self.lease.beating() if self.lease and is_needed else contextlib.nullcontext()
