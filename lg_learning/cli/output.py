"""What commands print. Stored text is never read as markup, and its control characters are escaped."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from datetime import datetime
from time import monotonic
from typing import TYPE_CHECKING, Any

from lg_learning.display.formatting import one_line, quotes, state
from lg_learning.types import ALL_TENANTS, Record, tenant_mark

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text
    from rich.tree import Tree

    from lg_learning.api.records import Catalog
    from lg_learning.types import Trace

_PIPED_WIDTH = 1000


def text(value: object, style: str = "", limit: int | None = None) -> "Text":
    from rich.text import Text

    return Text(one_line(value, limit), style)


def note(line: str) -> None:
    """Print a line to standard error."""
    print(one_line(line), file=sys.stderr)


def show(renderable: "RenderableType") -> None:
    from rich.console import Console

    Console(width=_PIPED_WIDTH if _piped() else None, markup=False, emoji=False, highlight=False).print(
        renderable
    )


def _piped() -> bool:
    """Whether output goes to a pipe, where each row stays on one line."""
    return not (sys.stdout.isatty() or "COLUMNS" in os.environ)


def table(heads: Sequence[str], rows: Iterable[Sequence[object]], wide: str) -> None:
    """Print a table. All columns but the `wide` one are truncated."""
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
    """Print a value as JSON."""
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
    return {name: getattr(record, name) for name in (*record.__slots__, "shared") if name not in inner} | {
        "quotes": quotes(record)
    }


def short_id(trace_id: str | None) -> str:
    """The end of the id. LangChain's run ids start with the time, so runs of one minute share their start."""
    return (trace_id or "")[-8:]


def when(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else ""


@contextmanager
def progress(label: str) -> Iterator[Callable[..., None]]:
    """Report progress: as a bar on a terminal, and otherwise as a line every five seconds."""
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


def scope_of(record: Record) -> tuple[str, str | None]:
    """The kind and the name of the scope that a record serves."""
    if record.reach in ("user", "project"):
        return record.reach, record.user_id if record.reach == "user" else record.project
    return ("namespace", record.namespace) if record.namespace else ("agent", record.agent)


def in_tenant(name: str | None, tenant_id: str | None) -> str | None:
    """A user's or an agent's name, followed by its tenant if it has one."""
    return name if tenant_id in (None, ALL_TENANTS) else f"{name or '-'} in {tenant_id}"


def owner_name(record: Record) -> str | None:
    """Who holds an unshared lesson, without the mark of their tenant."""
    return record.owner and record.owner.replace(tenant_mark(record.tenant_id), "", 1)


def status_of(record: Record) -> str:
    if record.superseded_by:
        return f"superseded by {record.superseded_by}"
    return "expired" if state(record) == "expired" else record.status


def trace_tree(trace: "Trace", catalog: "Catalog", limit: int | None) -> "Tree":
    """A trace with its messages, calls and lessons. `limit` cuts long values."""
    from rich.tree import Tree

    tree = Tree(text(f"Trace {trace.id}", "bold"))
    reward = None if trace.reward is None else f"{trace.reward:.2f} from {trace.reward_source}"
    facts = {
        "status": trace.status,
        "error": trace.error,
        "started": f"{when(trace.started_at)} UTC",
        "took": f"{(trace.ended_at - trace.started_at).total_seconds():.1f} s",
        "agent": " > ".join([trace.agent, *trace.agents]),
        "tenant": trace.tenant_id,
        "user": trace.user_id,
        "thread": trace.thread_id,
        "reward": reward,
        "reason": trace.reward_reason,
        "corrected by the user": "yes" if trace.corrected else None,
    }
    _leaves(tree, facts | ({} if trace.messages else {"input": trace.input, "output": trace.output}), limit)
    _branch(tree, "Messages", [_pair(each.name or each.role, each.text, limit) for each in trace.messages])
    calls = _branch(tree, "Tool calls", [])
    for call in trace.tool_calls:
        mark = " (failed)" if call.error is not None else f" ({call.skipped})" if call.skipped else ""
        node = calls.add(text(call.name + mark, "red" if call.error is not None else "cyan"))
        result = {"output": call.output} if call.error is None else {"error": call.error}
        _leaves(node, {"input": call.input, **result}, limit)
    tokens = [
        _pair(
            call.name,
            call.error or f"{call.input_tokens or 0:,} tokens in, {call.output_tokens or 0:,} out",
            limit,
        )
        for call in trace.model_calls
    ]
    _branch(tree, "Model calls", tokens)
    dropped = _branch(tree, "Not stored", [])
    for item in trace.dropped:
        dropped.add(_pair(item.store, item.text, limit)).add(_pair("reason", item.reason, limit))
    for title, ids in (("Lessons shown", trace.lessons_shown), ("Lessons withheld", trace.lessons_withheld)):
        _branch(tree, title, [_pair(id, getattr(catalog.get(id), "text", "(removed)"), limit) for id in ids])
    return _without_empty_branches(tree)


def record_tree(record: Record, catalog: "Catalog", limit: int | None) -> "Tree":
    """A record with its fields, sources and history. `limit` cuts long values."""
    from rich.tree import Tree

    from lg_learning.text.tokens import describe

    tree = Tree(_pair(f"Record {record.id}", record.text, None, "bold"))
    facts = {
        "store": record.store,
        "status": status_of(record),
        "serves": owner_name(record) or "{} {}".format(*scope_of(record)),
        "tenant": "all" if record.tenant_id == ALL_TENANTS else record.tenant_id,
        "origin": record.origin,
        "said": f"{when(record.at)} UTC",
        "until": record.until and f"{when(record.until)} UTC",
        "confidence": None if record.confidence is None else f"{record.confidence:.2f}",
        "source traces": ", ".join(map(short_id, catalog.trace_ids(record))),
    }
    _leaves(tree, facts, limit)
    fields = {name: describe(value) for name, value in record.data.items() if name != "text" and value}
    _leaves(_branch(tree, "Fields", []), fields, limit)
    sources = [
        _pair(f"{each.message.role}, trace {short_id(each.trace_id)}", each.message.text, limit)
        for each in catalog.sources(record)
    ]
    _branch(tree, "Evidence", [_pair("quote", quote, limit) for quote in quotes(record)])
    _branch(tree, "Source", sources)
    history = [
        _pair(f"{each.id}, {when(each.created_at)}, {each.origin}, {status_of(each)}", each.text, limit)
        for each in catalog.history(record)
    ]
    _branch(tree, "History", history)
    return _without_empty_branches(tree)


def _pair(name: object, value: Any, limit: int | None, style: str = "dim") -> "Text":
    import orjson
    from rich.text import Text

    spelt = value if isinstance(value, str) else orjson.dumps(value).decode()
    return Text.assemble(text(f"{name}:", style), " ", text(spelt, "", limit))


def _leaves(tree: "Tree", values: dict[str, Any], limit: int | None) -> None:
    from lg_learning.text.tokens import is_empty

    for name, value in values.items():
        if not is_empty(value):
            tree.add(_pair(name, value, limit))


def _branch(tree: "Tree", title: str, leaves: list["Text"]) -> "Tree":
    branch = tree.add(title)
    for leaf in leaves:
        branch.add(leaf)
    return branch


def _without_empty_branches(tree: "Tree") -> "Tree":
    tree.children = [child for child in tree.children if child.children or not isinstance(child.label, str)]
    return tree
