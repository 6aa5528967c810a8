"""metadata.csv or COCO's JSON, streamed from the staged lines, and the small files beside them."""

import csv
import functools
import io
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from shardwright.commands.extract.contents import CLASS_LIST, Contents
from shardwright.commands.extract.data_yaml import yaml_files
from shardwright.commands.extract.images import staged_lines
from shardwright.commands.extract.plan import ExtractJob
from shardwright.commands.extract.relatives import write_relatives
from shardwright.commands.extract.yolo_plan import CLASSES
from shardwright.core import activity
from shardwright.core.names import number
from shardwright.core.text import name_bytes
from shardwright.core.values import LABEL
from shardwright.features.keys import IGNORE
from shardwright.features.labels import LabelFeature
from shardwright.options.labels import VERBATIM_TYPES

_MASK_CLASSES = "_classes.csv"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_cell(values: Sequence[str | float], is_list: bool = False) -> str:
    """A space in front keeps a spreadsheet from running a text as a formula, and a build strips it again."""
    plain = [float(str(np.float32(each))) if isinstance(each, float) else each for each in values]
    if is_list or len(plain) > 1:
        return json.dumps(plain, ensure_ascii=False)
    text = "".join(map(str, plain))
    return f" {text}" if text.startswith(_FORMULA_STARTS) and number(text) is None else text


def _target_cell(target: LabelFeature, written: Sequence[Any] | None) -> Any:
    """`written` is None in a split without labels."""
    if written is None:
        return ""
    return written[0] if target.kind in VERBATIM_TYPES else as_cell(written, target.fields["label"].is_list)


def _field(values: Sequence[str | float]) -> object:
    plain = [
        (float(str(np.float32(each))) if math.isfinite(each) else None) if isinstance(each, float) else each
        for each in values
    ]
    return plain[0] if len(plain) == 1 else plain or None


class LabelFiles:
    def __init__(self, contents: Contents, job: ExtractJob) -> None:
        self._contents, self._done, self._listing, self._job = contents, contents.done, contents.listing, job

    def write(self) -> None:
        contents, listing, output = self._contents, self._listing, self._job.output
        if contents.table.endswith(".jsonl"):
            self._write_json_lines(contents.table, self._rows())
        elif contents.table:
            self._write_table(contents.table, self._rows())
        if listing.writes_coco:
            for split in listing.labelled_splits:
                self._write_coco(f"annotations/instances_{listing.folders[split]}.json", split, "objects")
                if self._done.captions:
                    self._write_coco(f"annotations/captions_{listing.folders[split]}.json", split, "captions")
        if listing.yolo and listing.yolo.target != CLASSES:
            for name, content in yaml_files(listing.yolo, listing, self._done).items():
                output.write(name, content)
        elif self._done.masks:
            self._write_table(_MASK_CLASSES, self._mask_classes())
        if contents.class_list:
            output.write(CLASS_LIST, json.dumps(contents.class_list, indent=1).encode())
        if listing.writes_images:
            write_relatives(lambda: (line for _, line in self._lines()), output)

    def _mask_classes(self) -> list[list[str]]:
        """Without its last row, a build could take 255 for a class."""
        names = {id: str(id) for id in self._done.mask_values} | self._contents.names
        rows = ([str(id), as_cell([name])] for id, name in sorted(names.items()) if id < IGNORE)
        return [["value", "class"], *rows, [str(IGNORE), "ignore"]]

    def _lines(self, split: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
        for task, (its_split, _, _) in enumerate(self._listing.tasks):
            if split in ("", its_split):
                self._job.renew_lease()
                activity.working_on(self._job.output.path(staged_lines(task)))
                with self._job.output.open(staged_lines(task)) as file:
                    yield from ((its_split, json.loads(line)) for line in file)

    def _rows(self) -> Iterator[list[Any]]:
        """The header first. An image has a row for each of its captions."""
        contents, features = self._contents, self._contents.features
        label = None if contents.labels else features.fields.get(features.key_of(LABEL, "label"))
        own = ["label"] if label else ["caption"] if self._done.captions and not features.has_spatial_target else []
        labels, columns = (
            [as_cell([name]) for name in each.values()] for each in (contents.label_columns, contents.columns)
        )
        yield ["file_name", *own, *labels, "split", *columns]
        labelled = self._listing.labelled_splits
        for split, line in self._lines():
            name = f"./{line['name']}" if line["name"].startswith(_FORMULA_STARTS) else line["name"]
            is_list = bool(label and label.is_list and split in labelled)
            others = [as_cell(line["columns"].get(key, ())) for key in contents.columns]
            targets = [_target_cell(each, line["targets"].get(key)) for key, each in contents.labels.items()]
            for said in [[caption] for caption in line["captions"] if own] or [line["label"]]:
                yield [name, *(as_cell(said, is_list) for _ in own), *targets, split, *others]

    def _write_json_lines(self, name: str, rows: Iterator[list[Any]]) -> None:
        header = [column.strip() for column in next(rows)]
        with self._job.output.create(name) as file:
            for row in rows:
                file.write(json.dumps(dict(zip(header, row, strict=True))).encode() + b"\n")

    def _write_table(self, name: str, rows: Iterable[list[str]]) -> None:
        rows = iter(rows)
        with self._job.output.create(name) as file:
            while some := list(islice(rows, 1000)):
                csv.writer(text := io.StringIO()).writerows(some)
                file.write(name_bytes(text.getvalue()).decode(errors="backslashreplace").encode())

    def _write_coco(self, name: str, split: str, what: str) -> None:
        images = (
            {
                "id": id,
                "file_name": line["name"].rpartition("/")[2],
                "width": line["size"][0],
                "height": line["size"][1],
                **{column: _field(line["columns"].get(key, ())) for key, column in self._contents.columns.items()},
            }
            for id, line in self._with_ids(split)
        )
        entries = (
            {"image_id": image_id, **(entry if what == "objects" else {"caption": entry})}
            for image_id, line in self._with_ids(split)
            for entry in line[what]
        )
        points = {id: {"keypoints": names} for id, names in sorted(self._done.point_names)}
        lists: dict[str, Iterable[dict[str, Any]]] = {
            "images": images,
            "annotations": ({"id": id, **entry} for id, entry in enumerate(entries, 1)),
            "categories": (
                {"id": id, "name": self._contents.names[id], **points.get(id, {})}
                for id in sorted(self._contents.names)
            ),
        }
        with self._job.output.create(name) as file:
            file.write(b'{"info": {}')
            for key, values in lists.items():
                file.write(f',\n"{key}": ['.encode())
                for position, value in enumerate(values):
                    file.write(f"{',' if position else ''}\n{json.dumps(value)}".encode())
                file.write(b"]")
            file.write(b"}\n")

    def _with_ids(self, split: str) -> Iterator[tuple[int, dict[str, Any]]]:
        first = 1 + sum(images for name, images in self._done.images.items() if name < split)
        for id, (_, line) in enumerate(self._lines(split), first):
            yield line["id"] if self._keeps_ids else id, line

    @functools.cached_property
    def _keeps_ids(self) -> bool:
        """The records' own, if each has a number and no two the same."""
        ids = np.fromiter((line["id"] for _, line in self._lines()), np.int64)
        return bool(ids.min() >= 0 and len(np.unique(ids)) == len(ids))
