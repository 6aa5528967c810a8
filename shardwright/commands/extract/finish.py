"""The last step of an extract: the files about all its images, and what the user is told."""

from shardwright.commands.extract.build_flags import build_flags
from shardwright.commands.extract.contents import Contents
from shardwright.commands.extract.data_yaml import DATA_YAML, roles_by_file
from shardwright.commands.extract.images import ExtractCounts, staged_lines
from shardwright.commands.extract.label_files import LabelFiles
from shardwright.commands.extract.plan import ExtractJob, ExtractPlan
from shardwright.commands.extract.result import ExtractResult
from shardwright.commands.extract.yolo_lines import Loss
from shardwright.commands.extract.yolo_plan import CLASSES, YoloPlan
from shardwright.core.filenames import STAGING
from shardwright.core.splits import is_fold
from shardwright.core.text import count, some_of


def finish_extract(done: ExtractCounts, listing: ExtractPlan, job: ExtractJob) -> ExtractResult:
    contents = Contents(done, listing)
    if job.output.stat(staged_lines(0)):  # a runner may run this step again
        LabelFiles(contents, job).write()
        job.output.delete(staged_lines(0))
    job.output.delete_tree(f"{STAGING}/lines")  # before the mark, with which a rerun may write over these files
    job.output.delete_tree(STAGING)
    result = ExtractResult(
        path=job.path.url,
        output=job.output.url,
        status="extracted",
        images=done.images.total(),
        objects=done.objects,
        masks=done.masks,
        captions=done.captions,
        renamed=done.renamed,
        bytes_out=done.bytes_out,
        splits={name: done.images[name] for name in listing.splits},
        has_images=listing.writes_images,
        task=listing.yolo.task if listing.yolo else "",
        yaml_files=_yaml_files(listing),
        losses={loss.name.lower(): done.losses[loss] for loss in Loss if done.losses[loss]},
        build_flags=build_flags(contents, job) if listing.writes_images else [],
        warnings=_warnings(contents) + (_yolo_warnings(listing.yolo, contents) if listing.yolo else []),
    )
    job.result_file.deliver(result)
    if job.lease and job.lease.is_taken_by_a_worker:
        job.lease.release()
    return result


def _yaml_files(listing: ExtractPlan) -> dict[str, dict[str, list[str]]]:
    if not listing.yolo or listing.yolo.target == CLASSES:
        return {}
    return {name: roles._asdict() for name, roles in roles_by_file(listing).items()}


def _warnings(contents: Contents) -> list[str]:
    done, warnings = contents.done, []
    if left_out := sorted({*done.left_out, *(() if contents.has_place_for_columns else contents.columns)}):
        warnings.append(
            f"These features were left out: {some_of(left_out, len(left_out))}. shardwright.read gives them."
        )
    if done.deep_images:
        warnings.append(
            f"{count(done.deep_images, 'image holds', 'images hold')} other values than whole "
            "numbers from 0 to 255, and became TIFF. Give a build their --value-range."
        )
    if not contents.can_keep_ids and not all(name == str(id) for id, name in done.classes):
        warnings.append(
            "The ids and the names of the classes do not make a list, so a build may number them otherwise."
        )
    return warnings


def _yolo_warnings(plan: YoloPlan, contents: Contents) -> list[str]:
    losses, listing = contents.done.losses, contents.listing
    warnings = [loss.warning(losses[loss]) for loss in Loss if losses[loss]]
    if plan.others:
        warnings.append(
            f"YOLO's files hold one kind of annotation, so the {' and '.join(plan.others)} of "
            f"{count(contents.done.images.total(), 'image')} were left out. Extract them into another folder with "
            f"--targets {plan.others[0]}."
        )
    if plan.target == CLASSES:
        if any(map(is_fold, listing.splits)):
            warnings.append(
                "The dataset has folds, and a classifier needs train and validation. Extract with --fold 0."
            )
    elif (roles := roles_by_file(listing)[DATA_YAML]).train == roles.val:
        warnings.append(
            f"No split is held out, so val in {DATA_YAML} names the training images, and its scores will be too good. "
            "Build the dataset with --split train=0.8,validation=0.2."
        )
    return warnings
