import html
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright.converting.pictured_classes import samples_per_class, shown_classes
from shardwright.core.counts import ConversionCounts, Duplicates
from shardwright.core.outcome import CUT_FROM_COPIES
from shardwright.dataset.manifest import Manifest, ShardEntry, SplitEntry
from shardwright.features.objects import Objects
from shardwright.report.page import Previews, render_report
from tests.eager import build
from tests.helpers import features_of, make_files, photo_bytes, records, rejects

HOSTILE = "<img src=x onerror=document.title=1>&amp;"


@pytest.fixture
def spoilt(tmp_path):
    files = {f"train/cat/{n}.jpg": photo_bytes(n) for n in range(30)}
    files |= {f"train/{HOSTILE}/0.jpg": photo_bytes(0), "train/Cat/0.png": photo_bytes(99, format="BMP")}
    return make_files(tmp_path / "in", files | {"test/cat/1.jpg": photo_bytes(1), f"test/cat/{HOSTILE}.jpg": "<html>"})


@pytest.mark.slow
def test_the_summary_and_the_report_flag_what_spoils_training(spoilt, out):
    warnings = build(spoilt, out).warnings
    expected = [
        r"two splits \(1 case\).*test/cat/1.jpg \(test\) and train/cat/1.jpg \(train\)",
        r"different labels \(1 case\).*train/cat/0.jpg \(cat\)",
        "letter case: 'Cat' and 'cat'",
        "test is missing 2 classes",
        "imbalance in train: 'cat' has 30 records",
    ]
    assert len(warnings) == len(expected) and all(map(re.search, expected, warnings))
    page = (out / "report.html").read_text()
    assert all(warning in html.unescape(page) for warning in warnings)
    assert HOSTILE not in page


@pytest.mark.slow
def test_dropping_duplicates_keeps_the_test_copy_and_accounts_for_the_rest(spoilt, out):
    result = build(spoilt, out, drop_duplicates=True, max_rejects=3)
    assert (result.found, result.written, result.reject_reasons) == (34, 30, {"duplicate": 3, "not an image": 1})
    assert {"train/cat/0.jpg", f"train/{HOSTILE}/0.jpg"} <= rejects(out).keys()  # one file with two labels
    assert rejects(out)["train/cat/1.jpg"] == "duplicate: the same bytes as test/cat/1.jpg"
    (warning,) = (warning for warning in result.warnings if "Identical" in warning)
    assert "all their 2 copies were rejected" in warning


def test_a_sound_dataset_has_no_warnings_and_its_reports_code_runs(pets, out, monkeypatch):
    assert build(pets, out, augment="flip", copies=2).warnings == []
    page = (out / "report.html").read_text()
    assert all(record["filename"].decode() in page for record in records(out)[:12])
    monkeypatch.chdir(out)
    for code, length in zip(re.findall("<pre>(.*?)</pre>", page, re.DOTALL), (4, 120), strict=True):
        exec(html.unescape(code), names := {})
        assert len(list(names["dataset"])) == length


@pytest.mark.slow
def test_the_originals_shown_are_a_draw_from_all_classes(tmp_path, out):
    build(make_files(tmp_path / "in", [f"{n % 10}/{n}.jpg" for n in range(80)]), out, augment="flip", copies=2)
    shown = re.findall(r"original</b><span[^>]*>(\d)/(\d+)", (out / "report.html").read_text())
    assert len(set(shown)) == 4 and len(dict(shown)) > 1


def section(page, title):
    return re.search(f"<h2>{title}</h2>(.*?)</section>", page, re.DOTALL)[1]


def names_by_box(part):
    return [re.findall(r"<span[^>]*>(.*?)</span>", html.unescape(box)) for box in part.split('class="group"')[1:]]


@pytest.mark.parametrize("options", [{"num_shards": 2}, {"num_shards": 3, "compression": "gzip"}])
@pytest.mark.slow_but_first
def test_rare_classes_and_identical_files_are_pictured_wherever_they_lie(tmp_path, out, options):
    names = [f"train/common/{n}.jpg" for n in range(700)] + [f"train/rare {n}/0.jpg" for n in range(5)]
    source = make_files(tmp_path / "my <pets>", names)
    copies = {"test/common/z.jpg": "train/common/9.jpg", "train/rare 0/z.jpg": "train/common/8.jpg"}
    copies["train/common/z.jpg"] = "train/common/7.jpg"
    make_files(source, {copy: (source / name).read_bytes() for copy, name in copies.items()})
    make_files(source, {f"train/common/broken{n}.jpg": "<html>" for n in range(5)})  # they have no place in a shard
    build(source / "*/*/*.jpg", out, **options)
    page = (out / "report.html").read_text()
    assert "<h1>Dataset report: my &lt;pets&gt;</h1>" in page and str(tmp_path) not in page
    common, *rare = names_by_box(section(page, "Samples of each class"))
    assert len(set(common)) == 4 and all(name.startswith("train/common/") for name in common)
    assert list(map(sorted, rare)) == [[names[700], "train/rare 0/z.jpg"], *([name] for name in names[701:])]
    assert names_by_box(section(page, "Identical files")) == [sorted(pair) for pair in copies.items()]


@settings(max_examples=30)
@given(st.integers(0, 3000))
def test_few_classes_are_all_pictured_and_many_are_not(total):
    names = list(map(str, range(total)))
    shown = shown_classes([*names, "absent"] if names else [], set(names))
    assert shown <= set(names) and len(shown) == min(total, 24) and len(shown) * samples_per_class(names) <= 48


def test_objects_are_counted_sized_and_accounted_for():
    summary = dict.fromkeys(("found", "written", "rejected", "ignored", "bytes_in", "bytes_out"), 3)
    summary |= {"warnings": [], "conversions": {}, "reject_reasons": {}}
    summary["annotations"] = {"found": 12, "written": 9, "clipped": 2, "no area": 3, CUT_FROM_COPIES: 5}
    splits = {"train": SplitEntry(3, 9, [ShardEntry("train-00000-of-00001.tfrecord", 3, 9, "", 1)], {"cat": 9})}
    plain = Manifest(features=features_of({"cat": 1}), splits=splits, summary=summary, options={})
    sides = Counter({64: 3})
    counts = ConversionCounts(widths=sides, heights=sides, source_sides=sides, box_sides=Counter({0: 1, 3: 8}))
    page = render_report(
        "in", replace(plain, features=features_of({"cat": 1}, Objects)), counts, Duplicates(), Previews({}, {}, [], [])
    )

    def rows(title):
        return re.findall(r'<tr><td>(.*?)</td><td class="number">(\d+)', section(page, title))

    assert "Counted in objects" in section(page, "Classes by split")
    assert rows("Box sizes") == [("under 1 px", "1"), ("1 px", "0"), ("2 to 3 px", "0"), ("4 to 7 px", "8")]
    assert [number for _, number in rows("Annotations")] == ["7", "2", "3"] and "cut 5 more" in page


def test_the_page_stays_small_for_a_huge_dataset():
    classes = {f"class {number}": number for number in range(20_000)}
    shards = [ShardEntry(f"train-{number:05d}-of-50000.tfrecord", 2000, 2 * 10**8, "", 1) for number in range(50_000)]
    summary = dict.fromkeys(("found", "written", "rejected", "ignored", "bytes_in", "bytes_out"), 10**6)
    summary |= {"warnings": [], "conversions": {}, "reject_reasons": {"empty file": 10**6}}
    splits = {"train": SplitEntry(10**8, 10**13, shards, classes)}
    manifest = Manifest(features=features_of(classes), splits=splits, summary=summary, options={})
    sides = Counter(range(1, 30_000))
    staged = ConversionCounts(
        widths=sides, heights=sides, source_sides=sides, reject_reasons=Counter(summary["reject_reasons"])
    )
    staged.absorb(ConversionCounts(reject_examples=[(f"{number}.jpg", "empty file") for number in range(10**5)]))
    page = render_report("huge", manifest, staged, Duplicates(), Previews({}, {}, [], []))
    assert len(page) < 50_000 and "class 19999" in page and "1,000,000" in page


PROBE = """<iframe src="out/report.html" width=390 onload="
const page = this.contentDocument;
document.body.textContent = JSON.stringify([
  page.title, page.images.length, [...page.images].every(image => image.naturalWidth > 0),
  page.documentElement.scrollWidth <= 390, page.body.innerText])"></iframe>"""


@pytest.mark.services
def test_in_a_real_browser(spoilt, out, tmp_path):

    build(spoilt, out, augment="rotate", copies=2)
    (tmp_path / "probe.html").write_text(PROBE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --dump-dom" + " --no-sandbox" * (
        os.geteuid() == 0
    )
    command = [
        shutil.which("chromium"),
        *flags.split(),
        f"--user-data-dir={tmp_path}/profile",
        f"file://{tmp_path}/probe.html",
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    title, images, all_drawn, fits, text = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert (title, all_drawn, fits) == ("Dataset report: in", True, True)
    assert images == (out / "report.html").read_text().count("data:image/") >= 12 + 1 + 2 * 3
    assert f"test/cat/{HOSTILE}.jpg" in text
    for heading in (
        "Classes by split",
        "Image sizes",
        "Shard sizes",
        "augmented copies",
        "Rejects",
        "Conversions",
        "Load it",
    ):
        assert heading in text
