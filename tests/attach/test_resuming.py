"""A paused run and its resumption are one trace, wherever it paused and however it is resumed."""

from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from lg_learning.testing import ScriptedModel, tool_call
from tests.attach.agents import ask, attached, find_order, hand_written, ids, only_trace, said

THREAD_ONLY = {"configurable": {"thread_id": "t1"}}


@tool
def refund(order_id: str) -> str:
    """Refund an order."""
    return f"Refunded: {interrupt('Refund?')}"


def refunding(adapter, machine, tools=(refund,)):
    model = ScriptedModel([tool_call("refund", order_id="KX"), "Refunded."])
    return attached(adapter, machine, model, list(tools), checkpointer=InMemorySaver()), model


def test_a_run_resumed_by_its_thread_alone_stays_its_users(machine, adapter):
    machine.profile.add(name="Ann Vos", user_id="ann")
    agent, model = refunding(adapter, machine)
    agent.invoke(ask("Refund KX"), ids())
    agent.invoke(Command(resume="yes"), THREAD_ONLY)
    trace = only_trace(machine)
    assert (trace.user_id, trace.status, len(trace.tool_calls)) == ("ann", "success", 1)
    assert said(trace) == [("user", "Refund KX"), ("assistant", "Refunded.")]
    assert "Ann Vos" in model.requests[1].text


def test_a_run_that_ends_in_its_tool_is_resumed_by_its_thread_alone(machine):
    agent, _ = refunding("middleware", machine, [refund.model_copy(update={"return_direct": True})])
    agent.invoke(ask("Refund KX"), ids())
    agent.invoke(Command(resume="yes"), THREAD_ONLY)
    assert (only_trace(machine).user_id, only_trace(machine).status) == ("ann", "success")


async def test_an_approval_needs_only_the_thread(machine):
    model = ScriptedModel([tool_call("find_order", order_id="KX"), "Shipped."])
    middleware = [HumanInTheLoopMiddleware({"find_order": True}), machine.middleware()]
    agent = create_agent(model, [find_order], middleware=middleware, checkpointer=InMemorySaver())
    await agent.ainvoke(ask("Go"), THREAD_ONLY, context={"user_id": "ann"})
    await agent.ainvoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD_ONLY)
    assert (only_trace(machine).user_id, only_trace(machine).status) == ("ann", "success")


def test_a_graph_without_messages_is_resumed_by_its_thread_alone(machine):
    class State(TypedDict):
        question: str
        answer: str

    builder = StateGraph(State).add_node("a", lambda state: {"answer": interrupt("?")}).add_edge(START, "a")
    graph = machine.wrap(builder.compile(checkpointer=InMemorySaver()))
    graph.invoke({"question": "Why?"}, ids())
    graph.invoke(Command(resume="Because."), THREAD_ONLY)
    assert (only_trace(machine).user_id, only_trace(machine).status) == ("ann", "success")


@pytest.mark.parametrize("recorded", [True, False])
def test_another_users_pause_under_the_same_thread_id_is_left_alone(machine, adapter, recorded):
    machine.profile.add(name="Ann Vos", user_id="ann")
    (bos, model), (anns, _) = refunding(adapter, machine), refunding(adapter, machine)
    bos.invoke(ask("Refund KX"), ids("bo", learning_read_only=not recorded))
    anns.invoke(ask("Refund KX"), ids("ann"))
    bos.invoke(Command(resume="yes"), THREAD_ONLY)
    assert {trace.user_id: trace.status for trace in machine.traces.list()} == {
        "ann": "interrupted",
        "bo" if recorded else None: "success",
    }
    assert "Ann Vos" not in model.requests[1].text


@pytest.mark.parametrize("pause", [{"interrupt_before": ["answer"]}, {"interrupt_after": ["answer"]}])
@pytest.mark.parametrize("asynchronous", [False, True])
async def test_the_nodes_see_a_static_interrupt_anywhere(machine, pause, asynchronous):
    model = ScriptedModel("Hello.")
    nodes = [
        ("recall", machine.recall_node),
        ("answer", lambda state: {"messages": [model.invoke(machine.inject(state["messages"]))]}),
        ("send", lambda state: {}),
    ]
    builder = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "recall")
    graph = builder.compile(checkpointer=InMemorySaver())
    for given, options, status in [(ask("Hi"), pause, "interrupted"), (None, {}, "success")]:
        await graph.ainvoke(given, ids(), **options) if asynchronous else graph.invoke(
            given, ids(), **options
        )
        assert only_trace(machine).status == status
    assert said(only_trace(machine)) == [("user", "Hi"), ("assistant", "Hello.")]


def test_a_static_interrupt_with_nothing_left_to_run_is_an_end(machine, adapter):
    last = "extract_node" if adapter == "nodes" else "model"
    agent = attached(adapter, machine, ScriptedModel(), checkpointer=InMemorySaver(), interrupt_after=[last])
    agent.invoke(ask("Hi"), ids())
    assert (agent.get_state(ids()).next, only_trace(machine).status) == ((), "success")


def test_a_pause_before_the_first_node_is_one_trace(machine):
    agent = attached(
        "middleware", machine, ScriptedModel(), checkpointer=InMemorySaver(), interrupt_before=["model"]
    )
    agent.invoke(ask("Hi"), ids())
    assert only_trace(machine).status == "interrupted"
    agent.invoke(None, ids())
    assert said(only_trace(machine)) == [("user", "Hi"), ("assistant", "OK")]


def test_a_run_that_is_routed_around_the_nodes_is_not_recorded(machine):
    builder = StateGraph(MessagesState).add_node("ask", lambda state: interrupt("Remember?") and {})
    builder.add_node(machine.extract_node).add_edge(START, "ask").add_conditional_edges(
        "ask", lambda state: END
    )
    graph = builder.compile(checkpointer=InMemorySaver())
    graph.invoke(ask("A surprise"), ids())
    graph.invoke(Command(resume="no"), ids())
    assert not machine.traces.list()


def test_a_subgraph_wrapped_as_another_agent_continues_its_own_trace(machine):
    model = ScriptedModel([tool_call("refund", order_id="KX"), "Refunded."])
    inner = machine.wrap(hand_written(model, [refund], inject=machine.inject), agent="billing")
    builder = StateGraph(MessagesState).add_node("a", inner).add_edge(START, "a")
    graph = machine.wrap(builder.compile(checkpointer=InMemorySaver()))
    graph.invoke(ask("Refund KX"), ids())
    graph.invoke(Command(resume="yes"), ids())
    assert sorted((trace.agent, trace.status) for trace in machine.traces.list()) == [
        ("billing", "success"),
        ("default", "success"),
    ]
