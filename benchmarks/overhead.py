"""What recording, commit and recall add to a one-tool agent run, as a ratio to the bare run.

    python benchmarks/overhead.py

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
from time import perf_counter, process_time

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_core.tracers import context as tracer_context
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


def answer(request):
    if request.last.type == "tool":
        return AIMessage("Your order was shipped on Monday.")
    return tool_call("find_order", order_id="KX-410")


def hand_written(inject):
    model = ScriptedModel(answer).bind_tools([find_order])

    class Call:
        """The node, sync and async."""

        def plain(self, state):
            return {"messages": [model.invoke(inject([("system", PROMPT), *state["messages"]]))]}

        async def awaited(self, state):
            return {"messages": [await model.ainvoke(inject([("system", PROMPT), *state["messages"]]))]}

    def graph(node):
        builder = StateGraph(MessagesState).add_node("model", node).add_node("tools", ToolNode([find_order]))
        builder.add_edge(START, "model").add_edge("tools", "model")
        return builder.add_conditional_edges("model", tools_condition).compile()

    return {"sync": graph(Call().plain), "async": graph(Call().awaited)}


def prebuilt(middleware):
    agent = create_agent(ScriptedModel(answer), [find_order], system_prompt=PROMPT, middleware=middleware)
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


def measure(machine, adapter, mode, options, rng, loop):
    if adapter in ("middleware", "idle"):
        middleware = IdleMiddleware(machine.tools()) if adapter == "idle" else machine.middleware()
        bare, attached = prebuilt([])[mode], prebuilt([middleware])[mode]
    else:
        bare, attached = hand_written(list)[mode], hand_written(machine.inject)[mode]
    if adapter == "wrap":
        attached = machine.wrap(attached)

    def calls(attach):
        made = []
        for _ in range(BLOCK):
            ids = {"user_id": rng.randrange(options.users), "thread_id": rng.getrandbits(48)}
            config = {"configurable": ids}
            if attach and adapter == "callback":
                config["callbacks"] = [machine.callback(**ids)]
            if attach and adapter == "idle":
                config["callbacks"] = [IdleHandler()]
            made.append(({"messages": [{"role": "user", "content": question(rng)}]}, config))
        return made

    bare_times, times, cpu = [], [], []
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
            bare_times += plain
            times += recorded
    if adapter != "idle":
        newest = machine.traces.list(limit=1)[0]
        assert newest.lessons_shown and len(newest.tool_calls) == 1 and len(newest.messages) == 2, newest
    return bare_times, times, statistics.median(cpu)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=500, help="runs of each arm")
    parser.add_argument("--users", type=int, default=20)
    parser.add_argument("--adapters", nargs="+", default=["middleware", "wrap", "callback", "idle"])
    parser.add_argument("--modes", nargs="+", default=["sync", "async"])
    options = parser.parse_args()
    rng, loop = random.Random(0), asyncio.new_event_loop()
    print("| Adapter | Mode | Bare, ms | Attached, ms | Ratio of medians | Ratio of means | Ratio of CPU |")
    print("|---|---|---|---|---|---|---|")
    for adapter in options.adapters:
        for mode in options.modes:
            with (
                tempfile.TemporaryDirectory() as folder,
                LearningMachine(storage=folder, embeddings=MemoisedEmbeddings(384), strict=True) as machine,
            ):
                fill(machine, options.users, rng)
                bare, attached, cpu = measure(machine, adapter, mode, options, rng, loop)
            before, after = statistics.median(bare), statistics.median(attached)
            figures = (before * 1e3, after * 1e3, after / before, sum(attached) / sum(bare), cpu)
            print(f"| {adapter} | {mode} |", *(f"{figure:.2f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
