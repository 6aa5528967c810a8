"""Seeded hashes and fingerprints. They decide order, splits and randomness, so any change alters users' datasets."""

import json
from typing import IO

import msgspec
from xxhash import xxh3_64_intdigest, xxh3_128, xxh3_128_hexdigest


def hash64(seed: int, purpose: str, name: str) -> int:
    return xxh3_64_intdigest(f"{purpose}\0{name}".encode("utf-8", "surrogatepass"), seed)


def fingerprint(*values: object) -> str:
    """Names a piece of work by everything that its result depends on. Values need a stable `repr`."""
    return xxh3_128_hexdigest(repr(values).encode())


def content_digest(data: bytes) -> str:
    return xxh3_128_hexdigest(data)


def file_digest(file: IO[bytes]) -> str:
    """As `content_digest`, of a file that need not fit into memory."""
    digest = xxh3_128()
    while block := file.read(1 << 20):
        digest.update(block)
    return digest.hexdigest()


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
