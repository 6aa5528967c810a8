"""JSON that carries a checksum of its own content."""

import hashlib
import json
from typing import Any


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()


def seal(content: dict[str, Any], indent: int | None = None) -> bytes:
    return json.dumps({**content, "checksum": _checksum(content)}, indent=indent).encode() + b"\n"


def unseal(data: bytes) -> tuple[dict[str, Any], bool]:
    """The content, and whether it is as it was sealed. Raises ValueError if `data` is no JSON object."""
    try:
        content = json.loads(data)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if not isinstance(content, dict):
        raise ValueError("not a JSON object")
    return content, content.pop("checksum", None) == _checksum(content)


def unseal_or_none(data: bytes | None) -> dict[str, Any] | None:
    try:
        content, is_intact = unseal(data or b"")
    except ValueError:
        return None
    return content if is_intact else None
