"""What learning costs as a thread grows, how long it holds the write lock, and how long others wait for it.

python -m benchmarks.production.long_threads [--servers] [--gc-freeze] [--turns 50] [--steps 120]

In each turn a SQL agent fails once, retries, and gets 8 results of 250 rows. While the turn is learned from,
another user's agent runs in the same interpreter, and stores its traces in the same database.
"""

import argparse
import gc
import re
import threading
import time
from collections import defaultdict
from contextlib import contextmanager

from langchain.agents import create_agent

from benchmarks.production import workload
from lg_learning.testing import tool_call
from lg_learning.text.values import digest

RESULTS, TURNS = 8, 20


def calls_of(turn, results):
    """A failure before every 8 results. The third turn also gets past a refusal."""
    if turn == 3:
        yield {"query": "DELETE FROM drafts WHERE id = 1"}
        yield {"query": "DELETE FROM drafts WHERE id = 1", "force": True}
    for number in range(results):
        query = f"SELECT id, customer, total FROM sales_{number} WHERE day > {turn} ORDER BY id"
        if number % RESULTS == 0:
            yield {"query": query.replace("total", "totl")}
        yield {"query": query}


def act(request):
    turn, results = map(int, re.search(r"Report (\d+) needs (\d+)", request.text).groups())
    done = sum(message.type == "tool" for message in request.messages)
    calls = [*calls_of(turn, results)]
    return tool_call("run_sql", **calls[done]) if done < len(calls) else "Here is the report."


def answer(request):
    """The learner finds the user's fact, and gives each run a middling score."""
    scores = [{"run": run, "reason": "Done.", "corrected": False, "score": 0.6} for run in range(1, 6)]
    return {**workload.facts_in(request.text), "scores": scores}


def is_learning(thread):
    return thread.is_alive() and thread.name in (
        "lg-learning-learning",
        "lg-learning-extraction",
        "lg-learning-indexing",
    )


def learning_seconds():
    clocks = (time.pthread_getcpuclockid(each.ident) for each in filter(is_learning, threading.enumerate()))
    return sum(map(time.clock_gettime, clocks))


class Bench:
    """One user's thread, and another user who keeps running while it is learned from."""

    def __init__(self, machine, other):
        self.machine = machine
        self.agent = create_agent(
            workload.forgetful(act), [workload.SQL_TOOL], middleware=[machine.middleware()]
        )
        self.other = workload.make_agent(other)
        self.samples = defaultdict(list)
        self.others_runs = 0
        in_transaction = machine._db._in_transaction

        @contextmanager
        def timed(*arguments, **options):
            began = None
            try:
                with in_transaction(*arguments, **options):
                    began = time.perf_counter(), time.thread_time()
                    yield
            finally:
                if began and is_learning(threading.current_thread()):
                    self.samples["longest hold of the lock, ms"].append(time.perf_counter() - began[0])
                    self.samples["the most CPU in one hold, ms"].append(time.thread_time() - began[1])

        machine._db._in_transaction = timed
        gc.callbacks.append(self.time_collection)

    def time_collection(self, phase, _):
        """Python's collector holds the GIL throughout, on whichever thread sets it off."""
        if phase == "start":
            self.collection_began = time.thread_time()
        else:
            self.samples["longest garbage collection, ms"].append(time.thread_time() - self.collection_began)

    def run_other(self):
        self.others_runs += 1
        began, learned = time.perf_counter(), learning_seconds()
        self.other.invoke(*workload.request(1, 10 * self.others_runs + 1))
        self.samples["another user's slowest run, ms"].append(time.perf_counter() - began)
        # Unlike the clock, this does not count what other programs take from a busy computer.
        self.samples["the most CPU that learning used during one, ms"].append(learning_seconds() - learned)

    def say(self, user, turn, results=RESULTS):
        said = f"I have a pet called {workload.pet(0, turn)}. Report {turn} needs {results} tables."
        config = {"configurable": {"user_id": user, "thread_id": "t"}, "recursion_limit": 10_000}
        self.agent.invoke({"messages": [("user", said)]}, config)

    def learn(self):
        """Learn all that is queued, and return the CPU seconds that it took."""
        before, flush = learning_seconds(), threading.Thread(target=self.machine.flush, args=(None,))
        flush.start()
        while flush.is_alive():
            self.run_other()
            flush.join(0.1)
        assert not self.machine.flush()
        return learning_seconds() - before

    def converse(self, turns):
        """Learn from each of these turns of one thread as it ends, and return the CPU seconds of all."""
        seconds = sum(self.say("ann", turn) or self.learn() for turn in turns)
        self.show(f"Turns {turns[0]} to {turns[-1]}", {"CPU a turn, ms": round(1000 * seconds / len(turns))})
        return seconds

    def show(self, title, figures):
        samples, self.samples = self.samples, defaultdict(list)
        workload.show(title, figures | {name: round(1000 * max(samples[name])) for name in sorted(samples)})


def measure(place, turns, steps, *, freeze):
    with (
        workload.make_machine(place, model=workload.forgetful(answer), record_only=True) as machine,
        workload.make_machine(place, project="other", record_only=True) as other,
    ):
        bench = Bench(machine, other)
        bench.run_other()
        bench.samples.clear()
        for _ in range(20):
            bench.run_other()
        bench.show("With no learning", {})
        bench.say("first", 0)
        bench.show("A process's first turn, with its imports", {"CPU, ms": round(1000 * bench.learn())})
        if freeze:
            gc.freeze()

        first, rest = bench.converse(range(1, 3)), bench.converse(range(3, TURNS + 1))
        workload.show(
            "Growth, where 10 is linear", {f"CPU of {TURNS} turns over that of 2": 1 + rest / first}
        )

        for turn in range(1, TURNS + 1):
            bench.say("bo", turn)
        bench.show(f"{TURNS} turns, learned at once", {"CPU a turn, ms": round(1000 * bench.learn() / TURNS)})

        bench.say("cy", 1, steps)
        bench.show(f"One run with {steps} results", {"CPU, ms": round(1000 * bench.learn())})

        learned = sorted(
            (each.text, each.status, each.user_id or "") for each in machine.learnings.list(limit=None)
        )
        workload.show("What was learned", {"lessons": len(learned), "digest": digest(*learned)})
        if turns > TURNS:
            bench.converse(range(TURNS + 1, turns + 1))
        gc.callbacks.remove(bench.time_collection)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", action="store_true")
    parser.add_argument("--gc-freeze", action="store_true", help="call gc.freeze() after the first turn")
    parser.add_argument("--turns", type=int, default=50)
    parser.add_argument("--steps", type=int, default=120)
    given = parser.parse_args()
    with workload.new_place(servers=given.servers) as (place, *_):
        measure(place, given.turns, given.steps, freeze=given.gc_freeze)


if __name__ == "__main__":
    main()
