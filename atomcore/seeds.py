"""Independent random streams from one seed."""

import hashlib


def derive_seed(*parts: object) -> int:
    """A seed that depends on its parts alone, so that no stream can shift another."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8]) >> 1
