"""What people call masks, annotations and a project's side folders, in the names of files, folders, columns and keys.

A word that is added here is known in all of them.
"""

import re

from shardwright.core.splits import split_in, words_of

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
    "assets?|static|runs?[0-9]+|runs|wandb|checkpoints|src|scripts|utils|notebooks|te?mp|figs?|documentation|github|"
    "node_modules|venv|site-packages|css|js|g?ui|frontend|backend|web_?app|templates|uploads"
)
_SIDE_FOLDER_OR_CLASS = re.compile(
    "(?i)images?|imgs?|pics|pictures|photos|figures?|screenshots?|plots|graphs|charts|diagrams|media|icons|logos?|"
    "resources|misc|others?|paper|reports?|models?|logs|code|app|public|android|ios|website|weights|design"
)


# Words for what kind of files a folder holds. Those of the second set may also be classes, as raw is beside ripe.
_HOLDERS = frozenset(
    "image images img imgs pics picture pictures photos frames files data dataset datasets database collection jpg "
    "jpeg png processed preprocessed resized cropped augmented fotos bilder gambar".split()
)
_BESIDE_HOLDERS = frozenset(
    "my all the new old raw original originals clean cleaned final full main more extra sample samples source "
    "input set v".split()
)
_STAGE = re.compile("(?i)raw|originals?|(un|not|non)?(labell?ed|annotated)")
_DATE = re.compile("20[0-9]{2}[._-]?(0[1-9]|1[0-2])[._-]?[0-3][0-9]([ T_-][0-9 _.:-]+)?")
_SIZE = re.compile("[0-9]{2,4} ?[xX] ?[0-9]{2,4}|[0-9]+px")
_OF_IMAGES = "(?:images?|imgs?|data(?:set)?)[ _-]?"
_PORTION = re.compile(f"(?i)(?:(?:{_OF_IMAGES})?(?:batch|set|chunk|shard)|{_OF_IMAGES}part)[ _-]?[0-9]+")
_BATCH = re.compile("(?i)(part|fold(er)?|visit|session|vid(eo)?|clip|seq(uence)?)[ _-]?[0-9]+")
_SET_ASIDE = re.compile("(?i)(unlabell?ed|unsorted|backups?)([ _-]?(images?|imgs?|data))?")
_VERSION = re.compile(r"(?i)v(?:er(?:sion)?)?[ ._-]?([0-9]+(?:[._][0-9]+)*)")
_UNNAMED = re.compile(r"(?i)(new|untitled) folder( \(?[0-9]+\)?)?")


def is_batch(name: str) -> bool:
    """Whether it only numbers or dates a part of a dataset."""
    return is_portion(name) or bool(_BATCH.fullmatch(name) or _DATE.fullmatch(name))


def is_portion(name: str) -> bool:
    """A batch that is never a class, as a machine's part 1 or a person's session 1 may be."""
    return bool(_PORTION.fullmatch(name))


def version_in(name: str) -> tuple[int, ...]:
    """Empty unless the whole name is a version, as v2 and version_1.1 are."""
    found = _VERSION.fullmatch(name)
    return tuple(map(int, re.split("[._]", found[1]))) if found else ()


def is_set_aside(name: str) -> bool:
    """Whether it says that its pictures have no class yet, or are spare copies."""
    return bool(_SET_ASIDE.fullmatch(name))


def is_unnamed(name: str) -> bool:
    """As a file manager leaves a new folder."""
    return bool(_UNNAMED.fullmatch(name))


def is_plain_holder(name: str) -> bool:
    """Whether a folder's name may say nothing of what its pictures show."""
    rest = _SIZE.sub("", name)
    has_no_subject = rest.isascii() and not rest[:1].isdigit() and set(words_of(rest)) <= _HOLDERS | _BESIDE_HOLDERS
    return is_batch(name) or (has_no_subject and (rest != name or bool(words_of(rest))))


def is_generic(name: str) -> bool:
    """Whether it surely says nothing, as new_images and 250x250 do."""
    return is_plain_holder(name) and bool(_SIZE.search(name) or not _HOLDERS.isdisjoint(words_of(name)))


def is_stage_of_labelling(name: str) -> bool:
    """As raw_images, unlabeled and annotated are."""
    return bool(_STAGE.fullmatch(re.sub("(?i)images?|imgs?|data(set)?|[^a-z]", "", name)))


def names_a_collection(name: str) -> bool:
    """As Car Images and signs-dataset-v2 do. Beside others of its kind it may still be a class."""
    has_holder = re.search("(?i)image|imgs|photos|pictures|data[ _-]?set|data$", name)
    return is_plain_holder(name) or bool(has_holder) or not _HOLDERS.isdisjoint(words_of(name))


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


def has_mask_word(name: str) -> bool:
    return any(re.fullmatch(MASK, word) for word in words_of(name))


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
