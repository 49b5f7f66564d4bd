"""A trace, or a record with its past, as a tree."""

from typing import Any

import orjson
from rich.text import Text
from rich.tree import Tree

from lg_learning.cli.facts import scope_of, status_of
from lg_learning.cli.output import short_id, text, when
from lg_learning.manage.records.all_stores import Catalog
from lg_learning.records import Record
from lg_learning.stores.declaration import describe, is_empty
from lg_learning.trace import Trace


def of_trace(trace: Trace, catalog: Catalog, limit: int | None) -> Tree:
    tree = Tree(text(f"Trace {trace.id}", "bold"))
    reward = None if trace.reward is None else f"{trace.reward:.2f} from {trace.reward_source}"
    facts = {
        "status": trace.status,
        "error": trace.error,
        "started": f"{when(trace.started_at)} UTC",
        "took": f"{(trace.ended_at - trace.started_at).total_seconds():.1f} s",
        "agent": " > ".join([trace.agent, *trace.agents]),
        "user": trace.user_id,
        "thread": trace.thread_id,
        "reward": reward,
        "reason": trace.reward_reason,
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
    for title, ids in (("Lessons shown", trace.lessons_shown), ("Lessons withheld", trace.lessons_withheld)):
        _branch(tree, title, [_pair(id, getattr(catalog.get(id), "text", "(removed)"), limit) for id in ids])
    return _without_empty_branches(tree)


def of_record(record: Record, catalog: Catalog, limit: int | None) -> Tree:
    tree = Tree(_pair(f"Record {record.id}", record.text, None, "bold"))
    facts = {
        "store": record.store,
        "status": status_of(record),
        "serves": record.owner or "{} {}".format(*scope_of(record)),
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
    _branch(tree, "Source", sources)
    history = [
        _pair(f"{each.id}, {when(each.created_at)}, {each.origin}, {status_of(each)}", each.text, limit)
        for each in catalog.history(record)
    ]
    _branch(tree, "History", history)
    return _without_empty_branches(tree)


def _pair(name: object, value: Any, limit: int | None, style: str = "dim") -> Text:
    spelt = value if isinstance(value, str) else orjson.dumps(value).decode()
    return Text.assemble(text(f"{name}:", style), " ", text(spelt, "", limit))


def _leaves(tree: Tree, values: dict[str, Any], limit: int | None) -> None:
    for name, value in values.items():
        if not is_empty(value):
            tree.add(_pair(name, value, limit))


def _branch(tree: Tree, title: str, leaves: list[Text]) -> Tree:
    branch = tree.add(title)
    for leaf in leaves:
        branch.add(leaf)
    return branch


def _without_empty_branches(tree: Tree) -> Tree:
    tree.children = [child for child in tree.children if child.children or isinstance(child.label, Text)]
    return tree
