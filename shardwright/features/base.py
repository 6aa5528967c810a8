"""A feature: one part of a dataset's schema, which encodes, decodes, checks and describes its own keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

from msgspec import Struct

from shardwright.core.fields import Field, Fields, RoleValues
from shardwright.core.geometry import Geometry, Size
from shardwright.core.outcome import AnnotationOutcome
from shardwright.core.rejects import Reason, Reject
from shardwright.core.sample import Sample
from shardwright.core.values import Value
from shardwright.images.image import Image, Pixels
from shardwright.images.orientation import orientation_geometry
from shardwright.options.build import BuildOptions

FEATURE_KINDS: dict[str, "type[Feature]"] = {}
_BOX_FORMS = ("xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw")
BOX_FORMATS = (*_BOX_FORMS, *(f"rel_{form}" for form in _BOX_FORMS))  # as Keras names them
MIN_VISIBLE = 0.25  # of a box that a reader's resize cuts, as a build's default


@dataclass(slots=True)
class TransformContext:
    """What was done to a sample's image, for the features that are encoded after it."""

    sample: Sample
    options: BuildOptions
    image: Image  # as it is stored
    source_size: Size  # upright
    geometry: Geometry | None = None  # from the upright source to the stored image, if a feature is spatial
    is_part: bool = False  # the record is one of several that each hold a part of the image
    origin: tuple[int, int] = (0, 0)  # of its tile, in the upright source
    partners: Mapping[str, Image] = field(default_factory=dict)  # paired images as they are stored, by name
    shared: dict[str, Any] = field(default_factory=dict)  # among the tiles of one page, for what is decoded once
    annotations: AnnotationOutcome | None = None  # set by the feature that accounts for them

    def geometry_from(self, stated: Size | None, what: str, *, as_a_whole: bool = False) -> Geometry:
        """From the picture that was annotated to the stored one.

        That was the upright one, unless its size shows otherwise.
        """
        upright, orientation = self.source_size, self.image.orientation
        stored = upright[::-1] if orientation > 4 else upright
        geometry = Geometry.identity(upright) if as_a_whole or not self.geometry else self.geometry
        if stated and stated not in (stored, upright):
            sizes = "{}x{}, and the image is {}x{}".format(*stated, *upright)
            raise Reject(Reason.WRONG_SIZE, f"{what} {sizes}; correct whichever was resized")
        if stated == stored != upright:
            return orientation_geometry(stored, orientation).then(geometry)
        return geometry


class Fitting(NamedTuple):
    """Where `load` puts a picture: a point goes to `point * scale + shift`. Each is a float tensor of (y, x)."""

    source: Any
    scale: Any
    shift: Any
    size: Any


class ImageForm(NamedTuple):
    """How an image is stored, as far as `load` needs to know to decode and resize it."""

    encoding: str
    shape: tuple[int | None, ...]
    dtype: str
    tensor_dtype: str  # under the encoding tensor
    is_deep: bool
    is_third_party: bool
    blends: bool
    nodata: tuple[float, ...]


@dataclass
class LoadSettings:
    """The arguments of `load`, and once the image is decoded, what was done to it."""

    resize: Size | None = None
    fit: str = "crop"
    box_format: str = "rel_yxyx"
    one_hot_width: int = 0  # or 0, for plain ids
    dtype: Any = None
    keeps_crowds: bool = False
    image: Any = None
    fitting: Fitting = Fitting(None, None, None, None)
    is_resized: bool = False


class ExportedLabels(Struct):
    """One record's labels, as `extract` writes them. Each feature fills in its own."""

    label: Sequence[str | float] = ()
    captions: Sequence[str] = ()
    objects: Sequence[dict[str, Any]] = ()  # as COCO's annotations, without their ids
    point_names: Sequence[tuple[int, tuple[str, ...]]] = ()  # by class
    files: dict[str, tuple[str, bytes]] = {}  # by folder: an extension and the content


class Feature(Struct, frozen=True, kw_only=True):
    """The manifest stores its fields. A subclass with a `kind` of its own registers itself."""

    kind: ClassVar[str]
    order: ClassVar[int] = 0  # among the features that hold one value
    fields: dict[str, Field]  # by role
    keys: dict[str, str]  # by role
    source: str = ""  # the name of the sample's value that it holds

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            FEATURE_KINDS[cls.kind] = cls

    @classmethod
    def planned(cls, name: str, kind: type[Value], options: BuildOptions, classes: dict[str, int]) -> Self | None:
        """The feature, if it is to hold a build's values of this name and kind."""
        return None

    @classmethod
    def under_own_keys(cls, fields: dict[str, Field], **settings: Any) -> Self:
        return cls(fields=fields, keys={role: role for role in fields}, **settings)

    @property
    def is_spatial(self) -> bool:
        """Whether it follows the image's geometry."""
        return isinstance(self, Spatial)

    @property
    def is_numeric_label(self) -> bool:
        """Whether it is a label that is stored as class ids or numbers, and not as text."""
        return False

    def common_settings(self, alike: Sequence["Feature"]) -> dict[str, Any]:
        """Those of its settings that change when datasets are merged. `alike` has this feature of each dataset."""
        return {}

    def encode(self, value: Any, context: TransformContext) -> RoleValues:
        """Raises Reject."""
        raise NotImplementedError

    def check(self, values: RoleValues) -> None:
        """Raises ValueError for a record that would spoil training."""

    def decode(self, values: RoleValues) -> dict[str, Any]:
        """Those of its values, by role, that `read` gives in another form. Raises ValueError."""
        return {}

    def decode_tensors(self, parsed: Mapping[str, Any], settings: LoadSettings) -> dict[str, Any]:
        """Those of its parsed tensors, by role, that `load` gives in another form."""
        return {}

    def filled_tensors(self, parsed: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
        """Those of its parsed tensors, by role, that may have empty cells: each one filled, and its weight."""
        return {}

    def unused_roles(self) -> set[str]:
        """Those that `load` need not parse to make inputs and targets."""
        return {"label_text", "synset"}

    def export(self, values: RoleValues, size: Size, exported: ExportedLabels) -> None:
        """Raises ValueError."""


class Target(Feature, frozen=True, kw_only=True):
    """What is to be learned from the image."""

    unit: ClassVar[str] = "record"  # what its classes are counted in
    is_per_pixel: ClassVar[bool] = False  # each pixel has a class, and 0 is the background
    classes: dict[str, int] = {}

    @classmethod
    def found_in(cls, fields: Fields) -> Self | None:
        """In third-party records, by the keys that are usual for it."""
        return None

    def describe(self, values: RoleValues) -> str:
        """In a few words, for the caption of a picture."""
        return ""

    def stored_classes(self, values: RoleValues) -> tuple[Sequence[int], Sequence[bytes]]:
        """The class ids in a record, and their texts if it has them."""
        return (), ()

    def shows_an_object(self, values: RoleValues) -> bool:
        ids, _ = self.stored_classes(values)
        return any(ids) if self.is_per_pixel else bool(ids)

    def training_target(self, tensors: Mapping[str, Any], settings: LoadSettings) -> Any:
        """What `load` pairs with the image. `tensors` are by role, with those of a mask beside it.

        A dict holds lists, which are padded in a batch."""
        raise NotImplementedError

    def has_one_hot(self) -> bool:
        return False

    def side_files(self) -> dict[str, bytes]:
        return {}

    def build_flags(self, targets: Sequence["Target"]) -> list[str]:
        """With which `build` reads what `extract` wrote as it was meant. This is the first of `targets`."""
        return []


class Spatial:
    """A feature that follows the image's geometry."""

    __slots__ = ()

    def moved(self, arrays: Mapping[str, Any], geometry: Geometry, fit: str) -> dict[str, Any]:
        """Those of `read`'s arrays, by role, that change when it resizes the image. Raises ValueError."""
        raise NotImplementedError

    def draw(self, values: RoleValues, thumbnail: Pixels) -> Pixels:
        """On a smaller copy of the record's image."""
        raise NotImplementedError
