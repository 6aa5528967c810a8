"""Hands each stage of Beam's batch engine to the pool, through that engine's internals."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from apache_beam.portability.api import beam_fn_api_pb2
from apache_beam.runners.portability.fn_api_runner.execution import GroupingBuffer
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner

from shardwright.pipeline.runners.pool import WorkerPool

_PIECES_PER_WORKER = 128


class PoolRunner(FnApiRunner):
    """Runs steps without timers, state or splitting. Without a pool, everything runs in this process."""

    def __init__(self, pool: WorkerPool | None) -> None:
        super().__init__()
        self._pool = pool

    def _get_bundle_manager(self, bundle_context_manager: Any) -> Any:
        if self._pool is None:
            return super()._get_bundle_manager(bundle_context_manager)
        return _PooledStage(self._pool, bundle_context_manager)


class _PooledStage:
    def __init__(self, pool: WorkerPool, context: Any) -> None:
        self._pool, self._context = pool, context

    def process_bundle(self, inputs: Any, outputs: Any, *timers: Any, dry_run: bool = False) -> tuple[Any, list[Any]]:
        """Only elements come back. The steps' metrics stay in the workers, as the pool has no page to show them."""
        pieces = deque((name, data) for name, buffer in inputs.items() for data in self._pieces(name, buffer) if data)
        stage = self._context.process_bundle_descriptor.SerializeToString()
        for transform, data in self._pool.run_stage(stage, pieces, self._read_state):
            self._context.get_buffer(outputs[transform], transform).append(data)
        return beam_fn_api_pb2.InstructionResponse(process_bundle=beam_fn_api_pb2.ProcessBundleResponse()), []

    def _pieces(self, transform: str, buffer: Any) -> Iterator[bytes]:
        """Empties a buffer that no other stage reads, so that a shuffle shrinks as the next one grows.

        Beam frees the others after their last reader.
        """
        job, count = self._context.execution_context, _PIECES_PER_WORKER * self._pool.size
        is_shared = len(job.buffer_id_to_consumer_pairs.get(job.input_transform_to_buffer_id[transform], ())) > 1
        if is_shared or not isinstance(buffer, GroupingBuffer):
            yield from map(b"".join, buffer.partition(count))
            if not is_shared:
                buffer.clear()
            return
        # Encoding all groups at once would hold them three times.
        groups, keys = buffer._table, list(buffer._table)
        for first in range(min(count, len(keys))):
            buffer._table = type(groups)(list, {key: groups.pop(key) for key in keys[first::count]})
            yield b"".join(buffer)
            buffer._grouped_output = None

    def _read_state(self, key: bytes, token: bytes | None) -> Any:
        state = self._context.execution_context.state_servicer
        return state.get_raw(beam_fn_api_pb2.StateKey.FromString(key), token)
