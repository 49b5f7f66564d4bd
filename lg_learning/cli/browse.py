"""Looking at the store: traces, records, users, search and the report."""

from typing import Annotated, Any, Literal

from typer import Argument, Option

from lg_learning.cli import output
from lg_learning.cli.command import Agent, Invocation, Limit, Tenant, User, command, given_ids
from lg_learning.cli.output import short_id, when
from lg_learning.display.formatting import opening
from lg_learning.types import LESSONS

Outcome = Literal["success", "error", "interrupted", "cancelled"]


@command
def traces(
    call: Invocation,
    user: User = None,
    tenant: Tenant = None,
    thread: Annotated[
        str | None, Option("--thread", "--thread-id", metavar="ID", help="Only this thread.")
    ] = None,
    agent: Agent = None,
    status: Annotated[Outcome | None, Option(help="Only runs that ended so.")] = None,
    failures: Annotated[bool, Option("--failures", help="Only runs in which a tool failed.")] = False,
    limit: Limit = 20,
) -> None:
    """List runs, newest first."""
    filters: dict[str, Any] = {"thread_id": thread, "agent": agent, "status": status}
    filters |= given_ids(user_id=user, tenant_id=tenant)
    found = call.open(agent).machine.traces.list(with_failures=failures, limit=limit, **filters)
    call.json(found)
    call.table(
        ("trace", "started (UTC)", "agent", "user", "status", "tools", "reward", "input"),
        (
            (
                *(short_id(trace.id), when(trace.started_at), trace.agent),
                *(output.in_tenant(trace.user_id, trace.tenant_id), trace.status),
                f"{len(trace.tool_calls)}{f', {len(trace.failures)} failed' if trace.failures else ''}",
                None if trace.reward is None else f"{trace.reward:.2f}",
                opening(trace),
            )
            for trace in found
        ),
        empty="No trace matches.",
    )


@command
def show(
    call: Invocation,
    id: Annotated[str, Argument(metavar="ID", help="A record's id, or a trace's id or either end.")],
    full: Annotated[bool, Option("--full", help="Do not shorten long values.")] = False,
) -> None:
    """Show a trace as a tree, or a record with its source and history."""
    from lg_learning.types import Trace

    machine = call.open().machine
    found, catalog, limit = machine.lookup(id), machine.records, None if full else 300
    if isinstance(found, Trace):
        call.json(found) if call.as_json else output.show(output.trace_tree(found, catalog, limit))
    elif call.as_json:
        said = {"source_traces": catalog.trace_ids(found), "source_messages": catalog.sources(found)}
        call.json({**output.record_json(found), **said, "history": catalog.history(found)})
    else:
        output.show(output.record_tree(found, catalog, limit))


@command
def search(
    call: Invocation,
    query: Annotated[str, Argument(metavar="QUERY", help="What to look for.")],
    user: Annotated[
        str | None, Option("--user", "--user-id", metavar="ID", help="Also this user's facts and past turns.")
    ] = None,
    tenant: Tenant = None,
    agent: Agent = None,
    limit: Limit = 10,
) -> None:
    """Search the lessons, and a user's memory."""
    machine = call.open(agent).machine
    hits = machine.search(query, user_id=user, tenant_id=tenant, limit=limit) if user is not None else []
    found = {hit.id: (hit.kind, hit.score, hit.text, hit.sources) for hit in hits}
    # A project's own lessons are found for any agent, even if it has none yet.
    names = [agent] if agent else [each.name for each in machine.agents()] or [machine.settings.agent]
    for name in names if LESSONS in machine.stores else ():
        for lesson in machine.learnings.search(
            query, user_id=user, tenant_id=tenant, agent=name, limit=limit
        ):
            found[lesson.id] = (LESSONS, lesson.score or 0, lesson.text, lesson.sources)
    best = [(id, *found[id]) for id in sorted(found, key=lambda id: -found[id][1])[:limit]]
    call.json([dict(zip(("id", "kind", "score", "text", "sources"), row, strict=True)) for row in best])
    rows = ((id, kind, f"{score:.2f}", text) for id, kind, score, text, _ in best)
    hint = "" if user else " Give --user to search a user's memory and unshared lessons."
    call.table(("id", "kind", "score", "text"), rows, wide="text", empty=f"Nothing matches.{hint}")


@command
def users(
    call: Invocation,
    containing: Annotated[str | None, Argument(metavar="[TEXT]", help="Only ids that contain this.")] = None,
    tenant: Tenant = None,
    limit: Limit = 50,
) -> None:
    """List users, the last to have a run first."""
    found = call.open().machine.users(containing, limit=limit, **given_ids(tenant_id=tenant))
    call.json(found)
    rows = (
        (output.in_tenant(user.id, user.tenant_id), user.traces, user.records, when(user.last_seen))
        for user in found
    )
    call.table(("user", "traces", "records", "last run (UTC)"), rows, wide="user", empty="No user matches.")


@command
def report(call: Invocation, agent: Agent = None, tenant: Tenant = None) -> None:
    """Say what was learned, what it cost and what it changed."""
    result = call.open(agent).machine.report(agent=agent, **given_ids(tenant_id=tenant))
    call.json(result) if call.as_json else print(result)
