"""--update: each value of the masks keeps its class and its id.

A new build takes those from all the values that it finds. 255 is the class 1 beside 0 alone, the class 2 beside 0 and
128, and ignored beside 0, 1 and 2. So one new mask would change the meaning of all the others.
"""

from collections.abc import Mapping
from dataclasses import replace

from msgspec import structs

from shardwright.core.errors import REPLACING, Candidate, UsageError
from shardwright.core.text import some_of
from shardwright.core.values import OTHERS, LabelRules
from shardwright.dataset.manifest import Manifest
from shardwright.discovery.class_ids import keeping_ids
from shardwright.discovery.previous import MaskValue, Remembered
from shardwright.discovery.profile import InputProfile
from shardwright.features.keys import IGNORE
from shardwright.features.mask_classes import spelled
from shardwright.features.mask_files import is_no_data
from shardwright.features.masks import Segmentation
from shardwright.options.build import BuildOptions

_Key = tuple[str, int]  # a table, and a value
_IGNORED = ""  # in place of a class


def _present(profile: InputProfile) -> set[_Key]:
    return {(each.mask_table, value) for each in profile.declared for value in each.mask_values}


def mask_values(profile: InputProfile, before: Remembered) -> list[MaskValue]:
    """For the manifest. A value that no mask has any more may return."""
    classes = profile.labels.mask_classes
    known = {(table, value): (name, id) for table, value, name, id in before.mask_values}
    known |= {key: classes.get(key, (_IGNORED, IGNORE)) for key in _present(profile)}
    return [(*key, *known[key]) for key in sorted(known)]


def keeping_mask_classes(profile: InputProfile, old: Manifest, options: BuildOptions) -> InputProfile:
    """Raises UsageError where a new value would join the class of an old one unasked."""
    labels, present = profile.labels, _present(profile)
    if not present:
        return profile
    known = Remembered.of(old).mask_values or _of_an_earlier_release(old, present)
    names = _class_names(known, profile, old, options)
    ids = _class_ids(names, known, labels, old)
    classes = {key: (name, ids[name]) for key, name in names.items() if name}
    if classes == labels.mask_classes:
        return profile
    ignored = sorted({spelled(key[1]) for key in present if not names[key]})
    inferred = (("Ignored pixels", some_of(ignored, len(ignored))),) if ignored else ()
    labels = structs.replace(labels, mask_classes=classes, inferred=inferred)
    if labels.kind is Segmentation and not options.classes:
        labels = structs.replace(labels, classes=dict(sorted(classes.values(), key=lambda pair: pair[1])))
    return replace(profile, labels=labels)


def _class_names(
    known: list[MaskValue], profile: InputProfile, old: Manifest, options: BuildOptions
) -> dict[_Key, str]:
    labels, present, old_map = profile.labels, _present(profile), Remembered.of(old).class_map
    fresh = dict.fromkeys(present, _IGNORED) | {key: name for key, (name, _) in labels.mask_classes.items()}
    kept = {}
    for table, value, name, _ in known:
        if (key := (table, value)) not in present or _is_mapped_anew(
            value, name, fresh[key], old_map, labels.class_map
        ):
            continue
        if not (options.classes and _is_changed_by_classes(name, fresh[key], profile, old)):
            kept[key] = name
    return {key: kept[key] if key in kept else _class_of_new(key, fresh, kept, key in present) for key in fresh}


def _class_ids(names: Mapping[_Key, str], known: list[MaskValue], labels: LabelRules, old: Manifest) -> dict[str, int]:
    """Beside objects, the dataset's own classes are those of the objects, and a mask's class is known by its value."""
    if labels.kind is Segmentation:
        old_ids = old.classes
    else:
        old_ids = {names.get((table, value), name): id for table, value, name, id in known if name}
    fresh_ids = dict(labels.mask_classes.values())
    new = {
        name: fresh_ids[name]
        for name in sorted(set(names.values()))
        if name and name not in old_ids and name in fresh_ids
    }
    ids = keeping_ids(old_ids, new, is_given=False)[0]
    dropped = sorted(set(names.values()) - ids.keys() - {_IGNORED})  # by --drop-unused-classes, and now back
    return ids | {name: id for id, name in enumerate(dropped, max(ids.values(), default=-1) + 1)}


def _of_an_earlier_release(old: Manifest, present: set[_Key]) -> list[MaskValue]:
    """It recorded only the classes. Without a table they are named by their values, but 255 beside 0 is named 1."""
    values = {key: spelled(key[1]) for key in present if not key[0]}
    if (
        list(old.classes) == ["0", "1"]
        and ("", IGNORE) in values
        and not old.summary.get("inferred", {}).get("Ignored pixels")
    ):
        values["", IGNORE] = "1"
        values.pop(("", 1), None)
    return [(*key, name, old.classes[name]) for key, name in values.items() if name in old.classes]


def _is_mapped_anew(value: int, name: str, fresh: str, before: Mapping[str, str], now: Mapping[str, str]) -> bool:
    """Whether an edit of --class-map concerns this value."""
    added, removed = now.items() - before.items(), before.items() - now.items()
    return any(old in (OTHERS, spelled(value), name) or new == fresh for old, new in added) or any(
        old in (OTHERS, spelled(value)) or new == name for old, new in removed
    )


def _is_changed_by_classes(name: str, fresh: str, profile: InputProfile, old: Manifest) -> bool:
    """Whether --classes now leaves out the value's class, or takes it in."""
    if name:
        return name in old.classes and name not in (profile.labels.classes or ())
    return bool(fresh) and fresh not in old.classes


def _class_of_new(key: _Key, fresh: Mapping[_Key, str], kept: Mapping[_Key, str], is_present: bool) -> str:
    if not (name := fresh[key]):
        return _IGNORED
    neighbours = sorted(other for other in kept if other[0] == key[0] and kept[other])
    if joined := [other for other in neighbours if fresh[other] == name]:
        return kept[joined[0]]
    if is_present and (owners := [other for other in neighbours if kept[other] == name]):
        old, new = spelled(owners[0][1]), spelled(key[1])
        of_table = [other for other in sorted(kept) if other[0] == key[0] and not is_no_data(other[1])]
        same = ",".join(f"{spelled(other[1])}={kept[other]}" for other in of_table)
        raise UsageError(
            f"The masks' value {old} is the class {name!r} in the dataset, and the new value {new} would be that class "
            "too. If it is another, give it its name in the class map.",
            Candidate("if it is that class", class_map=f"{same},{new}={name}"),
            REPLACING,
        )
    return name
