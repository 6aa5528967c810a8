"""The flags with which `build` reads an extract as the dataset that it came from."""

import re

from shardwright.commands.extract.contents import CLASS_LIST, Contents
from shardwright.commands.extract.images import MASKS
from shardwright.commands.extract.plan import ExtractJob
from shardwright.commands.extract.safe_names import partner_folder
from shardwright.core.names import class_ids
from shardwright.dataset.files import dataset_folder


def build_flags(contents: Contents, job: ExtractJob) -> list[str]:
    image = contents.features.image
    return [
        *_label_flags(contents, job),
        *_pair_flags(contents, job),
        *_split_flags(contents),
        *_class_flags(contents, job),
        *_column_flags(contents),
        *(image.build_flags() if image else ()),
    ]


def _label_flags(contents: Contents, job: ExtractJob) -> list[str]:
    main, listing = contents.features.target, contents.listing
    if not main:
        return [] if listing.is_tabled else ["--labels-from", "none"]  # such a table has only kept columns
    own = main.build_flags(contents.features.targets)
    if contents.features.has_spatial_target:
        own = _annotation_flags(contents, own, job)
    if not contents.labels:
        return own
    typed = (f"{contents.label_columns[key]}:{each.kind}" for key, each in contents.labels.items())
    flags, table = ["--label-column", ",".join(typed)], job.output.path(contents.table)
    if contents.features.has_spatial_target:
        return [*flags, "--labels-from", table, *own]
    if main in contents.features.annotations:  # captions
        return [*flags, "--labels-from", table, "--annotations", table, *own]
    return flags


def _annotation_flags(contents: Contents, own: list[str], job: ExtractJob) -> list[str]:
    """Nothing is left to be guessed from the folders."""
    if yolo := contents.listing.yolo:
        folder = "labels" if yolo.has_objects else MASKS
        return ["--targets", yolo.target, "--annotations", job.output.path(folder)]
    return own or ["--targets", "boxes" if contents.listing.writes_coco else "segmentation"]


def _pair_flags(contents: Contents, job: ExtractJob) -> list[str]:
    flags = []
    for each in contents.features.partners.values():
        key, resampling = each.keys["image"], each.flag_name.removeprefix(each.keys["image"])
        name = key if re.fullmatch(r"[A-Za-z]\w*", key) else re.sub(r"\W", "_", f"pair_{key}")  # as --pair takes it
        flags += ["--pair", f"{name}{resampling}={job.output.path(partner_folder(key))}"]
        if name != key:
            flags.append(f"--rename={name}={key}")
    return flags


def _split_flags(contents: Contents) -> list[str]:
    """A YAML file has only train, val and test, whatever the splits are."""
    listing = contents.listing
    if listing.is_tabled or not (listing.needs_split_folders or listing.yolo):
        return []
    named = (split if split == folder else f"{folder}={split}" for split, folder in listing.folders.items())
    return ["--split-folders", ",".join(named)]


def _class_flags(contents: Contents, job: ExtractJob) -> list[str]:
    if contents.labels and not _has_usual_ids(contents):
        return ["--classes", dataset_folder(job.path).url]
    flags = ["--classes", job.output.path(CLASS_LIST)] if contents.class_list else []
    yolo = contents.listing.yolo
    if contents.listing.writes_coco or (yolo and yolo.has_objects):
        return flags if contents.first_id else [*flags, "--first-id", "0"]
    return [*flags, "--first-id", "1"] if flags and contents.first_id else flags


def _has_usual_ids(contents: Contents) -> bool:
    """Whether a build would number the classes of several targets as they are numbered."""
    listing = contents.listing
    if listing.yolo and listing.yolo.has_objects and max(contents.names, default=0) > len(contents.names):
        return False
    written = contents.done.label_classes
    return all(
        each.classes == class_ids({name for of, name in written if of == key}, 0)
        for key, each in contents.labels.items()
    )


def _column_flags(contents: Contents) -> list[str]:
    is_read = contents.listing.is_tabled or contents.listing.writes_coco or contents.labels
    columns, group, flags = contents.columns if is_read else {}, contents.features.group_key, []
    if kept := [column for key, column in columns.items() if "," not in column and key != group]:
        flags.append(f"--keep-columns={','.join(kept)}")
    if group in columns:
        flags.append(f"--split-group={columns[group]}")
    return flags
