"""metadata.csv or COCO's JSON, streamed from the staged lines, and the command that builds the dataset again."""

import csv
import functools
import io
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from shardwright.commands.extract.images import ExtractCounts, is_tabled, named_labels, staged_lines
from shardwright.commands.extract.naming import split_folder
from shardwright.commands.extract.plan import ExtractJob, ExtractPlan
from shardwright.commands.extract.relatives import write_relatives
from shardwright.commands.extract.result import ExtractResult
from shardwright.core import activity
from shardwright.core.filenames import STAGING
from shardwright.core.names import class_ids, number
from shardwright.core.text import count, name_bytes, some_of
from shardwright.core.values import LABEL
from shardwright.dataset.files import dataset_folder
from shardwright.features.base import Target
from shardwright.features.image import IMAGE_KEYS
from shardwright.features.labels import LABEL_KEYS, LabelFeature
from shardwright.features.objects import Objects
from shardwright.features.paired_image import PairedImage

_METADATA, _CLASSES, _MASK_CLASSES = "metadata.csv", "classes.json", "_classes.csv"
_TARGETS = "targets.csv"  # beside annotations
_OUR_COLUMNS = {
    "file_name",
    "caption",
    "split",
    "group",
    *IMAGE_KEYS["default"],
    *LABEL_KEYS["default"],
}  # a build could not keep these
_COCO_FIELDS = {"id", "file_name", "coco_url", "width", "height"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MOST_IDS = 100_000


def finish_extract(done: ExtractCounts, listing: ExtractPlan, job: ExtractJob) -> ExtractResult:
    files = _LabelFiles(done, listing, job)
    if job.output.stat(staged_lines(0)):  # a runner may run this step again
        files.write()
        job.output.delete(staged_lines(0))
    job.output.delete_tree(f"{STAGING}/lines")  # before the mark, with which a rerun may write over these files
    job.output.delete_tree(STAGING)
    result = ExtractResult(
        path=job.path.url,
        output=job.output.url,
        status="extracted",
        images=done.images.total(),
        objects=done.objects,
        masks=done.masks,
        captions=done.captions,
        renamed=done.renamed,
        bytes_out=done.bytes_out,
        splits={name: done.images[name] for name in listing.splits},
        build_flags=files.build_flags(),
        warnings=files.warnings(),
    )
    job.result_file.deliver(result)
    if job.lease and job.lease.is_taken_by_a_worker:
        job.lease.release()
    return result


def as_cell(values: Sequence[str | float], is_list: bool = False) -> str:
    """A space in front keeps a spreadsheet from running a text as a formula, and a build strips it again."""
    plain = [float(str(np.float32(each))) if isinstance(each, float) else each for each in values]
    if is_list or len(plain) > 1:
        return json.dumps(plain, ensure_ascii=False)
    text = "".join(map(str, plain))
    return f" {text}" if text.startswith(_FORMULA_STARTS) and number(text) is None else text


def _field(values: Sequence[str | float]) -> object:
    plain = [
        (float(str(np.float32(each))) if math.isfinite(each) else None) if isinstance(each, float) else each
        for each in values
    ]
    return plain[0] if len(plain) == 1 else plain or None


class _LabelFiles:
    def __init__(self, done: ExtractCounts, listing: ExtractPlan, job: ExtractJob) -> None:
        self._done, self._listing, self._job, self._manifest = done, listing, job, listing.manifest
        self._features = self._manifest.features
        self._is_tabled, self._has_table = is_tabled(self._manifest), not self._features.has_spatial_target
        self._labels = named_labels(self._features)
        self._label_columns = {key: f"record_{key}" if key in ("file_name", "split") else key for key in self._labels}
        taken = _OUR_COLUMNS if self._has_table or self._labels else _COCO_FIELDS
        self._columns = {key: f"record_{key}" if key.lower() in taken else key for key in sorted(done.columns)}
        self._group = self._features.group_key
        # The commonest text names an id.
        self._names = {id: name for (id, name), _ in sorted(done.classes.items(), key=lambda pair: (pair[1], pair[0]))}
        self._names |= {id: name for name, id in self._manifest.classes.items()}
        self._has_objects = any(Objects.kind in each.features for _, each in listing.splits.values())

    def write(self) -> None:
        if self._has_table or self._labels:
            self._write_table(_METADATA if self._has_table else _TARGETS, self._rows())
        for split, (_, manifest) in self._listing.splits.items():
            if Objects.kind in manifest.features:
                self._write_coco(f"annotations/instances_{split_folder(split)}.json", split, "objects")
                if self._done.captions:
                    self._write_coco(f"annotations/captions_{split_folder(split)}.json", split, "captions")
        if self._done.masks and not self._has_objects and any(name != str(id) for id, name in self._names.items()):
            names = ([str(id), as_cell([name])] for id, name in sorted(self._names.items()))
            self._write_table(_MASK_CLASSES, [["value", "class"], *names])
        if classes := self._class_list():
            self._job.output.write(_CLASSES, json.dumps(classes, indent=1).encode())
        write_relatives(lambda: (line for _, line in self._lines()), self._job.output)

    def _lines(self, split: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
        for task, (its_split, _, _) in enumerate(self._listing.tasks):
            if split in ("", its_split):
                self._job.renew_lease()
                activity.working_on(self._job.output.path(staged_lines(task)))
                with self._job.output.open(staged_lines(task)) as file:
                    yield from ((its_split, json.loads(line)) for line in file)

    def _rows(self) -> Iterator[list[str]]:
        """An image has a row for each of its captions."""
        label = None if self._labels else self._features.fields.get(self._features.key_of(LABEL, "label"))
        own = ["label"] if label else ["caption"] if self._done.captions and self._has_table else []
        labelled = {name for name, (_, each) in self._listing.splits.items() if each.features.target}
        yield [
            "file_name",
            *own,
            *(as_cell([key]) for key in self._label_columns.values()),
            "split",
            *(as_cell([column]) for column in self._columns.values()),
        ]
        for split, line in self._lines():
            name = f"./{line['name']}" if line["name"].startswith(_FORMULA_STARTS) else line["name"]
            is_list = bool(label and label.is_list and split in labelled)
            others = [as_cell(line["columns"].get(key, ())) for key in self._columns]
            targets = [
                as_cell(line["targets"][key], each.fields["label"].is_list) if key in line["targets"] else ""
                for key, each in self._labels.items()
            ]
            for said in [[caption] for caption in line["captions"] if own] or [line["label"]]:
                yield [name, *(as_cell(said, is_list) for _ in own), *targets, split, *others]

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
                **{column: _field(line["columns"].get(key, ())) for key, column in self._columns.items()},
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
            "categories": ({"id": id, "name": self._names[id], **points.get(id, {})} for id in sorted(self._names)),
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

    def _class_list(self) -> list[str]:
        """For --classes, where a build would number the classes otherwise. An id that no class has gets a name too."""
        ids, used = {name: id for id, name in self._names.items()}, {name for _, name in self._done.classes}
        if self._labels or not self._is_tabled or not self._can_keep_ids() or class_ids(used, 0) == ids:
            return []
        return [self._names.get(id, f"unused id {id}") for id in range(self._first_id(), max(self._names) + 1)]

    def _first_id(self) -> int:
        return min(1, *self._names)

    def _can_keep_ids(self) -> bool:
        pairs = {*self._done.classes, *self._names.items()}
        is_one_to_one = len(pairs) == len(self._names) == len(set(self._names.values()))
        return is_one_to_one and all(0 <= id < _MOST_IDS for id in self._names)

    def build_flags(self) -> list[str]:
        target = self._features.target
        # A table without labels has kept columns.
        flags = (
            target.build_flags(self._features.targets)
            if target
            else []
            if self._is_tabled
            else ["--labels-from", "none"]
        )
        if target and self._labels:
            flags = self._target_flags(target, flags)
        for each in self._features.values():
            if isinstance(each, PairedImage):
                flags += ["--pair", f"{each.flag_name}={self._job.output.path(each.keys['image'])}"]
        if self._listing.needs_split_folders and not self._is_tabled:
            folders = {name: name if self._has_table else split_folder(name) for name in self._listing.splits}
            flags += [
                "--split-folders",
                ",".join(n if n == folder else f"{folder}={n}" for n, folder in folders.items()),
            ]
        if self._class_list():
            flags += ["--classes", self._job.output.path(_CLASSES), *(("--first-id", "1") if self._first_id() else ())]
        elif self._has_objects and 0 in self._names:
            flags += ["--first-id", "0"]
        columns = self._columns if self._is_tabled or self._has_objects or self._labels else {}
        if kept := [column for key, column in columns.items() if "," not in column and key != self._group]:
            flags += [f"--keep-columns={','.join(kept)}"]
        if self._group in columns:
            flags += [f"--split-group={columns[self._group]}"]
        return flags + (self._features.image.build_flags() if self._features.image else [])

    def _target_flags(self, main: Target, own: list[str]) -> list[str]:
        """`own` are the flags of the main target alone."""
        flags = [
            "--label-column",
            ",".join(f"{self._label_columns[key]}:{each.kind}" for key, each in self._labels.items()),
        ]
        if not self._has_table:
            asked = own or ["--targets", "boxes" if self._has_objects else "segmentation"]
            flags += ["--labels-from", self._job.output.path(_TARGETS), *asked]
        elif not isinstance(main, LabelFeature):  # captions
            table = self._job.output.path(_METADATA)
            flags += ["--labels-from", table, "--annotations", table, *own]
        counted = [self._manifest.target_counts(split) for split in self._listing.splits]
        are_usual = all(
            each.classes == class_ids({name for counts in counted for name in counts.get(key, ())}, 0)
            for key, each in self._labels.items()
        )
        return flags if are_usual else [*flags, "--classes", dataset_folder(self._job.path).url]

    def warnings(self) -> list[str]:
        warnings, left_out = (
            [],
            sorted(
                {*self._done.left_out, *(() if self._has_table or self._has_objects or self._labels else self._columns)}
            ),
        )
        if left_out:
            warnings.append(
                f"These features were left out: {some_of(left_out, len(left_out))}. shardwright.read gives them."
            )
        if self._done.deep_images:
            warnings.append(
                f"{count(self._done.deep_images, 'image holds', 'images hold')} other values than whole "
                "numbers from 0 to 255, and became TIFF. Give a build their --value-range."
            )
        numbered = all(name == str(id) for id, name in self._done.classes)
        if not numbered and not self._can_keep_ids():
            warnings.append(
                "The ids and the names of the classes do not make a list, so a build may number them otherwise."
            )
        return warnings
