"""The vectors of one scope, by row."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lg_learning.storage.embeddings import vectors
from lg_learning.storage.embeddings.vectors import Floats

_BLOCK_ROWS = 256
"""So many rows are widened from bytes at a time, which stays within the processor's cache."""


def room_for(count: int, held: int) -> int:
    """The capacity to grow to, so that adding a row seldom copies the others. Many scopes never grow."""
    return count + count // 4 + 8 if held > 1 else count


class VectorTable:
    """Kept as bytes if that is about as quick, or if the table is seldom searched, and else as floats."""

    def __init__(self) -> None:
        self._steps: NDArray[np.int8] | Floats = np.empty((0, 0), np.int8)
        self._scales: Floats = np.empty(0, np.float32)

    @property
    def nbytes(self) -> int:
        return self._steps.nbytes

    def put(self, rows: Sequence[int], packed: Sequence[bytes], *, seldom_searched: bool) -> None:
        scales, steps = vectors.split(packed)
        held = len(self._scales)
        if (needed := max(rows) + 1) > held:
            size = room_for(needed, held)
            narrow = seldom_searched or size <= _BLOCK_ROWS
            grown = np.zeros((size, steps.shape[1]), np.int8 if narrow else np.float32)
            if held:
                grown[:held] = self._steps
            self._steps = grown
            self._scales = np.concatenate([self._scales, np.zeros(size - held, np.float32)])
        places = slice(rows.start, rows.stop) if isinstance(rows, range) else np.array(rows)
        self._steps[places], self._scales[places] = steps, scales

    def cosines(self, query: Floats, count: int, among: NDArray[np.intp] | None) -> NDArray[np.float64]:
        """With each of the first `count` rows. It is 0 for one that has no vector or is not in `among`."""
        found, held = np.zeros(count), min(count, len(self._scales))
        blocks: Sequence[slice | NDArray[np.intp]]
        if among is not None:
            blocks = [among[among < held]] if held else []
        else:
            step = _BLOCK_ROWS if self._steps.dtype == np.int8 else count
            blocks = [slice(start, min(start + step, held)) for start in range(0, held, step)]
        for rows in blocks:
            # Not `dot`: BLAS splits a large matrix among threads, and then waits for a free core.
            steps = self._steps[rows].astype(np.float32, copy=False)
            found[rows] = np.vecdot(steps, query) * self._scales[rows]
        return found
