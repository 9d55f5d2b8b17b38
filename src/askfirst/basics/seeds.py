"""Randomness that depends on a seed and a purpose alone, never on what ran before."""

import hashlib


def derive(seed: int, *purpose: object) -> int:
    """An independent 63-bit seed for `purpose`."""
    return int.from_bytes(hashlib.sha256(repr((seed, *purpose)).encode()).digest()[:8]) >> 1
