"""A first look at everything found: the folders' layout, the type of the labels, and a fingerprint."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from shardwright.model.errors import UsageError
from shardwright.model.filenames import extension
from shardwright.model.hashing import hash64
from shardwright.model.items import IGNORED, NO_FILE, Item, describe_row
from shardwright.model.names import SEPARATORS, cell_kind, class_name, column_type, is_split_name, label_kind
from shardwright.model.options.build import BuildOptions
from shardwright.model.tally import Tally, counter, listed
from shardwright.model.text import count, flag
from shardwright.storage.selection import Selection


@dataclass
class ListingCounts(Tally):
    images: int = 0
    bytes: int = 0
    ignored: Counter[str] = counter()  # by extension
    split_folders: Counter[str] = counter()
    top_kinds: Counter[str] = counter()  # the names of top folders as labels
    second_kinds: Counter[str] = counter()  # those of the folders in a split's folder
    in_other_folders: int = 0
    label_kinds: Counter[str] = counter()
    separators: Counter[str] = counter()
    column_kinds: Counter[tuple[int, str]] = counter()
    matched: int = 0
    unmatched_rows: int = 0
    row_examples: list[tuple[int, str]] = listed(keep=1)
    file_examples: list[str] = listed(keep=1)
    newest: list[tuple[int, str]] = listed(keep=1)
    names_sum: int = 0
    stamps_sum: int = 0
    labels_sum: int = 0

    @classmethod
    def of(cls, items: Iterable[Item]) -> "ListingCounts":
        seen, folders = cls(), Counter[str]()
        for item in items:
            if item.problem == IGNORED:
                if item.name:
                    seen.ignored[_short_extension(item.name)] += 1
                continue
            if item.row or item.label is not None:
                seen._add_label(item)
            if item.size == NO_FILE:
                continue
            seen.bytes += item.size
            seen.names_sum += hash64(0, "name", item.name)
            seen.stamps_sum += hash64(item.size, str(item.stamp), item.name)
            seen.newest.append((-item.stamp, item.name))
            if not item.row:
                seen.file_examples.append(item.name)
            folders[item.name.rpartition("/")[0]] += 1
        for folder, images in folders.items():
            seen._add_folder(folder, images)
        return seen.trimmed()

    def _add_folder(self, folder: str, images: int) -> None:
        self.images += images
        top, _, below = folder.partition("/")
        if top:
            self.top_kinds[label_kind(class_name(top))] += images
        if is_split_name(top):
            self.split_folders[top.lower()] += images
            if below:
                self.second_kinds[label_kind(class_name(below.partition("/")[0]))] += images
        elif top:
            self.in_other_folders += images

    def _add_label(self, item: Item) -> None:
        self.labels_sum += hash64(0, repr((item.label, item.split, item.group, item.columns, item.problem)), item.name)
        if item.row and item.size == NO_FILE:
            self.unmatched_rows += 1
            self.row_examples.append((item.row[1], f"{describe_row(item)} says {item.row[2]!r}"))
            return
        self.matched += bool(item.row)
        if item.problem:
            return
        if isinstance(item.label, str) and item.label:
            self.label_kinds[label_kind(item.label)] += 1
            self.separators.update(separator for separator in SEPARATORS if separator in item.label)
        elif item.label != "":
            self.label_kinds["absent" if item.label is None else "list"] += 1
        self.column_kinds.update(enumerate(map(cell_kind, item.columns)))


def _short_extension(name: str) -> str:
    found = extension(name.rpartition("/")[2])
    return (
        f".{found}" if (found.isalpha() and len(found) <= 8) or (found[1:].isalnum() and len(found) == 3) else "other"
    )


@dataclass(frozen=True)
class Survey:
    rule: str  # folder, filename, pattern, table or none
    has_split_folders: bool
    label_type: str  # class, multi, float or none
    given_classes: dict[str, int] | None
    separator: str | None
    column_types: dict[str, str]
    seen: ListingCounts


def conclude(seen: ListingCounts, source: Selection, options: BuildOptions, classes: tuple[str, ...] | None) -> Survey:
    """Raises UsageError where the input cannot make a dataset."""
    if not seen.images:
        others = f", only {count(seen.ignored.total(), 'other file')}" if seen.ignored else ""
        raise UsageError(f"No images in {source}{others}. Check the path of INPUT, and unpack any archive first.")
    rule = "pattern" if options.label_pattern else options.labels_from or "folder"
    if seen.matched or seen.unmatched_rows:
        rule = "table"
        _check_matches(seen, options)
    for name in ("path_column", "label_column", "keep_columns", "split_group"):
        if getattr(options, name) and rule != "table":
            raise UsageError(f"{flag(name)} needs a label file. Give one with --labels-from FILE.")
    has_split_folders = len(seen.split_folders) > 1 or bool(seen.split_folders and not seen.in_other_folders)
    kinds = seen.label_kinds
    if rule == "folder" and not (kinds := seen.second_kinds if has_split_folders else seen.top_kinds):
        raise UsageError(
            f"The images in {source} are not in one folder per class. Say where their labels are: --labels-from "
            "filename (as in cat.12.jpg), --labels-from FILE, --label-pattern REGEX or --labels-from none."
        )
    column_types = {
        name: column_type([kind for at, kind in seen.column_kinds if at == position])
        for position, name in enumerate(options.keep_columns)
    }
    return Survey(
        rule,
        has_split_folders,
        "none" if rule == "none" or kinds["absent"] else options.label_type or _label_type(kinds, bool(classes)),
        {name: position for position, name in enumerate(classes)} if classes else None,
        next((separator for separator in SEPARATORS if seen.separators[separator]), None),
        column_types,
        seen,
    )


def _label_type(kinds: Counter[str], has_classes: bool) -> str:
    if kinds["list"]:
        return "multi"
    # A few words among the numbers are slips, and must not turn every number into a class.
    is_float = kinds["fraction"] and kinds["fraction"] + kinds["whole"] > kinds["text"]
    return "float" if is_float and not has_classes else "class"


def _check_matches(seen: ListingCounts, options: BuildOptions) -> None:
    rows, unmatched_files = seen.matched + seen.unmatched_rows, seen.images - seen.matched
    is_expected = options.max_rejects.allows(seen.unmatched_rows + unmatched_files, rows + unmatched_files)
    if seen.matched * 10 < min(rows, seen.images) and not (seen.matched and is_expected):
        raise UsageError(
            f"{f'Only {seen.matched:,}' if seen.matched else 'None'} of {count(rows, 'label row')} "
            f"match one of the {count(seen.images, 'image')}. "
            f"For example, {seen.row_examples[0][1]}, and an image is {seen.file_examples[0]!r}. "
            "Check INPUT and the label file, or name the right column with --path-column."
        )
