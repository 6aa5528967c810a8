"""Many values as bytes, quickly. msgspec refuses file names that are not UTF-8, which then take a slower way."""

import json

import msgspec

from shardwright.model.hashing import content_digest, fingerprint


def to_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def bulk_fingerprint(*values: object) -> str:
    """As `fingerprint`, but it goes by the values of structs alone, and not by their classes."""
    try:
        return content_digest(msgspec.msgpack.encode(values))
    except (UnicodeEncodeError, OverflowError, TypeError):  # a store's stamps have over 64 bits
        return fingerprint(*values)
