import os
import re
import subprocess
import sys
import zipfile
from importlib import metadata

import pytest

from shardwright.pipeline.runners import clusters
from tests.helpers import ROOT, make_files


def installed_copy_builds(requirement, pets, tmp_path):
    """Installs outside the checkout, and runs from a folder whose own modules have our folders' names."""
    site, folder = (
        tmp_path / "site",
        make_files(tmp_path / "project", dict.fromkeys(["transforms.py", "pipeline.py", "core.py"], "1 / 0")),
    )
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, requirement], check=True
    )
    code = "import sys, threading, shardwright.pipeline as p\n"
    code += "threading.Thread(target=threading.Event().wait, daemon=True).start()  # so that workers start afresh\n"
    code += "print(p.__file__, p.build(sys.argv[1], 'out', augment='flip').written, p.verify('out', quick=True).ok)\n"
    code += "from shardwright.pipeline.runners.clusters import make_wheel; make_wheel('.', False)"
    done = subprocess.run(
        [sys.executable, "-c", code, pets],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.stdout == f"{site}/shardwright/pipeline/__init__.py 60 True\n", done.stderr
    assert {path.name.partition("-")[0] for path in site.iterdir()} <= {"shardwright", "bin"}
    return set(zipfile.ZipFile(next(folder.glob("*.whl"))).namelist())


@pytest.mark.services
@pytest.mark.parametrize(
    "origin",
    [
        "a wheel from the sdist",
        *(pytest.param(each, marks=pytest.mark.thorough) for each in ("the wheel for Dataflow", "a git URL")),
    ],
)
def test_an_installed_copy_runs_the_job_and_can_ship_itself(origin, pets, tmp_path):
    shipped = clusters.make_wheel(str(tmp_path), needs_tensorflow=False)
    requirement = {"a git URL": f"git+file://{ROOT}"}.get(origin, shipped)
    if "sdist" in origin:
        subprocess.run(
            [sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT],
            check=True,
            capture_output=True,
        )
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    assert installed_copy_builds(requirement, pets, tmp_path) == set(zipfile.ZipFile(shipped).namelist())


def test_the_workers_wheel_asks_for_the_optional_libraries_that_are_here(tmp_path):
    with zipfile.ZipFile(clusters.make_wheel(str(tmp_path), needs_tensorflow=False)) as wheel:
        (name,) = (name for name in wheel.namelist() if name.endswith("METADATA"))
        required = wheel.read(name).decode().lower().replace("_", "-").split()
    assert {f"{each}=={metadata.version(each)}" for each in ("array-record", "pillow-heif")} <= set(required)
    assert not [each for each in required if each.startswith("tensorflow")]


@pytest.mark.parametrize("cluster", ["dataflow", "flink"])
def test_the_images_install_every_extra(cluster):
    declared = re.findall(r'^ +"(\w+)": \[', (ROOT / "setup.py").read_text(), re.MULTILINE)
    installed = re.search(r"shardwright\[(.*)\]", (ROOT / f"templates/{cluster}/Dockerfile").read_text())[1]
    assert len(declared) > 3 and sorted(installed.split(",")) == sorted(declared)
