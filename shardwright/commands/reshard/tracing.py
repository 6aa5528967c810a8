"""What is noted of each record beside its place: its group, its relatives and its line of the index."""

import json
from itertools import accumulate

from shardwright.commands.reshard.inputs import InputFile, ReshardInputs
from shardwright.commands.reshard.references import References, ReshardJob
from shardwright.containers.framing import FRAME_OVERHEAD
from shardwright.containers.tfrecord import TFRecord
from shardwright.core.hashing import content_digest
from shardwright.core.relatives import AUGMENTED, export_keys, image_key
from shardwright.dataset.groups import (
    IndexLine,
    ShardIndex,
    group_of,
    line_without_source,
    record_length,
    relatives_in,
    with_record_length,
)
from shardwright.dataset.manifest import sources_name
from shardwright.dataset.statistics import ExampleValues, filename_key, identify
from shardwright.features.columns import GROUP_KEYS
from shardwright.features.schema import IMAGE
from shardwright.images.sniff import image_format


class RecordTracer:
    """Takes the records of one file, or of a range of it, in their order."""

    def __init__(self, source: InputFile, inputs: ReshardInputs, job: ReshardJob) -> None:
        self._inputs, self._options, features = inputs, job.options, inputs.manifest.features
        self._group_keys = inputs.group_keys.get(source.folder.url, GROUP_KEYS) if inputs.looks_at_groups else ()
        self._image_key, self._name_key = features.key_of(IMAGE, "image"), features.key_of(IMAGE, "filename")
        self._partner_keys = [each.keys["image"] for each in features.values() if each.source and "image" in each.keys]
        self._makes_samples = bool(job.options.split) or inputs.looks_at_groups
        self._index = _index_of(source, inputs, job)
        lines = self._index.lines() if self._index else []
        offsets = accumulate((record_length(line) + FRAME_OVERHEAD for line in lines), initial=0)
        # Only TFRecord has offsets, by which a line is found in a range of the file, and after damage.
        self._by_offset = dict(zip(offsets, lines, strict=False)) if source.file.format == TFRecord.name else None
        self._in_order = iter(lines)
        self.is_traced, self.has_augmented = True, False

    def add(self, record: bytes, offset: int, follows_damage: bool, references: References) -> None:
        if not (self._makes_samples or self._inputs.has_index):
            return
        line = self._line(len(record), offset, follows_damage)
        features = identify(record)[1] if self._options.split or self._group_keys or not line else {}
        name = line[0] if line else group_of(features, [self._name_key or filename_key(features)])
        relatives = self._relatives(line, name)
        image = self._image(features)
        digest = content_digest(image) if image else ""
        if self._inputs.has_index:
            self.is_traced &= bool(line)
            own = with_record_length(line or line_without_source(name, digest, relatives), len(record))
            references.lines.append(json.dumps(own, separators=(",", ":")))
        if self._makes_samples:
            self.has_augmented |= AUGMENTED in relatives
            keys = [*relatives, *self._keys_in(features, name)] if self._options.finds_groups else []
            references.groups.append(group_of(features, self._group_keys))
            references.digests.append(digest)
            references.relatives.append(keys)
            references.names.append(name)

    def _line(self, length: int, offset: int, follows_damage: bool) -> IndexLine | None:
        if self._by_offset is None:
            return None if follows_damage else next(self._in_order, None)
        line = self._by_offset.get(offset)
        return line if line and record_length(line) == length else None

    def _relatives(self, line: IndexLine | None, name: str) -> tuple[str, ...]:
        if line:
            return relatives_in(line)
        return self._index.relatives_by_name(name) if self._index else ()

    def _image(self, features: ExampleValues) -> bytes:
        """A record's longest value that is an image file, or in our own records the one so named."""
        if self._image_key in features:
            return b"".join(features[self._image_key].items)
        values = (data for each in features.values() if each.kind == "bytes" for data in each.items)
        return max(filter(image_format, values), key=len, default=b"")

    def _keys_in(self, features: ExampleValues, name: str) -> list[str]:
        """Those that the record itself shows, for want of which an older index would part relatives."""
        keys = export_keys(name) if self._options.split else []
        pair = [self._image_key, *self._partner_keys] if self._partner_keys else []
        return keys + [image_key(content_digest(b"".join(features[key].items))) for key in pair if key in features]


def _index_of(source: InputFile, inputs: ReshardInputs, job: ReshardJob) -> ShardIndex | None:
    if not source.entry or not (manifest := inputs.datasets.get(source.folder.url)):
        return None
    data = source.folder.read_if_present(sources_name(source.entry.file))
    index = ShardIndex(manifest, source.split, source.entry.file, data)
    if job.options.split and job.options.finds_groups:
        index.require(source.path)
    return index
