"""What a resolver makes of our requirements on other systems, and at their lowest."""

import ast
import json
import os
import re
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.images.resize import Crop, resample
from shardwright.pipeline.cli import make_parser
from tests import servers
from tests.coco import coco_export
from tests.helpers import ROOT, make_files, photo_bytes, run

SIDES = st.integers(1, 90) | st.integers(1, 700)
SHARES = st.sampled_from([0, 0.25]) | st.floats(0, 0.49)


@given(st.tuples(SIDES, SIDES), st.tuples(SIDES, SIDES), st.sampled_from([1, 3]), SHARES, SHARES)
@pytest.mark.slow
def test_resizing_without_the_library_differs_only_in_rounding(source, target, depth, across, down):
    pytest.importorskip("cykooz_resizer")
    (width, height), rng = source, np.random.default_rng(source)
    pixels = np.clip(rng.integers(-200, 456, (height, width, depth)), 0, 255).astype(np.uint8)
    box = Crop(width * across, height * down, width * (1 - 2 * across), height * (1 - 2 * down))
    with mock.patch("shardwright.images.resize.fast", None):
        plain = resample(pixels, target, box)
    assert np.abs(plain.astype(int) - resample(pixels, target, box)).max() <= 2


def test_the_version_names_the_libraries_that_decide_the_bytes():
    first, *rest = run("--version").stdout.splitlines()
    assert re.fullmatch(r"shardwright [\d.]+", first) and f"numpy {np.__version__}" in rest


def uv(*arguments, **environment):
    script = f'source "{ROOT}/scripts/environment.sh"; with_uv "{sys.prefix}" "$@"'
    command = ["bash", "-c", script, "uv", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.services
@pytest.mark.parametrize("system", ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin"])
@pytest.mark.parametrize("python", ["3.11", "3.13"])
@pytest.mark.parametrize("file", ["setup.py", "requirements.txt"])
def test_an_install_needs_no_compiler(system, python, file, tmp_path):
    listed = re.search(r"install_requires=(\[.*?\n    \])", (ROOT / "setup.py").read_text(), re.DOTALL)[1]
    (tmp_path / "setup.txt").write_text("\n".join(ast.literal_eval(listed)))
    files = [tmp_path / "setup.txt", *([file] if file == "requirements.txt" else [])]
    flags = ["--python-platform", system, "--python-version", python, "--only-binary", ":all:"]
    chosen = uv("pip", "compile", *files, *flags, MACOSX_DEPLOYMENT_TARGET="13.0")
    assert "opencv-python-headless==" in chosen and ("cykooz-resizer==" in chosen) != system.startswith("aarch64-many")


@pytest.mark.services
@pytest.mark.thorough
def test_the_main_job_on_the_lowest_versions(s3, gcs, tmp_path):
    venv = tmp_path / "venv"
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, "--resolution", "lowest-direct", "--editable", ".[arrayrecord,aws,gcp,heic]")

    def lowest(*arguments):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run([venv / "bin/shardwright", *arguments], capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "pillow 12.1.1" in lowest("--version")
    kinds = ["JPEG", "PNG", "TIFF", "WEBP"]
    files = {f"{number}.{kind.lower()}": photo_bytes(number, format=kind) for number, kind in enumerate(kinds)}
    table = "file_name,label\n" + "".join(f"{name},café {len(name)}\n" for name in files)
    servers.upload(make_files(tmp_path / "in", files | {"metadata.csv": table.encode("utf-16")}), s3)
    flags = "--resize 32 --augment flip,rotate,hue,blur --copies 2 --compression gzip --json".split()
    built = json.loads(lowest("build", s3.url, gcs.url, *flags))
    assert (built["written"], list(built["classes"])) == (4, ["café 5", "café 6"])
    objects = coco_export(tmp_path / "coco", 4)
    assert json.loads(lowest("build", objects, s3.path("out"), "--targets=instances", *flags))["written"] == 4
    assert "is intact" in lowest("verify", gcs.url)
    for source, format in ((s3.path("out"), "parquet"), (tmp_path / "parquet", "arrayrecord")):
        assert "Copied 8 records" in lowest("reshard", source, tmp_path / format, "--format", format)


@pytest.mark.parametrize("value", ["-100:100", "-.5:-.1", "-1e3:1e3"])
def test_a_value_may_start_with_a_minus(value):
    parsed, rest = make_parser().parse_known_args(["build", "in", "--value-range", value, "out"])
    assert (parsed.value_range, rest) == (value, ["in", "out"])
