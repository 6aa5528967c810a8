"""What a text file or a table that no reader took says about the images. No format is known here."""

import contextlib
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from shardwright.core.errors import ForbiddenFileError, MissingFileError, UsageError
from shardwright.core.filenames import IMAGE_EXTENSIONS, extension
from shardwright.core.splits import is_split_name
from shardwright.discovery.file_sample import FileSample, spread
from shardwright.labels.base import LabelSearch
from shardwright.labels.found_tables import first_cells, is_about_the_dataset
from shardwright.labels.search_area import folder_of, is_format_folder, is_image, stem_of
from shardwright.storage.archives.unpacking import has_hidden_part
from shardwright.tables.columns import is_path_name, names_image, sentences_in
from shardwright.tables.formats import open_table
from shardwright.tables.table import SAMPLE_ROWS, TableError, cell_text

MANY = 0.25  # of the sampled images
_READ_BYTES, _SEARCHED_IMAGES, _MOST_LINES = 16_000_000, 64, 5000
_TOKEN = re.compile(r"""[^\s"',;|<>=:\[\]{}()\\/]+""")
_IMAGE_NAME = re.compile(rf"\.({'|'.join(IMAGE_EXTENSIONS)})\b", re.IGNORECASE)
_NUMBERS = re.compile(r"\s*([-+.0-9e]+[\s,;]+){3,}[-+.0-9e]+[\s,;]*")
_FOUR_NUMBERS = re.compile(r"(?<![^\s,;\[(])(-?[0-9.]+[\s,;]+){3}-?[0-9]")


def documents_in(sample: FileSample, search: LabelSearch) -> Iterator["Document"]:
    for name in sample.documents:
        if not (is_about_the_dataset(name) or has_hidden_part(name)):
            yield Document(name, search)


class Document:
    def __init__(self, name: str, search: LabelSearch) -> None:
        self.name, self.path, self._search = name, search.source.root.real_path(name), search

    @property
    def text(self) -> str:
        """Its start."""
        return self._start[0]

    @functools.cached_property
    def _start(self) -> tuple[str, bool]:
        """With whether that is all of it."""
        root = self._search.source.root
        with contextlib.suppress(ForbiddenFileError, MissingFileError, TableError, UnicodeError, UsageError):
            if extension(self.name) in ("xlsx", "parquet"):
                with root.local_copy(self.name) as file:
                    table = open_table(file, (), name=self.name)
                    rows = table.columnar.sample() if table.columnar else list(islice(table.rows, SAMPLE_ROWS))
                return "\n".join(",".join(map(cell_text, cells)) for _, cells in rows), len(rows) < SAMPLE_ROWS
            with root.open(self.name) as file:
                data = file.read(_READ_BYTES)
            # Only names are looked for, so the zeros of UTF-16 can go.
            text = data.replace(b"\0", b"").decode(errors="replace")
            return text.replace("\\\\", "/").replace("\\", "/"), len(data) < _READ_BYTES
        return "", True

    @functools.cached_property
    def columns(self) -> dict[str, list[str]]:
        """Their first cells. Empty if it is no table."""
        return first_cells(self._search.input, self.name, self._search.options)

    @property
    def image_columns(self) -> list[str]:
        def names_files(cells: Sequence[str]) -> bool:
            return 2 * sum(names_image(cell) and "://" not in cell for cell in cells) > len(cells)

        return [name for name, cells in self.columns.items() if names_files(cells)]

    def named(self, images: Sequence[str]) -> list[str]:
        """Of some of these. A short stem, such as 12, counts only with its extension or its folder."""
        found = []
        for image in spread(images, _SEARCHED_IMAGES):
            *folders, name = image.split("/")
            stem = stem_of(name)
            spellings = [stem] if len(stem) > 4 else [name, *(f"{folder}/{stem}" for folder in folders[-1:])]
            if any(map(self.has_word, spellings)):
                found.append(image)
        return found

    def has_word(self, word: str) -> bool:
        return word in self.text and bool(re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", self.text))

    def names_many(self, images: Sequence[str]) -> bool:
        text, is_whole = self._start
        if not is_whole and len(_IMAGE_NAME.findall(text[:1_000_000])) > 20:
            return True
        named = self.named(images) or self._with_ids(images)
        return len(named) > max(1, MANY * len(spread(images, _SEARCHED_IMAGES))) and not self._is_local(named, images)

    def _with_ids(self, images: Sequence[str]) -> list[str]:
        """In a column that is called so, a short stem counts too, unless each class numbers its images from 1."""
        if extension(self.name) not in ("csv", "tsv", "xlsx") or len(set(map(stem_of, images))) < len(images):
            return []
        ids = {cell for name, cells in self.columns.items() if is_path_name(name) for cell in cells}
        return [name for name in spread(images, _SEARCHED_IMAGES) if stem_of(name) in ids]

    def _is_local(self, named: Sequence[str], images: Sequence[str]) -> bool:
        """A file that is named after its class's folder, and is about that alone, says nothing against the classes."""
        folder = folder_of(self.name)
        own = folder.rpartition("/")[2]
        if not folder or is_format_folder(own) or not stem_of(self.name).startswith(own):
            return False
        start = f"{folder}/"
        return all(name.startswith(start) for name in named) and not all(name.startswith(start) for name in images)

    @property
    def is_all_numbers(self) -> bool:
        """With four or more on each line, as boxes have."""
        lines = self.text[:10_000].strip().splitlines()[:20]
        return len(lines) > 1 and all(_NUMBERS.fullmatch(line[:200].rstrip("-+e")) for line in lines)

    def repeats_the_folders(self, sample: FileSample) -> bool:
        """Whether each line has an image's name and nothing more than its folders, their number, or a row's number."""
        known = {word.casefold() for each in sample.files for word in _TOKEN.findall(each.folder)}
        text = self.text.replace(",", "\n") if extension(self.name) == "json" else self.text
        lines = [line for line in text.splitlines()[:_MOST_LINES] if _TOKEN.search(line)]
        lines = lines[1:-1] or lines  # without a header, and a line that may be cut
        plain = list(filter(None, (_plain_line(line, known) for line in lines)))
        numbers = defaultdict[tuple[str, ...], list[str]](list)
        for folders, more in plain:
            numbers[folders] += more
        counts = [len(set(each)) for each in numbers.values()]
        is_labelled_alike = max(counts, default=0) <= 1 or sum(counts) == sum(map(len, numbers.values()))
        return len(plain) >= 0.95 * len(lines) and is_labelled_alike

    def confirms(self, classes: Mapping[str, str]) -> bool:
        """Whether one of its columns has each image's folder, or a number for it. `classes` are by image."""
        by_stem = defaultdict[str, set[str]](set)
        for image, name in classes.items():
            by_stem[stem_of(image)].add(name)
        known = {stem: min(names) for stem, names in by_stem.items() if len(names) == 1}
        stems = ([stem_of(cell) for cell in cells] for cells in self.columns.values())
        rows = max(stems, key=lambda own: len(known.keys() & own), default=[])
        # A name in several rows is in several folders, though the sample may have only one of them.
        repeated = {stem for stem, times in Counter(rows).items() if times > 1}
        is_numbered_alike = len(known) < len(by_stem)
        of_rows = [None if is_numbered_alike and stem in repeated else known.get(stem) for stem in rows]
        found = list(filter(None, of_rows))
        if not 1 < len(set(found)) <= len(found) / 2:
            return False
        for cells in self.columns.values():
            pairs = {(name, cell) for name, cell in zip(of_rows, cells, strict=True) if name}
            says_no_more = all(cell.isdigit() or cell.casefold() == name.casefold() for name, cell in pairs)
            if says_no_more and len(pairs) == len(set(found)) == len({cell for _, cell in pairs}):
                return True
        return False

    @property
    def has_boxes(self) -> bool:
        """As far as can be told of any format: most lines have four numbers in a row."""
        lines = self.text[:10_000].strip().splitlines()[:20]
        return 2 * sum(bool(_FOUR_NUMBERS.search(line[:500])) for line in lines) > len(lines)

    @property
    def text_column(self) -> str:
        """The one beside the images, if it has another text for nearly each."""
        others = [name for name in self.columns if name not in self.image_columns]
        if len(others) != 1 or len(cells := self.columns[others[0]]) < 5:
            return ""
        has_letters = any(character.isalpha() for cell in cells for character in cell)
        are_sentences = sentences_in(others[0], cells)  # those are offered as captions
        return others[0] if has_letters and not are_sentences and len(set(cells)) > 0.8 * len(cells) else ""

    @property
    def has_splits(self) -> bool:
        return any(cells and all(map(is_split_name, cells)) for cells in self.columns.values())


def _plain_line(line: str, known: set[str]) -> tuple[tuple[str, ...], list[str]] | None:
    """Its words that are folders, and its one number or checksum if it has any. None if it says more."""
    *above, own = line.split("/")
    folders = known | {word.casefold() for piece in above for word in _TOKEN.findall(piece)[-1:]}
    words = _TOKEN.findall(line)
    others = [word for word in words if word.casefold() not in folders]
    image, *more = sorted(others, key=lambda word: (not is_image(word), word not in own)) or [""]
    is_name = is_image(image) or above or (len(image) > 4 and not more)
    if not is_name or len(more) > 1 or not all(re.fullmatch("[0-9]+|[0-9a-f]{32,}", word) for word in more):
        return None
    return tuple(word for word in words if word.casefold() in folders), more
