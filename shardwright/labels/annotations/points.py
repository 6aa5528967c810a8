"""Points that were drawn by themselves, and the objects whose keypoints they are."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from shardwright.core.rejects import Reason
from shardwright.core.values import Declarations
from shardwright.features.shapes import UNNAMED, MarkedPoints, Shape, box_around, in_natural_order, is_inside
from shardwright.labels.annotations.shapes import box_of_points

POINT_TARGETS = ("boxes", "keypoints")  # the default where points are all there is
_Marked = dict[str, tuple[float, ...]]  # x, y and visibility, by the point's name


def loose_points(name: str, place: int, coordinates: Sequence[float], visibility: int = 2) -> Shape:
    """One point or several. They are dropped, unless `with_points` finds their object."""
    pairs = zip(coordinates[::2], coordinates[1::2], strict=True)
    points = tuple(value for x, y in pairs for value in (x, y, visibility))
    return Shape(name, place, box_around(coordinates), points=points, fault=(Reason.OTHER_SHAPE, "point"))


def is_loose(shape: Shape) -> bool:
    return bool(shape.fault and shape.points)


def are_points_alone(shapes: Iterable[Shape]) -> bool:
    """Whether a file with these shapes has points, and no objects."""
    has_points = False
    for shape in shapes:
        if not shape.fault:
            return False
        has_points = has_points or is_loose(shape)
    return has_points


def with_points(shapes: Sequence[Shape], groups: Mapping[int, object], are_alone: bool = False) -> tuple[Shape, ...]:
    """A point belongs to the object of its group, or without a group to the one object that it lies in.

    `groups` are by the shapes' places. Points `are_alone` in a file that has no objects: each group then makes one.
    """
    found = {shape.place: shape for shape in shapes}
    objects = [shape for shape in shapes if not shape.fault]
    without_object = defaultdict[object, list[Shape]](list)
    for loose in filter(is_loose, shapes):
        owners = _owners(loose, objects, groups)
        if len(owners) == 1:
            _add_to(owners[0].place, loose, found)
        elif not owners and len(loose.points) > 3:
            found[loose.place] = _marked(replace(loose, fault=None), _named(loose, loose.name))
        elif are_alone:
            without_object[groups.get(loose.place)].append(loose)
        else:
            detail = f"the point fits {len(owners)} objects; put it in one group with its object"
            found[loose.place] = _unplaced(loose, detail)
    for together in without_object.values():
        _make_object(together, found)
    return tuple(found.values())


class PointNames:
    """Gathers the points that each class has anywhere in a file, so that all its objects list the same."""

    def __init__(self) -> None:
        self._by_class = defaultdict[str, set[str]](set)
        self._fewest = 0

    def add(self, shapes: Iterable[Shape]) -> None:
        for shape in shapes:
            if shape.skeleton and shape.skeleton.is_partial:
                self._by_class[shape.name].update(shape.skeleton.names)
            elif shape.points and shape.fault and shape.fault[0] is Reason.BAD_ANNOTATION:
                self._fewest = 1  # so that the build says why it is dropped, and not that there are no points

    def added_to(self, declared: Declarations) -> Declarations:
        names = tuple((name, in_natural_order(own)) for name, own in sorted(self._by_class.items()))
        most = max([declared.keypoints, self._fewest, *(len(own) for _, own in names)])
        return replace(declared, keypoints=most, point_names=declared.point_names + names)


def _unplaced(loose: Shape, detail: str) -> Shape:
    return replace(loose, fault=(Reason.BAD_ANNOTATION, detail[:200]))


def _owners(loose: Shape, objects: list[Shape], groups: Mapping[int, object]) -> list[Shape]:
    if (group := groups.get(loose.place)) is None:
        return [each for each in objects if is_inside(loose.box, each.box)]
    return [each for each in objects if groups.get(each.place) == group]


def _add_to(place: int, loose: Shape, found: dict[int, Shape]) -> None:
    owner = found[place]
    own = _by_name(owner.skeleton.names, owner.points) if owner.skeleton else {}
    more = _named(loose, owner.name)
    if twice := own.keys() & more.keys():
        found[loose.place] = _unplaced(loose, f"its object has a point {min(twice)!r} already")
        return
    found[place] = _marked(owner, own | more)
    del found[loose.place]


def _make_object(together: list[Shape], found: dict[int, Shape]) -> None:
    points = {each.name: each.points for each in together}
    if len(points) < len(together):
        detail = "the image has points of several objects; draw a box around those of each"
        found.update({each.place: _unplaced(each, detail) for each in together})
        return
    first, *others = together
    made = _marked(Shape(UNNAMED, first.place), points)
    found[first.place] = replace(made, box=box_of_points(made.points))
    for each in others:
        del found[each.place]


def _named(loose: Shape, owner: str) -> _Marked:
    """Several points with one label are numbered in the order in which they were drawn."""
    count = len(loose.points) // 3
    if count == 1:
        return {loose.name: loose.points}
    prefix = "" if loose.name == owner else f"{loose.name}_"
    return _by_name([f"{prefix}{number}" for number in range(1, count + 1)], loose.points)


def _by_name(names: Sequence[str], points: tuple[float, ...]) -> _Marked:
    return {name: points[3 * at : 3 * at + 3] for at, name in enumerate(names)}


def _marked(shape: Shape, points: _Marked) -> Shape:
    values = tuple(value for point in points.values() for value in point)
    return replace(shape, points=values, skeleton=MarkedPoints(tuple(points), ()))
