"""Which lessons an identity is served, and which of those a holdout keeps from it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b

from lg_learning.identity import Identity
from lg_learning.recall.audience import Reading
from lg_learning.recall.index.cache import Scope
from lg_learning.recall.search.finder import is_shared
from lg_learning.records import LESSONS, Record, confidence_of


@dataclass(frozen=True)
class Selection:
    shown: list[Record]
    withheld: list[Record]


def best_first(
    readings: Mapping[str, Reading], scopes: Sequence[Scope], rows: Callable[[Scope], list[int]]
) -> list[Record]:
    found: list[Record] = []
    for scope in scopes:
        reading = readings[scope.name]
        if LESSONS in reading.stores and scope.index.lesson_by_key:
            with scope.lock:
                lessons = scope.records(rows(scope)).values()
            own = reading.reach == "owner"
            found += [each for each in lessons if not (own and is_shared(each.key, scope, scopes))]
    return sorted(found, key=lambda lesson: (-confidence_of(lesson), -lesson.lineage))


def applies(lesson: Record, tools: Collection[str] | None) -> bool:
    """A tool's lesson applies if the tool is on offer. One about an invented tool, if it is not."""
    tool = lesson.data.get("tool")
    return not tool or tools is None or (tool in tools) != bool(lesson.meta.get("unknown_tool"))


def is_withheld(lesson: Record, who: Identity, holdout: float) -> bool:
    """The same answer for every run of a thread and every version of a lesson, in any process."""
    unit = who.trace_id if who.thread_id is None else who.thread_id
    if not holdout or unit is None:
        return False
    digest = blake2b(f"{lesson.lineage}\0{who.owner}\0{unit}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) < holdout * 2**64
