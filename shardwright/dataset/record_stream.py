"""The serialized records of a split as a `tf.data.Dataset`, which says in which file it met damage."""

import logging
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np
import tensorflow as tf

from shardwright.containers.tfrecord import TFRecord
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.core.text import name_bytes, printable
from shardwright.dataset.shards import SplitShards

_SHUFFLE_BYTES, _SHUFFLE_RECORDS = 256_000_000, 10_000
_OPEN_SHARDS = 8
_MOST_COUNTED_BYTES = 2_000_000_000  # of third-party files, which have to be read through to know their length
_UNKNOWN = -1


class RecordStream:
    """A host's share is a stretch of the records, so shares are even and each host opens few shards."""

    def __init__(self, shards: SplitShards, share: tuple[int, int]) -> None:
        self._shards, self._share, self._damage = shards, share, ""
        self._is_counted = bool(
            shards.manifest or share[1] > 1 or sum(shard.size for shard in shards.shards) <= _MOST_COUNTED_BYTES
        )

    def _spans(self) -> list[tuple[int, int, int]]:
        """Each shard that is needed, the records to skip in it, and the records to take."""
        if not self._is_counted:
            return [(at, 0, _UNKNOWN) for at in range(len(self._shards.shards))]
        starts, (host, hosts) = self._shards.starts, self._share
        first, last = (starts[-1] * each // hosts for each in (host, host + 1))
        if first == last:
            hint = f", too few for {hosts} hosts" if hosts > 1 else ""
            raise UsageError(f"The split of {self._shards.folder.url} has {starts[-1]} records{hint}.")
        spans = (
            (at, max(first, start) - start, min(last, end) - max(first, start))
            for at, (start, end) in enumerate(pairwise(starts))
        )
        return [span for span in spans if span[2] > 0]

    def dataset(self, shuffle: bool, seed: int | None) -> Any:
        shards, spans = self._shards, self._spans()
        paths = tf.constant([name_bytes(shards.path(at)) for at in range(len(shards.shards))])
        compressions = tf.constant([shard.file.compression.upper().replace("NONE", "") for shard in shards.shards])

        def through_python(at: int) -> Iterator[bytes]:
            return shards.records(int(at))

        def open_shard(at: Any) -> Any:
            return tf.data.TFRecordDataset(paths[at], compressions[at])

        def fail_by_name(at: Any) -> Any:
            return open_shard(tf.reshape(tf.numpy_function(self._explain, [at], tf.int64, stateful=False), []))

        def open_span(span: Any) -> Any:
            # TensorFlow's own file systems need plug-ins, and it reads no other container.
            if shards.folder.is_remote or shards.shards[0].file.format != TFRecord.name:
                signature = tf.TensorSpec([], tf.string)
                records = tf.data.Dataset.from_generator(through_python, output_signature=signature, args=[span[0]])
            elif self._is_counted:
                # TensorFlow's errors name no file. A shard that fails ends early, and only then is the second half
                # reached, which finds the cause and reads the shard again, to raise the very same error.
                again = tf.data.Dataset.from_tensors(span[0]).flat_map(fail_by_name).filter(lambda _: False)
                records = open_shard(span[0]).ignore_errors().concatenate(again)
            else:
                return open_shard(span[0])
            return (records if self._share[1] == 1 else records.skip(span[1])).take(span[2])

        dataset = tf.data.Dataset.from_tensor_slices(tf.constant(spans, tf.int64))
        if shuffle:
            dataset = dataset.shuffle(len(spans), seed)
        dataset = dataset.interleave(open_span, min(_OPEN_SHARDS, len(spans)) if shuffle else 1, 1, tf.data.AUTOTUNE)
        if self._is_counted:
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(sum(span[2] for span in spans)))
        if shuffle:
            records = _SHUFFLE_BYTES // self._typical_size(spans[0][0])
            dataset = dataset.shuffle(max(2, min(_SHUFFLE_RECORDS, records)), seed)
        return dataset

    def in_whole_steps(self, dataset: Any, batch_size: int) -> Any:
        """Cuts every host's records to the whole batches of the smallest share. With a shuffle, others go each time."""
        if not self._is_counted:
            return dataset
        total, hosts = self._shards.starts[-1], self._share[1]
        if not (steps := total // hosts // batch_size):
            each = f" for each of {hosts} hosts" if hosts > 1 else ""
            raise UsageError(
                f"The split's {total:,} records fill no batch of {batch_size:,}{each}. "
                "Lower batch_size, or leave out drop_remainder."
            )
        return dataset.take(steps * batch_size)

    def _typical_size(self, at: int) -> int:
        shard = self._shards.shards[at]
        if not shard.entry:
            return max(map(len, islice(self._shards.records(at), 20)), default=0) + 1
        if shard.file.compression == "none":
            return shard.size // shard.entry.records
        return max(each.longest for each in self._shards.shards) + 1

    def _explain(self, at: np.int64) -> np.int64:
        """The log is for those who iterate over a dataset made from ours, as Keras does."""
        try:
            for _ in self._shards.records(int(at)):
                pass
            self._damage = f"TensorFlow could not read {self._shards.path(int(at))}."
        except ShardwrightError as error:
            self._damage = str(error)
        logging.getLogger("shardwright").error(printable(self._damage))
        return at

    def naming_damage(self, dataset: Any) -> Any:
        unknown = f"A file in {self._shards.folder.url} is damaged. Run shardwright verify to find it."
        return _NamingDataset(dataset, lambda: printable(self._damage or unknown))


class _NamingDataset(tf.data.Dataset):  # type: ignore[misc]
    """The same dataset, whose iterator puts our explanation in front of TensorFlow's DataLossError."""

    def __init__(self, dataset: Any, explain: Callable[[], str]) -> None:
        self._dataset, self._explain = dataset, explain
        super().__init__(dataset._variant_tensor)

    def _inputs(self) -> list[Any]:
        return [self._dataset]

    @property
    def element_spec(self) -> Any:
        return self._dataset.element_spec

    def __iter__(self) -> Any:
        iterator, explain = super().__iter__(), self._explain

        class NamingIterator(type(iterator)):  # type: ignore[misc]
            def __next__(self) -> Any:
                try:
                    return super().__next__()
                except tf.errors.DataLossError as error:
                    raise tf.errors.DataLossError(None, None, f"{explain()} ({error.message.strip()})") from None

        iterator.__class__ = NamingIterator
        return iterator
