"""What an extract holds once all its records have been read: its classes and columns, and the files that list them."""

import functools

from shardwright.commands.extract.images import ExtractCounts, has_texts, named_labels
from shardwright.commands.extract.plan import ExtractPlan
from shardwright.core.names import class_ids
from shardwright.features.image import IMAGE_KEYS
from shardwright.features.labels import LABEL_KEYS

CLASS_LIST = "classes.json"
# A build could not keep columns of these names.
_OUR_COLUMNS = {"file_name", "caption", "split", "group", *IMAGE_KEYS["default"], *LABEL_KEYS["default"]}
_COCO_FIELDS = {"id", "file_name", "coco_url", "width", "height"}
_MOST_IDS = 100_000


class Contents:
    def __init__(self, done: ExtractCounts, listing: ExtractPlan) -> None:
        self.done, self.listing, self.features = done, listing, listing.manifest.features
        self.labels = named_labels(self.features)
        self.label_columns = {key: f"record_{key}" if key in ("file_name", "split") else key for key in self.labels}
        taken = _OUR_COLUMNS if self.table else _COCO_FIELDS
        self.columns = {key: f"record_{key}" if key.lower() in taken else key for key in sorted(done.columns)}
        # The commonest text names an id.
        self.names = {id: name for (id, name), _ in sorted(done.classes.items(), key=lambda pair: (pair[1], pair[0]))}
        self.names |= {id: name for name, id in listing.manifest.classes.items()}

    @property
    def table(self) -> str:
        """The name of the file with a row for each record, if there is one. A CSV would change some texts."""
        ending = "jsonl" if has_texts(self.features) else "csv"
        if not self.features.has_spatial_target:
            return f"metadata.{ending}"
        return f"targets.{ending}" if self.labels else ""

    @property
    def has_place_for_columns(self) -> bool:
        return bool(self.table) or self.listing.writes_coco

    @functools.cached_property
    def class_list(self) -> list[str]:
        """For --classes, where a build would number the classes otherwise. An id that no class has gets a name too."""
        if self.labels or not self.names or not self.can_keep_ids:
            return []
        if self._ids_of_a_build() in (None, {name: id for id, name in self.names.items()}):
            return []
        return [self.names.get(id, f"unused id {id}") for id in range(self.first_id, max(self.names) + 1)]

    def _ids_of_a_build(self) -> dict[str, int] | None:
        """None where the files state the ids, as COCO's JSON and masks do."""
        if self.listing.is_tabled:
            return class_ids({name for _, name in self.done.classes}, 0)
        if (yolo := self.listing.yolo) and yolo.has_objects:
            return {name: id for id, name in enumerate(yolo.names.values(), self.first_id)}
        return None

    @property
    def first_id(self) -> int:
        return min([1, *self.names])

    @property
    def can_keep_ids(self) -> bool:
        pairs = {*self.done.classes, *self.names.items()}
        is_one_to_one = len(pairs) == len(self.names) == len(set(self.names.values()))
        return is_one_to_one and all(0 <= id < _MOST_IDS for id in self.names)
