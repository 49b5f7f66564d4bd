"""Times each page of the dashboard, and sizes the notebook display, on a store of 100,000 traces.

    python -m benchmarks.dashboard [--keep FOLDER] [--rounds N] [--notebook]

1,000 runs of 5 agents in 100 tenants are recorded and learned from. Their rows are then copied in SQL, under
other users and days.
"""

import argparse
import random
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from lg_learning import LearningMachine
from lg_learning.dashboard import Dashboard
from lg_learning.testing import HashEmbeddings
from tests.ui import sample

RUNS, COPIES, TENANTS, LESSONS = 1_000, 100, 100, 2_000
AGENTS = ("support", "sales", "billing", "returns", "shipping")
FILTERS = {
    "No filter": {},
    "One agent": {"agent": "support"},
    "One tenant": {"tenant": "shop-7"},
    "Both": {"agent": "support", "tenant": "shop-7"},
}
_OPENER = build_opener(ProxyHandler({}))
_OTHER_USER = "replace({0}, 'customer-', 'customer' || n || '-')"
_EARLIER = "{0} - n * 86400"
_NEW_ID = "{0} || '-' || n"
_COPIED = {
    "lg_traces": (
        "user_id LIKE 'customer-%'",
        {
            **dict.fromkeys(("user_id", "owner"), _OTHER_USER),
            "seq": "NULL",
            "id": _NEW_ID,
            "started_at": _EARLIER,
            "body": f"json_set({_OTHER_USER}, '$.id', id || '-' || n)",
        },
    ),
    "lg_records": (
        # Each user's turns, and their own lessons.
        "user_id LIKE 'customer-%' AND (store = 'turn' OR status = 'active')",
        {
            **dict.fromkeys(("user_id", "owner"), _OTHER_USER),
            "scope": "scope || n",
            "id": "NULL",
            "first_id": "NULL",
        },
    ),
    "lg_evidence": ("true", {"trace_id": _NEW_ID, "owner": _OTHER_USER, "at": _EARLIER}),
    "lg_sightings": ("true", {"trace_id": _NEW_ID, "owner": _OTHER_USER, "at": _EARLIER, "detail": "NULL"}),
    "lg_tool_days": ("true", {"day": "day - n"}),
}


def open_store(folder: Path) -> LearningMachine:
    return LearningMachine(storage=folder, embeddings=HashEmbeddings(), **sample.OPTIONS)


def build(folder: Path) -> None:
    with open_store(folder) as machine:
        sample.fill(machine)
        draw = random.Random(2)
        for number in range(RUNS):
            tenant, turn = number % TENANTS, number // TENANTS
            user, agent = f"customer-{tenant}-{turn // len(AGENTS)}", AGENTS[turn % len(AGENTS)]
            ids = {
                "tenant_id": f"shop-{tenant}",
                "agent": agent,
                "thread_name": f"Order {number} of the week",
            }
            if agent == "support":
                # An error that is never shared, so that every user has a lesson in review.
                with machine.task(user_id=user, **ids) as task:
                    task.input("What is my balance?")
                    task.tool("balance", error="This account has no card")
            else:
                sample.serve(machine, draw, user, f"t{number}", sample.REQUESTS[tenant % 3], **ids)
            if number % TENANTS == TENANTS - 1:
                machine.flush()
        for number in range(60):
            sample.save_in_a_run(machine, f"reviewer-{number}", f"Check item {number} against list {number}.")
        for number in range(LESSONS):
            machine.learnings.add(f"Products of range {number} ship from depot {number % 17}.", agent="sales")
        machine.flush()
    with closing(sqlite3.connect(folder / "learning.db")) as db, db:
        copies = (
            f"WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < {COPIES - 1})"
        )
        for table, (where, changes) in _COPIED.items():
            names = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(changes.get(name, "{0}").format(f'"{name}"') for name in names)
            db.execute(f"{copies} INSERT INTO {table} SELECT {values} FROM copy, {table} WHERE {where}")


def pages(machine: LearningMachine) -> dict[str, tuple[str, dict[str, object]]]:
    lessons = machine.report().lessons
    tool_lesson = next(each for each in lessons if each.tool)
    memory = machine.memories.list(user_id="ann")[-1]
    customer = {"user_tenant": "shop-7"}
    return {
        "Overview": ("", {}),
        "Lessons": ("lessons", {}),
        "Lessons, searched": ("lessons", {"q": "3 depot", "status": "all"}),
        "Lessons, searched in vain": ("lessons", {"q": "zeppelin"}),
        "Lesson with most evidence": (f"records/{lessons[0].id}", {}),
        "Tool lesson, with sources": (f"records/{tool_lesson.id}", {}),
        "Lesson form": (f"records/{tool_lesson.id}/edit", {}),
        "New lesson": ("lessons/new", {}),
        "Deleting a lesson": (f"records/{lessons[0].id}/delete", {}),
        "Review": ("review", {}),
        "Review, past the end": ("review", {"page": RUNS * COPIES}),
        "Traces": ("traces", {}),
        "Traces, past the end": ("traces", {"page": RUNS * COPIES}),
        "Traces of a user": ("traces", {"user": "customer98-7-0", **customer}),
        "Traces of an unknown user": ("traces", {"user": "nobody"}),
        "Traces of a thread, by id": ("traces", {"thread": "hampers"}),
        "Traces of a thread, by name": ("traces", {"thread": "week 107"}),
        "Traces of an outcome with none": ("traces", {"outcome": "error"}),
        "Traces with a low reward": ("traces", {"outcome": "reward up to 0.5"}),
        "Trace": ("trace", {"id": machine.traces.list(with_failures=True, limit=1)[0].id}),
        "Users": ("users", {}),
        "Users, past the end": ("users", {"page": RUNS * COPIES}),
        "Users, searched": ("users", {"q": "98-7"}),
        "Users, searched in vain": ("users", {"q": "zeppelin"}),
        "User": ("user", {"id": "customer98-7-0", **customer}),
        "Memory, with sources": (f"records/{memory.id}", {}),
        "Deleting a memory": (f"records/{memory.id}/delete", {}),
        "Forgetting a user": ("user/forget", {"id": "customer98-7-0", **customer}),
        "Export of a user": ("user/export", {"id": "customer98-7-0", **customer}),
        "Playground": ("playground", {"message": "Any hampers?", "user": "customer-7-0", **customer}),
    }


def measure(machine: LearningMachine, rounds: int) -> None:
    sizes = {
        "traces": machine.traces.count(),
        "agents": len(machine.agents()),
        "tenants": len(machine.tenants()),
        "users": len(machine.users(limit=None)),
        "lessons": machine.records.count(store=machine.learnings.name),
    }
    print(", ".join(f"{count:,} {name}" for name, count in sizes.items()))
    print("Each cell: median wall time / median CPU time, in ms.\n")
    print(f"| Page | {' | '.join(FILTERS)} | Slowest load |\n|---|{'---|' * (len(FILTERS) + 1)}")
    with Dashboard(machine) as dashboard:
        base, token = dashboard.url.split("?")
        for name, (path, query) in pages(machine).items():
            addresses = [f"{base}{path}?{token}&{urlencode(query | each)}" for each in FILTERS.values()]
            loads = [[load(address) for _ in range(rounds)] for address in addresses]
            cells = [
                " / ".join(f"{median(times):.0f}" for times in zip(*each, strict=True)) for each in loads
            ]
            print(f"| {name} | {' | '.join(cells)} | {max(wall for each in loads for wall, _ in each):.0f} |")


def load(address: str) -> tuple[float, float]:
    """The wall and CPU time of one request, in milliseconds. The server is in this process."""
    wall, cpu = time.perf_counter(), time.process_time()
    with _OPENER.open(address) as response:
        response.read()
    return (time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000


def size_displays(machine: LearningMachine) -> None:
    print("\n| Notebook value | Items | HTML and text, KB | ms |\n|---|---|---|---|")
    values = {
        "Every trace": machine.traces.list(limit=None),
        "Every lesson": machine.records.list(store=machine.learnings.name, limit=None),
        "The report": machine.report(),
    }
    for name, value in values.items():
        began = time.perf_counter()
        size = len(f"{value._repr_html_()}{value!r}".encode()) / 1000
        count = f"{len(value):,}" if isinstance(value, list) else "1"
        print(f"| {name} | {count} | {size:.0f} | {(time.perf_counter() - began) * 1000:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="build the store here, or use the one that is here")
    parser.add_argument("--rounds", type=int, default=7, help="how often each page is loaded")
    parser.add_argument("--notebook", action="store_true", help="also size the notebook display")
    options = parser.parse_args()
    with TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        if not (folder / "learning.db").exists():
            build(folder)
        with open_store(folder) as machine:
            measure(machine, options.rounds)
            if options.notebook:
                size_displays(machine)


if __name__ == "__main__":
    main()
