import dataclasses
import html
import re

from shardwright.commands.verify.result import Problem, VerifyResult
from shardwright.core.results import BuildResult


def cells(result):
    rows = re.findall("<th.*?>(.*?)</th>(.*?)</tr>", result._repr_html_(), re.DOTALL)
    return {title: [html.unescape(line) for line in re.findall("<div>([^<]*)</div>", lines)] for title, lines in rows}


def test_a_build_shows_the_fields_that_say_something():
    result = BuildResult(
        output="/data/<b>",
        status="built",
        written=1200,
        bytes_out=2_500_000,
        splits={"train": {"records": 1200, "shards": 1, "bytes": 2_500_000}},
        classes={"<script>": 0, "a\x1b[2J": 1},
    )
    assert cells(result) == {
        "output": ["/data/<b>"],
        "status": ["built"],
        "written": ["1,200"],
        "bytes_out": ["2.5 MB"],
        "splits": ["train: records 1,200, shards 1, bytes 2.5 MB"],
        "classes": ["<script>: 0, a\\x1b[2J: 1"],
    }


def test_a_long_list_of_problems_is_cut_on_show_only():
    result = VerifyResult(path="p", status="damaged", problems=[Problem(f"{n}.tfrecord", "cut") for n in range(1020)])
    assert cells(result)["problems"][-2:] == ["19.tfrecord: cut", "and 1,000 more"]
    assert VerifyResult.from_dict(dataclasses.asdict(result)) == result
