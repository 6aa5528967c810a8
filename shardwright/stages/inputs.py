"""The images and label files that a build reads. Nothing is touched until a worker, or a local check, asks."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from shardwright.dataset.manifest import read_manifest
from shardwright.labels import find_readers
from shardwright.labels.base import LabelFile, LabelReader, LabelSearch
from shardwright.labels.classes import read_classes
from shardwright.model.errors import UsageError
from shardwright.model.names import class_name
from shardwright.model.options.build import BuildOptions
from shardwright.model.output_names import MANIFEST
from shardwright.sources import frames
from shardwright.sources.base import Source
from shardwright.sources.given import Given, given_as, has_table
from shardwright.stages.class_ids import GivenClasses
from shardwright.stages.named_files import NamedPath
from shardwright.storage import Folder, Settings, folder_at
from shardwright.storage.archives.member import is_archive
from shardwright.storage.local import storage_error
from shardwright.storage.spool import Spool


@dataclass(frozen=True)
class Inputs:
    given: Given
    output: Folder | None
    spool: Spool | None
    options: BuildOptions
    labels_at: tuple[NamedPath, ...]
    classes_at: NamedPath | None
    annotations_at: NamedPath | None
    exclude_at: NamedPath | None = None

    @classmethod
    def at(
        cls,
        value: Any,
        output: Folder | None,
        options: BuildOptions,
        s3: Settings,
        spool: Spool | None = None,
        tables: Folder | None = None,
        label_frame: object = None,
    ) -> Self:
        """DataFrames are saved in `tables`."""
        given = given_as(value, options, s3, tables)
        may_hold_labels = all(not path.is_remote or is_archive(path.url) for path in given.paths)

        def named(written: object) -> NamedPath | None:
            return NamedPath.of(written, may_hold_labels, s3) if isinstance(written, str) else None

        if tables and label_frame is not None:
            labels = [named(frames.save(frames.table_of(label_frame), tables))]
        elif options.label_files:
            labels = [named(name) for name in options.label_files if name not in options.label_arrays]
        else:
            labels = [NamedPath(table)] if (table := given.label_table) else []
        spool = spool or (Spool.of(output) if output else None)
        return cls(
            given,
            output,
            spool,
            options,
            tuple(filter(None, labels)),
            named(options.classes),
            named(options.annotations),
            named(options.exclude),
        )

    def __getstate__(self) -> dict[str, Any]:
        """What a search has listed stays behind, or the job would grow with its input."""
        return {name: value for name, value in vars(self).items() if name != "search"}

    @property
    def _named(self) -> list[NamedPath]:
        return [each for each in (*self.labels_at, self.classes_at, self.annotations_at, self.exclude_at) if each]

    @property
    def files(self) -> list[Folder]:
        return [*self.given.paths, *(each.path.parent()[0] for each in self._named if not each.in_input)]

    @functools.cached_property
    def source(self) -> Source:
        return self.given.open(self.output, self.spool, self.options)

    def _find(self, named: NamedPath | None) -> Folder | None:
        return named.find(self.source, self.spool, self.options) if named else None

    def _file(self, named: NamedPath | None) -> LabelFile | None:
        return LabelFile(*path.parent()) if (path := self._find(named)) else None

    @functools.cached_property
    def search(self) -> LabelSearch:
        files = tuple(filter(None, map(self._file, self.labels_at)))
        return LabelSearch(self.source, self.options, files, self._find(self.annotations_at))

    def readers(self) -> Sequence[LabelReader]:
        needs_none = self.source.has_own_labels and not (self.labels_at or self.annotations_at)
        return () if needs_none else find_readers(self.search)

    @property
    def exclude_file(self) -> LabelFile | None:
        return self._file(self.exclude_at)

    def classes(self) -> GivenClasses:
        if file := self._file(self.classes_at):
            dataset = file.folder if file.name == MANIFEST else file.folder.sub(file.name)
            if dataset.is_folder():
                if not (ids := read_manifest(dataset).classes):
                    raise UsageError(f"--classes: the dataset in {dataset.url} has no classes. Name another.")
                return ids
            return read_classes(file, self.options.label_encoding)
        return tuple(map(class_name, self.options.classes)) if self.options.classes else None

    def check(self) -> None:
        """Raises UsageError for the mistakes that show without a listing, and without writing to the spool."""
        if not self._uses_spool():
            self.check_labels()

    def check_labels(self) -> None:
        self.classes()
        if (file := self.exclude_file) and not file.folder.stat(file.name):
            raise UsageError(f"The file {file.path} does not exist. Check --exclude.")
        for reader in self.readers() if self.labels_at else ():
            next(reader.read(self.search), None)

    def _uses_spool(self) -> bool:
        return self.source.is_packed or any(each.may_be_packed for each in self._named)

    @property
    def _is_remote(self) -> bool:
        return any(path.is_remote for path in self.given.paths)

    def may_need_preparing(self) -> bool:
        """False only where that is certain without the network."""
        return self._is_remote or bool(self.source.preparations())

    def may_have_rows(self) -> bool:
        """False only where that is certain without the network and the spool."""
        if self.labels_at or self.annotations_at or not self.options.may_have_table or self._is_remote:
            return self.options.may_have_table
        return not self.source.has_own_labels and (self._uses_spool() or bool(self.readers()))


def without_frame(options: dict[str, Any]) -> tuple[dict[str, Any], object]:
    """The options with a file's name in place of a DataFrame of labels, and that DataFrame."""
    if not frames.is_frame(frame := options.get("labels_from")):
        return options, None
    return options | {"labels_from": frames.FRAME}, frame


@contextlib.contextmanager
def opened_inputs(
    value: Any, label_frame: object, output: Folder, options: BuildOptions, s3: Settings, is_local: bool, is_plan: bool
) -> Iterator[Inputs]:
    """A plan writes nothing to OUTPUT, and so has its spool in a temporary folder."""
    spool, has_frames = Spool.of(output), has_table(value) or label_frame is not None
    with contextlib.ExitStack() as stack:
        tables = spool.folder if has_frames else None
        if is_plan or (is_local and has_frames):
            try:
                scratch = tempfile.TemporaryDirectory(prefix="shardwright-", ignore_cleanup_errors=True)
            except OSError as error:
                raise storage_error("write to", "the temporary folder (TMPDIR)", error) from None
            tables = folder_at(stack.enter_context(scratch))
            spool = Spool(tables) if is_plan else spool
        yield Inputs.at(value, output, options, s3, spool, tables, label_frame)
