"""Nothing crosses from one tenant to another."""

import random
import re
import sqlite3
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, is_dataclass
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from pydantic import BaseModel

from lg_learning import (
    EntityMemoryConfig,
    InvalidInputError,
    LearnedKnowledgeConfig,
    NotFoundError,
    Store,
)
from lg_learning.testing import ScriptedModel
from tests.manage.support import exported
from tests.tenants.runs import fix_a_code, told


def ask(machine, config=None, text="Hello", **options):
    """Run an agent, and return all that its model was sent."""
    sent = []
    model = ScriptedModel(lambda request: sent.append(request.text) or "OK")
    create_agent(model, [], middleware=[machine.middleware()]).invoke({"messages": text}, config, **options)
    return "\n".join(sent)


@dataclass
class Caller:
    user_id: str
    org_id: str


@pytest.mark.parametrize(
    ("config", "options"),
    [
        *(
            ({"configurable": {"user_id": "ann", name: "acme"}}, {})
            for name in ("tenant_id", "org_id", "organization_id", "workspace_id")
        ),
        ({"metadata": {"user_id": "ann", "tenant_id": "acme"}}, {}),
        (None, {"context": Caller("ann", "acme")}),
        ({"configurable": {"user_id": "ann", "workspace_id": "w"}, "metadata": {"tenant_id": "acme"}}, {}),
        *(
            ({"configurable": {"langgraph_auth_user": user, "user_id": "bo", "tenant_id": "other"}}, {})
            for user in (
                {"identity": "ann", "org_id": "acme"},
                SimpleNamespace(identity="ann", tenant_id="acme"),
            )
        ),
    ],
)
def test_the_tenant_is_found_where_the_user_is(machine, config, options):
    machine.profile.update(user_id="ann", tenant_id="acme", name="Annika")
    machine.profile.update(user_id="ann", name="Anneliese")

    sent = ask(machine, config, **options)

    assert "Annika" in sent
    assert "Anneliese" not in sent
    assert [(each.tenant_id, each.user_id) for each in machine.traces.list()] == [("acme", "ann")]


@pytest.mark.parametrize(
    ("ids", "stored"),
    [
        ({"tenant_id": "acme", "user_id": ["ann"]}, [("acme", None)]),
        ({"tenant_id": {"id": 1}, "user_id": "ann"}, []),
        ({"tenant_id": "*", "user_id": "ann"}, []),
    ],
)
def test_a_bad_id_never_puts_a_run_among_those_with_no_tenant(machine, ids, stored):
    machine.learnings.add("Hello is answered in Frisian.", tenant_id=None)

    assert "Frisian" not in ask(machine, {"configurable": ids})
    assert [(each.tenant_id, each.user_id) for each in machine.traces.list()] == stored


@pytest.mark.parametrize("share_after", [None, 1])
@pytest.mark.parametrize(
    "error", ["project must be one of: skunkworks, moonshot", "Projekt muss eines sein von: skunkworks, mond"]
)
def test_what_two_users_of_one_company_met_stays_in_it(make_machine, share_after, error):
    machine = make_machine(share_after=share_after)
    for user in ("ann", "bo", "cy"):
        with machine.task(user_id=user, tenant_id="acme") as task:
            task.tool("open_project", {"project": "Skunkworks"}, error=error)
            task.tool("open_project", {"project": "skunkworks"}, "Opened")
    machine.flush()

    assert "open_project" in told(machine, user_id="dee", tenant_id="acme")
    for tenant in ("globex", None):
        assert told(machine, user_id="ann", tenant_id=tenant) == told(machine, tenant_id=tenant) == ""


def test_votes_are_counted_inside_a_tenant(machine):
    for tenant in ("acme", "globex", None):
        fix_a_code(machine, user_id=f"user of {tenant}", tenant_id=tenant)
    assert not any(lesson.shared for lesson in machine.learnings.list())

    fix_a_code(machine, user_id="bo", tenant_id="acme")

    assert [lesson.tenant_id for lesson in machine.learnings.list() if lesson.shared] == ["acme"]


def test_a_tenants_runs_with_no_user_are_a_crowd_of_their_own(machine):
    fix_a_code(machine, tenant_id="acme")
    fix_a_code(machine, "cd-2", tenant_id="acme")

    assert told(machine, tenant_id="acme").count("find_order") == 1
    assert told(machine) == told(machine, tenant_id="globex") == ""


@pytest.mark.parametrize(
    ("ids", "served"),
    [
        ({}, ["acme", "globex", None]),
        ({"tenant_id": "acme"}, ["acme"]),
        ({"tenant_id": None}, [None]),
        ({"user_id": "ann"}, [None]),
    ],
)
def test_only_a_lesson_that_names_nobody_serves_all_tenants(machine, ids, served):
    machine.learnings.add("Quote the order number.", **ids)

    assert [each for each in ("acme", "globex", None) if told(machine, tenant_id=each)] == served


def test_a_tenants_call_reads_a_lesson_for_all_but_cannot_change_it(machine):
    lessons = machine.learnings
    lesson = lessons.add("Quote the order number.")
    assert lessons.get(lesson.id, tenant_id="acme").text == lesson.text

    for change in (lessons.delete, lessons.reject, lessons.retire):
        with pytest.raises(InvalidInputError, match="serves all tenants"):
            change(lesson.id, tenant_id="acme")
    with pytest.raises(InvalidInputError, match="serves all tenants"):
        lessons.update(lesson.id, "Say nothing.", user_id="ann", tenant_id="acme")

    assert lesson.text in told(machine, tenant_id="globex")


def test_a_user_with_no_tenant_never_reaches_a_tenants_user_of_that_name(machine):
    fact = machine.memories.add("Keeps bees", user_id="ann", tenant_id="acme")
    trace_id = fix_a_code(machine, user_id="ann", tenant_id="acme", thread_id="t")

    for ids in ({"user_id": "ann"}, {"user_id": "ann", "tenant_id": "globex"}):
        for call in (
            lambda ids: machine.memories.delete(fact.id, **ids),
            lambda ids: machine.memories.update(fact.id, "Keeps hens", **ids),
            lambda ids: machine.reward(0, trace_id=trace_id, **ids),
            lambda ids: machine.reward(0, thread_id="t", **ids),
            lambda ids: exported(machine, **ids),
        ):
            with pytest.raises(NotFoundError):
                call(ids)
        assert machine.forget(**ids).removed == {}

    machine.reward(1, thread_id="t", user_id="ann", tenant_id="acme")
    assert machine.traces.get(trace_id).reward == 1
    assert machine.memories.list() == [fact]


def test_the_same_conversation_in_two_tenants_is_two(machine):
    for tenant in ("acme", "globex", None):
        machine.remember([("user", "I keep bees.")], user_id="ann", tenant_id=tenant, thread_id="t")

    assert machine.tenants() == ["acme", "globex"]
    assert {(each.tenant_id, each.traces) for each in machine.users()} == {
        ("acme", 1),
        ("globex", 1),
        (None, 1),
    }
    ann = {"user_id": "ann", "tenant_id": "acme"}
    [turn] = machine.search("bees", **ann)
    fact = machine.memories.add("Keeps bees", sources=turn.sources, thread_id="t", **ann)
    assert len(machine.records.sources(fact.id)) == 1
    machine.memories.delete(fact.id)
    left = [len(machine.search("bees", user_id="ann", tenant_id=each)) for each in ("acme", "globex", None)]
    assert left == [0, 1, 1]


@pytest.mark.folder_only
def test_a_tenant_gets_no_chroma_collection(machine, storage):
    machine.learnings.add("Quote the order number.")
    for tenant in range(3):
        machine.learnings.add(f"Ferries leave at {tenant}.", tenant_id=tenant)
        machine.flush()
        assert machine.learnings.search("ferries", tenant_id=tenant)[0].text == f"Ferries leave at {tenant}."
    machine.flush()

    [index] = storage.glob("chroma/*/chroma.sqlite3")
    with closing(sqlite3.connect(index)) as chroma:
        assert chroma.execute("SELECT count(*) FROM collections").fetchall() == [(1,)]


class Note(BaseModel):
    text: str


# Ids that would collide if a tenant and a user were simply joined.
TENANTS = {None: "markalpha", "a": "markbravo", "a:b": "markcharlie", "A": "markdelta", "user": "markecho"}
USERS = ["c", "b:c", "a", None]


def random_machine(make_machine, rng):
    def learner(request):
        said = re.findall(r"^\[(\d+)\] user.*?(I like \w+)", request.text, re.MULTILINE)
        facts = [{"message": int(n), "quote": quote, "text": quote} for n, quote in said]
        return {"user_memory": facts} if "user_memory" in request.text else {}

    return make_machine(
        model=ScriptedModel(learner),
        judge=False,
        reflect=False,
        share_after=rng.choice([None, 1, 1, 2]),
        holdout=rng.choice([0, 0.3]),
        entity_memory=EntityMemoryConfig(namespace=rng.choice([None, "crm", "crm"])),
        learned_knowledge=LearnedKnowledgeConfig(namespace=rng.choice([None, "desk"])),
        stores=[Store(name="faq", schema=Note, scope="agent", instructions="Answers.")],
    )


def write_something(machine, rng, mark, **ids):
    kind = rng.choice(["run", "run", "agent", "records", "lesson"])
    if kind == "run":
        with machine.task(**ids, thread_id=rng.choice(["t", None])) as task:
            task.input(f"I like {mark}")
            task.tool("find", {"code": mark}, error=f"code must be in upper case, as at {mark}")
            task.tool("find", {"code": mark.upper()}, f"Found {mark}")
            task.tool(f"list_{mark}", {"query": f"SELECT * FROM {mark}"}, "3 rows")
            task.output(f"You like {mark}")
            task.reward(rng.random(), mark)
    elif kind == "agent":
        ask(machine, {"configurable": {**ids, "thread_id": "t"}}, f"I like {mark}")
    elif kind == "lesson":
        machine.learnings.add(f"They like {mark}", **ids)
    else:
        machine.stores["faq"].add(f"All like {mark}", **ids)
        if ids["user_id"]:
            machine.profile.update(name=mark, **ids)
            machine.sessions.add(f"Likes {mark}", thread_id="t", **ids)
            machine.entities.add("Port", facts=[f"Is like {mark}"], **ids)


def read_everything(machine, ids, record_ids):
    """What each reading call returns for these ids. A call may refuse them."""
    query, config = f"like Port {' '.join(TENANTS.values())}", {"configurable": {**ids, "thread_id": "t"}}
    tenant = {"tenant_id": ids.get("tenant_id")}
    calls = [
        lambda: [machine.recall(query, thread_id="t", **ids)],
        lambda: machine.search(query, **ids),
        lambda: machine.inject([("user", query)], {"configurable": {"learning_read_only": True}}, **ids),
        lambda: machine.as_retriever(**ids).invoke(query),
        lambda: machine.traces.list(**ids),
        lambda: machine.traces.list(thread_id="t", **ids),
        lambda: machine.records.list(status=None, **ids | tenant),
        lambda: machine.records.list(store="turn", **ids | tenant),
        lambda: machine.records.to_review(**tenant),
        lambda: machine.learnings.review(**tenant),
        lambda: [machine.entities.get(name="Port", **ids)],
        lambda: [exported(machine, **ids)],
        lambda: [
            ask(machine, {"configurable": config["configurable"] | {"learning_read_only": True}}, query)
        ],
    ]
    searches = [tool for tool in machine.tools() if "search" in tool.name]
    calls += [lambda tool=tool: [tool.invoke({"query": query}, config)] for tool in searches]
    for store in machine.stores.values():
        calls += [
            lambda store=store: store.list(status="all", **ids),
            lambda store=store: store.search(query, thread_id="t", **ids),
        ]
    for name, id in record_ids:
        calls += [
            lambda store=machine.stores[name], id=id: [store.get(id, **ids)],
            lambda store=machine.stores[name], id=id: store.history(id, **ids),
        ]
        if name == "learned_knowledge":
            calls += [
                lambda id=id: machine.learnings.source_traces(id, **ids),
                lambda id=id: [
                    machine.traces.get(row.trace_id) for row in machine.learnings.evidence(id, **ids)
                ],
            ]
    found = []
    for call in calls:
        with suppress(NotFoundError, InvalidInputError):
            found += [asdict(each) if is_dataclass(each) else each for each in call()]
    return repr(found).lower().replace(query.lower(), "")


@pytest.mark.parametrize("seed", range(4))
def test_no_reading_call_crosses_a_tenant_under_any_setting(make_machine, seed):
    rng = random.Random(seed)
    machine = random_machine(make_machine, rng)
    common = machine.learnings.add("Be brief.", tool="find")
    for tenant in rng.sample([*TENANTS] * 8, k=8 * len(TENANTS)):
        write_something(machine, rng, TENANTS[tenant], tenant_id=tenant, user_id=rng.choice(USERS))
    assert not machine.flush()
    stored = [(each.store, each.id) for each in machine.records.list(status=None, limit=None)]

    for tenant, mark in TENANTS.items():
        callers = [{"tenant_id": tenant}, {"tenant_id": tenant, "user_id": rng.choice(USERS)}]
        callers += [{"user_id": rng.choice(USERS[:-1])}] if tenant is None else []
        asked = [(common.store, common.id), *rng.sample(stored, 12)]
        seen = " ".join(read_everything(machine, ids, asked) for ids in callers)
        assert [each for each in TENANTS.values() if each in seen] == [mark]
