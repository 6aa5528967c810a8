"""Runs Model Garden's create_coco_tf_record.py without the rest of its package: model_garden.py FOLDER [flags]"""

import importlib
import sys
import types

from absl import app

folder = sys.argv.pop(1)
for name in ("tf_keras", "official", "official.vision", "official.vision.data"):
    sys.modules[name] = package = types.ModuleType(name)
    package.__path__ = [f"{folder}/{name.replace('.', '/')}"]
app.run(importlib.import_module("official.vision.data.create_coco_tf_record").main)
