"""How records are to be parsed."""

from dataclasses import dataclass, field

from shardwright.model.schema import Schema


@dataclass(frozen=True)
class Layout:
    schema: Schema
    lists: Schema | None = None  # of a SequenceExample, or the features of a ranking record's examples
    images: dict[str, tuple[str, int]] = field(default_factory=dict)  # key -> how it is stored, and its depth
    shape_keys: tuple[str, ...] = ()  # height, width and perhaps depth, for raw pixels
    type: str = "Example"
