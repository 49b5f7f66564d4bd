"""A run's true end, and what counts as a tool's failure."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    PIIDetectionError,
    PIIMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    after_model,
    before_agent,
    before_model,
    wrap_model_call,
)
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, interrupt

from lg_learning.testing import ScriptedModel, tool_call
from tests.attach.agents import ask, attached, find_order, ids, only_trace, said


@tool
def refund(order_id: str) -> str:
    """Refund an order."""
    return f"Refunded: {interrupt('Refund?')}"


@tool
def fail(how: str, runtime: ToolRuntime):
    """Fail."""
    flagged = ToolMessage("No such shop.", tool_call_id=runtime.tool_call_id, status="error")
    if how == "raise":
        raise ValueError("The shop is shut.")
    if how == "handled":
        raise ToolException("Try later.")
    return {
        "status": flagged,
        "command": Command(update={"messages": [flagged]}),
        "dict": {"error": "Bad date."},
        "text": "Error: no seats",
        "own": {"ok": False, "why": "Sold out."},
        "fine": {"error": None, "note": "Errors: 0"},
    }[how]


fail.handle_tool_error = True


def test_a_trace_holds_the_words_the_calls_and_their_cost(machine, adapter):
    replies = [tool_call("find_order", order_id="kx"), tool_call("find_order", order_id="KX"), "Shipped."]
    attached(adapter, machine, ScriptedModel(replies), [find_order]).invoke(ask("Where is kx?"), ids())

    trace = only_trace(machine, user_id="ann", thread_id="t1")
    assert (trace.status, trace.input, trace.output) == ("success", "Where is kx?", "Shipped.")
    assert said(trace) == [("user", "Where is kx?"), ("assistant", "Shipped.")]
    assert [(call.input, call.error, call.step) for call in trace.tool_calls] == [
        ({"order_id": "kx"}, "ids are upper case", 0),
        ({"order_id": "KX"}, None, 1),
    ]
    assert trace.tool_calls[1].output == {"status": "shipped"}
    assert [call.name for call in trace.model_calls] == ["scripted"] * 3
    assert all(call.input_tokens and call.output_tokens for call in trace.model_calls)
    assert all(call.seconds > 0 for call in (*trace.model_calls, *trace.tool_calls))


def test_every_kind_of_failure_is_recorded(machine, adapter):
    kinds = ["status", "command", "dict", "text", "handled", "fine"]
    replies = [tool_call("fail", how=how) for how in kinds]
    replies += [tool_call("fail", how=3), tool_call("nothing"), tool_call("fail", how="raise")]
    with pytest.raises(ValueError, match="shut"):
        attached(adapter, machine, ScriptedModel(replies), [fail]).invoke(ask("Go"), ids())

    trace = only_trace(machine)
    assert (trace.status, trace.error) == ("error", "ValueError: The shop is shut.")
    errors = [call.error for call in trace.tool_calls]
    assert errors[:6] == [
        "No such shop.",
        "No such shop.",
        "Bad date.",
        "Error: no seats",
        "Try later.",
        None,
    ]
    assert errors[6] == "ValidationError: how: Input should be a valid string"
    assert errors[7].startswith("Error: nothing is not a valid tool")
    assert errors[8:] == ["ValueError: The shop is shut."]


@pytest.mark.parametrize(
    ("result", "error"),
    [
        ({"status": "error", "error_message": "No such city."}, "No such city."),
        ({"status": "ERROR", "reason": "No such city."}, "No such city."),
        ({"status": "error"}, '{"status": "error"}'),
        ({"status": "failed", "payment": 7}, None),
        ({"status": {"code": 200}}, None),
    ],
)
def test_a_result_with_an_error_status_is_a_failure(machine, result, error):
    look_up = tool("look_up", description="Look up.")(lambda: result)
    attached("middleware", machine, ScriptedModel([tool_call("look_up"), "Done."]), [look_up]).invoke(
        ask("Go"), ids()
    )
    assert only_trace(machine).tool_calls[0].error == error


def test_arguments_that_are_not_json_are_a_failure(machine, adapter):
    broken = AIMessage(
        "", invalid_tool_calls=[{"name": "find_order", "args": "{oops", "id": "1", "error": None}]
    )
    attached(adapter, machine, ScriptedModel([broken, "Sorry."]), [find_order]).invoke(ask("Go"), ids())
    [call] = only_trace(machine).failures
    assert (call.name, call.input) == ("find_order", "{oops")


def test_the_app_decides_what_a_failure_is(make_machine):
    def rule(name, result):
        if result == "Error: no seats":
            return False
        return result["why"] if result.get("ok") is False else None

    machine = make_machine(is_failure=rule, strict=True)
    model = ScriptedModel([*(tool_call("fail", how=how) for how in ("own", "text", "dict")), "Done."])
    attached("middleware", machine, model, [fail]).invoke(ask("Go"), ids())
    assert [call.error for call in only_trace(machine).tool_calls] == ["Sold out.", None, "Bad date."]


def test_repeated_call_ids_are_separate_calls(machine, adapter):
    def answer(request):
        calls = [{"name": "find_order", "args": {"order_id": each}, "id": "same"} for each in ("a", "B")]
        return "Done." if request.last.type == "tool" else AIMessage("", tool_calls=calls)

    attached(adapter, machine, ScriptedModel(answer), [find_order]).invoke(ask("Go"), ids())
    calls = sorted(
        (call.input["order_id"], bool(call.error), call.step) for call in only_trace(machine).tool_calls
    )
    assert calls == [("B", False, 0), ("a", True, 0)]


def test_the_recursion_limit_leaves_a_failed_trace(machine, adapter):
    model = ScriptedModel(lambda _: tool_call("find_order", order_id="KX"))
    with pytest.raises(GraphRecursionError):
        attached(adapter, machine, model, [find_order]).invoke(ask("Go"), {**ids(), "recursion_limit": 5})
    trace = only_trace(machine)
    assert (trace.status, trace.failures) == ("error", [])
    assert trace.error.startswith("GraphRecursionError")


def test_a_models_error_is_recorded(machine, adapter):
    with pytest.raises(TimeoutError):
        attached(adapter, machine, ScriptedModel(TimeoutError("Slow."))).invoke(ask("Hi"), ids())
    trace = only_trace(machine)
    assert (trace.status, trace.model_calls[0].error) == ("error", "TimeoutError: Slow.")
    assert said(trace) == [("user", "Hi")]


@pytest.mark.parametrize("where", ["tool", "model"])
async def test_a_cancelled_run_leaves_a_cancelled_trace(machine, adapter, where):
    waiting = asyncio.Event()

    async def hang(*_, **__):
        waiting.set()
        await asyncio.Event().wait()

    @tool
    async def wait() -> str:
        """Wait."""
        return await hang()

    hanging = type("Hanging", (ScriptedModel,), {"_agenerate": hang})
    model = ScriptedModel(tool_call("wait")) if where == "tool" else hanging()
    run = asyncio.create_task(
        attached(adapter, machine, model, [wait], asynchronous=True).ainvoke(ask("Go"), ids())
    )
    await waiting.wait()
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    trace = only_trace(machine)
    assert (trace.status, trace.error, trace.failures) == ("cancelled", None, [])
    assert [call.skipped for call in trace.tool_calls] == (["cancelled"] if where == "tool" else [])


def test_leaving_a_stream_cancels_the_run(machine, adapter):
    model = ScriptedModel([tool_call("find_order", order_id="KX"), "Done."])
    for chunk in attached(adapter, machine, model, [find_order]).stream(
        ask("Go"), ids(), stream_mode="updates"
    ):
        if "model" in chunk:
            break
    assert only_trace(machine).status == "cancelled"


def test_a_run_resumed_by_another_machine_is_one_trace_and_one_extraction(make_machine, adapter, tmp_path):
    learner = ScriptedModel({})

    def half(given, replies):
        with (
            make_machine(model=learner, strict=True) as machine,
            SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver,
        ):
            attached(adapter, machine, ScriptedModel(replies), [refund], checkpointer=saver).invoke(
                given, ids()
            )
            machine.flush()
            return only_trace(machine), list(machine.learnings.list())

    paused, _ = half(ask("I am a nurse in Ghent. Refund KX."), [tool_call("refund", order_id="KX")])
    assert (paused.status, paused.tool_calls[0].skipped, learner.requests) == (
        "interrupted",
        "interrupted",
        [],
    )

    trace, lessons = half(Command(resume="yes"), ["Refunded."])
    assert (trace.id, trace.status, lessons) == (paused.id, "success", [])
    assert said(trace) == [("user", "I am a nurse in Ghent. Refund KX."), ("assistant", "Refunded.")]
    assert [(call.output, call.error, call.skipped) for call in trace.tool_calls] == [
        ("Refunded: yes", None, None)
    ]
    assert (len(trace.model_calls), len(learner.requests)) == (2, 1)


@pytest.mark.parametrize("option", ["interrupt_before", "interrupt_after"])
def test_a_static_interrupt_pauses_the_trace(machine, adapter, option):
    model = ScriptedModel([tool_call("find_order", order_id="KX"), "Done."])
    agent = attached(
        adapter, machine, model, [find_order], checkpointer=InMemorySaver(), **{option: ["tools"]}
    )
    agent.invoke(ask("Go"), ids())
    assert only_trace(machine).status == "interrupted"
    agent.invoke(None, ids())
    trace = only_trace(machine)
    assert (trace.status, [call.output for call in trace.tool_calls]) == ("success", [{"status": "shipped"}])


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(
    ("decision", "skipped", "order"),
    [
        ({"type": "reject", "message": "Error: not that one."}, "rejected", "kx"),
        ({"type": "edit", "edited_action": {"name": "find_order", "args": {"order_id": "AB"}}}, None, "AB"),
    ],
)
def test_a_persons_decision_is_no_failure(machine, mode, decision, skipped, order):
    review = HumanInTheLoopMiddleware({"find_order": True}, interrupt_mode=mode)
    model = ScriptedModel([tool_call("find_order", order_id="kx"), "Very well."])
    agent = create_agent(
        model, [find_order], middleware=[review, machine.middleware()], checkpointer=InMemorySaver()
    )
    agent.invoke(ask("Go"), ids())
    agent.invoke(Command(resume={"decisions": [decision]} if mode == "batched" else decision), ids())
    [call] = only_trace(machine).tool_calls
    assert (call.error, call.skipped, call.input) == (None, skipped, {"order_id": order})


def test_a_resumed_run_that_ends_in_its_tool_is_closed(machine, make_machine):
    direct = refund.model_copy(update={"return_direct": True})
    other = make_machine(project="other")
    other.middleware()
    model = ScriptedModel(tool_call("refund", order_id="KX"))
    agent = attached("middleware", machine, model, [direct], checkpointer=InMemorySaver())
    agent.invoke(ask("Go"), ids())
    agent.invoke(Command(resume="yes"), ids())
    trace = only_trace(machine)
    assert (trace.status, trace.output, list(other.traces.list())) == ("success", "Refunded: yes", [])


def test_a_direct_tool_or_a_jump_is_an_end_and_not_a_pause(machine):
    @after_model(can_jump_to=["end"])
    def stop(state, runtime):
        return {"jump_to": "end"}

    direct = find_order.model_copy(update={"return_direct": True})
    for thread, (tools, more) in enumerate([([direct], []), ([find_order], [stop])]):
        model = ScriptedModel(tool_call("find_order", order_id="KX"))
        agent = create_agent(
            model, tools, middleware=[machine.middleware(), *more], checkpointer=InMemorySaver()
        )
        agent.invoke(ask("Go"), ids(thread=thread))
    assert [(trace.status, len(trace.tool_calls)) for trace in machine.traces.list()] == [
        ("success", 0),
        ("success", 1),
    ]


@before_agent(can_jump_to=["end"])
def refuse_at_once(state, runtime):
    return {"jump_to": "end", "messages": [AIMessage("No.")]}


@before_model(can_jump_to=["end"])
def refuse_before_the_model(state, runtime):
    return {"jump_to": "end", "messages": [AIMessage("No.")]}


@wrap_model_call
def answer_in_its_place(request, handler):
    return AIMessage("No.")


@pytest.mark.parametrize("guard", [refuse_at_once, refuse_before_the_model, answer_in_its_place])
def test_a_run_that_a_guard_ends_is_recorded_and_its_words_are_not_recalled(machine, make_machine, guard):
    other = make_machine(project="other")
    other.middleware()
    create_agent(ScriptedModel(), middleware=[guard]).invoke(ask("Not attached"), ids())
    agent = create_agent(ScriptedModel(), middleware=[guard, machine.middleware(tools=False)])
    assert list(agent.invoke(ask("I pick locks"), ids())) == ["messages"]
    agent.invoke(ask("A surprise"), ids(learning_read_only=True))

    trace = only_trace(machine)
    assert (trace.user_id, trace.status, trace.input, trace.output) == (
        "ann",
        "success",
        "I pick locks",
        "No.",
    )
    assert not machine.search("pick locks", user_id="ann") and not other.traces.list()


async def test_text_that_a_guard_blocks_by_raising_is_not_stored(machine):
    guard = PIIMiddleware("email", strategy="block")
    agent = create_agent(ScriptedModel(), middleware=[machine.middleware(), guard])
    with pytest.raises(PIIDetectionError):
        await agent.ainvoke(ask("Write to edda@example.com"), context={"user_id": "ann"})
    trace = only_trace(machine, user_id="ann")
    assert (trace.status, trace.input, trace.messages) == ("error", None, [])


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_hand_off_is_no_failure(machine, wrapped):
    @tool
    def transfer() -> Command:
        """Hand off."""
        return Command(goto="billing", graph=Command.PARENT)

    front = attached("middleware", machine, ScriptedModel(tool_call("transfer")), [transfer], name="front")
    builder = StateGraph(MessagesState).add_node("front", front).add_edge(START, "front")
    graph = builder.add_node("billing", lambda state: {"messages": [AIMessage("Billing here.")]}).compile()
    (machine.wrap(graph) if wrapped else graph).invoke(ask("My bill"), ids())
    trace = only_trace(machine)
    assert (trace.status, trace.agents) == ("success", ["front"])
    assert [(call.name, call.error, call.skipped) for call in trace.tool_calls] == [("transfer", None, None)]


def test_summarising_in_the_middle_of_a_run_loses_nothing(machine):
    summariser = SummarizationMiddleware(
        ScriptedModel("A summary."), trigger=("messages", 5), keep=("messages", 2)
    )
    model = ScriptedModel(
        [*(tool_call("find_order", order_id=f"K{number}") for number in range(5)), "Booked."]
    )
    agent = create_agent(model, [find_order], middleware=[summariser, machine.middleware()])
    assert "A summary." in agent.invoke(ask("My budget is 90."), ids())["messages"][0].text
    trace = only_trace(machine)
    assert said(trace) == [("user", "My budget is 90."), ("assistant", "Booked.")]
    assert (len(trace.tool_calls), trace.input) == (5, "My budget is 90.")


def test_what_another_middleware_redacts_stays_redacted(machine):
    agent = create_agent(ScriptedModel(), middleware=[machine.middleware(), PIIMiddleware("email")])
    agent.invoke(ask("Write to edda@example.com"), ids())
    trace = only_trace(machine)
    assert trace.input == trace.messages[0].text == "Write to [REDACTED_EMAIL]"


def test_each_attempt_of_a_retried_tool_is_a_call(machine):
    attempts = iter([TimeoutError("Slow."), None])

    @tool
    def track() -> str:
        """Track."""
        if error := next(attempts):
            raise error
        return "Here."

    middleware = [ToolRetryMiddleware(initial_delay=0, jitter=False), machine.middleware()]
    create_agent(ScriptedModel([tool_call("track"), "Here."]), [track], middleware=middleware).invoke(
        ask("Go"), ids()
    )
    assert [call.error for call in only_trace(machine).tool_calls] == ["TimeoutError: Slow.", None]


def test_a_chat_that_pauses_for_each_message_is_recorded_and_closed(machine):
    model = ScriptedModel(lambda request: f"Answer {len(request.messages)}")
    builder = (
        StateGraph(MessagesState).add_edge(START, "bot").add_edge("bot", "person").add_edge("person", "bot")
    )
    builder.add_node("bot", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("person", lambda state: {"messages": [HumanMessage(interrupt("?"))]})
    chat = machine.wrap(builder.compile(checkpointer=InMemorySaver()))
    chat.invoke(ask("Turn 0"), ids())
    for turn in range(1, 7):
        chat.invoke(Command(resume=f"Turn {turn}"), ids())

    traces = list(reversed(machine.traces.list()))
    assert [trace.status for trace in traces] == ["success", "interrupted"]
    spoken = [text for trace in traces for _, text in said(trace)]
    assert spoken == [text for turn in range(7) for text in (f"Turn {turn}", f"Answer {2 * turn + 1}")]
