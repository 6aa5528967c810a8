"""The columns that an image's own path gives: by named wildcards, and by the flags that say the same in other ways."""

from collections.abc import Iterable, Iterator
from typing import Any

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.listing import File, ListingItem, Row, as_row
from shardwright.core.patterns import BAND_WILDCARD, GROUP_WILDCARD, LABEL_WILDCARD, NAMED, SPLIT_WILDCARD, names_in
from shardwright.core.text import flag
from shardwright.labels.base import LabelSearch
from shardwright.labels.file_names import with_name_label
from shardwright.labels.wildcards import texts_of_image, with_wildcard_columns
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Branch, Source
from shardwright.sources.packed import PackedSource

_RIVALS = {
    SPLIT_WILDCARD: ("split_folders", "splits_from"),
    LABEL_WILDCARD: ("label_pattern", "label_level"),
    GROUP_WILDCARD: ("group_pattern", "group_column"),
}


def with_path_columns(found: Iterable[ListingItem | Branch], search: LabelSearch) -> Iterable[ListingItem | Branch]:
    """They need no join."""
    options = search.options
    if options.input_wildcards:
        found = _with_wildcards(found, search)
    if (options.label_pattern or options.labels_from == "filename") and not options.has_name_beside_annotations:
        found = (item if isinstance(item, Branch) else with_name_label(item, options) for item in found)
    return found


def _with_wildcards(found: Iterable[ListingItem | Branch], search: LabelSearch) -> Iterator[ListingItem | Branch]:
    globs, options = search.file_globs, search.options
    for item in found:
        if isinstance(item, File | Row) and (texts := texts_of_image(globs, item.name)):
            row = with_wildcard_columns(as_row(item), texts, options)
            yield row if row.columns or row.fault else item
        else:
            yield item


def check_roles(options: BuildOptions) -> None:
    """Raises UsageError where a wildcard and a flag would fill the same column, since one would go unheeded."""
    for name in (name for name in _RIVALS if name in options.wildcards):
        for rival in _RIVALS[name]:
            value: Any = getattr(options, rival)
            if value and (rival, value) not in (("splits_from", "none"), ("group_column", GROUP_WILDCARD)):
                raise _said_twice(name, flag("split_group" if rival == "group_column" else rival))
    if options.label_wildcard and options.labels_from and not options.label_files:
        raise _said_twice(options.label_wildcard, f"--labels-from {options.labels_from}", "label")
    if options.label_wildcard and options.label_files and not options.field_flags and not options.targets:
        raise UsageError(
            f"{{{options.label_wildcard}}} gives the label, so nothing would be read from {options.label_files[0]}. "
            "Name the table's label with --label-column, or other columns with --keep-columns, or leave it out."
        )
    is_unused = LABEL_WILDCARD in options.wildcards and LABEL_WILDCARD not in (
        *options.label_names,
        *options.keep_columns,
    )
    if is_unused and options.label_column and not options.label_files:
        raise UsageError(
            "{label} and --label-column both say what the label is. To have both, name label:class in --label-column "
            "too. Otherwise put * in place of {label}."
        )
    if any(BAND_WILDCARD in names_in(path) for path in options.companion_paths):
        raise UsageError("{band} joins the files of INPUT alone. Give each band of a partner its own --pair.")
    if BAND_WILDCARD in options.wildcards and BAND_WILDCARD in (
        *options.label_names,
        *options.keep_columns,
        options.group_column,
    ):
        raise UsageError(
            "{band} makes one image of several files, and so is no column. Give the wildcard another name."
        )
    if len(options.plain_label_names) > 1 and set(options.plain_label_names) & set(options.wildcards):
        example = ",".join(f"{name}:class" for name in options.plain_label_names)
        raise UsageError(f"Several wildcards are several targets. Give each a type, as in --label-column {example}.")


def check_matched_in_images(source: Source, options: BuildOptions) -> None:
    """Raises UsageError where a named wildcard matches archives or files of rows, since it would give no column."""
    own = [each for _, each in source.inputs if not each.has_own_labels]
    in_images = {name for each in own for name in names_in(each.selection.pattern)}
    if lacking := [name for name in options.input_wildcards if name not in in_images]:
        plain = [
            NAMED.sub("*", str(each.contents.selection)) for _, each in source.inputs if isinstance(each, PackedSource)
        ]
        raise UsageError(
            f"{{{lacking[0]}}} matches files that each hold many images, and a named wildcard is for the paths of the "
            "images themselves, as in 'data.zip/{label}/*.jpg'.",
            *([Candidate(input=plain)] if len(plain) == len(source.inputs) else []),
        )


def _said_twice(wildcard: str, option: str, role: str = "") -> UsageError:
    return UsageError(
        f"{{{wildcard}}} and {option} both say what the {role or wildcard} is. Leave out the flag, or put * in place "
        f"of {{{wildcard}}}."
    )
