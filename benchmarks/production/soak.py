"""Several processes on one store, killed at random. Nothing may be lost, learned twice or leaked.

python -m benchmarks.production.soak              # One folder. Each process learns for itself.
python -m benchmarks.production.soak --servers    # Postgres and Chroma. Two workers learn for all.
"""

import argparse
import json
import multiprocessing
import random
import statistics
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.production import workload

RUNS_A_USER = 20
RUNS_A_LESSON = 50
TENANTS = 3


def _lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def _cpu_seconds():
    """The CPU time of this process and all that it has started, living or not."""
    seconds = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def _user(number, users):
    """Every fifth run goes to the first user of a tenant, whose thread therefore grows long."""
    return random.Random(number).randrange(TENANTS if number % 5 == 1 else users)


def _tenant(number):
    return workload.ids(number, TENANTS)["tenant_id"]


def _lesson(number):
    return f"Before booking clinic ward{number} at {_tenant(number)}, ask about permit form{number}."


def check_lessons(machine, added):
    """Count the lessons that a tenant lacks, and those that it has from another. `added` are the app's."""
    missing = leaked = 0
    for tenant in map(_tenant, range(TENANTS)):
        search = machine.as_retriever(k=3, tenant_id=tenant).invoke
        for number in added:
            found = " ".join(each.page_content for each in search(_lesson(number)))
            missing += _tenant(number) == tenant and _lesson(number) not in found
            leaked += workload.names_another_tenant(found, tenant)
        lessons = machine.learnings.list(tenant_id=tenant, limit=None)
        leaked += sum(workload.names_another_tenant(each.text, tenant) for each in lessons)
        told = machine.recall(user_id="new", tenant_id=tenant, tools=workload.TOOLS).text
        for tool in workload.TOOLS:
            # A fix is shared once two users have made it, and only this tenant's users count.
            [(users,)] = workload.sql(
                machine,
                f"SELECT COUNT(DISTINCT user_id) FROM lg_traces WHERE tenant_id = '{tenant}' "
                f"AND tool_errors > 0 AND body LIKE '%{tool}%'",
            )
            missing += users >= 2 and tool not in told
            leaked += users < 2 and tool in told
    return missing, leaked


def serve(place, journal, slot, share, users, started, returned, *, record_only):
    """One web process. It goes on from where its killed predecessor stopped."""
    machine = workload.audit(workload.make_machine(place, record_only=record_only))
    agent = workload.make_agent(machine)
    returned[slot] = len(_lines(journal))
    with machine, journal.open("a", buffering=1) as log:
        while returned[slot] < share:
            number = started[slot] * len(started) + slot
            started[slot] += 1
            user = _user(number, users)
            given, config = workload.request(user, number, TENANTS)
            began = time.perf_counter()
            answer = agent.invoke(given, config)["messages"][-1].text
            seconds = time.perf_counter() - began
            lesson = None
            if number % RUNS_A_LESSON == 0:
                lesson = machine.learnings.add(_lesson(number), tenant_id=_tenant(number)).id
            log.write(json.dumps([user, number, str(config["run_id"]), answer, seconds, lesson]) + "\n")
            returned[slot] += 1
        while True:  # It stays up, learning and open to a kill, until the last process is done.
            time.sleep(1)


def work(place):
    workload.audit(workload.make_machine(place)).work()


def soak(place, *, runs, kills, processes=4, workers=0, seed=0):
    """Returns the figures, and the count of each kind of fault."""
    # Children come from a server that has done the imports, so that a restart costs little.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.production.workload", "chromadb"])
    started, returned = context.RawArray("q", processes), context.RawArray("q", processes)
    share, users, chance = runs // processes, max(3 * TENANTS, runs // RUNS_A_USER), random.Random(seed)
    with TemporaryDirectory() as folder, workload.make_machine(place) as machine:
        workload.start_audit(machine)
        journals = [Path(folder, str(slot)) for slot in range(processes)]

        def start(slot):
            arguments = (place, journals[slot % processes], slot, share, users, started, returned)
            web = {"target": serve, "args": arguments, "kwargs": {"record_only": bool(workers)}}
            process = context.Process(**web if slot < processes else {"target": work, "args": (place,)})
            process.start()
            return process

        def wait_for(count):
            while sum(returned) < count:
                if any(process.exitcode is not None for process in fleet):
                    raise RuntimeError("A process ended by itself.")
                time.sleep(0.02)

        fleet = [start(slot) for slot in range(processes + workers)]
        try:
            wait_for(1)
            began, cpu_before = time.monotonic(), _cpu_seconds()
            for moment in sorted(chance.sample(range(1, share * processes), kills)):
                wait_for(moment)
                time.sleep(chance.random() * 0.05)
                victim = chance.randrange(len(fleet))
                fleet[victim].kill()
                fleet[victim].join()
                fleet[victim] = start(victim)
            wait_for(share * processes)
            answered = time.monotonic() - began
            # The fleet catches up by itself. This machine only watches.
            while (
                left := machine._worker.queue.backlog()
            ).pending and time.monotonic() < began + 60 + 4 * answered:
                time.sleep(0.5)
            learned, cpu = time.monotonic() - began, _cpu_seconds() - cpu_before
        finally:
            for process in fleet:
                process.kill()
                process.join()
        done = [line for journal in journals for line in _lines(journal)]
        faults = workload.verify(machine, [line[:4] for line in done], TENANTS)
        faults["traces left in the queue"] = left.pending + left.failed
        machine.flush()
        added = [number for _, number, *_, lesson in done if lesson]
        faults["lessons not found"], leaked = check_lessons(machine, added)
        faults["leaks between tenants"] += leaked
        lengths = workload.sql(machine, "SELECT COUNT(*) FROM lg_traces GROUP BY owner, thread_id")
        lessons = machine.learnings.count()
    cuts = statistics.quantiles([line[4] * 1000 for line in done], n=100)
    figures = {
        "runs": len(done),
        "kills": kills,
        "lessons": lessons,
        "tenants": TENANTS,
        "turns of the longest thread": max(lengths)[0],
        "runs a second": len(done) / answered,
        "runs a second, until all is learned": len(done) / learned,
        "CPU a run, servers and restarts included, ms": round(1000 * cpu / len(done)),
        "median run, ms": round(cuts[49]),
        "99th percentile, ms": round(cuts[98]),
    }
    return figures, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", action="store_true")
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with workload.new_place(servers=given.servers) as (place, *_):
        workers = 2 if given.servers else 0
        figures, faults = soak(place, runs=given.runs, kills=given.kills, workers=workers, seed=given.seed)
    workload.show("Postgres and a Chroma server" if given.servers else "One folder", figures | faults)
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
