"""Which column has which role. Label files and files that hold their images in rows are resolved alike."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from shardwright.core.dicom_tags import is_dicom_keyword
from shardwright.core.errors import Candidate
from shardwright.core.names import number
from shardwright.core.values import LABEL, NamedTarget
from shardwright.core.vocabulary import plain_name
from shardwright.options.labels import LabelOptions
from shardwright.tables.columns import (
    AS_CAPTIONS,
    AS_TAGS,
    IMAGES_ALONE,
    ColumnFinder,
    holds_codes,
    is_label_name,
    sentences_in,
)
from shardwright.tables.table import Cell, TableError, excerpt

_NO_LABEL = re.compile(r"notes?|remarks?|comments?|url|link|date|time|timestamp|license|md5|sha[0-9]*", re.IGNORECASE)

# How the cells of `Roles.labels` make one label.
#   cell      It is the one cell, or one-hot columns. Without any column, the dataset has no labels.
#   tags      Each cell is a tag.
#   words     The cells are its words.
#   vector    Each cell is one of its numbers.
#   captions  Each cell is a caption.
#   blank     These images lack the label that others have, as a test set's do.
#   absent    The table says nothing of it.
LabelForm = Literal["cell", "tags", "words", "vector", "captions", "blank", "absent"]


@dataclass(frozen=True)
class Roles:
    """Positions in a row."""

    path: int | None  # None where the rows hold the images themselves
    split: int | None
    fields: Mapping[str, int | None]  # by name. One that the table lacks is empty in each row.
    labels: tuple[int, ...] = ()
    form: LabelForm = "absent"
    is_open_ended: bool = False  # cells past the last column belong to the label too
    label_as: NamedTarget | None = None  # beside annotations, the plain label is a target with a name too
    targets: tuple[tuple[int, NamedTarget], ...] = ()  # columns that are each a target of their own

    @property
    def named_targets(self) -> tuple[NamedTarget, ...]:
        return (*filter(None, [self.label_as]), *(each for _, each in self.targets))

    @property
    def learned(self) -> tuple[int, ...]:
        """The columns of the label and of all other targets."""
        return (*self.labels, *(at for at, _ in self.targets))

    @property
    def used(self) -> list[int]:
        return [at for at in (self.path, self.split, *self.learned, *self.fields.values()) if at is not None]


@dataclass(frozen=True)
class TableFacts:
    """What is known of a table beside its cells."""

    holds_images: bool = False  # so no column names them
    delimiter: str = ""
    taken: Collection[str] = ()  # columns that are no label, such as those of further images and annotations
    declared: Mapping[str, Mapping[int, str]] = field(default_factory=dict)  # labels by its own word, with classes
    own_targets: Sequence[NamedTarget] = ()  # unless --label-column names others
    has_label_elsewhere: bool = False  # in annotations or in the paths
    needs_no_label: bool = False  # so only --label-column names one
    may_lack_labels: bool = False  # as a test set may
    lacks_labels: bool = False
    training_labels: Sequence[str] = ()  # the label columns of the training split's table, where this is another's
    has_more_in_training: Callable[[], bool] = bool  # whether that table has columns that this one lacks
    may_lack_fields: bool = False  # since another table, or annotations, may have them


def find_roles(finder: ColumnFinder, sample: Sequence[list[Cell]], options: LabelOptions, facts: TableFacts) -> Roles:
    """Raises TableError where the columns have two readings."""
    is_blank = facts.lacks_labels or _lacks_the_training_labels(finder, options, facts)
    labels = [] if is_blank else [finder.named(name, "--label-column") for name in options.plain_label_names]
    targets = () if is_blank else _named_targets(finder, options, facts)
    named = [*labels, *(at for at, _ in targets)]
    fields = find_fields(finder, options, facts.may_lack_fields or is_blank)
    free = [at for at, name in enumerate(finder.names) if at not in named and name not in facts.taken]
    path = _path(finder, free, options, facts)
    split = finder.split([at for at in free if at != path] + named[:1])
    roles = Roles(path, None if split in named else split, fields, targets=targets)
    if is_blank:
        return roles if facts.has_label_elsewhere else replace(roles, form="blank")
    free = [at for at in free if at not in roles.used]
    roles = _with_label(_Search(finder, sample, options, facts, roles, free), labels)
    if not facts.has_label_elsewhere:
        return roles
    if not roles.labels:
        return replace(roles, form="absent")
    return replace(roles, label_as=NamedTarget(LABEL, options.label_type or ""))


def _lacks_the_training_labels(finder: ColumnFinder, options: LabelOptions, facts: TableFacts) -> bool:
    if facts.training_labels:
        has_own = (finder.is_numbered and len(finder.names) > 1) or any(map(is_label_name, finder.names))
        return not (has_own or any(map(finder.has, facts.training_labels)))
    wanted = options.label_names or [each.name for each in facts.own_targets]
    return facts.may_lack_labels and bool(wanted) and not any(finder.has(name) or name.isdigit() for name in wanted)


def _named_targets(
    finder: ColumnFinder, options: LabelOptions, facts: TableFacts
) -> tuple[tuple[int, NamedTarget], ...]:
    """One that is given by its position still goes by its column's name."""
    found = []
    for each in options.named_targets if options.label_column else facts.own_targets:
        at = finder.named(each.name, "--label-column")
        found.append((at, NamedTarget(finder.names[at] if each.name.isdigit() else each.name, each.type)))
    return tuple(found)


def find_fields(finder: ColumnFinder, options: LabelOptions, may_lack: bool) -> dict[str, int | None]:
    """As `Roles.fields`."""
    fields: dict[str, int | None] = {}
    for name, flag in options.field_flags.items():
        if name not in finder.names and is_dicom_keyword(name):
            # The tag PatientID and a column patientId are two things, so each keeps its own name.
            fields[name] = None
            fields |= {own: at for at, own in enumerate(finder.names) if plain_name(own) == plain_name(name)}
        elif finder.has(name) or name.isdigit() or not may_lack:
            fields[name] = finder.named(name, flag)
        elif name != options.group_column:  # an image without a group is another thing than one that is alone
            fields[name] = None
    return fields


def _path(finder: ColumnFinder, free: list[int], options: LabelOptions, facts: TableFacts) -> int | None:
    if facts.holds_images:
        return None
    return finder.named(options.path_column, "--path-column") if options.path_column else finder.path(free)


@dataclass(frozen=True)
class _Search:
    """For the label, once the other roles are taken."""

    finder: ColumnFinder
    sample: Sequence[list[Cell]]
    options: LabelOptions
    facts: TableFacts
    roles: Roles
    free: list[int]

    def found(self, labels: Sequence[int], form: LabelForm, is_open_ended: bool = False) -> Roles:
        return replace(self.roles, labels=tuple(labels), form=form, is_open_ended=is_open_ended)

    @property
    def kept(self) -> list[int]:
        return [at for name in self.options.keep_columns if (at := self.roles.fields.get(name)) is not None]

    @property
    def longer_rows(self) -> int:
        """With more cells than there are columns."""
        return sum(any(cells[len(self.finder.names) :]) for cells in self.sample)

    @property
    def is_ragged(self) -> bool:
        """A few longer rows are slips."""
        return self.longer_rows > len(self.sample) // 10

    @property
    def called_labels(self) -> list[int]:
        """By the file's own word, or by their names."""
        stated = [at for at in (*self.free, *self.kept) if self.finder.names[at] in self.facts.declared]
        return self.finder.labels_by_name(stated) or stated or self.finder.labels_by_name([*self.free, *self.kept])


def _with_label(search: _Search, named: list[int]) -> Roles:
    """`named` are the columns without a type in --label-column."""
    finder, options, facts = search.finder, search.options, search.facts
    if options.wants_only_captions and not facts.has_label_elsewhere:
        return search.found(named, "captions") if named else _with_captions(search)
    if search.roles.targets:
        return search.roles
    if len(named) > 1 and options.label_type == "float":
        return search.found(named, "vector")
    if named:
        if options.label_type != "multi":
            finder.check_one_hot(named)
        return _with_columns(search, named)
    return search.found((), "cell") if facts.needs_no_label else _with_unnamed_label(search)


def _with_captions(search: _Search) -> Roles:
    finder, facts = search.finder, search.facts
    if facts.holds_images and not finder.likely_captions(search.free):  # a label file would be about nothing else
        if facts.may_lack_labels:
            return search.found((), "blank")
        raise finder.unclear(
            "it has no captions",
            *finder.naming("label_column", finder.candidates(search.free)),
            Candidate(targets=None),
        )
    return search.found(finder.captions(search.free), "captions")


def _with_unnamed_label(search: _Search) -> Roles:
    finder, options, facts = search.finder, search.options, search.facts
    if not (called := search.called_labels):
        if facts.has_more_in_training():  # the label is likelier to be among those
            return search.found((), "blank")
        # Tools that store images in rows put a caption beside each, where a label file is made for its labels.
        if facts.holds_images and finder.likely_captions(search.free):
            form: LabelForm = "cell" if options.label_type or options.classes else "captions"
            return search.found(finder.captions(search.free), form)
    elif finder.names[called[0]] in facts.declared:
        if len(called) > 1:
            raise finder.unclear("it is not clear which column holds the label", *finder.naming("label_column", called))
        return _with_columns(search, called)
    if finder.is_numbered and (roles := _without_header(search)):
        return roles
    tags = finder.numbered_tags(search.free)
    if options.label_type == "multi":
        labels = tags or finder.labels(search.free, search.kept)
    else:
        labels = finder.labels(search.free, search.kept, *([AS_TAGS] if finder.is_numbered or tags else []))
    if labels:
        return _with_columns(search, labels)
    if facts.may_lack_labels:
        return search.found((), "blank")
    if any(at is not None for at in search.roles.fields.values()):  # then those are what the table is for
        return search.found((), "cell")
    if facts.holds_images:
        raise finder.unclear("it has no labels", *finder.as_texts(finder.nested), IMAGES_ALONE)
    raise finder.unclear(
        "it has no label column", Candidate("if the folders are the classes", labels_from="folder"), IMAGES_ALONE
    )


def _with_columns(search: _Search, labels: list[int]) -> Roles:
    """Under --label-type multi, they are one-hot columns, a tag each, or one cell of tags."""
    finder, roles = search.finder, search.roles
    is_one_hot = len(labels) > 1 and any(finder.is_binary([at]) for at in labels if finder.values[at])
    if search.options.label_type != "multi" or is_one_hot:
        return search.found(labels, "cell")
    # Beside any other column, a surplus cell could as well come from a comma in that one.
    width = len(finder.names)
    is_open_ended = width - 1 in labels and {roles.path, roles.split, *labels} >= set(range(width))
    are_tags = len(labels) > 1 or (is_open_ended and search.is_ragged)
    return search.found(labels, "tags" if are_tags else "cell", is_open_ended)


def _without_header(search: _Search) -> Roles | None:
    """How the cells after the name make one label. None leaves it to the columns."""
    finder, label_type, path = search.finder, search.options.label_type, search.roles.path
    after = [at for at in search.free if path is None or at > path]
    are_numbers = set(map(finder.is_numeric, after))
    is_one_hot = len(after) > 1 and not search.longer_rows and finder.is_binary(after)
    is_spaced = search.facts.delimiter == " " and after == search.free
    if is_spaced and (len(after) > 1 or search.longer_rows):
        if label_type == "multi":
            return None if is_one_hot else search.found(after, "words", is_open_ended=True)
        if label_type == "class" and False in are_numbers:
            return search.found(after, "words", is_open_ended=True)
        as_name = [Candidate("if they are one name", label_type="class")] if False in are_numbers else []
        columns = finder.naming("label_column", after)
        problem = "several values follow each name, and it is not clear which is the label"
        raise finder.unclear(problem, *columns[:2], *as_name, AS_TAGS, *columns[2:])
    if label_type == "multi":
        are_alike = len(finder.candidates(after)) > 1 and len(are_numbers) == 1
        are_tags = not is_one_hot and (search.is_ragged or are_alike)
        return search.found(after, "tags", is_open_ended=True) if are_tags else None
    if search.is_ragged and search.longer_rows > 1:
        raise TableError(
            "its rows are of unequal length", Candidate("if each cell after the name is a tag", label_type="multi")
        )
    return None


def check_label(finder: ColumnFinder, roles: Roles, options: LabelOptions, facts: TableFacts) -> None:
    """Raises TableError where the one column of labels may be something else."""
    if len(roles.labels) != 1 or roles.form != "cell" or options.label_type or options.classes:
        return
    title, cells = finder.names[roles.labels[0]], finder.values[roles.labels[0]]
    if facts.declared.get(title):
        return
    if sentences := sentences_in(title, cells):
        raise TableError(
            f"its column {excerpt(title)} holds sentences, such as {excerpt(sentences[0])}",
            AS_CAPTIONS,
            *finder.as_texts(roles.labels),
            Candidate("if each is a class", label_type="class"),
            AS_TAGS,
        )
    if holds_codes(title, cells):
        example = excerpt(min(map(str, cells)))
        raise TableError(
            f"its column {excerpt(title)} holds digits with zeros in front, such as {example}, which may be text or "
            "classes",
            Candidate("if they are text", label_column=f"{title}:text"),
            Candidate("if each is a class", label_type="class"),
        )
    if not options.label_column and title not in facts.declared and _NO_LABEL.fullmatch(title):
        raise TableError(
            f"its only other column is {excerpt(title)}, which does not sound like a label",
            Candidate("if it is one", label_column=title),
            Candidate("if the folders are the classes", labels_from="folder"),
        )
    if facts.delimiter == " " and len(finder.names) == 2 and _could_be_columns(cells):
        raise TableError(
            f"what follows the name, as in {excerpt(str(cells[0]))}, may be one class or several columns",
            Candidate("if it is one class", label_type="class"),
            *(Candidate(label_column=str(at + 2)) for at in range(len(str(cells[0]).split()))),
        )


def _could_be_columns(labels: list[Cell]) -> bool:
    rows = [str(label).split() for label in labels]
    if len(set(map(len, rows))) != 1 or len(rows[0]) < 2:
        return False
    return any(all(number(word) is not None for word in column) for column in zip(*rows, strict=True))
