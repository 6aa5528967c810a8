"""Lists the input, and tells images from the rest."""

from collections.abc import Iterable, Iterator

from shardwright.images.sniff import HEAD_SIZE, image_format
from shardwright.model import activity
from shardwright.model.errors import ForbiddenFileError, MissingFileError
from shardwright.model.filenames import CAMERA_EXTENSIONS, IMAGE_EXTENSIONS, extension, is_litter
from shardwright.model.items import IGNORED, NO_FILE, PACK_SIZE, Item, Pack, pack
from shardwright.storage import Entry, Folder
from shardwright.storage.local import LINK_LOOP
from shardwright.storage.remote import concurrently
from shardwright.storage.selection import Selection


def list_folder(source: Selection, folder: str, *, to_the_bottom: bool) -> Iterator[Pack | Entry]:
    """Packs of files and, unless `to_the_bottom`, the folders that are still to be listed."""
    files: list[Item] = []
    for entry in _entries(source, folder, to_the_bottom):
        if entry.is_folder:
            yield entry
            continue
        files.append(Item(entry.name, entry.size, entry.stamp, entry.problem))
        if len(files) == PACK_SIZE:
            activity.working_on(source.root.path(folder))
            yield pack(files)
            files = []
    if files:
        yield pack(files)


def _entries(source: Selection, folder: str, to_the_bottom: bool) -> Iterator[Entry]:
    activity.working_on(source.root.path(folder))
    in_one_request = to_the_bottom and source.root.is_remote
    try:
        for entry in source.root.walk(folder) if in_one_request else source.root.children(folder):
            if not source.includes(entry.name, entry.is_folder):
                continue
            if entry.is_folder and to_the_bottom:
                yield from _entries(source, entry.name, to_the_bottom)
            else:
                yield entry
    except ForbiddenFileError:
        if not any(map(is_litter, folder.split("/"))):
            raise


def mark_non_images(items: Iterable[Item], root: Folder) -> list[Item]:
    """A file is an image if its name or its first bytes say so. One that only claims to be will be a reject."""
    marked, unknown = [], []
    clean_folder = None
    for item in items:
        folder, _, name = item.name.rpartition("/")
        if folder != clean_folder and not any(map(is_litter, folder.split("/"))):
            clean_folder = folder
        if item.size == NO_FILE:
            marked.append(item)
        elif folder != clean_folder or is_litter(name) or item.problem == LINK_LOOP:
            marked.append(item._replace(problem=IGNORED))
        elif extension(name) in IMAGE_EXTENSIONS or (item.problem.startswith("broken link") and not extension(name)):
            marked.append(item)
        elif item.problem or not item.size or extension(name) in CAMERA_EXTENSIONS:
            marked.append(item._replace(problem=IGNORED))
        else:
            unknown.append(item)

    def sniffed(item: Item) -> Item:
        activity.working_on(root.path(item.name))
        try:
            with root.open(item.name) as file:
                return item if image_format(file.read(HEAD_SIZE)) else item._replace(problem=IGNORED)
        except (ForbiddenFileError, MissingFileError):
            return item._replace(problem=IGNORED)

    return marked + list((concurrently if root.is_remote else map)(sniffed, unknown))
