"""The agent, the learner and the audit that the production scripts share.

Both models are scripted and the embedder is the test one, so these scripts measure plumbing, not quality.
Each run names a pet that only its user has, so that a lost, repeated or leaked fact shows. With tenants,
the same user and thread ids occur in each, and each has a table and lessons that name its branch.
"""

import re
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.tools import StructuredTool, ToolException
from sqlalchemy import text

from lg_learning import ExtractionConfig, LearningMachine
from lg_learning.testing import HashEmbeddings, ScriptedModel, tool_call
from tests.support.servers import Chroma, Postgres

TOOLS = ("find_vet", "find_kennel", "find_groomer")
PET = re.compile(r"Rex(\d+)n(\d+)")
BRANCH = re.compile(r"branch(\d+)")
LEAK, TENANT_LEAK = "LEAK", "TENANT LEAK"
ROWS = 250


def pet(user, number):
    return f"Rex{user}n{number}"


def ids(user, tenants=0):
    """A user's ids. With tenants, users are dealt out among them."""
    if not tenants:
        return {"user_id": f"u{user}", "tenant_id": None}
    return {"user_id": f"u{user // tenants}", "tenant_id": f"branch{user % tenants}"}


def names_another_tenant(text, tenant_id):
    return any(found[0] != tenant_id for found in BRANCH.finditer(text))


def run_sql(query: str, force: bool = False) -> list[dict]:
    if "totl" in query:
        raise ToolException("no such column: totl")
    if query.startswith("DELETE") and not force:
        raise ToolException("The table is protected.")
    return [
        {"id": row, "customer": f"Customer {row}", "total": row * 1.5, "day": "2025-03-04"}
        for row in range(ROWS)
    ]


SQL_TOOL = StructuredTool.from_function(run_sql, description="Run a query.", handle_tool_error=True)


def _tool(name):
    def look_up(town: str) -> str:
        if not town.isupper():
            raise ToolException("town must be in upper case")
        return "Open until six."

    return StructuredTool.from_function(look_up, name=name, description="By town.", handle_tool_error=True)


def _act(request):
    """Call one tool, at first wrongly in every tenth run, unless the request holds another's pet or branch.

    In a tenant, two runs of every five query its table instead, after a wrong try.
    """
    question = next(each for each in reversed(request.messages) if each.type == "human").text
    user, number = map(int, re.search(r"Ticket (\d+)/(\d+)", question).groups())
    if any(int(owner) != user for owner, _ in PET.findall(request.text)):
        return LEAK
    last, branch = request.last, BRANCH.search(question.partition("Ticket")[2])
    if names_another_tenant(request.text, branch and branch[0]):
        return TENANT_LEAK
    if last.type == "tool" and last.status != "error":
        return "It is open until six."
    if branch and number % 5 in (1, 2):
        column = "totl" if last.type == "human" else "total"
        return tool_call("run_sql", query=f"SELECT id, {column} FROM {branch[0]} WHERE day > {number}")
    careless = last.type == "human" and number % 10 == 0
    return tool_call(TOOLS[number % len(TOOLS)], town="leeds" if careless else "LEEDS")


def facts_in(prompt):
    said = re.findall(r"^\[(\d+)\] user.*?(I have a pet called (\w+))", prompt, re.MULTILINE)
    facts = [
        {"message": int(at), "quote": quote, "text": f"Has a pet called {name}"} for at, quote, name in said
    ]
    return {"user_memory": facts}


def forgetful(reply):
    """A scripted model that does not keep its requests, which would pass for a leak."""
    model = ScriptedModel(lambda request: model.requests.clear() or reply(request))
    return model


def learner(seconds=0.0):
    return forgetful(lambda request: time.sleep(seconds) or facts_in(request.text))


def make_machine(place, **options):
    defaults = {"model": learner(), "embeddings": HashEmbeddings()}
    return LearningMachine(
        **{**defaults, "extraction": ExtractionConfig(quiet_seconds=2), **place, **options}
    )


def make_agent(machine):
    return create_agent(forgetful(_act), [*map(_tool, TOOLS), SQL_TOOL], middleware=[machine.middleware()])


def request(user, number, tenants=0):
    """The arguments of one `invoke`. The run's id is also its trace's."""
    who = {**ids(user, tenants), "thread_id": "t"}
    place = who["tenant_id"] or "the place"
    said = f"I have a pet called {pet(user, number)}. Ticket {user}/{number}: when is {place} open?"
    return {"messages": [("user", said)]}, {"configurable": who, "run_id": uuid4()}


@contextmanager
def new_place(*, servers):
    """Yields a machine's `storage` and `chroma`, and the servers behind them, if any."""
    with ExitStack() as stack:
        if servers:
            postgres, chroma = stack.enter_context(Postgres(fsync=True)), stack.enter_context(Chroma())
            yield {"storage": postgres.url, "chroma": chroma.url}, postgres, chroma
        else:
            yield {"storage": stack.enter_context(TemporaryDirectory())}, None, None


def sql(machine, statement):
    with machine._db.write() as tx:
        result = tx.run(text(statement))
        return result.all() if result.returns_rows else None


def start_audit(machine):
    serial = "INTEGER" if machine._db.folder else "SERIAL"
    sql(machine, f"CREATE TABLE audit (n {serial} PRIMARY KEY, lane TEXT, trace TEXT)")


def audit(machine):
    """Note each trace that is learned from, in the transaction that learns: merging would hide a repeat."""
    lessons, extractor = machine._lesson_service, machine._extractor
    learn, apply = lessons.learn, extractor.apply

    def note(tx, lane, traces):
        for trace in traces:
            tx.run(
                text("INSERT INTO audit (lane, trace) VALUES (:lane, :id)"), {"lane": lane, "id": trace.id}
            )

    lessons.learn = lambda tx, traces, *rest: note(tx, "rules", traces) or learn(tx, traces, *rest)
    extractor.apply = lambda tx, proposal: note(tx, "model", proposal.review.runs) or apply(tx, proposal)
    return machine


def verify(machine, runs, tenants=0):
    """Count each kind of fault. `runs` has the user, number, id and answer of each run that returned."""
    stored = {
        id: tuple(who)
        for id, *who in sql(machine, "SELECT id, user_id, tenant_id FROM lg_traces ORDER BY seq")
    }
    times, learned, arrived = defaultdict(int), defaultdict(list), defaultdict(list)
    for lane, trace in sql(machine, "SELECT lane, trace FROM audit ORDER BY n"):
        times[lane, trace] += 1
        if lane == "model":
            learned[stored[trace]].append(trace)
    for trace, user in stored.items():
        arrived[user].append(trace)
    facts = defaultdict(int)
    for user in {user for user, *_ in runs}:
        for record in machine.memories.list(**ids(user, tenants), limit=None):
            facts[user, PET.search(record.text)[0]] += 1
    return {
        "runs without a trace": sum(
            stored.get(trace) != tuple(ids(user, tenants).values()) for user, _, trace, _ in runs
        ),
        "traces not learned exactly once": sum(
            (times["rules", trace], times["model", trace]) != (1, 1) for trace in stored
        ),
        "users learned out of order": sum(learned[user] != traces for user, traces in arrived.items()),
        "facts missing or doubled": sum(facts.get((user, pet(user, n))) != 1 for user, n, *_ in runs),
        "leaks between users": sum(answer == LEAK for *_, answer in runs)
        + sum(int(PET.search(name)[1]) != user for user, name in facts),
        "leaks between tenants": sum(answer == TENANT_LEAK for *_, answer in runs),
    }


def show(title, figures):
    print(title)
    for name, value in figures.items():
        print(f"  {name}: {f'{value:.3g}' if isinstance(value, float) else value}", flush=True)
