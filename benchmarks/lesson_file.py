"""CPU time of dumping, comparing and syncing a file of lessons: `python -m benchmarks.lesson_file`."""

import tempfile
from pathlib import Path
from time import thread_time

import yaml

from lg_learning import LearningMachine
from lg_learning.testing import HashEmbeddings


def write(path, count, wording):
    lessons = [
        {
            "key": f"rule-{number}",
            "tool": f"tool_{number % 50}",
            "text": f"When calling tool_{number % 50} for product line {number}, {wording}.",
            "title": f"Product line {number}",
            "expected_outcome": "The error does not come back.",
        }
        for number in range(count)
    ]
    document = {"agent": "default", "tenant": "*", "lessons": lessons, "format": 1}
    path.write_text(yaml.dump(document, Dumper=yaml.CSafeDumper))


def measure(count):
    with tempfile.TemporaryDirectory() as folder:
        first, edited, dumped = (Path(folder, name) for name in ("first", "edited", "dumped"))
        write(first, count, "write the order id in upper case")
        write(edited, count, "write the order id with its prefix")
        with LearningMachine(storage=folder, embeddings=HashEmbeddings(), record_only=True) as machine:
            lessons = machine.learnings
            steps = [
                (lessons.sync, first),
                (lessons.dump, dumped),
                (lessons.diff, dumped),
                (lessons.sync, dumped),
                (lessons.sync, edited),
            ]
            lessons.diff(first)  # Loads the libraries.
            for call, path in steps:
                start = thread_time()
                call(path)
                yield thread_time() - start


if __name__ == "__main__":
    print("| Lessons | `sync`, all new | `dump` | `diff` | `sync`, no change | `sync`, all reworded |")
    for size in (10, 5000):
        print(f"| {size:,} |", " | ".join(f"{seconds:.3f}" for seconds in measure(size)), "|")
