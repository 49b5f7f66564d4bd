import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from io import StringIO

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from lg_learning import Case, InvalidInputError, track_tool
from lg_learning.testing import ScriptedModel, tool_call
from tests.support.internals import statistics

LESSON = "Write order ids in upper case."
CASES = [Case(f"ab-{number}", expected="Shipped.") for number in range(8)]


def find_order(order_id: str) -> str:
    """Look an order up."""
    return "Shipped." if order_id.isupper() else "Error: no such order"


def follow_lessons(request):
    if request.last.type == "tool":
        return request.last.text
    [order] = [word for word in request.text.split() if word.startswith("ab-")]  # The thread is new.
    return tool_call("find_order", order_id=order.upper() if LESSON in request.text else order)


def graph_with_inject(machine):
    model = ScriptedModel(follow_lessons).bind_tools([find_order])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": model.invoke(machine.inject(state["messages"]))})
    graph.add_node("tools", ToolNode([find_order]))
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    return graph.compile(checkpointer=InMemorySaver())


def with_middleware(machine):
    model = ScriptedModel(follow_lessons)
    return create_agent(model, [find_order], middleware=[machine.middleware()], checkpointer=InMemorySaver())


def function_around_a_graph(machine):
    agent = with_middleware(machine)
    return lambda order: agent.invoke({"messages": order})


def function_with_a_task(machine):
    def agent(order):
        with machine.task(user_id="ann", thread_id="always the same") as task:
            task.input(order)
            call = ScriptedModel(follow_lessons).invoke(f"{task.context().text} {order}").tool_calls[0]
            task.output(answer := track_tool(find_order)(**call["args"]))
        machine.remember([("user", order)], user_id="ann")
        return answer

    return agent


def async_function(machine):
    agent = with_middleware(machine)

    async def ask(order, config):
        return await agent.ainvoke({"messages": order}, config)

    return ask


def is_right(case, output):
    return (output if isinstance(output, str) else output["messages"][-1].text) == case.expected


def stored(machine):
    machine.flush()
    machine.export(export := StringIO())
    return export.getvalue().splitlines()[1:-1]


@pytest.mark.parametrize("how", ["one at a time", "threads", "async"])
@pytest.mark.parametrize(
    "attach",
    [
        with_middleware,
        graph_with_inject,
        lambda machine: machine.wrap(graph_with_inject(machine)),
        function_around_a_graph,
        function_with_a_task,
        async_function,
    ],
)
def test_it_measures_a_lesson_and_stores_nothing(make_machine, attach, how):
    machine = make_machine(holdout=0.9)
    machine.learnings.add(LESSON, tool="find_order")
    agent, before = attach(machine), stored(machine)
    options = {"score": is_right, "user_id": "ann", "max_concurrency": 1 if how == "one at a time" else 4}
    if how == "async":
        result = asyncio.run(machine.aevaluate(agent, CASES, **options))
    else:
        result = machine.evaluate(agent, CASES, **options)
    assert [run.error for run in result.runs] == [None] * 16
    assert (result.score.without_learning, result.score.with_learning, result.score.cases) == (0, 1, 8)
    assert (result.failed_calls.estimate, result.better, result.worse) == (-1, True, False)
    assert 0 < result.tokens.low < result.tokens.estimate
    assert stored(machine) == before


def test_the_agent_learns_again_afterwards(machine):
    agent = with_middleware(machine)
    machine.evaluate(agent, CASES[:1])
    agent.invoke({"messages": "ab-1"}, {"configurable": {"user_id": "ann", "thread_id": "t"}})
    assert machine.traces.count() == 1


def test_a_harmful_lesson_fails_a_ci_job_with_the_table(machine, capsys):
    machine.learnings.add(LESSON, tool="find_order")
    result = machine.evaluate(with_middleware(machine), CASES, score=lambda *run: not is_right(*run))
    assert (result.worse, result.better) == (True, False)  # Though fewer calls failed.
    assert str(result).startswith("Worse with what was learned, over 8 cases.")
    assert str(result.score) in str(result) and str(result.score) in result._repr_html_()
    assert "16/16" in capsys.readouterr().err


def test_each_case_gets_only_what_its_user_and_tenant_have(machine):
    machine.memories.add("Keeps bees", user_id="ann", tenant_id="acme")

    def agent(question):
        with machine.task() as task:
            task.input(question)
            return task.context().text

    cases = ["Bees?", Case("Bees?", user_id="bob"), Case("Bees?", tenant_id="globex")]
    result = machine.evaluate(agent, cases, user_id="ann", tenant_id="acme", repeats=2)
    assert [(run.case, run.learned) for run in result.runs if "Keeps bees" in run.output] == [(0, True)] * 2
    assert (result.score, result.tokens, result.better, result.worse) == (None, None, False, False)


def test_without_learning_no_search_finds_anything_and_no_tool_saves(machine):
    machine.learnings.add(LESSON, tool="find_order")
    before, tools = stored(machine), {tool.name: tool for tool in machine.tools()}

    def agent(query):
        tools["save_learning"].invoke({"learning": "Always greet first."}, {"configurable": {"user_id": "b"}})
        found = (machine.as_retriever().invoke(query), tools["search_learnings"].invoke({"query": query}))
        return [LESSON in str(each) for each in (*found, machine.recall(query).text)]

    result = machine.evaluate(agent, ["order ids"])
    assert {run.learned: run.output for run in result.runs} == {True: [True] * 3, False: [False] * 3}
    assert stored(machine) == before


@pytest.mark.parametrize("source", ["task", "machine", "evaluator"])
def test_by_default_a_run_is_scored_as_in_production(make_machine, source):
    machine = make_machine(evaluators=[lambda trace: 0.75 if trace.lessons_shown else 0.25])
    machine.learnings.add(LESSON, tool="find_order")

    def agent(_):
        with machine.task() as task:
            score = float(bool(task.get_learnings()["active"]))
        if source == "task":
            task.reward(score)
        elif source == "machine":
            machine.reward(score, trace_id=task.id)

    assert machine.evaluate(agent, range(3)).score.estimate == (0.5 if source == "evaluator" else 1)


def test_a_crash_scores_zero_and_a_broken_set_up_raises(machine):
    result = machine.evaluate(lambda number: 1 / number, [0, 1], score=lambda _, output: output)
    assert [(run.score, bool(run.error)) for run in result.runs] == [(0, True)] * 2 + [(1, False)] * 2
    assert "raised in 2 of 4 runs" in str(result)
    with pytest.raises(ZeroDivisionError):
        machine.evaluate(lambda number: 1 / number, [0])


@pytest.mark.parametrize(
    "bad",
    [
        {"cases": []},
        {"cases": "one"},
        {"cases": [Case("a", user_id=1.5)]},
        {"agent": "support"},
        {"score": 1},
        {"score": lambda *_: 7},
        {"repeats": 0},
        {"max_concurrency": 0},
    ],
)
def test_bad_arguments_are_refused(machine, bad):
    with pytest.raises(InvalidInputError):
        machine.evaluate(**{"agent": lambda text: text, "cases": ["a"], **bad})


@pytest.mark.parametrize("cases", [3, 10, 50])
@pytest.mark.parametrize(("without", "learned"), [(0.5, 0.5), (0.6, 0.8), (0.95, 0.9)])
def test_the_interval_holds_the_true_difference(cases, without, learned):
    draw, held = random.Random(cases), 0
    for _ in range(400):
        differences = [(draw.random() < learned) - (draw.random() < without) for _ in range(cases)]
        found = statistics.mean_difference(differences)
        held += found.low <= learned - without <= found.high
    assert held >= 0.93 * 400


def test_the_t_quantile_matches_its_table():
    assert [*map(statistics.t_quantile, (2, 5, 30))] == pytest.approx([4.303, 2.571, 2.042], rel=0.01)


@pytest.mark.parametrize("passes_config", [False, True])
def test_an_agent_that_runs_in_a_thread_without_the_context_is_refused(machine, passes_config):
    machine.learnings.add(LESSON)
    agent = create_agent(ScriptedModel(follow_lessons), [find_order], middleware=[machine.middleware()])

    def without_context(order, config):
        return pool.submit(agent.invoke, {"messages": order}, config if passes_config else None).result()

    def with_context(order):
        return pool.submit(copy_context().run, agent.invoke, {"messages": order}).result()

    with ThreadPoolExecutor(1) as pool:
        assert machine.evaluate(with_context, CASES).better
        with pytest.raises(InvalidInputError, match="copy_context"):
            machine.evaluate(without_context, CASES)
    assert machine.traces.count() == (0 if passes_config else 1)


def test_recall_in_another_thread_is_reported_where_it_may_be_live_traffic(machine, caplog):
    def agent(order):
        machine.recall(order)
        return pool.submit(machine.recall, order).result().text

    machine.evaluate(lambda order: machine.recall(order).text, CASES)
    assert "copy_context" not in caplog.text
    with ThreadPoolExecutor(1) as pool:
        machine.evaluate(agent, CASES)
    assert "copy_context" in caplog.text
