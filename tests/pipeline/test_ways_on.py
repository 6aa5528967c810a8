"""Every way on that these tests print is also pasted, by tests/pasting.py."""

import io
import json
import os
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from apache_beam.runners.portability.local_job_service import LocalJobServicer
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from shardwright import ShardwrightError, UsageError, pipeline
from shardwright.core.errors import Candidate
from shardwright.discovery import listing_sample, resolve
from shardwright.options.build import BuildOptions
from shardwright.pipeline import cli, ways_on
from shardwright.pipeline.build_command import BuildCommand
from tests import eager, pasting, pool
from tests.helpers import digests, make_files, photo_bytes, run, saved
from tests.pasting import flags_of, words_of
from tests.sources.made import Frame

PHOTOS = {f"{name}/{n}.jpg": photo_bytes(10 * at + n) for at, name in enumerate(["cat", "dog"]) for n in range(5)}
TWO_COLUMNS = "file,kind,coat\n" + "".join(f"{name},{name[:3]},c{n % 3}\n" for n, name in enumerate(PHOTOS))


def deep(seed, pages=1):
    values = np.random.default_rng(seed).integers(0, 4000, (pages, 20, 20), np.uint16)
    first, *others = map(Image.fromarray, values)
    return saved(first, "TIFF", save_all=True, append_images=others)


DEEP = {f"{'ab'[n % 2]}/{n}.tif": deep(n) for n in range(4)}


def stop_of(source, out, build=eager.build, **options):
    with pytest.raises(ShardwrightError) as stop:
        build(source, out, **options)
    return stop.value


@pytest.fixture
def proposing(monkeypatch):
    """Makes a build without --seed stop with these candidates."""

    def propose(*candidates):
        reading = resolve._reading

        def stopping(options, summary):
            if not options.seed:
                raise UsageError("It is unclear.", *candidates)
            return reading(options, summary)

        monkeypatch.setattr(resolve, "_reading", stopping)

    return propose


def test_a_stop_prints_whole_commands_with_the_paths_as_they_were_typed(tmp_path, monkeypatch, capsys):
    make_files(tmp_path / "my data", PHOTOS | {"metadata.csv": TWO_COLUMNS})
    monkeypatch.chdir(tmp_path)
    assert cli.main(["build", "my data", "out", "--resize", "8", "--json", "--direct_running_mode=in_memory"]) == 2
    printed = capsys.readouterr()
    assert printed.err.split("shardwright: ")[1].splitlines()[:4] == [
        "Cannot use my data/metadata.csv: it is not clear which column holds the label. Its columns are 'file', "
        "'kind', 'coat'. Choose a way on:",
        "",
        "  shardwright build 'my data' out --resize 8 --label-column kind --direct_running_mode=in_memory",
        "      for values such as 'cat': train 10; 2 classes (cat, dog)",
    ]
    said = json.loads(printed.out)
    assert said["status"] == "stopped" and [way["command"] for way in said["ways_on"]] == pasting.PASTED
    assert [way["classes"] for way in said["ways_on"]] == [["cat", "dog"], ["c0", "c1", "c2"], ["cat", "dog"]]
    assert os.listdir(tmp_path) == ["my data"]


def test_a_second_stop_is_followed_until_the_command_is_whole(tmp_path, out):
    files = {f"{'ab'[n % 2]}/{n}.tif": deep(n, pages=3) for n in range(4)} | {"a/x.jpg": "no image"}
    ways = stop_of(make_files(tmp_path / "in", files), out).ways_on
    assert list(map(flags_of, ways)) == [
        f"--pages {pages} --dtype uint16 --max-rejects 20%" for pages in ("each", "bands", "first")
    ]
    assert ways[0].gives.endswith("4 images make 12 records; 1 rejected")


def test_only_what_works_is_printed_and_four_at_most(tmp_path, out, proposing):
    stops_again, rejects_most = Candidate(seed=0, limit=3), Candidate(seed=1, label_pattern=r"(0)\.jpg")
    proposing(stops_again, rejects_most, *(Candidate(seed=seed) for seed in range(2, 9)))
    ways = stop_of(make_files(tmp_path / "in", PHOTOS), out).ways_on
    assert list(map(flags_of, ways)) == [f"--seed {seed}" for seed in range(2, 6)]


def test_a_fault_that_every_way_meets_is_named(tmp_path, out, proposing):
    proposing(Candidate(seed=1, classes=str(tmp_path / "lost.txt")))
    stop = stop_of(make_files(tmp_path / "in", PHOTOS), out)
    assert not stop.ways_on and "second fault" in str(stop) and "lost.txt does not exist" in str(stop)


def test_a_failure_on_max_rejects_has_ways_on_and_names_no_untried_flag(tmp_path, out):
    stop = stop_of(make_files(tmp_path / "in", PHOTOS | {"cat/deep.tif": deep(0)}), out)
    assert stop.exit_status == 1 and "--dtype" not in stop.message
    assert [(flags_of(way), way.splits) for way in stop.ways_on] == [
        ("--dtype uint16", {"train": 11}),
        ("--max-rejects 10%", {"train": 10}),
    ]


def test_most_images_are_never_given_up(tmp_path, out):
    files = PHOTOS | {f"cat/bad{n}.jpg": "no image" for n in range(11)}
    assert not stop_of(make_files(tmp_path / "in", files), out).ways_on


def test_where_no_image_is_left_the_example_is_of_the_commonest_reason(tmp_path, out):
    table = "file,label\n" + "".join(f"{name},{label}\n" for name in list(PHOTOS)[1:] for label in "ab")
    stop = stop_of(make_files(tmp_path / "in", PHOTOS | {"metadata.csv": table}), out, label_type="class")
    assert "For example, cat/1.jpg: rows disagree" in stop.message
    assert flags_of(stop.ways_on[0]) == "--label-type class --each-row --unannotated skip"


def test_under_each_row_rejected_rows_count_against_rows(tmp_path, out):
    table = "file,label\ncat/0.jpg,\n" + "".join(f"{name},{label}\n" for name in PHOTOS for label in "abc")
    result = eager.build(make_files(tmp_path / "in", PHOTOS | {"metadata.csv": table}), out, each_row=True)
    assert (result.splits["train"]["records"], result.rejected) == (30, 1)


def test_a_dataset_that_is_in_the_way_is_untouched_and_the_way_on_says_so(tmp_path, out):
    eager.build(make_files(tmp_path / "old", PHOTOS), out)
    before = digests(out)
    (way,) = stop_of(make_files(tmp_path / "in", DEEP), out, dtype="uint16").ways_on
    assert flags_of(way) == "--dtype uint16 --overwrite" and way.gives.startswith("to replace the dataset")
    assert digests(out) == before


def test_the_users_own_class_map_stays_even_from_a_file(tmp_path, out, proposing):
    proposing(Candidate(seed=1, class_map="dog=hound"))
    files = make_files(tmp_path, {"map.json": '{"cat": "big, cat"}'})
    (way,) = stop_of(make_files(tmp_path / "in", PHOTOS), out, class_map={"cat": "puss"}).ways_on
    assert way.classes == ["hound", "puss"]
    (way,) = stop_of(tmp_path / "in", out, class_map=files / "map.json").ways_on
    assert way.classes == ["big, cat", "hound"]


def test_a_credential_is_never_repeated(tmp_path, out, monkeypatch):
    monkeypatch.setenv("S3_SECRET_ACCESS_KEY", "hunter2")
    monkeypatch.setenv("S3_ACCESS_KEY_ID", "AKIA1")
    secrets = ["--s3_secret_access_key", "hunter2", "--s3_access_key_id=AKIA1", "--direct_running_mode=in_memory"]
    stop = stop_of(make_files(tmp_path / "in", DEEP), out, pipeline.build, beam_args=secrets, plan=True)
    assert '--plan --s3_secret_access_key="$S3_SECRET_ACCESS_KEY"' in stop.ways_on[0].command
    assert not any(secret in str(stop) + repr(stop.ways_on) for secret in ("hunter2", "AKIA1"))


def test_what_no_shell_can_say_is_a_call(tmp_path, out):
    source = make_files(tmp_path / "in", PHOTOS)
    frame = Frame(file=list(PHOTOS), kind=[name[:3] for name in PHOTOS], coat=[f"c{n % 3}" for n in range(10)])
    assert stop_of(source, out, labels_from=frame).ways_on[0].command == "shardwright.build(..., label_column='kind')"


NAMES = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]) | st.just("\udcff"), min_size=1)


@settings(max_examples=25)
@given(NAMES, NAMES)
def test_a_shell_gets_back_every_name(path, column):
    command = BuildCommand(f"/{path}", "out", {"path_column": f"-{column}"})
    assert words_of(command.line(command)) == ["shardwright", "build", f"/{path}", "out", f"--path-column=-{column}"]


@pytest.mark.parametrize(
    "options",
    [
        {"resize": (30, 20), "split": {"train": 0.9, "test": 0.1}, "overwrite": True, "keep_original": False},
        {"augment": ["flip", "rotate=15"], "classes": ["a", "b"], "value_range": (-5, 5)},
        {"pair": {"depth": "d", "ir": "e"}, "class_map": {"a": "b", "c": None}, "label_column": {"age": "float"}},
    ],
)
def test_pythons_values_are_spelled_as_flags(options):
    command = BuildCommand("in", "out", options)
    parsed, _ = cli.make_parser().parse_known_args(words_of(command.line(command))[1:])
    typed = {name: value for name, value in vars(parsed).items() if name in BuildOptions.declared()}
    assert BuildOptions.of(typed) == BuildOptions.of(options)


@pytest.mark.parametrize("most_claims", [1000, 100])
def test_a_large_input_is_tried_on_a_sample_that_keeps_its_labels(tmp_path, out, monkeypatch, proposing, most_claims):
    for name, value in {"MOST_WHOLE": 50, "MOST_SAMPLED": 30, "_FEWEST_FROM_A_BRANCH": 4}.items():
        monkeypatch.setattr(listing_sample, name, value)
    monkeypatch.setattr(listing_sample, "MOST_CLAIMS", most_claims)
    proposing(Candidate(seed=1))
    names = [f"{split}/{n}" for split in ("train", "val") for n in range(60)]
    files = {f"images/{name}.jpg": photo_bytes(0) for name in names} | {"classes.txt": "car\n"}
    files |= {f"labels/{name}.txt": "0 0.5 0.5 0.2 0.2\n" for name in names}
    (way,) = stop_of(make_files(tmp_path / "in", files), out).ways_on
    assert way.gives.startswith("in a sample, train") and way.gives.endswith("; boxes of 1 class (car)")
    assert not way.is_exact and list(way.splits) == ["train", "val"] and sum(way.splits.values()) <= 30


def test_a_sample_has_its_share_of_the_rows_that_name_no_image(tmp_path, out, monkeypatch):
    for name, value in {"MOST_WHOLE": 50, "MOST_SAMPLED": 30}.items():
        monkeypatch.setattr(listing_sample, name, value)
    rows = "".join(f"{n}.jpg,{'ab'[n % 2]},c{n % 3}\n" for n in range(100))
    files = {f"{n}.jpg": photo_bytes(0) for n in range(80)} | {"metadata.csv": f"file,kind,coat\n{rows}"}
    ways = stop_of(make_files(tmp_path / "in", files), out).ways_on
    assert ways and all("--max-rejects" in way.command for way in ways)


def test_a_promise_that_is_not_kept_fails_the_test(tmp_path, out, monkeypatch):
    way_on = ways_on._way_on
    monkeypatch.setattr(ways_on, "_way_on", lambda *given: replace(way_on(*given), splits={"train": 5}))
    with pytest.raises(AssertionError, match="promised"):
        eager.build(make_files(tmp_path / "in", DEEP), out)


@pytest.mark.services
def test_an_archive_on_a_store_is_tried_and_leaves_nothing(s3):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, content in DEEP.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    s3.write("in.tar.gz", data.getvalue())
    (way,) = stop_of(s3.path("in.tar.gz"), s3.path("out")).ways_on
    assert (flags_of(way), pasting.PASTED) == ("--dtype uint16", [way.command])
    assert [each.name for each in s3.walk("")] == ["in.tar.gz"]


def assert_advises_on_deep_pixels(stop):
    assert isinstance(stop, UsageError) and stop.message.startswith("4 of the 4 images")
    (way,) = stop.ways_on
    assert way.command.startswith("shardwright build in out --workers 2 --resize 8x8 --dtype uint16")
    assert (way.splits, way.options) == ({"train": 4}, {"workers": 2, "resize": (8, 8), "dtype": "uint16"})
    assert [way.command] == pasting.PASTED
    assert not os.path.exists("out") or not os.listdir("out")


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--runner=DirectRunner"], ["--runner=BundleBasedDirectRunner"]], ids=str)
def test_the_runners_of_one_machine_give_ways_on(tmp_path, monkeypatch, flags):
    monkeypatch.chdir(make_files(tmp_path / "in", DEEP).parent)
    assert_advises_on_deep_pixels(stop_of("in", "out", pool.build, beam_args=flags, workers=2, resize=(8, 8)))


@pytest.mark.slow
def test_the_real_command_prints_one_that_a_shell_can_run(tmp_path):
    make_files(tmp_path / "my in", DEEP)
    stopped = run("build", "my in", "out", cwd=tmp_path)
    assert stopped.returncode == 2 and pasting.PASTED == ["shardwright build 'my in' out --dtype uint16"]


@pytest.mark.slow
def test_on_a_cluster_the_worker_tries_them(tmp_path, monkeypatch):
    monkeypatch.chdir(make_files(tmp_path / "in", DEEP).parent)
    service = LocalJobServicer()
    try:
        flags = [f"--job_endpoint=localhost:{service.start_grpc_server()}", "--environment_type=LOOPBACK"]
        flags.append("--runner=PortableRunner")
        stop = stop_of("in", "out", pipeline.build, beam_args=flags, workers=2, resize=(8, 8))
    finally:
        service.stop()
    assert_advises_on_deep_pixels(stop)
