"""The commands, as the command line, the generated docs and the templates see them. Nothing heavy is imported."""

from collections.abc import Callable
from typing import Any, NamedTuple

from shardwright.commands.audit.options import AuditOptions
from shardwright.commands.audit.result import audit_lines
from shardwright.commands.extract.options import ExtractOptions
from shardwright.commands.extract.result import extract_lines
from shardwright.commands.reshard.options import ReshardOptions
from shardwright.commands.reshard.text import reshard_lines
from shardwright.commands.verify.options import VerifyOptions
from shardwright.commands.verify.result import verdict_lines
from shardwright.options.annotations import AnnotationOptions
from shardwright.options.build import BuildOptions
from shardwright.options.declare import Options
from shardwright.options.images import ImageOptions
from shardwright.options.labels import LabelOptions, SourceOptions
from shardwright.options.running import RunOptions, WriteOptions
from shardwright.report.summary import summary_lines


class Command(NamedTuple):
    """Its job is the function of its name in `shardwright.pipeline`."""

    usage: str
    purpose: str
    options: type[Options]
    lines: Callable[[Any, float], list[str]]  # of its result and its seconds
    resumes: bool = False


COMMANDS = {
    "build": Command(
        "INPUT... OUTPUT [options] [Beam options]",
        "Turn images and their labels, from one input or several, into verified TFRecord shards.",
        BuildOptions,
        summary_lines,
        resumes=True,
    ),
    "verify": Command(
        "PATH [--quick] [--json] [Beam options]",
        "Check a dataset, or third-party TFRecord files, for damage.",
        VerifyOptions,
        verdict_lines,
    ),
    "audit": Command(
        "PATH OUTPUT [--model NAME|FOLDER] [--json] [Beam options]",
        "Find wrong labels, suspect boxes, copies and useless pictures in any dataset, and measure its channels.",
        AuditOptions,
        audit_lines,
    ),
    "reshard": Command(
        "INPUT... OUTPUT [options] [Beam options]",
        "Copy any TFRecord files into even, verified shards: merged, shuffled, split or compressed.",
        ReshardOptions,
        reshard_lines,
        resumes=True,
    ),
    "extract": Command(
        "PATH OUTPUT [--format yolo] [--no-images] [--split NAME] [--limit N] [Beam options]",
        "Write the images of any TFRecord files back to files, with their labels.",
        ExtractOptions,
        extract_lines,
        resumes=True,
    ),
}
_TITLES = {
    LabelOptions: "Labels and splits",
    AnnotationOptions: "Boxes, masks and captions",
    SourceOptions: "Archives, tables and arrays",
    ImageOptions: "Images",
    BuildOptions: "Augmentation and records",
    ReshardOptions: "Records",
    ExtractOptions: "Records",
    WriteOptions: "Shards",
    VerifyOptions: "Checks",
    AuditOptions: "Checks",
    RunOptions: "Running",
}


def option_groups(kind: type[Options]) -> dict[str, list[str]]:
    """The names of its options under the title of the class that declares each."""
    return {title: list(vars(each)["__annotations__"]) for each, title in _TITLES.items() if issubclass(kind, each)}
