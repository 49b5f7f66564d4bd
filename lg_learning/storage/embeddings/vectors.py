"""Vectors as they are stored: a byte a dimension, and a scale that gives them unit length.

That moves a cosine by about 0.001, and makes a scope a quarter of the size to load and to keep.
"""

from collections.abc import Sequence
from functools import cache
from math import isfinite, sqrt
from struct import pack as pack_struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def unit(values: Any, count: int) -> Floats:
    """Check what an embedder returned for `count` texts, and scale each row to length 1."""
    matrix = np.array(values, dtype=np.float32)
    if matrix.ndim != 2 or len(matrix) != count or not matrix.size:
        raise ValueError(f"it returned shape {matrix.shape} for {count} texts")
    for at in range(count):  # Nearly always there is one, and numpy's calls cost more than its sums.
        row = matrix[at]
        length = sqrt(row.dot(row))
        if not isfinite(length):
            raise ValueError("it returned numbers that are not finite")
        row /= length or 1
    return matrix


def pack(vector: Floats) -> bytes:
    steps: Floats = np.rint(vector * (127 / (float(np.abs(vector).max()) or 1)))
    return pack_struct("<f", float(steps.dot(steps) or 1) ** -0.5) + steps.astype(np.int8).tobytes()


@cache
def _layout(size: int) -> np.dtype[np.void]:
    return np.dtype([("scale", "<f4"), ("steps", "i1", (size - 4,))])


def split(packed: Sequence[bytes]) -> tuple[Floats, NDArray[np.int8]]:
    """The scale and the steps of each vector."""
    table = np.frombuffer(b"".join(packed), _layout(len(packed[0])))
    return table["scale"], table["steps"]


def unpack(packed: Sequence[bytes]) -> Floats:
    scales, steps = split(packed)
    return steps * scales[:, None]
