"""Label Studio's JSON and JSON-MIN: which annotation counts for each image, and whether it gives objects or classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.listing import ListingItem, RowOrigin
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.text import some_of
from shardwright.core.values import Declarations, Value
from shardwright.features.objects import Objects
from shardwright.labels.annotations.base import annotation_notes, parsing
from shardwright.labels.annotations.choices import Choices
from shardwright.labels.annotations.json_entries import in_entry, json_entries
from shardwright.labels.annotations.label_studio_tasks import Marks, Task, key_named_as, read_task
from shardwright.labels.annotations.multi_image import FileForManyImages, ImageFinder
from shardwright.labels.annotations.points import POINT_TARGETS, PointNames, are_points_alone, with_points
from shardwright.labels.annotations.shapes import OBJECT_TARGETS
from shardwright.labels.base import LabelSearch
from shardwright.labels.search_area import SearchArea
from shardwright.options.build import BuildOptions

_UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")
_SIGNS = re.compile(rb'"original_width"|"type"\s*:\s*"(choices|taxonomy)"|"annotator"\s*:[^{}]*?"annotation_id"')
_MOST_PROBES = 100


class _Opinion(NamedTuple):
    """What one annotation says of one image."""

    marks: list[Marks]
    is_ground_truth: bool


@dataclass(frozen=True)
class LabelStudioReader(FileForManyImages):
    annotation_format = "Label Studio JSON"
    offers = (*OBJECT_TARGETS, "keypoints")
    extensions = ("json",)

    @classmethod
    def looks_right(cls, area: SearchArea, name: str, options: BuildOptions) -> bool:
        head = area.head(name, 1 << 20)
        return head.lstrip().startswith(b"[") and bool(_SIGNS.search(head))

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        finder, origin = ImageFinder(search, self.image_folders), RowOrigin(self.title, 0, "")
        tasks = self._tasks(search.options)
        marks = [each for task in tasks for annotation in task.annotations for each in annotation.marks]
        question, point_names = self._question(marks, search.options), PointNames()
        has_points_alone = are_points_alone(shape for each in marks for shape in each.shapes)
        for name, opinions in self._by_image(tasks, finder, search.options).items():
            counted = [each.marks for each in opinions if each.is_ground_truth] or [each.marks for each in opinions]
            values: list[Value] = []
            for own in counted:
                if question:
                    values.append(_answer(own, question))
                else:
                    values.append(objects := self._objects(own, search.options, has_points_alone))
                    point_names.add(objects.shapes)
            unfinished = Choices(()) if question else Objects(is_listed=False)
            row = finder.row(name, values[0] if values else unfinished, self.split, origin)
            if not all(_agree(values[0], other) for other in values[1:]):
                detail = f"it has {len(values)} annotations that differ; mark one as ground truth, and export as JSON"
                row = replace(row, fault=Rejected(row.name, Reason.ROWS_DISAGREE, detail))
            yield row
        notes = annotation_notes(type(self), self.title, point_names.added_to(Declarations()))
        said = (("Class names", f"the choices of {question!r}"),) if question else ()
        yield replace(notes, inferred=notes.inferred + said)

    def _tasks(self, options: BuildOptions) -> list[Task]:
        tasks = []
        with parsing(self.root, self.name):
            for number, entry in json_entries(self.root, self.name):
                with in_entry(number, "Label Studio"):
                    tasks.append(read_task(entry, options.path_column))
        return tasks

    def _by_image(self, tasks: list[Task], finder: ImageFinder, options: BuildOptions) -> dict[str, list[_Opinion]]:
        """An image may be in several entries: JSON-MIN has one for each annotator, and JSON can repeat a task."""
        keys = self._keys_of_tags(tasks, options)
        strips_prefix = self._lacks_upload_prefix(tasks, finder)
        opinions = defaultdict[str, list[_Opinion]](list)
        for task in tasks:
            has_one = len(task.images) == 1
            for key in task.images if has_one else sorted(task.images.keys() & keys.values()):
                for item, name in enumerate(task.images[key]):
                    own = opinions[_UPLOAD_PREFIX.sub("", name) if strips_prefix else name]
                    for marks, is_ground_truth in task.annotations:
                        here = [each for each in marks if each.item == item and (has_one or keys[each.tag] == key)]
                        own.append(_Opinion(here, is_ground_truth))
        return opinions

    def _keys_of_tags(self, tasks: list[Task], options: BuildOptions) -> dict[str, str]:
        """Which of a task's several images each tag shows. The export leaves that to their names."""
        several = [task for task in tasks if len(task.images) > 1]
        keys = sorted({key for task in several for key in task.images})
        tags = {each.tag for task in several for annotation in task.annotations for each in annotation.marks}
        if options.path_column in keys:
            return {tag: key_named_as(tag, keys) or str(options.path_column) for tag in tags}
        if not tags:
            return dict(zip(keys, keys, strict=True))
        found = {tag: key_named_as(tag, keys) for tag in tags}
        if "image" in keys and list(found.values()) == [""]:  # the others are thumbnails or the like
            return dict.fromkeys(tags, "image")
        if unknown := sorted(tag for tag in tags if not found[tag]):
            free = [key for key in keys if key not in found.values()] or keys
            raise UsageError(
                f"The tasks in {self.root.path(self.name)} have the images {some_of(map(repr, keys), len(keys))}, and "
                f"nothing says which of them {some_of(map(repr, unknown), len(unknown))} annotates. If it is several, "
                "give each Image tag the name of its value, and export as JSON.",
                *(Candidate(path_column=key) for key in free),
            )
        return found

    def _lacks_upload_prefix(self, tasks: list[Task], finder: ImageFinder) -> bool:
        """An upload gets a prefix, which the user's own copy of the file does not have."""
        names = (name for task in tasks for names in task.images.values() for name in names)
        for name in islice(filter(_UPLOAD_PREFIX.search, names), _MOST_PROBES):
            if finder.has(name, self.split):
                return False
            if finder.has(_UPLOAD_PREFIX.sub("", name), self.split):
                return True
        return False

    def _question(self, marks: list[Marks], options: BuildOptions) -> str:
        """The control whose choices are the labels. Empty where regions are read."""
        questions = sorted({question for each in marks for question in each.choices})
        given = options.label_column[0] if options.label_column else ""
        if options.targets or not questions:
            return ""
        if given in questions and len(options.label_column or ()) == 1:
            return given
        if not given and any(each.has_regions for each in marks):
            return ""
        if given or len(questions) > 1:
            raise UsageError(
                f"The tasks in {self.root.path(self.name)} answer {some_of(map(repr, questions), len(questions), 20)}, "
                "and one of these has to be the class.",
                *(Candidate(label_column=question) for question in questions),
            )
        return questions[0]

    def _objects(self, marks: list[Marks], options: BuildOptions, has_points_alone: bool) -> Objects:
        drawn = [each for each in marks if each.shapes]
        shapes = tuple(shape for each in drawn for shape in each.shapes)
        if len(drawn) > 1:
            shapes = tuple(replace(shape, place=place) for place, shape in enumerate(shapes, 1))
        if has_points_alone or "keypoints" in options.targets:
            shapes = with_points(shapes, drawn[0].groups if len(drawn) == 1 else {}, has_points_alone)
        return Objects(
            shapes,
            f"region {{}} of its task in {self.title}",
            next((each.size for each in drawn if each.size), None),
            is_upright=True,
            implies=POINT_TARGETS if has_points_alone else (),
        )


def _answer(marks: list[Marks], question: str) -> Choices:
    return next((each.choices[question] for each in marks if question in each.choices), Choices(()))


def _agree(one: Value, other: Value) -> bool:
    """The order in which regions were drawn is no difference."""
    if not (isinstance(one, Objects) and isinstance(other, Objects)):
        return one == other
    first, second = (Counter(replace(shape, place=0) for shape in each.shapes) for each in (one, other))
    return first == second
