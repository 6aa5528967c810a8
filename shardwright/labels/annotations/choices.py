"""Classes that an annotation tool gives a whole image, such as Label Studio's choices and CVAT's tags."""

from collections.abc import Iterable

from shardwright.core.names import class_name
from shardwright.features.labels import LIST, RawLabel


class Choices(RawLabel, frozen=True, gc=False):
    """Each is one name, whatever spaces or commas it has. One image with several makes them tags."""

    @classmethod
    def of(cls, names: Iterable[object]) -> "Choices":
        return cls(tuple(sorted({class_name(str(name)) for name in names} - {""})))

    def likely_kind(self) -> str:
        return LIST if len(self.label) > 1 else "word"

    def is_blank(self) -> bool:
        return not self.label
