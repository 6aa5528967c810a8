"""--exclude. It acts after the splits are cut, so that the other images stay where an audit found them."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from shardwright.core.filenames import comparable
from shardwright.core.outcome import PreviousEntry, Status
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.text import count
from shardwright.discovery.exclude_file import REMEMBERED, Exclusions
from shardwright.discovery.inputs import Inputs
from shardwright.splitting.identical_files import with_digests
from shardwright.updating.index import version_of


def mark_excluded(planned: Iterable[PlanItem], exclusions: Exclusions) -> Iterator[PlanItem]:
    """These names join those that the dataset remembers. An empty file ends those."""
    for each in planned:
        is_named = comparable(each.name_now if isinstance(each, PreviousEntry) else each.name) in exclusions.names
        if isinstance(each, Sample):
            yield replace(each, is_excluded=True) if is_named else each
        elif isinstance(each, Rejected):
            yield Rejected(each.name, Reason.EXCLUDED) if is_named else each
        elif is_named:
            yield each.for_history(Status.EXCLUDED)
        elif each.status is not Status.EXCLUDED or not exclusions.clears:
            yield each
        elif each.digest:
            yield each.for_history(Status.ABSENT)


def leave_out_excluded(planned: Iterable[PlanItem], inputs: Inputs) -> Iterator[PlanItem]:
    """The history knows them by their content, so that an exclusion follows a renamed file."""
    excluded = []
    for each in planned:
        if isinstance(each, Sample) and each.is_excluded:
            excluded.append(each)
        else:
            yield each
    listed = Exclusions(inputs).names if excluded else frozenset()
    for sample in with_digests(excluded, inputs):
        yield Rejected(sample.name, Reason.EXCLUDED, "" if comparable(sample.name) in listed else REMEMBERED)
        version, id = version_of(sample.file), sample.previous.record_id if sample.previous else None
        entry = PreviousEntry(sample.name, sample.split, sample.digest, sample.group, Status.EXCLUDED, version)
        yield replace(entry, relatives=sample.relatives, record_id=id)


def with_unmatched_exclusions(history: Iterable[PreviousEntry], inputs: Inputs) -> Iterator[PreviousEntry]:
    """A name that fits no image today is remembered too."""
    unmatched = set(Exclusions(inputs).names)
    for entry in history:
        if entry.status is Status.EXCLUDED:
            unmatched.discard(comparable(entry.name))
        yield entry
    yield from (PreviousEntry(name, "", status=Status.EXCLUDED) for name in sorted(unmatched))


def is_listed(rejected: Rejected) -> bool:
    """Whether this run's --exclude names it."""
    return rejected.reason is Reason.EXCLUDED and rejected.detail != REMEMBERED


def exclusion_warnings(listed: int, inputs: Inputs) -> list[str]:
    given = len(Exclusions(inputs).names)
    if listed >= given:
        return []
    return [
        f"{given - listed:,} of the {count(given, 'name')} in --exclude fit no image. "
        "Write each as a record's filename has it: the path below INPUT."
    ]
