"""A text file beside each image, with a caption on each line."""

import re
from dataclasses import dataclass

from shardwright.core.listing import LabelNotes
from shardwright.core.values import Declarations, Value
from shardwright.features.captions import CaptionLines
from shardwright.labels.annotations.base import annotation_notes
from shardwright.labels.annotations.sidecar import TextForEachImage
from shardwright.labels.annotations.yolo import YoloReader
from shardwright.labels.base import LabelSearch
from shardwright.storage import Entry


@dataclass(frozen=True)
class CaptionFileReader(TextForEachImage):
    annotation_format = "captions in text files"
    offers = ("captions",)
    extensions = ("txt", "caption")

    @classmethod
    def looks_right(cls, head: bytes) -> bool:
        return bool(re.search(rb"[A-Za-z\x80-\xff]{2}", head.replace(b"\0", b""))) and not YoloReader.looks_right(head)

    @classmethod
    def is_seen(cls, search: LabelSearch) -> bool:
        """Other tools leave text beside images too, so unasked it has to be prose."""
        if not super().is_seen(search):
            return False
        files = cls.first_files(search)[:20]
        words = [word for entry in files for word in search.area.head(entry.name).split()]
        without_digits = sum(not re.search(rb"[0-9]", word) for word in words)
        is_prose = without_digits > 0.7 * len(words) and len(words) > 2 * len(files)
        return bool(words) and (is_prose or bool(search.options.targets))

    def parse(self, text: str, file: Entry) -> Value:
        return CaptionLines(tuple(filter(None, map(str.strip, text.splitlines()))))

    def notes(self, targets: list[Value]) -> LabelNotes:
        return annotation_notes(type(self), "", Declarations())
