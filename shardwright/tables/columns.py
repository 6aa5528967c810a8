"""What the names and the first cells of a table's columns say about each. tables/roles.py decides from that."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from shardwright.core.errors import Candidate
from shardwright.core.filenames import IMAGE_EXTENSIONS, extension, is_video
from shardwright.core.names import class_name, number
from shardwright.core.splits import SPLITS
from shardwright.core.text import some_of
from shardwright.core.vocabulary import plain_name, says_mask
from shardwright.options.labels import TARGET_TYPES, VERBATIM_TYPES
from shardwright.tables.numbers import has_fractions
from shardwright.tables.table import Cell, NestedCell, TableError, excerpt

# Names without their case and punctuation. An earlier rank wins over a later one.
_PATH_RANKS = (
    re.compile(r"(image|img|photo|picture)?(file|filename|fname|filepath|path|uri)|(image|img)(name)?|rel(ative)?path"),
    re.compile(r"(image|img|photo|file)(id|index)|images|files|filenames|paths"),
    re.compile(r"id|idcode|name"),
)
_LABEL_RANKS = (
    re.compile(r"cls|labels?|class|classes|targets?|tags?|category|categories|finelabel|image(class)?label"),
    re.compile(r"(image)?(label|class|category)(name|text)s?"),
    re.compile(r"(image)?(label|class|category)(id|index|idx)|y"),
)
# What the classes are, in place of the word label. Among several columns it only makes one the likeliest.
_SUBJECT = re.compile(r"species|breed|variety|diagnosis|dx|disease|findings?(labels?)?|pathology|emotion|expression")
_COORDINATE = re.compile(r"[xyz][0-9]*|.*[ ._-][xyz][0-9]*", re.IGNORECASE)
_CAPTION_RANKS = (
    re.compile(r"txt"),
    re.compile(r"(image|img)?captions?|captiontext"),
    re.compile(r"texts?|sentences?|descriptions?|prompts?|alt|alttext|comment|transcription"),
)
_NUMBERED_CAPTION = re.compile(r"(caption|sentence)[0-9]+")
_ABOUT_TEXT = re.compile(r"question|query|answer|instruction|response|chosen|rejected")
_NUMBERED_TAG = re.compile(r"(tag|label|class|category)[0-9]+")
_AGAINST_Y = re.compile(r"[xzwh]|.*(label|class|categor|target|diagnos|finding|species).*")
_SPLIT_LIKE = ("set", "subset", "partition", "dataset", "phase", "usage", "mluse")
_ROW_INDEX = re.compile(r"|unnamed\d+|index|indexlevel0|id|idx")
_ABOUT_THE_FILE = re.compile(
    r"|unnamed\d+|index(level0)?|(image|img|source|file)?(id|idx|key|name|filename|path|ur[li]|sha256|md5)"
    r"|(image|original)?(height|width|depth|channels|rows|cols|format|colorspace|shape)|status|errormessage|exif"
)
CAPTION_NUMBER = re.compile(r"#[0-9]+$")  # Flickr8k's a.jpg#0
UNASSIGNED = "UNASSIGNED"  # Vertex AI's word for a row that names no split
_SPLIT_CELL = re.compile("|".join([*SPLITS, UNASSIGNED, "(public|private)[ _]?test"]), re.IGNORECASE)
BINARY = {"1": True, "true": True, "0": False, "false": False, "": False, "-1": False, "+1": True}
_SMALL_WORD = re.compile(r"(^(an?|the|this|two|ein|eine|une?|una)|\s(an?|the|is|are|in|on|with|at))\s", re.IGNORECASE)
_NESTED = re.compile(r"""\[\s*[\[{]|\{\s*["']""")
AS_TAGS = Candidate("if they are tags", label_type="multi")
AS_CAPTIONS = Candidate(targets="captions")
IMAGES_ALONE = Candidate("for the images alone", labels_from="none")


def is_path_name(name: str) -> bool:
    return any(rank.fullmatch(plain_name(name)) for rank in _PATH_RANKS)


def is_label_name(name: str) -> bool:
    return any(rank.fullmatch(plain_name(name)) for rank in _LABEL_RANKS)


def is_subject_name(name: str) -> bool:
    return bool(_SUBJECT.fullmatch(plain_name(name)))


def is_caption_name(name: str) -> bool:
    return any(rank.fullmatch(plain_name(name)) for rank in _CAPTION_RANKS)


def may_be_label(name: str) -> bool:
    """Tools that store images in rows add columns about the file."""
    return not _ABOUT_THE_FILE.fullmatch(plain_name(name))


def is_usual_name(name: str) -> bool:
    return is_path_name(name) or is_label_name(name) or plain_name(name) == "split"


def names_image(cell: object) -> bool:
    return isinstance(cell, str) and extension(CAPTION_NUMBER.sub("", cell[-300:])) in IMAGE_EXTENSIONS


def is_nested(cell: Cell) -> bool:
    items = (cell,) if isinstance(cell, str) else cell
    return any(isinstance(item, NestedCell) or _NESTED.match(item) for item in items)


def holds_codes(column: str, cells: Sequence[Cell]) -> bool:
    """Whether these are digits to be read out, such as 00712, and no numbered classes."""
    digits = [cell for cell in cells if isinstance(cell, str) and cell.isascii() and cell.isdigit() and len(cell) < 99]
    if 2 * len(digits) <= len(cells) or not any(len(each) > 1 and each.startswith("0") for each in digits):
        return False
    are_scattered = len(set(digits)) == len(digits) >= 8 and max(map(int, digits)) > 100 * len(digits)
    return is_caption_name(column) or are_scattered


def _is_sentence(text: str, is_expected: bool) -> bool:
    words = len(text.split())
    if words >= 3 and (is_expected or (text[-1] in ".!?" and text.split()[-1].strip(".").lower() != "sp")):
        return True
    is_unspaced_script = len(text) >= 8 and min(text) >= "\u3000"
    return (
        text[-1] in "。！？"
        or (is_expected and is_unspaced_script)
        or words >= 9
        or (words >= 4 and bool(_SMALL_WORD.search(text)))
    )


def sentences_in(column: str, cells: Sequence[Cell]) -> list[str]:
    """Empty unless most of the texts are sentences."""
    texts = [text[:500].strip() for cell in cells for text in ((cell,) if isinstance(cell, str) else cell) if text]
    sentences = [text for text in texts if text and _is_sentence(text, is_caption_name(column))]
    return sentences if 2 * len(sentences) > len(texts) else []


class ColumnFinder:
    def __init__(self, names: list[str], sample: Sequence[list[Cell]], in_file: Sequence[str] = ()) -> None:
        """`in_file` are all the file's columns, where `names` leave out those with images."""
        self.names, self._in_file = names, in_file
        self.values = [[row[at] for row in sample if at < len(row) and row[at]] for at in range(len(names))]
        self.nested = [
            at for at, cells in enumerate(self.values) if any(isinstance(cell, NestedCell) for cell in cells)
        ]
        self.is_numbered = names == [str(at + 1) for at in range(len(names))]

    def shown(self, at: int) -> str:
        return excerpt(self.names[at]) + "".join(f" (as {excerpt(str(cell))})" for cell in self.values[at][:1])

    def unclear(self, problem: str, *ways: Candidate) -> TableError:
        names = map(self.shown, range(len(self.names))) if self.is_numbered else map(excerpt, self.names)
        return TableError(f"{problem}. Its columns are {some_of(names, len(self.names), 50)}", *ways)

    def naming(self, option: str, among: Sequence[int]) -> list[Candidate]:
        """A way on for each of these columns. One whose name a flag cannot give goes by its position."""
        ways = []
        for at in among:
            name = self.names[at]
            is_usable = name and len(name) < 60 and "," not in name and self.names.count(name) == 1
            example = "".join(f"for values such as {excerpt(str(cell))}" for cell in self.values[at][:1])
            column: dict[str, Any] = {option: name if is_usable else str(at + 1)}
            ways.append(Candidate(example, **column))
        return ways

    def named(self, name: str, option: str) -> int:
        exact = [at for at, known in enumerate(self.names) if known == name]
        found = exact or [at for at, known in enumerate(self.names) if plain_name(known) == plain_name(name)]
        if not found and name.isascii() and name.isdigit() and 0 < int(name) <= len(self._in_file or self.names):
            position = int(name) - 1
            found = (
                [at for at, known in enumerate(self.names) if known == self._in_file[position]]
                if self._in_file
                else [position]
            )
        if len(found) != 1:
            types = f", whose types are {', '.join(TARGET_TYPES)}" if ":" in name and option == "--label-column" else ""
            problem = self.unclear(f"it has {len(found) or 'no'} columns named {name!r}")
            raise TableError(f"{problem}. Correct {option}{types}")
        return found[0]

    def has(self, name: str) -> bool:
        return plain_name(name) in map(plain_name, self.names)

    def labels_by_name(self, among: Sequence[int]) -> list[int]:
        return self.ranked(_LABEL_RANKS, among)

    def numbered_tags(self, among: Sequence[int]) -> list[int]:
        return [] if self.labels_by_name(among) else self.ranked([_NUMBERED_TAG], among)

    def ranked(self, ranks: Sequence[re.Pattern[str]], among: Sequence[int]) -> list[int]:
        matches = ([at for at in among if rank.fullmatch(plain_name(self.names[at]))] for rank in ranks)
        return next(filter(None, matches), [])

    def is_binary(self, among: Sequence[int]) -> bool:
        return all(class_name(str(cell)[:100]).lower() in BINARY for at in among for cell in self.values[at])

    def is_numeric(self, at: int) -> bool:
        return all(number(str(cell)) is not None for cell in self.values[at])

    def holds_splits(self, at: int) -> bool:
        cells = [str(cell) for cell in self.values[at]]
        return bool(cells) and all(_SPLIT_CELL.fullmatch(cell) for cell in cells)

    def path(self, free: list[int]) -> int:
        def holds_files(at: int, names_one: Callable[[str], bool] = names_image) -> bool:
            files = [cell for cell in self.values[at] if names_one(str(cell)) and not str(cell).startswith("http")]
            return 2 * len(files) > len(self.values[at])

        files = list(filter(holds_files, free))
        # Beside images or their ids, a column of videos only says where a frame is from.
        if not files and not self.ranked(_PATH_RANKS, free):
            files = [at for at in free if holds_files(at, is_video)]
        beside_mask = self.ranked(_PATH_RANKS, free) if any(says_mask(self.names[at]) for at in files) else []
        found = self.ranked(_PATH_RANKS, files) or beside_mask or files or self.ranked(_PATH_RANKS, free)
        others = [at for at in free if not is_usual_name(self.names[at]) and self.names[at]]
        found = found or (others[:1] if len(self.names) == 2 or self._starts_with_names(others) else others)
        if len(found) != 1:
            names = ",".join(self.names[at] for at in files)
            as_pairs = [Candidate(image_column=names)] if len(files) > 1 else []
            ways = [*as_pairs, *self.naming("path_column", found or free)]
            raise self.unclear("it is not clear which column names the image", *ways)
        return found[0]

    def _starts_with_names(self, among: list[int]) -> bool:
        """Without a header, names come first, unless those are row numbers and the names follow."""
        distinct = [at for at in among if len(set(self.values[at])) == len(self.values[at])]
        if not self.is_numbered or 0 not in distinct:
            return False
        return not self.is_numeric(0) or all(map(self.is_numeric, distinct))

    def split(self, free: list[int]) -> int | None:
        def is_split(at: int) -> bool:
            is_likely = plain_name(self.names[at]) in _SPLIT_LIKE or self.names[at].isdigit()
            return plain_name(self.names[at]) == "split" or (is_likely and len(free) > 1 and self.holds_splits(at))

        return next(filter(is_split, free), None)

    def candidates(self, free: list[int]) -> list[int]:
        return [at for at in free if self.values[at] and not _ROW_INDEX.fullmatch(plain_name(self.names[at]))]

    def labels(self, free: list[int], kept: Sequence[int], *other_ways: Candidate) -> list[int]:
        """Empty if no column could be the label."""
        usual = self.ranked(_LABEL_RANKS, free) or self.ranked(_LABEL_RANKS[:1], kept)
        others = self.candidates(free)
        rivals = [at for at in others if at not in usual and _AGAINST_Y.fullmatch(plain_name(self.names[at]))]
        is_weak = len(usual) == 1 and plain_name(self.names[usual[0]]) == "y" and bool(rivals)
        if len(usual) == 1 and not is_weak:
            return usual
        if not usual and (len(others) < 2 or self.is_binary(others)):
            return others
        further = list(other_ways)
        if 1 < len(others) < 7 and not (usual or self.is_numbered or {*others} & {*self.nested}):
            further.append(self.as_targets(others))
        texts = self.as_texts(others)
        if any(is_caption_name(self.names[at]) for at in others):
            texts.insert(0, AS_CAPTIONS)
        if usual and not is_weak:
            ways = [*self.naming("label_column", usual), *further, *texts]
        else:
            ways = self._likeliest_first(others, usual, texts, further)
        raise self.unclear("it is not clear which column holds the label", *ways)

    def _likeliest_first(
        self, among: list[int], usual: list[int], texts: list[Candidate], further: list[Candidate]
    ) -> list[Candidate]:
        """For columns of which none is plainly called a label."""
        subjects = [at for at in among if is_subject_name(self.names[at])]
        others = sorted(
            (at for at in among if at not in subjects), key=lambda at: (self.is_numeric(at), at not in usual)
        )
        columns = self.naming("label_column", others)
        return [
            *self.naming("label_column", subjects),
            *texts,
            *self._as_vector(among),
            *columns[:3],
            *further,
            *columns[3:],
        ]

    def _as_vector(self, among: list[int]) -> list[Candidate]:
        """Coordinates and measurements belong together, so one of them alone is seldom the label."""
        if len(among) < 2 or not all(map(self.is_numeric, among)):
            return []
        if self.is_numbered:
            belong_together = sum(map(self._is_measurement, among)) > 1
        else:
            belong_together = all(_COORDINATE.fullmatch(self.names[at]) for at in among)
        names = ",".join(self.names[at] for at in among)
        return [Candidate("for one vector", label_column=names, label_type="float")] if belong_together else []

    def _is_measurement(self, at: int) -> bool:
        """Unlike the ids of classes, which are whole numbers from about 0."""
        values = [number(str(cell)) or 0 for cell in self.values[at]]
        return any(value % 1 for value in values) or not 0 <= min(values) < 10

    def _likely_type(self, at: int) -> str:
        name, cells = self.names[at], self.values[at]
        if any(map(is_nested, cells)):
            return "json"
        if any(has_fractions(cell) for cell in cells):
            return "vector"
        if any(not isinstance(cell, str) for cell in cells):
            return "json" if sentences_in(name, cells) else "multi"
        if sentences_in(name, cells) or holds_codes(name, cells) or _ABOUT_TEXT.fullmatch(plain_name(name)):
            return "text"
        if any("|" in cell for cell in cells):
            return "multi"
        is_measured = self.is_numeric(at) and any(not 0 <= float(str(cell)) < 10 or "." in cell for cell in cells)
        return "float" if is_measured else "class"

    def _typed(self, among: Sequence[int]) -> str:
        return ",".join(f"{self.names[at]}:{self._likely_type(at)}" for at in among)

    def as_targets(self, among: Sequence[int]) -> Candidate:
        """Makes each of these columns a target, with the likeliest types."""
        return Candidate("for several targets", label_column=self._typed(among))

    def as_texts(self, among: Sequence[int]) -> list[Candidate]:
        """A way on that keeps all these columns, if any holds text or nested values."""
        if not any(self._likely_type(at) in VERBATIM_TYPES for at in among):
            return []
        return [Candidate("to keep the text as it is", label_column=self._typed(among), targets=None)]

    def check_one_hot(self, among: Sequence[int]) -> None:
        """A few other cells are slips, which reject their rows."""
        cells = [[class_name(str(cell)[:100]).lower() in BINARY for cell in self.values[at]] for at in among]
        if len(among) > 1 and any(2 * sum(own) < len(own) for own in cells):
            as_tags = [] if len(set(map(self.is_numeric, among))) > 1 else [AS_TAGS]
            as_vector = [Candidate("for one vector", label_type="float")] if all(map(self.is_numeric, among)) else []
            raise TableError(
                "the columns of --label-column are not one-hot", self.as_targets(among), *as_vector, *as_tags
            )

    def likely_captions(self, free: list[int]) -> list[int]:
        """By their names, or else by their sentences."""
        by_name = self.ranked([_NUMBERED_CAPTION, *_CAPTION_RANKS], free)
        return by_name or [at for at in self.candidates(free) if sentences_in(self.names[at], self.values[at])]

    def captions(self, free: list[int]) -> list[int]:
        if numbered := self.ranked([_NUMBERED_CAPTION], free):
            return numbered
        texts = [at for at in self.candidates(free) if not self.is_numeric(at)]
        found = self.likely_captions(free) or texts or self.candidates(free)
        if len(found) != 1:
            ways = [*self.naming("label_column", found), *self.as_texts(found)]
            raise self.unclear("it is not clear which column holds the caption", *ways)
        return found


def column_named(names: list[str], name: str, option: str) -> int:
    return ColumnFinder(names, ()).named(name, option)
