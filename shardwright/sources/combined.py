"""Several INPUTs as one, each in a folder that is named for its split or for itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from shardwright.model.errors import UsageError
from shardwright.model.found import File, Found, Ignored, Labelled
from shardwright.model.options.build import BuildOptions
from shardwright.model.options.images import ImageOptions
from shardwright.model.rejects import Rejected
from shardwright.sources.base import Branch, Source
from shardwright.sources.contents import Contents
from shardwright.storage.joined import TOP, JoinedFolder
from shardwright.storage.selection import Selection


@dataclass(frozen=True)
class CombinedSource(Source):
    parts: tuple[tuple[str, Source], ...]

    @classmethod
    def recognise(cls, contents: Contents, options: BuildOptions) -> None:
        """No single path is of this kind."""

    @classmethod
    def of(cls, parts: Sequence[tuple[str, Source]]) -> Self:
        seen: dict[str, Source] = {}
        for name, source in parts:
            if seen.setdefault(name, source) is not source:
                raise UsageError(f"{seen[name]} and {source} would both be {name!r}. Give one glob for the two.")
        return cls(Selection(JoinedFolder(TOP, tuple((name, each.root) for name, each in parts))), tuple(parts))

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

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[Found | Branch]:
        for at in [int(branch.place[0])] if branch.place else range(len(self.parts)):
            folder, source = self.parts[at]
            for item in source.list(Branch(branch.name, branch.place[1:]), to_the_bottom=to_the_bottom):
                if isinstance(item, Branch):
                    yield _outer(at, item)
                elif isinstance(item, Labelled):
                    file = _moved(item.file, at, folder)
                    yield Labelled(file, replace(item.row, name=file.name))
                elif isinstance(item, Ignored):
                    yield Ignored(f"{folder}/{item.name}")
                else:
                    yield _moved(item, at, folder) if isinstance(item, File) else item

    def read(self, files: Sequence[File], options: ImageOptions) -> Iterator[bytes | Rejected]:
        answers = []
        for at, (_, source) in enumerate(self.parts):
            own = [
                replace(file, name=str(file.place[1]), place=file.place[2:]) for file in files if file.place[0] == at
            ]
            answers.append(source.read(own, options))
        for file in files:
            answer = next(answers[int(file.place[0])])
            yield replace(answer, name=file.name) if isinstance(answer, Rejected) else answer

    def __str__(self) -> str:
        return " and ".join(str(source) for _, source in self.parts)


def _outer(at: int, branch: Branch) -> Branch:
    return Branch(branch.name, (at, *branch.place))


def _moved(file: File, at: int, folder: str) -> File:
    return replace(file, name=f"{folder}/{file.name}", place=(at, file.name, *file.place))
