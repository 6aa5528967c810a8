"""All that the steps of writing are told. Its size does not depend on the dataset."""

import functools
from dataclasses import dataclass
from typing import ClassVar

from shardwright.model.options.running import WriteOptions
from shardwright.model.output_names import STAGING
from shardwright.storage import Folder
from shardwright.storage.mailbox import Mailbox
from shardwright.writing.lock import Lease
from shardwright.writing.staging import Staging


@dataclass(frozen=True, kw_only=True)
class Job:
    lists_sources: ClassVar[bool] = False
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
