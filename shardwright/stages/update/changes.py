"""What an update did to each image."""

from collections import Counter
from collections.abc import Mapping

from shardwright.model.outcome import Outcome, Status
from shardwright.model.sample import Sample
from shardwright.stages.update.ledger import label_print, text_print

ADDED, CHANGED, RELABELLED, REMOVED, UNCHANGED = "added", "changed", "relabelled", "removed", "unchanged"
RENAMED, MOVED = "renamed", "moved to another split"


def change_of(sample: Sample, outcome: Outcome, stored_digest: str, class_ids: Mapping[str, int]) -> str:
    """The weightiest, where there are several."""
    if not (previous := sample.previous) or previous.status is not Status.WRITTEN:
        return ADDED
    if previous.digest not in (outcome.digest, None if previous.version else stored_digest):
        return CHANGED
    texts = () if previous.version else sample.target.values(class_ids).get("label_text", ())
    if previous.label != (label_print(sample) if previous.version else text_print(texts)):
        return RELABELLED
    if sample.split != previous.split:
        return MOVED
    return UNCHANGED if sample.name == previous.name else RENAMED


def change_counts(changes: Counter[str], images_before: int) -> dict[str, int]:
    """An old image that is now rejected or excluded counts as removed."""
    removed = images_before - (changes.total() - changes[ADDED])
    counts = {name: changes[name] for name in (ADDED, CHANGED, RELABELLED)} | {REMOVED: removed}
    return (
        counts | {name: changes[name] for name in (RENAMED, MOVED) if changes[name]} | {UNCHANGED: changes[UNCHANGED]}
    )
