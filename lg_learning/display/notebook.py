"""Each value's HTML in a notebook. Its size is bounded, however large the value."""

from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

from jinja2 import Environment

from lg_learning.display import timeline
from lg_learning.display.rendering import environment, stylesheet
from lg_learning.machine import LearningMachine
from lg_learning.manage.overview.lesson_report import LessonReport
from lg_learning.manage.overview.report import Report
from lg_learning.recall.context import Context, Hit
from lg_learning.records import Record
from lg_learning.trace import Trace

MAX_ROWS = 25
MAX_STEPS = 40
MAX_TEXT = 1_500
_TABLES: dict[type, str] = {Record: "records", Trace: "traces", Hit: "hits", LessonReport: "lessons"}


def html(value: object) -> str | None:
    """`None` leaves the value to its `repr`."""
    match value:
        case Trace():
            every = timeline.steps(value)
            return _render("trace", value, steps=timeline.abridged(every, MAX_STEPS), total=len(every))
        case Record():
            return _render("record", value)
        case Hit():
            return html([value])
        case Context():
            return _render("context", value)
        case Report():
            return _render("report", value)
        case LearningMachine():
            return _render("machine", value.summary())
        case list():
            return _table(value)
    return None


def _table(items: list[Any]) -> str | None:
    rows = items[:MAX_ROWS]
    if not rows:
        return _render("nothing", None)
    kind = type(rows[0])
    if not is_dataclass(kind) or any(type(row) is not kind for row in rows):
        return None
    columns = [each.name for each in fields(kind)]
    return _render(_TABLES.get(kind, "values"), rows, total=len(items), columns=columns)


def _render(view: str, value: object, **more: object) -> str:
    template = _engine().get_template("notebook.html")
    return template.render(view=view, value=value, css=stylesheet(), max_rows=MAX_ROWS, **more)


@cache
def _engine() -> Environment:
    return environment(link=lambda _kind, _id: None, text_limit=MAX_TEXT)
