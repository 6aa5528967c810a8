"""What joining several inputs takes beyond reading each: their class ids, and a summary line for each."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.listing import LabelNotes
from shardwright.core.splits import SPLITS, split_kind, split_order
from shardwright.core.text import count
from shardwright.discovery.listing_counts import FolderKey
from shardwright.options.build import BuildOptions


def one_spelling(splits: Collection[str]) -> dict[str, str]:
    """Exports that say val and valid mean one split. A dev or eval set may be a further one."""
    spellings = [split for split in splits if split in SPLITS and split not in ("dev", "eval")]
    kinds = Counter(map(split_kind, spellings))
    return {split: split_kind(split) for split in spellings if kinds[split_kind(split)] > 1}


def check_class_names(notes: Sequence[LabelNotes], where: Callable[[str], str], options: BuildOptions) -> None:
    """Classes are joined by name, and a number is none. A flag that speaks of all the exports says that they agree."""
    nameless = sorted({each.declared.scope for each in notes if each.declared.has_nameless_classes and each.classes})
    if len(nameless) > 1 and not (options.annotations or options.classes or options.class_map):
        one, other = (where(scope.removesuffix("/")) for scope in nameless[:2])
        # Where each has one class, it is as likely to be another in each.
        counts = {max(len(each.classes) for each in notes if each.declared.scope == scope) for scope in nameless}
        alike = [Candidate("if they number them alike", annotations=where(""))] if counts != {1} else []
        raise UsageError(
            f"{one} and {other} only number their classes, so nothing says that the class 0 of one is that of the "
            "other. Put a classes.txt into each, with the name of class 0 on its first line, and so on.",
            *(alike if len(counts) == 1 else ()),
        )


def input_notes(
    names: Sequence[str], places: Mapping[FolderKey, int], split_of: Callable[[str, str], str]
) -> Iterator[LabelNotes]:
    """How many images each input has in each split."""
    for name in names:
        splits = Counter[str]()
        for place, images in places.items():
            if f"{place.folder}/".startswith(f"{name}/"):
                splits[split_of(place.folder, place.split) or "no split"] += images
        each = ", ".join(f"{split} {splits[split]:,}" for split in sorted(splits, key=split_order))
        total = count(splits.total(), "image")
        yield LabelNotes(((f"In {name}", f"{total} ({each})" if each else total),))


def with_ids_from_one(notes: Sequence[LabelNotes]) -> list[LabelNotes]:
    """For objects. A later input's class 0 must not move all the first one's ids up, nor its parent class join them."""
    first = next((each.declared.scope for each in notes if each.classes), "")
    has_zero = any(not id for each in notes if each.declared.scope == first for _, id in each.classes)

    def moved(own: LabelNotes) -> LabelNotes:
        if own.declared.has_parent_class:
            return replace(own, classes=tuple((name, id) for name, id in own.classes if id))
        if not has_zero and any(not id for _, id in own.classes):
            return replace(own, classes=tuple((name, id + 1) for name, id in own.classes))
        return own

    return [each if each.declared.scope == first else moved(each) for each in notes]
