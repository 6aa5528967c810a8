"""Makes one image of the files that differ only in {band}, before anything is joined to it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.band_names import in_natural_order
from shardwright.core.errors import Candidate, UsageError
from shardwright.core.hashing import hash64
from shardwright.core.listing import File, Ignored, LabelNotes, Row, as_row
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.tally import Tally, counter
from shardwright.core.text import some_of
from shardwright.discovery.inputs import Inputs
from shardwright.labels.join import JoinItem
from shardwright.options.build import BuildOptions
from shardwright.sources.band_files import joined_file

_MOST_SETS = 1000


class BandFiles(Struct, frozen=True, gc=False):
    """Those of one image, by their bands."""

    name: str
    rows: dict[str, Row]


def bucket(item: JoinItem, inputs: Inputs, buckets: int) -> int:
    found = inputs.search.band_of(item.name) if isinstance(item, File | Row) else None
    return hash64(0, "bands", found[1] if found else getattr(item, "name", "")) % buckets


def gather_bands(items: Iterable[JoinItem], inputs: Inputs) -> Iterator[JoinItem | BandFiles]:
    """`items` are a whole bucket."""
    images = defaultdict[str, dict[str, Row]](dict)
    for item in items:
        if isinstance(item, File | Row) and (found := inputs.search.band_of(item.name)):
            images[found[1]][found[0]] = as_row(item)
        else:
            yield item
    yield from (BandFiles(name, rows) for name, rows in images.items())


@dataclass
class BandSets(Tally):
    """How many images have just these bands."""

    images: Counter[tuple[str, ...]] = counter()

    @classmethod
    def of(cls, items: Iterable[JoinItem | BandFiles]) -> "BandSets":
        return cls(Counter(in_natural_order(item.rows) for item in items if isinstance(item, BandFiles))).trimmed()

    def trimmed(self) -> Self:
        if len(self.images) > 2 * _MOST_SETS:
            self.images = Counter({bands: self.images[bands] for bands in self.by_use()[:_MOST_SETS]})
        return self

    def by_use(self) -> list[tuple[str, ...]]:
        return sorted(self.images, key=lambda bands: (-self.images[bands], -len(bands), bands))


def chosen_bands(sets: BandSets, options: BuildOptions) -> tuple[str, ...]:
    """Those of --bands, or else those that most images have. Raises UsageError."""
    if not (by_use := sets.by_use()):
        return ()
    if not isinstance(options.bands, tuple):
        if len(by_use[0]) == 1 and len(by_use) > 1:
            raise UsageError(
                f"Most images would have one band, and not the same one: {by_use[0][0]!r} in some and "
                f"{by_use[1][0]!r} in others. {{band}} has to match the only text in which an image's files differ."
            )
        return by_use[0]
    known = in_natural_order({band for bands in by_use for band in bands})
    chosen = [_spelled(str(band), known) for band in options.bands]
    if "" in chosen:
        raise UsageError(
            f"--bands names {options.bands[chosen.index('')]}, and {{band}} matches {some_of(known, len(known), 16)}.",
            Candidate("for every band", bands=None),
        )
    return tuple(chosen)


def _spelled(band: str, known: Sequence[str]) -> str:
    """As the files have it. Letter case and leading zeros matter only where they tell bands apart."""
    alike = [each for each in known if each.casefold().lstrip("0") == band.casefold().lstrip("0")]
    return band if band in known else alike[0] if len(alike) == 1 else ""


def join_bands(
    items: Iterable[JoinItem | BandFiles], bands: Sequence[str], options: BuildOptions
) -> Iterator[JoinItem]:
    has_any = False
    for item in items:
        if not isinstance(item, BandFiles):
            yield item
            continue
        is_picked = isinstance(options.bands, tuple)
        yield from (Ignored(row.name) for band, row in item.rows.items() if is_picked and band not in bands)
        yield _joined(item, bands, is_picked)
        has_any = True
    if has_any:
        yield LabelNotes((("Bands", f"{some_of(bands, len(bands), 16)}, from a file each"),))


def _joined(image: BandFiles, bands: Sequence[str], is_picked: bool) -> File | Row:
    first = image.rows[min(image.rows)]
    if fault := _fault(image.rows, bands, is_picked):
        file = replace(first.file, name=image.name, fault=replace(fault, name=image.name))
    else:
        # --bands may name one twice, which gets a further key.
        keys = [band + " " * bands[:at].count(band) for at, band in enumerate(bands)]
        file = joined_file(image.name, {key: image.rows[band].file for key, band in zip(keys, bands, strict=True)})
    return replace(first, file=file) if first.columns or first.fault else file


def _fault(rows: Mapping[str, Row], bands: Sequence[str], is_picked: bool) -> Rejected | None:
    if lacking := [band for band in bands if band not in rows]:
        return Rejected("", Reason.MISSING_FILE, f"no file has its band {some_of(lacking, len(lacking))}")
    if not is_picked and (further := in_natural_order(rows.keys() - set(bands))):
        return Rejected("", Reason.BANDS, f"it has the band {further[0]}, which most images lack; give --bands")
    faults = ((band, rows[band].file.fault) for band in bands)
    return next((replace(fault, detail=f"its band {band}: {fault.detail}") for band, fault in faults if fault), None)
