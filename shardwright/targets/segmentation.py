"""A class for each pixel, from a file of its own."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from msgspec.structs import replace

from shardwright.images.masks import move_mask
from shardwright.model.errors import UsageError
from shardwright.model.found import File
from shardwright.model.options.build import BuildOptions
from shardwright.model.picture import Pixels
from shardwright.model.rejects import Concern
from shardwright.model.scene import Placed, Scene
from shardwright.model.schema import Feature
from shardwright.model.target import Declared, LabelRules, RoleValues, Target
from shardwright.model.text import some_of
from shardwright.storage import Folder
from shardwright.targets.keys import CLASS_MASK, CLASS_MASK_FORMAT, IGNORE
from shardwright.targets.label_map import label_map
from shardwright.targets.mask_files import COLOUR, colour_value, encode_mask, read_mask
from shardwright.targets.reading import checks, drawing
from shardwright.targets.reading.kinds import StoredMask

_IGNORED_NAMES = ("void", "ignore", "ignored")


class Segmentation(StoredMask, frozen=True, gc=False):
    kind: ClassVar[str] = "segmentation"
    moves: ClassVar[bool] = True
    offers: ClassVar[tuple[str, ...]] = (kind,)
    folder: Folder
    file: File
    found: tuple[int, ...]  # the values in it
    colours: tuple[int, ...] = ()  # of a colour table
    names: tuple[tuple[int, str, int], ...] = ()  # each value's class and id, once those are settled

    def as_written(self) -> object:
        return self.file

    @classmethod
    def agreed(cls, rules: LabelRules, declared: Sequence[Declared]) -> LabelRules:
        values = {value for each in declared for value in each.mask_values}
        table = dict(name for each in declared for name in each.mask_names)
        ids, warnings = _ids(values, table)
        if max(ids.values(), default=0) >= IGNORE:
            raise UsageError(
                f"The masks have {len(ids):,} colours, and a record's mask holds {IGNORE} classes. "
                "Save them without smoothed edges, or as palette or grey PNGs."
            )
        # Where nothing else names the values, --classes does.
        by_id = (
            {}
            if table or set(rules.classes or ()) <= set(map(str, ids.values()))
            else dict(enumerate(rules.classes or ()))
        )
        names = {value: table.get(value) or by_id.get(id) or _plain_name(value, id) for value, id in ids.items()}
        of_id = {id: names[value] for value, id in sorted(ids.items(), key=lambda pair: (pair[0] in table, pair[0]))}
        named = rules.classes or {name: id for id, name in sorted(of_id.items(), reverse=True)}
        classes = {
            value: (of_id[id], named[of_id[id]]) for value, id in ids.items() if named.get(of_id[id], IGNORE) < IGNORE
        }
        if left_out := [name for name in of_id.values() if name not in named]:
            warnings += (f"--classes leaves out {some_of(left_out, len(left_out))}, whose pixels are ignored.",)
        return replace(
            rules,
            classes=dict(sorted(named.items(), key=lambda pair: pair[1])),
            mask_classes=classes,
            warnings=warnings,
        )

    def joined(self, other: Target) -> Target | None:
        return (
            (self if self == other else None)
            if isinstance(other, Segmentation)
            else other.joined(self)
            if other.moves
            else None
        )

    def settled(self, rules: LabelRules) -> "Segmentation":
        known = ((value, *rules.mask_classes[value]) for value in self.found if value in rules.mask_classes)
        return replace(self, names=tuple(known))

    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for _, name, _ in self.names))

    def label_count(self) -> int:
        return 1

    def __str__(self) -> str:
        return f"a mask of {some_of(self.classes(), len(self.classes()))}"

    @classmethod
    def features(cls, options: BuildOptions) -> dict[str, Feature]:
        return {CLASS_MASK: Feature("bytes"), CLASS_MASK_FORMAT: Feature("bytes")}

    def placed(self, scene: Scene) -> tuple[RoleValues, Placed]:
        mask, concerns = self.moved(scene)
        return class_mask_values(mask), Placed(list(self.classes()), concerns=concerns)

    def moved(self, scene: Scene) -> tuple[Pixels, tuple[Concern, ...]]:
        data = self.folder.read_unchanged(self.file.name, self.file.size, self.file.stamp)
        values, ids = (
            read_mask(data, self.colours, scene.options.max_pixels),
            {value: id for value, _, id in self.names},
        )
        geometry, concerns = scene.from_size(values.shape[::-1], f"the mask {self.file.name} is")
        table = np.array([ids.get(value, IGNORE) for value in self.found], np.uint8)
        return move_mask(table[np.searchsorted(self.found, values)], geometry, IGNORE), concerns

    @classmethod
    def side_files(cls, class_ids: Mapping[str, int]) -> dict[str, bytes]:
        return label_map(class_ids)

    @classmethod
    def check(cls, values: RoleValues, class_names: Mapping[int, str]) -> None:
        checks.check_class_mask(values, class_names)

    @classmethod
    def drawn(cls, values: RoleValues, thumbnail: Pixels) -> Pixels:
        return drawing.draw_annotations(values, thumbnail)


def class_mask_values(mask: Pixels) -> RoleValues:
    return {CLASS_MASK: [encode_mask(mask)], CLASS_MASK_FORMAT: [b"png"]}


def _ids(values: set[int], table: Mapping[int, str]) -> tuple[dict[int, int], tuple[str, ...]]:
    """The id of each value that is not to be ignored, and any warning."""
    colours = sorted(value for value in values if value & COLOUR)
    named = [value for value in table if table[value].lower() not in _IGNORED_NAMES]
    listed = [value for value in named if value & COLOUR]
    if listed:
        by_name = {table[value]: value for value in table if value < IGNORE}
        ids = {value: by_name.get(table[value], IGNORE) for value in named}
        unknown = [_plain_name(value, 0) for value in colours if value not in table]
        warning = f"The masks have colours that their table lacks, which are ignored: {some_of(unknown, len(unknown))}."
        return ids, (warning,) if unknown else ()
    if colours:
        # A mask that is all grey was read as levels, so both spellings stand for one colour.
        as_colour = {value: value if value & COLOUR else colour_value(value, value, value) for value in values}
        order = {colour: id for id, colour in enumerate(sorted(set(as_colour.values())))}
        warning = "The masks have colours and no colour table, so the colours are numbered from the darkest red up."
        return {value: order[colour] for value, colour in as_colour.items()}, (warning,)
    if values <= {0, IGNORE} and len(table) <= 2:
        return {0: 0, **dict.fromkeys(table.keys() - {0}, 1), IGNORE: 1}, ()
    return {value: value for value in sorted(values | table.keys()) if value != IGNORE}, ()


def _plain_name(value: int, id: int) -> str:
    return f"#{value - COLOUR:06x}" if value & COLOUR else str(id)
