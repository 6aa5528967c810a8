import html
import re
from collections import Counter

import pytest

from shardwright.core.counts import ConversionCounts, Duplicates
from shardwright.dataset.manifest import Manifest, ShardEntry, SplitEntry
from shardwright.report.page import Previews, render_report
from tests.helpers import features_of


def page_with(name="cat", **summary):
    numbers = dict.fromkeys(("found", "written", "rejected", "ignored", "bytes_in", "bytes_out"), 1)
    summary = numbers | {"warnings": [], "conversions": {}, "reject_reasons": {}} | summary
    splits = {"train": SplitEntry(1, 9, [ShardEntry("train-00000-of-00001.tfrecord", 1, 9, "", 1)], {name: 1})}
    manifest = Manifest(features=features_of({name: 0}), splits=splits, summary=summary, options={})
    sides = Counter([8])
    counts = ConversionCounts(widths=sides, heights=sides, source_sides=sides)
    return render_report("in", manifest, counts, Duplicates(), Previews({}, {}, [], []))


def test_what_was_inferred_has_a_section_if_there_is_any():
    assert "What was inferred" not in page_with() + page_with(inferred={})
    page = page_with(inferred={"Labels": "the column y", "Example": "a.jpg → cat"})
    section = re.search("What was inferred(.*?)</section>", page, re.DOTALL)[1]
    assert re.findall("<th>(.*)</th><td>(.*)</td>", section) == [("Labels", "the column y"), ("Example", "a.jpg → cat")]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('<script>"&amp;', '<script>"&amp;'),
        ("{{ 7 * 7 }}", "{{ 7 * 7 }}"),
        ("a\u202eb\n\udcff", "a\\u202eb\\n\\xff"),
        ("x" * 500, "x" * 400 + "…"),
    ],
    ids=["markup", "template", "controls", "long"],
)
def test_a_users_text_stays_text_wherever_it_goes(text, shown):
    page = page_with(text, warnings=[text], inferred={text: text}, conversions={text: 1}, reject_reasons={text: 1})
    assert [html.unescape(cell) for cell in re.findall(r">([^<>]*)</", page)].count(shown) == 6
