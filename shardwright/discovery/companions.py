"""Pictures that belong to other pictures: masks, depth maps, second views and copies in another size.

Names alone seldom tell, since classes often number their files alike. So a few of the pictures are looked at.
"""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from shardwright.core.filenames import extension
from shardwright.core.splits import split_in, words_of
from shardwright.core.vocabulary import hints_at_mask, is_mask_column
from shardwright.discovery.file_sample import folder_order, spread
from shardwright.discovery.pixel_looks import Looks
from shardwright.labels.folders import parts_of
from shardwright.labels.search_area import folder_of, is_format_folder, stem_of

Pairs = Sequence[tuple[str, str]]  # each companion with its image

# Words for what a picture is, and not for what it shows. The first two kinds are evidence enough.
_MEASURED = "depth depths disparity disp thermal infrared ir nir flow normals albedo matte alpha hr lr".split()
_COPIED = (
    "thumb thumbs thumbnail thumbnails optimized optimised resized compressed scaled grayscale greyscale augmented "
    "processed preprocessed cropped aug"
).split()
_SECOND = (
    "right r b high sharp clean cleaned denoised clear after output outputs target targets gt reference gray grey edge "
    "edges"
).split()
_FIRST = (
    "rgb color colour left l a lr low blur blurred blurry noisy noise noised hazy rainy before input inputs source "
    "original originals orig raw visible image images img imgs photo photos"
).split()
_ROLES = frozenset((*_MEASURED, *_COPIED, *_SECOND, *_FIRST))
_LOOKED_AT, _MOST_ROLES = 4, 6


class Companions(NamedTuple):
    kind: Literal["masks", "partners", "copies"]
    by_name: Mapping[str, Pairs]  # under a name for each kind of companion

    @property
    def example(self) -> tuple[str, str]:
        return next(iter(self.by_name.values()))[0]


def find_companions(images: Sequence[str], claimed: Sequence[str], looks: Looks) -> Companions | None:
    """Among `images`. A mask may also belong to one of the `claimed`, which have labels."""
    named = _by_their_roles(images, looks)
    if named and any(map(is_measured, named.by_name)):  # a coarse depth map would pass for a mask
        return named
    if not any(map(_may_be_mask, images)) and len(set(map(stem_of, images))) == len(images) and not claimed:
        return named  # so that plain class folders cost little
    groups = _with_partners(images, claimed)
    if masks := _masks(groups, looks):
        if hints_at_mask(masks[0][0]) or not all(looks.is_writing(name) for name, _ in masks[:_LOOKED_AT]):
            return Companions("masks", {"mask": masks})
        return named or Companions("partners", {"clean": masks})
    if not named and (twins := _twins(groups, len(images), looks)):
        return Companions("partners", {"target": twins})
    return named


def is_measured(role: str) -> bool:
    """As depth is, which makes it the images' target."""
    return role in _MEASURED


def is_copy_folder(name: str) -> bool:
    return not set(_COPIED).isdisjoint(words_of(name))


def _by_their_roles(images: Sequence[str], looks: Looks) -> Companions | None:
    """Where most images come in sets whose names differ in a word such as left or depth, or in their extension."""
    if _ROLES.isdisjoint(words_of("/".join(images))) and len(set(map(extension, images))) == 1:
        return None
    for key in (_without_roles, _by_number, _in_any_folder):
        sets = defaultdict[object, list[str]](list)
        for name in images:
            sets[key(name)].append(name)
        alike = defaultdict[tuple[str, ...], list[dict[str, str]]](list)
        for by_role in filter(None, map(_roles_in, sets.values())):
            alike[tuple(by_role)].append(by_role)
        usual = max(alike.values(), key=len, default=[])
        if len(usual) > 2 and 3 * len(usual) * len(usual[0]) > len(images) and (found := _confirmed(usual, looks)):
            return found
    return None


def _plain_folders(name: str) -> tuple[str, ...]:
    return tuple(part if _ROLES.isdisjoint(words_of(part)) else split_in(part) for part in parts_of(folder_of(name)))


def _plain_stem(name: str) -> tuple[str, ...]:
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+|[^\x00-\x7f]+", stem_of(name))
    return tuple(piece for piece in pieces if piece.lower() not in _ROLES)


def _without_roles(name: str) -> object:
    return _plain_folders(name), _plain_stem(name)


def _by_number(name: str) -> object:
    return _plain_folders(name), tuple(re.findall("[0-9]+", stem_of(name))) or name


def _in_any_folder(name: str) -> object:
    return _plain_folders(name)[:-1], _plain_stem(name)


def _roles_in(names: Sequence[str]) -> dict[str, str]:
    """The files of one set by what tells them apart, with the image first. Nothing if two are not told apart."""
    if not 1 < len(names) <= _MOST_ROLES:
        return {}
    words = {name: Counter(word for word in words_of(name.rpartition(".")[0]) if word in _ROLES) for name in names}
    shared = functools.reduce(Counter.__and__, words.values())
    roles = {min(words[name] - shared, key=_telling_order, default=""): name for name in names}
    if len(roles) == 1 and len(set(map(folder_of, names))) == 1:
        roles = {f".{extension(name)}": name for name in names}
    return {role: roles[role] for role in sorted(roles, key=_input_order)} if len(roles) == len(names) else {}


def _telling_order(word: str) -> tuple[bool, bool, int, str]:
    return word not in (*_MEASURED, *_COPIED), word not in _SECOND, _input_order(word)[0], word


def _input_order(role: str) -> tuple[int, str]:
    if role in _FIRST:
        return _FIRST.index(role), role
    is_plain = role in ("", ".jpg", ".jpeg")
    return len(_FIRST) + (0 if is_plain else 1 if role in _SECOND else 2), role


def _confirmed(sets: Sequence[dict[str, str]], looks: Looks) -> Companions | None:
    first, *others = sets[0]
    by_name = {role.lstrip(".") or "target": [(each[role], each[first]) for each in sets] for role in others}
    if all(role in _COPIED for role in others):
        # A copy beside its original has the right class, and only a folder of copies would become one.
        are_apart = len(set(map(folder_of, sets[0].values()))) > 1
        return Companions("copies", by_name) if are_apart else None
    some = spread(next(iter(by_name.values())), 6)
    is_a_map = first.startswith(".") and all(looks.is_map_of(*pair) for pair in some)
    if first.startswith(".") and not is_a_map and all(looks.are_one_picture(*pair) for pair in some):
        return None
    if is_a_map or not set(_MEASURED).isdisjoint(sets[0]) or looks.go_together(some):
        return Companions("partners", by_name)
    return None


def _with_partners(images: Sequence[str], claimed: Sequence[str]) -> list[Pairs]:
    """Each image with the one that it would belong to, in groups of those that are named alike."""
    by_key = defaultdict[object, list[str]](list)
    for name in (*claimed, *images):
        for key in dict.fromkeys(_keys(name)):
            by_key[key].append(name)
    groups = defaultdict[object, list[tuple[str, str]]](list)
    for name in images:
        sharing = sorted((by_key[key] for key in _keys(name)), key=len)  # the rarer a key, the more it says
        others = (other for names in sharing for other in names[:50] if _marks(other) != _marks(name))
        if partner := max(others, key=_is_near(name), default=None):
            groups[_marks(name)].append((name, partner))
    return list(groups.values())


def _is_near(name: str) -> Callable[[str], bool]:
    return lambda other: folder_order(folder_of(other)) == folder_order(folder_of(name))


def _may_be_mask(name: str) -> bool:
    """A JPEG is seldom one, unless its name says so."""
    return extension(name) not in ("jpg", "jpeg") or hints_at_mask(name)


def _masks(groups: Sequence[Pairs], looks: Looks) -> Pairs:
    likely = sorted(groups, key=lambda pairs: not hints_at_mask(pairs[0][0]))
    likely = [pairs for pairs in likely if _may_be_mask(pairs[0][0])]
    found: list[Pairs] = []
    for pairs in likely[:_LOOKED_AT]:
        if all(looks.is_mask_of(*pair) for pair in pairs[:_LOOKED_AT]):
            found.append(pairs)
            if len(found) > 1 or len(pairs) > 1 or hints_at_mask(pairs[0][0]):
                return found[0]
    return ()


def _twins(groups: Sequence[Pairs], images: int, looks: Looks) -> Pairs:
    namesakes = [(pair, pairs) for pairs in groups for pair in pairs if stem_of(pair[0]) == stem_of(pair[1])]
    if len(groups) > 8 or len(namesakes) <= max(3, images // 2):
        return ()
    return namesakes[0][1] if all(looks.are_twins(*pair) for pair, _ in spread(namesakes, _LOOKED_AT)) else ()


def _keys(name: str) -> Iterator[object]:
    """Those that a mask or a twin may share with its image."""
    stem, folder = stem_of(name), folder_of(name)
    yield stem
    yield re.sub("[ ._-][^ ._-]+$", "", stem)
    if numbers := re.findall("[0-9]+", stem):
        yield max(numbers, key=len)
    else:
        yield folder, ""  # as case_1/imaging and case_1/segmentation
    if folder_order(folder) and is_format_folder(folder.rpartition("/")[2]):
        yield folder_order(folder)


@functools.lru_cache(1 << 15)
def _marks(name: str) -> tuple[str, ...]:
    """What tells masks from images: a word in a folder's name, the end of the stem, or the extension."""
    folders = "/".join(part for part in parts_of(folder_of(name)) if hints_at_mask(part))
    own = folder_of(name).rpartition("/")[2]
    if ending := re.search("[ ._-]([A-Za-z]+)[0-9]?$", stem_of(name)):
        return folders, ending[1], extension(name), ""
    if (start := re.match("[A-Za-z]+", stem_of(name))) and is_mask_column(start[0]):  # as segmentation-7
        return folders, start[0], extension(name), ""
    if is_format_folder(own):
        return folders, "", extension(name), own
    return folders or folder_of(name), "", extension(name), ""
