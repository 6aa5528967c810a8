"""Which columns of a row hold further images, a mask or objects, in a label file and beside images alike."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from shardwright.core.errors import Candidate
from shardwright.core.rejects import Reason, Reject
from shardwright.core.vocabulary import is_mask_column
from shardwright.features.mask_files import read_mask, values_in
from shardwright.options.build import BuildOptions
from shardwright.tables.columns import is_caption_name, is_label_name
from shardwright.tables.objects import ObjectColumns
from shardwright.tables.table import TableError, excerpt

_MOST_CLASSES_IN_A_MASK = 64
_TAKEN_NAMES = ("image", "label", "group", "objects", "segmentation", "captions")


class RowLayout(NamedTuple):
    pairs: tuple[str, ...] = ()
    mask: str = ""
    objects: ObjectColumns | None = None

    @property
    def is_annotated(self) -> bool:
        return bool(self.mask or self.objects)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.pairs, *filter(None, [self.mask]), *(self.objects.columns if self.objects else ()))

    def remaining(self, options: BuildOptions) -> BuildOptions:
        """For the other columns. Where --label-column has named the annotations, it has done its work."""
        is_used = self.is_annotated and not options.named_targets and {*options.label_names} <= {*self.columns}
        return options.changed(label_column=None) if is_used else options

    def needs_no_label(self, names: Collection[str], declared: Collection[str], options: BuildOptions) -> bool:
        """Beside annotations or a second image, another column is a label only if something says so."""
        if self.remaining(options).label_column:
            return False
        is_offered = any(is_label_name(name) or is_caption_name(name) or name in declared for name in names)
        return self.is_annotated or (bool(self.pairs) and not (is_offered or options.targets or options.label_type))


def pair_name(column: str) -> str:
    """Its key in the records. A few names belong to other features."""
    return f"{column}_image" if column in _TAKEN_NAMES else column


def may_be_mask(name: str, options: BuildOptions) -> bool:
    return is_mask_column(name) or "segmentation" in options.targets or name in options.label_names


def may_be_read(name: str, options: BuildOptions) -> bool:
    """Whether a further column of images can have a part in the dataset."""
    return not options.image_column or name in options.image_columns or may_be_mask(name, options)


def find_layout(
    image: str,
    further: Sequence[str],
    objects: Sequence[ObjectColumns],
    labels: Sequence[str],
    options: BuildOptions,
    first_of: Callable[[str], bytes | None],
) -> RowLayout:
    """`further` are the other columns of images, and `labels` the columns that may be the label. Raises TableError.

    `first_of` gives the first file in a column.
    """
    pairs, masks, objects = _candidates(further, objects, options)
    labels = [name for name in labels if not any(name in each.columns for each in objects)]
    if options.asks_for_annotations and options.targets:
        if masks and options.targets == ("segmentation",):
            objects = ()
        return _layout_of(pairs, masks if "segmentation" in options.targets else (), objects)
    if set(masks).intersection(_named(options)):
        return _layout_of(pairs, masks, ())
    if any(each.name in _named(options) for each in objects):
        return _layout_of(pairs, (), objects)
    if options.label_column or options.targets or options.labels_from == "none" or (options.image_column and labels):
        return RowLayout(pairs)
    _check_one_reading(masks, objects, labels)
    if len(masks) == 1 and not _looks_like_a_mask(first_of(masks[0]), options):
        both = ",".join([image, *pairs, masks[0]])
        raise TableError(
            f"its column {excerpt(masks[0])} is named as masks are, but its first image has the many values of a "
            "picture",
            Candidate(image_column=both),
            Candidate("if they are masks", targets="segmentation"),
        )
    return _layout_of(pairs, masks, objects)


def _named(options: BuildOptions) -> Sequence[str]:
    """The columns that --label-column may mean as masks or objects."""
    return () if options.named_targets else options.label_names


def _candidates(
    further: Sequence[str], objects: Sequence[ObjectColumns], options: BuildOptions
) -> tuple[tuple[str, ...], Sequence[str], Sequence[ObjectColumns]]:
    """For the pairs, the masks and the objects. Those that the user named come before those that are named so."""
    given, named = options.image_columns[1:], _named(options)
    spare = [name for name in further if name not in given]
    masks = [name for name in spare if name in named] or list(filter(is_mask_column, spare))
    usual = [each for each in objects if each.name == "objects"]
    objects = [each for each in objects if each.name in named] or usual or objects
    if "segmentation" in options.targets and not (masks or objects):
        masks = spare
    return tuple(given if options.image_columns else [name for name in spare if name not in masks]), masks, objects


def _layout_of(pairs: tuple[str, ...], masks: Sequence[str], objects: Sequence[ObjectColumns]) -> RowLayout:
    """Raises TableError unless there is at most one of each."""
    for what, names in (("masks", masks), ("objects", [each.name for each in objects])):
        if len(names) > 1:
            raise TableError(
                f"it has {len(names)} columns that may be the {what}", *(Candidate(label_column=name) for name in names)
            )
    return RowLayout(pairs, "".join(masks), next(iter(objects), None))


def _check_one_reading(masks: Sequence[str], objects: Sequence[ObjectColumns], labels: Sequence[str]) -> None:
    readings = [(f"the masks in {excerpt(name)}", "segmentation") for name in masks[:1]]
    readings += [(f"the objects in {excerpt(each.name)}", "boxes") for each in objects[:1]]
    if not readings or len(readings) + len(labels) < 2:
        return
    held = [what for what, _ in readings] + [f"the labels in {excerpt(name)}" for name in labels[:1]]
    ways = [Candidate(targets=target) for _, target in readings] + [Candidate(label_column=name) for name in labels[:1]]
    targets = ",".join(sorted(target for _, target in readings))
    together = Candidate(targets=targets, label_column=f"{labels[0]}:class" if labels else None)
    raise TableError(f"it has more than one target: {' and '.join(held)}", *ways, together)


def _looks_like_a_mask(data: bytes | None, options: BuildOptions) -> bool:
    """A file that is missing or damaged says nothing against it, and rejects its row."""
    try:
        return not data or len(values_in(read_mask(data, (), options.max_pixels))) <= _MOST_CLASSES_IN_A_MASK
    except Reject as reject:
        return reject.reason is not Reason.UNSUPPORTED
