"""The options of `audit`."""

from dataclasses import dataclass

from shardwright.options import parsers
from shardwright.options.declare import option
from shardwright.options.running import RunOptions

RECOMMENDED_MODEL = "facebook/dinov2-small"


@dataclass(frozen=True, kw_only=True)
class AuditOptions(RunOptions):
    model: str | None = option(
        parsers.text,
        "NAME|FOLDER",
        "Also find wrong labels, and cropped or turned copies, with a pretrained model from the Hugging Face Hub or "
        f"a folder. {RECOMMENDED_MODEL} is a good choice. Without this flag nothing is downloaded.",
    )
