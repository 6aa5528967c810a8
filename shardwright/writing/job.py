"""All that the steps of writing are told. Its size does not depend on the dataset."""

import contextlib
import functools
from dataclasses import dataclass
from typing import ClassVar

from shardwright.model.options.running import WriteOptions
from shardwright.model.output_names import STAGING
from shardwright.storage import Folder
from shardwright.storage.mailbox import Mailbox
from shardwright.writing.lease import Lease
from shardwright.writing.staging import Staging


@dataclass(frozen=True, kw_only=True)
class Job:
    lists_sources: ClassVar[bool] = False
    output: Folder
    options: WriteOptions
    lease: Lease | None = None  # None where the job writes nothing, or cannot
    mailbox: Mailbox = Mailbox()

    @functools.cached_property
    def staging(self) -> Staging:
        return Staging(self.output.sub(STAGING))

    def renew_lease(self) -> None:
        if self.lease:
            self.lease.renew()

    def showing_life(self) -> contextlib.AbstractContextManager[None]:
        """For a step that may wait long for a store, where no launcher may be there to beat for it."""
        is_needed = self.lease and self.lease.is_taken_by_a_worker and not self.lease.process
        return self.lease.beating() if self.lease and is_needed else contextlib.nullcontext()
