"""WebDataset shards: tars in which key.jpg has key.cls, key.txt or key.json beside it."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

from shardwright.core.errors import UsageError
from shardwright.core.filenames import IMAGE_EXTENSIONS
from shardwright.core.listing import File, Ignored, ListingItem
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.text import as_text
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Branch
from shardwright.sources.contents import InputContents
from shardwright.sources.packed import PackedSource, file_in
from shardwright.sources.rows import ImageRow, RowFile, labelled_rows, split_of
from shardwright.storage.archives.folder import fault_of
from shardwright.storage.archives.member import Flaw, Member, archive_stem, is_archive
from shardwright.storage.archives.tar import TAR_BLOCK, TarReader, is_tar
from shardwright.storage.archives.unpacking import has_hidden_part
from shardwright.storage.spool import SpoolWriter

_SIDECARS = ("cls", "txt", "json")
_LARGEST_SIDECAR = 1 << 20
_PEEKED_MEMBERS, _PEEKED_BYTES = 60, 16 << 20
# YOLO's lines of numbers and LabelMe's shapes lie beside their images too.
_ANNOTATION = re.compile(rb'\s*(\d+([ \t]+[-+.\deE]+){4,}\s*(\n|$)|\{.*"(shapes|objects|annotations)"\s*:)', re.DOTALL)


def _key_and_field(name: str) -> tuple[str, str]:
    """The field starts at the first dot of the file's own name."""
    folder, slash, own = name.rpartition("/")
    key, _, field = own.partition(".")
    return folder + slash + key, field.lower()


def _is_image(field: str) -> bool:
    return field.rpartition(".")[2] in IMAGE_EXTENSIONS


def _is_sidecar(member: Member) -> bool:
    return _key_and_field(member.name)[1] in _SIDECARS and not member.flaw and member.span.size <= _LARGEST_SIDECAR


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
        tar = TarReader(spans, shard.span, self.root.path(shard.name))
        for member in islice(tar, _PEEKED_MEMBERS):
            if tar.position + member.span.size > _PEEKED_BYTES:
                break
            key, field = _key_and_field(member.name)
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
        return is_shard and 2 * len(paired) > len(images)

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[ListingItem | Branch]:
        if not branch.place:
            yield from self.a_branch_each()
            return
        shard = self.file_of(branch)
        images, values = defaultdict[str, list[File]](list), defaultdict[str, dict[str, Any]](dict)
        tar = TarReader(self.unpacker.spans, shard.span, self.root.path(shard.name))
        with self.unpacker.writer(shard.span, "samples") as spool:
            for member in tar:
                key, field = _key_and_field(member.name)
                is_hidden = has_hidden_part(member.name) and member.flaw is not Flaw.UNSAFE_NAME
                if _is_image(field) and not is_hidden:
                    images[key].append(self._image(tar, member, spool))
                    continue
                if _is_sidecar(member):
                    _add_values(values[key], field, tar.read(member))
                yield Ignored(member.name)
        rows = []
        for number, (key, files) in enumerate(images.items(), 1):
            chosen = self._choose(files, shard)
            rows.append(ImageRow(number, chosen, values[key]))
            yield from (_passed_over(file, chosen) for file in files if file is not chosen)
        yield from labelled_rows(rows, RowFile(shard, split_of(shard, self), "WebDataset samples"), self)

    def column_names(self, file: Member) -> Collection[str]:
        tar, values = TarReader(self.unpacker.spans, file.span, self.root.path(file.name)), dict[str, Any]()
        for member in islice(tar, _PEEKED_MEMBERS):
            if _is_sidecar(member):
                _add_values(values, _key_and_field(member.name)[1], tar.read(member))
        return values.keys()

    def _image(self, tar: TarReader, member: Member, spool: SpoolWriter) -> File:
        if member.span.size > self.options.max_file_size:
            member = member._replace(flaw=member.flaw or Flaw.TOO_LARGE)
        if fault := fault_of(member):
            return File(member.name, fault=fault)
        return file_in(member.name, tar.kept(member, spool).span)

    def _choose(self, files: Sequence[File], shard: Member) -> File:
        last = {_key_and_field(file.name)[1]: file for file in files}
        wanted = (self.options.image_column or "").lower().lstrip(".")
        fields = [field for field in last if wanted in ("", field)]
        if len(fields) > 1:
            fields = [field for field in fields if "." not in field] or fields
        if len(fields) != 1:
            raise UsageError(
                f"A sample in {self.root.path(shard.name)} has the images {', '.join(file.name for file in files)}. "
                f"Say which to take, as in --image-column {min(last)}."
            )
        return last[fields[0]]


def _passed_over(file: File, chosen: File) -> ListingItem:
    if file.name != chosen.name:
        return Ignored(file.name)
    fault = Rejected(file.name, Reason.REPEATED_NAME, "a later member of the same name takes its place")
    return File(f"{file.name} (earlier)", fault=fault)


def _add_values(values: dict[str, Any], field: str, data: bytes) -> None:
    if field != "json":
        values[field] = as_text(data).lstrip("\ufeff").strip()
        return
    # A sample with broken JSON has no label, and is rejected for that.
    with contextlib.suppress(ValueError, RecursionError):
        found = json.loads(data)
        for name, value in found.items() if isinstance(found, dict) else [("json", found)]:
            values.setdefault(name, value)
