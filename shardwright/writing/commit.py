"""The switch from the old dataset to the new one.

A journal lists the deletions and renames before the first is made, so whoever comes next can finish them. The
manifest goes first and comes last: whenever there is one, it describes exactly the shards beside it.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from shardwright.dataset.manifest import (
    SHARD_NAME,
    SIDE_FILE_NAME,
    ForeignManifestError,
    Manifest,
    checksum_complaint,
    find_manifest,
)
from shardwright.dataset.sealed import seal, unseal_or_none
from shardwright.model.errors import DamageError, UsageError
from shardwright.model.filenames import is_litter
from shardwright.model.output_names import MANIFEST, REJECTS, STAGING
from shardwright.model.text import some_of
from shardwright.storage import Folder
from shardwright.storage.remote import concurrently

JOURNAL = f"{STAGING}/journal.json"
_STAGED_NAME = re.compile(rf"{re.escape(STAGING)}/\w+/[\w-][\w.-]*")
T = TypeVar("T")


def existing_dataset(output: Folder) -> Manifest | None:
    """Raises UsageError if the folder holds anything that a build would have to destroy or be mixed up with."""
    names = sorted(entry.name for entry in output.children())
    try:
        found = find_manifest(output) if MANIFEST in names else None
    except ForeignManifestError:
        found = None
    if found and not found[1]:
        raise DamageError(checksum_complaint(output))
    if found:
        ours = {shard.file for shard in found[0].shards}
        patterns = tuple(f"{split}-" for split in found[0].splits)
        foreign = [n for n in names if n not in ours and (n.startswith(patterns) or SHARD_NAME.fullmatch(n))]
    else:
        foreign = [name for name in names if not is_litter(name) and not (name == REJECTS and STAGING in names)]
    if foreign:
        raise UsageError(
            f"{output.url} holds files that are not part of a Shardwright dataset "
            f"({some_of(foreign, len(foreign), 3)}). "
            "Choose a new or empty folder as OUTPUT, or move them away."
        )
    return found[0] if found else None


def commit(output: Folder, moves: dict[str, str], manifest: Manifest) -> None:
    """`moves` maps each final name to its staged file, which must be durable already."""
    old = existing_dataset(output)
    replaced = old.file_names() if old else [REJECTS]
    present = {entry.name for folder in ("", "index") for entry in output.children(folder)}
    if in_the_way := sorted(present & moves.keys() - set(replaced)):
        raise UsageError(
            f"{output.path(in_the_way[0])} is in the way, and Shardwright did not write it. "
            "Move it away and run the command again; finished work is kept."
        )
    output.write(f"{STAGING}/final/{MANIFEST}", manifest.to_bytes(), durable=True)
    output.write(JOURNAL, seal({"delete": replaced, "move": moves}), durable=True)
    finish_commit(output)


def finish_commit(output: Folder) -> bool:
    """Carries out the journal, from wherever an earlier attempt stopped. False if there is none."""
    data = output.read_if_present(JOURNAL)
    if data is None:
        return False
    deletions, moves = _read_journal(data, output)
    staged = {entry.name for entry in output.walk(STAGING)}
    if f"{STAGING}/final/{MANIFEST}" in staged:
        output.delete(MANIFEST)
        output.flush()
        pending = [name for name in moves if moves[name] in staged]
        arrived = moves.keys() - set(pending)
        if lost := [name for name in sorted(arrived) if not output.stat(name)]:
            raise DamageError(f"{output.path(lost[0])} vanished from an unfinished build. Build into a new folder.")
        _each(output, output.delete, [name for name in deletions if name not in arrived])
        _each(output, lambda name: output.move(moves[name], name), pending)
        if not output.is_remote:
            with contextlib.suppress(OSError):
                os.rmdir(output.path("index"))
        for folder in {name.rpartition("/")[0] for name in moves}:
            output.flush(folder)
        output.move(f"{STAGING}/final/{MANIFEST}", MANIFEST)
        output.flush()
    # The journal goes last, as a sign that the rest is still to be cleared away.
    for entry in list(output.children(STAGING)):
        if entry.name != JOURNAL:
            (output.delete_tree if entry.is_folder else output.delete)(entry.name)
    output.delete_tree(STAGING)
    return True


def _read_journal(data: bytes, output: Folder) -> tuple[list[str], dict[str, str]]:
    journal = unseal_or_none(data) or {}
    with contextlib.suppress(KeyError, TypeError, AttributeError):
        deletions, moves = journal["delete"], journal["move"]
        are_ours = all(SHARD_NAME.fullmatch(name) or SIDE_FILE_NAME.fullmatch(name) for name in [*deletions, *moves])
        if are_ours and all(map(_STAGED_NAME.fullmatch, moves.values())):
            return deletions, moves
    raise DamageError(
        f"{output.path(JOURNAL)} is damaged, so the stopped build cannot be finished. Build into a new folder."
    )


def _each(output: Folder, action: Callable[[T], None], values: Iterable[T]) -> None:
    for _ in concurrently(action, values) if output.is_remote else map(action, values):
        pass
