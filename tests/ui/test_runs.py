"""The overview, the filters by agent and tenant, and a run's page. The agents' models are scripted."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from lg_learning import Trace
from lg_learning.display.timeline import differences, steps
from lg_learning.testing import ScriptedModel, tool_call
from tests.extraction.helpers import Learner, memory
from tests.lessons.runs import fails, turn, works
from tests.support.internals import Message, ModelCall, ToolCall
from tests.ui.visitor import crawl, filters_in


@tool
def look(what: str) -> str:
    """Look something up."""
    return "found"


def serve(machine, agent, tenant, *, fails=False):
    with machine.task(user_id=f"{agent}-{tenant}-user", tenant_id=tenant, agent=agent) as task:
        task.input(f"Asked {agent}-{tenant}")
        task.tool("search", error="no index" if fails else None)
        task.reward(float(not fails))


def order(visitor, trace_id):
    return re.findall(r"step\d", visitor.get("/trace", id=trace_id).text)


def numbered(count):
    return [f"step{number}" for number in range(count)]


def test_each_agent_has_its_own_curve_and_tools(machine, visitor):
    for agent, number in [*(("learns", n) for n in range(12)), *(("flat", n) for n in range(12))]:
        serve(machine, agent, None, fails=agent == "flat" or number < 6)
    machine.flush()

    pooled = visitor.get("/")
    own = visitor.follow(pooled.link("agent=learns"))

    rewards = {name: [each.reward for each in periods] for name, periods in machine.report().curves.items()}
    assert rewards == {"flat": [0, 0, 0, 0], "learns": [0, 0, 1, 1]}
    assert len(pooled.all("polyline", "points")) == 4
    assert own.all("polyline", "points") == pooled.all("polyline", "points")[2:]
    assert "search flat 12 12" in pooled.text
    assert "search learns 12 6" in pooled.text
    assert "6 of 12" in own.text


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ({"agent": "sales"}, {"sales-acme", "sales-zeta", "sales-None"}),
        ({"tenant": "acme"}, {"sales-acme", "help-acme"}),
        ({"tenant": "*"}, {"sales-None", "help-None"}),
        ({"agent": "help", "tenant": "zeta"}, {"help-zeta"}),
    ],
)
def test_a_filter_holds_on_every_page_and_in_every_link(machine, visitor, query, kept):
    for agent in ("sales", "help"):
        for tenant in ("acme", "zeta", None):
            serve(machine, agent, tenant, fails=True)
            machine.learnings.add(f"Greet {agent}-{tenant} warmly.", agent=agent, tenant_id=tenant)
    machine.flush()

    pages = crawl(visitor, **query)

    assert {page.status for page in pages.values()} == {200}
    assert {name for page in pages.values() for name in re.findall(r"(?:sales|help)-\w+", page.text)} == kept
    for page in pages.values():
        links = [values for tag, values in page.elements if tag == "a" and "title" not in values]
        others = [each["href"] for each in links if not query.items() <= filters_in(each["href"]).items()]
        assert all("status=all" in each or "/users?" in each for each in others)
    assert f"Runs{len(kept)}" in pages["/"].text


def test_a_report_that_lists_fewer_lessons_still_counts_them_all(machine):
    for text in ("Be brief.", "Check the currency."):
        machine.learnings.add(text)

    reports = [machine.report(max_lessons=most) for most in (0, 1, None)]

    assert [(len(each.lessons), each.lesson_counts["active"]) for each in reports] == [(0, 2), (1, 2), (2, 2)]


def test_the_overview_gives_the_chosen_agents_tokens(machine, visitor):
    for name in ("sales", "help"):
        agent = create_agent(ScriptedModel(name * 40), middleware=[machine.middleware(agent=name)])
        agent.invoke({"messages": ["Hello"]}, {"configurable": {"user_id": "ann"}})
    report = machine.report(agent="sales")

    page = visitor.get("/", agent="sales")

    assert f"1 model call, {report.input_tokens + report.output_tokens:,} tokens" in page.text


def test_a_runs_page_has_all_that_it_was_told_and_what_has_become_of_it(machine, visitor):
    kept, gone = (machine.memories.add(text, user_id="ann") for text in ("Keeps bees.", "Sells bees wax."))
    profile = machine.profile.add(user_id="ann", name="Annika")
    deleted, retired = (machine.learnings.add(text) for text in ("Bees sting.", "Ask which bees."))
    with machine.task(user_id="ann") as task:
        task.input("Tell me of bees")
        task.context()
    machine.memories.delete(gone)
    machine.learnings.delete(deleted)
    machine.learnings.retire(retired)
    machine.profile.update(user_id="ann", name="Anne")

    page = visitor.get("/trace", id=task.id)

    for record in (kept, profile, retired):
        assert record.text in visitor.follow(page.link(f"/records/{record.id}?")).text
        assert record.text in page.text
    assert f"Memory #{gone.id} since deleted" in page.text
    assert f"Lesson #{deleted.id} since deleted" in page.text
    assert ("since retired" in page.text, "since superseded" in page.text) == (True, True)
    assert "wax" not in page.text


def test_a_conversation_that_was_handed_in_is_in_order(machine, visitor):
    first, second = (
        turn(works("step1"), says="step0"),
        turn(fails("step4", "no"), works("step6"), says="step3"),
    )
    first[-1]["content"], second[-3]["content"], second[-1]["content"] = "step2", "step5", "step7"

    [trace] = machine.remember([*first, *second], user_id="ann")

    assert order(visitor, trace.id) == numbered(8)
    for message in trace.messages:  # As storage format 1 has them.
        message.step = None
    said = [step.item.text if step.kind != "tool" else step.item.name for step in steps(trace)]
    assert said[:4] == numbered(4)
    assert said[-2:] == ["step6", "step7"]


def test_an_imported_runs_model_calls_lie_between_its_tool_calls():
    at = [datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=number) for number in range(6)]
    trace = Trace("t", "default", "support", origin="remembered", started_at=at[0], ended_at=at[5])
    trace.messages = [Message("1", "user", "Q", step=0), Message("2", "assistant", "A", step=1)]
    trace.model_calls = [ModelCall("m", started_at=at[number]) for number in (0, 1, 3, 4)]
    trace.tool_calls = [ToolCall("find", step=0, started_at=at[2])]

    assert [step.kind for step in steps(trace)] == [
        "user",
        "model",
        "model",
        "tool",
        "model",
        "model",
        "assistant",
    ]


def test_a_task_of_several_turns_is_in_order(machine, visitor):
    with machine.task(user_id="ann") as task:
        task.input("step0")
        task.tool("step1")
        task.input("step2")
        task.output("step3")
        task.input("step4")
        task.tool("step5")
        task.output("step6")

    assert order(visitor, task.id) == numbered(7)


def test_an_agents_turns_inside_one_task_are_in_order(machine, visitor):
    narrated = AIMessage("step4", tool_calls=tool_call("look", what="step5").tool_calls)
    model = ScriptedModel([tool_call("look", what="step1"), "step2", narrated, "step6"])
    agent = create_agent(model, [look], middleware=[machine.middleware()])
    with machine.task(user_id="ann") as task:
        for said in ("step0", "step3"):
            agent.invoke({"messages": [said]})

    assert order(visitor, task.id) == numbered(7)


def test_consent_given_to_a_paused_run_comes_before_the_call(machine, visitor):
    def propose(_):
        look.invoke({"what": "step1"})
        return {"messages": [AIMessage("step2")]}

    def ask(_):
        return {"messages": [HumanMessage(interrupt("May I?"))]}

    def act(_):
        look.invoke({"what": "step4"})
        return {"messages": [AIMessage("step5")]}

    builder = StateGraph(MessagesState).add_sequence([propose, ask, act]).add_edge(START, "propose")
    graph = machine.wrap(builder.compile(InMemorySaver()))
    for given_input in ({"messages": ["step0"]}, Command(resume="step3")):
        graph.invoke(given_input, {"configurable": {"user_id": "ann", "thread_id": "t"}})

    [trace] = machine.traces.list()
    assert order(visitor, trace.id) == numbered(6)


LONG = "SELECT " + ", ".join(f"column_{number}" for number in range(200))


@pytest.mark.parametrize(
    ("before", "after", "marked"),
    [
        ({"sql": f"{LONG} FROM order"}, {"sql": f"{LONG} FROM orders"}, "<del>order</del><ins>orders</ins>"),
        (
            {"a": LONG, "legs": [{"day": 5}]},
            {"a": LONG, "legs": [{"day": "5"}]},
            "<del>5</del><ins>&#34;5&#34;</ins>",
        ),
        ({"a": LONG}, {"a": LONG, "force": True}, '<b>force</b> <span class="text"><ins>true</ins>'),
        (f"{LONG} <b>", f"{LONG} <i>", "&lt;</span><del>b</del><ins>i</ins><span>&gt;"),
        ({"a": LONG}, {"a": LONG}, "The same input as the call that failed."),
    ],
    ids=["text", "type", "argument", "markup", "nothing"],
)
def test_what_a_retry_changed_is_marked(machine, visitor, before, after, marked):
    with machine.task(user_id="ann") as task:
        task.tool("query", before, error="refused")
        task.tool("other", {"x": 1})
        task.tool("query", after)
        task.tool("query", {"unrelated": 1})

    html = visitor.client.get(visitor.get("/traces").link("#failure")).text

    assert marked in html
    assert (html.count("<span>retry</span>"), html.count('id="failure"')) == (1, 1)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(*[st.text("ab ,\n", max_size=30)] * 2)
def test_a_marked_difference_holds_both_texts(before, after):
    pieces = [piece for _, found in differences(before, after) for piece in found] or [("span", before)]

    assert "".join(text for tag, text in pieces if tag != "ins") == before
    assert "".join(text for tag, text in pieces if tag != "del") == after


def test_why_a_proposed_fact_was_dropped_is_on_the_runs_and_the_users_page(make_machine, visit):
    learner = Learner(make_machine)
    learner.hear("I keep bees.", answer=memory("Keeps 40 hives", "I keep bees."))
    [trace] = learner.machine.traces.list()
    [dropped] = trace.dropped
    visitor = visit(learner.machine)

    for page in (visitor.get("/trace", id=trace.id), visitor.get("/user", id="ann")):
        assert ("Keeps 40 hives" in page.text, dropped.reason in page.text) == (True, True)
