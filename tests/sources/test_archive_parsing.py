"""Our readers of zip and tar against the standard library's writers, and against damage."""

import random
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright import ShardwrightError
from shardwright.storage import folder_at, spool
from shardwright.storage.archives.member import Member
from shardwright.storage.archives.unpacking import Unpacker
from shardwright.storage.archives.zip_data import open_member, read_member
from shardwright.storage.selection import Selection
from shardwright.storage.spans import Span, Spans
from tests.sources.made import tarred, zipped

PART = st.text("abé猫 -=\n", min_size=1, max_size=45)
FILES = st.dictionaries(st.lists(PART, min_size=1, max_size=4).map("/".join), st.binary(max_size=1100), max_size=6)
WRITERS = [
    *(lambda files, m=method: zipped(files, m) for method in (0, 8, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)),
    *(lambda files, f=format: tarred(files, "", f) for format in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT)),
    lambda files: tarred(files, "gz"),
]


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    monkeypatch.setattr(spool, "_FILE_BYTES", 1500)
    folder, names = folder_at(tmp_path), iter(range(10**6))

    def unpack(data):
        folder.write(name := f"{next(names)}.zip", data)
        spans = Spans(folder, spool.Spool(folder.sub("spool")))
        found = {}
        for member in Unpacker(spans, 10**6).index_of(Member(name, Span.of(folder.stat(name)))).below():
            found[member.name] = read_member(spans, member.span, name)
            with open_member(spans, member.span, name) as file:
                assert file.read() == found[member.name]
        return found

    return unpack


@settings(max_examples=80)
@given(FILES, st.sampled_from(WRITERS))
def test_what_is_packed_comes_out(unpack, files, write):
    assert unpack(write(files)) == files


@pytest.mark.slow
def test_ustar_prefixes_large_members_and_joined_tars(unpack):
    long = {"d" * 120 + "/" + "f" * 90: random.Random(0).randbytes(700_000), "zeros": bytes(900_000)}
    assert unpack(tarred(long, format=tarfile.USTAR_FORMAT) + tarred({"b": b"2"})) == long | {"b": b"2"}
    assert all(unpack(write(long)) == long for write in WRITERS[:4])


@pytest.mark.parametrize("form", range(len(WRITERS)))
def test_damage_is_an_error_or_harmless(unpack, form):
    rng = random.Random(form)
    files = {f"{'é' * 60}/{number}": rng.randbytes(30) * 3 for number in range(3)}
    whole = WRITERS[form](files)
    used = len(whole.rstrip(b"\0"))
    for _ in range(40):
        with pytest.raises(ShardwrightError):
            unpack(whole[: rng.randrange(used)])
    refused = 0
    for _ in range(120):
        data = bytearray(whole)
        data[rng.randrange(used)] ^= 1 << rng.randrange(8)
        try:
            found = unpack(bytes(data))
        except ShardwrightError:
            refused += 1
            continue
        # In a plain tar, long names and contents have no checksum.
        assert len(found) == len(files) if form in (4, 5) else found == files
    assert refused > 20


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [("s-{008..010}.tar", ["s-009.tar", "s-010.tar"]), ("s-{9..10}.*", ["s-9.tar"]), ("{0..1}{1..2}", ["02"])],
)
def test_a_range_in_a_glob(tmp_path, pattern, matched):
    names = ["s-007.tar", "s-009.tar", "s-010.tar", "s-011.tar", "s-9.tar", "s-0009.tar", "02", "20"]
    assert list(filter(Selection(folder_at(tmp_path), pattern).includes, names)) == matched
