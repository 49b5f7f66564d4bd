"""Notebook support: HTML reprs, data frames, and releasing the machine of a cell that is run again."""

import gc
import sys
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, SupportsIndex, TypeVar, overload
from weakref import WeakSet

from lg_learning.display import timeline
from lg_learning.display.formatting import evaluation_rows, evaluation_verdict, opening
from lg_learning.errors import requires_extra

if TYPE_CHECKING:
    from jinja2 import Environment
    from pandas import DataFrame

T = TypeVar("T")
MAX_ROWS = 25
MAX_STEPS = 40
MAX_TEXT = 1_500
_IN_REPR = 20
_TABLE_VIEWS = {"record": "records", "trace": "traces", "hit": "hits", "lesson": "lessons"}
_RECORD_COLUMNS = (
    *("id", "store", "text", "status", "shared", "confidence", "score", "origin"),
    *("agent", "tenant_id", "user_id", "thread_id", "at", "until", "superseded_by", "sources"),
)
_TRACE_COLUMNS = (
    "id",
    "started_at",
    "agent",
    "tenant_id",
    "user_id",
    "thread_id",
    "status",
    "error",
    "reward",
    "reward_reason",
)
_machines: WeakSet[object] = WeakSet()


class HtmlRepr:
    """Gives a class an HTML repr of bounded size. `_view` names its branch of `templates/notebook.html`."""

    __slots__ = ()
    _view: ClassVar[str]

    def _repr_html_(self) -> str | None:
        return _html(self)


class Listing(list[T], HtmlRepr):
    """A list of records, traces or hits. In a notebook it shows as a table.

    Example:
        >>> len(machine.traces.list()[:10])
        1
    """

    total: int | None = None
    """How many items all the pages have, if the call that made this page came to know."""

    _view = "list"

    def to_pandas(self) -> "DataFrame":
        """One row for each item. Needs the `notebook` extra.

        Example:
            ```python
            machine.traces.list().to_pandas()["reward"].mean()
            ```
        """
        return to_frame(self)

    @overload
    def __getitem__(self, index: SupportsIndex, /) -> T: ...
    @overload
    def __getitem__(self, index: slice, /) -> "Listing[T]": ...
    def __getitem__(self, index: Any, /) -> Any:
        found = super().__getitem__(index)
        return Listing(found) if isinstance(index, slice) else found

    def __repr__(self) -> str:
        more = [f"… {len(self) - _IN_REPR:,} more"] if len(self) > _IN_REPR else []
        return "[" + ",\n ".join([*map(repr, self[:_IN_REPR]), *more]) + "]"


def _view_of(value: object) -> str:
    return getattr(type(value), "_view", "")


def _html(value: Any) -> str | None:
    """`None` makes the notebook fall back on `repr`."""
    match view := _view_of(value):
        case "trace":
            steps = timeline.steps(value)
            return _render(view, value, steps=timeline.abridged(steps, MAX_STEPS), total=len(steps))
        case "machine":
            return _render(view, value.summary())
        case "evaluation":
            return _render(view, evaluation_rows(value), verdict=evaluation_verdict(value))
        case "hit":
            return _table([value])
        case "list":
            return _table(value)
    return _render(view, value)


def _table(items: list[Any]) -> str | None:
    rows = items[:MAX_ROWS]
    if not rows:
        return _render("nothing", None)
    kind = type(rows[0])
    if not is_dataclass(kind) or any(type(row) is not kind for row in rows):
        return None
    columns = [each.name for each in fields(kind)]
    return _render(_TABLE_VIEWS.get(_view_of(rows[0]), "values"), rows, total=len(items), columns=columns)


def _render(view: str, value: object, **more: object) -> str:
    return _environment().get_template("notebook.html").render(view=view, value=value, **more)


@cache
def _environment() -> "Environment":
    from lg_learning.display import html  # Jinja is loaded only when something is shown.

    environment = html.environment(link=lambda *_: None, text_limit=MAX_TEXT)
    environment.globals.update(css=html.stylesheet(), max_rows=MAX_ROWS)
    return environment


def to_frame(items: Sequence[Any]) -> "DataFrame":
    """A data frame with one row for each record, trace or other value."""
    with requires_extra("notebook", "to_pandas"):
        from pandas import DataFrame

    return DataFrame([_row(item) for item in items])


def _row(item: Any) -> dict[str, Any]:
    if _view_of(item) == "record":
        row = _picked(item, _RECORD_COLUMNS)
        if item.evidence:
            row |= {name: value for name, value in _row(item.evidence).items() if name not in {*row, "tool"}}
        # A schema may have a `status` or an `id` of its own.
        own = {
            f"data_{name}" if name in row else name: item.data[name] for name in item.data if name != "text"
        }
        return row | own
    if _view_of(item) == "trace":
        return _trace_row(item)
    if not is_dataclass(item):
        return {"value": item}
    row = _picked(item, [each.name for each in fields(item)])
    if hasattr(item, "error_rate"):
        row["error_rate"] = item.error_rate
    if _view_of(item) == "lesson":
        ends = {"lift": "estimate", "lift_low": "low", "lift_high": "high"}
        row |= {name: getattr(row["lift"], end, float("nan")) for name, end in ends.items()}
    return row


def _trace_row(trace: Any) -> dict[str, Any]:
    return _picked(trace, _TRACE_COLUMNS) | {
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


def release_earlier(machine: object) -> None:
    """Under IPython, drop the earlier machines that only its output history holds, when this cell ends.

    A machine closes once nothing refers to it. But IPython keeps each cell's last value, and a replaced
    agent is cyclic garbage, which can wait a long time for the collector.
    """
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        return
    earlier = WeakSet(_machines)
    _machines.add(machine)

    def after_cell(_: object) -> None:
        shell.events.unregister("post_run_cell", after_cell)
        _forget_outputs(shell, {id(each) for each in earlier})
        gc.collect()

    if earlier:
        shell.events.register("post_run_cell", after_cell)


def _forget_outputs(shell: Any, unwanted: set[int]) -> None:
    outputs = shell.user_ns["_oh"]
    numbers = [number for number, value in outputs.items() if id(value) in unwanted]
    for number in numbers:
        del outputs[number]
    for names in (shell.user_ns, shell.user_ns_hidden, vars(shell.displayhook)):
        for name in ("_", "__", "___", *(f"_{number}" for number in numbers)):
            if id(names.get(name)) in unwanted:
                names[name] = None
