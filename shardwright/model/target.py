"""What is to be learned from an image. Each kind is a file in `targets`, and nothing else tells the kinds apart."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct

from shardwright.model.options.build import BuildOptions
from shardwright.model.read_back import Exported, Loading
from shardwright.model.rejects import Reason, Reject
from shardwright.model.schema import Feature
from shardwright.model.text import as_text

if TYPE_CHECKING:
    from shardwright.model.geometry import Geometry
    from shardwright.model.picture import Pixels
    from shardwright.model.scene import Placed, Scene

RoleValues = Mapping[str, Sequence[Any]]  # a record's values, by the role of each feature
PictureLabel = tuple[int | float | tuple[int, ...] | None, str | tuple[str, ...]]


class Declared(Struct, frozen=True):
    """What a file of annotations says of all its images."""

    split: str = ""  # where files give one class two ids, the training split's counts
    is_annotations: bool = False
    unlisted: "Target | None" = None  # for an image that it does not mention; None makes that a reject
    has_parent_class: bool = False  # an id 0 that no object has is no class
    keypoints: int = 0  # the most that an object has
    mask_values: tuple[int, ...] = ()
    mask_names: tuple[tuple[int, str], ...] = ()  # by value, in the order of their ids


class Target(Struct, frozen=True):
    """The base stands for no label at all."""

    kind: ClassVar[str] = "none"  # the manifest's label_type
    unit: ClassVar[str] = "record"  # what its classes are counted in
    first_id: ClassVar[int] = 0
    has_one_hot: ClassVar[bool] = False  # whether `load` can give it so
    moves: ClassVar[bool] = False  # whether it has to follow the pixels
    offers: ClassVar[tuple[str, ...]] = ()  # of --targets

    # Planning

    def clue(self) -> str:
        """What this says about the kind of the whole dataset."""
        return self.kind

    def as_written(self) -> object:
        """A plain value, for messages."""
        return None

    def identity(self) -> object:
        """A plain value that changes when the label does. A dataset holds a hash of it."""
        return self.as_written()

    def is_blank(self) -> bool:
        return False

    def joined(self, other: "Target") -> "Target | None":
        """With a second row for the same image, or None if the two disagree."""
        return self if other == self else None

    @classmethod
    def parse(cls, label: str | tuple[str, ...], rules: "LabelRules") -> "Target":
        """From a folder's name or a table's cell. Raises Reject."""
        return cls()

    @classmethod
    def agreed(cls, rules: "LabelRules", declared: Sequence[Declared]) -> "LabelRules":
        """The whole dataset's rules, in the light of all that its files declare."""
        return rules

    def settled(self, rules: "LabelRules") -> "Target":
        """As the whole dataset's rules would have it. Raises Reject."""
        return self

    def classes(self) -> tuple[str, ...]:
        return ()

    def annotations(self) -> int:
        """How many there are to account for."""
        return 0

    def label_count(self) -> int:
        """How many classes, numbers, objects, masks and captions it has. An update checks that few are lost."""
        return len(self.classes())

    def own_id(self) -> int | None:
        """The id that the annotations give the image."""
        return None

    def __str__(self) -> str:
        return "no label"

    # Writing

    @classmethod
    def features(cls, options: BuildOptions) -> dict[str, Feature]:
        """By role. A role with a slash is its own key."""
        return {}

    def values(self, class_ids: Mapping[str, int]) -> RoleValues:
        return {}

    def placed(self, scene: "Scene") -> "tuple[RoleValues, Placed]":
        """In place of `values`, for a kind that moves. Raises Reject."""
        raise NotImplementedError

    @classmethod
    def read_back_as(cls, options: BuildOptions) -> "type[Target]":
        """The kind that its records are of: outlines can be painted into a mask."""
        return cls

    @classmethod
    def side_files(cls, class_ids: Mapping[str, int]) -> dict[str, bytes]:
        return {}

    def picture_label(self, class_ids: Mapping[str, int]) -> PictureLabel:
        """`label` and `label_text` of a Picture in a user's own pipeline."""
        return None, ""

    @classmethod
    def is_picture_label(cls, label: object) -> bool:
        return cls is Target and label is None

    # Reading back

    @classmethod
    def own_keys(cls, schema: Mapping[str, Feature]) -> list[str]:
        """Those of anyone's records that hold this kind, if they do. Each is its own role."""
        return []

    @classmethod
    def check(cls, values: RoleValues, class_names: Mapping[int, str]) -> None:
        """Raises ValueError for a record that would spoil training."""

    @classmethod
    def caption(cls, values: RoleValues) -> str:
        shown = values.get("label_text") or values.get("label", ())
        return ", ".join(as_text(each) if isinstance(each, bytes) else f"{each:.12g}" for each in shown)

    @classmethod
    def stored_classes(cls, values: RoleValues) -> tuple[Sequence[int], Sequence[bytes]]:
        """The class ids in a record, and their texts if it has them."""
        return [id for id in values.get("label", ()) if isinstance(id, int)], values.get("label_text", ())

    @classmethod
    def arrays(cls, values: RoleValues) -> dict[str, Any]:
        """Those of a record's values, by role, that `read` gives in another form. Raises ValueError."""
        return {}

    @classmethod
    def moved_arrays(cls, arrays: Mapping[str, Any], geometry: "Geometry") -> dict[str, Any]:
        """Those of `read`'s values, by role, that change when it resizes the picture. Raises ValueError."""
        return {}

    @classmethod
    def drawn(cls, values: RoleValues, thumbnail: "Pixels") -> "Pixels":
        """On a smaller copy of the record's picture."""
        return thumbnail

    @classmethod
    def sizes(cls, values: RoleValues) -> list[str]:
        """In words, for each thing in a record that has one."""
        return []

    @classmethod
    def tensors(cls, parsed: Mapping[str, Any], loading: Loading) -> dict[str, Any]:
        """Those of a record's parsed tensors, by role, that `load` gives in another form."""
        return {}

    @classmethod
    def paired(cls, tensors: Mapping[str, Any], loading: Loading) -> Any:
        """What `load` pairs with the image, or None. A dict holds lists, which are padded in a batch."""
        return tensors.get("label")

    @classmethod
    def exported(cls, values: RoleValues, size: tuple[int, int]) -> Exported:
        """For `extract`. Raises ValueError."""
        labels = values.get("label_text") or values.get("label", ())
        return Exported(label=[as_text(each) if isinstance(each, bytes) else each for each in labels])

    @classmethod
    def build_flags(cls, features: Mapping[str, Feature]) -> list[str]:
        """With which `build` reads the export as it was meant. `features` are by role."""
        if not (label := features.get("label")):
            return ["--labels-from", "none"]
        return ["--label-type", "multi" if label.is_list else "float" if label.type == "float" else "class"]


class LabelRules(Struct, frozen=True):
    kind: type[Target]
    classes: Mapping[str, int] | None = None  # --classes
    separator: str | None = None  # between tags; None is white space
    declared: Mapping[str, int] = {}  # the ids that the label files give their classes
    keypoints: int = 0  # for each object
    mask_classes: Mapping[int, tuple[str, int]] = {}  # the name and id of each value; any other is ignored
    warnings: tuple[str, ...] = ()

    def require(self, name: str) -> str:
        if self.classes and name not in self.classes:
            raise Reject(Reason.OUTSIDE_CLASSES, repr(name), name)
        return name
