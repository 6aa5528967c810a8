"""Finds the keys by which images are related, in their names, their DICOM headers and their partners.

Records of our own datasets come with theirs, and extracted files get theirs from the list beside them. A further kind
of relative is a further kind of key: all that follows treats them alike.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.filenames import DICOM_EXTENSIONS, NEVER_DICOM, comparable, extension
from shardwright.core.hashing import content_digest
from shardwright.core.listing import File
from shardwright.core.rejects import Reject
from shardwright.core.relatives import (
    AUGMENTED,
    EXPORT_MARK,
    RELATIVES_FILE,
    export_keys,
    has_image_key,
    image_key,
    patient_keys,
)
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.traced_file import with_relatives
from shardwright.discovery.dicom_tags import header_tags
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.plan import Plan
from shardwright.features.image import partner_files, partner_files_by_name
from shardwright.sources.base import Source
from shardwright.sources.combined import CombinedSource
from shardwright.sources.fetching import fetch_all
from shardwright.sources.streaming import is_streamed, is_streamed_from, streamed_digest
from shardwright.storage import Folder
from shardwright.storage.remote import concurrently
from shardwright.updating.index import partner_versions


class KeyFinder:
    def __init__(self, inputs: Inputs, plan: Plan) -> None:
        self._inputs, source = inputs, inputs.source
        self._has_own_labels = source.has_own_labels
        partners = sum(each.source != "" for each in plan.features.values() if "image" in each.keys)
        # Else the digests that converting notes in the index are all that a later split needs.
        is_needed_now = inputs.options.deals_splits or len(plan.counts.images) > 1
        is_beside_records = isinstance(source, CombinedSource) and bool(source.record_files())
        self._reads_images = partners > 1 or (is_needed_now and (partners == 1 or is_beside_records))
        self.may_find_any = self._reads_images or bool(plan.profile.seen.maybe_related)

    def found_in(self, planned: Sequence[PlanItem]) -> dict[int, Sample]:
        """The samples that have keys, by their positions."""
        places = [at for at, each in enumerate(planned) if isinstance(each, Sample) and self._may_have_keys(each)]
        samples = [each for each in map(planned.__getitem__, places) if isinstance(each, Sample)]
        found = concurrently(self._keys, samples) if self._inputs.source.is_remote else map(self._keys, samples)
        return {
            at: replace(sample, file=with_relatives(sample.file, keys))
            for at, sample, keys in zip(places, samples, found, strict=True)
            if keys
        }

    def _may_have_keys(self, sample: Sample) -> bool:
        return self._reads_images or EXPORT_MARK in sample.name or self._may_be_dicom(sample)

    def _may_be_dicom(self, sample: Sample) -> bool:
        ending = extension(sample.name)
        # The name of a row or a record need not say what it holds, and it would have to be read whole to tell.
        return ending in DICOM_EXTENSIONS if self._has_own_labels else ending not in NEVER_DICOM

    def _keys(self, sample: Sample) -> list[str]:
        keys = export_keys(sample.name)
        if has_image_key(sample.relatives):  # it was a record, and has the keys of its first build
            return keys + self._image_keys(sample) if self._has_new_partners(sample) else keys
        if known := _unchanged_keys(sample):
            return keys + known
        return keys + self._patient_keys(sample) + self._image_keys(sample)

    def _has_new_partners(self, sample: Sample) -> bool:
        return any(each.folder for each in partner_files(sample))

    def _patient_keys(self, sample: Sample) -> list[str]:
        if self._may_be_dicom(sample):
            with contextlib.suppress(Reject):  # converting says what is wrong with the file
                return patient_keys(header_tags(sample.file, ["PatientID"], self._inputs).get("PatientID", ""))
        return []

    def _image_keys(self, sample: Sample) -> list[str]:
        if not self._reads_images:
            return []
        digests = [sample.digest or _digest(sample.file, None, self._inputs), *partner_digests(sample, self._inputs)]
        return [image_key(digest) for digest in digests if digest]


def _unchanged_keys(sample: Sample) -> list[str]:
    """An update does not read again what the index knows."""
    old = sample.previous
    if not old or not old.records or (old.name, old.digest) != (sample.name, sample.digest):
        return []
    is_same = old.records[0].outcome.partner_versions == partner_versions(sample)
    return list(old.relatives) if is_same else []


def _digest(file: File, folder: Folder | None, inputs: Inputs) -> str:
    """Empty if it cannot be read."""
    if is_streamed(file, folder) if folder else is_streamed_from(inputs.source, file):
        return streamed_digest(file, folder or inputs.source.root)
    (data,) = fetch_all([file], folder, inputs.options) if folder else inputs.source.read([file], inputs.options)
    return content_digest(data) if isinstance(data, bytes) and data else ""


def partner_digests(sample: Sample, inputs: Inputs) -> list[str]:
    partners = partner_files_by_name(sample)
    return [_digest(partners[name].file, partners[name].folder, inputs) for name in sorted(partners)]


class RelativesList(NamedTuple):
    """The file that `extract` writes beside the images."""

    folder: Folder
    below: str  # the way from there to INPUT, with a closing slash
    prefix: str  # of the images' names, among several INPUTs


class ListedKeys(Struct, frozen=True, gc=False):
    name: str
    keys: list[str]


def may_have_lists(inputs: Inputs) -> bool:
    """False only where that is certain without the network and the spool."""
    if any(path.is_remote for path in inputs.given.paths):
        return True
    source = inputs.source
    return not source.has_own_labels and (source.is_packed or bool(lists_in(source)))


def may_have_bonds(plan: Plan, inputs: Inputs) -> bool:
    """False if no image has a group, a key or a copy. The steps that look for those then open no batch."""
    if plan.counts.bound or plan.counts.entries or KeyFinder(inputs, plan).may_find_any:
        return True
    return bool(lists_in(inputs.source))


def lists_in(source: Source, prefix: str = "") -> list[RelativesList]:
    if isinstance(source, CombinedSource):
        return [found for name, part in source.parts for found in lists_in(part, f"{prefix}{name}/")]
    if source.has_own_labels:
        return []
    folder, below = source.root, ""
    # On a disk, INPUT may also be a folder inside the extracted one, such as images/train.
    for _ in range(1 if source.is_remote or source.is_packed else 3):
        if folder.stat(RELATIVES_FILE):
            return [RelativesList(folder, below, prefix)]
        folder, name = folder.parent()
        below = f"{name}/{below}"
    return []


def read_lists(lists: Iterable[RelativesList], finds_groups: bool) -> Iterator[ListedKeys]:
    for folder, below, prefix in lists:
        with folder.open(RELATIVES_FILE) as file:
            for number, line in enumerate(file, 1):
                name, keys = _parsed(line, number, folder)
                if name.startswith(below):
                    wanted = keys if finds_groups else [key for key in keys if key == AUGMENTED]
                    yield ListedKeys(comparable(prefix + name.removeprefix(below)), wanted)


def _parsed(line: bytes, number: int, folder: Folder) -> tuple[str, list[str]]:
    try:
        return msgspec.json.decode(line, type=tuple[str, list[str]]) if line.strip() else ("", [])
    except (msgspec.MsgspecError, ValueError):
        raise UsageError(
            f"Line {number:,} of {folder.path(RELATIVES_FILE)} is damaged. That file says which images must share a "
            "split. Extract the dataset again, or delete the file to go without its groups."
        ) from None


def with_listed_keys(values: Iterable[Sample | ListedKeys]) -> Iterator[Sample]:
    samples, keys = list[Sample](), defaultdict[str, list[str]](list)
    for each in values:
        if isinstance(each, Sample):
            samples.append(each)
        else:
            keys[each.name] += each.keys
    return (replace(each, file=with_relatives(each.file, keys.get(comparable(each.name), ()))) for each in samples)
