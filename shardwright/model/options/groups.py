"""The order in which options are presented, in --help and in docs/options.md."""

from shardwright.model.options.annotations import AnnotationOptions
from shardwright.model.options.build import BuildOptions
from shardwright.model.options.declare import Options
from shardwright.model.options.existing import ExtractOptions, ReshardOptions
from shardwright.model.options.images import ImageOptions
from shardwright.model.options.labels import LabelOptions
from shardwright.model.options.running import RunOptions, VerifyOptions, WriteOptions
from shardwright.model.options.sources import SourceOptions


def _grouped() -> dict[str, list[str]]:
    groups, placed = {}, set[str]()
    for title, kind in (
        ("Labels and splits", LabelOptions),
        ("Boxes, masks and captions", AnnotationOptions),
        ("Archives, tables and arrays", SourceOptions),
        ("Images", ImageOptions),
        ("Running", RunOptions),
        ("Shards", WriteOptions),
        ("Augmentation and records", BuildOptions),
        ("Checks", VerifyOptions),
    ):
        groups[title] = [name for name in kind.declared() if name not in placed]
        placed.update(groups[title])
    return {title: groups[title] for title in sorted(groups, key=("Shards", "Checks", "Running").__contains__)}


def groups_of(kind: type[Options]) -> dict[str, list[str]]:
    """For a command whose own options come before those that it shares with `build`."""
    shared = {title: [name for name in GROUPS[title] if name in kind.declared()] for title in ("Shards", "Running")}
    return {"Records": [name for name in kind.declared() if name not in WriteOptions.declared()], **shared}


GROUPS = _grouped()
OF_EXISTING_RECORDS: dict[str, type[Options]] = {"reshard": ReshardOptions, "extract": ExtractOptions}
