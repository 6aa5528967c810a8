"""The keys by which images are related. Images that share any one key must share a split.

A key is its kind, a slash and a hash. A dataset's index stores them, so they must never change.
"""

import re
import unicodedata
from collections.abc import Iterable

from shardwright.core.hashing import fingerprint

GROUP = "group/"  # of a group that the user names, which records store by its name
EXTRACTED, PATIENT, EXPORT, IMAGE = "extracted/", "patient/", "export/", "image/"
AUGMENTED = "augmented"  # a mark among the keys, which relates nothing
NO_GROUPS = "none"  # as --split-group
NAMED_TITLE, GROUPS_TITLE = "Named groups", "Groups"  # in the summary; the second for those found without a flag
RELATIVES_FILE = "shardwright.relatives"  # beside extracted images: a line of JSON for each, with its name and its keys

# The widest first, as a patient has several photographs and a photograph several tiles.
KINDS = {
    EXTRACTED: "the groups of an extracted dataset",
    PATIENT: "DICOM PatientID",
    EXPORT: "the names of an export's augmented copies (NAME.rf.HASH)",
    IMAGE: "an image that pairs, tiles, pages or copies share",
}
EXPORT_MARK = ".rf."
_EXPORTED_COPY = re.compile(r"(.+?)\.rf\.[0-9A-Za-z]{6}")
_NOBODY = re.compile(r"(anon(ymous|ymi[sz]ed)?|unknown|none|null|n/?a|removed|de-?identified)?")


def group_key(group: str) -> str:
    """P01 and p01 are taken for one patient: joining two groups is harmless, and parting one is a leak."""
    return GROUP + unicodedata.normalize("NFKC", group).casefold()


def extracted_keys(group: str) -> list[str]:
    return [EXTRACTED + fingerprint(group_key(group))] if group else []


def patient_keys(patient_id: str) -> list[str]:
    """None for an id that is empty, or that an anonymiser gives to everyone."""
    plain = patient_id.strip().casefold()
    return [] if _NOBODY.fullmatch(plain) else [PATIENT + fingerprint(plain)]


def export_keys(path: str) -> list[str]:
    """Whatever its folder, since one of the copies may have been moved to another class."""
    copy = _EXPORTED_COPY.match(path.rpartition("/")[2]) if EXPORT_MARK in path else None
    return [EXPORT + fingerprint(copy[1])] if copy else []


def image_key(digest: str) -> str:
    return IMAGE + fingerprint(digest)


def kind_of(key: str) -> str:
    return key[: key.find("/") + 1]


def has_image_key(keys: Iterable[str]) -> bool:
    return any(key.startswith(IMAGE) for key in keys)


def widest_first(keys: Iterable[str]) -> list[str]:
    """Without the mark, and without any kind that a later release has stored."""
    ordered = sorted(set(keys))
    return [key for kind in KINDS for key in ordered if key.startswith(kind)]
