"""Several INPUTs as one, each in a folder that is named for its split or for itself."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.listing import File, Ignored, LabelNotes, ListingItem, Row
from shardwright.core.rejects import Rejected
from shardwright.core.splits import is_split_name
from shardwright.core.traced_file import in_input
from shardwright.features.image import ImageFile
from shardwright.options.build import BuildOptions
from shardwright.options.images import ImageOptions
from shardwright.sources.base import Branch, Source
from shardwright.sources.contents import InputContents
from shardwright.storage.joined import TOP, JoinedFolder
from shardwright.storage.selection import Selection

T = TypeVar("T")


@dataclass(frozen=True)
class _JoinedSelection(Selection):
    parts: tuple[tuple[str, Selection], ...] = ()

    def includes(self, name: str, is_folder: bool = False) -> bool:
        inside = ((own, name[len(top) + 1 :]) for top, own in self.parts if name.startswith(f"{top}/"))
        return all(own.includes(rest, is_folder) for own, rest in inside)


@dataclass(frozen=True)
class CombinedSource(Source):
    parts: tuple[tuple[str, Source], ...]

    @classmethod
    def recognise(cls, contents: InputContents, options: BuildOptions) -> None:
        """No single path is of this kind."""

    @classmethod
    def of(cls, parts: Sequence[tuple[str, Source]]) -> Self:
        seen: dict[str, Source] = {}
        for name, source in parts:
            if seen.setdefault(name, source) is not source:
                raise UsageError(f"{seen[name]} and {source} would both be {name!r}. Give one glob for the two.")
        root = JoinedFolder(TOP, tuple((name, each.root) for name, each in parts))
        return cls(_JoinedSelection(root, parts=tuple((name, each.selection) for name, each in parts)), tuple(parts))

    @property
    def inputs(self) -> Sequence[tuple[str, Source]]:
        return self.parts

    @property
    def names(self) -> Sequence[str]:
        names = [name for name, _ in self.parts]
        return () if all(map(is_split_name, names)) else names

    @property
    def is_packed(self) -> bool:
        return any(source.is_packed for _, source in self.parts)

    @property
    def has_own_labels(self) -> bool:
        return all(source.has_own_labels for _, source in self.parts)

    @property
    def is_remote(self) -> bool:
        return any(source.is_remote for _, source in self.parts)

    def preparations(self) -> Sequence[Branch]:
        return [_outer(at, branch) for at, (_, source) in enumerate(self.parts) for branch in source.preparations()]

    def prepare(self, branch: Branch) -> None:
        self.parts[int(branch.place[0])][1].prepare(Branch(branch.name, branch.place[1:]))

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[ListingItem | Branch]:
        for at in [int(branch.place[0])] if branch.place else range(len(self.parts)):
            folder, source = self.parts[at]
            for item in source.list(Branch(branch.name, branch.place[1:]), to_the_bottom=to_the_bottom):
                if isinstance(item, Branch):
                    yield _outer(at, item)
                elif isinstance(item, Ignored):
                    yield Ignored(f"{folder}/{item.name}")
                elif isinstance(item, LabelNotes):
                    yield notes_in(folder, item) if self.names else item
                else:
                    yield _image_in(item, at, folder) if isinstance(item, File | Row) else item

    def read(self, files: Sequence[File], options: ImageOptions) -> Iterator[bytes | Rejected]:
        answers = self._ask(files, lambda source, own: source.read(own, options))
        for file, answer in zip(files, answers, strict=True):
            yield replace(answer, name=file.name) if isinstance(answer, Rejected) else answer

    def checksums(self, files: Sequence[File], options: ImageOptions) -> Iterator[object]:
        if len({source.checksum_kind for _, source in self.parts}) > 1:
            return super().checksums(files, options)
        return self._ask(files, lambda source, own: source.checksums(own, options))

    def etags(self, files: Sequence[File]) -> Sequence[int | None]:
        if not self.is_remote:
            return super().etags(files)
        return list(self._ask(files, lambda source, own: iter(source.etags(own))))

    def record_files(self) -> Sequence[str]:
        return [path for _, source in self.parts for path in source.record_files()]

    def _ask(self, files: Sequence[File], ask: Callable[[Source, Sequence[File]], Iterator[T]]) -> Iterator[T]:
        """Each source about its own files. The answers come in the order of `files`."""
        answers = [
            ask(source, [replace(f, name=str(f.place[1]), place=f.place[2:]) for f in files if f.place[0] == at])
            for at, (_, source) in enumerate(self.parts)
        ]
        return (next(answers[int(file.place[0])]) for file in files)

    def __str__(self) -> str:
        return " and ".join(str(source) for _, source in self.parts)


def _outer(at: int, branch: Branch) -> Branch:
    return Branch(branch.name, (at, *branch.place))


def notes_in(folder: str, notes: LabelNotes) -> LabelNotes:
    """As those of one input among several."""
    texts = (text if title == "Labels" else f"{title.lower()}: {text}" for title, text in notes.inferred)
    inferred = tuple((f"In {folder}", text) for text in texts)
    return replace(notes, inferred=inferred, declared=replace(notes.declared, scope=f"{folder}/"))


def _image_in(image: File | Row, at: int, folder: str) -> File | Row:
    if isinstance(image, File):
        return in_input(image, at, folder)
    columns = {name: _moved_cell(cell, at, folder) for name, cell in image.columns.items()}
    return replace(image, file=in_input(image.file, at, folder), columns=columns)


def _moved_cell(cell: object, at: int, folder: str) -> object:
    """A further image without a folder is read by the build's own source."""
    if isinstance(cell, ImageFile) and cell.folder is None:
        return ImageFile(None, in_input(cell.file, at, folder))
    return cell
