"""The split of a file of rows, going by its name."""

import re

from shardwright.model.errors import UsageError
from shardwright.model.names import is_split_name
from shardwright.model.options.parsers import SPLIT_NAME
from shardwright.model.split_words import split_named_in
from shardwright.sources.packed import PackedSource
from shardwright.storage.archives.member import Member

# As in unsupervised-00000-of-00001.parquet, and in TFDS's stl10-unlabelled.tfrecord-00000-of-00004.
_NUMBERED = re.compile(r"(?:\w+-(?=\w+\.tfrecord-))?(\w+)(?:\.tfrecord)?-\d+-of-\d+\b.*")


def split_in_path(name: str) -> str:
    return next(filter(None, map(split_named_in, reversed(name.split("/")))), "")


def split_of(file: Member, source: PackedSource) -> str:
    """Empty where no file names one."""
    if source.contents.split:
        return source.contents.split
    own = _NUMBERED.fullmatch(file.name.rpartition("/")[2])
    if split := split_in_path(file.name):
        # Hugging Face's test_hard is not test.
        is_longer = own and file.name.endswith(".parquet") and own[1].lower().startswith(f"{split}_")
        return own[1].lower() if own and is_longer and SPLIT_NAME.fullmatch(own[1].lower()) else split
    other = next((each.name for each in source.files if split_in_path(each.name)), None)
    if not other:
        above = source.root.parent()[1]
        return above.lower() if is_split_name(above) else ""
    if own and SPLIT_NAME.fullmatch(own[1].lower()):
        return own[1].lower()
    raise UsageError(
        f"The name of {source.root.path(file.name)} gives no split, though that of {other} does. "
        "Rename it, or leave it out with a glob."
    )
