"""Recall on large stores, with the default embedder. Each is measured in a process of its own.

python benchmarks/recall/scale.py [--folder KEEP_THE_STORES_HERE] [--only users turns lessons]
"""

import argparse
import re
import shutil
import sqlite3
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from peers import Memo
from synthetic import Writer, lesson, load, personal, row, timed

from lg_learning import LearningMachine
from lg_learning.storage.partitions import partition_for
from lg_learning.storage.tables import records
from lg_learning.types import Scope

QUERIES = 200
FEW_USERS, MANY_USERS = 1000, 10_000


def multiply(few: Path, many: Path) -> None:
    """Give each user's records to nine more users. In SQL that takes seconds."""
    shutil.copytree(few, many)
    scopes = [partition_for(Scope("default", "", str(user)), "user") for user in range(MANY_USERS)]
    copied = [name for name in records.c.keys() if name not in ("id", "scope", "user_id")]  # noqa: SIM118
    with closing(sqlite3.connect(many / "learning.db")) as db, db:
        db.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-500000")
        db.execute("CREATE TEMP TABLE heirs (old, new, heir, PRIMARY KEY (old, new))")
        heirs = [(scopes[user % FEW_USERS], scopes[user], str(user)) for user in range(FEW_USERS, MANY_USERS)]
        db.executemany("INSERT INTO heirs VALUES (?, ?, ?)", heirs)
        db.execute(
            f"INSERT INTO lg_records (scope, user_id, {', '.join(copied)}) "
            f"SELECT new, heir, {', '.join(copied)} FROM lg_records CROSS JOIN heirs ON old = scope"
        )
        db.execute(
            "INSERT INTO lg_scopes (scope, version) "
            "SELECT new, version FROM lg_scopes JOIN heirs ON old = scope"
        )
    with closing(sqlite3.connect(many / "learning.db")) as db:
        db.execute("PRAGMA journal_mode=WAL")
    with LearningMachine(storage=many, embeddings=Memo()) as machine:
        machine._db.on_commit(scopes[FEW_USERS:])  # So that they get their snapshots.
        machine.flush(None)


def build(folder: Path, name: str) -> None:
    if name == str(MANY_USERS):
        multiply(folder / str(FEW_USERS), folder / name)
        return
    embeddings = Memo()
    writer = Writer(embeddings)
    if name == "turns":
        made = ((n, *writer.sentence(20)) for n in range(50_000))
        rows = ((personal("ann", n, text, is_fact=False), vector) for n, text, vector in made)
    elif name == "lessons":
        made = ((n, *writer.sentence(16)) for n in range(100_000))
        rows = ((lesson(n, text), vector) for n, text, vector in made)
    else:
        texts = [writer.sentence(20) for _ in range(5000)]
        made = ((user, n, *texts[(user * 37 + n) % 5000]) for n in range(100) for user in range(FEW_USERS))
        rows = ((personal(str(user), n, text, is_fact=n % 3 == 1), vector) for user, n, text, vector in made)
    with LearningMachine(storage=folder / name, embeddings=embeddings) as machine:
        load(machine, rows)


def peak_memory() -> str:
    kilobytes = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return f"peak {kilobytes / 1024:.0f} MB"


def users(folder: Path) -> None:
    """Both stores take turns, so that other work on the computer slows them alike."""
    embeddings = Memo()
    queries = Writer(embeddings).queries(2 * FEW_USERS)
    embeddings.embed_documents(queries)
    for count in (MANY_USERS, FEW_USERS):  # Into the system's page cache, or this would measure the disk.
        with (folder / str(count) / "learning.db").open("rb") as file:
            while file.read(2**20):
                pass
    machines = {
        n: LearningMachine(storage=folder / str(n), embeddings=embeddings) for n in (FEW_USERS, MANY_USERS)
    }
    for label in ("first query", "seen before"):
        times: dict[int, list[float]] = {count: [] for count in machines}
        for user in range(FEW_USERS):
            query = queries.pop()
            for count, machine in machines.items():
                times[count].append(timed(machine.search, query, user_id=user * count // FEW_USERS))
        for count, each in times.items():
            change = median(each) / median(times[FEW_USERS]) - 1
            row(f"{count:,} users, {label}, embedder excluded", each, f"{change:+.0%}")


def every_user(folder: Path) -> None:
    embeddings = Memo()
    queries = Writer(embeddings).queries(QUERIES)
    with LearningMachine(storage=folder / str(MANY_USERS), embeddings=embeddings) as machine:
        times = [timed(machine.search, queries[user % QUERIES], user_id=user) for user in range(MANY_USERS)]
        row(f"Each of {MANY_USERS:,} users in turn", times, peak_memory())


def one_scope(folder: Path, name: str) -> None:
    embeddings = Memo()
    writer = Writer(embeddings)
    with LearningMachine(storage=folder / name, embeddings=embeddings) as machine:
        if name == "turns":
            label, search = "50,000 turns", lambda query: machine.search(query, user_id="ann")
            write = lambda text: machine.remember([{"role": "user", "content": text}], user_id="ann")  # noqa: E731
        else:
            label, search, write = "100,000 lessons", machine.learnings.search, machine.learnings.add
        first = timed(search, "The first search loads the scope.")
        searches, alone = [], []
        for query in writer.queries(QUERIES):
            alone.append(timed(embeddings.local.embed_query, query))
            searches.append(timed(search, query))
        row(
            f"{label}, embedder included",
            searches,
            f"{median(searches) / median(alone):.1f} query embeddings",
        )
        loaded = machine._recall_service.health()["rows_loaded"]
        after = []
        for query in writer.queries(20):
            write(f"{writer.sentence(12)[0]} {loaded}")
            after.append(timed(search, query))
        health = machine._recall_service.health()
        row(
            "- straight after a write, which it embeds too",
            after,
            f"{(health['rows_loaded'] - loaded) / 20:.1f} rows loaded",
        )
        row(
            "- a process's first",
            [first],
            f"{peak_memory()}, Chroma failures: {machine._reporter.count('chroma_failed', 0)}",
        )


def apart(work: Callable[..., None], *args: object) -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        process.submit(work, *args).result()


def main() -> None:
    stores = {"users": [str(FEW_USERS), str(MANY_USERS)], "turns": ["turns"], "lessons": ["lessons"]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--only", nargs="*", choices=stores, default=[*stores])
    arguments = parser.parse_args()
    print("| Search | p50 ms | p95 ms | |\n|---|---|---|---|", flush=True)
    with TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        for case in arguments.only:
            for name in stores[case]:
                if not (folder / name).exists():
                    apart(build, folder, name)
            if case == "users":
                apart(users, folder)
                apart(every_user, folder)
            else:
                apart(one_scope, folder, case)


if __name__ == "__main__":
    main()
