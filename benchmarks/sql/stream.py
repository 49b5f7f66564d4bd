"""Does an agent fail less as it works, with no recorded runs to learn from?

    python -m benchmarks.sql.stream DATA/sql --model NAME --base-url URL --answers FOLDER --plot stream.png

A real model answers 60 questions, 30 on each of the split's two largest databases. Each has its own user and
its own right query. A task ends when a query reads the data, or after `--tries` calls. Nothing tells the
agent or the machine whether an answer was right. Tokens are input and output, cached or not.
"""

import json
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mean

from langchain_core.language_models import BaseChatModel
from matplotlib.figure import Figure

from benchmarks.sql.agents import (
    SHARE_AFTER,
    attempts,
    connect,
    identity,
    model_parser,
    open_machine,
    sql_agent,
)
from benchmarks.sql.data import QUESTIONS, Database, answers, failed, question, split

ARMS = ["nothing", *SHARE_AFTER]
SYSTEM = "Answer the question with one SQLite query. If it fails, correct it."
DATABASES = 2
WINDOW = 10
LABELS = {"nothing": "Without learning", "default": "With learning", "trusting": "With share_after=1"}


@dataclass
class Task:
    database: str
    question: str
    calls: list[tuple[str, str]]
    failed_calls: int
    tokens: int
    right: bool


def work(model: BaseChatModel, database: Database, arm: str, tries: int) -> Iterator[Task]:
    with open_machine(arm, database.name) if arm in SHARE_AFTER else nullcontext() as machine:
        agent = sql_agent(model, database, system=SYSTEM, tries=tries, machine=machine)
        for run in database.questions(taught=[])[: QUESTIONS // DATABASES]:
            messages = agent.invoke({"messages": [question(run)]}, {"configurable": identity(run)})[
                "messages"
            ]
            if machine:
                machine.flush(timeout=None)
            calls = attempts(messages)
            answer = next((query for query, result in calls if answers(query, result)), None)
            usage = [each.usage_metadata for each in messages if each.type == "ai" and each.usage_metadata]
            yield Task(
                database=database.name,
                question=question(run),
                calls=calls,
                failed_calls=sum(failed(result) for _, result in calls),
                tokens=sum(each["total_tokens"] for each in usage),
                right=answer is not None and database.grade(answer, run["gold"]) == "right",
            )


def plot(results: dict[str, list[Task]], databases: list[Database], path: Path) -> None:
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    grid = figure.subplots(2, len(databases), sharex="col", sharey="row", squeeze=False)
    for row, measure in zip(grid, ("failed_calls", "tokens"), strict=True):
        for axes, database in zip(row, databases, strict=True):
            for arm, tasks in results.items():
                values = [getattr(task, measure) for task in tasks if task.database == database.name]
                ends = range(1, len(values) + 1)
                means = [mean(values[max(0, end - WINDOW) : end]) for end in ends]
                axes.plot(ends, means, label=LABELS[arm])
            axes.set(title=database.name, xlabel="Task")
        row[0].set(ylabel=f"{measure.replace('_', ' ').capitalize()} a task,\nmean of the last {WINDOW}")
        row[0].set_ylim(bottom=0)
    grid[0][0].legend()
    figure.savefig(path)


def main() -> None:
    parser = model_parser(__doc__, ARMS)
    parser.add_argument("--tries", type=int, default=3, help="model calls for a task")
    parser.add_argument("--plot", type=Path, help="an image file for the curves")
    options = parser.parse_args()
    model = connect(options)
    databases = sorted(split(options.data)[options.split], key=lambda each: -len(each.runs))[:DATABASES]

    results: dict[str, list[Task]] = {arm: [] for arm in options.arms}
    for arm, tasks in results.items():
        for database in databases:
            for task in work(model, database, arm, options.tries):
                tasks.append(task)
                print(f"{arm} {len(tasks)}: {task.failed_calls} failed, right: {task.right}", flush=True)
                print(
                    *(f"    {query} -> {result[:80]}" for query, result in task.calls), sep="\n", flush=True
                )
    if options.out:
        text = json.dumps(results, default=asdict, indent=1)
        options.out.write_text(text, encoding="utf-8")
    if options.plot:
        plot(results, databases, options.plot)

    print("\n| Arm | Tasks | Right | Failed calls a task | Tokens a task |\n|---|---|---|---|---|")
    for arm, tasks in results.items():
        failures, tokens = mean(task.failed_calls for task in tasks), mean(task.tokens for task in tasks)
        right = sum(task.right for task in tasks)
        print(f"| {arm} | {len(tasks)} | {right} | {failures:.2f} | {tokens:.0f} |")


if __name__ == "__main__":
    main()
