import ast
import runpy
import subprocess
import sys
from typing import Any

import apache_beam as beam
import pytest
from apache_beam.pipeline import PipelineVisitor

import shardwright
from shardwright import pipeline, transforms
from shardwright.pipeline.runners.launcher import Launcher
from tests.helpers import ROOT
from tests.pool import build


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} must import by full name"
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)


PACKAGES = [
    "core", "options", "storage", "containers", "images", "features", "tables", "dataset", "sources", "labels",
    "writing", "discovery", "updating", "splitting", "converting", "report", "commands", "transforms", "pipeline",
]  # fmt: skip


def test_every_folder_is_listed():
    assert {path.parent.name for path in ROOT.glob("shardwright/*/__init__.py")} == set(PACKAGES)


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_those_below_it(package):
    forbidden = [f"shardwright.{above}." for above in PACKAGES[PACKAGES.index(package) + 1 :]] + [
        "transforms.",
        "pipeline.",
    ]
    forbidden.append("tensorflow" if package in ("transforms", "pipeline") else "apache_beam")
    if package == "writing":
        forbidden += ["shardwright.images.", "shardwright.sources.", "shardwright.labels."]
    found = list(imports(f"shardwright/{package}"))
    assert found
    assert [(path, name) for path, name in found if f"{name}.".startswith(tuple(forbidden))] == []


def loaded_after(code, *arguments):
    report = "\nimport sys; print(*sorted({'tensorflow', 'apache_beam', 'numpy'} & set(sys.modules)))"
    done = subprocess.run([sys.executable, "-c", code + report, *arguments], capture_output=True, text=True, check=True)
    return done.stdout.splitlines()[-1].split()


@pytest.mark.slow
def test_the_command_spares_beam_its_optional_imports_and_leaves_them_to_others(pets, tmp_path, out):
    (tmp_path / "pandas.py").write_text("IS_OURS = True")
    code = "import sys; sys.path.insert(0, sys.argv.pop()); from shardwright.pipeline import cli\n"
    code += (
        "assert cli.main(['build', *sys.argv[1:]]) == 0 and not {'pandas', 'pyarrow', 'pymongo'} & sys.modules.keys()\n"
    )
    assert "apache_beam" in loaded_after(code + "from pandas import IS_OURS", pets, out, tmp_path)


@pytest.mark.slow
def test_building_never_imports_tensorflow(pets, out):
    code = "import sys; from shardwright.pipeline import build\n"
    code += "build(*sys.argv[1:], augment='rotate', encoding='tensor', beam_args=['--direct_running_mode=in_memory'])"
    assert loaded_after(code, pets, out) == ["apache_beam", "numpy"]


@pytest.mark.slow
def test_read_imports_neither_tensorflow_nor_beam(pets, out):
    build(pets, out)
    assert loaded_after("import sys, shardwright; list(shardwright.read(sys.argv[1]))", out) == ["numpy"]


def test_help_imports_nothing_heavy():
    assert loaded_after("from shardwright.pipeline import cli; cli.make_parser().format_help()") == []


def test_the_public_names():
    """A name that has been released stays."""
    errors = {"DamageError", "ShardwrightError", "StorageError", "UsageError"}
    steps = {
        "FindImages",
        "LoadImages",
        "ResizeImages",
        "AugmentImages",
        "EncodeImages",
        "ToExamples",
        "Picture",
        "WriteShards",
        "TileImages",
        "ReadShards",
        "BuildDataset",
        "VerifyDataset",
    }
    jobs = {"audit", "build", "extract", "reshard", "verify", "write_examples"}
    for package, names in (
        (shardwright, errors | jobs | {"info", "load", "read", "to_example"}),
        (pipeline, jobs | {"AuditResult", "BuildResult", "ExtractResult", "VerifyResult"}),
        (transforms, steps),
    ):
        assert set(package.__all__) == names
        assert all(callable(getattr(package, name)) for name in names)


def test_generated_files_follow_the_options():
    generated = runpy.run_path(str(ROOT / "scripts/generate.py"))["generated_files"]()
    assert len(generated) == 3
    for path, content in generated.items():
        assert path.read_text() == content, "run python scripts/generate.py"


@pytest.mark.parametrize(
    ("job", "options"),
    [
        ("build", {"split": "train=0.5,test=0.5", "augment": "flip", "update": True, "group_pattern": "(.)"}),
        ("reshard", {"split": "train=0.5,test=0.5", "shuffle": True}),
        ("extract", {}),
        ("audit", {}),
    ],
)
def test_every_collection_has_an_element_type(job, options, pets, out, monkeypatch):
    types = {}

    class Visitor(PipelineVisitor):
        def visit_value(self, value, producer):
            types[producer.full_label] = getattr(value, "element_type", None)

    def visit(launcher, graph, result_file):
        graph(built := beam.Pipeline())
        built.visit(Visitor())

    monkeypatch.setattr(Launcher, "run", visit)
    getattr(pipeline, job)(pets, out, **options)
    assert len(types) > 10 and [label for label, kind in types.items() if kind in (Any, beam.typehints.Any)] == []
    # Flink reads an optional type's None as null, and fails on that in a side input.
    assert [label for label, kind in types.items() if beam.typehints.typehints.is_nullable(kind)] == []
