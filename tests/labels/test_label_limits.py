"""Small files that expand. One process reads them all, with little memory and time."""

import io
import json
import re
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from tests.labels.test_label_files import excel

READ_ALL = """
import json, os, resource, sys
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # its own pool reserves far more than it uses
import pyarrow.parquet
from shardwright import UsageError
from shardwright.labels.base import LabelFile
from shardwright.labels.classes import read_classes
from tests.label_rows import read_rows
from shardwright.options.labels import LabelOptions
from shardwright.storage import folder_at

resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
resource.setrlimit(resource.RLIMIT_DATA, (700 << 20, 700 << 20))
folder, said = folder_at(sys.argv[1]), {}
for name in sorted(os.listdir(sys.argv[1])):
    file = LabelFile(folder, name)
    try:
        found = read_classes(file) if name.startswith("classes") else read_rows(file, folder, LabelOptions())
        said[name] = f"{sum(1 for _ in found)} rows"
    except UsageError as error:
        said[name] = str(error)
print(json.dumps(said))
"""
DEEP = "[" * 900 + '"x"' + "]" * 900
DEEP_OBJECT = '{"a":' * 900 + "1" + "}" * 900
TABLE = [["file", "label"], ["a.jpg", "cat"]]


def with_cell(address):
    book, file = openpyxl.load_workbook(io.BytesIO(excel(TABLE))), io.BytesIO()
    book.active[address] = "x"
    book.save(file)
    return file.getvalue()


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def parquet(batches=1, **columns):
    table, file = pyarrow.table(columns), io.BytesIO()
    table = pyarrow.concat_tables([table] * batches)
    # Without Arrow's own schema, a dictionary reads back as plain text.
    pyarrow.parquet.write_table(table, file, compression="zstd", store_schema=False, use_dictionary=batches == 1)
    return file.getvalue()


def cases():
    shared = pyarrow.DictionaryArray.from_arrays([0] * 5000, ["x" * 900_000])
    names, long = [f"{n}.jpg" for n in range(5000)], "x" * 50_000_000
    yield "shared.parquet", parquet(file=names, label=names, unused=shared), "^5000 rows"
    yield "unused.parquet", parquet(16, file=["a.jpg"], label=["cat"], unused=[long]), "^16 rows"
    yield "used.parquet", parquet(8, file=["a.jpg"], label=[long]), "column 'label' unpacks to 400 MB"
    yield "label.parquet", parquet(file=["a.jpg"], label=[long]), "more than 100,000 characters"
    yield "label.csv", f"file,label\na.jpg,{long}\n", "row 2 has more than 16,000,000 characters"
    yield "shorter-label.csv", f'file,label\na.jpg,"{long[:200_000]}"\n', "row 2 .* more than 100,000 characters"
    yield "label.txt", f"a.jpg {long[:5_000_000]}\n", "row 1 .* more than 100,000 characters"
    yield "label.json", json.dumps({"a.jpg": long}), "more than 100,000 characters"
    yield "large.csv", "file,label,note\n" + f"a.jpg,猫🐈,{long[:10_000]}\n" * 10_000, "^10000 rows"
    yield "wide.csv", "file,label" + ",x" * 5_000_000, "more than 50,000 columns"
    yield "quote.csv", 'file,label,note\na.jpg,cat,"' + f"{long[:1000]}\n" * 20_000, "row 2 has more than"
    yield "z.xlsx", with_cell("Z1048576"), "1,048,576 rows and 26 columns"
    yield "xfd.xlsx", with_cell("XFD1048576"), "1,048,576 rows and 16,384 columns"
    yield "near.xlsx", with_cell("Z1000"), "^2 rows"
    yield "bomb.xlsx", zipped({"xl/worksheets/sheet1.xml": f"<a>{long * 2}</a>"}), "unpacks to 100 MB"
    cells = '<c t="s"><v>0</v></c>' * 2000
    parts = {"xl/sharedStrings.xml": f"<si><t>{long[:900_000]}</t></si>", "xl/sheet1.xml": f"<row>{cells}</row>"}
    yield "copies.xlsx", zipped(parts), "unpacks to 1.0 GB"
    cell = '<table:table-cell table:number-columns-repeated="1000" office:value-type="float"/>'
    row = f'<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>'
    yield "repeats.ods", zipped({"content.xml": row}), "1,000,000 rows and 1,000 columns"
    records = b"\0\4" + (1_048_575).to_bytes(4, "little") + b"\2\4" + (25).to_bytes(4, "little")
    yield "z.xlsb", zipped({"xl/worksheets/sheet1.bin": records}), "1,048,576 rows and 26 columns"
    for kind, deep in {"list": DEEP, "object": DEEP_OBJECT, "deeper": "[" * 100_000}.items():
        yield f"{kind}-label.json", f'{{"a.jpg": {deep}}}', "nested more than 50 deep"
        row = f'{{"file": "a.jpg", "label": 1, "other": {deep}}}\n'
        yield f"{kind}-column.jsonl", row * 2, "nested more than 50 deep"
        yield f"{kind}-whole.json", deep, "nested more than 50 deep|neither an object nor a pair"
        yield f"classes-{kind}.json", deep, "no list of names"
    yield "quotes.json", '{"a.jpg": ' + "[" * 45 + '"x"' + "]" * 45 + "}", "holds nested objects"
    yield "classes-long.txt", long, "over 32.0 MB"
    yield "classes-many.txt", "ab\n" * 10_000_000, "more than 1,000,000 classes"
    yield "classes-twice.txt", "".join(f"{n}\n" for n in [*range(200_000), 199_999]), "'199999' twice"


@pytest.mark.services
def test_what_expands_is_read_or_refused_within_the_caps(tmp_path):
    expected = {}
    for name, content, outcome in cases():
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        expected[name] = outcome
    done = subprocess.run([sys.executable, "-c", READ_ALL, tmp_path], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    said = json.loads(done.stdout)
    assert {name: said[name] for name in expected if not re.search(expected[name], said[name])} == {}
    assert max(map(len, said.values())) < 500
