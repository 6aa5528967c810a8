"""Hands each stage of Beam's batch engine to the pool, through that engine's internals."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from apache_beam.coders.coder_impl import create_InputStream  # type: ignore[attr-defined]
from apache_beam.metrics import monitoring_infos
from apache_beam.portability.api import beam_fn_api_pb2, metrics_pb2
from apache_beam.runners.portability.fn_api_runner.execution import GroupingBuffer
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner

from shardwright.pipeline.runners.pool import WorkerPool
from shardwright.pipeline.runners.spill import SpillFile, count_of, taken_down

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
        pieces = deque((name, *piece) for name, buffer in inputs.items() for piece in self._pieces(name, buffer))
        stage, spill_file = self._context.process_bundle_descriptor.SerializeToString(), SpillFile()
        described = self._context.execution_context.side_input_descriptors_by_stage.values()
        side_inputs = {buffer_id for each in described for buffer_id, _ in each.values()}
        metrics: list[bytes] = []
        for transform, data in self._pool.run_stage(stage, pieces, self._read_state, metrics):
            buffer = self._context.get_buffer(outputs[transform], transform)
            if outputs[transform] in side_inputs:  # Beam reads these itself
                buffer.append(data)
            elif isinstance(buffer, GroupingBuffer):
                _add_to_groups(buffer, data, spill_file)
            else:
                _add_to_list(buffer, data, spill_file)
        spill_file.finish()
        summed = monitoring_infos.consolidate(map(metrics_pb2.MonitoringInfo.FromString, metrics))
        done = beam_fn_api_pb2.ProcessBundleResponse(monitoring_infos=summed)
        return beam_fn_api_pb2.InstructionResponse(process_bundle=done), []

    def _pieces(self, transform: str, buffer: Any) -> list[tuple[Callable[[], bytes], int]]:
        """Empties a buffer that no other stage reads, so that a shuffle shrinks as the next one grows.

        Beam frees the others after their last reader. The largest groups come first, so that none is left for last.
        """
        job, count = self._context.execution_context, _PIECES_PER_WORKER * self._pool.size
        is_shared = len(job.buffer_id_to_consumer_pairs.get(job.input_transform_to_buffer_id[transform], ())) > 1
        if isinstance(buffer, GroupingBuffer):
            held, encode = buffer._table, partial(_encoded_groups, buffer)
            items = sorted(held.items(), key=lambda group: -count_of(group[1]))
            values = [count_of(group[1]) for group in items]
        else:
            held, items, encode = buffer._inputs, list(buffer._inputs), partial(_encoded_list)
            values = [1] * len(items)
        if not is_shared:
            held.clear()
        return [(partial(encode, items[at::count]), sum(values[at::count])) for at in range(min(count, len(items)))]

    def _read_state(self, key: bytes, token: bytes | None) -> Any:
        state = self._context.execution_context.state_servicer
        return state.get_raw(beam_fn_api_pb2.StateKey.FromString(key), token)


def _add_to_groups(buffer: Any, data: bytes, spill_file: SpillFile) -> None:
    arrived = _empty_like(buffer)
    arrived.append(data)
    for key, values in arrived._table.items():
        for value in values:
            spill_file.add(value, buffer._table[key])


def _add_to_list(buffer: Any, data: bytes, spill_file: SpillFile) -> None:
    """An entry for each element, so that they can be dealt out evenly."""
    stream, start = create_InputStream(data), 0
    while stream.size():
        buffer._coder_impl.decode_from_stream(stream, True)
        spill_file.add(data[start : (start := len(data) - stream.size())], entry := list[Any]())
        buffer.append(*entry)


def _encoded_groups(buffer: Any, groups: list[tuple[bytes, list[Any]]]) -> bytes:
    piece = _empty_like(buffer)
    piece._table.update((key, taken_down(values)) for key, values in groups)
    return b"".join(piece)


def _encoded_list(elements: list[Any]) -> bytes:
    return b"".join(taken_down(elements))


def _empty_like(buffer: Any) -> Any:
    return GroupingBuffer(buffer._pre_grouped_coder, buffer._post_grouped_coder, buffer._windowing)
