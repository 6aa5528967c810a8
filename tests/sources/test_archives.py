import os
import pickle
import struct
import tarfile
import zipfile
import zlib

import pytest
from PIL import Image

from shardwright import DamageError, StorageError, UsageError
from shardwright.options.build import BuildOptions
from shardwright.sources import source_of
from shardwright.sources.contents import look_at
from shardwright.storage import folder_at
from shardwright.storage.spool import Spool
from tests.helpers import make_files, photo_bytes, saved
from tests.sources.made import photos, take, tarred, zipped

PETS = photos("train/cat/1.jpg", "train/dog/é 2.jpg", "train/dog/bare", "test/cat/3.jpg") | {
    "README.md": b"words",
    "train/.DS_Store": b"x",
    "train/cat/empty.jpg": b"",
}
FORMS = {
    "stored.zip": lambda files: zipped(files, zipfile.ZIP_STORED),
    "deflated.ZIP": zipped,
    "bzip2.zip": lambda files: zipped(files, zipfile.ZIP_BZIP2),
    "lzma.zip": lambda files: zipped(files, zipfile.ZIP_LZMA),
    "plain.tar": tarred,
    "gnu.tar.gz": lambda files: tarred(files, "gz", tarfile.GNU_FORMAT),
    "a.tbz2": lambda files: tarred(files, "bz2"),
    "a.tar.xz": lambda files: tarred(files, "xz"),
    "gzip all the same.tar": lambda files: tarred(files, "gz"),
    "twice.zip": lambda files: zipped({"inner.tgz": tarred(files, "gz")}),
}


def inside(folder, files):
    return {f"{folder}/{name}": data for name, data in files.items()}


@pytest.mark.parametrize("wrapper", [".", "pets-1.0"])
@pytest.mark.parametrize("name", FORMS)
def test_an_archive_is_the_folder_that_it_unpacks_to(tmp_path, name, wrapper):
    litter = {"__MACOSX/pets-1.0/._x.jpg": b"x"} if wrapper != "." else {}
    make_files(tmp_path, {name: FORMS[name](inside(wrapper, PETS) | litter)})
    packed, loose = take(tmp_path / name), take(make_files(tmp_path / "loose", PETS))
    assert packed[:-1] == loose[:-1] and packed.labels["train/dog/bare"] == ("train", "dog")


def test_a_lone_split_folder_is_no_wrapper(tmp_path):
    make_files(tmp_path, {"a.zip": zipped(photos("test/cat/1.jpg"))})
    assert take(tmp_path / "a.zip").labels == {"test/cat/1.jpg": ("test", "cat")}


@pytest.mark.parametrize("name", ["deflated.ZIP", "plain.tar", "gnu.tar.gz"])
@pytest.mark.parametrize("form", ["{}", "set/{}", "ARCHIVE/{}", "ARCHIVE/set/{}"])
def test_options_name_files_inside(tmp_path, name, form):
    files = photos("img/1.jpg", "img/2.jpg") | {"meta/y.csv": "file,label\n1.jpg,a\n2.jpg,b\n", "names.txt": "b\na\n"}
    archive = make_files(tmp_path, {name: FORMS[name](inside("set", files))}) / name
    form = form.replace("ARCHIVE", str(archive))
    taken = take(archive, labels_from=form.format("meta/y.csv"), classes=form.format("names.txt"))
    assert taken.labels == {"img/1.jpg": ("train", "a"), "img/2.jpg": ("train", "b")}
    assert taken.classes == {"b": 0, "a": 1}


def test_metadata_is_found_inside_or_beside_and_labels_may_have_their_own_archive(tmp_path):
    images, table = photos("1.jpg", "2.jpg"), {"metadata.csv": "file_name,label\n1.jpg,a\n2.jpg,b\n"}
    files = {"all.zip": zipped(inside("x", images | table)), "two/images.zip": zipped(images), "y.zip": zipped(table)}
    make_files(tmp_path, files | inside("two", table) | inside("loose", images))
    expected = {"1.jpg": ("train", "a"), "2.jpg": ("train", "b")}
    assert take(tmp_path / "all.zip").labels == take(tmp_path / "two").labels == expected
    assert take(tmp_path / "loose", labels_from=tmp_path / "y.zip/metadata.csv").labels == expected
    with pytest.raises(UsageError, match=r"all.zip/nope.csv does not exist"):
        take(tmp_path / "all.zip", labels_from=tmp_path / "all.zip/nope.csv")


@pytest.mark.parametrize("annotations", [None, "masks", "{}/in/masks.zip/masks", "{}/masks.tgz"])
def test_masks_are_read_from_an_archive(tmp_path, annotations):
    masks = {"masks/1.png": saved(Image.new("L", (16, 12), 3), "PNG")}
    files = {"in/images.zip": zipped(photos("images/1.jpg")), "masks.tgz": tarred(masks, "gz")}
    make_files(tmp_path, files | ({} if "tgz" in str(annotations) else {"in/masks.zip": zipped(masks)}))
    (sample,) = take(
        tmp_path / "in", tmp_path / "out", annotations=annotations and annotations.format(tmp_path)
    ).samples.values()
    mask = pickle.loads(pickle.dumps(sample.target))
    assert mask.folder.read_unchanged(mask.file.name, mask.file.size, mask.file.stamp) == masks["masks/1.png"]


def test_input_may_lead_into_an_archive(tmp_path):
    make_files(tmp_path, {"a.zip": zipped(inside("pets", PETS))})
    assert take(tmp_path / "a.zip/pets/test").labels == {"cat/3.jpg": ("train", "cat")}
    assert list(take(tmp_path / "a.zip/pets/train/*/1.jpg").labels) == ["cat/1.jpg"]
    with pytest.raises(UsageError, match="has no folder"):
        take(tmp_path / "a.zip/nope")


@pytest.mark.parametrize("compression", ["", "gz"])
def test_imagenets_tar_of_tars(tmp_path, compression):
    classes = {f"n0{number}.tar": tarred(photos(f"n0{number}_1.JPEG", f"n0{number}_2.JPEG")) for number in (1, 2)}
    make_files(tmp_path, {"ILSVRC2012_img_train.tar": tarred(classes, compression)})
    taken = take(tmp_path / "ILSVRC2012_img_train.tar")
    assert taken.labels == {f"n0{n}/n0{n}_{i}.JPEG": ("train", f"n0{n}") for n in (1, 2) for i in (1, 2)}
    assert taken.data["n02/n02_2.JPEG"] == photo_bytes(1, 16, 12)


@pytest.mark.parametrize(
    ("archives", "expected"),
    [
        ({"train.zip": "a/1.jpg", "test.zip": "a/1.jpg"}, {"train/a/1.jpg": "train", "test/a/1.jpg": "test"}),
        ({"train.zip": "train/a/1.jpg", "val.zip": "val/a/1.jpg"}, {"train/a/1.jpg": "train", "val/a/1.jpg": "val"}),
        ({"part1.zip": "set/a/1.jpg", "part2.zip": "set/a/2.jpg"}, {"a/1.jpg": "train", "a/2.jpg": "train"}),
        ({"train/a.zip": "1.jpg", "test/a.zip": "1.jpg"}, {"train/a/1.jpg": "train", "test/a/1.jpg": "test"}),
    ],
)
def test_several_archives_unpack_side_by_side(tmp_path, archives, expected):
    make_files(tmp_path, {name: zipped(photos(member)) for name, member in archives.items()})
    expected = {name: (split, "a") for name, split in expected.items()}
    for given in (tmp_path, tmp_path / "**/*.zip", [tmp_path / name for name in archives]):
        assert take(given).labels == expected


@pytest.mark.parametrize("loose", ["deep/er/cat/1.jpg", "cat/no extension"])
def test_archives_beside_loose_images_are_ignored(tmp_path, loose):
    files = photos(loose) | {"a.zip": zipped(photos("dog/1.jpg")), "b.parquet": "x"}
    taken = take(make_files(tmp_path, files))
    assert (list(taken.labels), taken.ignored) == ([loose], 2)


def link(name, kind, target="/etc/hostname"):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, target
    return member


@pytest.mark.parametrize("compression", ["", "gz"])
def test_odd_members_of_a_tar_are_reported(tmp_path, compression):
    first, last = photo_bytes(1), photo_bytes(2)
    members = [("a/1.jpg", first), ("./a/1.jpg", last), ("/b/2.jpg", first), ("../../up.jpg", first)]
    members += [(link("a/s.jpg", tarfile.SYMTYPE), b""), (link("a/h.jpg", tarfile.LNKTYPE, "a/1.jpg"), b"")]
    members += [(link("a/pipe.jpg", tarfile.FIFOTYPE), b""), (os.fsdecode(b"b/caf\xe9.jpg"), first)]
    make_files(tmp_path / "in", {"a.tar": tarred(members, compression, tarfile.GNU_FORMAT)})
    taken = take(tmp_path / "in/a.tar", tmp_path / "in/out")
    assert taken.data == {"a/1.jpg": last, "b/2.jpg": first, os.fsdecode(b"b/caf\xe9.jpg"): first}
    assert taken.rejects == {
        "a/1.jpg (earlier)": "repeated name",
        "../../up.jpg": "name leads outside the archive",
        "a/s.jpg": "link in an archive",
        "a/h.jpg": "link in an archive",
        "a/pipe.jpg": "unreadable file",
    }
    assert "such as a/1.jpg" in taken.warnings[0] and not list(tmp_path.rglob("*.jpg"))


def test_odd_members_of_a_zip(tmp_path):
    symlink = zipfile.ZipInfo("a/link.jpg")
    symlink.create_system, symlink.external_attr = 3, 0o120777 << 16
    make_files(tmp_path, {"a.zip": zipped([("b\\1.jpg", photo_bytes(1)), (symlink, "x"), ("a/../../2.jpg", "x")])})
    taken = take(tmp_path / "a.zip")
    assert taken.labels == {"b/1.jpg": ("train", "b")}
    assert taken.rejects == {"a/link.jpg": "link in an archive", "a/../../2.jpg": "name leads outside the archive"}


def test_names_in_a_zip_that_does_not_state_their_encoding(tmp_path):
    def archive(written, extra=b""):
        member = zipfile.ZipInfo("x/" + "?" * len(written) + "/1.jpg")
        member.create_system, member.extra = 0, extra
        data = zipped([(member, photo_bytes(0))]).replace(b"x/" + b"?" * len(written), b"x/" + written)
        return make_files(tmp_path, {"a.zip": data}) / "a.zip"

    assert take(archive("猫".encode())).classes == {"猫": 0}
    with pytest.raises(UsageError, match=r"--label-encoding cp437 \(if 'café/1.jpg' is right"):
        take(archive(b"caf\x82"))
    assert take(archive(b"caf\x82"), label_encoding="cp437").classes == {"café": 0}
    assert take(archive("猫".encode()), label_encoding="gbk").classes == {"猫": 0}
    cat, dog = "猫".encode("gbk"), "狗".encode("gbk")  # the first is valid UTF-8 too
    members = [zipfile.ZipInfo(f"x/{name}/1.jpg") for name in ("AA", "BB")]
    members[0].create_system = members[1].create_system = 0
    data = zipped([(member, photo_bytes(0)) for member in members]).replace(b"/AA/", b"/%s/" % cat)
    make_files(tmp_path, {"b.zip": data.replace(b"/BB/", b"/%s/" % dog)})
    assert take(tmp_path / "b.zip", label_encoding="gbk").classes == {"狗": 0, "猫": 1}
    field = b"\1" + struct.pack("<L", zlib.crc32(b"x/\xc3\xa8\xff/1.jpg")) + "x/犬/1.jpg".encode()
    assert take(archive(b"\xc3\xa8\xff", struct.pack("<HH", 0x7075, len(field)) + field)).classes == {"犬": 0}


def test_zip64_and_a_zip_with_something_in_front(tmp_path, monkeypatch):
    files = photos("a/1.jpg", "b/2.jpg")
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    data = zipped(files)
    assert b"PK\6\6" in data
    make_files(tmp_path, {"a.zip": data, "b.zip": b"MZ" + bytes(999) + data})
    assert take(tmp_path / "a.zip").data == take(tmp_path / "b.zip").data == files


@pytest.mark.parametrize("name", ["deflated.ZIP", "gnu.tar.gz"])
def test_a_member_past_the_limit_is_never_unpacked(tmp_path, name):
    files = photos("a/1.jpg", "b/1.jpg") | {"a/bomb.png": bytes(3_000_000), "y.json": bytes(3_000_000)}
    make_files(tmp_path, {name: FORMS[name](files)})
    assert take(tmp_path / name, tmp_path / "out", max_file_size="1MB").rejects == {"a/bomb.png": "file too large"}
    assert sum(path.stat().st_size for path in (tmp_path / "out").rglob("*")) < 100_000
    with pytest.raises(UsageError, match=r"y.json would unpack to 3.0 MB.*--max-file-size"):
        take(tmp_path / name, max_file_size="1MB", labels_from="y.json")


def with_entry(data, offset, format, value):
    """Changes a field of the first entry in a zip's list of members."""
    struct.pack_into(format, data := bytearray(data), data.index(b"PK\1\2") + offset, value)
    return bytes(data)


def nested(depth):
    return zipped({"a.zip": nested(depth - 1)} if depth else photos("a/1.jpg", "b/1.jpg"))


ZIP, TAR = zipped(photos("a/1.jpg", "b/1.jpg")), tarred(photos("a/1.jpg", "b/1.jpg"), format=tarfile.GNU_FORMAT)
SECOND = TAR.index(b"b/1.jpg")
BAD = {
    "cut.zip": (ZIP[:-30], DamageError, "is cut short"),
    "flipped.zip": (with_entry(ZIP, 16, "<L", 1), DamageError, "a/1.jpg is damaged: it fails the archive's CRC"),
    "liar.zip": (with_entry(ZIP, 24, "<L", 10), DamageError, "more than the size"),
    "secret.zip": (with_entry(ZIP, 8, "<H", 1), UsageError, "is encrypted"),
    "ppmd.zip": (with_entry(ZIP, 10, "<H", 98), UsageError, "with PPMd"),
    "page.zip": (b"<html>", DamageError, "a web page"),
    "lfs.tar": (b"version https://git-lfs.github.com", DamageError, "git lfs pull"),
    "empty.tar": (b"", DamageError, "but empty"),
    "between.tar": (TAR[:SECOND], DamageError, "is cut short"),
    "hole.tar": (TAR[:SECOND] + bytes(512) + TAR[SECOND + 512 :], DamageError, "is damaged"),
    "cut.tgz": (zlib.compress(TAR, wbits=31)[:-4], DamageError, "is cut short"),
    "text.tgz": (zlib.compress(b"words", wbits=31), UsageError, "holds no tar"),
    "deep.zip": (nested(3), UsageError, "3 archives deep"),
    "bomb.zip": (zipped({"a.tar": bytes(3_000_000)}), UsageError, "would unpack from"),
    "a.7z": (b"7z", UsageError, "Unpack it"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_archive_is_named_with_the_cause(tmp_path, name):
    data, error, complaint = BAD[name]
    with pytest.raises(error, match=complaint) as caught:
        take(make_files(tmp_path, {name: data}) / name, max_file_size="1MB")
    assert name in str(caught.value)


def source_at(path, output):
    return source_of(look_at(folder_at(path), folder_at(output), Spool.of(folder_at(output))), BuildOptions())


def test_the_folder_view(tmp_path, out):
    files = photos("w/Train/a/1.jpg", "w/Train/a.b/2.jpg") | {"w/Train.txt": b"0123456789"}
    root = source_at(make_files(tmp_path, {"a.zip": zipped(files)}) / "a.zip", out).root
    size = len(pickle.dumps(root))
    assert [(each.name, each.is_folder) for each in root.children()] == [("Train.txt", False), ("Train", True)]
    assert [each.name for each in root.sub("Train").walk("a")] == ["a/1.jpg"]
    assert root.folders_named(["train", "test"]) == ["Train"] and not root.sub("Train.txt").is_folder()
    assert root.stat("Train") is None and root.sub("Train").read("../Train.txt") == b"0123456789"
    assert root.parent()[0].stat("a.zip") is None and not list(root.parent()[0].children())
    with root.open("Train.txt", 7) as file:
        assert file.read() == b"789"
    assert len(pickled := pickle.dumps(root)) == size and pickle.loads(pickled).stat("Train.txt").size == 10
    assert repr(root) == repr(source_at(tmp_path / "a.zip", out).root)


def test_a_compressed_tar_is_unpacked_once_and_again_only_if_it_changes(tmp_path, out):
    def spool():
        return {path: path.stat().st_mtime_ns for path in out.rglob("*") if path.is_file()}

    files = photos("a/1.jpg", "b/1.jpg")
    take(archive := make_files(tmp_path, {"a.tgz": tarred(files, "gz")}) / "a.tgz", out)
    before = spool()
    assert take(archive, out).data == files and spool() == before
    next(out.rglob("*.index")).write_bytes(b"as a power cut may leave it")
    assert take(archive, out).data == files
    archive.write_bytes(tarred(files := photos("b/1.jpg", "a/1.jpg"), "gz"))
    assert take(archive, out).data == files


def test_only_the_changed_members_of_a_zip_count_as_changed(tmp_path):
    def stamps(files):
        samples = take(make_files(tmp_path, {"a.zip": zipped(files)}) / "a.zip").samples
        return [samples[name].file.stamp for name in ("a/1.jpg", "b/1.jpg")]

    before, after = stamps(photos("a/1.jpg", "b/1.jpg")), stamps(photos("a/1.jpg", "a/new.jpg", "b/1.jpg"))
    assert before[0] == after[0] and before[1] != after[1]


def test_an_archive_that_changes_is_no_bad_image(tmp_path, out):
    archive = make_files(tmp_path, {"a.tar": TAR}) / "a.tar"
    source, files = source_at(archive, out), [sample.file for sample in take(archive, out).samples.values()]
    archive.write_bytes(TAR[::-1])
    os.utime(archive, ns=(1, 1))
    with pytest.raises(StorageError, match="changed while the build was running"):
        list(source.read(files, BuildOptions()))


def test_bytes_after_a_tars_end_are_no_damage(tmp_path):
    make_files(tmp_path, {"a.tar": tarred(photos("a/1.jpg", "b/2.jpg")) + b"signed by the publisher" * 40})
    assert list(take(tmp_path / "a.tar").data) == ["a/1.jpg", "b/2.jpg"]
