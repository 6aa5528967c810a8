"""The switch from the old dataset to the new one.

A journal lists the deletions and renames before the first is made, so whoever comes next can finish them. The
manifest goes first and comes last: whenever there is one, it describes exactly the shards beside it.

Several attempts may carry out one journal at once, and each may be held up anywhere. So only one can write the
journal, a staged file has one final name, and a deletion names the very file that it means, by its stamp.
"""

import contextlib
import errno
import fcntl
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from shardwright.core import activity
from shardwright.core.errors import DamageError, MissingFileError, StorageError, UsageError
from shardwright.core.filenames import MANIFEST, REJECTS, STAGING, is_hidden_or_system
from shardwright.core.text import some_of
from shardwright.dataset.manifest import (
    SHARD_NAME,
    SIDE_FILE_NAME,
    ForeignManifestError,
    Manifest,
    checksum_complaint,
    find_manifest,
    seal,
    unseal_or_none,
)
from shardwright.storage import Entry, Folder
from shardwright.storage.remote import concurrently

JOURNAL = f"{STAGING}/journal.json"
_STAGED_NAME = re.compile(rf"{re.escape(STAGING)}/\w+/[\w-][\w.-]*")
_SHARED_MOVES, _SHARED_LEFTOVERS = 32, 1024  # in one worker's share
T = TypeVar("T")


def existing_dataset(output: Folder) -> Manifest | None:
    """Raises UsageError if the folder holds anything that a build would have to destroy or be mixed up with."""
    names = sorted(entry.name for entry in output.children())
    try:
        found = find_manifest(output) if MANIFEST in names else None
    except ForeignManifestError:
        found = None
    if found and not found[1]:
        raise DamageError(checksum_complaint(output.path(MANIFEST)))
    if found:
        ours = {shard.file for shard in found[0].shards}
        patterns = tuple(f"{split}-" for split in found[0].splits)
        foreign = [n for n in names if n not in ours and (n.startswith(patterns) or SHARD_NAME.fullmatch(n))]
    else:
        foreign = [
            name for name in names if not is_hidden_or_system(name) and not (name == REJECTS and STAGING in names)
        ]
    if foreign:
        raise UsageError(
            f"{output.url} holds files that are not part of a Shardwright dataset "
            f"({some_of(foreign, len(foreign), 3)}). "
            "Choose a new or empty folder as OUTPUT, or move them away."
        )
    return found[0] if found else None


class _Journal(NamedTuple):
    deletions: list[str]
    moves: dict[str, str]
    manifest: str  # its staged name
    stamps: dict[str, int]  # of the old files


def _checksums(manifest: Manifest) -> dict[str, str]:
    return {shard.file: shard.sha256 for shard in manifest.shards} | manifest.files


def _present(output: Folder, names: Iterable[str]) -> dict[str, int]:
    """The stamps of all that is in the folders of these names."""
    folders = {name.rpartition("/")[0] for name in names}
    return {entry.name: entry.stamp for folder in folders for entry in output.children(folder)}


def commit(output: Folder, moves: dict[str, str], manifest: Manifest, staged: str) -> None:
    """Writes the journal, which `finish_commit` carries out.

    `moves` maps each final name to its staged file, which must be durable. The manifest waits as `staged`.
    """
    # First, so that a twin that gets through from here on clears it away, which makes our journal void.
    output.write(staged, manifest.to_bytes(), durable=True)
    if finish_commit(output):
        return
    there = {entry.name for folder in ("shards", "final") for entry in output.children(f"{STAGING}/{folder}")}
    if lost := sorted(set(moves.values()) - there):
        raise StorageError(f"{output.path(lost[0])} was lost while the build ran. Run the command again.")
    old = existing_dataset(output)
    replaced = old.file_names() if old else [REJECTS]
    present = _present(output, [*replaced, *moves])
    if in_the_way := sorted(present.keys() & moves.keys() - set(replaced)):
        raise UsageError(
            f"{output.path(in_the_way[0])} is in the way, and Shardwright did not write it. "
            "Move it away and run the command again; finished work is kept."
        )
    # S3 knows an object by its bytes, so the deletion of a file that stays the same could hit its successor.
    same = dict(_checksums(old).items() & _checksums(manifest).items()) if old else {}
    stamps = {name: present[name] for name in replaced if name in present and name not in same}
    journal = {"delete": list(stamps), "move": moves | {MANIFEST: staged}, "stamps": stamps}
    output.write_if_absent(JOURNAL, seal(journal))


def finish_commit(output: Folder) -> bool:
    """Carries out the journal, from wherever other attempts have got to. False if there is none."""
    if not (found := output.stat(JOURNAL)):
        return False
    with _taking_turns(output):
        # These come before the journal: if it is still there, they are no newer than the switch.
        old_manifest, staged = output.stat(MANIFEST), list(output.walk(STAGING) if output.is_remote else ())
        if (data := output.read_if_present(JOURNAL)) is None:
            return True
        journal = _read_journal(data, output)
        if (pending := _make_way(output, journal, old_manifest)) is not None:
            _move_all(output, pending)
            _move_the_manifest(output, journal)
        _clear_away(output, staged, found)
    drop_empty_staging(output)  # only now: NFS keeps a deleted file in its folder while it is open
    return True


class Chores(NamedTuple):
    """A share of a journal's work, which any worker may do at any time, and more than once."""

    moves: dict[str, str]
    leftovers: list[Entry]


def share_out(output: Folder) -> list[Chores]:
    """Deletes the old dataset on a store, and divides what follows. The manifest is left to `finish_commit`."""
    if not output.stat(JOURNAL):
        return []
    old_manifest, parts = output.stat(MANIFEST), list(output.walk(f"{STAGING}/parts"))  # before the journal, as above
    data = output.read_if_present(JOURNAL)
    if data is None or not (pending := _make_way(output, _read_journal(data, output), old_manifest)):
        return []
    moves, shares = list(pending.items()), math.ceil(max(len(pending) / _SHARED_MOVES, len(parts) / _SHARED_LEFTOVERS))
    return [Chores(dict(moves[at::shares]), parts[at::shares]) for at in range(shares)]


def do_chores(output: Folder, chores: Chores) -> None:
    _move_all(output, chores.moves)
    _delete_all(output, chores.leftovers)


def drop_empty_staging(output: Folder) -> None:
    for name in () if output.is_remote else (f"{STAGING}/final", STAGING):
        with contextlib.suppress(OSError):
            os.rmdir(output.path(name))


@contextlib.contextmanager
def _taking_turns(output: Folder) -> Iterator[None]:
    """A disk cannot delete on a condition. Unlike a folder's, a file's lock holds across the clients of NFS."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # the journal is gone, or the disk has no locks
            file = None if output.is_remote else stack.enter_context(open(output.path(JOURNAL), "r+b"))
            while file and not _try_to_lock(file.fileno()):
                activity.working_on(output.path(JOURNAL))
                time.sleep(0.01)
        yield


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno not in (errno.EAGAIN, errno.EACCES):
            raise
        return False
    return True


def _make_way(output: Folder, journal: _Journal, old_manifest: Entry | None) -> dict[str, str] | None:
    """Deletes the old dataset, and returns the moves that are left. None if the new manifest is in place."""
    if (manifest := output.read_if_present(journal.manifest)) is None:
        return None
    if old_manifest and output.read_if_present(MANIFEST) != manifest:
        output.delete_unchanged(MANIFEST, old_manifest.stamp)
        output.flush()
    moves, present = journal.moves, _present(output, [*journal.deletions, *journal.moves])
    staged = {entry.name for folder in ("shards", "final") for entry in output.children(f"{STAGING}/{folder}")}
    if journal.manifest not in staged:
        return None
    pending = {name: source for name, source in moves.items() if source in staged}
    arrived = moves.keys() - pending.keys()
    if lost := [name for name in sorted(arrived - present.keys()) if not output.stat(name)]:
        raise DamageError(f"{output.path(lost[0])} vanished from an unfinished build. Build into a new folder.")
    # A name that the new dataset lacks can hold only the old file, though a copy of the folder has new stamps.
    stamps = present | {name: stamp for name, stamp in journal.stamps.items() if name in moves}
    obsolete = [name for name in journal.deletions if name in present and name not in arrived]
    _each(output, lambda name: output.delete_unchanged(name, stamps[name]), obsolete)
    return pending


def _move_all(output: Folder, moves: dict[str, str]) -> None:
    _each(output, lambda name: _move(output, moves[name], name), moves)


def _delete_all(output: Folder, entries: Iterable[Entry]) -> None:
    _each(output, lambda entry: output.delete_unchanged(entry.name, entry.stamp), entries)


def _move_the_manifest(output: Folder, journal: _Journal) -> None:
    if not output.is_remote:
        with contextlib.suppress(OSError):
            os.rmdir(output.path("index"))
    for folder in {name.rpartition("/")[0] for name in journal.moves}:
        output.flush(folder)
    _move(output, journal.manifest, MANIFEST)
    output.flush()


def _move(output: Folder, source: str, target: str) -> None:
    try:
        output.move(source, target)
    except MissingFileError:
        if not output.stat(target):  # else a twin has moved it
            raise


def _clear_away(output: Folder, staged: Iterable[Entry], journal: Entry) -> None:
    """The journal goes last, as a sign that the rest is still to be cleared away."""
    if output.is_remote:
        _delete_all(output, [entry for entry in staged if entry.name != JOURNAL])
        output.delete_unchanged(JOURNAL, journal.stamp)
        return
    for entry in list(output.children(STAGING)):
        if entry.name != JOURNAL:
            (output.delete_tree if entry.is_folder else output.delete)(entry.name)
    output.delete(JOURNAL)


def _read_journal(data: bytes, output: Folder) -> _Journal:
    journal = unseal_or_none(data) or {}
    with contextlib.suppress(KeyError, TypeError, AttributeError):
        deletions, moves = journal["delete"], journal["move"]
        manifest = moves.pop(MANIFEST)
        are_ours = all(SHARD_NAME.fullmatch(name) or SIDE_FILE_NAME.fullmatch(name) for name in [*deletions, *moves])
        if are_ours and all(map(_STAGED_NAME.fullmatch, [*moves.values(), manifest])):
            return _Journal(deletions, moves, manifest, journal["stamps"])
    raise DamageError(
        f"{output.path(JOURNAL)} is damaged, so the stopped build cannot be finished. Build into a new folder."
    )


def _each(output: Folder, action: Callable[[T], None], values: Iterable[T]) -> None:
    for _ in concurrently(action, values) if output.is_remote else map(action, values):
        pass
