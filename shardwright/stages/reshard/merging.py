"""What the records of several inputs are, taken together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from shardwright.dataset.manifest import Manifest, SplitEntry
from shardwright.model.errors import UsageError
from shardwright.model.schema import Feature, keys_by_role
from shardwright.sources.records.groups import COPIES, has_copies

_FILES = {"original", "jpeg", "png"}


def merged_manifest(
    ours: Mapping[str, Manifest], splits: Sequence[tuple[str, str]], is_dealt_anew: bool
) -> tuple[Manifest, list[str]]:
    """`ours` is by folder. `splits` has each split's name with its dataset's folder, or with "" for anyone's files."""
    classes, known = _merged_classes(ours), [manifest for manifest in ours.values() if not manifest.is_opaque]
    is_all_known = len(known) == len(ours) and all(url for _, url in splits)
    if not is_all_known or len(set(map(_form, known))) > 1:
        opaque = Manifest(compression="none", features={}, is_opaque=True, splits={}, summary={}, options={})
        warning = "The inputs differ in what their records hold, so the manifest lists no features and no classes."
        return opaque, [warning] if known else []
    first, encodings = known[0], {manifest.encoding for manifest in known}
    shapes = zip(*(manifest.image_shape or () for manifest in known), strict=True)
    merged = Manifest(
        compression="none",
        encoding=first.encoding if len(encodings) == 1 else "original",
        image_shape=first.image_shape and [_common(sides) for sides in shapes],
        label_type=first.label_type,
        classes=classes,
        features={key: _merged_feature([manifest.features[key] for manifest in known]) for key in first.features},
        splits=_merged_splits(ours, splits, is_dealt_anew),
        summary={},
        options=_grouping_options(known),
    )
    may_repeat = len(known) > 1 and (key := keys_by_role(merged.features).get("source_id"))
    return merged, [f"Records keep their bytes, so {key} may repeat between the merged datasets."] if may_repeat else []


def _grouping_options(manifests: Sequence[Manifest]) -> dict[str, Any]:
    """Those that a later --split needs, to keep records together."""
    options = {name: each.options[name] for each in manifests if has_copies(each.options) for name in COPIES}
    column = next(filter(None, (each.options.get("split_group") for each in manifests)), None)
    return options | ({"split_group": column} if column else {})


def _merged_classes(ours: Mapping[str, Manifest]) -> dict[str, int]:
    by_name, by_id = dict[str, tuple[str, int, str]](), dict[int, tuple[str, int, str]]()
    for url, manifest in ours.items():
        for name, id in manifest.classes.items():
            for other in by_name.setdefault(name, (name, id, url)), by_id.setdefault(id, (name, id, url)):
                if other[:2] != (name, id):
                    raise UsageError(
                        f"The class ids disagree: {other[0]!r} is {other[1]} in {other[2]}, and {name!r} is {id} in "
                        f"{url}. reshard changes no record, so build both with one list of --classes."
                    )
    return {by_id[id][0]: id for id in sorted(by_id)}


def _form(manifest: Manifest) -> tuple[object, ...]:
    """Datasets that agree in this are read by one parser."""
    features = frozenset((key, each.type, each.role, each.tensor) for key, each in manifest.features.items())
    encoding = "file" if manifest.encoding in _FILES else manifest.encoding
    return features, encoding, manifest.label_type, (manifest.image_shape or [0])[-1]


def _common(values: Sequence[int | None]) -> int | None:
    return values[0] if len(set(values)) == 1 else None


def _merged_feature(features: list[Feature]) -> Feature:
    length, shapes = _common([each.length for each in features]), [each.shape for each in features]
    has_one_rank = None not in shapes and len({len(shape or ()) for shape in shapes}) == 1
    return replace(
        features[0],
        length=length,
        is_list=length is None or any(each.is_list for each in features),
        shape=[_common(sides) for sides in zip(*(shape or () for shape in shapes), strict=True)]
        if has_one_rank
        else None,
        is_optional=any(each.is_optional for each in features),
    )


def _merged_splits(
    ours: Mapping[str, Manifest], splits: Sequence[tuple[str, str]], is_dealt_anew: bool
) -> dict[str, SplitEntry]:
    merged: dict[str, SplitEntry] = {}
    for name, url in splits:
        split = ours[url].splits[name]
        so_far = merged.setdefault(name, SplitEntry(0, 0, [], {}, split.features))
        for other in merged.values() if is_dealt_anew else [so_far]:
            if other.is_unlabelled != split.is_unlabelled:
                raise UsageError(
                    f"The split {name} of {url} would be mixed with one that has {'' if split.is_unlabelled else 'no '}"
                    f"labels, and it has {'none' if split.is_unlabelled else 'them'}. Name only the splits that "
                    f"belong together, as in '{url}/train-*'."
                )
            if other.features != split.features:
                raise UsageError(
                    f"The unlabelled split {name} of {url} would be mixed with one that has other keys. Build both "
                    "with the same release and --keep-columns."
                )
        merged[name] = replace(so_far, class_counts=dict(Counter(so_far.class_counts) + Counter(split.class_counts)))
    return merged
