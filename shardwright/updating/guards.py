"""Stops a build that would delete by accident: an update that loses too much, or a build onto its own input."""

from collections.abc import Iterable
from typing import NoReturn

from shardwright.core.counts import ConversionCounts, Losses
from shardwright.core.errors import Candidate, UsageError
from shardwright.core.outcome import FOUND, WRITTEN, PreviousEntry, Status
from shardwright.core.rejects import Reason
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.splits import split_order
from shardwright.core.text import count, some_of
from shardwright.core.values import LABEL
from shardwright.dataset.inference import schema_of
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.shards import open_splits
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.discovery.profile import PreviousDataset
from shardwright.features.image import IMAGE_ROLES
from shardwright.updating.index import label_print
from shardwright.writing.claim import replaces_own_input
from shardwright.writing.commit import existing_dataset

_ALL = "100%"


def count_losses(planned: Iterable[PlanItem]) -> Losses:
    losses = Losses()
    for each in planned:
        if isinstance(each, PreviousEntry) and each.status is Status.WRITTEN:
            losses.removed[each.split] += 1
            losses.removed_examples.append(each.name)
        elif isinstance(each, Sample):
            labels, previous = each.label_count(), each.previous
            losses.images[each.split] += 1
            losses.labelled[each.split] += bool(labels)
            if not previous or previous.status is not Status.WRITTEN:
                continue
            before = previous.label_count
            if before is None:  # format version 1 shows only whether the labels changed
                before = labels or int(previous.label != label_print(each))
            losses.moved[previous.split] += each.split != previous.split
            losses.labels_before += before
            losses.labels_lost += max(0, before - labels)
            if before and not labels:
                losses.stripped[previous.split] += 1
            if before > labels:
                losses.stripped_examples.append((bool(labels), each.name))
    return losses.trimmed()


def check_losses(losses: Losses, old: PreviousDataset, job: BuildJob) -> None:
    limit = job.options.max_removed
    if str(limit) == _ALL:
        return

    def stop(loss: str, examples: Iterable[str], allowance: object) -> NoReturn:
        such_as = f", such as {some}" if (some := ", ".join(examples)) else ""
        raise UsageError(
            f"--update would {loss} in {job.output.url}{such_as}. Nothing was changed. Check that INPUT and its labels "
            "are whole.",
            Candidate("only if this is meant", max_removed=str(allowance)),
        )

    removed, stripped = losses.removed.total(), losses.stripped.total()
    gone, bare = losses.removed_examples[:3], [name for _, name in losses.stripped_examples]
    for split in sorted(+(losses.removed + losses.moved), key=split_order):
        if not losses.images[split]:
            stop(f"empty the split {split}, and remove {removed:,} of {count(old.images, 'image')}", gone, _ALL)
    for split in sorted(losses.stripped, key=split_order):
        if losses.images[split] and not losses.labelled[split]:
            stop(f"strip every image of the split {split} of its labels", bare, _ALL)
    most = max(removed, stripped)
    if not limit.allows(removed, old.images):
        stop(f"remove {removed:,} of {count(old.images, 'image')}", gone, most)
    if not limit.allows(stripped, old.images):
        stop(f"strip {stripped:,} of {count(old.images, 'image')} of their labels", bare, most)
    if limit.is_share and not limit.allows(losses.labels_lost, losses.labels_before):
        stop(f"remove {losses.labels_lost:,} of {count(losses.labels_before, 'label')}", bare, most)


def _own_input(job: BuildJob) -> Manifest | None:
    """The dataset in OUTPUT, if the build reads its shards. Raises UsageError unless it reads them all."""
    if not (paths := job.source.record_files()) or not (old := existing_dataset(job.output)):
        return None
    return old if replaces_own_input(paths, old, job.output) else None


def _refuse(loss: str, job: BuildJob) -> NoReturn:
    raise UsageError(
        f"{job.output.url} is both INPUT and OUTPUT, and the build would lose {loss}. Nothing was changed. "
        "Build into another folder, and delete this one if you no longer need it."
    )


def check_own_features(plan: Plan, job: BuildJob) -> None:
    if not (old := _own_input(job)):
        return
    if old.is_opaque:
        keys = {
            key for shards in open_splits(job.output).values() for key in schema_of(shards).manifest.features.fields
        }
        _refuse(f"whatever it does not read of the records' keys ({some_of(sorted(keys), len(keys))})", job)
    carried = {role for each in plan.features.values() for role in each.keys} | {*IMAGE_ROLES, "synset"}
    used = {*job.options.keep_columns, job.options.split_group, *(each.key for each in plan.features.columns)}
    columns = [each.key for each in old.features.columns if each.key not in used]
    own_keys = old.features.own_keys
    if lost := [
        key
        for name, each in old.features.items()
        for role, key in each.keys.items()
        if key in columns
        or (key in own_keys and role not in carried)
        or (name in old.features.partners and key not in plan.features.fields)
    ]:
        hint = f" (--keep-columns {','.join(columns)} carries some over)" if columns else ""
        _refuse(some_of(lost, len(lost)) + hint, job)
    if job.options.label_column and (key := old.features.key_of(LABEL, "label")) not in (
        "",
        *job.options.label_column,
        *used,
    ):
        _refuse(f"{key} (--keep-columns {key} carries it over)", job)


def check_own_records(converted: ConversionCounts, job: BuildJob) -> None:
    """Duplicates and exclusions are what the user asked for."""
    rejected = converted.reject_reasons.total() - converted.reject_reasons[Reason.DUPLICATE]
    dropped = converted.annotations[FOUND] - converted.annotations[WRITTEN] - converted.annotations[Reason.LEFT_OUT]
    if (rejected or dropped) and _own_input(job):
        example = ", such as {} ({})".format(*converted.reject_examples[0]) if converted.reject_examples else ""
        _refuse((count(rejected, "image") if rejected else count(dropped, "annotation")) + example, job)
