"""How images are found inside an INPUT that is no folder of files."""

from dataclasses import dataclass

from shardwright.model.options import parsers
from shardwright.model.options.declare import Options, option


@dataclass(frozen=True, kw_only=True)
class SourceOptions(Options):
    image_column: str | None = option(
        parsers.text, "NAME", "The column, array or record key with the image. Default: found."
    )
