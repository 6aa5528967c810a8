"""Seeded hashes. They decide order, splits and randomness, so a change here changes users' datasets."""

from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest


def hash64(seed: int, purpose: str, name: str) -> int:
    return xxh3_64_intdigest(f"{purpose}\0{name}".encode("utf-8", "surrogatepass"), seed)


def fingerprint(*values: object) -> str:
    """Names a piece of work by everything that its result depends on. Values need a stable `repr`."""
    return xxh3_128_hexdigest(repr(values).encode())


def content_digest(data: bytes) -> str:
    return xxh3_128_hexdigest(data)
