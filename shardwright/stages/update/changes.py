"""What an update did to each image."""

from collections import Counter
from collections.abc import Mapping

from shardwright.model.outcome import Outcome
from shardwright.model.sample import Sample
from shardwright.stages.update.ledger import label_print, text_print

ADDED, CHANGED, RELABELLED, REMOVED, UNCHANGED = "added", "changed", "relabelled", "removed", "unchanged"
RENAMED, MOVED = "renamed", "moved to another split"


def change_of(sample: Sample, outcome: Outcome, stored_digest: str, class_ids: Mapping[str, int]) -> str:
    """The weightiest, where there are several."""
    if not (earlier := sample.earlier):
        return ADDED
    if earlier.version:
        is_same, label = earlier.digest == outcome.digest, label_print(sample)
    else:
        is_same = stored_digest in earlier.stored_digests
        label = text_print(sample.target.values(class_ids).get("label_text", ()))
    if not is_same:
        return CHANGED
    if label != earlier.label:
        return RELABELLED
    if sample.split != earlier.split:
        return MOVED
    return UNCHANGED if sample.name == earlier.name else RENAMED


def change_counts(changes: Counter[str], images_before: int) -> dict[str, int]:
    """An old image that is now rejected or excluded counts as removed."""
    removed = images_before - (changes.total() - changes[ADDED])
    counts = {name: changes[name] for name in (ADDED, CHANGED, RELABELLED)} | {REMOVED: removed}
    return (
        counts | {name: changes[name] for name in (RENAMED, MOVED) if changes[name]} | {UNCHANGED: changes[UNCHANGED]}
    )
