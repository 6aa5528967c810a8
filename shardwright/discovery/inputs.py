"""The images and label files that a build reads. Nothing is touched until a worker, or a local check, asks."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, cast

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.filenames import MANIFEST
from shardwright.core.names import class_name
from shardwright.core.patterns import BAND_WILDCARD
from shardwright.dataset.manifest import read_manifest
from shardwright.discovery.class_ids import GivenClasses
from shardwright.discovery.path_columns import check_matched_in_images, check_roles
from shardwright.features.schema import Features
from shardwright.labels import find_join
from shardwright.labels.annotations.python_rows import ROWS, save_rows
from shardwright.labels.annotations.run_table import RunTableReader
from shardwright.labels.annotations.sidecar import ANNOTATIONS_ROUND
from shardwright.labels.base import LabelFile, LabelSearch, PartnerArea
from shardwright.labels.classes import read_class_map, read_classes
from shardwright.labels.column_source import BY_NAME, BY_PLACE
from shardwright.labels.join import Join
from shardwright.labels.keyed_rows import KEY_ROUND
from shardwright.labels.named_rows import NamedRows
from shardwright.labels.partner_files import round_of_partner
from shardwright.labels.search_area import area_at
from shardwright.options.build import BuildOptions
from shardwright.options.labels import input_patterns
from shardwright.sources import frames
from shardwright.sources.band_files import BandSource
from shardwright.sources.base import Source
from shardwright.sources.contents import archive_around, file_at, look_at
from shardwright.sources.given import InputSpec, given_as, has_table
from shardwright.sources.input_patterns import with_typed_patterns
from shardwright.sources.packed import unpacker_of
from shardwright.storage import Folder, Settings, folder_at
from shardwright.storage.archives.folder import ArchiveFolder, Archives
from shardwright.storage.archives.member import is_archive
from shardwright.storage.local import storage_error
from shardwright.storage.selection import Selection, select_files, split_glob
from shardwright.storage.spool import Spool


@dataclass(frozen=True)
class NamedPath:
    path: Folder  # perhaps a glob
    in_input: str = ""  # a relative path that leads nowhere from the current folder

    @classmethod
    def of(cls, written: str, may_be_in_input: bool, s3: Settings) -> Self:
        path = folder_at(written, s3)
        is_relative = may_be_in_input and "://" not in written and not written.startswith(("/", "~"))
        is_here = not is_relative or _exists(folder_at("."), written) or archive_around(path)
        return cls(path, "" if is_here else os.path.normpath(written))

    @property
    def may_be_packed(self) -> bool:
        return any(map(is_archive, self.path.url.split("/")))

    def find(self, source: Source, spool: Spool | None, options: BuildOptions) -> Folder:
        if self.in_input:
            inside = _below(source.root, self.in_input)
            return source.root.sub(inside) if _exists(source.root, inside) else self.path
        is_whole_archive = is_archive(self.path.url) and file_at(self.path)
        found = (self.path, "") if is_whole_archive else archive_around(self.path)
        if not found:
            return self.path
        archive, inside = found
        if isinstance(root := source.root, ArchiveFolder):
            top, spans = ArchiveFolder(root.archives.url, root.archives), root.archives.unpacker.spans
            is_in_input = any(spans.root.path(file.name) == archive.url for file in root.archives.files)
            if top.url == archive.url or (is_in_input and _exists(top, _below(top, inside))):
                return top.sub(_below(top, inside))
        # Under its own path, an archive that lies in INPUT would be taken for one of INPUT's folders.
        url = f"archive:/{archive.parent()[1]}" if archive.url.startswith(f"{root.url}/") else archive.url
        contents = look_at(archive, None, spool)
        top = ArchiveFolder(url, Archives(url, unpacker_of(contents, options), contents.files))
        return top.sub(_below(top, inside))

    def for_each_input(self, source: Source) -> list[tuple[str, Folder]]:
        """Its own path for each of several inputs, by their names. Nothing where one path is for them all.

        A relative path may lie in each, and a glob may have a wildcard where the paths of the inputs differ.
        """
        inputs = [(name, own.root) for name, own in source.inputs if name]
        if self.in_input:
            if _exists(source.root, self.in_input):
                return []
            return [(name, root.sub(self.in_input)) for name, root in inputs if _exists(root, self.in_input)]
        found = [(name, _narrowed(self.path, root)) for name, root in inputs]
        if len({path.url for _, path in found} - {self.path.url}) < len(found):
            return []
        return [(name, path) for name, path in found if _may_be_there(path)]


def _may_be_there(path: Folder) -> bool:
    return bool(file_at(path)) or replace(path, url=split_glob(path.url)[0]).is_folder()


def _narrowed(glob: Folder, input: Folder) -> Folder:
    """With the folders of the input's path in place of the wildcards that match them."""
    parts, own = glob.url.split("/"), input.url.split("/")
    for at, (part, folder) in enumerate(zip(parts[:-1], own, strict=False)):
        if part != folder and (part == "**" or not Selection(input, part).includes(folder)):
            break
        parts[at] = folder
    return replace(glob, url="/".join(parts))


def _exists(folder: Folder, name: str) -> bool:
    """A glob does if the folder before its pattern does. One that starts with its pattern is taken as it is."""
    if folder.stat(name) or folder.sub(name).is_folder():
        return True
    fixed, pattern = split_glob(name)
    return bool(pattern) and folder.sub(fixed).is_folder()


def _below(folder: Folder, name: str) -> str:
    """The path may be given with an archive's wrapper folder, or without."""
    if isinstance(folder, ArchiveFolder) and f"{name}/".startswith(wrapper := folder.archives.wrapper):
        return name[len(wrapper) :] if _exists(folder, name[len(wrapper) :]) else name
    return name


@dataclass(frozen=True)
class Inputs:
    given: InputSpec
    output: Folder | None
    spool: Spool | None
    options: BuildOptions
    labels_at: tuple[NamedPath, ...]
    classes_at: NamedPath | None
    annotations_at: NamedPath | None
    exclude_at: NamedPath | None = None
    class_map_at: NamedPath | None = None
    lists_at: NamedPath | None = None
    pairs_at: tuple[NamedPath, ...] = ()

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
        """DataFrames and rows of annotations are saved in `tables`."""
        if not options.input_pattern and (typed := with_typed_patterns({}, value, s3)):
            options = options.changed(input_pattern=input_patterns(typed["input_pattern"]))
        check_roles(options)
        given = given_as(value, options, s3, tables)
        may_hold_labels = all(not path.is_remote or is_archive(path.url) for path in given.paths)

        def named(written: object) -> NamedPath | None:
            return NamedPath.of(written, may_hold_labels, s3) if isinstance(written, str) else None

        annotations = named(options.annotations)
        if tables and isinstance(label_frame, _AnnotationRows):
            annotations, labels = NamedPath(save_rows(label_frame.rows, tables, options)), []
        elif tables and label_frame is not None:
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
            annotations,
            named(options.exclude),
            named(options.class_map),
            named(None if options.splits_from == "none" else options.splits_from),
            tuple(filter(None, (named(path) for _, path in options.pair))),
        )

    def __getstate__(self) -> dict[str, Any]:
        """What a search has listed stays behind, or the job would grow with its input."""
        return {name: value for name, value in vars(self).items() if name not in ("search", "join")}

    @property
    def _named(self) -> list[NamedPath]:
        others = self.classes_at, self.annotations_at, self.exclude_at, self.class_map_at, self.lists_at
        return [each for each in (*self.labels_at, *self.pairs_at, *others) if each]

    @property
    def files(self) -> list[Folder]:
        return [*self.given.paths, *(each.path.parent()[0] for each in self._named if not each.in_input)]

    @functools.cached_property
    def source(self) -> Source:
        source = self.given.open(self.output, self.spool, self.options)
        check_matched_in_images(source, self.options)
        return BandSource(source.selection, source) if BAND_WILDCARD in self.options.input_wildcards else source

    def _find(self, named: NamedPath | None) -> Folder | None:
        return named.find(self.source, self.spool, self.options) if named else None

    def _file(self, named: NamedPath | None) -> LabelFile | None:
        return LabelFile(*path.parent()) if (path := self._find(named)) else None

    @functools.cached_property
    def search(self) -> LabelSearch:
        files = tuple(filter(None, map(self._file, self.labels_at)))
        by_input = self.annotations_at.for_each_input(self.source) if self.annotations_at else []
        annotations = self._find(self.annotations_at)
        return LabelSearch(self.source, self.options, files, annotations, tuple(by_input), tuple(self._partners()))

    def _partners(self) -> Iterator[PartnerArea]:
        for name, named in zip(self.options.partners, self.pairs_at, strict=True):
            paths = named.for_each_input(self.source) or [("", named.find(self.source, self.spool, self.options))]
            for below, path in paths:
                select_files(path, None, "Check --pair.")  # it has to be a folder or a glob
                yield PartnerArea(name, area_at(path, self.source.selection, "--pair"), below)

    @functools.cached_property
    def join(self) -> Join:
        join = find_join(self.search, self._find(self.lists_at))
        if self.options.run_order and not any(RunTableReader in each.formats for each in join.sources):
            raise UsageError("--run-order is for a table of run lengths, and none is read.", Candidate(run_order=None))
        return join

    @property
    def exclude_file(self) -> LabelFile | None:
        return self._file(self.exclude_at)

    def files_of_flags(self) -> set[str]:
        """The names in INPUT of those that --classes, --class-map and --exclude read, and no label reader does."""
        files = filter(None, map(self._file, (self.classes_at, self.class_map_at, self.exclude_at)))
        root = self.source.root
        names = {name for file in files if (name := root.name_of(file.folder.real_path(file.name)))}
        names = {name for name in names if self.source.selection.includes(name) and root.stat(name)}
        if names:
            names.difference_update(root.name_of(path) for each in self.join.sources for path in each.whole_files)
        return names

    def classes(self) -> GivenClasses:
        if (features := self.classes_dataset()) is not None:
            if not features.classes:
                raise UsageError(f"--classes: the dataset in {self.options.classes} has no classes. Name another.")
            return features.classes
        if file := self._file(self.classes_at):
            return read_classes(file, self.options.label_encoding)
        return tuple(map(class_name, self.options.classes)) if self.options.classes else None

    def classes_dataset(self) -> Features | None:
        """The schema of the dataset that --classes names, if it names one."""
        if not (file := self._file(self.classes_at)):
            return None
        dataset = file.folder if file.name == MANIFEST else file.folder.sub(file.name)
        return read_manifest(dataset).features if dataset.is_folder() else None

    def class_map(self) -> dict[str, str]:
        if file := self._file(self.class_map_at):
            return read_class_map(file, self.options.label_encoding)
        return dict(cast(Any, self.options.class_map or ()))

    @property
    def is_at_hand(self) -> bool:
        """Whether the launcher can look at the input, which it cannot over the network or through the spool."""
        return not (any(folder.is_remote for folder in self.files) or self._uses_spool())

    def possible_rounds(self) -> list[str]:
        """Those that the join may need, going by the options alone."""
        options, rounds = self.options, []
        if any(_is_glob(path) for path in self.given.paths):
            named = dict(zip(map(round_of_partner, options.partners), self.pairs_at, strict=True))
            globs = {ANNOTATIONS_ROUND: self.annotations_at, **named}
            rounds = [round for round, each in globs.items() if each and _is_glob(each.path)]
        if options.may_have_table and (options.input_wildcards or options.table_keys):
            rounds.append(KEY_ROUND)
        may_have_lists = options.splits_from != "none" and not options.states_splits
        if options.may_have_table or options.targets or options.pair or may_have_lists:
            rounds += [BY_PLACE, BY_NAME]
        return rounds

    def check(self) -> None:
        """Raises UsageError for the mistakes that show without a listing, and without writing to the spool."""
        if not self._uses_spool():
            self.check_labels()

    def check_labels(self) -> None:
        self.classes()
        self.class_map()
        _ = self.search
        if (file := self.exclude_file) and not file.folder.stat(file.name):
            raise UsageError(f"The file {file.path} does not exist. Check --exclude.")
        if self.labels_at:
            readers = (reader for each in self.join.sources if isinstance(each, NamedRows) for reader in each.readers)
            for reader in readers:
                next(reader.read(reader.own_search(self.search)), None)

    def _uses_spool(self) -> bool:
        return self.source.is_packed or any(each.may_be_packed for each in self._named)

    @property
    def _is_remote(self) -> bool:
        return any(path.is_remote for path in self.given.paths)

    def may_need_preparing(self) -> bool:
        """False only where that is certain without the network."""
        return self._is_remote or bool(self.source.preparations())

    def may_have_rows(self) -> bool:
        """From label files or annotations. False only where that is certain without the network and the spool."""
        if self.is_at_hand:
            return any(each.formats and each.rounds for each in self.join.sources)
        may_be_read = self.labels_at or self.annotations_at or self._is_remote or not self.source.has_own_labels
        return bool(may_be_read and (self.options.may_have_table or self.options.targets))


def _is_glob(path: Folder) -> bool:
    return bool(split_glob(path.url)[1])


class _AnnotationRows(NamedTuple):
    rows: Iterable[object]


def without_frame(options: dict[str, Any]) -> tuple[dict[str, Any], object]:
    """The options with a file's name in place of a DataFrame of labels or of rows of annotations, and those."""
    if isinstance(rows := options.get("annotations"), Iterable) and not isinstance(rows, str | bytes):
        if frames.is_frame(rows):
            table = frames.table_of(rows)
            rows = (dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True))
        return options | {"annotations": ROWS}, _AnnotationRows(rows)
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
