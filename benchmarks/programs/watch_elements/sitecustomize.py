"""With this folder on PYTHONPATH, each Beam worker notes the largest element it sends and message it receives.

Beam's own metrics only sample the sizes. A message holds whole groups, so no group is larger than the largest message.
"""

import json
import os
import sys
from pathlib import Path

_largest = {"sent": [0, ""], "received": [0, ""]}


def _note(direction: str, size: int, step: str) -> None:
    if size > _largest[direction][0]:
        _largest[direction] = [size, step]
        Path(os.environ["FLINK_WORK_DIR"], f"largest-{os.getpid()}.json").write_text(json.dumps(_largest))


def _watch() -> None:
    from apache_beam.runners.worker.bundle_processor import DataInputOperation, DataOutputOperation

    receive = DataInputOperation.process_encoded

    def send_and_note(self, value) -> None:
        before = self.output_stream.size()
        self.windowed_coder_impl.encode_to_stream(value, self.output_stream, True)
        _note("sent", self.output_stream.size() - before, self.name_context.step_name)
        self.output_stream.maybe_flush()

    def receive_and_note(self, message: bytes) -> None:
        _note("received", len(message), self.name_context.step_name)
        receive(self, message)

    DataOutputOperation.process, DataInputOperation.process_encoded = send_and_note, receive_and_note


if "SdkHarness" in " ".join(sys.orig_argv):
    _watch()
