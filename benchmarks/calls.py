"""Times each public call on a small and a large store, on a new machine's first use and afterwards.

    python benchmarks/calls.py

The embedder is the hashing one for tests, and there is no learner model.
"""

import io
import random
import statistics
import tempfile
from itertools import count
from time import perf_counter

from lg_learning import LearningMachine
from lg_learning.testing import HashEmbeddings

SIZES = {"small": 20, "large": 2000}
REPEATS = 5
rng = random.Random(0)
WORDS = ["".join(rng.choices("abcdefghiklmnoprstu", k=6)) for _ in range(3000)]
numbers = count()


def sentence():
    return " ".join(rng.choices(WORDS, k=10))


def conversation(messages):
    return [{"role": ("user", "assistant")[each % 2], "content": sentence()} for each in range(messages)]


def opened(folder):
    return LearningMachine(storage=folder, embeddings=HashEmbeddings(384))


def fill(folder, size):
    """`size` users with a conversation each, and Ann with `size` turns and facts."""
    with opened(folder) as machine:
        for user in range(size):
            machine.remember(conversation(4), user_id=user, thread_id="t")
            machine.memories.add(sentence(), user_id="ann")
        machine.remember(conversation(size), user_id="ann", thread_id="t")
        for number in range(size // 4):
            machine.entities.add(f"Firm {number}", facts=[sentence()], user_id="ann")
            machine.learnings.add(sentence())
        machine.profile.add(name="Ann", user_id="ann")
        machine.flush(None)


def in_task(machine, work):
    with machine.task(user_id="ann", thread_id=next(numbers)) as task:
        task.input(sentence())
        work(task)


def new_fact(machine):
    return machine.memories.add(sentence(), user_id="ann").id


CALLS = {
    "recall": lambda m: m.recall(sentence(), user_id="ann"),
    "search": lambda m: m.search(sentence(), user_id="ann"),
    "remember": lambda m: m.remember(conversation(2), user_id="ann", thread_id="t"),
    "reward": lambda m: m.reward(rng.random(), user_id="ann", thread_id="t"),
    "task, with context": lambda m: in_task(m, lambda task: task.context()),
    "task, with get_learnings": lambda m: in_task(m, lambda task: task.get_learnings()),
    "memories.add": new_fact,
    "memories.add, then update": lambda m: m.memories.update(new_fact(m), sentence()),
    "memories.add, then history": lambda m: m.memories.history(new_fact(m)),
    "memories.add, then delete": lambda m: m.memories.delete(new_fact(m)),
    "memories.list, every record": lambda m: m.memories.list(user_id="ann"),
    "memories.search": lambda m: m.memories.search(sentence(), user_id="ann"),
    "profile.get": lambda m: m.profile.get(user_id="ann"),
    "profile.update": lambda m: m.profile.update(user_id="ann", name=rng.choice(WORDS)),
    "entities.add": lambda m: m.entities.add(sentence(), user_id="ann"),
    "learnings.add": lambda m: m.learnings.add(sentence()),
    "learnings.list, every record": lambda m: m.learnings.list(),
    "learnings.search": lambda m: m.learnings.search(sentence()),
    "learnings.review": lambda m: m.learnings.review(),
    "as_retriever, invoked": lambda m: m.as_retriever().invoke(sentence()),
    "traces.list": lambda m: m.traces.list(),
    "users": lambda m: m.users(),
    "report": lambda m: m.report(),
    "status": lambda m: m.status(),
    "flush": lambda m: m.flush(),
    "export, one user": lambda m: m.export(io.BytesIO(), user_id=1),
    "forget": lambda m: m.forget(user_id=rng.randrange(20)),
}


def milliseconds(work, *arguments):
    began = perf_counter()
    work(*arguments)
    return (perf_counter() - began) * 1000


def main():
    print("| Call, ms | Small: first | Later | Large: first | Later |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        for name, size in SIZES.items():
            fill(f"{root}/{name}", size)
        for call, work in CALLS.items():
            figures = []
            for name in SIZES:
                with opened(f"{root}/{name}") as machine:
                    first, *later = (milliseconds(work, machine) for _ in range(1 + REPEATS))
                figures += [first, statistics.median(later)]
            print(f"| `{call}` |", *(f"{figure:.1f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
