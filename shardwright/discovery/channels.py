"""Stops a build from nnU-Net's folders where each case has several files, which are its channels."""

import re

from shardwright.core.errors import Candidate, UsageError
from shardwright.discovery.file_sample import CLAIMED, UNCLAIMED, FileSample
from shardwright.labels.base import LabelSearch

_SECOND_CHANNEL = re.compile(r"((?:.*/)?)imagesTr/([^/]+)_0001\.([a-z.]+)")


def check_channels(sample: FileSample, search: LabelSearch) -> None:
    """Raises UsageError."""
    if search.options.unannotated or search.options.pair:
        return
    root, with_masks = search.source.root, set(sample.named(CLAIMED))
    for found in filter(None, map(_SECOND_CHANNEL.fullmatch, sample.named(UNCLAIMED))):
        above, case, ending = found.groups()
        if (first := f"{above}imagesTr/{case}_0000.{ending}") not in with_masks:
            continue
        # A wildcard takes the shortest text that fits, so each part of a case's name needs its own.
        parts = "_".join(f"{{part{number}}}" for number in range(1, case.count("_") + 2))
        images, masks = root.real_path(f"{above}images*/{parts}"), root.real_path(f"{above}labels*/{parts}.{ending}")
        raise UsageError(
            f"{root.real_path(found[0])} is a further channel of {first}, and has no mask of its own.",
            Candidate("for the channels as bands", input=f"{images}_{{band}}.{ending}", annotations=masks),
            Candidate("for the first channel alone", input=f"{images}_0000.{ending}", annotations=masks),
        )
