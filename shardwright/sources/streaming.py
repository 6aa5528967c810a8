"""Files that are too large to hold, and are read in windows or page by page."""

from shardwright.core import activity
from shardwright.core.errors import ForbiddenFileError
from shardwright.core.filenames import is_volume_or_video
from shardwright.core.hashing import file_digest
from shardwright.core.listing import File
from shardwright.images.sniff import HEAD_SIZE, image_format
from shardwright.sources.base import Source
from shardwright.storage.base import Folder

_LEAST_STREAMED_TIFF = 32_000_000  # bytes; a smaller one is read whole


def is_streamed(file: File, folder: Folder) -> bool:
    """If so, --max-file-size does not apply. A file that cannot be read is left to be rejected as any other."""
    if not file.size or (file.size < _LEAST_STREAMED_TIFF and not is_volume_or_video(file.name)):
        return False
    try:
        head = folder.read_range(file.name, 0, HEAD_SIZE)[0] if folder.stat(file.name) else b""
    except ForbiddenFileError:
        return False
    return image_format(head) == "TIFF" or (bool(head) and is_volume_or_video(file.name))


def is_streamed_from(source: Source, file: File) -> bool:
    """Rows, records and images with a file for each band are no files of a folder."""
    return not source.has_own_labels and source.first_file(file) is file and is_streamed(file, source.root)


def streamed_digest(file: File, folder: Folder) -> str:
    activity.working_on(folder.path(file.name))
    with folder.open(file.name) as stream:
        return file_digest(stream)
