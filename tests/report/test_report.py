import html
import json
import os
import re
import shutil
import subprocess
from collections import Counter

import pytest

from shardwright.dataset.manifest import Manifest, ShardEntry, SplitEntry
from shardwright.model.counts import ConversionCounts, Duplicates
from shardwright.report.page import render_report
from tests.helpers import build, make_files, photo_bytes, records, rejects

HOSTILE = "<img src=x onerror=document.title=1>&amp;"


@pytest.fixture
def spoilt(tmp_path):
    files = {f"train/cat/{n}.jpg": photo_bytes(n) for n in range(30)}
    files |= {f"train/{HOSTILE}/0.jpg": photo_bytes(0), "train/Cat/0.png": photo_bytes(99, format="BMP")}
    return make_files(tmp_path / "in", files | {"test/cat/1.jpg": photo_bytes(1), f"test/cat/{HOSTILE}.jpg": "<html>"})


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


def test_dropping_duplicates_keeps_the_test_copy_and_accounts_for_the_rest(spoilt, out):
    result = build(spoilt, out, drop_duplicates=True, max_rejects=1)
    assert (result.found, result.written, result.reject_reasons) == (
        34,
        31,
        {"duplicate": 2, "not an image": 1},
    )
    assert rejects(out)["train/cat/1.jpg"] == "duplicate: the same bytes as test/cat/1.jpg"
    assert not [warning for warning in result.warnings if "Identical" in warning]


def test_a_sound_dataset_has_no_warnings_and_its_reports_code_runs(pets, out, monkeypatch):
    assert build(pets, out, augment="flip", copies=2).warnings == []
    page = (out / "report.html").read_text()
    assert all(record["filename"].decode() in page for record in records(out)[:12])
    monkeypatch.chdir(out)
    for code, length in zip(re.findall("<pre>(.*?)</pre>", page, re.DOTALL), (4, 120), strict=True):
        exec(html.unescape(code), names := {})
        assert len(list(names["dataset"])) == length


def test_the_originals_shown_are_a_draw_from_all_classes(tmp_path, out):
    build(make_files(tmp_path / "in", [f"{n % 10}/{n}.jpg" for n in range(80)]), out, augment="flip", copies=2)
    shown = re.findall(r"original</b><span>(\d)/(\d+)", (out / "report.html").read_text())
    assert len(set(shown)) == 4 and len(dict(shown)) > 1


def test_the_page_stays_small_for_a_huge_dataset():
    classes = {f"class {number}": number for number in range(20_000)}
    shards = [ShardEntry(f"train-{number:05d}-of-50000.tfrecord", 2000, 2 * 10**8, "", 1) for number in range(50_000)]
    summary = dict.fromkeys(("found", "written", "rejected", "ignored", "bytes_in", "bytes_out"), 10**6)
    summary |= {"warnings": [], "conversions": {}, "reject_reasons": {"empty file": 10**6}}
    splits = {"train": SplitEntry(10**8, 10**13, shards, classes)}
    manifest = Manifest(compression="none", classes=classes, features={}, splits=splits, summary=summary, options={})
    sides = Counter(range(1, 30_000))
    staged = ConversionCounts(
        widths=sides, heights=sides, source_sides=sides, reject_reasons=Counter(summary["reject_reasons"])
    )
    staged.absorb(ConversionCounts(reject_examples=[(f"{number}.jpg", "empty file") for number in range(10**5)]))
    page = render_report(manifest, staged, Duplicates(), {}, [])
    assert len(page) < 50_000 and "class 19999" in page and "1,000,000" in page


PROBE = """<iframe src="out/report.html" width=1100 onload="
const page = this.contentDocument;
document.body.textContent = JSON.stringify([
  page.title, page.images.length, [...page.images].every(image => image.naturalWidth > 0),
  page.documentElement.scrollWidth <= 1100, page.body.innerText])"></iframe>"""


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
    assert (title, all_drawn, fits) == ("Dataset report", True, True)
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
