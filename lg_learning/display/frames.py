"""Lists as pandas data frames."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from lg_learning.display.extras import needs
from lg_learning.display.timeline import opening
from lg_learning.manage.overview.lesson_report import LessonReport
from lg_learning.manage.overview.runs import ToolUse
from lg_learning.records import Record
from lg_learning.trace import Trace

with needs("notebook", "to_pandas"):
    from pandas import DataFrame

_RECORD = (
    *("id", "store", "text", "status", "shared", "confidence", "score", "origin"),
    *("agent", "user_id", "thread_id", "at", "until", "superseded_by", "sources"),
)
_TRACE = ("id", "started_at", "agent", "user_id", "thread_id", "status", "error", "reward", "reward_reason")


def to_frame(items: Sequence[Any]) -> DataFrame:
    return DataFrame([_row(item) for item in items])


def _row(item: Any) -> dict[str, Any]:
    if isinstance(item, Record):
        row = _picked(item, _RECORD)
        if item.evidence:
            row |= {name: value for name, value in _row(item.evidence).items() if name not in {*row, "tool"}}
        # A schema may have a `status` or an `id` of its own.
        own = {
            f"data_{name}" if name in row else name: item.data[name] for name in item.data if name != "text"
        }
        return row | own
    if isinstance(item, Trace):
        return _trace_row(item)
    if not is_dataclass(item):
        return {"value": item}
    row = _picked(item, [each.name for each in fields(item)])
    if isinstance(item, ToolUse):
        row["error_rate"] = item.error_rate
    if isinstance(item, LessonReport):
        ends = {"lift": "estimate", "lift_low": "low", "lift_high": "high"}
        row |= {name: getattr(item.lift, end, float("nan")) for name, end in ends.items()}
    return row


def _trace_row(trace: Trace) -> dict[str, Any]:
    return _picked(trace, _TRACE) | {
        "input": opening(trace),
        "seconds": (trace.ended_at - trace.started_at).total_seconds(),
        "model_calls": len(trace.model_calls),
        "tool_calls": len(trace.tool_calls),
        "tool_errors": len(trace.failures),
        "input_tokens": sum(call.input_tokens or 0 for call in trace.model_calls),
        "output_tokens": sum(call.output_tokens or 0 for call in trace.model_calls),
        "lessons_shown": trace.lessons_shown,
        "lessons_withheld": trace.lessons_withheld,
    }


def _picked(item: Any, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(item, name) for name in names}
