"""Values in words, for pages and terminals. All is plain text, which the templates escape."""

import json
import re
from datetime import datetime
from typing import Any

from lg_learning import clock
from lg_learning.records import LESSONS, TURNS, Record
from lg_learning.showable import excerpt

MISSING = "–"
DONE = {"approve": "Approved", "reject": "Rejected", "retire": "Retired", "restore": "Restored"}
# Control characters, and those that turn the direction of text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STORES = {
    "user_profile": ("Profile", "Profile"),
    "user_memory": ("Memory", "Memories"),
    "session_context": ("Session", "Sessions"),
    "entity_memory": ("Entity", "Entities"),
    LESSONS: ("Lesson", "Lessons"),
    TURNS: ("Past turn", "Past turns"),
}
_ORIGINS = {
    "app": "written by the app or an operator",
    "turn": "said in a conversation",
    "extraction": "extracted from a conversation",
    "agent": "saved by the agent",
    "tool_failure": "learned from a tool failure",
    "reflection": "learned from a scored run",
    "mined": "mined from past traces",
}


def kind(store: str, many: bool = False) -> str:
    return _STORES[store][many] if store in _STORES else label(store)


def label(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def origin(record: Record) -> str:
    return _ORIGINS.get(record.origin, record.origin)


def state(record: Any) -> str:
    """The status of a record or a lesson's report, with the two kinds of "active" that serve few or none."""
    if record.status != "active":
        return str(record.status)
    if isinstance(record, Record) and record.until and record.until <= clock.now():
        return "expired"
    is_lesson = not isinstance(record, Record) or record.store == LESSONS
    return "unshared" if is_lesson and not record.shared else "active"


def number(value: float | None) -> str:
    return MISSING if value is None else f"{value:,.0f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def score(value: float | None) -> str:
    return MISSING if value is None else f"{value:.2f}"


def percent(value: float | None) -> str:
    """Rounding never makes it none or all."""
    if value is None:
        return MISSING
    if 0 < value < 0.1:
        return "<0.1%" if value < 0.001 else f"{value:.1%}"
    return ">99%" if 0.99 < value < 1 else f"{value:.0%}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return "<1 ms" if seconds < 0.001 else f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def when(moment: datetime | None) -> str:
    return MISSING if moment is None else f"{moment.day} {moment:%b %Y, %H:%M}"


def plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def one_line(value: object, limit: int | None = None) -> str:
    """For a terminal, which stored text must not steer: control characters are spelt out."""
    text = " ".join(str(value).split())
    short = excerpt(text, limit) if limit else text
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), short)


FILTERS = (kind, label, origin, state, number, counted, score, percent, duration, when, plain)
