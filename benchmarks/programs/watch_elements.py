"""A Beam plugin that notes the largest element that each worker sends, and the largest message that it receives.

Beam's own metrics only sample the sizes. A message holds whole groups, so no group is larger than the largest message.
"""

import json
import os
from pathlib import Path

from apache_beam.runners.worker.bundle_processor import DataInputOperation, DataOutputOperation

_largest = {"sent": [0, ""], "received": [0, ""]}
_receive = DataInputOperation.process_encoded


def _note(direction: str, size: int, step: str) -> None:
    if size > _largest[direction][0]:
        _largest[direction] = [size, step]
        Path(os.environ["FLINK_WORK_DIR"], f"largest-{os.getpid()}.json").write_text(json.dumps(_largest))


def _send_and_note(self, value) -> None:
    before = self.output_stream.size()
    self.windowed_coder_impl.encode_to_stream(value, self.output_stream, True)
    _note("sent", self.output_stream.size() - before, self.name_context.step_name)
    self.output_stream.maybe_flush()


def _receive_and_note(self, message: bytes) -> None:
    _note("received", len(message), self.name_context.step_name)
    _receive(self, message)


DataOutputOperation.process = _send_and_note
DataInputOperation.process_encoded = _receive_and_note
