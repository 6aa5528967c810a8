"""Stops a build that would pass over a folder of videos, or over the tracks that annotate them."""

import contextlib
import re
from importlib.util import find_spec

from shardwright.core.errors import Candidate, ForbiddenFileError, MissingFileError, UsageError
from shardwright.core.filenames import VIDEO_EXTENSIONS, extension
from shardwright.core.text import count
from shardwright.discovery.file_sample import CLAIMED, UNCLAIMED, FileSample
from shardwright.discovery.listing_counts import ListingCounts
from shardwright.images.sniff import STREAM_HEAD_SIZE, video_demuxer
from shardwright.images.video import NEEDS_EXTRA
from shardwright.labels.base import LabelSearch
from shardwright.labels.search_area import stem_of
from shardwright.storage import Folder
from shardwright.storage.archives.unpacking import has_hidden_part

_FEW, _STRAY_SHARE = 3, 0.25  # of the images and videos
_TRACKS_HEAD = 1_000_000  # bytes
_TRACK_FORMATS = (
    # MOT and KITTI have a line for each frame and object, with a box among its numbers.
    rb"\A\s*(?:[0-9]+[, ]+-?[0-9]+[, ]+(?:[a-z_]+ )?(?:-?[0-9.]+[, ]+){3,}-?[0-9.]+[, ]*(?:\r?\n|\Z))",
    rb"<track\b|<trackid>|<target_list>",  # CVAT, ImageNet VID and UA-DETRAC
    rb'"(?:track(?:_?id|s)?|videorectangle|frame_?(?:index|number|id)?)"\s*[:,]',
    rb"\A(?=.*\b(?:frame|track)(?:_?(?:id|index|num|number|no))?\b)(?=.*\b(?:x_?(?:min|1)?|bbox|left)\b)",  # a header
)
_TRACKS = re.compile(b"|".join(_TRACK_FORMATS), re.IGNORECASE)


def check_videos(seen: ListingCounts, search: LabelSearch) -> None:
    """Raises UsageError."""
    if search.source.has_own_labels:
        return
    if seen.videos and not search.options.has_label_rule:
        _check_tracks(seen.sample, search)
    table_names_the_images = seen.matched > seen.unmatched_rows
    if search.options.pages != "each" and not table_names_the_images:
        _check_ignored(seen, search)


def _check_ignored(seen: ListingCounts, search: LabelSearch) -> None:
    """A video that has the name of an image is that of a live photo, and no sign of anything."""
    root, images = search.source.root, _images_in(seen.sample)
    sampled = [each.name for each in seen.sample.files if each.kind in VIDEO_EXTENSIONS]
    stems = set(map(stem_of, images))
    alone = [name for name in sampled if stem_of(name) not in stems and not has_hidden_part(name)]
    videos = sum(seen.ignored[f".{ending}"] for ending in VIDEO_EXTENSIONS)
    unread = videos * len(alone) / max(1, len(sampled))
    are_strays = unread <= seen.images and (unread <= _FEW or unread <= _STRAY_SHARE * (unread + seen.images))
    if are_strays or not any(video_demuxer(_head(root, name, STREAM_HEAD_SIZE)) for name in alone[:10]):
        return
    found = f"{search.source} has {count(videos, 'video')}, such as {alone[0]}, and {count(seen.images, 'image')}."
    candidates = [
        Candidate("for every 30th frame", pages="each", page_step=30),
        Candidate("for every frame", pages="each"),
    ]
    if images and not search.source.names and not search.input.glob:
        endings = ",".join(sorted({name.rpartition(".")[2] for name in images if extension(name)}))
        glob = f"**/*.{{{endings}}}" if "," in endings else f"**/*.{endings}"
        candidates.append(Candidate("for the images alone", input=root.real_path(glob)))
    needs = "" if find_spec("av") else f" {NEEDS_EXTRA}"
    raise UsageError(f"{found} Videos are read only frame by frame, under --pages each.{needs}", *candidates)


def _check_tracks(sample: FileSample, search: LabelSearch) -> None:
    root = search.source.root
    for name in sample.documents:
        if not has_hidden_part(name) and _TRACKS.search(_head(root, name, _TRACKS_HEAD)):
            raise UsageError(
                f"{root.real_path(name)} annotates the frames of a video, and was not read: tracks are not supported. "
                "To keep its boxes, export the frames as images with their annotations.",
                Candidate("for the frames alone", labels_from="none"),
                Candidate("if the folders are classes", labels_from="folder"),
            )


def _images_in(sample: FileSample) -> list[str]:
    return [*sample.named(UNCLAIMED), *sample.named(CLAIMED)]


def _head(root: Folder, name: str, size: int) -> bytes:
    with contextlib.suppress(ForbiddenFileError, MissingFileError), root.open(name) as file:
        return file.read(size).removeprefix(b"\xef\xbb\xbf")
    return b""
