"""--pair NAME=PATH: a further image for each, which is found as a mask would be."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from shardwright.core.filenames import IMAGE_EXTENSIONS, VIDEO_EXTENSIONS, extension
from shardwright.core.listing import File, ListingItem, Row
from shardwright.core.rejects import Reason, Reject
from shardwright.core.text import some_of
from shardwright.core.vocabulary import image_stems_of_mask
from shardwright.features.image import ImageFile
from shardwright.labels.base import LabelSearch, PartnerArea
from shardwright.labels.column_source import ClaimsOf
from shardwright.labels.file_matching import ByName, ByWildcards
from shardwright.labels.image_files import ImageFiles, PairSearch, entries_of
from shardwright.labels.search_area import named_stem, stem_of
from shardwright.storage.base import Entry

_EXTENSIONS = IMAGE_EXTENSIONS | VIDEO_EXTENSIONS | {"npy", ""}


@dataclass(frozen=True)
class _PartnerNames:
    def image_stems(self, file: str) -> Sequence[str]:
        """A partner that has an image's very name is that image's, be it 1_L.png."""
        stem = named_stem(file)
        return [stem, *image_stems_of_mask(stem)]

    def image_folder(self, folder: str) -> str:
        return folder


def _may_be_partner(name: str) -> bool:
    return extension(name) in _EXTENSIONS


def round_of_partner(name: str) -> str:
    return f"wildcards of {name}"


@dataclass(frozen=True, kw_only=True)
class PartnerFiles(ImageFiles):
    column: str

    def uses(self, image: str) -> bool:
        return self.area.name_of(self.input, image) is not None

    def read(self, rows: Sequence[Row], claims_of: ClaimsOf, search: LabelSearch) -> Iterator[ListingItem]:
        for row in rows:
            try:
                yield row.with_columns({self.column: self._partner(row.name, entries_of(claims_of(row, self.name)))})
            except Reject as reject:
                yield row.with_fault(reject.of(row.name))

    def _partner(self, image: str, files: list[Entry]) -> ImageFile:
        """Raises Reject."""
        if not files:
            raise Reject(Reason.MISSING_FILE, f"its {self.column} {self._expected(image)}")
        if isinstance(self.way, ByName):  # a/1.png is nearer to a/1.jpg than 1.png is
            files = [file for file in files if stem_of(file.name) == stem_of(image)] or files
            depth = max(file.name.count("/") for file in files)
            files = [file for file in files if file.name.count("/") == depth]
        names = [self.area.relative(file.name) for file in files]
        if len(names) > 1:
            raise Reject(Reason.REPEATED_NAME, f"its {self.column} could be {some_of(names, len(names), 3)}")
        return ImageFile(self.area.root.sub(self.area.below), File(names[0], files[0].size, files[0].stamp))

    def _expected(self, image: str) -> str:
        if isinstance(self.way, ByWildcards):
            return f"is not among {self.area.glob}, for {'/'.join(self.way.of_image(image))}"
        folder = self.area.root.sub(self.area.below).parent()[1]
        return (
            f"{stem_of(image)}.* is not in {folder}, or fits several images; where the names differ, give INPUT and "
            "--pair as globs, as in '*_a.png' and '*_b.png'"
        )


def partner_files(partner: PartnerArea, search: LabelSearch, is_used: Callable[[str], bool]) -> PartnerFiles:
    """`is_used` tells the masks among the files of INPUT."""
    search = search.within(partner.below)

    def is_image(name: str) -> bool:
        return not (is_used(name) or search.is_partner(search.input.root, name))

    def chosen(entries: Sequence[Entry]) -> list[Entry]:
        return [entry for entry in entries if _may_be_partner(entry.name)]

    pairs = PairSearch(search, partner.area, _PartnerNames(), chosen, is_image, round_of_partner(partner.name))
    found = None if search.source.has_own_labels else pairs.pairing()
    return PartnerFiles(
        name=f"{search.scope}partner {partner.name}",
        scope=search.scope,
        way=found.way if found else pairs.plain_way,
        takes=_may_be_partner,
        input=search.input.root,
        column=partner.name,
    )
