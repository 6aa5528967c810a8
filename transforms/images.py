"""The public transforms from one loaded Picture to others. Each runs one of the steps that `build` fuses."""

import functools
import secrets
from collections.abc import Iterator
from typing import Any, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection
from msgspec.structs import replace

from shardwright.converting.expand import Augment
from shardwright.converting.opening import OpenFile, OpenSample
from shardwright.converting.pixel_types import check_steps
from shardwright.converting.steps import Encode, LoadedSample, Resize, check_followed, is_kept_if_empty, shows_an_object
from shardwright.core.errors import UsageError
from shardwright.core.rejects import Reject
from shardwright.core.sample import Sample
from shardwright.core.values import LabelRules
from shardwright.features.object_reading import settled_objects
from shardwright.features.schema import IMAGE
from shardwright.images.encode import stored_encoding
from shardwright.images.image import Image
from shardwright.images.load import ImageLoader, OpenImage
from shardwright.images.resize import largest_reduction
from shardwright.options.build import BuildOptions
from shardwright.transforms.base import Step, Transform
from shardwright.transforms.load import PageLoader
from shardwright.transforms.origin import Origin
from shardwright.transforms.picture import Picture, as_loaded, as_variant, checked_picture, state_of, with_loaded


class _PictureFn(Step):
    def __init__(self, **given: Any) -> None:
        self.options = BuildOptions.of(given)
        self._given = {name: getattr(self.options, name) for name in given}

    def setup(self) -> None:
        self.options_for = functools.cache(self._checked_options)

    def _checked_options(self, origin: Origin) -> BuildOptions:
        """Those that the pictures were found and loaded with, and this step's own. Raises UsageError."""
        options = origin.options.changed(**self._given)
        if origin.is_annotated and options.resize:
            options = options.changed(fit=self.options.for_annotations().fit)
        check_steps(origin.features, options)
        return options


class _ResizeFn(_PictureFn):
    def process(self, picture: Picture) -> Iterator[Picture]:
        loaded, state = as_loaded(checked_picture(picture)), state_of(picture)
        options, image = self.options_for(state.origin), loaded.image
        if not options.resize:
            yield picture
            return
        if state.jpeg and largest_reduction(image.size, options.resize, options.fit) > 1:
            # A build shrinks a JPEG as it decodes it, which is quicker and gives slightly other pixels.
            small = ImageLoader(options).load(state.jpeg, needs_pixels=True, path=image.path)
            image = replace(image, pixels=small.pixels, reduction=small.reduction)
        yield with_loaded(picture, Resize(options)(replace(loaded, images={**loaded.images, IMAGE: image})))


class _AugmentFn(_PictureFn):
    def process(self, picture: Picture) -> Iterator[Picture]:
        loaded, origin = as_loaded(checked_picture(picture)), state_of(picture).origin
        options, target = self.options_for(origin), loaded.sample.target
        if "keypoints" in options.targets:  # a flip has to know which of them change places
            settled_objects(LabelRules(type(target), traits=frozenset(target.traits())), {}, options)
        augment = Augment(options, origin.features.is_spatial)
        copies = augment.numbers(loaded.sample, None)
        for position, copy in enumerate(copies):
            augmented = augment(as_loaded(picture._replace(copy=copy)))
            check_followed(augmented)
            yield as_variant(picture, augmented, position, len(copies))


class _EncodeFn(_PictureFn):
    def process(self, picture: Picture) -> Iterator[Picture]:
        yield encoded(checked_picture(picture), self.options)


def encoded(picture: Picture, options: BuildOptions) -> Picture:
    loaded = as_loaded(picture)
    if not stored_encoding(options.encoding, dtype := loaded.image.dtype, picture.depth):
        raise UsageError(
            f"The encoding {options.encoding} cannot hold {picture.path}, which has {picture.depth} bands of {dtype}. "
            "Leave out EncodeImages, or give it raw."
        )
    return with_loaded(picture, Encode(options)(loaded))


class _TileFn(_PictureFn):
    def __init__(self, **given: Any) -> None:
        super().__init__(**given)
        self._token = secrets.token_hex(8)

    def setup(self) -> None:
        super().setup()
        self._tiler_for = functools.cache(self._tiler)

    def _tiler(self, origin: Origin) -> tuple[Origin, PageLoader]:
        options = self.options_for(origin)
        # A step of the user's may have changed the first image's bands.
        image = origin.features.image and replace(origin.features.image, shape=(None, None, None))
        assert image
        tiling = origin.after(self._token, options.changed(pages=None), origin.features.changed(image=image))
        return origin.after(self._token, options.changed(empty_tiles=1)), PageLoader(tiling)

    def process(self, picture: Picture) -> Iterator[Picture]:
        whole, state = as_loaded(checked_picture(picture)), state_of(picture)
        (origin, tiler), options = self._tiler_for(state.origin), self.options_for(state.origin)
        opened = OpenSample({name: _as_file(image) for name, image in whole.images.items()}, options)
        try:
            bare = Sample(whole.sample.file, picture.split, {})
            tiles = [_within(whole, tile) for tile in tiler(bare, opened.only_page())]
        except Reject as reject:
            raise UsageError(
                f"{picture.path} cannot be cut into tiles: {reject}. Tile it before you resize it."
            ) from None
        kept = [
            tile
            for tile in tiles
            if is_kept_if_empty(tile.sample, options) or shows_an_object(tile, origin.features, options)
        ]
        for position, tile in enumerate(kept):
            yield as_variant(picture, tile, position, len(kept), origin=origin, jpeg=None)


def _as_file(image: Image) -> OpenFile:
    return OpenFile(image.path, "", OpenImage([image.size], lambda *_: image, tuple, image.orientation))


def _within(whole: LoadedSample, tile: LoadedSample) -> LoadedSample:
    """A tile that was cut from `whole` as from a file, with what had been done to that before."""
    return replace(
        whole,
        sample=replace(whole.sample, variant=(*whole.sample.variant, *tile.sample.variant)),
        images=tile.images,
        origin=(whole.origin[0] + tile.origin[0], whole.origin[1] + tile.origin[1]),
        geometry=whole.geometry and tile.geometry and whole.geometry.then(tile.geometry),
        is_part=True,
    )


class _PictureTransform(Transform):
    def __init__(self, name: str, step: Step) -> None:
        super().__init__()
        self._name, self._step = name, step

    def expand(self, pictures: PCollection[Picture]) -> PCollection[Picture]:
        # The step's own check of an element says more than Beam's would.
        return cast(PCollection[Picture], pictures | self._name >> beam.ParDo(self._step).with_input_types(Any))


class TileImages(_PictureTransform):
    """As --tile, --tile-overlap and --empty-tiles."""

    def __init__(self, size: Any, *, overlap: int = 0, empty_tiles: float = 1, seed: int = 0) -> None:
        if size is None:
            raise UsageError("TileImages takes the size of a tile, such as 512 or (640, 480).")
        super().__init__("Tile", _TileFn(tile=size, tile_overlap=overlap, empty_tiles=empty_tiles, seed=seed))


class ResizeImages(_PictureTransform):
    """As --resize. Without `fit` it crops, and pads a picture that has boxes or masks."""

    def __init__(self, size: Any, fit: str | None = None) -> None:
        super().__init__("Resize", _ResizeFn(resize=size, fit=fit))


class AugmentImages(_PictureTransform):
    """`augment` is text as for --augment, a function of (pixels, rng), or a list of both. Other splits than
    training pass unchanged."""

    def __init__(self, augment: Any, *, copies: int = 1, keep_original: bool = False, seed: int = 0) -> None:
        super().__init__("Augment", _AugmentFn(augment=augment, copies=copies, keep_original=keep_original, seed=seed))


class EncodeImages(_PictureTransform):
    def __init__(self, encoding: str = "original", *, quality: int = 95) -> None:
        super().__init__("Encode", _EncodeFn(encoding=encoding, quality=quality))
