"""The CPU time of a new process's first steps: making a machine, attaching it, and the first run.

    python benchmarks/startup.py [--against OTHER_CHECKOUT]

Each figure is the median of several processes, which take turns. Bytecode is cached, as in an installed
package. The store already exists, and the embedder is instant. The row "libraries" is the import of
SQLAlchemy, numpy and pydantic alone, which every run needs.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise, product
from pathlib import Path

PRELUDE = """
import json, sys, zlib
from time import process_time

class Embeddings:
    def embed_query(self, text):
        return [zlib.crc32(f"{text}{at}".encode()) / 2**31 - 1 for at in range(64)]
    def embed_documents(self, texts):
        return [*map(self.embed_query, texts)]
"""
MAKE = """
from lg_learning import LearningMachine
machine = LearningMachine(storage=sys.argv[1], embeddings=Embeddings(), strict=True)
"""
# Each app's own imports, and then the steps that are timed.
APPS = {
    "plain Python": [
        "",
        MAKE,
        "task = machine.task(user_id='ann')",
        "with task: task.input('Where is my order?'); task.output(task.context().text[:20] or 'On its way.')",
    ],
    "LangChain": [
        "from langchain.agents import create_agent\n"
        "from langchain_core.language_models import FakeListChatModel\n"
        "model = FakeListChatModel(responses=['On its way.'])\n"
        "create_agent(model).invoke({'messages': 'Hello'})",
        MAKE,
        "agent = create_agent(model, middleware=[machine.middleware()])",
        "agent.invoke({'messages': 'Where is my order?'}, {'configurable': {'user_id': 'ann'}})",
    ],
}
LIBRARIES = "import numpy, sqlalchemy.dialects.sqlite; from pydantic import BaseModel, Field"


def timed(steps, checkout, folder, *arguments):
    """The CPU seconds of each step but the first, in a new process."""
    script = "\nmarks.append(process_time())\n".join([f"{PRELUDE}\nmarks = []\n{steps[0]}", *steps[1:], ""])
    script += "print(json.dumps(marks), flush=True)\nimport os; os._exit(0)"
    env = {**os.environ, "PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
    env.setdefault("PYTHONPYCACHEPREFIX", f"{folder}/bytecode")
    command = [sys.executable, "-c", script, *arguments]
    marks = json.loads(
        subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.PIPE).stdout
    )
    return [after - before for before, after in pairwise(marks)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", type=Path, help="another checkout of this package")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    checkouts = {"this": Path(__file__).parent.parent, "other": options.against}
    checkouts = {name: path.resolve() for name, path in checkouts.items() if path}
    times = {case: [] for case in product(APPS, [*checkouts, "libraries"])}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(1 + options.repeats):  # The first round makes the stores and the bytecode.
            for app, name in times:
                steps = APPS[app] if name in checkouts else [APPS[app][0], LIBRARIES, "", ""]
                times[app, name].append(timed(steps, checkouts.get(name, folder), folder, name))
    print("| App | Checkout | Make, ms | Attach, ms | First run, ms | All, ms |\n" + "|---" * 6 + "|")
    for (app, name), rounds in times.items():
        columns = zip(*([*steps, sum(steps)] for steps in rounds[1:]), strict=True)
        print(f"| {app} | {name} |", *(f"{statistics.median(each) * 1e3:.0f} |" for each in columns))


if __name__ == "__main__":
    main()
