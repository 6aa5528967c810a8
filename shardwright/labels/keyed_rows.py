"""The rows of a table without image names, such as one of patients. Each is for all the images that have its key."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.listing import FIELD_PREFIX, File, LabelRow, Row, as_row
from shardwright.core.names import class_name
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.splits import split_in_path, split_kind
from shardwright.labels.base import LabelReader, LabelSearch
from shardwright.labels.column_source import BY_PLACE, Claim, Claimed, Matches
from shardwright.labels.named_rows import NamedRows
from shardwright.labels.search_area import folder_of
from shardwright.labels.wildcards import InputGlobs, texts_of_image

KEY_ROUND = "the key of the table"


def key_of(texts: Sequence[str]) -> str:
    return "/".join(map(class_name, texts))


def loose_key(key: str) -> str:
    """Spreadsheets drop the zeros before a number."""
    return "/".join(text.lstrip("0") or "0" if text.isdigit() else text.casefold() for text in key.split("/"))


@dataclass(frozen=True, kw_only=True)
class KeyedRows(NamedRows):
    """The name of a row is its key."""

    fields: tuple[str, ...]  # wildcards of INPUT, or DICOM tags
    input_globs: InputGlobs

    @property
    def rounds(self) -> Sequence[str]:
        return KEY_ROUND, BY_PLACE  # the second is for the masks and further images that its rows name

    def key_of_claim(self, claim: Claim) -> str:
        return loose_key(claim.name)

    def key_of_image(self, image: File | Row) -> str:
        return loose_key(self._key(image)) or image.name

    def _key(self, image: File | Row) -> str:
        """Empty if it lacks a field."""
        texts, columns = texts_of_image(self.input_globs, image.name), as_row(image).columns
        found = [texts.get(name) or columns.get(FIELD_PREFIX + name, "") for name in self.fields]
        return key_of(found) if all(found) else ""

    def match(self, claims: Sequence[Claim], images: Sequence[Claimed], round: str) -> Matches:
        rows, files = [each for each in claims if each.detail], [each for each in claims if not each.detail]
        if round == KEY_ROUND:
            return [*self._by_key(rows, images), *((claim, ()) for claim in files)]
        return [*self._by_path(files, images), *((claim, ()) for claim in rows)]

    def _by_key(self, claims: Sequence[Claim], images: Sequence[Claimed]) -> Iterator[tuple[Claim, Sequence[str]]]:
        """Letter case and zeros matter only where they tell keys apart."""
        by_key = defaultdict[str, dict[str, list[Row]]](dict)
        for image in images:
            if key := self._key(image.image):
                by_key[loose_key(key)].setdefault(key, []).append(as_row(image.image))
        written = {claim.name for claim in claims}
        for claim in claims:
            alike = by_key.get(loose_key(claim.name), {})
            keys = [claim.name] if claim.name in alike else [key for key in alike if key not in written]
            if len(keys) == 1:
                yield claim, _of_its_split(claim.detail, alike[keys[0]])
                continue
            fault = Rejected(claim.name, Reason.NO_IMAGE)
            if keys:
                fault = Rejected(claim.name, Reason.AMBIGUOUS_ROW, f"it fits {keys[0]} and {keys[1]}")
            yield replace(claim, detail=replace(claim.detail, fault=fault)), ()

    def left_over(self, claim: Claim) -> Sequence[LabelRow]:
        return [claim.detail] if claim.detail else []


def rows_of(readers: tuple[LabelReader, ...], name: str, search: LabelSearch) -> NamedRows:
    """One source for them all. Raises UsageError unless they find their images in the same way."""
    root, keys = search.source.root.url, sorted({reader.key_fields for reader in readers})
    if len(keys) > 1:
        ways = " and another by ".join(", ".join(fields) or "their names" for fields in keys[:2])
        raise UsageError(f"One label file finds its images by {ways}. Say which for all of them with --path-column.")
    if not keys[0]:
        return NamedRows(name=name, scope=search.scope, readers=readers, root=root)
    globs = search.input_globs
    return KeyedRows(name=name, scope=search.scope, readers=readers, root=root, fields=keys[0], input_globs=globs)


def _of_its_split(row: LabelRow, images: Sequence[Row]) -> list[str]:
    """In a competition's download, train.csv is for train/, and test/ may have the same numbers."""
    split = split_kind(row.split or split_in_path(row.origin.file if row.origin else ""))
    own = (each for each in images if split_kind(each.split or split_in_path(folder_of(each.name))) == split)
    return [each.name for each in own if split] or [each.name for each in images]
