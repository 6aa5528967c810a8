"""GPS data never reaches a dataset, and removing it changes nothing else."""

import base64
import hashlib
import io
import json
import random
import re
import shutil
import struct
import zlib
from xml.etree import ElementTree

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

import shardwright
from shardwright.dataset.manifest import seal
from shardwright.images import png
from shardwright.images.location import without_location
from shardwright.transforms import LoadImages
from shardwright.transforms.picture import Picture
from tests import eager
from tests.helpers import digests, make_files, manifest, photo, saved
from tests.transforms import stepwise

SECONDS = 12345
SECRETS = [struct.pack(">II", SECONDS, 1), struct.pack("<II", SECONDS, 1), b"31.2345", b"24.6789"]
XMP_HEAD, EXTENSION_HEAD = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
ATTRIBUTES = b"""exif:GPSLatitude="52,31.2345N"\n exif:GPSLongitude = '13,24.6789E' """
ELEMENTS = b"<exif:GPSLatitude>52,31.2345N</exif:GPSLatitude><e:GpsLongtitude xmlns:e='dji'>24.6789</e:GpsLongtitude>"


def exif(order=">", **gps):
    tags = Image.Exif()
    tags.endian, tags[271], tags[0x9C9B] = order, "Maker", b"a title after the pointer"
    tags.get_ifd(0x8769)[0x9003] = "2024:05:01 12:00:00"
    tags.get_ifd(0x8825).update(gps.get("tags", {1: "N", 2: (52.0, 31.0, float(SECONDS))}))
    return tags.tobytes()


def xmp(attributes=b"", elements=b""):
    return (
        b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="rdf"><rdf:Description xmlns:exif="exif" '
        b'xmlns:dc="dc" dc:title="kept" %b>%b</rdf:Description></rdf:RDF></x:xmpmeta>' % (attributes, elements)
    )


def segment(content, marker=0xE1):
    return bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2) + content


def jpeg(*segments, seed=0, side=48, **settings):
    plain = saved(photo(seed, side, side), **settings)
    return plain[:2] + b"".join(segments) + plain[2:]


def with_chunks(*chunks, seed=0):
    plain = saved(photo(seed), "PNG")
    return plain[:33] + b"".join(png.chunk(*each) for each in chunks) + plain[33:]


def extended(packet, piece=37):
    """In so many segments that names straddle them, and out of order."""
    digest = hashlib.md5(packet).hexdigest().upper().encode()
    pieces = [
        segment(EXTENSION_HEAD + digest + struct.pack(">II", len(packet), at) + packet[at : at + piece])
        for at in range(0, len(packet), piece)
    ]
    return [segment(XMP_HEAD + xmp(b'dc:HasExtendedXMP="%b"' % digest)), *pieces[::-1]]


def joined_extension(data):
    found = re.finditer(b"(..)" + re.escape(EXTENSION_HEAD) + b".{36}(.{4})", data, re.DOTALL)
    pieces = sorted((each[2], data[each.end() : each.start() + int.from_bytes(each[1])]) for each in found)
    return b"".join(piece for _, piece in pieces)


def raw_profile(name, profile):
    lines = b"\n".join(re.findall(b".{1,72}", profile.hex().encode()))
    return b"zTXt", b"Raw profile type %b\0\0" % name + zlib.compress(b"\n%b\n%8d\n%b\n" % (name, len(profile), lines))


def resource(number, content):
    return b"8BIM" + struct.pack(">HHI", number, 0, len(content)) + content + bytes(len(content) % 2)


def box(name, content):
    return (len(content) + 8).to_bytes(4) + name + content


def located(seed=0):
    return jpeg(segment(exif()), seed=seed)


def multi_picture():
    first = saved(photo(0), "MPO", save_all=True, append_images=[photo(1)], exif=exif())
    assert first.count(SECRETS[0]) >= 1
    return first


THUMBNAIL = base64.encodebytes(jpeg(segment(exif()), side=8)).replace(b"\n", b"&#xA;")
VIDEO = box(b"ftyp", b"mp42") + box(b"moov", box(b"udta", box(b"\xa9xyz", b"\0\x12\x15\xc7+31.2345+024.6789/")))
LOCATED = {
    "exif": located(),
    "little-endian exif": jpeg(segment(exif("<"))),
    "large and progressive": jpeg(segment(exif()), side=400, progressive=True),
    "exif in two segments": jpeg(segment(exif()[:70]), segment(b"Exif\0\0" + exif()[70:])),
    "xmp attributes": jpeg(segment(XMP_HEAD + xmp(ATTRIBUTES))),
    "xmp elements": jpeg(segment(XMP_HEAD + xmp(elements=ELEMENTS))),
    "extended xmp": jpeg(*extended(xmp(ATTRIBUTES, ELEMENTS))),
    "a picture in extended xmp": jpeg(*extended(xmp(b'dc:Data="%b"' % THUMBNAIL), 500)),
    "a picture in xmp": jpeg(segment(XMP_HEAD + xmp(elements=b"<dc:image>%b</dc:image>" % THUMBNAIL))),
    "a thumbnail": jpeg(segment(exif(tags={}) + jpeg(segment(exif()), side=8))),
    "photoshop's copies": jpeg(
        segment(b"Photoshop 3.0\0" + resource(0x422, exif()[6:]) + resource(0x424, xmp(ATTRIBUTES)), 0xED)
    ),
    "mpo": multi_picture(),
    "an appended picture": jpeg(side=400) + located(1),
    "an appended picture at an odd offset": jpeg(side=400) + b"\0" + located(1),
    "a motion photo": jpeg() + VIDEO,
    "png exif": with_chunks((b"eXIf", exif()[6:])),
    "png exif after the pixels": with_chunks()[:-12] + png.chunk(b"eXIf", exif()[6:]) + with_chunks()[-12:],
    "png xmp": with_chunks((b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp(ATTRIBUTES))),
    "png compressed xmp": with_chunks((b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(xmp(ATTRIBUTES)))),
    "png raw exif": with_chunks(raw_profile(b"exif", exif())),
    "png raw xmp": with_chunks(raw_profile(b"xmp", xmp(elements=ELEMENTS))),
    "png text": with_chunks((b"tEXt", b"exif:GPSLatitude\x0052/1, 31.2345/1")),
    "png with an appended picture": with_chunks() + located(),
}


def unpacked(data):
    """The bytes, and whatever is compressed or spelled out in them."""
    texts = [data, joined_extension(data)]
    for start in re.finditer(rb"(?<=\0)\x78[\x9c\xda]", data):
        try:
            texts.append(zlib.decompressobj().decompress(data[start.start() :]))
        except zlib.error:
            continue
    for text in texts[:]:
        pictures = re.findall(rb"/9j/[\w+/]+", text.replace(b"&#xA;", b""))
        texts += [base64.b64decode(each + b"==") for each in pictures if len(each) % 4 != 1]
        if profile := re.fullmatch(rb"\n\w+\n +\d+\n([0-9a-f\n]+)", text):
            texts.append(bytes.fromhex(profile[1].decode()))
    return b"".join(texts)


def has_location(data):
    return any(secret in unpacked(data) for secret in SECRETS)


def pixels(data):
    with Image.open(io.BytesIO(data)) as image:
        return np.asarray(image)


@pytest.mark.parametrize("name", LOCATED)
def test_a_location_goes_and_the_length_and_the_pixels_stay(name):
    data = LOCATED[name]
    cleaned = without_location(data)
    assert has_location(data) and not has_location(cleaned)
    assert len(cleaned) == len(data) and np.array_equal(pixels(cleaned), pixels(data))
    assert without_location(cleaned) is cleaned
    if data.startswith(png.SIGNATURE):
        assert not png.read_header(cleaned).oddity  # every checksum holds


@pytest.mark.parametrize("name", ["exif", "little-endian exif", "png exif"])
def test_the_other_tags_stay(name):
    with Image.open(io.BytesIO(without_location(LOCATED[name]))) as image:
        tags = image.getexif()
    assert tags.keys() == {271, 0x8769, 0x9C9B} and tags[0x9C9B] == b"a title after the pointer"
    assert tags[271] == "Maker" and tags.get_ifd(0x8769) == {0x9003: "2024:05:01 12:00:00"}


@pytest.mark.parametrize("name", ["xmp attributes", "xmp elements", "png xmp", "png compressed xmp"])
def test_xmp_stays_well_formed(name):
    with Image.open(io.BytesIO(without_location(LOCATED[name]))) as image:
        description = ElementTree.fromstring(image.info["xmp"])[0][0]
    assert description.attrib == {"{dc}title": "kept"} and not len(description)


def test_extended_xmp_is_named_by_its_new_content():
    cleaned = without_location(LOCATED["extended xmp"])
    packet = joined_extension(cleaned)
    assert ElementTree.fromstring(packet)[0][0].attrib == {"{dc}title": "kept"}
    assert set(re.findall(rb"[0-9A-F]{32}", cleaned)) == {hashlib.md5(packet).hexdigest().upper().encode()}


def test_a_file_without_a_location_is_not_touched():
    words = xmp(b'xmlns:gps="g" exif:GPSVersionID="2.2" dc:Longest="1"', b"<dc:text>see exif:GPSLatitude</dc:text>")
    for data in [
        jpeg(),
        jpeg(side=400) + b"trailing bytes",
        jpeg(segment(exif(tags={})), segment(XMP_HEAD + words)),
        jpeg(segment(exif(tags={0: b"\2\2\0\0"}))),
        jpeg(*extended(xmp())),
        with_chunks((b"eXIf", exif(tags={})[6:]), (b"tEXt", b"Title\0a GPS"), raw_profile(b"xmp", words)),
        b"no image",
    ]:
        assert without_location(data) is data


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 6)):
        data[rng.randrange(8, len(data))] = rng.choice([0, 255, rng.randrange(256)])
    return bytes(data)


def test_damage_never_raises_or_changes_the_length():
    rng = random.Random(0)
    for name in sorted(LOCATED) * 40:
        data = damaged(LOCATED[name], rng)[: rng.choice([None, rng.randrange(len(LOCATED[name]))])]
        assert len(without_location(data)) == len(data)


def test_offsets_that_lead_anywhere_never_reach_the_picture():
    rng, plain = random.Random(0), jpeg()
    for block in [exif(), exif("<"), XMP_HEAD + xmp(ATTRIBUTES, ELEMENTS), exif(tags={}) + located()[:150]] * 300:
        assert without_location(plain[:2] + segment(damaged(block, rng)) + plain[2:]).endswith(plain[2:])


def stored(out, key="image"):
    return {row["filename"].decode(): row[key] for row in shardwright.read(out, decode=False)}


def leaks(folder):
    """The files in it that hold a location, also in the pictures of a page."""
    found = []
    for path in (each for each in folder.rglob("*") if each.is_file()):
        pictures = map(base64.b64decode, re.findall(rb";base64,([\w+/=]+)", data := path.read_bytes()))
        if any(map(has_location, [data, *pictures])):
            found.append(path.name)
    return found


@pytest.fixture
def photos(tmp_path):
    files = {f"a/{n}.jpg": located(n) for n in range(3)} | {"b/plain.jpg": jpeg(seed=5)}
    return make_files(tmp_path / "photos", files | {"b/located.png": LOCATED["png compressed xmp"]})


def test_a_build_counts_and_removes_it_unless_it_is_to_be_kept(tmp_path, photos, out):
    result = eager.build(photos, out)
    assert (result.lost_location, result.conversions, leaks(out)) == (4, {}, [])
    assert "GPS data was removed from 4 images" in (out / "report.html").read_text()
    assert stored(out)["b/plain.jpg"] == (photos / "b/plain.jpg").read_bytes() and eager.verify(out).ok
    kept = tmp_path / "kept"
    assert eager.build(photos, kept, keep_location=True).lost_location == 0
    assert stored(kept) == {name: (photos / name).read_bytes() for name in stored(out)}
    assert leaks(kept) == ["train-00000-of-00001.tfrecord"]
    sources = [[json.loads(line)[5][0] for line in next(path.glob("index/*.sources")).open()] for path in (out, kept)]
    assert sources[0] == sources[1]  # the digests are those of the files


def test_reshard_and_extract_keep_bytes_and_a_second_build_does_not(tmp_path, photos, out):
    eager.build(photos, out, keep_location=True)
    eager.reshard(out, tmp_path / "resharded", num_shards=2)
    eager.extract(out, tmp_path / "extracted")
    assert stored(tmp_path / "resharded") == stored(out) and len(leaks(tmp_path / "extracted")) == 4
    assert eager.build(out, tmp_path / "second").lost_location == 4 and not leaks(tmp_path / "second")


@pytest.mark.parametrize(
    "options",
    [
        {"format": "webdataset"},
        {"tile": 64},
        {"pages": "each"},
        {"resize": 64, "fit": "inside"},
        {"augment": "flip=0", "keep_original": True},
        {"bands": "all"},
        {"encoding": "jpeg"},
    ],
    ids=str,
)
def test_no_option_lets_it_through(photos, out, options):
    eager.build(photos, out, **options)
    assert not leaks(out)


def test_archives_and_rows_lose_it(tmp_path, photos):
    rows = [{"image": located(n), "label": n % 2} for n in range(4)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "rows.parquet")
    for number, source in enumerate([tmp_path / "rows.parquet", shutil.make_archive(photos, "zip", photos)]):
        assert eager.build(source, out := tmp_path / str(number)).lost_location == 4 and not leaks(out)


def test_partners_and_masks_lose_it(tmp_path, out):
    mask = saved(Image.fromarray(np.eye(48, dtype=np.uint8)), "PNG", exif=exif())
    files = {"images/0.jpg": jpeg(), "other/0.jpg": located(), "masks/0.png": mask}
    source = make_files(tmp_path / "in", files)
    assert eager.build(source / "images", out, pair={"other": source / "other"}).lost_location == 1
    eager.build(source / "images", tmp_path / "masked", annotations=source / "masks")
    assert has_location(mask) and not leaks(out) and not leaks(tmp_path / "masked")


def test_an_update_strips_the_records_that_it_reuses_and_can_bring_it_back(tmp_path, photos, out):
    pair = {"other": shutil.copytree(photos, tmp_path / "other")}
    eager.build(photos, out, pair=pair, keep_location=True)
    kept = digests(out, "train-*")
    eager.build(photos, tmp_path / "fresh", pair=pair)
    result = eager.build(photos, out, pair=pair, update=True, config="none")
    assert (result.lost_location, result.changes["unchanged"], leaks(out)) == (4, 5, [])
    assert digests(out, "train-*") == digests(tmp_path / "fresh", "train-*")
    assert eager.build(photos, out, update=True, num_shards=1).lost_location == 4
    assert eager.build(photos, out, update=True, keep_location=True).lost_location == 0
    assert digests(out, "train-*") == kept


def test_an_update_strips_an_unchanged_dataset_of_an_earlier_release(photos, out):
    eager.build(photos, out, keep_location=True)
    content = manifest(out)
    del content["options"]["keep_location"], content["checksum"]
    (out / "manifest.json").write_bytes(seal(content))
    assert eager.build(photos, out, update=True, config="none").lost_location == 4 and not leaks(out)


@pytest.mark.parametrize("keep_location", [False, True])
def test_a_users_pipeline_loses_it_too(keep_location):
    with stepwise.pipeline() as pipeline:
        pictures = pipeline.of([Picture("a.jpg", 0, data=located())])
        (picture,) = (pictures | LoadImages(keep_location=keep_location)).elements
    assert has_location(picture.data) == keep_location


@pytest.mark.slow
def test_the_audit_page_has_none(tmp_path, photos, out):
    eager.build(make_files(photos, {"b/twin.jpg": located(0)}), out, keep_location=True)
    shardwright.audit(out, tmp_path / "audit", beam_args=["--direct_running_mode=in_memory"])
    assert "data:image" in (tmp_path / "audit/audit.html").read_text() and not leaks(tmp_path / "audit")
