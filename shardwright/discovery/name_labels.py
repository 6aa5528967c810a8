"""The labels that the names of files may hold, where no folder and no file gives any."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from shardwright.core.errors import Candidate
from shardwright.core.patterns import literal
from shardwright.core.splits import is_split_name, split_in
from shardwright.labels.file_names import label_from_filename
from shardwright.labels.folders import parts_of
from shardwright.labels.search_area import folder_of, stem_of
from shardwright.storage.base import Folder

# What cameras and programs call any picture.
_ANY_PICTURE = re.compile(
    r"(?i)(img|images?|dsc[a-z]?|pxl|pic|pictures?|photos?|frames?|screen ?shot|download|untitled|whatsapp|copy|"
    r"jpe?g|png|file|sample|aug|scaled)\b.*"
)
_FEW_WORDS = re.compile(r"[^\d ._-]{2,}([ ._-]+[^\d ._-]+){0,2}")
_CODE_AND_ID, _SUM = re.compile("([^_]+)_[0-9a-f-]{8,}"), re.compile("[0-9]{1,3}[+*=][0-9]")
_WITHOUT_COPY_NUMBER = r"^(.*?)(?: ?\([0-9]+\))?\.\w+$"
ALONE = Candidate("for the images alone", labels_from="none")
_MANY_NAMES = 10  # fewer may be figures


def has_classes_in_names(images: Sequence[str]) -> bool:
    return bool(_classes_in_names(images, ""))


def _classes_in_names(images: Sequence[str], folders: str) -> list[Candidate]:
    """Where a part of each name is one of a few words."""
    stems, found = list(map(stem_of, images)), []
    if _are_classes(list(map(label_from_filename, images))):
        return [Candidate(labels_from="filename")]
    for mark in (mark for mark in "_-. " if all(mark in stem for stem in stems)):
        if _are_classes([stem.partition(mark)[0] for stem in stems]):
            found.append(Candidate(input=f"{folders}/{{label}}{mark}*"))
        if _are_classes([stem.rpartition(mark)[2] for stem in stems]):
            found.append(Candidate(input=f"{folders}/*{mark}{{label}}.*"))
        fields = list(zip(*(stem.split(mark)[:-1] for stem in stems), strict=False))
        inner = (at for at in range(1, len(fields)) if _are_classes(fields[at]))
        found += (Candidate(input=f"{folders}/{f'*{mark}' * at}{{label}}{mark}*") for at in inner if not found)
    return found


def readings_of_names(images: Sequence[str], of_all_splits: Sequence[str], root: Folder) -> list[Candidate]:
    """Going by the training `images`, the likeliest first. The images alone are always among them."""
    stems, folders = list(map(stem_of, images)), _folders(of_all_splits, root)
    if found := _classes_in_names(images, folders):
        return [*found, ALONE]
    text = Candidate("if each name is its text", input=f"{folders}/{{text}}.*", label_column="text:text")
    if _are_codes(stems):
        return [text, ALONE]
    codes = [found[1] for found in map(_CODE_AND_ID.fullmatch, stems) if found]
    if len(codes) > 0.9 * len(stems) and _are_codes(codes):
        return [Candidate("if each name starts with its text", input=f"{folders}/{{text}}_*", **text.options), ALONE]
    if 4 * sum(bool(_SUM.match(stem)) for stem in stems) > len(stems):
        return [Candidate("if each name is its text", label_pattern=_WITHOUT_COPY_NUMBER, targets="captions"), ALONE]
    if targets := _numbers_in_names(stems, folders):
        # Beside a long id, small numbers say something. Without one, they may just count videos and frames.
        have_ids = all(re.search("_[0-9]{8}[^_]*$", stem) for stem in stems)
        return [targets, ALONE] if have_ids else [ALONE, targets]
    if _are_words(stems):
        named = Candidate("if each name is a class", input=f"{folders}/{{label}}.*", label_type="class")
        return [named, text, ALONE] if len(stems) >= _MANY_NAMES else [ALONE, named, text]
    if all(re.match("[0-9]+_", stem) for stem in stems) and _are_words([stem.partition("_")[2] for stem in stems]):
        return [Candidate("if each name ends in its text", input=f"{folders}/*_{{text}}.*", **text.options), ALONE]
    return [ALONE]


def _numbers_in_names(stems: Sequence[str], folders: str) -> Candidate | None:
    """Small numbers at the start of each, as an age and a sex in 25_1_0345."""
    fields = zip(*(stem.split("_")[:-1] for stem in stems), strict=False)
    small = takewhile(lambda cells: all(re.fullmatch("[0-9]{1,3}", cell) for cell in cells), fields)
    types = ["class" if len(set(cells)) <= 10 else "float" for cells in small]
    if not types:
        return None
    if types == ["class"]:
        return Candidate("if each name starts with its class", input=f"{folders}/{{label}}_*")
    names = [f"number{at}" for at in range(1, len(types) + 1)]
    return Candidate(
        "if the numbers in each name are targets",
        input=f"{folders}/{''.join(f'{{{name}}}_' for name in names)}*",
        label_column=",".join(map(":".join, zip(names, types, strict=True))),
    )


def _are_few(names: Sequence[str]) -> bool:
    """Most of them repeat, and none is nearly all."""
    counts = sorted(Counter(names).values())
    return len(counts) > 1 and counts[(len(counts) - 1) // 2] > 1 and counts[-1] < 0.95 * len(names)


def _are_classes(names: Sequence[str]) -> bool:
    def is_word(name: str) -> bool:
        is_spelled = re.fullmatch(r"[^\W\d_]+([ _-]+[^\W\d_]+)*", name)
        return bool(is_spelled) and not (_ANY_PICTURE.fullmatch(name.replace("_", " ")) or is_split_name(name))

    return _are_few(names) and sum(map(is_word, names)) >= 0.95 * len(names)


def _are_words(stems: Sequence[str]) -> bool:
    """Nearly each is a word or a few, of its own."""
    words = (stem.replace("_", " ") for stem in set(stems) if _FEW_WORDS.fullmatch(stem))
    return sum(not _ANY_PICTURE.fullmatch(each) for each in words) >= max(2, 0.8 * len(set(stems)))


def _are_codes(stems: Sequence[str]) -> bool:
    """Short, and each with letters of its own, unlike numbered files, checksums and words."""
    if not all(stem.isalnum() and 2 < len(stem) <= 10 for stem in stems):
        return False
    have_digits = 4 * sum(not stem.isalpha() for stem in stems) > len(stems)
    if not have_digits and (len(set(map(len, stems))) > 1 or os.path.commonprefix(list(stems))):  # noqa: RUF071
        return False
    letters = {re.sub("[0-9]", "", stem) for stem in stems}
    return 2 * len(letters) > len(stems) > 3 and not all(re.fullmatch("[0-9a-f]+", stem) for stem in stems)


def _folders(images: Sequence[str], root: Folder) -> str:
    """A glob for theirs. A split's folder stays below INPUT, where it is still read as one."""
    paths = {parts_of(folder_of(name)) for name in images}
    if len(set(map(len, paths))) > 1:
        return root.real_path("**")
    levels = (set(names) for names in zip(*paths, strict=True))
    parts = (literal(min(names)) if len(names) == 1 and not split_in(min(names)) else "*" for names in levels)
    return root.real_path("/".join(parts)).rstrip("/")
