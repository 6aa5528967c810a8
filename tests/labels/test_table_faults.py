"""Tables as public datasets and spreadsheets have them: the right labels, or a refusal with the cause."""

import csv
import functools
import io
import itertools
import json

import pytest

from shardwright import UsageError
from shardwright.features.captions import Captions
from shardwright.labels.base import LabelFile
from shardwright.labels.classes import read_classes
from shardwright.labels.table import read_table
from shardwright.options.build import BuildOptions
from shardwright.storage import folder_at
from tests.label_rows import fields_of
from tests.labels.test_label_files import excel, parquet

PET = ["cat", "dog"]
OXFORD = """#Image CLASS-ID SPECIES BREED ID
#ID: 1:37 Class ids
#SPECIES: 1:Cat 2:Dog
#BREED ID: 1-25:Cat 1:12:Dog
#All images with 1st letter as captial are cat images
Abyssinian_100 1 1 1
Abyssinian_101 1 1 1
beagle_1 5 2 4
"""
CELEBA = "3\nBald Smiling Young \n000001.jpg -1  1  1\n000002.jpg -1 -1  1\n000003.jpg  1 -1 -1\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="labels.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        folder = folder_at(tmp_path)
        notes, *rows = read_table(LabelFile(folder, name), folder, BuildOptions(**options))
        return notes, rows

    return read


@pytest.fixture
def labels(read):
    def labels(content, **options):
        return [(row.name, row.fault or row.target.as_written()) for row in read(content, **options)[1]]

    return labels


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("extension", [".jpg", ""])
@pytest.mark.parametrize("order", list(itertools.permutations(["file", "note", "label"])), ids="-".join)
def test_a_stray_quote_never_moves_a_label(labels, delimiter, extension, order):
    for notes in ({1: '"a 5', 2: 'inch"'}, {0: '"a', 4: 'b" c'}, {1: '"a', 2: '"b'}, {2: '"'}, {5: '"last'}, {1: '5"'}):
        rows = [{"file": f"p{n}{extension}", "note": notes.get(n, "ok"), "label": PET[n % 2]} for n in range(6)]
        lines = [order, *([row[column] for column in order] for row in rows)]
        content = "".join(delimiter.join(line) + "\n" for line in lines)
        assert labels(content) == [(row["file"], row["label"]) for row in rows], content


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("extension", [".jpg", ""])
@pytest.mark.parametrize("order", list(itertools.permutations(["file", "note", "label"])), ids="-".join)
def test_a_quoted_cell_may_have_several_lines(read, delimiter, extension, order):
    notes = [
        "two\nlines",
        'so, "then"\n\nwell, yes, no\n# not a comment\nend',
        "see\nb.jpg, c.jpg",
        "x" * 140_000 + "\ny",
    ]
    rows = [{"file": f"p{n}{extension}", "note": note, "label": PET[n % 2]} for n, note in enumerate(notes)]
    writer = csv.DictWriter(content := io.StringIO(), order, delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    found = read(content.getvalue(), keep_columns="note")[1]
    assert [(row.name, *fields_of(row).values(), row.target.as_written()) for row in found] == [
        tuple(r.values()) for r in rows
    ]
    assert csv.field_size_limit() == 131_072


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("file\tlabel\tnote\na.jpg\tred fox\t" + "x" * 140_000 + "\nb.jpg\tgrey fox\tx\n", {}, ["red fox", "grey fox"]),
        ("1,a\tx,y\n2,b\tx,y\n", {"name": "labels.tsv"}, ["x,y", "x,y"]),
        ("file,label\na.jpg,cat\n", {"name": "labels.tsv"}, ["cat"]),
        ('file\ta\tb\tlabel\na.jpg\t"5\tinch"\tcat\n', {}, ["cat"]),
        ("Our pets\n17,cat\n18,dog\n19,cat\n", {}, ["cat", "dog", "cat"]),
        ("file,y,age\na.jpg,cat,3\n", {}, ["cat"]),
        ("x,y\na.jpg,cat\n", {}, ["cat"]),
        ("label,file\n#f00,a.jpg\n#0f0,b.jpg\n", {}, ["#f00", "#0f0"]),
        (OXFORD, {"label_column": "2"}, ["1", "1", "5"]),
        (OXFORD, {"label_column": "3"}, ["1", "1", "2"]),
        ("a.jpg cat 3\nb.jpg dog 3\n", {"label_column": "2"}, ["cat", "dog"]),
        ("a.jpg red fox\nb.jpg grey fox\n", {"label_column": "2"}, ["red fox", "grey fox"]),
        ("a.jpg 3 train\nb.jpg 4 test\n", {}, ["3", "4"]),
        ("17 Boeing 707\n18 A320\n19 Falcon 900\n", {}, ["Boeing 707", "A320", "Falcon 900"]),
        ("a.jpg 1 5 7\nb.jpg 3\nc.jpg 2 4\n", {"label_type": "multi"}, ["1 5 7", "3", "2 4"]),
        ("image_id class\na.jpg 1 2\nb.jpg 3\nc.jpg 1 2\n", {"label_type": "multi"}, ["1 2", "3", "1 2"]),
        ("n1 shark\nn2 shark\nn3 hen\nn4 tench, Tinca\n", {}, ["shark", "shark", "hen", "tench, Tinca"]),
        ("animal,snap\na;b,x.jpg\na;c,y.jpg\n", {}, ["a;b", "a;c"]),
        ("Our labels\na.jpg cat train\nb.jpg dog test\n", {}, ["cat", "dog"]),
        ("Our labels\np0\tred fox\np1\tred fox\n", {}, ["red fox", "red fox"]),
        (CELEBA, {}, [("Smiling", "Young"), ("Young",), ("Bald",)]),
        (CELEBA, {"label_column": "Smiling"}, ["1", "-1", "-1"]),
        ("2\nimage_id x_1 width\na.jpg  95 226\nb.jpg  72 221\n", {"label_column": "width"}, ["226", "221"]),
        ("id,hat,beard\nx,1,-1\ny,-1.0,-1\n", {}, [("hat",), ()]),
        *(
            (content, {"label_type": "multi"}, [("red sun",), ("sea", "sun"), ("sand", "sea", "sun")])
            for content in (
                "a.jpg,red sun\nb.jpg,sun,sea\nc.jpg,sun,sea,sand\n",
                "a.jpg,red sun,,\nb.jpg,sun,sea,\nc.jpg,sun,sea,sand\n",
                "p0;red sun\np1;sun;sea\np2;sun;sea;sand\n",
                "image,tags\na.jpg,red sun\nb.jpg,sun,sea\nc.jpg,sun,sea,sand\n",
                "image,tag1,tag2,tag3\na.jpg,red sun\nb.jpg,sun,sea\nc.jpg,sun,sea,sand\n",
                excel([["a.jpg", "red sun"], ["b.jpg", "sun", "sea"], ["c.jpg", "sun", "sea", "sand"]]),
            )
        ),
        ("file,label\na.jpg,A cat on a mat.\n", {"label_type": "class"}, ["A cat on a mat."]),
        (
            "file,label\na.jpg,AM General Hummer SUV 2000\nb.jpg,bird of paradise\n",
            {},
            ["AM General Hummer SUV 2000", "bird of paradise"],
        ),
    ],
    ids=itertools.count(),
)
def test_labels(labels, content, options, expected):
    assert [label for _, label in labels(content, **options)] == expected


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("#1.jpg,cat\n# b.jpg,dog\n#note\nc.jpg,cat\n#2.jpg,dog\n", ["#1.jpg", "c.jpg", "#2.jpg"]),
        ("#1.jpg 0\n#2.jpg 1\n", ["#1.jpg", "#2.jpg"]),
        ("id,label\n#1,cat\n#second batch\nx2,dog\n", ["#1", "x2"]),
        (json.dumps({"pie": ["pie/1", "pie/2"], "soup": ["soup/3"]}), ["pie/1", "pie/2", "soup/3"]),
        (json.dumps({"pie": ["1001", 1002], "soup": ["1003"]}), ["1001", "1002", "1003"]),
        (json.dumps({"p1": ["sun"], "p2": ["sea", "sand"]}), ["p1", "p2"]),
        (json.dumps({"p1": [1, 2], "p2": [2, 3]}), ["p1", "p2"]),
        (json.dumps({"p1": [1, 2], "p2": [3]}), ["p1", "p2"]),
    ],
)
def test_names(labels, content, names):
    assert [name for name, _ in labels(content)] == names


def test_vertex_ai_rows_may_start_with_a_split(read):
    content = "TRAINING,gs://b/a.jpg,sun\ngs://b/b.jpg,sun,sea\nTEST,gs://b/c.jpg,sea,sand,sun\n"
    notes, rows = read(content, label_type="multi")
    assert [(row.name, row.split, row.target.as_written(), row.fault) for row in rows] == [
        ("gs://b/a.jpg", "training", ("sun",), None),
        ("gs://b/b.jpg", "training", ("sea", "sun"), None),
        ("gs://b/c.jpg", "test", ("sand", "sea", "sun"), None),
    ]
    assert ("Splits", "rows that name none go to training") in notes.inferred


def test_a_space_in_a_label_does_not_leak_into_the_split(labels):
    (_, fault), sound = labels("file label split\na.jpg red fox test\nb.jpg owl train\n")
    assert (fault.reason, sound) == ("unreadable row", ("b.jpg", "owl"))


def test_a_comma_in_another_column_makes_no_tag(labels):
    (_, fault), sound = labels("file,note,tags\na.jpg,well, yes,sun\nb.jpg,no,sea\n", label_type="multi")
    assert (fault.reason, sound) == ("unreadable row", ("b.jpg", "sea"))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (
            "Image Index,Finding Labels,Age,x,y\na.jpg,cat,20,0.1,0.2\n",
            "tried: --label-column 'Finding Labels' .*'cat'",
        ),
        ("file,x,y\na.jpg,1,2\n", "--label-column y .*'2'.*--label-column x .*'1'"),
        (OXFORD, "--label-column 2 .*'1'.*--label-column 3.*--label-type multi"),
        ("a.jpg 1 0\nb.jpg 0 1\n", "--label-column 2"),
        ("a.jpg cat 0.93\nb.jpg dog 0.5\n", "tried: --label-column 2 .*'cat'"),
        ("a.jpg 1\nb.jpg 1 5\nc.jpg 2\n", "--label-type multi"),
        ("a.jpg,sun\nb.jpg,sun,sea\nc.jpg,sun,sea,sand\nd.jpg,sea\n", "unequal length.*--label-type multi"),
        ("id,hat,beard\n" + "x,1,0\n" * 300 + "y,-1,1\n", r"-1 \(row 302\) as well as 0 \(row 2\). What does -1 mean"),
        ("id,hat,beard\nx,1,\ny,-1,1\n", "What does -1 mean"),
        ('file,label\n"a.jpg,cat\nb.jpg",dog\n', "row 2 has a quote"),
        ('file\tlabel\na.jpg\t"cat\nb.jpg\tdog"\n', "row 2 has a quote"),
        ("image,caption\na.jpg,A child climbs the stairs .\n", "--targets captions.*--label-type class"),
        ("a.jpg\tTwo dogs play in snow\nb.jpg\tA man is reading\n", "--targets captions.*--label-type class"),
        ('{"file_name": "a.jpg", "text": ["two dogs playing"]}', "--targets captions"),
        (
            "file,label\na.jpg,猫\n".encode("shift_jis") + "b.jpg,鳥、\n".encode("shift_jis"),
            "cannot be told.*--label-encoding",
        ),
    ],
    ids=itertools.count(),
)
def test_refusals(read, content, complaint):
    with pytest.raises(UsageError, match=f"labels.csv: .*{complaint}"):
        next(iter(read(content)))


@pytest.mark.parametrize(
    "content",
    [
        'image,caption\na.jpg,"""Stop"" on a sign, 1.0"\nb.jpg,1.0\na.jpg,e\u0301\n',
        'a.jpg#0\t"Stop" on a sign, 1.0\nb.jpg#0\t1.0\na.jpg#1\te\u0301\n',
        'image_name| comment_number| comment\na.jpg| 0| "Stop" on a sign, 1.0\nb.jpg| 0| 1.0\na.jpg| 1| e\u0301\n',
        parquet(
            [
                {"file_name": "a.jpg", "label": 1, "text": ['"Stop" on a sign, 1.0', "e\u0301"]},
                {"file_name": "b.jpg", "text": ["1.0"]},
            ]
        ),
    ],
    ids=itertools.count(),
)
def test_captions_stay_as_written_and_join(read, content):
    rows = read(content, targets="captions")[1]
    assert {
        name: functools.reduce(Captions.merged, [row.target for row in rows if row.name == name])
        for name in {row.name for row in rows}
    } == {"a.jpg": Captions(('"Stop" on a sign, 1.0', "e\u0301")), "b.jpg": Captions(("1.0",))}


def test_a_caption_may_have_line_breaks_and_open_quotes(labels):
    content = 'file,prompt\na.jpg,"One.\nTwo, three."\nb.jpg,"Stop\nc.jpg,a 5 inch nail"\n'
    assert [texts for _, texts in labels(content, targets="captions")] == [
        ("One.\nTwo, three.",),
        ('"Stop',),
        ('a 5 inch nail"',),
    ]


@pytest.mark.parametrize(
    ("content", "file", "columns"),
    [
        (
            "id;label;split\nx;cat;train\n",
            "semicolon-separated, UTF-8",
            "'id', the label is 'label', the split is 'split'",
        ),
        (
            "é.jpg a\n".encode("cp1252"),
            "space-separated",
            "column 1, the label is column 2",
        ),
        ('{"a.jpg": "cat"}'.encode("utf-16"), "JSON, UTF-16", "'file_name', the label is 'label'"),
        (parquet([{"id": "x", "a": 1, "b": 0}]), "Parquet", "'id', the one-hot labels are 'a', 'b'"),
    ],
    ids=itertools.count(),
)
def test_what_was_inferred_is_said(read, content, file, columns):
    notes = read(content)[0]
    assert dict(notes.inferred) == {"Labels": f"labels.csv ({file})", "Columns": f"the image is {columns}"}
    assert not notes.warnings


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("file,note\na.jpg,fine\n", "--label-column note"),
        ("a.jpg cat 3\nb.jpg dog 4\n", "--label-column 2"),
        ("a.jpg,a man on a horse\n" * 3, "--targets captions"),
    ],
)
def test_a_second_reading_is_stopped(read, content, said):
    with pytest.raises(UsageError, match=said):
        read(content)
    assert read(content, label_type="class")[1]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gbk", "猫 狗"),
        ("shift_jis", "猫 犬"),
        ("euc_kr", "개 새"),
        ("big5", "貓 狗"),
        ("cp1251", "кот пёс"),
        ("cp1250", "żółw pies"),
        ("cp1250", "kočka pes"),
        ("cp1254", "kuş ağaç"),
        ("cp1252", "café thé"),
    ],
)
def test_other_encodings(read, labels, tmp_path, encoding, names):
    content = "".join(f"{n}.jpg,{name}\n" for n, name in enumerate(names.split() * 3)).encode(encoding)
    with pytest.raises(UsageError, match=r"As Windows-1252 it says .*--label-encoding cp1252"):
        read(content)
    assert [label for _, label in labels(content, label_encoding=encoding)] == names.split() * 3
    (tmp_path / "classes").write_bytes(names.replace(" ", "\n").encode(encoding))
    file = LabelFile(folder_at(tmp_path), "classes")
    assert read_classes(file, encoding) == tuple(names.split())
    with pytest.raises(UsageError, match=r"classes: its text does not decode as utf-8.*--label-encoding"):
        read_classes(file, "utf-8")


def test_a_doubtful_name_is_noticed_however_late_it_comes(read):
    names = ["maçã", "pää", "Größe", "l’été", "«é»", "¿él?", "20°C", "Nestlé®", "AÇÃO", "œuf", "“Él”", "m²", "£5", "µm"]
    content = (f"x.jpg,{'plain' * 2000}\n" * 700 + "".join(f"a.jpg,{name}\n" for name in names)).encode("cp1252")
    with pytest.raises(UsageError, match="it says 'maçã'"):
        read(content)
    notes, rows = read(content, label_encoding="cp1252")
    assert (notes.warnings, [row.target.as_written() for row in rows[700:]]) == ((), names)


def test_text_that_starts_like_a_bitmap(labels):
    assert labels("BMW_1.jpg,Citroën\n") == [("BMW_1.jpg", "Citroën")]
