"""ToExamples: a Picture's record, with the schema that `build` would give it."""

import numbers
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection, TaggedOutput
from msgspec.structs import replace

from shardwright.converting.examples import SplitRecord
from shardwright.converting.picture_counts import RecordNote, Refusal
from shardwright.converting.steps import MakeExample
from shardwright.core.fields import INT, Field, list_of
from shardwright.core.names import LIST_OF
from shardwright.core.values import LABEL, NamedTarget, Value
from shardwright.features.columns import COLUMN_PREFIX, Column, Scalar
from shardwright.features.labels import Vector
from shardwright.features.schema import IMAGE, Features, plan_features
from shardwright.features.variant import VariantFeature
from shardwright.options.build import BuildOptions
from shardwright.transforms.base import Step, Transform, call
from shardwright.transforms.images import encoded
from shardwright.transforms.origin import Origin
from shardwright.transforms.picture import (
    Picture,
    as_loaded,
    checked_picture,
    columns_in,
    encoded_labels,
    label_kind_of,
    state_of,
)
from shardwright.transforms.upstream import Trail, with_trail

_VARIANT = VariantFeature.kind


class _Form(NamedTuple):
    """All that decides a picture's schema. The user's steps may have changed its label, its columns and its group."""

    origin: Origin
    label: type[Value]
    label_length: int  # of a vector
    is_of_unlabelled_split: bool
    has_group: bool
    columns: tuple[tuple[str, str], ...]  # names and types. The type is empty where it is the origin's.

    @property
    def is_unlabelled(self) -> bool:
        return self.is_of_unlabelled_split and self.label is Value


def _type_of(value: object) -> str:
    if isinstance(value, tuple | list):
        return LIST_OF + _type_of(value[0] if value else 0)
    if isinstance(value, numbers.Integral):
        return "int64"
    return "bytes" if isinstance(value, str | bytes) else "float"


def _form_of(picture: Picture) -> _Form:
    state, kind = state_of(picture), label_kind_of(picture)
    found, now, columns = columns_in(state.loaded.sample), dict(picture.columns), {}
    for key in (each.key for each in state.origin.features.columns):
        # Only some inputs may have a column, and an unlabelled split none.
        if key in now or not (key in found or state.is_unlabelled):
            columns[key] = ""
    for key, value in now.items():
        if key not in found or (value is not found[key] and _type_of(value) != _type_of(found[key])):
            columns[key] = _type_of(value)
    length = len(cast(Any, picture.label)) if kind is Vector else 0
    has_group = bool(picture.group or state.origin.features.group_key)
    return _Form(state.origin, kind, length, state.is_unlabelled, has_group, tuple(columns.items()))


def _labels_of(form: _Form) -> tuple[dict[str, type[Value]], dict[str, NamedTarget]]:
    """As `plan_features` takes them."""
    kinds, named = dict(form.origin.kinds), dict(form.origin.named)
    if form.origin.takes_a_label and not form.is_unlabelled:
        kinds[LABEL] = form.label
        if form.is_of_unlabelled_split:  # a step of the user's gave it this one label
            named = {name: each for name, each in named.items() if name == LABEL}
        if form.label is Value:
            named.pop(LABEL, None)
        elif LABEL in named or form.label is Vector:
            target = named.get(LABEL, NamedTarget("", ""))
            named[LABEL] = replace(target, type=form.label.kind, length=form.label_length)
    return kinds, named


def _features_of(form: _Form, options: BuildOptions) -> Features:
    """Raises UsageError."""
    found, (kinds, named) = form.origin.features, _labels_of(form)
    features = dict(plan_features(kinds, {}, form.has_group, options.changed(rename=()), {}, named=named))
    if places := [key for each in (found, features) if _VARIANT in each for key in each[_VARIANT].keys]:
        features[_VARIANT] = VariantFeature.under_own_keys(dict.fromkeys(places, INT))
    keys = {key for each in features.values() for key in each.keys.values()}
    for key, type in form.columns:
        if type:
            field = list_of(type.removeprefix(LIST_OF)) if type.startswith(LIST_OF) else Field(type)
            features[COLUMN_PREFIX + key] = Column.of(key, field)
        elif key not in keys:  # a tile of a tile adds its place to the one that it had as a column
            features[COLUMN_PREFIX + key] = found[COLUMN_PREFIX + key]
    # Labels and columns follow from the Picture's own fields and the options. The rest is taken from its origin.
    features |= {name: each for name, each in found.without_labels_and_columns().items() if name != IMAGE}
    renamed = Features(features).renamed(dict(options.rename))
    return renamed.unlabelled(has_columns=True) if form.is_unlabelled else renamed


class _ToExampleFn(Step):
    def __init__(self, options: BuildOptions) -> None:
        self._given = {"schema": options.schema, "rename": options.rename}

    def setup(self) -> None:
        self._makers: dict[_Form, tuple[Features, MakeExample]] = {}

    def _maker(self, form: _Form) -> tuple[Features, MakeExample]:
        if form not in self._makers:
            options = form.origin.options.changed(**self._given)
            features = _features_of(form, options)
            self._makers[form] = features, MakeExample(features, options)
        return self._makers[form]

    def process(self, picture: Picture) -> Iterator[Any]:
        features, make_example = self._maker(_form_of(checked_picture(picture)))
        options = state_of(picture).origin.options
        if any(image.encoded is None for image in as_loaded(picture).images.values()):
            picture = encoded(picture, options)
        loaded, labels = as_loaded(picture), encoded_labels(picture)
        columns = {COLUMN_PREFIX + key: Scalar(_as_tuple(value)) for key, value in picture.columns}
        loaded = replace(loaded, sample=replace(loaded.sample, values={**loaded.sample.values, **columns}))
        record, annotations = make_example(loaded, labels)
        yield SplitRecord(picture.split, record)
        note = RecordNote.of(record, loaded, state_of(picture).dtype, labels, annotations, features, options)
        yield TaggedOutput("notes", note)
        for refusal in Refusal.of_annotations(annotations, loaded.sample):
            yield TaggedOutput("rejects", refusal)


def _as_tuple(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value


class ToExamples(Transform):
    """Loaded pictures in; serialized Examples out, ready for WriteShards. It encodes those that are not yet."""

    def __init__(self, *, schema: str = "default", rename: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self._options = BuildOptions.of({"schema": schema, "rename": rename})

    def expand(self, pictures: PCollection[Picture]) -> PCollection[bytes]:
        step = beam.ParDo(_ToExampleFn(self._options)).with_input_types(Any)
        step = step.with_output_types(SplitRecord, notes=RecordNote, rejects=Refusal)
        made = pictures | "Make examples" >> step.with_outputs("notes", "rejects", main="records")
        # WriteShards looks one step back for the records with their splits.
        return with_trail(made.records | call(_drop_the_split), Trail(rejects=made.rejects, notes=made.notes))


def _drop_the_split(element: SplitRecord) -> bytes:
    return element.record
