"""The manifest and side files of a resharded dataset."""

import json
from dataclasses import replace
from os.path import commonprefix
from typing import Any

from shardwright.commands.reshard.in_place import still_updatable
from shardwright.commands.reshard.inputs import ReshardInputs
from shardwright.commands.reshard.ordering import OrderedParts, group_rules
from shardwright.commands.reshard.references import ReshardJob
from shardwright.commands.reshard.scanning import ScanResult, counts_classes
from shardwright.core.errors import ShardwrightError
from shardwright.core.filenames import REJECTS
from shardwright.core.relatives import GROUPS_TITLE
from shardwright.core.text import count
from shardwright.dataset.manifest import SplitEntry
from shardwright.dataset.side_files import reader_files
from shardwright.dataset.target_counts import ClassCodes
from shardwright.splitting.leaks import GroupRules
from shardwright.writing.publish import Description, split_entries
from shardwright.writing.shards import FinishedShards

_MOST_LOSSES = 1000  # in the manifest; rejects.jsonl has all


def describe_resharded(
    written: FinishedShards, job: ReshardJob, inputs: ReshardInputs, scanned: ScanResult, ordered: OrderedParts
) -> Description:
    splits, lost = _splits(written, job, inputs, ordered), _losses(inputs, scanned)
    found, records = sum(part.records for part in scanned.parts), sum(split.records for split in splits.values())
    if found != records:
        raise ShardwrightError(
            f"Of {found:,} records read, {records:,} were written. The runner lost or repeated work, so nothing was "
            "published. Run the command again."
        )
    rules = group_rules(scanned, job, inputs)
    warnings = [*inputs.warnings, *scanned.warnings, *_warnings(job, inputs, splits, len(lost), scanned.has_augmented)]
    summary: dict[str, Any] = {
        "found": found,
        "written": records,
        "bytes_in": sum(max(0, file.size) for file in inputs.files),
        "bytes_out": sum(split.bytes for split in splits.values()),
        "lost": lost[:_MOST_LOSSES],
        "warnings": [*warnings, *ordered.groups.warnings(rules._replace(deals_splits=False))],
    }
    if inferred := _inferred(job, inputs, ordered, rules):
        summary["inferred"] = inferred
    options = job.options.recorded("record", "dataset") | inputs.manifest.options
    manifest = replace(
        inputs.manifest,
        format=job.options.format,
        compression=job.options.compression,
        splits=splits,
        summary=summary,
        options=options,
    )
    files = reader_files(manifest)
    if lost:
        entries = (
            {"path": each["file"], "reason": each["cause"]}
            | {key: each[key] for key in ("start", "end", "unit") if key in each}
            for each in lost
        )
        files[REJECTS] = "".join(f"{json.dumps(entry)}\n" for entry in entries).encode()
    if inputs.replaced:
        manifest, kept = still_updatable(manifest, inputs.replaced, scanned.is_traced, job)
        files = kept | files
    return Description(manifest, {name: [data] for name, data in files.items()})


def _inferred(job: ReshardJob, inputs: ReshardInputs, ordered: OrderedParts, rules: GroupRules) -> dict[str, str]:
    """Groups that this run has not looked at are still those of the datasets."""
    if inputs.looks_at_groups:
        return ordered.groups.inferred(rules)
    said = (each.summary.get("inferred", {}).get(GROUPS_TITLE) for each in inputs.datasets.values())
    text = "; ".join(filter(None, said))
    return {GROUPS_TITLE: text} if text and job.options.finds_groups else {}


def _splits(
    written: FinishedShards, job: ReshardJob, inputs: ReshardInputs, ordered: OrderedParts
) -> dict[str, SplitEntry]:
    old, names = inputs.manifest.splits, {id: name for name, id in inputs.manifest.classes.items()}
    if counts_classes(inputs, job):
        counts = {(split, names[id]): number for (split, id), number in ordered.class_records.items() if id in names}
    else:
        counts = {(split, name): number for split in old for name, number in old[split].class_counts.items()}
    first = min(old, default="")  # under --split, all have the same features
    codes = ClassCodes(inputs.manifest.features)

    def described(name: str, split: SplitEntry) -> SplitEntry:
        was = old[first if job.options.split else name]
        further = codes.counts(ordered.class_records, name) if counts_classes(inputs, job) else was.target_counts
        return replace(split, features=was.features, target_counts=further)

    return {
        name: described(name, split) if old else split for name, split in split_entries(written.shards, counts).items()
    }


def _losses(inputs: ReshardInputs, scanned: ScanResult) -> list[dict[str, Any]]:
    """A manifest holds no paths, so each file is named from the folder that all have in common."""
    folders = [file.folder.url.split("/") for file in inputs.files]
    shared = len(commonprefix(folders))  # noqa: RUF071  # of whole folder names
    return [
        {
            "file": "/".join([*file.folder.url.split("/")[shared:], file.file.name]),
            "start": lost.start,
            "end": lost.end,
            "cause": lost.cause,
        }
        | ({} if lost.unit == "bytes" else {"unit": lost.unit})
        for file, lost in scanned.lost
    ]


def _warnings(
    job: ReshardJob, inputs: ReshardInputs, splits: dict[str, SplitEntry], losses: int, has_augmented: bool
) -> list[str]:
    warnings = [f"{count(losses, 'range of bytes was', 'ranges of bytes were')} lost; see {REJECTS}."] if losses else []
    if not job.options.split:
        return warnings
    if len(old := list(dict.fromkeys(file.split for file in inputs.files))) > 1:
        warnings.append(f"--split pooled the input's own splits ({', '.join(old)}), and dealt them out anew.")
    if has_augmented:
        warnings.append("The input has augmented copies, and every split may now hold some.")
    return warnings + [f"The split {name} got no record." for name, _ in job.options.split if name not in splits]
