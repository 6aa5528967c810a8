"""Looks at a few images before any is converted.

They settle the dataset's bands and each partner's type, ratio and resampling, and show a missing flag early.
"""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace as changed
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from shardwright.converting.expand import needs_files
from shardwright.converting.opening import FileOpener, OpenFile, OpenSample, partner_options
from shardwright.converting.steps import partner_encoding
from shardwright.core.counts import ConversionCounts
from shardwright.core.errors import Candidate, UsageError
from shardwright.core.filenames import extension
from shardwright.core.geometry import Size
from shardwright.core.listing import File
from shardwright.core.mends import mends_for, without_hint
from shardwright.core.rejects import Reason, Reject, Rejected
from shardwright.core.sample import Sample
from shardwright.dataset.manifest import read_manifest
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.features.columns import COLUMN_PREFIX
from shardwright.features.image import ImageFeature
from shardwright.features.masks import Segmentation
from shardwright.features.page_facts import PageFacts
from shardwright.features.paired_image import NEAREST, SMOOTH, PairedImage, is_scaled
from shardwright.features.schema import IMAGE, Features
from shardwright.images.effects import GEOMETRIC_EFFECTS
from shardwright.images.encode import stored_encoding
from shardwright.images.facts import SPACING, TIME, Facts
from shardwright.images.image import Image
from shardwright.images.pages import is_reoriented
from shardwright.images.resampling import is_label_map
from shardwright.images.tiles import tile_count, tile_window
from shardwright.options.build import BuildOptions
from shardwright.storage.base import Folder

_NEED_A_FLAG = (Reason.TOO_DEEP, Reason.NO_FIT, Reason.HAS_NAN, Reason.PAGES, Reason.BANDS, Reason.TOO_MANY_TILES)
_ENOUGH_FILES, _ENOUGH_BYTES = 3, 32_000_000
_MOST_SEEN_WHOLE = 4_000_000  # pixels; of a larger image that is to be tiled, one tile is looked at
_DEPTH_NAME = re.compile("depth|dispar", re.IGNORECASE)
_MOST_NODATA = 16  # values, for each of a record's images


class _Seen(NamedTuple):
    dtype: str
    depth: int
    size: Size
    mean: float  # of its values. NaN if it was only checked.
    facts: Facts


class _SeenPartner(NamedTuple):
    dtype: str
    depth: int  # without an alpha that hides nothing
    size: Size
    first_size: Size
    is_label_map: bool | None  # None if it does not show


def with_pixel_types(plan: Plan, job: BuildJob) -> Plan:
    """Raises UsageError."""
    options, features = plan.profile.applied(job.options), plan.features
    assert features.image
    _check_pages(plan, options)
    _check_options(features, options)
    old = read_manifest(job.output).features if plan.profile.old else Features()
    seen = _look_at(_worth_a_look(plan, options), plan, options, job)
    typed = {IMAGE: _typed_image(features.image, old.image, [each for _, each in seen], options)}
    for name, feature in features.partners.items():
        partner = _typed_partner(feature, old.partners.get(name), _seen_partners(feature, seen, job, options), options)
        _check_ratio(partner, options)
        typed[name] = partner
    features = _with_facts(features.changed(**typed), _fact_keys(plan, old, seen, options))
    return changed(plan, features=features)


def _fact_keys(plan: Plan, old: Features, seen: Sequence[tuple[Sample, _Seen]], options: BuildOptions) -> set[str]:
    """Those of the facts that the files state. An update keeps the keys that it has."""
    keys = set(before.keys) if (before := PageFacts.among(old)) else set()
    if options.pages == "each" and not old:
        keys.update(key for _, each in seen for key in each.facts)
    if plan.profile.seen.volumes or all(key in plan.profile.carried for key in SPACING):
        keys.update(SPACING)
    if plan.profile.seen.videos:
        keys.add(TIME)
    return keys


def _with_facts(features: Features, keys: set[str]) -> Features:
    """The spacing of records that are the input is no plain column, since resizing changes it."""
    if not keys:
        return features
    own = Features({name: each for name, each in features.items() if name.removeprefix(COLUMN_PREFIX) not in SPACING})
    if taken := sorted(keys & own.fields.keys()):
        raise UsageError(f"Two features would both be named {taken[0]!r}. Change --rename or --keep-columns.")
    return own.changed(**{PageFacts.kind: PageFacts.of(keys)})


def with_nodata(plan: Plan, converted: ConversionCounts) -> Plan:
    return changed(plan, features=features_with_nodata(plan.features, converted))


def features_with_nodata(features: Features, converted: ConversionCounts) -> Features:
    """Only the files say which values mark their gaps, and `load` and `read` must know too."""
    images = {}
    for name, feature in features.images.items():
        found = sorted((-records, value) for (image, value), records in converted.nodata.items() if image == name)
        images[name] = replace(feature, nodata=tuple(sorted(value for _, value in found[:_MOST_NODATA])))
    return features.changed(**images)


def _check_pages(plan: Plan, options: BuildOptions) -> None:
    if options.pages == "each" and plan.features.has_spatial_target and plan.profile.labels.kind is not Segmentation:
        raise UsageError(
            "The annotations describe one picture, and --pages each makes several of a file. Only a mask of classes "
            "pairs page for page; for others, save each page as a file with its own annotations.",
            Candidate("if they describe the first page", pages="first", page_step=None),
            Candidate("if the pages are the bands of one image", pages="bands", page_step=None),
        )


def _check_options(features: Features, options: BuildOptions) -> None:
    if options.empty_tiles < 1 and not features.has_spatial_target:
        raise UsageError(
            "--empty-tiles needs boxes or masks to tell which tiles are empty.", Candidate(empty_tiles=None)
        )
    if features.has_spatial_target and _cuts_tiles(options):
        raise UsageError(f"--fit {options.fit} would cut objects off the tiles.", Candidate(fit="pad"))
    effects = [step for step in options.augment if step.function or step.name not in GEOMETRIC_EFFECTS]
    if features.partners and effects:
        raise UsageError(
            f"--augment {effects[0].name} changes colours, and only the task says whether "
            f"{next(iter(features.partners))} should change too. Use only {', '.join(GEOMETRIC_EFFECTS)}, and change "
            "the colours while you train."
        )


def check_steps(features: Features, options: BuildOptions) -> None:
    """For options that come after the pixel types are settled, as in a user's own pipeline. Raises UsageError."""
    _check_options(features, options)
    for partner in features.partners.values():
        _check_ratio(partner, options)


def _cuts_tiles(options: BuildOptions) -> bool:
    if not (options.tile and options.resize):
        return False
    if options.fit == "crop-or-pad":
        return any(new < old for new, old in zip(options.resize, options.tile, strict=True))
    return options.fit == "crop"


def _worth_a_look(plan: Plan, options: BuildOptions) -> list[Sample]:
    samples = [sample for _, sample in plan.counts.draw if not sample.is_excluded]
    if options.takes_bands or plan.features.partners:
        return samples
    # A JPEG lacks no flag, unless it has too many tiles.
    others = [sample for sample in samples if options.tile or extension(sample.name) not in ("jpg", "jpeg")]
    return others if 2 * len(others) > len(samples) else []


def _opened(
    opener: FileOpener, file: File, folder: Folder | None, options: BuildOptions, needs_pixels: bool
) -> contextlib.AbstractContextManager[OpenFile]:
    if needs_files(options):
        return opener.opened(file, folder, is_glance=True)
    return contextlib.nullcontext(opener.open(file, folder, None, needs_pixels))


def _glance(file: OpenFile, options: BuildOptions) -> tuple[Image, Size]:
    """The first page or a tile of it, and the size of that page. Raises Reject."""
    page = next(pages := file.content.pages())
    if options.tile and page.size[0] * page.size[1] > _MOST_SEEN_WHOLE:
        return page.image(tile_window(page.size, tile_count(page.size, options) // 2, options)), page.size
    image = page.image(None)
    if is_reoriented(page) and not (options.dtype or options.value_range):
        for other in pages:  # only a whole volume shows whether 8 bits will do
            other.image(None)
        file.content.finish()
    elif len(file.content.sizes) == 1:
        file.content.finish()
    return image, page.size


def _look_at(samples: list[Sample], plan: Plan, options: BuildOptions, job: BuildJob) -> list[tuple[Sample, _Seen]]:
    """Raises UsageError if most would be rejected for want of a flag."""
    opener = FileOpener(options, job.source, may_reduce=not needs_files(options))
    seen, rejects, read = list[tuple[Sample, _Seen]](), list[Rejected](), 0
    for sample in samples:
        try:
            with _opened(opener, sample.file, None, options, needs_pixels=bool(plan.features.partners)) as file:
                OpenSample({IMAGE: file}, options).check_stated_sizes()
                image, size = _glance(file, options)
            seen.append((sample, _Seen(image.dtype, image.depth, size, _mean(image), image.facts)))
        except Reject as reject:
            if reject.reason in _NEED_A_FLAG:
                rejects.append(reject.of(sample.name))
        read += sample.file.size
        is_enough = read > _ENOUGH_BYTES or (len(seen) >= _ENOUGH_FILES and not plan.features.partners)
        if is_enough and not rejects and len({each.depth for _, each in seen}) == 1:
            break
    _check_flags(rejects, len(samples), plan.counts.images.total(), options)
    return seen


def _check_flags(rejects: Sequence[Rejected], drawn: int, images: int, options: BuildOptions) -> None:
    if 2 * len(rejects) <= drawn:
        return
    # Halved, so that an unlucky draw stops no build that would have stayed within its limit.
    expected = len(rejects) if images == drawn else images * len(rejects) // (2 * drawn)
    if not options.max_rejects.allows(expected, images):
        raise UsageError(
            f"{len(rejects)} of the {drawn} images that were looked at cannot be stored as they are, such as "
            f"{rejects[0].name}: {without_hint(rejects[0].message)}.",
            *mends_for(Counter(each.reason for each in rejects)),
        )


def _typed_image(
    feature: ImageFeature, old: ImageFeature | None, seen: Sequence[_Seen], options: BuildOptions
) -> ImageFeature:
    if isinstance(options.bands, tuple):
        depth = len(options.bands)
    elif not options.takes_bands:
        depth = options.channels
    elif old:
        depth = old.shape[2] or 3
    else:
        depths = Counter(each.depth for each in seen)
        depth = max(depths, key=depths.__getitem__, default=3)
    dtype = options.dtype or "uint8"
    if not (encoding := stored_encoding(options.encoding, dtype, depth)):
        raise UsageError(
            f"--encoding {options.encoding} cannot hold {depth} bands of {dtype}.", Candidate(encoding=None)
        )
    return replace(feature, dtype=dtype, shape=(None, None, depth), encoding=encoding)


def _seen_partners(
    feature: PairedImage, seen: Sequence[tuple[Sample, _Seen]], job: BuildJob, options: BuildOptions
) -> list[_SeenPartner]:
    own_options = partner_options(options, is_rgb=False)
    opener, partners = FileOpener(own_options, job.source), []
    for sample, first in seen:
        with contextlib.suppress(Reject):
            value = feature.file_of(sample)
            with _opened(opener, value.file, value.folder, own_options, needs_pixels=False) as file:
                image, size = _glance(file, own_options)
            depth = 3 if _has_opaque_alpha(image) else image.depth
            partners.append(_SeenPartner(image.dtype, depth, size, first.size, _is_label_map(image, size, first)))
    return partners


def _has_opaque_alpha(image: Image) -> bool:
    if image.pixels is None or image.dtype != "uint8" or image.depth not in (2, 4):
        return False
    return bool((image.pixels[..., -1] == 255).all())


def _mean(image: Image) -> float:
    return math.nan if image.pixels is None or image.dtype != "uint8" else float(image.pixels.mean())


def _is_label_map(image: Image, size: Size, first: _Seen) -> bool | None:
    if image.dtype != "uint8":
        return None
    # A drawing is as flat as a map, but for super-resolution its partner is the same picture in another size.
    is_same_picture = (
        size != first.size and image.depth == first.depth and math.isclose(_mean(image), first.mean, rel_tol=0.02)
    )
    return False if is_same_picture or image.format == "jpeg" else is_label_map(image.decoded())


def _typed_partner(
    feature: PairedImage, old: PairedImage | None, seen: Sequence[_SeenPartner], options: BuildOptions
) -> PairedImage:
    """As the dataset that is being updated has it, or else as most of its files are."""
    if old:
        feature = old.with_size(None, None)
    else:
        dtype, depth = _usual_type(seen)
        feature = replace(feature, dtype=dtype, shape=(None, None, depth), ratio=_usual_ratio(seen).as_integer_ratio())
    resampling = options.resampling_of(feature.source) or feature.resampling or _usual_resampling(feature, seen)
    depth = feature.shape[2] or 3
    asked = partner_encoding(options.encoding, feature.dtype, depth, resampling == SMOOTH)
    encoding = stored_encoding(asked, feature.dtype, depth)
    fields = ImageFeature.of(feature.keys, encoding, depth).fields
    return replace(feature, fields=fields, encoding=encoding, resampling=resampling)


def _usual_type(seen: Sequence[_SeenPartner]) -> tuple[str, int]:
    """Grey among colour makes no type of its own."""
    types = Counter((each.dtype, each.depth) for each in seen)
    usual = max(types, key=types.__getitem__, default=("uint8", 3))
    return ("uint8", 3) if usual == ("uint8", 1) and types["uint8", 3] else usual


def _usual_ratio(seen: Sequence[_SeenPartner]) -> Fraction:
    """The simplest of those that fit the most pairs. A whole factor may have been rounded down."""
    ratios = {Fraction(1)}
    for each in seen:
        for own, first in zip(each.size, each.first_size, strict=True):
            ratios.add(Fraction(own // first) if own >= first else Fraction(1, first // own))
        if (exact := Fraction(each.size[0], each.first_size[0])) == Fraction(each.size[1], each.first_size[1]):
            ratios.add(exact)

    def rank(ratio: Fraction) -> tuple[int, int, Fraction]:
        fitting = sum(is_scaled(each.size, each.first_size, ratio) for each in seen)
        return -fitting, ratio.numerator + ratio.denominator, ratio

    return min(ratios, key=rank)


def _usual_resampling(feature: PairedImage, seen: Sequence[_SeenPartner]) -> str:
    if feature.dtype != "uint8":
        return SMOOTH if feature.blends else NEAREST
    if feature.shape[2] == 1 and _DEPTH_NAME.search(feature.source):
        return NEAREST
    votes = Counter(each.is_label_map for each in seen)
    return SMOOTH if votes[False] > votes[True] else NEAREST


def _check_ratio(feature: PairedImage, options: BuildOptions) -> None:
    """Each pixel of the smaller image must stay on whole pixels of the larger."""
    sides_by_flag = {
        "--resize": options.resize if options.resize and options.fit != "inside" else (),
        "--tile": options.tile or (),
        "--tile-overlap": (options.tile_overlap,),
    }
    for flag, sides in sides_by_flag.items():
        if any(side % feature.ratio[1] for side in sides):
            raise UsageError(
                f"The images of {feature.source} are {feature.scale} times the size of the first, so {flag} would cut "
                f"through their pixels. Give a multiple of {feature.ratio[1]}."
            )
