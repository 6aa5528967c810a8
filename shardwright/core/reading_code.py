"""The few lines that read a dataset in the usual library of its format."""

from collections.abc import Mapping

from shardwright.core.results import BuildResult

LIBRARIES = {"arrayrecord": "TensorFlow Datasets", "webdataset": "webdataset", "parquet": "Hugging Face datasets"}


def reading_code(format: str, folder: str, shards: Mapping[str, int]) -> str:
    """For the first split of `shards`, which has each split's number of files. Empty for other formats."""
    split, total = next(iter(shards.items()))
    is_remote = "://" in folder
    if format == "arrayrecord":
        lines = [
            "import tensorflow_datasets as tfds",
            f"dataset = tfds.builder_from_directory({folder!r}).as_data_source(split={split!r})",
        ]
        if folder.startswith("s3://"):
            lines[1:] = [
                "# ArrayRecord reads no S3: copy the folder here first.",
                lines[1].replace(repr(folder), "'.'"),
            ]
    elif format == "webdataset":
        lines = [
            "import webdataset",
            f"shards = [{folder!r} + f'/{split}-{{n:05d}}-of-{total:05d}.tar' for n in range({total})]",
            "dataset = webdataset.WebDataset(shards, shardshuffle=False).decode('pil')",
        ]
        if is_remote:
            tool = "aws s3 cp {} -" if folder.startswith("s3://") else "gcloud storage cat {}"
            lines[0] = "import shlex, webdataset"
            lines.insert(2, f"shards = ['pipe:{tool}'.format(shlex.quote(shard)) for shard in shards]")
    elif format == "parquet":
        source = f"'parquet', data_files={{{split!r}: {f'{folder}/{split}-*'!r}}}" if is_remote else repr(folder)
        lines = ["import datasets", f"dataset = datasets.load_dataset({source}, split={split!r})"]
    else:
        return ""
    return "\n".join(lines)


def reading_lines(result: BuildResult) -> list[str]:
    """For the end of a summary."""
    shards = {name: split["shards"] for name, split in result.splits.items()}
    if not (shards and (code := reading_code(result.format, result.output, shards))):
        return []
    return ["", f"# Read it with {LIBRARIES[result.format]}", *code.split("\n")]
