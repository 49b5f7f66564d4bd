"""Which rows hold which terms. Recent rows are scanned, and merged into the sorted ones now and then."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Places = NDArray[np.intp]
_MOST_UNSORTED = 4096
_NONE = np.empty(0, np.uint32)


class Postings:
    def __init__(self) -> None:
        self._sorted_terms = self._sorted_rows = _NONE
        self._recent: list[bytes] = []
        self._sorted_until = 0
        """The first of the recent rows."""

    def add(self, packed: Sequence[bytes]) -> None:
        self._recent.append(b"".join(packed))

    def match(self, wanted: NDArray[np.uint32], lengths: NDArray[np.int64]) -> tuple[Places, Places]:
        """Every pair of a place in `wanted` and a row that holds that term. `lengths` count rows' terms."""
        self._recent = [b"".join(self._recent)]
        recent = np.frombuffer(self._recent[0], "<u4")
        first, counts = self._sorted_until, lengths[self._sorted_until :]
        if len(recent) > _MOST_UNSORTED:
            self._sort_in(recent, np.arange(first, len(lengths)).repeat(counts))
            self._recent, self._sorted_until, recent = [], len(lengths), _NONE
        pairs = (wanted[:, None] == recent).ravel().nonzero()[0]
        places = pairs // (len(recent) or 1)
        holders = np.add.accumulate(counts).searchsorted(pairs - places * len(recent), "right")
        if not self._sorted_until:
            return places, holders
        starts = self._sorted_terms.searchsorted(wanted)
        ends = self._sorted_terms.searchsorted(wanted, "right")
        rows = [
            self._sorted_rows[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
        ]
        return (
            np.concatenate([places, np.arange(len(wanted)).repeat(ends - starts)]),
            np.concatenate([holders + first, *rows], dtype=np.intp),
        )

    def _sort_in(self, terms: NDArray[np.uint32], rows: Places) -> None:
        order = terms.argsort()
        places = self._sorted_terms.searchsorted(terms[order])
        self._sorted_terms = np.insert(self._sorted_terms, places, terms[order])
        self._sorted_rows = np.insert(self._sorted_rows, places, rows[order])
