"""What recording, commit and recall add to a one-tool agent run, as a ratio to the bare run.

    python benchmarks/overhead.py
    python benchmarks/overhead.py --workloads rows text tools strangers --adapters middleware --modes sync
    python benchmarks/overhead.py --turns 20 2000

The model is scripted and instant, and the embedder is memoised, so all of the difference is this package's.
Arms take turns in short blocks. The worker runs throughout, and the bare arm runs with it idle and with no
observer, as in a process that has no machine. The adapter "idle" is what LangChain itself charges for a
middleware of our shape that does nothing: one wrap hook, our two tools and a callback handler.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import product
from time import perf_counter, process_time

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langchain_core.tracers import context as tracer_context
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from lg_learning import LearningMachine
from lg_learning.testing import HashEmbeddings, ScriptedModel, tool_call

PROMPT = "You are the support agent of a shop. Look an order up before you answer about it."
THINGS = [
    "kettle",
    "lamp",
    "tent",
    "boots",
    "printer",
    "scarf",
    "blender",
    "atlas",
    "drill",
    "pillow",
    "camera",
    "teapot",
]
WISHES = ["return", "exchange", "track", "cancel", "insure", "gift-wrap", "repair", "reorder"]
BLOCK = 25


class MemoisedEmbeddings(HashEmbeddings):
    embed_query = cache(HashEmbeddings.embed_query)


class IdleMiddleware(AgentMiddleware):
    def __init__(self, tools):
        self.tools = tools

    def wrap_model_call(self, request, handler):
        return handler(request)

    async def awrap_model_call(self, request, handler):
        return await handler(request)


class IdleHandler(BaseCallbackHandler):
    run_inline = True

    def on_chat_model_start(self, *args, **details):
        pass


@tool
def find_order(order_id: str) -> str:
    """Look an order up by its id."""
    return f"Order {order_id} was shipped on Monday."


def returning(result):
    return find_order.model_copy(update={"func": lambda order_id: result})


def other_tools(count):
    return [find_order.model_copy(update={"name": f"find_item_{number}"}) for number in range(count)]


ROWS = [
    {"id": f"KX-{number}", "item": THINGS[number % 12], "price": number * 1.5, "note": f"Door {number}."}
    for number in range(250)
]
WORKLOADS = {
    "plain": [find_order],
    "rows": [returning(ROWS)],
    "text": [returning(" ".join(f"Parcel {number} left the depot on Monday." for number in range(800)))],
    "tools": [find_order, *other_tools(49)],
    "strangers": [find_order],  # Each run is a new user's first.
}


def answer(request):
    if request.last.type == "tool":
        return AIMessage("Your order was shipped on Monday.")
    return tool_call("find_order", order_id="KX-410")


def hand_written(inject, tools=(find_order,)):
    model = ScriptedModel(answer).bind_tools(tools)

    class Call:
        """The node, sync and async."""

        def plain(self, state):
            return {"messages": [model.invoke(inject([("system", PROMPT), *state["messages"]]))]}

        async def awaited(self, state):
            return {"messages": [await model.ainvoke(inject([("system", PROMPT), *state["messages"]]))]}

    def graph(node):
        builder = StateGraph(MessagesState).add_node("model", node).add_node("tools", ToolNode(tools))
        builder.add_edge(START, "model").add_edge("tools", "model")
        return builder.add_conditional_edges("model", tools_condition).compile()

    return {"sync": graph(Call().plain), "async": graph(Call().awaited)}


def prebuilt(middleware, tools=(find_order,), **options):
    agent = create_agent(ScriptedModel(answer), tools, system_prompt=PROMPT, middleware=middleware, **options)
    return {"sync": agent, "async": agent}


def question(rng):
    wish, thing, order = rng.choice(WISHES), rng.choice(THINGS), rng.randrange(400, 420)
    return f"I would like to {wish} the {thing} from order KX-{order}."


def fill(machine, users, rng):
    for number in range(5):
        machine.learnings.add(f"Order ids of series {number} are written in upper case.", tool="find_order")
    for wish in WISHES:
        for thing in THINGS[:3]:
            machine.learnings.add(f"Before you {wish} a {thing}, confirm the delivery address.")
    for user in range(users):
        machine.profile.add(name=f"Customer {user}", user_id=user)
        for thing in rng.sample(THINGS, 10):
            machine.memories.add(f"Bought a {thing} last year.", user_id=user)
        turns = [pair for _ in range(20) for pair in (("user", question(rng)), ("assistant", "It is done."))]
        machine.remember(turns, user_id=user, thread_id="earlier")
    machine.flush()


@contextmanager
def without_observer():
    hooks = tracer_context._configure_hooks
    kept = list(hooks)
    hooks[:] = [hook for hook in kept if not hook[0].name.startswith("lg_learning")]
    try:
        yield
    finally:
        hooks[:] = kept


def time_block(runnable, mode, calls, loop):
    async def awaited():
        times = []
        for call in calls:
            start = perf_counter()
            await runnable.ainvoke(*call)
            times.append(perf_counter() - start)
        return times

    if mode == "async":
        return loop.run_until_complete(awaited())
    times = []
    for call in calls:
        start = perf_counter()
        runnable.invoke(*call)
        times.append(perf_counter() - start)
    return times


def measure(machine, workload, adapter, mode, options, rng, loop):
    tools = WORKLOADS[workload]
    if adapter in ("middleware", "idle"):
        middleware = IdleMiddleware(machine.tools()) if adapter == "idle" else machine.middleware()
        bare, attached = prebuilt([], tools)[mode], prebuilt([middleware], tools)[mode]
    else:
        bare, attached = hand_written(list, tools)[mode], hand_written(machine.inject, tools)[mode]
    if adapter == "wrap":
        attached = machine.wrap(attached)

    def calls(attach):
        made = []
        for _ in range(BLOCK):
            user = rng.getrandbits(48) if workload == "strangers" else rng.randrange(options.users)
            ids = {"user_id": user, "thread_id": rng.getrandbits(48)}
            config = {"configurable": ids}
            if attach and adapter == "callback":
                config["callbacks"] = [machine.callback(**ids)]
            if attach and adapter == "idle":
                config["callbacks"] = [IdleHandler()]
            made.append(({"messages": [{"role": "user", "content": question(rng)}]}, config))
        return made

    bare_times, times, cpu, drained = [], [], [], []
    for block in range(-2, options.runs // BLOCK):  # Two blocks to warm up.
        start = process_time()
        with without_observer():
            plain = time_block(bare, mode, calls(attach=False), loop)
        middle = process_time()
        with without_observer() if adapter == "idle" else nullcontext():
            recorded = time_block(attached, mode, calls(attach=True), loop)
        cpu_ratio = (process_time() - middle) / (middle - start)
        machine.flush()
        if block >= 0:
            cpu.append(cpu_ratio)
            drained.append((process_time() - middle) / (middle - start))
            bare_times += plain
            times += recorded
    if adapter != "idle":
        newest = machine.traces.list(limit=1)[0]
        assert newest.lessons_shown and len(newest.tool_calls) == 1 and len(newest.messages) == 2, newest
    return bare_times, times, statistics.median(cpu), statistics.median(drained)


def measure_thread(machine, turns, checkpointed, runs, rng):
    """The median CPU seconds of a bare and an attached run, in a thread that already has this many turns."""
    history = [
        message
        for turn in range(turns)
        for message in (HumanMessage(f"{question(rng)} It is request {turn}."), AIMessage(f"{turn} is done."))
    ]
    config = {"configurable": {"user_id": 0, "thread_id": "long"}}
    machine.remember(history, **config["configurable"])

    def conversation(middleware):
        agent = prebuilt(middleware, checkpointer=InMemorySaver() if checkpointed else None)["sync"]
        messages, asked = history, (yield)
        if checkpointed:
            agent.update_state(config, {"messages": history})
        while True:
            given = {"messages": [*([] if checkpointed else messages), HumanMessage(asked)]}
            start = process_time()
            messages = agent.invoke(given, config)["messages"]
            asked = yield process_time() - start

    bare, attached, times = conversation([]), conversation([machine.middleware()]), []
    next(bare), next(attached)
    for _ in range(2 + runs):
        machine.flush()
        asked = question(rng)
        with without_observer():
            before = bare.send(asked)
        times.append((before, attached.send(asked)))
    return [statistics.median(arm) for arm in zip(*times[2:], strict=True)]


@contextmanager
def filled_machine(users, rng):
    with (
        tempfile.TemporaryDirectory() as folder,
        LearningMachine(storage=folder, embeddings=MemoisedEmbeddings(384), strict=True) as machine,
    ):
        fill(machine, users, rng)
        yield machine


def print_row(*cells):
    print("|", *(f"{cell:.2f} |" if isinstance(cell, float) else f"{cell} |" for cell in cells), flush=True)


def print_heading(*names):
    print_row(*names)
    print("|---" * len(names) + "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=500, help="runs of each arm")
    parser.add_argument("--users", type=int, default=20)
    parser.add_argument("--adapters", nargs="+", default=["middleware", "wrap", "callback", "idle"])
    parser.add_argument("--modes", nargs="+", default=["sync", "async"])
    parser.add_argument("--workloads", nargs="+", default=["plain"], choices=WORKLOADS)
    parser.add_argument("--turns", type=int, nargs="+", help="measure one thread at these lengths instead")
    parser.add_argument("--thread-runs", type=int, default=11, help="runs of each arm at each length")
    options = parser.parse_args()
    rng, loop = random.Random(0), asyncio.new_event_loop()
    if options.turns:
        print_heading("History", "Turn", "Bare, ms", "Attached, ms", "Added, ms", "Ratio")
        for checkpointed, turns in product((True, False), options.turns):
            with filled_machine(1, rng) as machine:
                before, after = measure_thread(machine, turns, checkpointed, options.thread_runs, rng)
            figures = before * 1e3, after * 1e3, (after - before) * 1e3, after / before
            print_row("checkpointer" if checkpointed else "passed in", turns, *figures)
        return
    ratios = "Ratio of medians", "Ratio of CPU", "With all learning"
    print_heading("Workload", "Adapter", "Mode", "Bare, ms", "Attached, ms", *ratios)
    for case in product(options.workloads, options.adapters, options.modes):
        with filled_machine(options.users, rng) as machine:
            bare, attached, *cpu = measure(machine, *case, options, rng, loop)
        before, after = statistics.median(bare), statistics.median(attached)
        print_row(*case, before * 1e3, after * 1e3, after / before, *cpu)


if __name__ == "__main__":
    main()
