"""The review queue: which records wait, and how many users and runs have met each."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Text, case, cast, func, select

from lg_learning.storage.connection import Condition, Repository, in_batches
from lg_learning.storage.records import LINEAGE, RecordRepository
from lg_learning.storage.tables import IS_LESSON, observations, records
from lg_learning.types import EXAMPLES, NAMES, WORKFLOWS, Record

_MOST_EXAMPLES = 10
"""Nearly every run gives an example, so the queue holds only those that have served the most runs."""

# Names and workflows are shared by their votes, and every user has some.
_IS_PRIVATE = (records.c.reach == "owner") & records.c.origin.not_in((NAMES, WORKFLOWS))
_IS_PENDING = records.c.status == "pending"
# The first half needs only the listing's index, and spares reading the rows of other stores.
TO_REVIEW = (_IS_PENDING | IS_LESSON) & (_IS_PENDING | (records.c.status == "active") & _IS_PRIVATE)
# An error is the same whatever values it quotes. Names and examples are only their owners'.
_BY_OWNER = (
    IS_LESSON
    & records.c.key.contains(":")
    & ~records.c.key.like("failure:%")
    & ~records.c.key.like("override:%")
)
# Users' copies of one source's lesson are one item.
_ITEM = case(
    (IS_LESSON & records.c.key.contains(":"), records.c.key + records.c.text), else_=cast(records.c.id, Text)
)


class Waiting(NamedTuple):
    """An item of the queue, and how many users and runs have met it."""

    record: Record
    users: int
    runs: int


class ReviewRepository(Repository):
    """Ranks the records that await a decision. Other repositories say which of them a caller may see."""

    def count(self, where: Sequence[Condition]) -> int:
        is_example = records.c.origin == EXAMPLES
        counts = (func.count(case((which, _ITEM)).distinct()) for which in (is_example, ~is_example))
        examples, others = self._sql.run(select(*counts).where(*where, TO_REVIEW)).one()
        return int(min(examples, _MOST_EXAMPLES) + others)

    def ranked(self, where: Sequence[Condition], *, limit: int | None, offset: int) -> list[Waiting]:
        """The items that most users and then most runs have met first, and among equals the newest."""
        rows = self._items(where)
        kinds = self._kinds(
            [lineage for _, lineage, key, *_, is_lesson in rows if is_lesson and ":" not in key]
        )
        first: dict[str, tuple[int, str, str | None]] = {}
        owners: dict[str, set[str]] = defaultdict(set)
        for id, lineage, key, owner, item, is_lesson in rows:
            first.setdefault(
                item, (id, key, key.split(":")[1] if is_lesson and ":" in key else kinds.get(lineage))
            )
            if owner is not None:
                owners[item].add(owner)
        runs = self._runs({kind for item, (*_, kind) in first.items() if kind and item in owners})
        totals = self._totals({kind for item, (*_, kind) in first.items() if kind and item not in owners})
        ranks = []
        for item, (id, _, kind) in first.items():
            met = totals.get(kind or "", (0, 0))
            if kind and item in owners:
                met = len(owners[item]), sum(runs[kind][owner] for owner in owners[item])
            ranks.append((max(met[0], 1), max(met[1], 1), id))
        ranks.sort(reverse=True)
        examples = {id for id, key, _ in first.values() if key.startswith(f"{EXAMPLES}:")}
        surplus = set([id for *_, id in ranks if id in examples][_MOST_EXAMPLES:])
        page = [rank for rank in ranks if rank[-1] not in surplus][offset:][:limit]
        found = RecordRepository(self._sql).by_ids([id for *_, id in page])
        return [Waiting(found[id], users, count) for users, count, id in page if id in found]

    def with_copies(self, item: Waiting, where: Sequence[Condition]) -> Waiting:
        """An item that was looked up alone, counted together with other users' copies as in the queue."""
        same = (_BY_OWNER, records.c.key == item.record.key, records.c.text == item.record.text)
        found = self.ranked([*where, *same], limit=1, offset=0)
        return found[0]._replace(record=item.record) if found else item

    def _items(self, where: Sequence[Condition]) -> Sequence[Any]:
        """The first id, lineage, key, owner, item and whether it is a lesson: for each item, oldest first.

        An item that is counted by its owners has a row for each. Any other has no owner.
        """
        owner = case((_BY_OWNER, func.coalesce(records.c.owner, "")))
        named = {"lineage": LINEAGE, "owner": owner, "item": _ITEM, "is_lesson": IS_LESSON}
        columns = (column.label(name) for name, column in named.items())
        found = select(records.c.id, records.c.key, *columns).where(*where, TO_REVIEW).subquery().c
        group = found["key", "owner", "item", "is_lesson"]
        query = select(func.min(found.id), func.min(found.lineage), *group).group_by(*group)
        return self._sql.run(query.order_by(func.min(found.id))).all()

    def _totals(self, kinds: set[str]) -> dict[str, tuple[int, int]]:
        """How many owners, and how many runs, have an observation of each kind."""
        query = select(observations.c.kind, func.count(observations.c.owner.distinct()), func.count())
        batches = (query.where(observations.c.kind.in_(batch)) for batch in in_batches(kinds))
        rows = (row for batch in batches for row in self._sql.run(batch.group_by(observations.c.kind)))
        return {kind: (owners, runs) for kind, owners, runs in rows}

    def _kinds(self, lineages: Sequence[int]) -> dict[int, str]:
        query = select(observations.c.lesson, observations.c.kind).distinct()
        batches = (query.where(observations.c.lesson.in_(batch)) for batch in in_batches(lineages))
        return {lineage: kind for batch in batches for lineage, kind in self._sql.run(batch)}

    def _runs(self, kinds: set[str]) -> dict[str, Counter[str]]:
        """How many runs of each owner have an observation of each kind."""
        found: dict[str, Counter[str]] = defaultdict(Counter)
        query = select(observations.c.kind, observations.c.owner, func.count())
        query = query.group_by(observations.c.kind, observations.c.owner)
        for batch in in_batches(kinds):
            for kind, owner, count in self._sql.run(query.where(observations.c.kind.in_(batch))):
                found[kind][owner] = count
        return found
