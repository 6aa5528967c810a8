"""Model Garden's decoder, without the rest of its package and all that that imports."""

import importlib
import os
import subprocess
import sys
import types
from pathlib import Path
from unittest import mock


def model_garden_decoder(**settings):
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "shardwright/model-garden"
    if not (folder / "official").is_dir():
        command = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", folder]
        subprocess.run([*command, "tf-models-official"], check=True)
    import tensorflow  # noqa: F401  # before the patch, which would unload it

    packages = {}
    for name in ("tf_keras", "official", "official.vision", "official.vision.dataloaders"):
        packages[name] = types.ModuleType(name)
        packages[name].__path__ = [str(folder / name.replace(".", "/"))]
    with mock.patch.dict(sys.modules, packages):
        return importlib.import_module("official.vision.dataloaders.tf_example_decoder").TfExampleDecoder(**settings)
