"""How a document's terms and vectors are stored."""

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise

VECTOR_TYPE = "<f2"
"""Unit vectors, one for each passage in turn. Half precision does not change their ranking."""


def pack_bags(bags: Sequence[bytes]) -> bytes:
    """The size of each passage's bag of terms, then the bags."""
    return struct.pack(f"<{len(bags)}I", *map(len, bags)) + b"".join(bags)


def unpack_bags(packed: bytes, count: int) -> list[bytes]:
    bounds = accumulate(struct.unpack_from(f"<{count}I", packed), initial=4 * count)
    return [packed[start:end] for start, end in pairwise(bounds)]
