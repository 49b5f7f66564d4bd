"""Stored copies of partitions' indexes, so that a user's first search reads one row and not all of theirs."""

from collections.abc import Collection, Mapping
from hashlib import blake2b
from time import monotonic

import numpy as np
import orjson

from lg_learning.retrieval.index import PartitionIndex
from lg_learning.retrieval.ranking import WEIGHTS, PartitionView
from lg_learning.storage.database import Database, Session
from lg_learning.storage.partitions import Snapshot
from lg_learning.stores.definitions import Store

LAYOUT = 1
"""Raise this whenever the same rows would give another index or view, so that old snapshots are not used."""
QUIET_SECONDS = 60.0
"""How long after its last write a partition gets its snapshot, so that a conversation costs only one."""
FEWEST_ROWS = 32  # Fewer rows load about as fast.
_MOST_ROWS = 1024  # A snapshot is rewritten whole, under the write lock.
_MOST_BYTES = 2**21
_MOST_WAITING = 100_000  # A machine that only records never works these off.
_STEP_SECONDS = 0.1


class Snapshots:
    """Loads snapshots, and saves them for the partitions that this process has written to. SQLite only."""

    def __init__(self, db: Database, stores: Mapping[str, Store], served: Collection[str]) -> None:
        self._db = db
        self._stores = stores
        self._served = served
        definitions = sorted((name, each.scope, each.subject, each.key) for name, each in stores.items())
        inputs = repr((LAYOUT, WEIGHTS, definitions, sorted(served)))
        self._layout = blake2b(inputs.encode(), digest_size=8).hexdigest()
        self._due_at: dict[str, float] = {}
        self._hurried = False
        if db.folder:
            db.on_commit = self._note_written

    def load(
        self, session: Session, partition: str, space_id: str
    ) -> tuple[int, PartitionIndex, PartitionView | None] | None:
        """The version, index and view of the partition's snapshot, if it has one that fits this machine."""
        if not (found := self._db.folder and session.partitions.snapshot(partition, self._layout + space_id)):
            return None
        version, (state, entries, data) = found
        values, *places = orjson.loads(state)
        of_index, of_view = (
            {name: np.ndarray(shape, kind, data, offset) for name, shape, kind, offset in each}
            for each in places
        )
        index = PartitionIndex(self._stores)
        index.restore(values, entries, of_index)
        return version, index, None if index.expiries else PartitionView.restored(index, of_view)

    def hurry(self) -> None:
        """Have the next step take every partition as quiet."""
        self._hurried = True

    def step(self, space_id: str) -> bool:
        """Save a batch of the snapshots that are due. True if more are."""
        now = monotonic()
        if self._hurried:
            self._hurried = False
            self._due_at.update(dict.fromkeys(self._due_at.copy(), now))
        due = [name for name, at in self._due_at.copy().items() if at <= now]
        while due and monotonic() < now + _STEP_SECONDS:
            self._due_at.pop(partition := due.pop(), None)
            self._save(partition, space_id)
        return bool(due)

    def _note_written(self, partitions: Collection[str]) -> None:
        if len(self._due_at) < _MOST_WAITING:
            self._due_at.update(dict.fromkeys(partitions, monotonic() + QUIET_SECONDS))

    def _save(self, partition: str, space_id: str) -> None:
        index = PartitionIndex(self._stores)
        with self._db.read() as session:
            if not FEWEST_ROWS <= session.partitions.size(partition, _MOST_ROWS + 1) <= _MOST_ROWS:
                return
            version, _ = session.partitions.versions([partition])[partition]
            for rows in session.partitions.changes(partition, 0, space_id):
                index.update(rows)
        if index.unembedded or not index.row_of:
            return
        snapshot, layout = _dump(PartitionView(index, self._served, 0)), self._layout + space_id
        if sum(map(len, snapshot)) <= _MOST_BYTES:
            self._db.transact(lambda tx: tx.partitions.save_snapshot(partition, version, layout, snapshot))


def _dump(view: PartitionView) -> Snapshot:
    values, entries, of_index = view.index.dump()
    state, data = [values], bytearray()
    for arrays in (of_index, view.dump()):
        state.append([])
        for name, array in arrays.items():
            state[-1].append((name, array.shape, array.dtype.str, len(data)))
            data += array.tobytes() + bytes(-array.nbytes % 8)  # Padded, so that the next is aligned.
    return Snapshot(orjson.dumps(state), entries, bytes(data))
