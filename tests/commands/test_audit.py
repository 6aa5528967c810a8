import html
import json
import re

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import shardwright
from shardwright import DamageError, UsageError, pipeline
from shardwright.commands.audit.findings import Findings
from shardwright.commands.audit.observations import AuditedImage, ImageFlaw, Observations
from shardwright.commands.audit.page import render_audit
from shardwright.commands.audit.result import AuditResult
from shardwright.containers.framing import write_frame
from tests import job_server, servers
from tests.eager import build
from tests.helpers import IN_PROCESS, digests, make_files, photo, photo_bytes, run, saved

HOSTILE = 'train/dog/<img src=x onerror="alert(1)">\n.jpg'


def audit(path, output, **options):
    return job_server.call(pipeline.audit, path, output, **{"workers": 2} | options)


def names(entries):
    return [entry["filename"] for entry in entries]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    scenes = [photo(seed, 96, 72) for seed in range(14)]
    images = {f"train/{'cat' if n < 6 else 'dog'}/{n}.jpg": scene for n, scene in enumerate(scenes[:12])}
    images |= {
        "test/cat/small.jpg": scenes[0].resize((64, 48)),
        "validation/cat/bright.jpg": ImageEnhance.Brightness(scenes[0]).enhance(1.12),
        "validation/cat/mirror.jpg": ImageOps.mirror(scenes[1]),
        "train/dog/wrong.jpg": scenes[2].resize((120, 90)),
        "train/cat/again.jpg": scenes[3],
        HOSTILE: scenes[12],
        "test/dog/own.jpg": scenes[12].resize((80, 60)),
        "train/cat/white.jpg": Image.new("RGB", (96, 72), "white"),
        "test/cat/white.jpg": Image.new("RGB", (96, 72), "white"),
        "train/cat/night.jpg": ImageEnhance.Brightness(scenes[13]).enhance(0.1),
        "test/cat/night.jpg": ImageEnhance.Brightness(photo(20, 96, 72)).enhance(0.15),
        "train/dog/icon.jpg": photo(21, 6, 6),
        "test/dog/icon.jpg": photo(22, 6, 6),
    }
    return make_files(tmp_path_factory.mktemp("audited") / "in", {name: saved(each) for name, each in images.items()})


GROUPS = [
    ["test/cat/small.jpg", "validation/cat/bright.jpg", "train/cat/0.jpg"],
    ["test/dog/own.jpg", HOSTILE],
    ["validation/cat/mirror.jpg", "train/cat/1.jpg"],
    ["train/cat/2.jpg", "train/dog/wrong.jpg"],
    ["train/cat/3.jpg", "train/cat/again.jpg"],
]


@pytest.fixture(scope="module")
def audited(source):
    build(source, dataset := source.with_name("pets"), num_shards=2)
    return dataset, source.with_name("audit"), audit(dataset, source.with_name("audit"))


def test_every_finding_worst_first(audited):
    dataset, output, result = audited
    assert list(map(names, result.near_duplicates)) == GROUPS and result.groups_across_splits == 3
    assert [[each["label"] for each in group] for group in result.label_conflicts] == [["cat", "dog"]]
    assert result.blank == [{"filename": f"{split}/cat/white.jpg", "split": split} for split in ("test", "train")]
    assert names(result.dark) == ["train/cat/night.jpg", "test/cat/night.jpg"]
    assert names(result.tiny) == ["test/dog/icon.jpg", "train/dog/icon.jpg"]
    pixels = np.concatenate([record["image"].reshape(-1, 3) for record in shardwright.read(dataset)])
    assert np.allclose([result.mean, result.std], [pixels.mean(axis=0), pixels.std(axis=0)], rtol=0, atol=0.001)
    written = json.loads((output / "audit.json").read_text())
    assert all(written[key] == getattr(result, key) for key in ("near_duplicates", "blank", "mean", "std"))
    lines = ["train/cat/0.jpg", "train/cat/1.jpg", json.dumps(HOSTILE), "validation/cat/bright.jpg"]
    assert (output / "exclude.txt").read_text().splitlines() == lines


@pytest.mark.slow
def test_a_build_without_the_listed_images_has_no_group_across_splits(source, audited, out, tmp_path):
    build(source, out, exclude=audited[1] / "exclude.txt")
    result = audit(out, tmp_path / "audit")
    assert list(map(names, result.near_duplicates)) == GROUPS[3:] and result.exclude == []
    assert result.records["test"] == audited[2].records["test"]


def test_the_page_pictures_each_finding_and_keeps_names_as_text(audited):
    page = (audited[1] / "audit.html").read_text()
    shown = [html.unescape(name).replace("\\n", "\n") for name in re.findall('<span class="name" title="(.*?)"', page)]
    result = audited[2]
    flawed = names(result.blank + result.dark + result.tiny)
    assert shown == [*(name for group in GROUPS[:4] for name in group), *flawed, *GROUPS[4]]
    assert page.count("<img ") == page.count("data:image/") == len(shown) and "<h1>Audit of pets</h1>" in page


def test_the_page_stays_small_for_many_findings():
    records = [AuditedImage(id, id, "test" if id % 7 else "train", f"{id}.jpg", str(id % 3)) for id in range(6000)]
    matches = [(record, records[min(record.id // 5 * 5, 3000)]) for record in records if record.id % 5]
    findings = Findings.of(Observations(matches=matches, flaws=[ImageFlaw("blank", 0, record) for record in records]))
    result, pixels = AuditResult(path="", output="", status="audited"), np.zeros((2, 2, 3), np.uint8)
    page = render_audit("many", result, findings, lambda views: dict.fromkeys(views, pixels))
    assert 100 < page.count("<img ") <= 264


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "raw", "resize": 64, "fit": "pad", "compression": "gzip", "schema": "imagenet"},
        {"encoding": "tensor", "channels": 1, "augment": "flip", "copies": 3},
    ],
    ids=["padded raw", "augmented grey tensors"],
)
@pytest.mark.slow_but_first
def test_other_encodings_and_a_records_own_copies(source, out, tmp_path, options):
    build(source, out, **options)
    result = audit(out, tmp_path / "audit")
    assert list(map(names, result.near_duplicates)) == GROUPS
    assert names(result.blank) == ["test/cat/white.jpg", "train/cat/white.jpg"]
    assert len(result.mean) == options.get("channels", 3)


def write_records(path, rows):
    with path.open("wb") as file:
        for row in rows:
            write_frame(file, shardwright.to_example(row))


@pytest.mark.slow
def test_third_party_records_without_names_and_with_a_broken_image(tmp_path, out):
    rows = [{"img": photo_bytes(seed), "label": seed} for seed in range(6)]
    write_records(tmp_path / "a-train.tfrec", [*rows, {"img": rows[5]["img"][:400], "label": 0}])
    write_records(tmp_path / "a-test.tfrec", [{"img": photo_bytes(4, format="PNG"), "label": 9}])
    result = audit(tmp_path / "*.tfrec", out)
    assert result.records == {"train": 7, "test": 1} and names(result.unreadable) == ["a-train.tfrec#6"]
    assert result.label_conflicts == [
        [
            {"filename": "a-test.tfrec#0", "split": "test", "label": "9"},
            {"filename": "a-train.tfrec#4", "split": "train", "label": "4"},
        ]
    ]


@pytest.mark.slow
def test_in_third_party_records_a_name_alone_neither_joins_nor_hides(tmp_path, out):
    scenes = [photo(0), ImageOps.mirror(photo(0)), photo(1), photo(2)]
    write_records(tmp_path / "train.tfrec", [{"image": saved(scene), "filename": "0.jpg"} for scene in scenes])
    write_records(tmp_path / "test.tfrec", [{"image": saved(photo(2)), "filename": "0.jpg"}])
    result = audit(tmp_path, out)
    assert result.near_duplicates == [[{"filename": "0.jpg", "split": split} for split in ("test", "train")]]
    assert "0.jpg" in result.warnings[0]


@pytest.mark.slow
def test_what_cannot_be_audited_leaves_nothing(tmp_path, out):
    write_records(path := tmp_path / "a.tfrecord", [{"number": 1}])
    with pytest.raises(UsageError, match=r"a\.tfrecord hold no images"):
        audit(path, out)
    write_records(path, [{"image": photo_bytes(seed)} for seed in range(3)])
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(DamageError, match=r"a\.tfrecord.*record 2"):
        audit(path, out)
    assert not out.exists()


@pytest.mark.slow
def test_only_an_earlier_audits_files_are_replaced(audited, out):
    dataset, first, _ = audited
    earlier = {path.name: path.read_bytes() for path in first.iterdir()}
    for name in earlier:
        before = digests(make_files(out, earlier | {name: "mine\n"}))
        with pytest.raises(UsageError, match=f"{name} was not written by an audit"):
            pipeline.audit(dataset, out, beam_args=IN_PROCESS)
        assert digests(out) == before
    audit(dataset, make_files(out, earlier | {"notes.txt": "mine"}), workers=1)
    assert digests(out, "[!n]*") == digests(first) and (out / "notes.txt").read_text() == "mine"


@pytest.mark.services
@pytest.mark.parametrize("runner", ["BundleBasedDirectRunner", "FnApiRunner"])
def test_beams_runners_give_the_same_files(audited, out, runner):
    assert audit(audited[0], out, beam_args=[f"--runner={runner}"]).near_duplicates == audited[2].near_duplicates
    assert digests(out) == digests(audited[1])


@pytest.mark.services
def test_the_command_from_store_to_store(audited, s3, tmp_path):
    servers.upload(audited[0], s3.sub("pets"))
    done = run("audit", s3.path("pets"), s3.path("audit"), "--json")
    assert done.returncode == 0 and json.loads(done.stdout)["near_duplicates"] == audited[2].near_duplicates
    copy = servers.download(s3.sub("audit"), tmp_path / "copy")
    assert digests(copy, "*.[ht]*") == digests(audited[1], "*.[ht]*") and len(digests(copy)) == 3
