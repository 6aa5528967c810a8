import fnmatch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.labels.file_matching import ByWildcards
from shardwright.labels.search_area import SearchArea
from shardwright.labels.wildcards import captured
from shardwright.storage.selection import Selection


@pytest.mark.parametrize(
    ("pattern", "name", "captures"),
    [
        ("*_sat.jpg", "a_1_sat.jpg", ("a_1",)),
        ("*_sat.jpg", "x/a_sat.jpg", None),
        ("*/images/*_*.tif", "test/images/01_b_test.tif", ("test", "01_b", "test")),
        ("**/*.png", "a/b/c.png", ("a/b/", "c")),
        ("**/*.png", "c.png", ("", "c")),
        ("*", "a.b.jpg", ("a.b",)),
        ("*", "a/b/c.jpg", ("a", "b/c")),
        ("*.*", "a.jpg", ("a",)),
        ("{train,val}/*.{jpg,png}", "val/a.png", ("val", "a")),
        ("im[0-9]?*.jpg", "im123.jpg", ("123",)),
        ("(a)+{01..12}.jpg", "(a)+07.jpg", ("07",)),
    ],
)
def test_what_the_wildcards_match(pattern, name, captures):
    assert captured(pattern, name) == captures


@given(
    st.lists(st.sampled_from(["a", "b", "_", "*", "?", "[ab]", "[!a]", "{a,b_}"]), min_size=1, max_size=5),
    st.text("ab_", min_size=1, max_size=6),
)
def test_a_glob_captures_from_just_the_names_that_it_selects(pieces, name):
    pattern = "".join(pieces)
    assert (captured(pattern, name) is not None) == Selection(None, pattern).includes(name)
    assert "{" in pattern or (captured(pattern, name) is not None) == fnmatch.fnmatchcase(name, pattern)


@pytest.mark.parametrize(
    ("images", "files", "paired"),
    [
        ("*_sat.jpg 1_sat.jpg 2_sat.jpg", "*_mask.png 2_mask.png 3_mask.png", {"2_sat.jpg": ["2_mask.png"]}),
        ("*/i/*.png a/i/a.png b/i/b.png", "*/m/*.png a/m/x.png a/m/y.png", {"a/i/a.png": ["a/m/x.png", "a/m/y.png"]}),
        ("*.jpg a.jpg b.jpg", "*_*.png a_1.png a_2.png", {"a.jpg": ["a_1.png", "a_2.png"]}),
        ("{train,val}/*.jpg train/a.jpg val/b.jpg", "*.png b.png", {"val/b.jpg": ["b.png"]}),
        ("*/*.jpg train/a.jpg train/b.jpg", "*/*.png train/c.png val/a.png", {}),
    ],
)
def test_pairing(images, files, paired):
    (image_pattern, *images), (file_pattern, *files) = images.split(), files.split()
    _, pairs = ByWildcards(SearchArea(Selection(None, file_pattern)), "", (("", image_pattern),)).fitted(files, images)
    assert pairs == {file: [image] for image, own in paired.items() for file in own}
