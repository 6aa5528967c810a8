"""Every way to write one table gives the same rows."""

import io
import json
from types import SimpleNamespace

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from shardwright import UsageError
from shardwright.core.listing import File, LabelRow, Row
from shardwright.core.rejects import Reason, Rejected
from shardwright.labels import join
from shardwright.labels.base import LabelFile
from shardwright.labels.classes import read_classes
from shardwright.labels.column_source import BY_NAME, Claim, Claimed
from shardwright.labels.named_rows import NamedRows
from shardwright.labels.table import TableReader
from shardwright.options.labels import LabelOptions
from shardwright.storage import folder_at
from tests.label_rows import fields_of, read_rows

ROWS = [("a.jpg", "café"), ("b c.jpg", "NA"), ("007", "None"), ("d.jpg", "café")]
CSV = "path,label\n" + "".join(f"{name},{label}\n" for name, label in ROWS)
OBJECTS = [{"file_name": name, "label": label} for name, label in ROWS]


def excel(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for position, rows in enumerate(sheets):
        sheet = book.create_sheet() if position else book.active
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(rows):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "labels").write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_rows(LabelFile(folder_at(tmp_path), "labels"), folder_at(tmp_path), LabelOptions(**options)))

    return read


SPELLINGS = {
    "CSV": CSV,
    **{encoding: CSV.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "decomposed": CSV.replace("é", "e\u0301"),
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    **{f"delimiter {d!r}": CSV.replace(",", d) for d in ("\t", ";", "|", ", ", " , ", " ", "   ")},
    "quoted": '"' + CSV.strip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "blank rows": "\n" + CSV.replace("\n", "\n,\n\n"),
    "title": "Our labels\n\n" + CSV,
    "title with a comma": "Labels, exported on Monday\n" + CSV,
    "title with a usual name": "Name,Pets of 2024\n" + CSV,
    "Excel's sep line": "sep=;\n" + CSV.replace(",", ";"),
    "trailing commas": CSV.replace("\n", ",,\n"),
    "two files joined": "".join(CSV.splitlines(True)[at] for at in (0, 1, 2, 0, 3, 4)),
    "no header": CSV.partition("\n")[2],
    "list": CSV.partition("\n")[2].replace(",", " "),
    "usual names in capitals": CSV.replace("path,label", "Image ID,Target"),
    "only candidates": CSV.replace("path,label", "snapshot,animal"),
    "label first": "class,image_uri\n" + "".join(f"{label},{name}\n" for name, label in ROWS),
    "pandas index": ",id,breed\n" + "".join(f"{n},{name},{label}\n" for n, (name, label) in enumerate(ROWS)),
    "JSON Lines": "\n".join(map(json.dumps, OBJECTS)) + "\n\n",
    "JSON list": json.dumps(OBJECTS, indent=2),
    "JSON map": json.dumps(dict(ROWS)),
    "JSON map of objects": json.dumps({name: {"label": label} for name, label in ROWS}),
    "JSON pairs under a key": json.dumps({"version": 1, "labels": ROWS}),
    "JSON from pandas": json.dumps({key: {n: row[key] for n, row in enumerate(OBJECTS)} for key in OBJECTS[0]}),
    "JSON columns": json.dumps({key: [row[key] for row in OBJECTS] for key in OBJECTS[0]}),
    "comments": '# pets, "new\n#second line\n' + CSV.replace("007", "# more; from Monday\n#x.jpg is gone\n007"),
    "header as a comment": "# our pets\n# " + CSV,
    "index column named #": "#,id,breed\n" + "".join(f"{n},{name},{label}\n" for n, (name, label) in enumerate(ROWS)),
    "list with comments": "# file label\n" + CSV.partition("\n")[2].replace(",", " ") + "# end, at last\n#done\n",
    "CSV in a fence": f"```csv\n{CSV}```\n",
    "JSON after comments": "// ours\n/* all\nof them */\n" + json.dumps(OBJECTS, indent=2),
    "JSON in a fence": f"```json\n{json.dumps(OBJECTS)}\n```\n",
    "JSON Lines in a fence": "# ours\n```\n" + "\n".join(map(json.dumps, OBJECTS)) + "\n```\n",
    "Parquet": parquet(OBJECTS),
    "Excel": excel([["Read me"]], [["Our labels"], [], ["filename", "label"], *ROWS]),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_of_one_table(read, name):
    assert [(row.name, row.target.as_written(), row.fault) for row in read(SPELLINGS[name])] == [
        (*row, None) for row in ROWS
    ]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("path;label\na.jpg;1,5\nb.jpg;2,0\n", ["1.5", "2"]),
        ("a.jpg;1,5\nb.jpg;2,0\n", ["1.5", "2"]),
        ("17;1,5\n18;2,0\n", ["1.5", "2"]),
        ('path,label\na.jpg,"1,5"\n', ["1.5"]),
        (excel([["id", "label"], [17, 1.5], [18, 2]]), ["1.5", "2"]),
        ("a.jpg,cat;dog\nb.jpg,cat;bird\n", ["cat;dog", "cat;bird"]),
        ("a.jpg cat,dog\nb.jpg cat,bird\n", ["cat,dog", "cat,bird"]),
        ("a.jpg golden retriever\nb.jpg pug\n", ["golden retriever", "pug"]),
        ("x17 3\nx18 4\n", ["3", "4"]),
        ("id,0,1\nx,1,0\ny,1,1\n", [("0",), ("0", "1")]),
        ("id,dog,cat\nx,1,1.0\ny,0,0\nz,True,\n", [("cat", "dog"), (), ("dog",)]),
        ('{"file_name": "a.jpg", "tags": ["b", "a"]}', [("a", "b")]),
        ('{"cat": ["a.jpg", "b.jpg"], "dog": ["c.jpg"]}', ["cat", "cat", "dog"]),
        ('{"a.jpg": "cat", "a.jpg": "dog"}', ["cat", "dog"]),
        ("id,label,label_name\nx,3,cat\n", ["3"]),
    ],
)
def test_labels(read, content, labels):
    assert [row.target.as_written() for row in read(content)] == labels


def test_rows_are_numbered_as_an_editor_shows_them(read):
    rows = read('Title\n\npath,label,note\na.jpg,cat,"two\nlines"\n\nb.jpg,dog,,surplus\n')
    assert [(row.origin.number, row.fault) for row in rows] == [
        (4, None),
        (7, Rejected("b.jpg", Reason.UNREADABLE_ROW, "it has more cells than the header")),
    ]


def test_named_columns_settle_an_ambiguous_file(read):
    content = "left,right,age,weight\na.jpg,b.jpg,3,4.5\n"
    with pytest.raises(UsageError, match=r"'left', 'right', 'age', 'weight'.*--path-column"):
        read(content)
    with pytest.raises(UsageError, match="--label-column"):
        read(content, path_column="right")
    assert [
        (row.name, row.target.as_written()) for row in read(content, path_column="right", label_column="weight")
    ] == [("b.jpg", "4.5")]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "empty"),
        ("path,label\n", "no rows"),
        ("path\na.jpg\n", "no label column"),
        ("path,label,class\na.jpg,1,2\n", "--label-column"),
        ('path,label\na.jpg,"cat\nb.jpg,dog\n', "row 2.*quote"),
        ('{"file_name": "a.jpg", "label": 1}\n{oops\n', "row 2 is not valid JSON"),
        ('{"images": [], "annotations": []}', "COCO"),
        ('// ours\n{\n"a.jpg": "cat", // sure\n}', "not valid JSON.*line 3"),
        ("{'a.jpg': 'cat', 'b.jpg': 'dog'}", "not valid JSON"),
        (b"PAR1 and no more", "damaged Parquet"),
        (b"PK\3\4 and no more", "spreadsheet"),
        (bytes(range(256)), "no table"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_with_the_cause(read, content, complaint):
    with pytest.raises(UsageError, match=f"labels: .*{complaint}"):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        "b\r\n\r\né\r\n",
        "b, é",
        "```\nb\né\n```",
        "# ours\nb\né",
        '```json\n["b", "é"]\n```',
        '["b", "é"]',
        '{"é": 1, "b": 0}',
        '{"1": "é", "0": "b"}',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_classes_files(tmp_path, content, encoding):
    (tmp_path / "classes").write_bytes(content.encode(encoding))
    assert read_classes(LabelFile(folder_at(tmp_path), "classes")) == ("b", "é")


def test_broken_json_is_no_list_of_classes(tmp_path):
    (tmp_path / "classes").write_text('// ours\n[\n"a",\n"b",\n]')
    with pytest.raises(UsageError, match="its JSON is no list"):
        read_classes(LabelFile(folder_at(tmp_path), "classes"))


def column(cells, delimiter):
    return f"path{delimiter}label\n" + "".join(f'{n}.jpg{delimiter}"{cell}"\n' for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["1,234", "2.5"], ",", ["1234", "2.5"]),
        (["1,234", "2,5"], ",", ["1.234", "2.5"]),
        (["1,234", "0,125"], "\t", ["1.234", "0.125"]),
        (["1,234", "12,345,678"], ",", ["1234", "12345678"]),
        (["1,234.5", "−3.75", "1\u00a0000.5"], ",", ["1234.5", "-3.75", "1000.5"]),
        (["1.234,5", "1.234", "1 000,5", "2.5"], ";", ["1234.5", "1.234", "1000.5", "2.5"]),
        (["1.234,5", "1.234", "1.000.000"], ";", ["1234.5", "1234", "1000000"]),
        (["1,234", "7"], ";", ["1.234", "7"]),
        (["1.234", "7"], ";", ["1.234", "7"]),
        (["10.200.300", "10.200", "1 234", "a,b"], ",", ["10.200.300", "10.200", "1 234", "a,b"]),
    ],
)
def test_the_column_tells_a_decimal_mark_from_a_thousands_separator(read, cells, delimiter, expected):
    assert [row.target.as_written() for row in read(column(cells, delimiter))] == expected


def test_a_number_with_two_readings_is_not_guessed(read):
    with pytest.raises(UsageError, match=r"row 3 says '1,234', which could be 1\.234 or 1234"):
        read(column(["950", "1,234"], ","))
    assert [row.target.as_written() for row in read(column(["950", "1,234"], ","), label_type="class")] == [
        "950",
        "1,234",
    ]
    assert fields_of(read('path,label,place\na.jpg,x,"1,234"\n', keep_columns="place")[0]) == {"place": "1,234"}


def of_rows(root):
    return join.Join(
        (NamedRows(name="rows", readers=(TableReader(LabelFile(folder_at(root), "labels.csv")),), root=str(root)),)
    )


def joined(rows, names, root, buckets=1):
    sources, items = of_rows(root), [*(Claim("rows", row.name, row) for row in rows), *map(File, names)]
    for round in sources.rounds:
        keyed = list(join.with_buckets(items, sources, round, buckets))
        groups = ([each for bucket, each in keyed if bucket == at] for at in range(buckets))
        items = [found for group in groups for found in join.match(group, sources, round)]
    search = SimpleNamespace(options=LabelOptions(), source=SimpleNamespace(root=folder_at(root)))
    return list(join.read_claims(items, sources, search))


FILES = ["cats/007.jpg", "cats/1.JPG", "cats/é.png", "dogs/1.jpg", "dogs/2.jpg", "dogs/2.png", "v1.2.jpg"]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        *(
            (name, "cats/007.jpg")
            for name in ("cats/007.jpg", "007.jpg", "007", "cats\\007", "./cats//007.jpg", "007.JPG")
        ),
        *((name, "cats/007.jpg") for name in ("{root}/cats/007.jpg", "C:\\old\\cats\\007.jpg", "gs://b/cats/007.jpg")),
        ("../{base}/cats/007.jpg", "cats/007.jpg"),
        ("{base}/cats/007.jpg", "cats/007.jpg"),
        ("e\u0301.png", "cats/é.png"),
        ("v1.2", "v1.2.jpg"),
        ("dogs/2.png", "dogs/2.png"),
        ("1", "ambiguous row"),
        ("dogs/2", "ambiguous row"),
        *((name, "row without an image") for name in ("7", "dogs/007.jpg", "007.png", "{root}-other/v1.2.jpg", "")),
    ],
)
def test_a_row_finds_its_file_or_says_why_not(read, tmp_path, written, expected):
    rows = read(f"path,label\n{written.format(root=tmp_path, base=tmp_path.name)},x\n")
    items = joined(rows, FILES, tmp_path)
    (found,) = [item for item in items if not isinstance(item, File)]
    assert (found.file.name if isinstance(found, Row) else found.fault.reason) == expected
    assert sorted(getattr(item, "file", item).name for item in items if not isinstance(item, LabelRow)) == FILES


@pytest.mark.parametrize("buckets", [1, 97])
@pytest.mark.parametrize(("second", "fault"), [("dog", Reason.ROWS_DISAGREE), ("cat", None)])
def test_two_spellings_of_one_file_are_one_image(read, tmp_path, second, fault, buckets):
    rows = read(f"path,label\na.jpg,{second}\npets/a.jpg,cat\npets/b.jpg,owl\n")
    items = joined(rows, ["pets/a.jpg", "pets/b.jpg"], tmp_path, buckets)
    assert len(items) == 2
    assert {item.file.name: item.fault and item.fault.reason for item in items} == {
        "pets/a.jpg": fault,
        "pets/b.jpg": None,
    }


def test_a_million_namesakes_do_not_meet_on_one_worker(read):
    rows = read("".join(f"{n:06}/image.jpg,cat\n" for n in range(100)))
    found = (Claimed(File(row.name), (Claim("rows", row.name, row),)) for row in rows)
    assert len({bucket for bucket, _ in join.with_buckets(found, of_rows("/"), BY_NAME, 4096)}) > 90
