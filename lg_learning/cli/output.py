"""What commands print. Stored text is never read as markup, and cannot steer the terminal."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from datetime import datetime
from time import monotonic
from typing import TYPE_CHECKING, Any

from lg_learning.display.words import one_line
from lg_learning.records import Record

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

_PIPED_WIDTH = 1000


def text(value: object, style: str = "", limit: int | None = None) -> "Text":
    from rich.text import Text

    return Text(one_line(value, limit), style)


def note(line: str) -> None:
    print(one_line(line), file=sys.stderr)


def show(renderable: "RenderableType") -> None:
    from rich.console import Console

    Console(width=_PIPED_WIDTH if _piped() else None, markup=False, emoji=False, highlight=False).print(
        renderable
    )


def _piped() -> bool:
    """In a pipe, a row stays on one line."""
    return not (sys.stdout.isatty() or "COLUMNS" in os.environ)


def table(heads: Sequence[str], rows: Iterable[Sequence[object]], wide: str) -> None:
    """All columns but the `wide` one are cut short."""
    from rich import box
    from rich.table import Column, Table

    columns = [
        Column(
            head,
            no_wrap=_piped() or head in ("id", "trace", "source trace"),
            max_width=None if _piped() or head == wide else 16,
            overflow="fold",
        )
        for head in heads
    ]
    grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        limits = (600 if head == wide else 60 for head in heads)
        grid.add_row(
            *(text("" if cell is None else cell, "", n) for cell, n in zip(row, limits, strict=True))
        )
    show(grid)


def dump(value: Any) -> None:
    import orjson

    packed = orjson.dumps(value, default=_jsonable, option=orjson.OPT_PASSTHROUGH_DATACLASS)
    print(json.dumps(orjson.loads(packed), indent=2))  # As ASCII, which cannot steer a terminal either.


def _jsonable(value: Any) -> object:
    if isinstance(value, Record):
        return record_json(value)
    return (
        {each.name: getattr(value, each.name) for each in fields(value)}
        if is_dataclass(value)
        else str(value)
    )


def record_json(record: Record) -> dict[str, Any]:
    inner = ("key", "keywords", "meta", "threads", "first_id", "score")
    return {name: getattr(record, name) for name in (*record.__slots__, "shared") if name not in inner}


def short_id(trace_id: str | None) -> str:
    return (trace_id or "")[:8]


def when(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else ""


@contextmanager
def progress(label: str) -> Iterator[Callable[..., None]]:
    """A bar on a terminal. In a log, a line now and then."""
    if not sys.stderr.isatty():
        yield _logged(label)
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total=None: bar.update(task, completed=done, total=total)


def _logged(label: str) -> Callable[..., None]:
    last = monotonic()

    def report(done: int, total: int | None = None) -> None:
        nonlocal last
        if monotonic() - last > 5:
            last = monotonic()
            note(f"{label}: {done / total:.0%}" if total else f"{label}: {done:,}")

    return report
