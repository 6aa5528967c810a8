"""WebDataset shards: tars in which key.jpg has key.cls, key.txt or key.json beside it."""

import contextlib
import functools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.filenames import IMAGE_EXTENSIONS, extension
from shardwright.core.geometry import Size
from shardwright.core.listing import File, Ignored, ListingItem, UsedFile
from shardwright.core.text import as_text
from shardwright.core.vocabulary import is_mask_column
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Branch
from shardwright.sources.contents import InputContents
from shardwright.sources.packed import PackedSource, file_in, span_of
from shardwright.sources.row_annotations import FurtherImage, WideRow, annotated_rows
from shardwright.sources.rows import ImageRow, RowFile, split_of, takes_own_labels
from shardwright.storage.archives.folder import fault_of
from shardwright.storage.archives.member import Flaw, Member, archive_stem, is_archive
from shardwright.storage.archives.tar import TAR_BLOCK, TarReader, is_tar
from shardwright.storage.archives.unpacking import has_hidden_part
from shardwright.storage.spool import SpoolWriter
from shardwright.tables.objects import upright_size

_SIDECARS = ("cls", "txt", "json")
_LARGEST_SIDECAR = 1 << 20
_PEEKED_MEMBERS, _PEEKED_BYTES = 60, 16 << 20
# YOLO's lines of numbers and LabelMe's shapes lie beside their images too.
_ANNOTATION = re.compile(rb'\s*(\d+([ \t]+[-+.\deE]+){4,}\s*(\n|$)|\{.*"(shapes|objects|annotations)"\s*:)', re.DOTALL)


_Runs = dict[str, list[dict[str, File | bytes]]]  # by key


def _key_and_field(name: str) -> tuple[str, str]:
    """The field starts at the first dot of the file's own name."""
    folder, slash, own = name.rpartition("/")
    key, _, field = own.partition(".")
    return folder + slash + key, field.lower()


def _is_image(field: str) -> bool:
    return field.rpartition(".")[2] in IMAGE_EXTENSIONS


def _is_sidecar(member: Member) -> bool:
    return extension(member.name) in _SIDECARS and not member.flaw and member.span.size <= _LARGEST_SIDECAR


def _has_pairs(parts: Iterable[set[str]], samples: int) -> bool:
    """Samples of input.jpg and target.png have no text beside them, but the same parts each."""
    for usual, alike in Counter(map(frozenset, parts)).most_common(1):
        return len(usual) > 1 and 2 * alike > samples and not any(each[:1].isdigit() for each in usual)
    return False


@dataclass(frozen=True)
class WebDatasetSource(PackedSource):
    @classmethod
    def recognise(cls, contents: InputContents, options: BuildOptions) -> Self | None:
        shards = [file for file in contents.files if is_archive(file.name)]
        is_about_folders = options.annotations or options.label_level or options.labels_from == "folder"
        if is_about_folders or contents.inside or any(shard.name.lower().endswith(".zip") for shard in shards):
            return None
        source = cls.of(shards, contents, options)
        return source if source and source._has_samples(shards[0]) else None

    def _has_samples(self, shard: Member) -> bool:
        spans, fields = self.unpacker.spans, defaultdict[str, set[str]](set)
        if not is_tar(spans.read(shard.span.part(0, min(TAR_BLOCK, shard.span.size)))):
            return False
        tar, parts = TarReader(spans, shard.span, self.root.path(shard.name)), defaultdict[str, set[str]](set)
        for member in islice(tar, _PEEKED_MEMBERS):
            if tar.position + member.span.size > _PEEKED_BYTES:
                break
            key, field = _key_and_field(member.name)
            if _is_image(field) and not has_hidden_part(member.name):
                parts[key].add(field.rpartition(".")[0] or ("" if not self.options.image_column else field))
            field = field.rpartition(".")[2]
            if field in _SIDECARS and _ANNOTATION.match(tar.read(member)):
                return False
            if not has_hidden_part(member.name):
                fields[key].add("image" if _is_image(field) else field)
        if any("cls" in each for each in fields.values()):
            return True
        images = [key for key in fields if "image" in fields[key]]
        paired = [key for key in images if fields[key].intersection(_SIDECARS)]
        # Class folders with a text beside each image are as likely, unless the tar is numbered as shards are.
        is_shard = archive_stem(shard.name)[-1].isdigit() or not any("/" in key for key in images)
        return is_shard and (2 * len(paired) > len(images) or _has_pairs(parts.values(), len(images)))

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[ListingItem | Branch]:
        if not branch.place:
            yield from self.a_branch_each()
            return
        shard = self.file_of(branch)
        runs = defaultdict[str, list[dict[str, File | bytes]]](list)
        yield from self._read_members(shard, runs)
        rows, columns, image = list[WideRow](), Counter[str](), ""
        for sample in (sample for own in runs.values() for sample in _samples(own)):
            if images := _by_column(sample, self.options.image_columns):
                main = images.pop(image := self._choose(images, shard))
                further = {name: self._further_image(file) for name, file in images.items()}
                size = functools.partial(self._size, main)
                rows.append(WideRow(ImageRow(len(rows) + 1, main, self._values(sample)), further, size))
                columns.update(images.keys())
                yield from (Ignored(file.name) for file in images.values())
        if rows and (lacking := [name for name in self.options.image_columns[1:] if name not in columns]):
            raise UsageError(
                f"No sample in {self.root.path(shard.name)} has the image {lacking[0]!r}. Correct --image-column."
            )
        # An image that only a few samples have is a stray.
        usual = [
            name for name in sorted(columns) if 2 * columns[name] > len(rows) or name in self.options.image_columns
        ]
        # Once the user names a column, the images in the others are passed over.
        named = (*self.options.image_columns, *self.options.label_names)
        read = [name for name in usual if name in named or not (named or self.options.labels_from)]
        yield from (UsedFile(row.further[name].file.name) for row in rows for name in read if name in row.further)
        yield from annotated_rows(rows, image, usual, RowFile(shard, split_of(shard, self), "WebDataset samples"), self)

    def _read_members(self, shard: Member, runs: _Runs) -> Iterator[Ignored | UsedFile]:
        """Fills `runs` with the fields of each stretch of members that share a key. Yields those that are no images."""
        last = None
        tar = TarReader(self.unpacker.spans, shard.span, self.root.path(shard.name))
        with self.unpacker.writer(shard.span, "samples") as spool:
            for member in tar:
                key, field = _key_and_field(member.name)
                is_image = _is_image(field) and not (
                    has_hidden_part(member.name) and member.flaw is not Flaw.UNSAFE_NAME
                )
                if is_image or _is_sidecar(member):
                    if key != last or field in runs[key][-1]:
                        runs[last := key].append({})
                    runs[key][-1][field] = self._image(tar, member, spool) if is_image else tar.read(member)
                if not is_image:
                    yield Ignored(member.name)
                    if _is_sidecar(member) and takes_own_labels(self.options):
                        yield UsedFile(member.name)

    def _further_image(self, file: File) -> FurtherImage:
        if file.fault:
            return FurtherImage(file)
        return FurtherImage(file, span_of(file), functools.partial(self.unpacker.spans.read, span_of(file)))

    def _size(self, file: File) -> Size | None:
        return None if file.fault else upright_size(self.unpacker.spans.read(span_of(file)))

    def _values(self, sample: Mapping[str, File | bytes]) -> dict[str, Any]:
        """A field such as output.cls goes by its last part, unless that is ambiguous or the user names it in full."""
        values, sidecars = dict[str, Any](), {field: each for field, each in sample.items() if isinstance(each, bytes)}
        endings, named = Counter(field.rpartition(".")[2] for field in sidecars), self.options.label_names
        for field, data in sidecars.items():
            ending = field.rpartition(".")[2]
            is_short = ending == "json" or (endings[ending] == 1 and field not in (*named, *self.options.keep_columns))
            _add_values(values, ending if is_short else field, data)
        return values

    def column_names(self, file: Member) -> Collection[str]:
        tar = TarReader(self.unpacker.spans, file.span, self.root.path(file.name))
        members = (member for member in islice(tar, _PEEKED_MEMBERS) if _is_sidecar(member))
        return {name for member in members for name in self._values({_key_and_field(member.name)[1]: tar.read(member)})}

    def _image(self, tar: TarReader, member: Member, spool: SpoolWriter) -> File:
        if member.span.size > self.options.max_file_size:
            member = member._replace(flaw=member.flaw or Flaw.TOO_LARGE)
        if fault := fault_of(member):
            return File(member.name, fault=fault)
        return file_in(member.name, tar.kept(member, spool).span)

    def _choose(self, images: Mapping[str, File], shard: Member) -> str:
        found = [name for name in images if name in self.options.image_columns[:1] or not self.options.image_column]
        if len(found) > 1:
            found = [name for name in found if name in IMAGE_EXTENSIONS or name in ("image", "img")] or found
            found = [name for name in found if not is_mask_column(name)] or found
        if len(found) != 1:
            raise UsageError(
                f"A sample in {self.root.path(shard.name)} has the images "
                f"{', '.join(file.name for file in images.values())}.",
                *([Candidate(image_column=",".join(sorted(images)))] if found else []),
                *(Candidate(image_column=name) for name in sorted(images)),
            )
        return found[0]


def _by_column(sample: Mapping[str, File | bytes], given: Sequence[str]) -> dict[str, File]:
    """depth.png goes by depth, unless that is ambiguous or the user names it in full."""
    images = {field: each for field, each in sample.items() if isinstance(each, File)}
    stems, spelled = Counter(field.rpartition(".")[0] for field in images), {n.lower().lstrip("."): n for n in given}

    def column(field: str) -> str:
        stem = field.rpartition(".")[0]
        name = stem if stem and stems[stem] == 1 and field not in spelled else field
        return spelled.get(name, name)

    return {column(field): each for field, each in images.items()}


def _samples(runs: list[dict[str, File | bytes]]) -> Iterator[dict[str, File | bytes]]:
    """From the runs of neighbouring members with one key. They are one sample, unless a field comes again."""
    whole = {field: each for run in runs for field, each in run.items()}
    for sample in [whole] if len(whole) == sum(map(len, runs)) else runs:
        # The key itself has a dot where 22.05.jpg has 22.05.cls, and 22.06.jpg has 22.06.cls.
        by_stem = defaultdict[str, dict[str, File | bytes]](dict)
        for field, each in sample.items():
            by_stem[field.rpartition(".")[0]][field.rpartition(".")[2]] = each
        are_whole = all(
            any(isinstance(each, File) for each in own.values()) and (len(own) > 1 or stem[:1].isdigit())
            for stem, own in by_stem.items()
        )
        yield from by_stem.values() if are_whole and len(by_stem) > 1 else [sample]


def _add_values(values: dict[str, Any], field: str, data: bytes) -> None:
    if field != "json":
        values[field] = as_text(data).lstrip("\ufeff").strip()
        return
    # A sample with broken JSON has no label, and is rejected for that.
    with contextlib.suppress(ValueError, RecursionError):
        found = json.loads(data)
        for name, value in found.items() if isinstance(found, dict) else [("json", found)]:
            values.setdefault(name, value)
