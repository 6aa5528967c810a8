"""Hands each stage of Beam's batch engine to the pool. This is the only place that leans on its internals."""

from typing import Any

from apache_beam.portability.api import beam_fn_api_pb2
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner

from shardwright.pipeline.runners.pool import WorkerPool

_PIECES_PER_WORKER = 128


class PoolRunner(FnApiRunner):
    """Without a pool, everything runs in this process."""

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
        """Our graphs have no timers, no splittable steps and no metrics, so only elements come back."""
        pieces = [
            (transform, data)
            for transform, buffer in inputs.items()
            for piece in buffer.partition(_PIECES_PER_WORKER * self._pool.size)
            if (data := b"".join(piece))
        ]
        stage = self._context.process_bundle_descriptor.SerializeToString()
        for transform, data in self._pool.run_stage(stage, pieces, self._read_state):
            self._context.get_buffer(outputs[transform], transform).append(data)
        return beam_fn_api_pb2.InstructionResponse(process_bundle=beam_fn_api_pb2.ProcessBundleResponse()), []

    def _read_state(self, key: bytes, token: bytes | None) -> Any:
        state = self._context.execution_context.state_servicer
        return state.get_raw(beam_fn_api_pb2.StateKey.FromString(key), token)
