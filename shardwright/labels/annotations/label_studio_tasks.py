"""One entry of Label Studio's JSON or JSON-MIN: a task's images, and what each annotation marks on them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from msgspec import Struct

from shardwright.core.geometry import Size
from shardwright.features.shapes import Shape
from shardwright.labels.annotations.choices import Choices
from shardwright.labels.annotations.label_studio_regions import Region, choices_of, is_drawn, labels_of, shape_of
from shardwright.labels.annotations.points import is_loose
from shardwright.labels.annotations.shapes import size_from
from shardwright.labels.search_area import is_image

_OUTLINE_KEYS = ("x", "y", "width", "height", "rotation", "radiusX", "radiusY", "points", "rle")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_AFTER_THE_RESULTS = ("annotator", "annotation_id")


class Marks(Struct, frozen=True):
    """What one annotation says of one image."""

    tag: str  # its name in the labelling interface, which need not be its key in the task's data
    item: int  # its position, where the task has a list of images
    shapes: tuple[Shape, ...] = ()
    groups: dict[int, object] = {}  # by the shapes' places: an object's id, and for a keypoint that of its object
    size: Size | None = None
    choices: dict[str, Choices] = {}  # by the name of the question
    has_regions: bool = False


class Annotation(NamedTuple):
    marks: list[Marks]
    is_ground_truth: bool = False


class Task(NamedTuple):
    images: dict[str, list[str]]  # by their key in its data
    annotations: list[Annotation]


def read_task(entry: dict[str, Any], image_key: str | None) -> Task:
    """`image_key` is the user's choice among several images. Raises KeyError and the like for a malformed entry."""
    if not isinstance(entry.get("data"), dict):
        images = _images_in(entry)
        return Task(images, _of_json_min(entry, images, image_key))
    annotations = entry.get("annotations") or entry.get("completions") or ()
    done = [each for each in annotations if not (each.get("was_cancelled") or each.get("skipped"))]
    return Task(_images_in(entry["data"]), list(map(_of_json, done)))


def key_named_as(tag: str, keys: Collection[str]) -> str:
    """The tag img-left shows image_left, and not image_right. Empty if the names do not tell."""
    if tag in keys:
        return tag
    words = {key: _words(key) for key in keys}
    if alike := [key for key in keys if words[key] == _words(tag)]:
        return alike[0]
    shared = set.intersection(*words.values())
    fitting = [key for key in keys if words[key] - shared and words[key] - shared <= _words(tag)]
    return fitting[0] if len(fitting) == 1 else ""


def _words(name: str) -> set[str]:
    return {word.lower().replace("img", "image") for word in _WORD.findall(name)}


def _images_in(data: dict[str, Any]) -> dict[str, list[str]]:
    images = {}
    for key, value in data.items():
        urls = value if isinstance(value, list) else [value]
        if urls and all(isinstance(url, str) and (key == "image" or is_image(_path_of(url))) for url in urls):
            images[key] = [url if url.startswith(("s3:", "gs:")) else _path_of(url) for url in urls]
    if not images:
        raise KeyError("image")
    return images


def _path_of(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:  # the data may hold any text
        return url
    return parse_qs(parts.query).get("d", [unquote(parts.path)])[0]  # as /data/local-files/?d=a.jpg


def _of_json(annotation: dict[str, Any]) -> Annotation:
    """A region's outline, its class and its other fields may be several results with one id."""
    results = annotation["result"]
    by_image = defaultdict[tuple[str, int], dict[object, Region]](dict)
    links: dict[object, object] = {}
    for number, result in enumerate(results):
        if "value" in result:
            regions, id = by_image[result.get("to_name", ""), result.get("item_index") or 0], result.get("id") or number
            regions[id] = _joined(regions.get(id, {}), result | result["value"])
        elif "from_id" in result:  # a relation
            links |= {result["from_id"]: result["to_id"], result["to_id"]: result["from_id"]}
    marks = [_marks(tag, item, list(regions.values()), links) for (tag, item), regions in by_image.items()]
    return Annotation(marks, bool(annotation.get("ground_truth")))


def _of_json_min(entry: dict[str, Any], images: dict[str, list[str]], image_key: str | None) -> list[Annotation]:
    """It has an entry for each annotation, and a field for each control. Results have no ids, and name no image."""
    controls = {key: regions for key, value in entry.items() if (regions := _regions_in(value))}
    if not controls:
        answers = [Marks(key, 0, choices={key: answer}) for key, answer in _answers(entry)]
        return [Annotation(answers)] if entry.get("annotation_id") else []
    if any(len(names) > 1 for names in images.values()):
        raise ValueError("its tasks have lists of images, and only the format JSON says which of them a region is on")
    by_tag = defaultdict[str, list[list[Region]]](list)
    for key, regions in controls.items():
        by_tag[key_named_as(key, images) or image_key or (key if len(images) > 1 else "")].append(regions)
    marks = [_marks(tag, 0, _joined_by_outline(own), {}) for tag, own in by_tag.items()]
    marks += [Marks(marks[0].tag, 0, choices={key: answer}) for key, answer in _answers(entry)]
    return [Annotation(marks)]


def _regions_in(value: object) -> list[Region]:
    items = value if isinstance(value, list) else ()
    return [each for each in items if isinstance(each, dict) and "original_width" in each]


def _answers(entry: dict[str, Any]) -> Iterator[tuple[str, Choices]]:
    """JSON-MIN has the task's data, its id, the results, and then who made them."""
    after_id = list(dropwhile(lambda key: key != "id", entry))[1:]
    for key in takewhile(lambda key: key not in _AFTER_THE_RESULTS, after_id):
        value = entry[key]
        if isinstance(value, str) and not is_image(_path_of(value)):
            yield key, Choices.of([value])
            continue
        items = value if isinstance(value, list) else [value]
        if names := [name for each in items if isinstance(each, dict) for name in choices_of(each)]:
            yield key, Choices.of(names)


def _joined_by_outline(controls: list[list[Region]]) -> list[Region]:
    """One control may draw a region and another label it, and then both list it."""
    joined: dict[tuple[str, int], Region] = {}
    for regions in controls:
        seen = Counter[str]()
        for region in regions:
            outline = repr([region.get(key) for key in _OUTLINE_KEYS])
            seen[outline] += 1
            joined[outline, seen[outline]] = _joined(joined.get((outline, seen[outline]), {}), region)
    return list(joined.values())


def _joined(region: Region, more: Region) -> Region:
    lists = labels_of(region) | {"choices": region.get("choices", [])}
    return region | more | {key: [*names, *more.get(key, ())] for key, names in lists.items()}


def _marks(tag: str, item: int, regions: list[Region], links: dict[object, object]) -> Marks:
    sizes = (size_from(each.get("original_width"), each.get("original_height")) for each in regions)
    size = next(filter(None, sizes), None)
    shapes = tuple(shape_of(region, size, place) for place, region in enumerate(regions, 1))
    groups = {shape.place: region.get("id") for shape, region in zip(shapes, regions, strict=True) if not shape.fault}
    ids = set(groups.values())
    for shape, region in zip(shapes, regions, strict=True):
        if is_loose(shape) and (owner := region.get("parentID") or links.get(region.get("id"))) in ids:
            groups[shape.place] = owner
    choices = {
        str(region.get("from_name")): Choices.of(choices_of(region))
        for region in regions
        if not is_drawn(region) and choices_of(region)
    }
    return Marks(tag, item, shapes, groups, size, choices, any(map(is_drawn, regions)))
