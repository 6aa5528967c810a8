"""The real DataflowRunner translates the graph under --dry_run. Nothing here reaches Google."""

import json
import os
import re
import runpy
import socket
import subprocess
import uuid
from unittest import mock

import apache_beam as beam
import pytest
from apache_beam.pipeline import PipelineVisitor
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.pipeline_context import PipelineContext

from shardwright.converting.examples import SplitRecord
from shardwright.converting.picture_counts import RecordNote, Refusal
from shardwright.core.batch import Batch
from shardwright.discovery.plan import Plan
from shardwright.pipeline import verify
from shardwright.pipeline.cli import main
from shardwright.pipeline.runners.launcher import Launcher
from shardwright.storage import gcs
from shardwright.transforms import (
    AugmentImages,
    BuildDataset,
    FindImages,
    LoadImages,
    Picture,
    ReadShards,
    TileImages,
    ToExamples,
    VerifyDataset,
    WriteShards,
)
from tests.helpers import ROOT, make_files

TEMPLATE = ROOT / "templates/dataflow"
LAUNCHER_FLAGS = [
    "--runner=DataflowRunner", "--project=my-project", "--region=europe-west1", "--job_name=job", "--dry_run=true",
    "--temp_location=gs://bucket/tmp", "--staging_location=gs://bucket/staging", '--labels={"goog-dataflow":"flex"}',
    "--service_account_email=worker@p.invalid", "--no_auth",
]  # fmt: skip
command_line = runpy.run_path(str(TEMPLATE / "main.py"))["command_line"]


@pytest.fixture
def jobs(monkeypatch):
    """Collects what the runner made. Any use of a store or the network fails the test."""
    from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner

    found, real = [], DataflowRunner.run_pipeline

    def run_pipeline(*arguments):
        found.append((result := real(*arguments)).job)
        return result

    monkeypatch.setattr(DataflowRunner, "run_pipeline", run_pipeline)
    monkeypatch.setattr("google.auth.default", lambda *_, **__: pytest.fail("the launcher looked for credentials"))
    monkeypatch.setattr(gcs, "_client", lambda *_: pytest.fail("the launcher reached for the store"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the launcher reached for the network"))
    return found


def step_names(job):
    return "\n".join(step.unique_name for step in job.proto_pipeline.components.transforms.values())


@pytest.mark.services
def test_the_whole_build_is_one_job_of_a_fixed_size(jobs, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir("/")  # each step knows the launcher's folder, so the size would depend on where the clone is
    options = ["--split=train=0.9,test=0.1", "--augment=flip", "--drop-duplicates"]
    files = ["--labels-from=gs://bucket/labels.csv", "--classes=gs://bucket/classes.txt"]
    assert main(["build", "gs://bucket/in", "gs://bucket/out", *options, *files, *LAUNCHER_FLAGS]) == 0
    printed = capsys.readouterr()
    assert "Nothing has been built" in printed.out and printed.err == ""

    # The launcher could list these folders, so a name or a label that went into the job would show in its size.
    for folder, images in (("small", 2), ("large", 3000)):
        names = [f"{uuid.uuid4()}.jpg" for _ in range(images)]
        table = "".join(f"{name},{uuid.uuid4()}\n" for name in names)
        source = make_files(tmp_path / folder, dict.fromkeys(names, "x") | {"labels.csv": f"file,label\n{table}"})
        with mock.patch.object(Launcher, "check_reach"):
            labels = f"--labels-from={source}/labels.csv"
            assert main(["build", str(source), "gs://bucket/out", *options, labels, *LAUNCHER_FLAGS]) == 0
    remote, small, large = (job.proto_pipeline.ByteSize() for job in jobs)
    assert abs(large - small) < 3000 and max(remote, large) < 500_000
    assert all(step in step_names(jobs[0]) for step in ("List the top", "Convert", "Write and read back", "Publish"))
    assert b"shardwright-0." in jobs[0].proto_pipeline.SerializeToString()


BUILDS = {
    "classes": "",
    "a table": "--labels-from=gs://bucket/labels.csv --split=0.8,0.2 --split-group=patient --drop-duplicates",
    "folds of a subset": "--folds=5 --max-per-class=100 --limit=1000 --exclude=gs://bucket/exclude.txt",
    "augmented": "--resize=256 --augment=flip,rotate --copies=3 --compression=gzip",
    "boxes": "--annotations=gs://bucket/coco.json --targets=instances --split=0.8,0.2 --class-map=a=b",
    "tiles of masks": "--annotations=gs://bucket/masks --tile=512 --empty-tiles=0.1",
    "deep pairs": "--pair=dem=gs://bucket/dem --dtype=int16 --bands=all --pages=each",
    "rows": "--label-column=question:text,answer:class --each-row --format=parquet",
    "an update": "--update --config=none --split=0.8,0.2 --format=arrayrecord",
    "shards in a tar": "--format=webdataset --num-shards=8",
}
_CODERS = "bytes varint kv iterable length_prefix global_window pickled_python string_utf8 nullable".split()
KNOWN_CODERS = {f"beam:coder:{name}:v1" for name in _CODERS}
# These hold an entry for each image.
PER_IMAGE = (Batch, Picture, Refusal, RecordNote, SplitRecord)


def check_graph(proto):
    """What Dataflow's and Flink's limits ask of a job, and what makes its picture readable."""
    parts = proto.components
    assert proto.ByteSize() < 1_000_000  # a tenth of the largest request
    context, steps = PipelineContext(parts), [step for step in parts.transforms.values() if not step.subtransforms]
    assert {coder.spec.urn for coder in parts.coders.values()} <= KNOWN_CODERS
    for step in steps:
        if step.spec.urn == "beam:transform:group_by_key:v1":
            (pairs,) = (context.coders[parts.pcollections[each].coder_id] for each in step.inputs.values())
            assert pairs.key_coder().is_deterministic(), step.unique_name
            assert pairs.value_coder().to_type_hint() not in (Picture, SplitRecord), step.unique_name
    views = 0
    for step in (step for step in steps if step.spec.urn == "beam:transform:pardo:v1"):
        for tag, view in beam_runner_api_pb2.ParDoPayload.FromString(step.spec.payload).side_inputs.items():
            views += 1
            assert view.access_pattern.urn == "beam:side_input:iterable:v1", step.unique_name
            assert parts.coders[parts.pcollections[step.inputs[tag]].coder_id].spec.urn != "beam:coder:nullable:v1"
    assert views
    own = {name for step in steps for name in step.unique_name.split("/")}
    assert not [name for name in own if re.search(r"<lambda|ParDo\(_|^_|\b_[A-Z]", name)]


class SideInputTypes(PipelineVisitor):
    def __init__(self):
        self.found = set()

    def visit_transform(self, node):
        self.found.update(view.pvalue.element_type for view in node.side_inputs)


@pytest.fixture
def side_inputs(jobs, monkeypatch):
    types, real = SideInputTypes(), beam.Pipeline.run
    monkeypatch.setattr(beam.Pipeline, "run", lambda pipeline, *more: (pipeline.visit(types), real(pipeline, False))[1])
    return types.found


@pytest.mark.services
@pytest.mark.parametrize("kind", BUILDS)
def test_the_graph_of_each_kind_of_build(kind, jobs, side_inputs):
    assert main(["build", "gs://bucket/in", "gs://bucket/out", *BUILDS[kind].split(), *LAUNCHER_FLAGS]) == 0
    check_graph(jobs[0].proto_pipeline)
    assert Plan in side_inputs and side_inputs.isdisjoint(PER_IMAGE)


@pytest.mark.services
def test_the_graph_of_a_users_pipeline(jobs, side_inputs):
    pipeline = beam.Pipeline(argv=LAUNCHER_FLAGS)
    found = pipeline | FindImages("gs://bucket/in.tar.gz", split="0.8,0.2") | LoadImages()
    built = pipeline | BuildDataset("gs://bucket/in", "gs://bucket/built")
    pictures = (found, built | ReadShards("gs://bucket/built")) | beam.Flatten()
    written = pictures | TileImages(64) | AugmentImages("flip") | ToExamples() | WriteShards("gs://bucket/out")
    written | VerifyDataset("gs://bucket/out")
    pipeline.run()
    check_graph(jobs[0].proto_pipeline)
    assert side_inputs and side_inputs.isdisjoint(PER_IMAGE)


@pytest.mark.services
def test_the_entry_point_takes_what_the_launcher_passes(jobs, capsys, monkeypatch):
    monkeypatch.setenv("SHARDWRIGHT_IMAGE", "images.invalid/shardwright:1")
    parameters = [
        "--input=gs://bucket/in/**/*.jpg",
        "--output=gs://bucket/out",
        "--shard_size=1GB",
        "--overwrite=true",
        "--keep_original=false",
        "--resize=",
    ]
    assert main(command_line([*parameters, *LAUNCHER_FLAGS, "--template_location=gs://bucket/job"])) == 0
    assert main(command_line([*LAUNCHER_FLAGS, "--path=gs://bucket/out", "--quick=true"])) == 0
    assert re.findall("Nothing has been (.*)[.]", capsys.readouterr().out) == ["built", "verified"]
    assert "Publish" in step_names(jobs[0]) and "Conclude" in step_names(jobs[1])
    assert all(b"images.invalid/shardwright:1" in job.proto_pipeline.SerializeToString() for job in jobs)
    assert not verify("gs://bucket/out", beam_args=LAUNCHER_FLAGS).ok


@pytest.mark.parametrize(("file", "command"), [("metadata.json", "build"), ("metadata.verify.json", "verify")])
def test_every_parameter_is_legal_and_reaches_its_option(file, command):
    from shardwright.pipeline.cli import make_parser

    parameters = json.loads((TEMPLATE / file).read_text())["parameters"]
    names = [parameter["name"] for parameter in parameters]
    assert all(parameter["label"] and parameter["helpText"] for parameter in parameters)
    assert not set(names) & {"runner", "project", "job_name", "template_location", "region"}
    parsed, paths = make_parser().parse_known_args(command_line([f"--{name}=true" for name in names]))
    optional = [parameter["name"] for parameter in parameters if parameter.get("isOptional")]
    assert parsed.command == command and len(paths) == len(names) - len(optional)
    assert all(getattr(parsed, name) for name in optional)


def test_a_verify_job_that_nobody_waits_for_fails_on_damage(tmp_path):
    from shardwright.pipeline.graphs import verify_graph
    from shardwright.storage import folder_at

    make_files(tmp_path, {"a.tfrecord": "no record at all"})
    with pytest.raises(Exception, match="DAMAGED"), beam.Pipeline("FnApiRunner") as pipeline:
        verify_graph(pipeline, folder_at(tmp_path), quick=True, result_file=None)


def test_the_scripts_hand_the_right_words_to_gcloud(tmp_path):
    recorder = '#!/bin/sh\nprintf "%s\\n" "$(basename "$0")" "$@"\n'
    for name in ("gcloud", "docker"):
        (make_files(tmp_path, {name: recorder}) / name).chmod(0o755)

    def words(script, *arguments):
        environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return subprocess.run(
            [TEMPLATE / script, *arguments], env=environment, capture_output=True, text=True, check=True
        ).stdout.splitlines()

    built = words("build_template.sh", "image:1", "gs://bucket/t/")
    assert {
        "IMAGE=image:1",
        "gs://bucket/t/build.json",
        "gs://bucket/t/verify.json",
        str(TEMPLATE / "metadata.verify.json"),
    } <= set(built)
    launched = words(
        "launch.sh",
        "gs://bucket/t",
        "r",
        "build",
        "input=gs://bucket/a b",
        "--max-workers=3",
        "split=a=0.5,b=0.5",
    )
    assert launched[-3:] == [
        "--parameters",
        "^##^input=gs://bucket/a b##split=a=0.5,b=0.5",
        "--max-workers=3",
    ]


def test_the_images_hold_the_tested_beam():
    tested = re.search(r"apache-beam==(\S+)", (ROOT / "requirements.txt").read_text())[1]
    assert [re.findall(r"_sdk:(\S+)", path.read_text()) for path in ROOT.glob("templates/*/Dockerfile")] == [
        [tested]
    ] * 2
