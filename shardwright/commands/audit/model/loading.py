"""Finds the model that the user named, and loads it with KerasHub. Only its settings and its weights are read."""

import contextlib
import importlib.util
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardwright.commands.audit.options import RECOMMENDED_MODEL
from shardwright.commands.tf_decode_check import quietly
from shardwright.core.errors import StorageError, UsageError
from shardwright.core.hashing import file_digest, fingerprint
from shardwright.images.library_settings import no_log
from shardwright.storage import Folder, Settings, folder_at

EXTRA = "model"
_LIBRARIES = ("keras_hub", "huggingface_hub", "safetensors", "sentencepiece")
_CONFIG, _PREPROCESSING, _WEIGHTS = _FILES = "config.json", "preprocessor_config.json", "model.safetensors"
_FAMILIES = ("dinov2", "vit")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_PATCHES = 8  # a side, for DINOv2; its usual 16 take four times as long
_TRY_OURS = f"Try --model {RECOMMENDED_MODEL}."

Embedder = Callable[[np.ndarray], np.ndarray]  # RGB squares of the model's side in, and a row for each out


@dataclass(frozen=True)
class Model:
    name: str
    folder: Folder | None  # None for a model of the Hub
    revision: str  # there, so that every worker gets the same files
    digest: str  # of all that its embeddings depend on
    side: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def load(self, is_own_process: bool) -> Embedder:
        """The settings of the user's own process are left alone."""
        with self._files() as files, quietly():
            try:
                if is_own_process:
                    _set_up_tensorflow()
                return self._embedder(files)
            except ImportError as error:
                raise _missing_extra(str(error)) from None
            except Exception as error:  # safetensors and Keras share no class of error
                cause = " ".join(str(error).split())[:300]
                raise UsageError(f"Cannot load the model {self.name}: {cause}. {_TRY_OURS}") from None

    @contextlib.contextmanager
    def _files(self) -> Iterator[str]:
        if not self.folder:
            yield _downloaded(self.name, self.revision)
        elif not self.folder.is_remote:
            yield os.path.abspath(self.folder.url)  # a bare name could be taken for one of KerasHub's own presets
        else:
            with tempfile.TemporaryDirectory(prefix="shardwright-") as copy:
                for name in _FILES:
                    Path(copy, name).write_bytes(self.folder.read(name))
                yield copy

    def _embedder(self, files: str) -> Embedder:
        import keras_hub
        import tensorflow as tf

        shape = self.side, self.side, 3
        backbone = keras_hub.models.Backbone.from_preset(files, image_shape=shape, dtype="float32")

        def embed(pixels: Any) -> Any:
            """The class token beside the mean of the patches, together of length 1."""
            images = (tf.cast(pixels, tf.float32) / 255 - self.mean) / self.std
            tokens = backbone({"images": images} if isinstance(backbone.input, dict) else images, training=False)
            halves = [tf.math.l2_normalize(each, 1) for each in (tokens[:, 0], tf.reduce_mean(tokens[:, 1:], 1))]
            return tf.concat(halves, 1) / 2**0.5

        traced = tf.function(embed, autograph=False).get_concrete_function(tf.TensorSpec((None, *shape), tf.uint8))
        return lambda pixels: np.asarray(traced(tf.constant(pixels)))


def _set_up_tensorflow() -> None:
    """Each core has its own worker already, and the workers share a GPU."""
    os.environ.update(KERAS_BACKEND="tensorflow", TF_FORCE_GPU_ALLOW_GROWTH="true")
    import tensorflow as tf

    with contextlib.suppress(RuntimeError):  # an earlier job of this worker has started it
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)


def find_model(name: str, s3: Settings) -> Model:
    """Downloads it if need be. Raises UsageError or StorageError for whatever shows without loading it."""
    if missing := [library for library in _LIBRARIES if not importlib.util.find_spec(library)]:
        raise _missing_extra(f"{missing[0]} is not installed")
    folder = folder_at(name, s3)
    if folder.is_remote or folder.is_folder():
        return _described(name, folder, folder, "")
    if not _HUB_NAME.fullmatch(name):
        raise UsageError(f"--model {name} is neither a folder nor a name of the Hugging Face Hub. {_TRY_OURS}")
    snapshot = _downloaded(name, None)
    return _described(name, folder_at(snapshot), None, os.path.basename(snapshot))


def _missing_extra(cause: str) -> UsageError:
    return UsageError(f'--model needs an extra ({cause}). In a clone of Shardwright, run: pip install ".[{EXTRA}]"')


def _downloaded(name: str, revision: str | None) -> str:
    """The folder in the Hub's cache, which also serves without a network."""
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    try:
        with disable_progress_bars(), no_log("huggingface_hub.utils._http"):
            return str(snapshot_download(name, revision=revision, allow_patterns=list(_FILES)))
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise UsageError(
            f"--model {name} is no folder, and the Hugging Face Hub has no such model that you may read. "
            f"Check the name, or set HF_TOKEN for a private model. {_TRY_OURS}"
        ) from None
    except Exception as error:  # its HTTP client's errors come through as they are
        cause = " ".join(str(error.__cause__ or error).split())[:200].rstrip(".")
        raise StorageError(
            f"Cannot download the model {name} from the Hugging Face Hub: {cause}. Check the name and the network, "
            f"or put its {', '.join(_FILES)} into a folder and give that to --model."
        ) from None


def _described(name: str, files: Folder, folder: Folder | None, revision: str) -> Model:
    if missing := [each for each in _FILES if not files.stat(each)]:
        raise UsageError(f"The model {name} has no {missing[0]}. It needs {', '.join(_FILES)}. {_TRY_OURS}")
    try:
        config, preprocessing = (json.loads(files.read(each)) for each in (_CONFIG, _PREPROCESSING))
        # Keras imports whatever module a config with a registered_name names.
        if config.get("model_type") not in _FAMILIES or config.keys() & {"registered_name", "auto_map"}:
            raise UsageError(
                f"The model {name} is not a plain DINOv2 or ViT in the format of Transformers, which are the kinds "
                f"that an audit loads. A model's own code is never run. {_TRY_OURS}"
            )
        side = _PATCHES * int(config["patch_size"]) if config["model_type"] == "dinov2" else int(config["image_size"])
        mean, std = (tuple(map(float, preprocessing[key])) for key in ("image_mean", "image_std"))
    except UsageError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"The JSON files of the model {name} cannot be read ({error!r:.200}). {_TRY_OURS}") from None
    with files.open(_WEIGHTS) as weights:
        digest = fingerprint(config, side, mean, std, file_digest(weights))
    return Model(name, folder, revision, digest, side, mean, std)
