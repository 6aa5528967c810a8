"""Looks at a few images before any is converted. They settle the dataset's bands, and show a wrong depth early."""

import contextlib
from collections import Counter
from dataclasses import replace as changed
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from shardwright.converting.image_steps import ImageSteps, partner_options
from shardwright.core.errors import UsageError
from shardwright.core.filenames import extension
from shardwright.core.geometry import Size
from shardwright.core.listing import File
from shardwright.core.rejects import Reason, Reject
from shardwright.core.sample import Sample
from shardwright.dataset.manifest import read_manifest
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.features.image import ImageFeature, ImageFile
from shardwright.features.paired_image import PairedImage
from shardwright.features.schema import IMAGE
from shardwright.images.effects import GEOMETRIC_EFFECTS
from shardwright.images.encode import stored_encoding
from shardwright.images.tiles import tile_window
from shardwright.options.build import BuildOptions
from shardwright.storage.base import Folder

_NEED_A_FLAG = (Reason.TOO_DEEP, Reason.NO_FIT, Reason.HAS_NAN, Reason.PAGES, Reason.BANDS)
_ENOUGH_FILES, _ENOUGH_BYTES = 3, 32_000_000


class _Seen(NamedTuple):
    dtype: str
    depth: int
    size: Size
    is_opaque: bool  # its last band may be an alpha that hides nothing


def with_pixel_types(plan: Plan, job: BuildJob) -> Plan:
    """Raises UsageError."""
    options, image = plan.profile.applied(job.options), plan.features.image
    assert image
    _check_options(plan, options)
    samples = [sample for _, sample in plan.counts.draw if not sample.is_excluded]
    partners = {name: each for name, each in plan.features.items() if isinstance(each, PairedImage)}
    if not (options.takes_bands or partners):  # no flag is missing for a JPEG
        others = [sample for sample in samples if extension(sample.name) not in ("jpg", "jpeg")]
        samples = others if 2 * len(others) > len(samples) else []
    old = read_manifest(job.output).features if plan.profile.old else {}
    seen = _look_at(samples, ImageSteps(image, options, job.source, False), plan, looks_at_all=bool(partners))
    depth = len(options.bands) if isinstance(options.bands, tuple) else options.channels
    if options.takes_bands and not isinstance(options.bands, tuple):
        depths = Counter(each.depth for _, each in seen)
        depth = (
            before.shape[2] or 3
            if isinstance(before := old.get(IMAGE), ImageFeature)
            else max(depths, key=depths.__getitem__, default=3)
        )
    if not (encoding := stored_encoding(options.encoding, dtype := options.dtype or "uint8", depth)):
        raise UsageError(
            f"--encoding {options.encoding} cannot hold {depth} bands of {dtype}. Leave it out, or give raw."
        )
    typed = {IMAGE: replace(image, dtype=dtype, shape=(None, None, depth), encoding=encoding)}
    for name, each in partners.items():
        before = old.get(name)
        typed[name] = own = (
            before.with_size(None, None) if isinstance(before, PairedImage) else _typed(each, seen, job, options)
        )
        _check_ratio(own, options)
    return changed(plan, features=plan.features.changed(**typed))


def _check_options(plan: Plan, options: BuildOptions) -> None:
    features = plan.features
    if options.empty_tiles < 1 and not features.has_spatial_target:
        raise UsageError("--empty-tiles needs boxes or masks to tell which tiles are empty. Leave it out.")
    if options.pages == "each" and features.has_spatial_target:
        raise UsageError(
            "The annotations describe one picture, and --pages each makes several of a file. "
            "Give --pages first or --pages bands, or save each page as a file with its own annotations."
        )
    is_cut = options.fit == "crop" or (
        options.fit == "crop-or-pad"
        and any(new < old for new, old in zip(options.resize or (), options.tile or (), strict=False))
    )
    if options.tile and options.resize and is_cut and features.has_spatial_target:
        raise UsageError(f"--fit {options.fit} would cut objects off the tiles. Give --fit pad, or another --tile.")
    pairs = [name for name, each in features.items() if isinstance(each, PairedImage)]
    if pairs and (effects := [step for step in options.augment if step.function or step.name not in GEOMETRIC_EFFECTS]):
        raise UsageError(
            f"--augment {effects[0].name} changes colours, and only the task says whether {pairs[0]} should change "
            f"too. Use only {', '.join(GEOMETRIC_EFFECTS)}, and change the colours while you train."
        )


def _seen(steps: ImageSteps, file: File, folder: Folder | None = None) -> _Seen:
    """Raises Reject."""
    if steps.options.divides_files:
        with steps.opened(file, folder, is_glance=True) as (opened, _):
            image = opened.image(0, tile_window(size := opened.sizes[0], 0, steps.options))
            if len(opened.sizes) == 1 and opened.is_decoded:
                opened.finish()
    else:
        size = (image := steps.loader.load(steps.read(file, folder), False, file.name)).size
    pixels = image.pixels
    is_opaque = pixels is not None and image.depth in (2, 4) and bool((pixels[..., -1] == 255).all())
    return _Seen("uint8" if pixels is None else pixels.dtype.name, image.depth, size, is_opaque)


def _look_at(samples: list[Sample], steps: ImageSteps, plan: Plan, looks_at_all: bool) -> list[tuple[Sample, _Seen]]:
    """Raises UsageError if most would be rejected for want of a flag."""
    seen, rejects, read = list[tuple[Sample, _Seen]](), list[str](), 0
    for sample in samples:
        try:
            seen.append((sample, _seen(steps, sample.file)))
        except Reject as reject:
            rejects += [f"{sample.name}: {reject}"] * (reject.reason in _NEED_A_FLAG)
        read += sample.file.size
        is_enough = read > _ENOUGH_BYTES or (len(seen) >= _ENOUGH_FILES and not looks_at_all)
        if is_enough and not rejects and len({each.depth for _, each in seen}) == 1:
            break
    # Halved, so that an unlucky draw stops no build that would have stayed within its limit.
    images = plan.counts.images.total()
    expected = len(rejects) if images == len(samples) else images * len(rejects) // (2 * max(1, len(samples)))
    if 2 * len(rejects) > len(samples) and not steps.options.max_rejects.allows(expected, images):
        raise UsageError(
            f"{len(rejects)} of the {len(samples)} images that were looked at cannot be stored as they are, such as "
            f"{rejects[0]}."
        )
    return seen


def _typed(feature: PairedImage, seen: list[tuple[Sample, _Seen]], job: BuildJob, options: BuildOptions) -> PairedImage:
    """As most of its files are. Grey among colour, and an opaque alpha, make no type of their own."""
    steps = ImageSteps(feature, partner_options(options, is_rgb=False), job.source, True)
    types, ratios = Counter[tuple[str, int]](), Counter[Fraction]()
    for sample, first in seen:
        if isinstance(value := sample.values.get(feature.source), ImageFile):
            with contextlib.suppress(Reject):
                dtype, depth, (width, height), is_opaque = _seen(steps, value.file, value.folder)
                types[dtype, 3 if is_opaque and dtype == "uint8" else depth] += 1
                if (ratio := Fraction(width, first.size[0])) == Fraction(height, first.size[1]):
                    ratios[ratio] += 1
    dtype, depth = max(types, key=types.__getitem__, default=("uint8", 3))
    if (dtype, depth) == ("uint8", 1) and types["uint8", 3]:
        depth = 3
    ratio = max(ratios, key=ratios.__getitem__, default=Fraction(1))
    encoding = stored_encoding(options.encoding, dtype, depth) or stored_encoding("original", dtype, depth)
    typed = ImageFeature.of(feature.keys, encoding, depth)
    return replace(
        feature, fields=typed.fields, encoding=encoding, shape=typed.shape, dtype=dtype, ratio=ratio.as_integer_ratio()
    )


def _check_ratio(feature: PairedImage, options: BuildOptions) -> None:
    """Each pixel of the smaller image must stay on whole pixels of the larger."""
    resize = options.resize if options.resize and options.fit != "inside" else ()
    for flag, sides in {
        "--resize": resize,
        "--tile": options.tile or (),
        "--tile-overlap": (options.tile_overlap,),
    }.items():
        if any(side % feature.ratio[1] for side in sides):
            raise UsageError(
                f"The images of {feature.source} are {feature.scale} times the size of the first, so {flag} would cut "
                f"through their pixels. Give a multiple of {feature.ratio[1]}."
            )
