"""What the readers of Parquet and WebDataset shards need beside them: Hugging Face's card, and timm's index."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from shardwright.containers.base import RowContainer
from shardwright.containers.hub_features import card_fields
from shardwright.containers.layout import Coordinates, Plain
from shardwright.core.hashing import fingerprint
from shardwright.core.reading_code import reading_code
from shardwright.core.text import byte_size, count, printable
from shardwright.dataset.manifest import Manifest

_MOST_CLASSES = 200  # in the text; the YAML has all
_UNITS = {
    "bbox": "x, y, width and height of each box",
    "keypoints": "x, y and visibility of each point",
    "corners": "x and y of each corner",
}


def card_files(manifest: Manifest, container: RowContainer) -> dict[str, bytes]:
    files = {"README.md": _front_matter(manifest, container) + "\n".join(_text(manifest, container))}
    if container.name == "webdataset":
        splits = {
            name: {
                "name": name,
                "num_samples": split.records,
                "filenames": [shard.file for shard in split.shards],
                "shard_lengths": [shard.records for shard in split.shards],
            }
            for name, split in manifest.splits.items()
        }
        files["_info.json"] = json.dumps({"splits": splits}, indent=1) + "\n"
    return {name: text.encode() for name, text in files.items()}


def _front_matter(manifest: Manifest, container: RowContainer) -> str:
    """Without `configs`, `datasets` drops splits with other names than its own. Without `features`, it guesses."""
    import yaml

    splits = manifest.splits.items()
    files = [{"split": name, "path": f"{name}-*{container.suffix}"} for name, _ in splits]
    sizes = [{"name": name, "num_bytes": split.bytes, "num_examples": split.records} for name, split in splits]
    # `datasets` caches a folder by this text alone, and would go on serving the records from before an update.
    version = f"Shards {fingerprint([shard.sha256 for shard in manifest.shards])}"
    content = {
        "configs": [{"config_name": "default", "description": version, "data_files": files}],
        "dataset_info": {"features": card_fields(container.hub_features()), "splits": sizes},
    }
    unshared = json.loads(json.dumps(content))  # or a list that is there twice would become an alias
    return f"---\n{yaml.safe_dump(unshared, sort_keys=False, width=1 << 30)}---\n\n"


def _text(manifest: Manifest, container: RowContainer) -> Iterator[str]:
    splits, columns = manifest.splits, container.layout.columns
    records = count(sum(split.records for split in splits.values()), "record")
    yield f"# Dataset card\n\nThis dataset has {records}. It was written and verified by {manifest.written_by}."
    yield "`manifest.json` has the SHA-256 of every file. Read it from this folder:\n"
    yield f"```python\n{reading_code(container.name, '.', {name: len(s.shards) for name, s in splits.items()})}\n```\n"
    sizes = ([name, f"{s.records:,}", f"{len(s.shards):,}", byte_size(s.bytes)] for name, s in splits.items())
    yield from _section("Splits", ["Split", "Records", "Shards", "Size"], sizes)
    yield from _section("Features", ["Name", "Type"], _described(container.hub_features(), ""))
    for column in columns:
        if isinstance(column, Coordinates):
            yield f"`{column.group}.{column.name}` has the {_UNITS[column.name]}, in pixels.\n"
    main = manifest.features.target
    named = [each for each in columns if isinstance(each, Plain) and each.names]
    for column in named:
        is_counted = bool(main and column.keys[0] in main.keys.values())
        counts = {name: split.class_counts for name, split in splits.items() if is_counted and split.class_counts}
        title = "Classes" if len(named) == 1 else f"Classes {named.index(column) + 1}"
        yield from _classes(title, column.name, enumerate(column.names), counts)
    if manifest.classes and not named:  # those of a mask
        counts = {name: split.class_counts for name, split in splits.items() if split.class_counts}
        yield from _classes("Classes", "Id", ((id, name) for name, id in manifest.classes.items()), counts)


def _classes(
    title: str, column: str, names: Iterable[tuple[int, str]], counts: Mapping[str, Mapping[str, int]]
) -> Iterator[str]:
    rows = [
        [str(id), *(f"{split.get(name, 0):,}" for split in counts.values()), name]
        for id, name in islice(names, _MOST_CLASSES + 1)
    ]
    yield from _section(title, [column, *counts, "Name"], rows[:_MOST_CLASSES])
    if len(rows) > _MOST_CLASSES:
        yield f"These are the first {_MOST_CLASSES}.\n"


def _described(struct: Mapping[str, Any], prefix: str) -> Iterator[list[str]]:
    for name, declared in struct.items():
        if "_type" in declared:
            yield [prefix + name, _type_text(declared)]
        else:
            yield from _described(declared, f"{prefix}{name}.")


def _type_text(declared: Mapping[str, Any]) -> str:
    if "feature" in declared:
        return f"list of {_type_text(declared['feature'])}"
    if "shape" in declared:
        return f"{declared['dtype']} array of {' x '.join(str(side or 'any') for side in declared['shape'])}"
    return str(declared.get("dtype") or declared["_type"])


def _section(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """An indented code block, in which no name can be taken for Markdown or HTML."""
    table = [list(map(printable, row)) for row in (header, *rows)]
    widths = [min(40, max(map(len, column))) for column in zip(*table, strict=True)]
    yield f"## {title}\n"
    yield from ("    " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    yield ""
