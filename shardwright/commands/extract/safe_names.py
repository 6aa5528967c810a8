"""Names from records as names of files and folders, which stay below OUTPUT and mislead no reader."""

import re
import unicodedata
from collections.abc import Mapping

from shardwright.core.filenames import IMAGE_EXTENSIONS, extension, is_hidden_or_system, without_extension
from shardwright.core.splits import split_in
from shardwright.core.text import name_bytes
from shardwright.core.vocabulary import hints_at_mask
from shardwright.labels.search_area import is_format_folder

_EXTENSIONS = {
    "jpeg": ("jpg", "jpeg", "jpe", "jfif"), "tiff": ("tif", "tiff"), "jpeg2000": ("jp2", "j2k"),
    "heif": ("heic", "heif"), "ppm": ("ppm", "pgm", "pbm", "pnm"),
}  # fmt: skip
_OUR_FILES = {"csv", "json", "jsonl", "parquet"}
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_LONGEST_PART, _LONGEST_PATH = 200, 600  # in bytes; disks allow 255, and stores 1024
_RARE_ENDINGS = {"jpe": "jpg", "jfif": "jpg", "j2k": "jp2"}
_CLASS_LISTS = ("classes", "labels", "labelmap")


def _part(text: str) -> str:
    part = name_bytes(_UNSAFE.sub("_", text))[:_LONGEST_PART].decode(errors="ignore").strip()
    return f"_{part}" if is_hidden_or_system(part) else part  # or a build would pass over it


def _folder(text: str) -> str:
    part = _part(text)
    return f"{part}_" if extension(part) in IMAGE_EXTENSIONS | _OUR_FILES else part


def safe_name(written: str, format: str, fallback: str) -> str:
    """Every file ends as an image does and no folder does, so the two never meet under one name."""
    *folders, file = [part for part in re.split(r"[/\\]", written) if part.strip(". ")] or [fallback]
    endings = _EXTENSIONS.get(format, (format,))
    ending = file.rpartition(".")[2] if extension(file) in endings else endings[0]
    folders = list(filter(None, map(_folder, folders)))
    parts = [*folders[-50:], f"{_part(without_extension(file)) or fallback}.{ending}"]
    while len("/".join(parts).encode()) > _LONGEST_PATH:
        del parts[0]
    return "/".join(parts)


def name_for_yolo(file: str) -> str:
    """Ultralytics passes over rare extensions. The labels of classes.jpg would be taken for a list of classes."""
    stem, _, ending = file.rpartition(".")
    if stem.lower() in _CLASS_LISTS or extension(stem) in IMAGE_EXTENSIONS:
        stem += "_"
    return f"{stem}.{_RARE_ENDINGS.get(ending.lower(), ending)}"


def split_folder(split: str) -> str:
    """A split named masks or labels must not pass for a folder of annotations."""
    return f"{split}_split" if is_format_folder(split) and not split_in(split) else split


def partner_folder(key: str) -> str:
    """Nor must the partners named target or labels."""
    name = _one_folder(key)
    return f"pairs/{name}_pair" if is_format_folder(name) or hints_at_mask(name) else name


def class_folders(names: Mapping[int, str]) -> dict[int, str]:
    """By id. No two are the same, even on a disk that ignores case."""
    folders, taken = dict[int, str](), set[str]()
    for id, name in names.items():
        folder = _one_folder(name)
        while folded(folder) in taken:
            folder += f"~{id}"
        folders[id] = folder
        taken.add(folded(folder))
    return folders


def _one_folder(name: str) -> str:
    return _folder(re.sub(r"[/\\]", "_", name)) or "_"


def folded(name: str) -> str:
    """As a disk that ignores case sees it."""
    return unicodedata.normalize("NFC", name).casefold()
