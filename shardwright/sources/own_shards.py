"""A dataset of ours in another format than TFRecord as INPUT. Its shards give the same Examples."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from shardwright.containers.base import CONTAINERS
from shardwright.containers.framing import BrokenRecord
from shardwright.containers.tfrecord import TFRecord
from shardwright.core import activity
from shardwright.core.errors import DamageError
from shardwright.dataset.files import format_by_name
from shardwright.options.build import BuildOptions
from shardwright.sources.contents import InputContents
from shardwright.sources.records import RecordSource, own_shard
from shardwright.storage.archives.member import Member
from shardwright.storage.archives.zip_data import open_member


@dataclass(frozen=True)
class OwnShardSource(RecordSource):
    @classmethod
    def recognise(cls, contents: InputContents, options: BuildOptions) -> Self | None:
        files = [file for file in contents.files if format_by_name(file.name)]
        if all(format_by_name(file.name) == TFRecord.name for file in files):
            return None
        one_of_each = {posixpath.dirname(file.name): file.name for file in files}.values()
        return cls.of(files, contents, options) if all(own_shard(contents, name) for name in one_of_each) else None

    def _records(self, file: Member) -> Iterator[tuple[int | None, bytes]]:
        path = self.root.path(file.name)
        try:
            with open_member(self.unpacker.spans, file.span, path) as stream:
                for record in CONTAINERS[format_by_name(file.name)]().read(stream):
                    activity.working_on(path)
                    yield None, record
        except BrokenRecord as broken:
            raise DamageError(
                f"{path} is damaged: {broken}. Restore it, or save what can be saved with shardwright reshard "
                "--skip-damaged."
            ) from None
