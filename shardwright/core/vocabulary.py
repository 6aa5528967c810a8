"""What people call masks, annotations and a project's side folders, in the names of files, folders, columns and keys.

A word that is added here is known in all of them.
"""

import re

from shardwright.core.splits import split_in

# These can mean nothing else, where a label or an annotation may as well be a class or a box.
_MASK_ONLY = "masks?|ground[ _-]?truths?"
MASK = f"{_MASK_ONLY}|seg|segmentations?|gt|labels?|annotations?"
_PARTS_OF_WORDS = re.compile("(?i)mask|seg|annot|label|gt|truth")

ANNOTATION_FOLDERS = (
    f"{MASK}|anns?|annots?|segmentation[a-z]*|trimaps|xmls?|jsons?|(?:panoptic|stuff)_.*|[a-z]*visuali[sz]ations?|"
    "gt(?:fine|coarse)"
)
_INSTANCES = "instances?(?:ids)?"
INSTANCE_FOLDER = re.compile(r"(?i)(annotations_)?instances?(_?masks?)?|segmentationobject(png)?")
INSTANCE_ENDING = re.compile(rf"(?i)_{_INSTANCES}(?=\.\w+$)")
NOT_OF_CLASSES = re.compile("(?i)object|instance|visuali[sz]ation|panoptic")

_ENDINGS = f"{MASK}|labelids|L"
MASK_ENDING = re.compile(rf"(?i)[ ._-]({_ENDINGS})$")  # of a file's stem
_AROUND_A_NAME = re.compile(
    rf"(?i)^(?:(?:masks?|image)[ _-]?)+|(?:[ ._-](?:{_ENDINGS}|{_INSTANCES}|gtfine|gtcoarse|leftimg8bit|0000))+$"
)
_COLUMN = re.compile(rf"(gt|semantic|class)?({MASK}|segs)(mask|map|image)?|semantic")
_IMAGE_COLUMNS = ("image", "img", "imageencoded", "imageraw", "imagebytes")
_MASKS_OR_OBJECTS = re.compile(r"(?i)objects?\b|bbox|boxes|masks?\b|segmentation|annotation")


# The folders that a project has beside its dataset.
_SHOWN = "outputs?|results?|readme|examples?|samples?|demos?|previews?|predictions?|visuali[sz]ations?|docs?"
_SIDE_FOLDER = re.compile(
    rf"(?i)(?:{_SHOWN})(?:[ ._-].*|[0-9]*|images?|imgs?)|.*[ ._-](?:{_SHOWN})|"
    "assets?|static|runs?[0-9]+|runs|wandb|checkpoints|src|scripts|utils|notebooks|te?mp|figs|documentation|github"
)
_SIDE_FOLDER_OR_CLASS = re.compile(
    "(?i)images?|imgs?|pics|pictures|photos|figures?|screenshots?|plots|graphs|charts|diagrams|media|icons|logos?|"
    "resources|misc|others?|paper|reports?|models?|logs|code|app|public"
)


def is_side_folder(name: str) -> bool:
    return bool(_SIDE_FOLDER.fullmatch(name)) and not split_in(name)


def may_be_side_folder(name: str) -> bool:
    """Such a name may as well be a class, or hold the dataset."""
    return is_side_folder(name) or bool(_SIDE_FOLDER_OR_CLASS.fullmatch(name))


def hints_at_mask(name: str) -> bool:
    """Enough to look at the pixels, and no more."""
    return bool(_PARTS_OF_WORDS.search(name))


def says_mask(name: str) -> bool:
    return bool(re.search(f"(?i){_MASK_ONLY}", name))


def ends_in_mask(folder: str) -> bool:
    """As PedMasks does."""
    return bool(re.search(f"(?i)({_MASK_ONLY})$", folder))


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:200].lower())


def is_image_column(name: str) -> bool:
    return plain_name(name) in _IMAGE_COLUMNS


def is_mask_column(name: str) -> bool:
    return bool(_COLUMN.fullmatch(plain_name(name)))


def may_hold_annotations(column: str) -> bool:
    return bool(_MASKS_OR_OBJECTS.search(column))


def image_stems_of_mask(stem: str) -> list[str]:
    """What the image of a mask may be called, the likeliest first."""
    bare = re.sub("_gt(Fine|Coarse)$", "_leftImg8bit", MASK_ENDING.sub("", stem))  # Cityscapes
    return [bare, stem, re.sub("^masks?", "image", stem), re.sub("^masks?[ _-]", "", stem)]


def shared_stem(stem: str) -> str:
    """The same for a mask and for each of `image_stems_of_mask`."""
    return _AROUND_A_NAME.sub("", stem)
