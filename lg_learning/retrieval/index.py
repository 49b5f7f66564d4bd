"""One partition's records in memory: their terms, vectors and neighbours."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice
from math import prod
from struct import pack
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import orjson
from numpy.typing import NDArray

from lg_learning.retrieval import vectors
from lg_learning.retrieval.vectors import Floats
from lg_learning.storage.partitions import TERMS, VECTOR, IndexEntry
from lg_learning.stores.definitions import Store, normal_key, without_signs
from lg_learning.text import flags
from lg_learning.text.tokens import terms
from lg_learning.types import EXAMPLES, LESSONS, NAMES, TURNS, WORKFLOWS, Record

Indices = NDArray[np.intp]
Numbers = NDArray[np.int64]
Arrays = Mapping[str, NDArray[Any]]
LoadedRow = tuple[Any, ...]
"""A row of `PartitionRepository.changes`."""

MOST_SEARCHED_EXACTLY = 15_000  # Above this many lessons, a run asks Chroma for candidates.
_MOST_UNSORTED = 4096  # Postings that are scanned before they are sorted in.
_BLOCK_ROWS = 256  # Vectors converted from bytes at a time, few enough to fit the processor's cache.
_MOST_AVERAGED = 128
_STALE_SHARE = 1 / 16  # When this share of the rows has changed, the terms' directions are found again.
_BYTES_PER_ROW = 700
_BYTES_PER_PARTITION = 8000
_CONSTRAINT = flags.SAFETY | flags.MANNER
_EMPTY_ENTRY = IndexEntry(0, 0, 0.0, None, "", "", None, "", None, None, None, 0)
_as_entry = partial(tuple.__new__, IndexEntry)  # Quicker than its constructor.
_NO_POSTINGS = np.empty(0, np.uint32)
# The attributes that are dumped as they are, and the mappings whose keys JSON would turn into text.
_SAVED = ("size", "pinned", "lesson_by_key", "experience", "written", "_text_bytes")
_SAVED_AS_PAIRS = (
    "row_of",
    "store_codes",
    "thread_codes",
    "speaker_codes",
    "of_thread",
    "expiries",
    "facts_of",
)


class Columns(NamedTuple):
    """One array per attribute, with an item per row. Stores, threads and speakers are given codes."""

    id: Numbers
    active: Numbers
    at: Numbers
    """In whole seconds."""
    store: Numbers
    thread: Numbers
    speaker: Numbers
    text_flags: Numbers
    length: Numbers
    terms_hash: Numbers
    source_turn: Numbers
    """For a fact, the latest turn that it cites, and else 0."""


_NO_TABLE = np.zeros((len(Columns._fields), 1), np.int64)
_NO_COLUMNS = Columns(*_NO_TABLE)


class Speaker(NamedTuple):
    """Who said a turn. `names` are the terms of the speaker's name."""

    is_user: bool
    label: str
    names: frozenset[str]


@lru_cache(maxsize=4096)
def speaker_of(data: str | None) -> Speaker:
    fields = orjson.loads(data or "{}")
    name, is_user = fields.get("name"), fields.get("role") == "user"
    label = (name or "User") if is_user else f"{name} (assistant)" if name else "Assistant"
    return Speaker(is_user, label, frozenset(terms(name or "")))


class TermDirection(NamedTuple):
    """The unit vector from the mean of all rows to that of a term's rows, and each mean's part of it."""

    unit: Floats
    of_all_rows: float
    of_its_rows: float


class PartitionIndex:
    """A partition's active records, each in a numbered row.

    Rows are only appended: a changed record gets a new row, and its old one becomes inactive. Row 0 is
    empty and never served, so that 0 can mean "no row". A change to what it holds needs a new
    `snapshots.LAYOUT`.
    """

    def __init__(self, stores: Mapping[str, Store]) -> None:
        self.stores = stores
        self.size = 1
        self.inactive = 0
        """How many rows belong to records that have since changed or gone."""
        self.postings = Postings()
        self.vectors = VectorTable()
        self.unembedded: set[int] = set()
        self.unstored: set[int] = set()
        """The rows whose vector a search made, and which SQL and Chroma do not have yet."""
        self.row_of: dict[int, int] = {}
        """The row of each active record, by id."""
        self.store_codes: dict[str | None, int] = {TURNS: 0}
        self.thread_codes: dict[str | None, int] = {}
        self.speaker_codes: dict[str | None, int] = {None: 0}
        self.pinned: list[int] = []
        """The rows that are recalled for any query: those saved with `standing=True`, and constraints."""
        self.of_thread: dict[str | None, tuple[int, ...]] = {}
        self.expiries: dict[int, float] = {}
        self.speaker_names: set[str] = set()
        self.facts_of: dict[int, tuple[int, ...]] = {}
        """The facts that cite each turn."""
        self.named: dict[str, tuple[int, ...]] = {}
        """The rows with each key or alias. `linked_from` has the rows that link to it."""
        self.linked_from: dict[str, tuple[int, ...]] = {}
        self.lesson_by_key: dict[str, int] = {}
        self.experience: dict[str, list[int]] = {NAMES: [], EXAMPLES: [], WORKFLOWS: []}
        """The rows of the lessons from calls that worked, by origin. Each has its own part of a budget."""
        self.written: list[int] = []
        """The rows of the lessons that a person or a model wrote."""
        self.records: dict[int, Record] = {}
        """Whole records by row, for those that have been asked for."""
        self._entries: list[IndexEntry | bytes] = [_EMPTY_ENTRY]
        """Those from a snapshot are JSON until they are asked for."""
        self._table, self.columns = _NO_TABLE, _NO_COLUMNS
        self._turns_by_key: dict[str, tuple[int, ...]] = {}
        self._citing: dict[str, tuple[int, ...]] = {}
        self._saved_citations = b""
        """The two above as a snapshot has them, since they are needed only when rows are added."""
        self._text_bytes = 0
        self._directions: dict[str, TermDirection] = {}
        self._centre: Floats | None = None
        self._changes_at_centre = 0

    @property
    def nbytes(self) -> int:
        """An estimate of the memory that the index takes."""
        return (
            _BYTES_PER_PARTITION
            + (self.size + 3 * len(self.records)) * _BYTES_PER_ROW
            + self._text_bytes
            + self.vectors.nbytes
        )

    @property
    def needs_chroma(self) -> bool:
        return len(self.lesson_by_key) > MOST_SEARCHED_EXACTLY

    def entry(self, row: int) -> IndexEntry:
        found = self._entries[row]
        if isinstance(found, bytes):
            found = self._entries[row] = _as_entry(orjson.loads(found))
        return found

    def text_hashes(self) -> Numbers:
        return np.fromiter((hash(self.entry(row).text) for row in range(self.size)), np.int64, self.size)

    def dump(self) -> tuple[Any, bytes, Arrays]:
        """The index as JSON values, lines of JSON and arrays. It must be newly loaded, with every vector."""
        state = (
            [getattr(self, name) for name in _SAVED],
            [([*each], [*each.values()]) for each in map(partial(getattr, self), _SAVED_AS_PAIRS)],
            [*self.speaker_names],
            sorted(set().union(*self.named.values())),
        )
        lines = [orjson.dumps(each, tuple) for each in (*self._entries, (self._turns_by_key, self._citing))]
        arrays: Arrays = {"table": self._table, "terms": self.postings.unsorted(), **self.vectors.dump()}
        return state, b"\n".join(lines), arrays

    def restore(self, state: Any, lines: bytes, arrays: Arrays) -> None:
        """Fill an empty index with what `dump` gave. The arrays may be read-only."""
        values, pairs, speaker_names, named = state
        for name, value in zip(_SAVED, values, strict=True):
            setattr(self, name, value)
        for name, (keys, values) in zip(_SAVED_AS_PAIRS, pairs, strict=True):
            setattr(self, name, dict(zip(keys, values, strict=True)))
        self.speaker_names.update(speaker_names)
        *self._entries[:], self._saved_citations = lines.split(b"\n")
        self._table = arrays["table"]
        self.columns = Columns(*self._table)
        self.postings = Postings(arrays["terms"])
        self.vectors.restore(arrays)
        for row in named:  # Not saved, since they come from the app's own functions.
            self._index_names(row)

    def names_and_links(self, row: int) -> tuple[list[str], list[str]]:
        """A row's key and aliases, and the keys of the records that it links to."""
        entry = self.entry(row)
        store = self.stores.get(entry.store)
        if not (store and store.key and entry.data):
            return [], []
        data = orjson.loads(entry.data)
        names = [entry.key, *map(normal_key, store.aliases(data))]
        return [*dict.fromkeys([*names, *map(without_signs, names)])], [*map(normal_key, store.links(data))]

    def direction_of(self, term: str, its_rows: Callable[[], Indices]) -> TermDirection:
        """The direction of a term among the vectors. It is kept, since a few more rows hardly move it."""
        changes = self.size + self.inactive - len(self.unembedded)
        if self._centre is None or abs(changes - self._changes_at_centre) > changes * _STALE_SHARE:
            self._centre = self.vectors.mean(self.columns.active.nonzero()[0])
            self._changes_at_centre, self._directions = changes, {}
        if term not in self._directions:
            centre, mean = self._centre, self.vectors.mean(np.sort(its_rows()))
            unit = vectors.normalised(mean - centre)
            self._directions[term] = TermDirection(unit, float(centre.dot(unit)), float(mean.dot(unit)))
        return self._directions[term]

    def update(self, rows: Sequence[LoadedRow]) -> None:
        """Apply new and changed rows."""
        if not self._table.flags.writeable:
            self._table = self._table.copy()
            self.columns = Columns(*self._table)
        known = self.row_of
        if fresh := [
            row for row in rows if not (row[0] in known and self._update_in_place(row)) and row[TERMS]
        ]:
            self._append(fresh)

    def put_vectors(self, rows: Sequence[int], packed: Sequence[bytes | None]) -> None:
        """Set the rows' vectors. A row with `None` is marked as unembedded."""
        if not all(packed):
            self.unembedded.update(row for row, vector in zip(rows, packed, strict=True) if not vector)
            rows = [row for row, vector in zip(rows, packed, strict=True) if vector]
        if self.unembedded:
            self.unembedded.difference_update(rows)
        if rows:
            self.vectors.put(rows, [*filter(None, packed)], seldom_searched=self.needs_chroma)

    def _update_in_place(self, loaded: LoadedRow) -> bool:
        """Keep the record's row if its content is unchanged. Otherwise deactivate it and return False."""
        row = self.row_of[loaded[0]]
        self.records.pop(row, None)
        same_terms = crc32(loaded[TERMS] or b"") == self.columns.terms_hash.item(row)
        if same_terms and loaded[:TERMS] == self.entry(row)[:TERMS]:
            if vector := loaded[VECTOR]:
                self.unstored.discard(row)
                if row in self.unembedded:
                    self.put_vectors([row], [vector])
            return True
        del self.row_of[loaded[0]]
        self.unembedded.discard(row)
        self.unstored.discard(row)
        self._entries[row] = _EMPTY_ENTRY
        self.columns.active[row] = 0
        self.inactive += 1
        return False

    def _append(self, loaded: Sequence[LoadedRow]) -> None:
        ids, standing, ats, untils, stores, keys, threads, texts, data, *rest = zip(*loaded, strict=True)
        sources, cited, terms, packed, _ = rest
        start, end = self.size, self.size + len(loaded)
        rows = range(start, end)
        if end > self._table.shape[1]:
            grown = np.zeros((len(self._table), _capacity(end, start)), np.int64)
            grown[:, :start] = self._table[:, :start]
            self._table = grown
        if untils.count(None) < len(untils):
            self.expiries.update((row, at) for row, at in zip(rows, untils, strict=True) if at is not None)
        known_speakers = len(self.speaker_codes)
        store_codes, names = _encode(self.store_codes, stores)
        thread_codes, thread_ids = _encode(self.thread_codes, threads)
        speaker_codes, speakers = _encode(
            self.speaker_codes, [None if code else each for each, code in zip(data, store_codes, strict=True)]
        )
        for each in filter(None, islice(self.speaker_codes, known_speakers, None)):
            self.speaker_names |= speaker_of(each).names
        flag_bits = [each[0] for each in terms]
        lengths = [len(each) >> 2 for each in terms]
        # Through `struct`, since numpy takes over twice as long to read Python's numbers.
        shape = len(self._table) - 1, len(rows)  # All columns but `source_turn`.
        numbers = pack(
            f"{prod(shape)}q",
            *(*ids, *[1] * len(rows), *map(int, ats), *store_codes, *thread_codes, *speaker_codes),
            *(*flag_bits, *lengths, *map(crc32, terms)),
        )
        self._table[:-1, start:end] = np.ndarray(shape, np.int64, numbers)
        self.columns = Columns(*self._table[:, :end])
        self.postings.add(terms)
        kept = [speaker or each for speaker, each in zip(speakers, data, strict=True)]
        fields = ids, standing, ats, untils, names, keys, thread_ids, texts, kept, sources, cited, flag_bits
        self._entries += map(_as_entry, zip(*fields, strict=True))
        self._text_bytes += 3 * sum(map(len, texts))
        self.row_of.update(zip(ids, rows, strict=True))
        self.size = end
        self.put_vectors(rows, packed)
        if any(standing) or any(bits & _CONSTRAINT for bits in set(flag_bits)):
            self.pinned += [
                row
                for row, declared, bits in zip(rows, standing, flag_bits, strict=True)
                if (declared or bits & _CONSTRAINT) and self._is_pinned(self.entry(row))
            ]
        self._link_rows(zip(rows, stores, keys, sources, strict=True))

    def _is_pinned(self, entry: IndexEntry) -> bool:
        if entry.store == TURNS:
            return speaker_of(entry.data).is_user
        store = self.stores.get(entry.store)
        if store is None or store.scope == "thread":
            return False
        if entry.store == LESSONS and entry.key.partition(":")[0] in self.experience:
            return False
        about_replies = entry.store == LESSONS and entry.text_flags & _CONSTRAINT == flags.MANNER
        return bool(entry.standing) or store.subject == "user" or about_replies

    def _link_rows(self, added: Iterable[tuple[int, str, str, str]]) -> None:
        """Link facts to the turns that they cite, and index rows by key and by thread."""
        if self._saved_citations:
            self._turns_by_key, self._citing = orjson.loads(self._saved_citations)
            self._saved_citations = b""
        turns, citing = self._turns_by_key, self._citing
        for row, name, key, sources in added:
            if name == TURNS:
                turns[key] = (*turns[key], row) if key in turns else (row,)
                if key in citing:
                    for fact in citing[key]:
                        self._cite(fact, row)
            elif name == LESSONS:
                self.lesson_by_key[key] = row
                if (origin := key.partition(":")[0]) in self.experience:
                    self.experience[origin].append(row)
                elif ":" not in key:
                    self.written.append(row)
            elif store := self.stores.get(name):
                if sources != "[]" and store.quotes_user:
                    for source in orjson.loads(sources):
                        citing[source] = (*citing.get(source, ()), row)
                        for turn in turns.get(source, ()):
                            self._cite(row, turn)
                if store.scope == "thread":
                    thread_id = self.entry(row).thread_id
                    self.of_thread[thread_id] = (*self.of_thread.get(thread_id, ()), row)
                elif store.key:
                    self._index_names(row)

    def _cite(self, fact: int, turn: int) -> None:
        threads, source = self.entry(fact).threads, self.entry(turn)
        if threads is None or source.thread_id is None or source.thread_id in orjson.loads(threads):
            self.facts_of[turn] = (*self.facts_of.get(turn, ()), fact)
            if source.id > self.entry(self.columns.source_turn.item(fact)).id:
                self.columns.source_turn[fact] = turn

    def _index_names(self, row: int) -> None:
        for rows_by_key, keys in zip((self.named, self.linked_from), self.names_and_links(row), strict=True):
            for key in keys:
                rows_by_key[key] = (*rows_by_key.get(key, ()), row)


class Postings:
    """An inverted index from term hashes to rows. New rows are scanned until there are enough to sort."""

    def __init__(self, unsorted: NDArray[np.uint32] = _NO_POSTINGS) -> None:
        self._sorted_terms = self._sorted_rows = _NO_POSTINGS
        self._unsorted = unsorted
        self._added: list[bytes] = []
        self._sorted_until = 0
        """The first row whose postings are not sorted in yet."""

    def add(self, packed: Sequence[bytes]) -> None:
        self._added += packed

    def unsorted(self) -> NDArray[np.uint32]:
        """The terms of the rows that are not sorted in yet, row after row."""
        if self._added:
            self._unsorted = np.frombuffer(b"".join([self._unsorted.tobytes(), *self._added]), "<u4")
            self._added = []
        return self._unsorted

    def match(self, hashes: NDArray[np.uint32], lengths: NDArray[np.int64]) -> tuple[Indices, Indices]:
        """Each match, as a position in `hashes` and a row. `lengths` has each row's count of terms."""
        recent = self.unsorted()
        first, counts = self._sorted_until, lengths[self._sorted_until :]
        if len(recent) > _MOST_UNSORTED:
            self._sort_in(recent, np.arange(first, len(lengths)).repeat(counts))
            self._unsorted = recent = _NO_POSTINGS
            self._sorted_until = len(lengths)
        positions, places = divmod((hashes[:, None] == recent).ravel().nonzero()[0], len(recent) or 1)
        holders = np.add.accumulate(counts).searchsorted(places, "right")
        if not self._sorted_until:
            return positions, holders
        starts = self._sorted_terms.searchsorted(hashes)
        ends = self._sorted_terms.searchsorted(hashes, "right")
        rows = [
            self._sorted_rows[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
        ]
        return (
            np.concatenate([positions, np.arange(len(hashes)).repeat(ends - starts)]),
            np.concatenate([holders + first, *rows], dtype=np.intp),
        )

    def _sort_in(self, terms: NDArray[np.uint32], rows: Indices) -> None:
        order = terms.argsort()
        positions = self._sorted_terms.searchsorted(terms[order])
        self._sorted_terms = np.insert(self._sorted_terms, positions, terms[order])
        self._sorted_rows = np.insert(self._sorted_rows, positions, rows[order])


class VectorTable:
    """The vectors of a partition's rows.

    A small or seldom searched table keeps them as bytes. A large one keeps floats, which are faster to scan.
    """

    def __init__(self) -> None:
        self._values: NDArray[np.int8] | Floats = np.empty((0, 0), np.int8)
        self._scales: Floats = np.empty(0, np.float32)

    @property
    def nbytes(self) -> int:
        return self._values.nbytes

    def put(self, rows: Sequence[int], packed: Sequence[bytes], *, seldom_searched: bool) -> None:
        scales, values = vectors.split(packed)
        capacity = len(self._scales)
        if (needed := max(rows) + 1) > capacity:
            size = _capacity(needed, capacity)
            as_bytes = seldom_searched or size <= _BLOCK_ROWS
            grown = np.zeros((size, values.shape[1]), np.int8 if as_bytes else np.float32)
            if capacity:
                grown[:capacity] = self._values
            self._values = grown
            self._scales = np.concatenate([self._scales, np.zeros(size - capacity, np.float32)])
        positions = slice(rows.start, rows.stop) if isinstance(rows, range) else np.array(rows)
        self._values[positions], self._scales[positions] = values, scales

    def dump(self) -> Arrays:
        return {"scales": self._scales, "values": self._values.astype(np.int8)}

    def restore(self, arrays: Arrays) -> None:
        """The arrays are full, so `put` never writes to them."""
        self._scales, values = arrays["scales"], arrays["values"]
        self._values = values if len(values) <= _BLOCK_ROWS else values.astype(np.float32)

    def mean(self, rows: Indices) -> Floats:
        """The mean vector of an even sample of the rows, without those that have no vector."""
        rows = rows[:: len(rows) // _MOST_AVERAGED + 1]
        rows = rows[rows < len(self._scales)]
        scales = self._scales[rows]
        shares = scales / (int(np.count_nonzero(scales)) or 1)
        mean: Floats = shares.dot(self._values[rows].astype(np.float32, copy=False))
        return mean

    def cosines(self, query: Floats, count: int, among: NDArray[np.intp] | None) -> NDArray[np.float64]:
        """The query's cosine with the first `count` rows: 0 for one with no vector or not in `among`."""
        if among is None and count == len(self._scales) <= _BLOCK_ROWS:
            return _cosines(self._values, self._scales, query).astype(np.float64)
        found, capacity = np.zeros(count), min(count, len(self._scales))
        blocks: Sequence[slice | NDArray[np.intp]]
        if among is not None:
            blocks = [among[among < capacity]] if capacity else []
        else:
            step = _BLOCK_ROWS if self._values.dtype == np.int8 else count
            blocks = [slice(start, min(start + step, capacity)) for start in range(0, capacity, step)]
        for rows in blocks:
            found[rows] = _cosines(self._values[rows], self._scales[rows], query)
        return found


def _cosines(values: NDArray[np.int8] | Floats, scales: Floats, query: Floats) -> Floats:
    # Not `dot`: BLAS rounds equal rows differently, and splits a large matrix among threads that then wait.
    found: Floats = np.vecdot(values.astype(np.float32, copy=False), query) * scales
    return found


def _capacity(count: int, capacity: int) -> int:
    """The size to grow an array to. The first load gets no spare room, since many partitions never grow."""
    return count + count // 4 + 8 if capacity > 1 else count


def _encode(codes: dict[str | None, int], values: Sequence[str | None]) -> tuple[list[int], list[str | None]]:
    """Give each value a code. Also returns the values with equal ones sharing an object, to save memory."""
    distinct: dict[str | None, str | None] = {}
    shared = [*map(distinct.setdefault, values, values)]
    for value in distinct:
        codes.setdefault(value, len(codes))
    return [*map(codes.__getitem__, shared)], shared
