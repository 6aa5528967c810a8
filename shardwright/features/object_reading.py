"""What only all of a dataset's objects together show: whether they can be read, and what the summary says of them."""

from collections.abc import Collection, Iterator, Mapping

import msgspec
from msgspec.structs import replace

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.text import count, some_of
from shardwright.core.values import LabelRules
from shardwright.features.objects import (
    MAY_BE_POSE,
    OUTLINED,
    PAIRED_BY_NAME,
    SKELETON,
    has_oriented_boxes,
    with_default_targets,
)
from shardwright.features.shapes import Skeleton, skeleton_of
from shardwright.features.sides import opposite_points, without_opposite
from shardwright.options.build import BuildOptions

_IN_WORDS = {"oriented-boxes": "oriented boxes", "instances": "a mask for each", "keypoints": "keypoints"}
_NEED_OUTLINES = {"oriented-boxes", "instances", "segmentation"}
_MOST_SHOWN = 20


def settled_objects(rules: LabelRules, images_by_trait: Mapping[str, int], options: BuildOptions) -> LabelRules:
    """The rules, with what the summary is to say. Raises UsageError."""
    targets = with_default_targets(options, rules.traits).targets
    if not _NEED_OUTLINES.intersection(targets):
        _check_poses(images_by_trait)
    if not targets and has_oriented_boxes(rules.traits):
        targets = ("boxes", "oriented-boxes")
    said = []
    if written := [words for name, words in _IN_WORDS.items() if name in targets]:
        said.append(("Objects", ", ".join(written if "oriented-boxes" in targets else ["boxes", *written])))
    flips = [step.name for step in options.augment if step.name in ("flip", "vflip") and step.span[1]]
    if flips and "keypoints" in targets:
        skeletons = sorted(set(_skeletons(rules)), key=lambda each: (each.names, each.mirrored))
        for skeleton in skeletons:
            _check_mirror(skeleton, flips[0])
        said.append(("Flips", _swaps_in_words(skeletons)))
    return replace(rules, inferred=(*rules.inferred, *said))


def _check_poses(images_by_trait: Mapping[str, int]) -> None:
    """Every pose has as many numbers as the others, which polygons seldom have."""
    for trait, images in images_by_trait.items():
        if trait.startswith(MAY_BE_POSE) and 2 * images > images_by_trait[OUTLINED]:
            raise UsageError(
                f"YOLO's lines for {count(images, 'image')} have {trait.removeprefix(MAY_BE_POSE)} numbers after the "
                "class, which make a box with keypoints in it, or else a polygon. No data.yaml says which.",
                Candidate(targets="keypoints"),
                Candidate("if they are polygons", targets="instances"),
            )


def _skeletons(rules: LabelRules) -> Iterator[Skeleton]:
    for trait in rules.traits:
        if trait.startswith(SKELETON):
            yield msgspec.json.decode(trait.removeprefix(SKELETON), type=Skeleton)
    if PAIRED_BY_NAME in rules.traits:
        yield from map(skeleton_of, rules.point_names.values())


def _check_mirror(skeleton: Skeleton, flip: str) -> None:
    if skeleton.mirrored:
        return
    if lone := without_opposite(skeleton.names):
        cause = f"no point is named as the other side of {some_of(map(repr, lone), len(lone))}"
    elif opposite_points(skeleton.names) != list(range(len(skeleton.names))):
        cause = "flip_idx leaves some of them where they are"
    else:
        cause = "nothing says which those are"
    raise UsageError(
        f"--augment {flip} has to swap left and right keypoints, and {cause}. Name each pair alike, as left_eye and "
        f"right_eye are, or give every pair in data.yaml's flip_idx, or leave out {flip}."
    )


def _swaps_in_words(skeletons: Collection[Skeleton]) -> str:
    pairs, unswapped = dict[str, None](), dict[str, None]()
    for skeleton in skeletons:
        for at, other in enumerate(skeleton.mirrored):
            if at < other:
                pairs[f"{skeleton.names[at]} with {skeleton.names[other]}"] = None
            elif at == other:
                unswapped[skeleton.names[at]] = None
    if not pairs:
        return "swap no keypoints"
    said = f"swap {some_of(pairs, len(pairs), _MOST_SHOWN)}"
    return f"{said}; not swapped: {some_of(unswapped, len(unswapped), _MOST_SHOWN)}" if unswapped else said
