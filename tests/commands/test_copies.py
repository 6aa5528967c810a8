"""The parts of `audit` that tell copies from other pictures."""

import io
import json
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image as Pillow
from PIL import ImageDraw, ImageEnhance, ImageOps

from shardwright.commands.audit import content
from shardwright.commands.audit.findings import copy_groups, to_exclude
from shardwright.commands.audit.observations import AuditedImage
from shardwright.commands.audit.output import exclude_line
from shardwright.commands.audit.search import band_entries, candidate_pairs
from shardwright.commands.audit.signature import HASH_SIGNATURE, are_copies, as_array, signatures_of
from tests.helpers import photo, saved


def signatures(images):
    pictures = [content.working_copy(np.asarray(image)) for image in images]
    return as_array(signatures_of(picture, [content.content_box(picture)])[0] for picture in pictures)


def candidates(found):
    return candidate_pairs(band_entries(found, range(len(found)), range(len(found)))).astype(int)


def copies_among(images):
    found = signatures(images)
    pairs = candidates(found)
    return pairs[are_copies(found[pairs[:, 0]], found[pairs[:, 1]])].tolist() if len(pairs) else []


def recompressed(image, quality=85):
    return Pillow.open(io.BytesIO(saved(image, quality=quality)))


def letterboxed(image):
    return recompressed(ImageOps.pad(image.resize((160, 40)), (160, 160)))


def product(image, place=(50, 40)):
    shape, backdrop = Pillow.new("L", (60, 80)), Pillow.new("RGB", (160, 160), "white")
    ImageDraw.Draw(shape).ellipse((0, 0, 59, 79), 255)
    backdrop.paste(image.resize(shape.size), place, shape)
    return recompressed(backdrop)


@settings(max_examples=25)
@given(
    st.integers(0, 999),
    st.integers(60, 400),
    st.integers(60, 400),
    st.floats(0.85, 1.2),
    st.integers(30, 95),
    st.booleans(),
)
@pytest.mark.slow
def test_a_copy_is_found_whatever_its_size_exposure_quality_and_direction(seed, width, height, gain, quality, turns):
    original = photo(seed, 160, 120)
    copy = ImageEnhance.Brightness(original.resize((width, height))).enhance(gain)
    copy = recompressed(ImageOps.mirror(copy) if turns else copy, quality)
    assert copies_among([original, photo(seed + 1, 160, 120), copy]) == [[0, 2]]


@pytest.mark.parametrize("framed", [letterboxed, product])
def test_a_shared_frame_makes_no_pair_and_hides_none(framed):
    images = [framed(photo(seed, 80, 60)) for seed in range(40)]
    found, (first, second) = signatures(images), np.array(list(combinations(range(40), 2))).T
    assert not are_copies(found[first], found[second]).any()
    assert copies_among([*images, recompressed(ImageOps.mirror(images[7].resize((120, 120))))]) == [[7, 40]]


def test_one_outline_around_faint_patterns_makes_no_pair():
    found = signatures([product(ImageEnhance.Contrast(photo(seed).convert("L")).enhance(0.25)) for seed in range(30)])
    first, second = np.array(list(combinations(range(30), 2))).T
    assert not are_copies(found[first], found[second]).any()


def test_a_padded_copy_is_found_but_not_another_colour_or_place_of_one_shape():
    assert copies_among([photo(1, 160, 40), letterboxed(photo(1, 160, 40))]) == [[0, 1]]
    grey = photo(2).convert("L")
    red, blue = (ImageOps.colorize(grey, dark, "silver") for dark in ((160, 0, 0), (0, 50, 160)))
    assert copies_among([product(red), product(blue), product(red, (5, 5))]) == []


def test_an_object_is_found_though_brightening_burns_out_its_shadow():
    shadowed = Pillow.new("RGB", (160, 160), "white")
    ImageDraw.Draw(shadowed).ellipse((60, 100, 150, 140), (220, 220, 220))
    shadowed.paste(photo(3, 80, 90), (30, 25))
    pictures = [content.working_copy(np.asarray(ImageEnhance.Brightness(shadowed).enhance(gain))) for gain in (1, 1.2)]
    one, other = (signatures_of(each, content.views_of(each, content.content_box(each))) for each in pictures)
    verdicts = are_copies(as_array(one), as_array(other[:1] * len(one)))
    assert verdicts.any() and not verdicts[0]


@pytest.mark.parametrize("noise", [0, 3])
@pytest.mark.slow_but_first
def test_thousands_of_copies_are_joined_by_a_few_pairs_each(noise):
    found = np.repeat(signatures([photo(0)]), 2000)
    found["luma"] += np.random.default_rng(0).integers(0, noise + 1, found["luma"].shape, np.uint8)
    pairs = candidates(found)
    assert len(pairs) < 20 * len(found)
    images = [AuditedImage(id, id, "train", str(id), "") for id in range(len(found))]
    assert list(map(len, copy_groups((images[one], images[other]) for one, other in pairs))) == [2000]


def test_unrelated_pictures_are_not_even_candidates():
    found = np.zeros(3000, HASH_SIGNATURE)
    found["luma"] = np.random.default_rng(0).integers(0, 256, found["luma"].shape)
    assert len(candidates(found)) == 0


@settings(max_examples=8)
@given(st.randoms(use_true_random=False), st.integers(1, 5))
def test_candidates_do_not_depend_on_order_or_buckets(random, buckets):
    found = signatures([photo(seed % 4, 40 + seed, 36) for seed in range(16)])
    entries = band_entries(found, range(16), range(16))
    entries = entries[np.random.default_rng(random.getrandbits(32)).permutation(len(entries))]
    pieces = [candidate_pairs(entries[entries["key"] % buckets == bucket]) for bucket in range(buckets)]
    assert np.unique(np.concatenate(pieces), axis=0).tolist() == candidates(found).tolist() != []


SPLITS = ["test", "validation", "extra", "train"]


@given(st.lists(st.sampled_from(SPLITS), min_size=12, max_size=12), st.lists(st.tuples(*[st.integers(0, 11)] * 2)))
def test_groups_are_what_pairs_connect_and_exclusion_leaves_each_in_its_most_precious_split(splits, pairs):
    pairs = [(one, other) for one, other in pairs if one != other]
    images = [AuditedImage(id, id, split, str(id), "") for id, split in enumerate(splits)]
    groups = copy_groups((images[one], images[other]) for one, other in pairs)
    reaches = np.eye(12)
    for one, other in pairs:
        reaches[one, other] = reaches[other, one] = 1
    connected = {tuple(np.flatnonzero(row)) for row in np.linalg.matrix_power(reaches, 12) if np.count_nonzero(row) > 1}
    assert sorted(tuple(sorted(image.id for image in group)) for group in groups) == sorted(connected)
    assert groups == copy_groups((images[other], images[one]) for one, other in reversed(pairs))
    dropped = set(to_exclude(groups))
    for group in groups:
        best = min((image.split for image in group), key=SPLITS.index)
        assert set(group) - dropped == {image for image in group if image.split == best}


@given(st.binary().map(lambda name: name.decode(errors="surrogateescape")) | st.text('" #\n\u2028\ufeffaé'))
def test_any_name_survives_its_line(name):
    (line,) = f"{exclude_line(name)}\n".encode().decode("utf-8-sig").splitlines()
    assert (json.loads(line) if line.startswith('"') else line.strip()) == name
