"""Where images are. A new kind of INPUT is one file here, and one line in SOURCES."""

from shardwright.model.options.build import BuildOptions
from shardwright.sources.base import Source
from shardwright.sources.folder import FolderSource
from shardwright.storage import Folder

SOURCES: list[type[Source]] = [
    FolderSource,  # last: it takes whatever is left, or says why not
]


def open_source(given: Folder, output: Folder | None, options: BuildOptions) -> Source:
    return next(filter(None, (kind.recognise(given, output, options) for kind in SOURCES)))
