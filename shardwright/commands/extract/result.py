"""What `extract` returns and prints."""

import shlex
from dataclasses import dataclass, field

from shardwright.core.results import JobResult, result_lines, unrun_lines
from shardwright.core.text import byte_size, count, duration


@dataclass(frozen=True, kw_only=True)
class ExtractResult(JobResult):
    path: str
    output: str
    status: str  # extracted, or submitted: then nothing has run yet
    images: int = 0
    objects: int = 0
    masks: int = 0
    captions: int = 0
    renamed: int = 0  # images whose name another had taken
    bytes_out: int = 0
    splits: dict[str, int] = field(default_factory=dict)
    has_images: bool = True  # unless only their labels were written
    task: str = ""  # Ultralytics' name for what YOLO's folders hold
    yaml_files: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # the splits under each key of each
    losses: dict[str, int] = field(default_factory=dict)  # what YOLO's files cannot hold, as the warnings tell it
    build_flags: list[str] = field(default_factory=list)  # with which a build of `output` gives the same labels
    warnings: list[str] = field(default_factory=list)
    job_id: str = ""


def extract_lines(result: ExtractResult, seconds: float) -> list[str]:
    if unrun := unrun_lines(result.status, result.job_id, "written"):
        return unrun
    rows = [(name, count(images, "image")) for name, images in result.splits.items()]
    beside = {"object": result.objects, "mask": result.masks, "caption": result.captions}
    if any(beside.values()):
        rows.append(("With them", ", ".join(count(number, what) for what, number in beside.items() if number)))
    if result.renamed:
        rows.append(("Renamed", f"{count(result.renamed, 'image')} whose name was taken, as NAME~2 and so on"))
    if result.has_images:
        rows.append(("Bytes", byte_size(result.bytes_out)))
    if result.task:
        rows.append(("YOLO task", result.task))
    for name, roles in result.yaml_files.items():
        rows.append((name, "; ".join(f"{key}: {', '.join(splits)}" for key, splits in roles.items() if splits)))
    what = count(result.images, "image")
    if result.has_images:
        rows.append(("To build", shlex.join(["shardwright", "build", result.output, "RECORDS", *result.build_flags])))
    else:
        what = f"the labels of {what}"
    return result_lines(f"Extracted {what} to {result.output} in {duration(seconds)}.", rows, result.warnings)
