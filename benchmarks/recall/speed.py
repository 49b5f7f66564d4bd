"""Search among 100 records for each of 1,000 users, beside other libraries, taking turns in one process.

python benchmarks/recall/speed.py [--peers sqlite memory mem0-chroma mem0-qdrant] [--users 1000]
"""

import argparse
import gc
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from math import ceil
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from peers import PEERS, Memo
from synthetic import Writer, load, personal, row, timed

from lg_learning import LearningMachine

RECORDS = 100
DISTINCT_TEXTS = 5000
BLOCK = 50
MEM0_QUERIES_A_BLOCK = 3
SAMPLES = 1000
FIRST = "a user's first query"
GROWING = "a first query while the process grows"
FROM_ROWS = "a first query with no snapshot"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["sqlite", "memory"])
    parser.add_argument("--users", type=int, default=1000)
    arguments = parser.parse_args()
    embeddings = Memo()
    writer = Writer(embeddings)
    users = [f"user-{number:06}" for number in range(arguments.users)]
    texts = [writer.sentence(20) for _ in range(DISTINCT_TEXTS)]
    embeddings.known |= {text: vector.tolist() for text, vector in texts}
    # Users take turns to write, as in real use, so no user's rows lie together on disk.
    rows = [
        (user, number, *texts[(place * 37 + number) % DISTINCT_TEXTS])
        for number in range(RECORDS)
        for place, user in enumerate(users)
    ]
    with TemporaryDirectory() as folder:
        with LearningMachine(storage=Path(folder, "ours"), embeddings=embeddings) as machine:
            load(machine, ((personal(u, n, text, is_fact=n % 3 == 1), vector) for u, n, text, vector in rows))
        peers = {name: PEERS[name](Path(folder), embeddings) for name in arguments.peers}
        for peer in peers.values():
            peer.add([(user, text, [f"m{number}"]) for user, number, text, _ in rows])
        compare(
            partial(LearningMachine, storage=Path(folder, "ours"), embeddings=embeddings),
            peers,
            users,
            writer,
        )


def compare(
    open_machine: Callable[[], LearningMachine], peers: dict, users: list[str], writer: Writer
) -> None:
    times: dict[str, list[float]] = defaultdict(list)

    def search_all(machine: LearningMachine, label: str) -> None:
        for start in range(0, len(users), BLOCK):
            # No query comes twice, so nobody gains from a cache of queries.
            asked = [*zip(writer.queries(BLOCK), users[start : start + BLOCK], strict=False)]
            writer.embeddings.embed_documents([query for query, _ in asked])
            times[f"lg_learning, {label}"] += [timed(machine.search, q, user_id=user) for q, user in asked]
            for name, peer in peers.items():
                some = asked[:MEM0_QUERIES_A_BLOCK] if name.startswith("mem0") else asked
                times[peer.name] += [timed(peer.search, query, user, 10) for query, user in some]

    # The first machine's cache gets its memory from the system, page by page. The later ones reuse it.
    rounds = [GROWING, *[FIRST] * ceil(SAMPLES / len(users)), FROM_ROWS]
    for label in rounds:
        with open_machine() as machine:
            if label == FROM_ROWS:
                with machine._db.write() as tx:
                    tx.driver.execute("DELETE FROM lg_snapshots")
            machine.search("The first call opens the database.", user_id="first")
            gc.collect()
            gc.freeze()  # Or else everybody would pay for walking the benchmark's own data.
            search_all(machine, label)
            if label == FIRST:
                search_all(machine, "a user seen before")
            elif label == FROM_ROWS:
                asked = zip(writer.queries(len(users)), users, strict=True)
                whole = [timed(machine.recall, query, user_id=user) for query, user in asked]
    print(
        "| Search, embedder excluded | p50 ms | p95 ms |",
        *(f"Times as fast as {each.name} |" for each in peers.values()),
    )
    print("|---" * (3 + len(peers)) + "|")
    for name, each in sorted(times.items(), key=lambda item: median(item[1])):
        row(name, each, *(f"{median(times[peer.name]) / median(each):.2f}" for peer in peers.values()))
    row("lg_learning, a whole recall with the default embedder", whole)


if __name__ == "__main__":
    main()
