"""How a job's result gets from its last worker to whoever started it."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from shardwright.storage import Folder


@dataclass(frozen=True)
class ResultFile:
    """A file in a folder that both reach. Without a folder, nobody waits."""

    folder: Folder | None = None
    token: str = ""

    @property
    def _name(self) -> str:
        return f".shardwright-result-{self.token}"

    def deliver(self, result: Any) -> None:
        if self.folder:
            self.folder.write(self._name, json.dumps(asdict(result)).encode())

    def collect(self) -> dict[str, Any] | None:
        if not self.folder or (data := self.folder.read_if_present(self._name)) is None:
            return None
        self.folder.delete(self._name)
        return dict(json.loads(data))
