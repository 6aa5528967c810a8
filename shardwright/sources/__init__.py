"""Where images are. A new kind of INPUT is one file here, and one line in SOURCES."""

from shardwright.options.build import BuildOptions
from shardwright.sources.archive import ArchiveSource
from shardwright.sources.base import Source
from shardwright.sources.contents import InputContents
from shardwright.sources.folder import FolderSource
from shardwright.sources.own_shards import OwnShardSource
from shardwright.sources.row_sources import ROW_SOURCES
from shardwright.sources.webdataset import WebDatasetSource

SOURCES: list[type[Source]] = [
    OwnShardSource,  # first: its tars and Parquet files hold more than other programs' do
    WebDatasetSource,
    ArchiveSource,
    *ROW_SOURCES,  # an archive may hold these too
    FolderSource,  # last: it takes whatever is left, or says why not
]


def source_of(contents: InputContents, options: BuildOptions) -> Source:
    return next(filter(None, (kind.recognise(contents, options) for kind in SOURCES)))
