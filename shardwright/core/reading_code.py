"""The few lines that read a dataset in the usual library of its format."""

from collections.abc import Collection, Iterator, Mapping

from shardwright.core.results import BuildResult
from shardwright.core.splits import is_fold, is_training

LIBRARIES = {"arrayrecord": "TensorFlow Datasets", "webdataset": "webdataset", "parquet": "Hugging Face datasets"}
_FEW_SHARDS = 16  # to hand whole ones to the workers of several ranks


def reading_code(format: str, folder: str, shards: Mapping[str, int]) -> str:
    """For the first split of `shards`, which has each split's number of files. Empty for other formats."""
    split, total = next(iter(shards.items()))
    if format == "arrayrecord":
        return "\n".join(_tfds_lines(folder, split))
    if format == "webdataset":
        return "\n".join(_webdataset_lines(folder, split, total))
    if format == "parquet":
        return "\n".join(_datasets_lines(folder, split))
    return ""


def _tfds_lines(folder: str, split: str) -> Iterator[str]:
    yield "import tensorflow_datasets as tfds"
    if folder.startswith("s3://"):
        yield "# ArrayRecord reads no S3: copy the folder here first."
        folder = "."
    yield f"dataset = tfds.builder_from_directory({folder!r}).as_data_source(split={split!r})"


def _webdataset_lines(folder: str, split: str, total: int) -> Iterator[str]:
    """In a DataLoader, each worker of each rank gets its own samples."""
    is_remote = "://" in folder
    yield "import shlex, webdataset" if is_remote else "import webdataset"
    yield f"shards = [{folder!r} + f'/{split}-{{n:05d}}-of-{total:05d}.tar' for n in range({total})]"
    if is_remote:
        tool = "aws s3 cp {} -" if folder.startswith("s3://") else "gcloud storage cat {}"
        yield f"shards = ['pipe:{tool}'.format(shlex.quote(shard)) for shard in shards]"
    if total < _FEW_SHARDS:
        yield "# There are few shards, so each rank and worker reads them all, and decodes its own share."
        yield "samples = webdataset.WebDataset(shards, shardshuffle=False, nodesplitter=None, workersplitter=None)"
        yield "dataset = samples.compose(webdataset.split_by_node, webdataset.split_by_worker).decode('pil')"
    else:
        yield "sharing = {'nodesplitter': webdataset.split_by_node, 'empty_check': False}"
        yield "dataset = webdataset.WebDataset(shards, shardshuffle=False, **sharing).decode('pil')"


def _datasets_lines(folder: str, split: str) -> Iterator[str]:
    is_remote = "://" in folder
    source = f"'parquet', data_files={{{split!r}: {f'{folder}/{split}-*'!r}}}" if is_remote else repr(folder)
    yield "import datasets"
    yield f"dataset = datasets.load_dataset({source}, split={split!r})"


def reading_lines(result: BuildResult) -> list[str]:
    """For the end of a summary."""
    shards = {name: split["shards"] for name, split in result.splits.items()}
    if not (shards and result.format):
        return []
    if code := reading_code(result.format, result.output, shards):
        return ["", f"# Read it with {LIBRARIES[result.format]}", *code.split("\n")]
    load = f"dataset = shardwright.load({result.output!r}, {_split_to_load(shards)!r})"
    return ["", "# Load it in Python", "import shardwright", load]


def _split_to_load(splits: Collection[str]) -> str:
    """The one to train on, or else the first. To `load`, "train" also means all the folds together."""
    if any(map(is_fold, splits)):
        return "train"
    return next(filter(is_training, splits), next(iter(splits)))
