"""Matches the rows of label files with image files, by name.

It takes two rounds, so that no worker gathers every `image.jpg` of a million folders: first by whole path, and
what is left by the file's own name.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from shardwright.labels.tables.rows import comparable, is_absolute
from shardwright.model.filenames import without_extension
from shardwright.model.hashing import hash64
from shardwright.model.items import IGNORED, NO_FILE, Item, describe_row

_MOST_NAMESAKES = 50  # with more, a row is ambiguous at once, so that time stays in proportion


def _key(name: str) -> str:
    return without_extension(comparable(name)).casefold()


def _is_open(item: Item) -> bool:
    return item.size == NO_FILE or (item.row is None and item.problem != IGNORED)


def path_bucket(item: Item, buckets: int) -> int:
    return hash64(0, "match", _key(item.name)) % buckets


def name_bucket(item: Item, buckets: int) -> int:
    return hash64(0, "match", _key(item.name).rpartition("/")[2] if _is_open(item) else item.name) % buckets


def match_paths(items: Iterable[Item]) -> Iterator[Item]:
    def find_files(files: list[Item]) -> Callable[[Item], list[Item]]:
        by_path = defaultdict(list)
        for file in files:
            by_path[_key(file.name)].append(file)
        return lambda row: _best_spelled(row.name, by_path.get(_key(row.name), []))

    return _match(items, find_files, is_last_round=False)


def match_names(items: Iterable[Item], root: str) -> Iterator[Item]:
    """A row may give the end of a file's path, or its whole path on another machine."""
    root = comparable(root).rstrip("/")

    def find_files(files: list[Item]) -> Callable[[Item], list[Item]]:
        by_ending = defaultdict(list)
        for file in files:
            for ending in _endings(_key(f"{root}/{file.name}")):
                by_ending[ending].append(file)

        def find(row: Item) -> list[Item]:
            written = row.row[2] if row.row else ""
            found = by_ending.get(key := _key(written), [])
            # An absolute path beside INPUT names some other folder's file.
            if is_absolute(written) and not written.startswith(root.rpartition("/")[0] + "/"):
                for ending in _endings(key):
                    found = found or [
                        file
                        for file in by_ending.get(ending, [])[:_MOST_NAMESAKES]
                        if len(_key(file.name)) <= len(ending)
                    ]
            if len(found) > _MOST_NAMESAKES:
                return found
            found = _best_spelled(written, found)
            return [file for file in found if file.name.lower().startswith(f"{row.split}/")] or found

        return find

    return _match(items, find_files, is_last_round=True)


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _best_spelled(name: str, files: list[Item]) -> list[Item]:
    """Letter case matters only where it tells files apart. An extension, if the row has one, must agree."""
    if len(files) == 1 and files[0].name == name:
        return files
    spell = comparable if name != without_extension(name) else lambda text: without_extension(comparable(text))

    def agrees(one: str, other: str) -> bool:
        return one.endswith(other) or other.endswith(one)

    exact = [file for file in files if agrees(spell(file.name), name)]
    return exact or [file for file in files if agrees(spell(file.name).casefold(), name.casefold())]


def _match(
    items: Iterable[Item],
    find_files: Callable[[list[Item]], Callable[[Item], list[Item]]],
    is_last_round: bool,
) -> Iterator[Item]:
    files: list[Item] = []
    rows: list[Item] = []
    for item in items:
        if _is_open(item):
            (rows if item.size == NO_FILE else files).append(item)
        else:
            yield item
    claims = defaultdict(list)
    if rows:
        find = find_files(sorted(files))
        for row in sorted(rows, key=lambda row: row.row or ()):
            found = find(row)
            if len(found) == 1:
                claims[found[0].name].append(row)
            elif is_last_round:
                problem = (
                    f"ambiguous row: it fits {found[0].name} and {found[1].name}" if found else "row without an image"
                )
                yield row._replace(problem=problem)
            else:
                yield row
    for file in files:
        yield _labelled(file, claims[file.name]) if file.name in claims else file


def _labelled(file: Item, rows: list[Item]) -> Item:
    first = rows[0]
    problem = file.problem or first.problem
    for other in rows[1:]:
        if (other.label, other.split, other.group) != (
            first.label,
            first.split,
            first.group,
        ) or other.problem:
            said = f"{other.label!r}, not {first.label!r} as" if other.label != first.label else "something else than"
            problem = problem or f"rows disagree: {describe_row(other)} says {said} this one"
    return Item(file.name, file.size, file.stamp, problem, *first[4:])
