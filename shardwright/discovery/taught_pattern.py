"""Where wildcards and inferred folders meet: a named folder is no class, and the summary teaches the pattern."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.listing import LabelNotes
from shardwright.core.names import class_name
from shardwright.core.patterns import LABEL_WILDCARD, SPLIT_WILDCARD, literal, named_texts, names_in, wildcards_in
from shardwright.discovery.file_sample import CLAIMED, UNCLAIMED, FileSample
from shardwright.discovery.places import Places
from shardwright.labels.base import LabelSearch
from shardwright.labels.folders import Parts, parts_of
from shardwright.labels.search_area import folder_of
from shardwright.labels.wildcards import below_input, split_name_of, texts_of_image


def class_wildcard(sample: FileSample, places: Places, search: LabelSearch) -> str:
    """The name that INPUT gives the folder which would be inferred to be the class, as {patient} does."""
    for start, glob in search.input_globs if search.options.input_wildcards else ():
        for image in islice((name for name in sample.named(UNCLAIMED) if name.startswith(start)), 20):
            if not (below := places.layout.from_class(folder_of(image))):
                continue
            name = image.removeprefix(start)
            for each in wildcards_in(glob, name) or ():
                is_in_class = name[each.start :].split("/")[1:-1] == list(below[1:]) and "/" in name[each.start :]
                if each.name not in ("", SPLIT_WILDCARD) and is_in_class:
                    return each.name
    return ""


def check_last_wildcard(places: Places, search: LabelSearch) -> None:
    """Raises UsageError where a pattern ends in a name that is a folder for some images and the file of others."""
    for (start, glob), (_, source) in zip(search.input_globs, search.source.inputs, strict=False):
        last = glob.rpartition("/")[2]
        if not (names := names_in(last)) or "." in last or "**" in glob:
            continue
        folders = (place.folder.removeprefix(start) for place in places.counts if f"{place.folder}/".startswith(start))
        if len({len(parts_of(folder)) > glob.count("/") for folder in folders}) > 1:
            inputs = [str(own) + "/*" if own is source else str(own) for _, own in search.source.inputs]
            raise UsageError(
                f"{{{names[-1]}}} matches the names of folders, and also those of images beside them.",
                Candidate("for the images in the folders", input=inputs),
            )


def no_class(wildcard: str) -> UsageError:
    return UsageError(
        f"INPUT has no {{label}}, and the folder that would be the class is named {{{wildcard}}}.",
        Candidate(f"if {wildcard} is the class", label_column=wildcard),
        Candidate("for the images alone", labels_from="none"),
    )


def pattern_notes(sample: FileSample, places: Places, rule: str, search: LabelSearch) -> Iterator[LabelNotes]:
    if search.options.input_wildcards:
        images = sorted([*sample.named(CLAIMED), *sample.named(UNCLAIMED)])
        if examples := list(filter(None, (_example(name, search) for name in dict.fromkeys(images[:1] + images[-1:])))):
            yield LabelNotes((("Wildcards", "; ".join(examples)),))
        return
    source = search.source
    is_inferred = rule == "folder" and len(source.inputs) == 1 and not source.has_own_labels
    if is_inferred and (pattern := _pattern_of_folders(places, source.selection.pattern)):
        yield LabelNotes((("As a pattern", f"INPUT/{below_input(source.root, pattern)}"),))


def _example(image: str, search: LabelSearch) -> str:
    texts = texts_of_image(search.input_globs, image)
    return f"{image} has {', '.join(f'{name}={text}' for name, text in texts.items())}" if texts else ""


def _pattern_of_folders(places: Places, given: str) -> str:
    """Empty unless it gives every folder the split and the class that it has."""
    layout, folders = places.layout, sorted(places.class_folders)
    if not folders or not all(map(layout.from_class, folders)) or "**" in given:
        return ""
    paths = list(map(parts_of, folders))
    has_splits = any(part in layout.splits for part in paths[0])
    globs = _folder_globs(paths, layout.from_class(folders[0])[0], layout.splits, parts_of(given))
    pattern = "/".join([*globs, *(parts_of(given)[len(globs) :] or ["*"])])
    for folder in folders:
        texts = named_texts("/".join(globs), folder) or {}
        split = split_name_of(texts.get(SPLIT_WILDCARD, "")) if has_splits else "train"
        if (class_name(texts.get(LABEL_WILDCARD, "")), split) != (layout.class_of(folder), layout.split_of(folder)):
            return ""
    # A wildcard would take the folders that the user's glob leaves out.
    is_wider = any("{" in new and old != "*" for new, old in zip(globs, parts_of(given), strict=False))
    return "" if is_wider else pattern


def _folder_globs(paths: Sequence[Parts], label: str, splits: Mapping[str, str], given: Parts) -> list[str]:
    """For the folders of the first path, as far as the last that has a role. `label` is that of its class."""
    first = paths[0]
    roles = {len(first) - 1 - first[::-1].index(label): f"{{{LABEL_WILDCARD}}}"}
    if split := next((part for part in first if part in splits), ""):
        word = f"(?i){re.escape(splits[split])}"
        roles[first.index(split)] = re.sub(word, f"{{{SPLIT_WILDCARD}}}", literal(split), count=1)
    globs = []
    for at in range(max(roles) + 1):
        if at in roles:
            globs.append(roles[at])
        elif all(path[at : at + 1] == first[at : at + 1] for path in paths):
            globs.append(literal(first[at]))
        else:
            globs.append(given[at] if at < len(given) else "*")
    return globs
