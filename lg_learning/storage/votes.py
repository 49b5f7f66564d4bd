"""Users' votes for the parts of lessons. No query reads more than one user's or one part's votes."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, func, select

from lg_learning.storage.connection import Prepared, Repository, matching, upsert
from lg_learning.storage.tables import votes

MAX_PARTS = 200
"""The most parts that a lesson is written from."""


class Vote(NamedTuple):
    """One owner's vote for one part. See `tables.votes` for the fields."""

    lesson_key: str
    part: str
    owner: str
    project: str
    topic: str
    subject: str
    material: str
    body: str
    trace_id: str
    anonymous: int
    at: float


def _equal(*names: str) -> list[Any]:
    return [votes.c[name] == bindparam(name) for name in names]


_NEWEST = select(*votes.c[Vote._fields]).order_by(votes.c.at.desc(), votes.c.part)
_SAVE = Prepared(
    lambda dialect: (
        upsert(votes, dialect)
        .values({name: bindparam(name) for name in Vote._fields})
        .on_conflict_do_update(
            index_elements=list(votes.primary_key),
            set_={"at": bindparam("at")},
            where=votes.c.at < bindparam("at"),
        )
    )
)
_OF_OWNER = Prepared(lambda _: _NEWEST.where(*_equal("owner", "topic", "lesson_key")).limit(MAX_PARTS))
_OF_PART = Prepared(
    lambda _: (
        select(*votes.c[Vote._fields])
        .where(*_equal("lesson_key", "part", "anonymous"))
        .order_by(votes.c.at.desc())
        .limit(bindparam("most"))
    )
)
_LESSONS = Prepared(
    lambda _: (
        select(votes.c.lesson_key)
        .where(*_equal("owner", "topic"))
        .group_by(votes.c.lesson_key)
        .order_by(func.max(votes.c.at).desc())
    )
)
_SUBJECT_PARTS = Prepared(
    lambda _: select(func.min(votes.c.part)).where(*_equal("subject"), votes.c.part > bindparam("after"))
)


class VoteRepository(Repository):
    """Who has voted for which part of which lesson."""

    def save(self, vote: Vote) -> None:
        """Store a vote. A repeat only renews its time, so it still names the run that first cast it."""
        self._sql.fast(_SAVE, vote._asdict())

    def of_owner(self, owner: str, topic: str, lesson_key: str) -> list[Vote]:
        """An owner's votes in one lesson, newest first."""
        rows = self._sql.fast(_OF_OWNER, {"owner": owner, "topic": topic, "lesson_key": lesson_key})
        return [*map(Vote._make, rows)]

    def of_part(self, lesson_key: str, part: str, *, anonymous: bool, limit: int) -> list[Vote]:
        """The newest votes for a part by identified users, or else by runs with no user."""
        values = {"lesson_key": lesson_key, "part": part, "anonymous": int(anonymous), "most": limit}
        return [*map(Vote._make, self._sql.fast(_OF_PART, values))]

    def lesson_keys(self, owner: str, topic: str) -> list[str]:
        """The lessons of a topic that an owner has voted in, the most recent first."""
        return [key for (key,) in self._sql.fast(_LESSONS, {"owner": owner, "topic": topic})]

    def parts_about(self, subject: str) -> list[str]:
        """The distinct parts with this subject. One seek each, however many votes they have."""
        found = [""]
        while part := self._sql.fast(_SUBJECT_PARTS, {"subject": subject, "after": found[-1]})[0][0]:
            found.append(part)
        return found[1:]

    def topics(self, lesson_key: str, *, in_any_tenant: bool) -> dict[str, str]:
        """The topic of a lesson that has votes, by its key, and perhaps of the same lesson in each tenant."""
        where = votes.c.lesson_key == lesson_key
        if in_any_tenant:  # A range, so that the index is used. A tenant's mark is a digest.
            where |= votes.c.lesson_key.between(f"{lesson_key}@0", f"{lesson_key}@z")
        query = select(votes.c.lesson_key, votes.c.topic).where(where).distinct()
        return {row.lesson_key: row.topic for row in self._sql.run(query)}

    def owners(self, lesson_key: str, parts: Collection[str]) -> set[str]:
        """Everyone who has voted for one of these parts."""
        where = matching(votes, {"lesson_key": lesson_key, "part": parts})
        return set(self._sql.run(select(votes.c.owner).where(*where)).scalars())

    def remove(self, *, until: float | None = None, **filters: Any) -> list[Vote]:
        """Delete and return the votes with these column values, sparing any that are newer than `until`."""
        where = [*matching(votes, filters), *([] if until is None else [votes.c.at <= until])]
        deletion = delete(votes).where(*where).returning(*votes.c[Vote._fields])
        return [*map(Vote._make, self._sql.run(deletion))]
