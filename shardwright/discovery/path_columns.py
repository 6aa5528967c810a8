"""The columns that an image's own path gives: by named wildcards, and by the flags that say the same in other ways."""

from collections.abc import Iterable, Iterator
from typing import Any

from shardwright.core.errors import UsageError
from shardwright.core.listing import File, ListingItem, Row, as_row
from shardwright.core.patterns import GROUP_WILDCARD, LABEL_WILDCARD, SPLIT_WILDCARD
from shardwright.core.text import flag
from shardwright.labels.base import LabelSearch
from shardwright.labels.file_names import with_name_label
from shardwright.labels.wildcards import texts_of_image, with_wildcard_columns
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Branch

_RIVALS = {
    SPLIT_WILDCARD: ("split_folders", "splits_from"),
    LABEL_WILDCARD: ("label_pattern", "label_level"),
    GROUP_WILDCARD: ("group_pattern", "group_column"),
}


def with_path_columns(found: Iterable[ListingItem | Branch], search: LabelSearch) -> Iterable[ListingItem | Branch]:
    """They need no join."""
    options = search.options
    if options.wildcards:
        found = _with_wildcards(found, search)
    if (options.label_pattern or options.labels_from == "filename") and not options.has_name_beside_annotations:
        found = (item if isinstance(item, Branch) else with_name_label(item, options) for item in found)
    return found


def _with_wildcards(found: Iterable[ListingItem | Branch], search: LabelSearch) -> Iterator[ListingItem | Branch]:
    globs, options = search.input_globs, search.options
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
    if LABEL_WILDCARD in options.wildcards and options.label_column and not options.label_files:
        if LABEL_WILDCARD not in (*options.label_names, *options.keep_columns):
            raise UsageError(
                "{label} and --label-column both say what the label is. To have both, name label:class in "
                "--label-column too. Otherwise put * in place of {label}."
            )
    if len(options.plain_label_names) > 1 and set(options.plain_label_names) & set(options.wildcards):
        example = ",".join(f"{name}:class" for name in options.plain_label_names)
        raise UsageError(f"Several wildcards are several targets. Give each a type, as in --label-column {example}.")


def _said_twice(wildcard: str, option: str, role: str = "") -> UsageError:
    return UsageError(
        f"{{{wildcard}}} and {option} both say what the {role or wildcard} is. Leave out the flag, or put * in place "
        f"of {{{wildcard}}}."
    )
