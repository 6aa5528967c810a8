"""The files that the INPUTs stand for, their merged manifest, and whether OUTPUT may be written."""

import contextlib
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from shardwright.commands.reshard.agreement import Form, check_agreement, own_form, sampled_form
from shardwright.commands.reshard.references import ReshardJob
from shardwright.core.errors import DamageError, UsageError
from shardwright.core.fields import Field
from shardwright.core.filenames import check_parts, missing_parts
from shardwright.core.text import count, some_of
from shardwright.dataset.files import RecordFile, by_split, dataset_folder, find_record_files
from shardwright.dataset.groups import COPIES, group_column, group_keys, has_copies
from shardwright.dataset.manifest import Manifest, ShardEntry, SplitEntry, sources_name
from shardwright.dataset.shards import manifest_if_ours
from shardwright.dataset.target_counts import added
from shardwright.features.base import Feature
from shardwright.features.schema import IMAGE, Features
from shardwright.splitting.leaks import check_no_hidden_training
from shardwright.storage import Folder
from shardwright.storage.remote import concurrently
from shardwright.storage.selection import Selection
from shardwright.writing.claim import claim_output, real_path, replaces_own_input, start_staging
from shardwright.writing.commit import JOURNAL

_MOST_SAMPLED = 32  # INPUTs, of which a shell's glob can make thousands


def merged_manifest(
    ours: Mapping[str, Manifest], splits: Sequence[tuple[str, str]], is_dealt_anew: bool
) -> tuple[Manifest, list[str]]:
    """`ours` is by folder. `splits` has each split's name with its dataset's folder, or "" if it has none."""
    known = [manifest for manifest in ours.values() if not manifest.is_opaque]
    check_agreement([own_form(url, each, known) for url, each in ours.items() if not each.is_opaque], is_exact=True)
    classes = _merged_classes({url: each.classes for url, each in ours.items()})
    if len(known) < len(ours) or not all(url for _, url in splits):
        opaque = Manifest(features=Features(), is_opaque=True, splits={}, summary={}, options={})
        warning = "Some inputs are third-party records, so the manifest lists no features and no classes."
        return opaque, [warning] if known else []
    features = Features({name: _merged_feature([each.features[name] for each in known]) for name in known[0].features})
    for key, target in features.further_targets.items():
        own = _merged_classes({url: each.features.further_targets[key].classes for url, each in ours.items()})
        features = features.changed(**{target.source: msgspec.structs.replace(target, classes=own)})
    merged = Manifest(
        features=features.with_classes(classes),
        splits=_merged_splits(ours, splits, is_dealt_anew),
        summary={},
        options=_grouping_options(known),
    )
    may_repeat = len(known) > 1 and (key := merged.features.key_of(IMAGE, "source_id"))
    return merged, [f"Records keep their bytes, so {key} may repeat between the merged datasets."] if may_repeat else []


def _grouping_options(manifests: Sequence[Manifest]) -> dict[str, Any]:
    """Those that a later --split needs, to keep records together."""
    options = {name: each.options.get(name) for each in manifests if has_copies(each.options) for name in COPIES}
    augmented = next((each for each in manifests if each.options.get("augment")), None)
    options |= {"augment": augmented.options["augment"]} if augmented else {}
    column = next(filter(None, map(group_column, manifests)), None)
    return options | ({"split_group": column} if column else {})


def _merged_classes(ours: Mapping[str, Mapping[str, int]]) -> dict[str, int]:
    by_name, by_id = dict[str, tuple[str, int, str]](), dict[int, tuple[str, int, str]]()
    for url, classes in ours.items():
        for name, id in classes.items():
            for other in by_name.setdefault(name, (name, id, url)), by_id.setdefault(id, (name, id, url)):
                if other[:2] != (name, id):
                    raise UsageError(
                        f"The class ids disagree: {other[0]!r} is {other[1]} in {other[2]}, and {name!r} is {id} in "
                        f"{url}. reshard changes no record, so build both with one list of --classes."
                    )
    return {by_id[id][0]: id for id in sorted(by_id)}


def _common(values: Sequence[int | None]) -> int | None:
    return values[0] if len(set(values)) == 1 else None


def _merged_feature(features: list[Feature]) -> Feature:
    first = features[0]
    fields = {role: _merged_field([each.fields[role] for each in features]) for role in first.fields}
    return msgspec.structs.replace(first, fields=fields, **first.common_settings(features))


def _merged_field(features: list[Field]) -> Field:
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
        so_far = merged[name] = replace(so_far, target_counts=added(so_far.target_counts, split.target_counts))
        for other in merged.values() if is_dealt_anew else [so_far]:
            if other.is_unlabelled != split.is_unlabelled:
                raise UsageError(
                    f"The split {name} of {url} would be mixed with one that has {'' if split.is_unlabelled else 'no '}"
                    f"labels, and it has {'none' if split.is_unlabelled else 'them'}. Name only the splits that "
                    f"belong together, as in '{url}/train-*'."
                )
            if other.features and split.features and other.features.fields != split.features.fields:
                raise UsageError(
                    f"The unlabelled split {name} of {url} would be mixed with one that has other keys. Build both "
                    "with the same release and --keep-columns."
                )
        if so_far.features and split.features:
            both = so_far.features, split.features
            so_far = replace(
                so_far, features=Features({n: _merged_feature([each[n] for each in both]) for n in both[0]})
            )
        merged[name] = replace(so_far, class_counts=dict(Counter(so_far.class_counts) + Counter(split.class_counts)))
    return merged


class InputFile(NamedTuple):
    folder: Folder
    file: RecordFile
    split: str
    entry: ShardEntry | None = None  # where it is a shard of ours
    size: int = -1  # if it is missing
    stamp: int = 0

    @property
    def path(self) -> str:
        return self.folder.path(self.file.name)


@dataclass(frozen=True)
class ReshardInputs:
    files: list[InputFile]
    manifest: Manifest  # of all together, without shards
    is_whole: bool  # no dataset of ours is taken only in part
    warnings: list[str]
    group_keys: dict[str, tuple[str, ...]]  # by the folder of each dataset of ours, if `looks_at_groups`
    datasets: dict[str, Manifest]  # ours, by folder
    looks_at_groups: bool  # splits are dealt, or those of several datasets are joined
    has_index: bool  # the new dataset gets one
    replaced: Manifest | None  # the dataset in OUTPUT, if that is the whole input


def find_inputs(job: ReshardJob) -> ReshardInputs:
    was_switching = bool(job.output.stat(JOURNAL))
    existing, finder = claim_output(job), _Finder(job.output, job.options.skip_damaged)
    by_input = {at: list(finder.files(path)) for at, path in enumerate(job.inputs)}
    files = list(concurrently(_measured, chain.from_iterable(by_input.values())))
    if existing and not job.options.overwrite:
        raise UsageError(f"{job.output.url} holds a dataset already. Pass --overwrite to replace it.")
    if existing:
        replaces_own_input((file.path for file in files), existing, job.output)
    if was_switching and any(_holds(job.output, file.path) for file in files):
        raise UsageError(
            f"A run that was stopped while it replaced {job.output.url} has now been finished. Nothing more was done, "
            "so that nothing is merged twice. If that run was another one, run this command again."
        )
    paths = [real_path(file.path) for file in files]
    if repeats := len(paths) - len(set(paths)):
        finder.warnings.append(f"{count(repeats, 'file was', 'files were')} given more than once, and so copied again.")
    datasets = {file.folder.url: finder.owner(file.folder) for file in files if file.entry}
    ours = {url: manifest for url, manifest in datasets.items() if manifest}
    splits = [(file.split, file.folder.url if file.entry else "") for file in files]
    manifest, warnings = merged_manifest(ours, list(dict.fromkeys(splits)), bool(job.options.split))
    if manifest.is_opaque:
        _check_samples(by_input, job)
    is_whole = not repeats and len(files) == sum(len(each.shards) for each in ours.values())
    if not job.options.split:
        way_on = "Deal them all anew with --split, or give the same inputs to shardwright build with --folds {folds}."
        check_no_hidden_training({file.split for file in files}, way_on)
    looks_at_groups = job.options.finds_groups and bool(job.options.split or len(ours) > 1)
    known = {url: each for url, each in ours.items() if not each.is_opaque}
    groups = {url: _group_keys(each, url, job) for url, each in known.items()} if looks_at_groups else {}
    has_index = not manifest.is_opaque and any(map(_has_index, known.values()))
    is_in_place = is_whole and [real_path(url) for url in ours] == [real_path(job.output.url)]
    start_staging(job)
    return ReshardInputs(
        files,
        manifest,
        is_whole,
        finder.warnings + warnings,
        groups,
        known,
        looks_at_groups,
        has_index,
        replaced=existing if is_in_place else None,
    )


def _group_keys(manifest: Manifest, url: str, job: ReshardJob) -> tuple[str, ...]:
    """A plain join needs no groups, and checks those that there are."""
    return group_keys(manifest, url) if job.options.split else tuple(filter(None, [manifest.features.group_key]))


def _has_index(manifest: Manifest) -> bool:
    return any(sources_name(shard.file) in manifest.files for shard in manifest.shards)


def _check_samples(by_input: Mapping[int, list[InputFile]], job: ReshardJob) -> None:
    """Compares what different INPUTs would put into one split. A folder or a glob is taken for one dataset."""
    meeting = defaultdict[str, dict[tuple[int, str], list[InputFile]]](dict)
    for at, files in by_input.items():
        for file in files:
            meeting["" if job.options.split else file.split].setdefault((at, file.split), []).append(file)

    def form(files: list[InputFile]) -> Form | None:
        return sampled_form(files[0].path, files[0].folder, [e.file for e in files if e.folder == files[0].folder])

    for groups in meeting.values():
        if len({at for at, _ in groups}) > 1:
            chosen = list(groups.values())[:: -(-len(groups) // _MOST_SAMPLED)]
            check_agreement(list(map(form, chosen)), is_exact=False)


class _Finder:
    def __init__(self, output: Folder, skips_damaged: bool) -> None:
        self._output, self._skips_damaged, self.warnings = output, skips_damaged, list[str]()
        self.owner = functools.cache(_sound_manifest)

    def files(self, path: Folder) -> Iterator[InputFile]:
        folder = dataset_folder(path)
        if manifest := manifest_if_ours(folder):
            yield from _shards(folder, manifest).values()
            return
        root, files = find_record_files(folder)
        if not _holds(self._output, root.url):  # an earlier result, below INPUT, is no part of it
            files = [file for file in files if not root.path(file.name).startswith(f"{self._output.url}/")]
        if not files:
            raise UsageError(f"No TFRecord files in {path.url}. Give a dataset's folder, a file or a glob.")
        names = [file.name for file in files]
        if not self._skips_damaged:
            selection = Selection(root, folder.url.removeprefix(root.url).lstrip("/"))
            check_parts(names, selection.includes, root.path)
        elif root == folder and (gaps := missing_parts(names)):
            self.warnings.append(f"The numbered files in the input lack {some_of(gaps, len(gaps), 3)}.")
        shards = functools.cache(lambda home: _shards(home, self.owner(home)))
        for split, members in by_split(files).items():
            for file in sorted(members, key=_natural_order):
                home, name = root.sub(file.name).parent()
                yield shards(home).get(name) or InputFile(root, file, split)


def _natural_order(file: RecordFile) -> list[str | int]:
    """part-2 comes before part-10."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split("([0-9]+)", file.name))]


def _sound_manifest(folder: Folder) -> Manifest | None:
    """Shards of ours are known for what they are even when a glob names them."""
    with contextlib.suppress(DamageError, UsageError):
        return manifest_if_ours(folder)
    return None


def _shards(folder: Folder, manifest: Manifest | None) -> dict[str, InputFile]:
    if not manifest:
        return {}
    return {
        shard.file: InputFile(folder, RecordFile(shard.file, manifest.compression, manifest.format), name, shard)
        for name, split in manifest.splits.items()
        for shard in split.shards
    }


def _measured(file: InputFile) -> InputFile:
    entry = file.folder.stat(file.file.name)
    return file._replace(size=entry.size, stamp=entry.stamp) if entry else file


def _holds(folder: Folder, path: str) -> bool:
    return f"{real_path(path)}/".startswith(f"{real_path(folder.url)}/")
