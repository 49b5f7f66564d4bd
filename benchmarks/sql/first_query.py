"""Is a real model's first query right, for a question whose right query it was never taught?

    python -m benchmarks.sql.first_query DATA/sql --model NAME --base-url URL --answers FOLDER

Each database is taught by its first 24 recorded runs. Each question is a new user's, and the reply is forced
to be a `run_sql` call. The model is told:

    nothing    only the task
    nearest    the 3 nearest taught questions with their last working query, as Vanna's tool memory does
    schema     every table with its columns
    default    what the middleware adds
    trusting   the same with share_after=1

Our arms run through `machine.evaluate`, which also compares each with nothing. Pass `--answers`, or that
side is paid for again. Tune with `--split tuning`, which shares no database with the test.
"""

import json
from collections import Counter
from typing import Any, get_args

from langchain_core.language_models import BaseChatModel

from benchmarks.sql.agents import (
    SHARE_AFTER,
    attempts,
    connect,
    model_parser,
    open_machine,
    replay_run,
    sql_agent,
)
from benchmarks.sql.data import Database, Grade, Run, question, split
from benchmarks.sql.nearest import nearest_examples
from lg_learning import Case, LearningMachine

ARMS = ["nothing", "nearest", "schema", *SHARE_AFTER]
SYSTEM = "Answer the question with one SQLite query. Call run_sql at once."

Row = dict[str, str]


def first_query(
    model: BaseChatModel, database: Database, run: Run, system: str, machine: LearningMachine | None = None
) -> Row:
    agent = sql_agent(model, database, system=system, machine=machine)
    query = next(
        (query for query, _ in attempts(agent.invoke({"messages": [question(run)]})["messages"])), ""
    )
    grade = database.grade(query, run["gold"]) if query else "failed"
    return {"database": database.name, "question": question(run), "query": query, "grade": grade}


def baseline(model: BaseChatModel, databases: list[Database], arm: str, rewards: bool) -> list[Row]:
    rows = []
    for database in databases:
        tables = "\n".join(f"{table}({', '.join(columns)})" for table, columns in database.schema().items())
        for run in database.untaught():
            system = SYSTEM
            if arm == "nearest":
                system += nearest_examples(database, run, rewards)
            elif arm == "schema":
                system += f"\n\nTables:\n{tables}"
            rows.append(first_query(model, database, run, system))
            print(arm, len(rows), rows[-1]["grade"], rows[-1]["query"], flush=True)
    return rows


def learning(model: BaseChatModel, databases: list[Database], arm: str, rewards: bool) -> list[Row]:
    by_name = {database.name: database for database in databases}
    with open_machine(arm) as machine:
        for run in (run for database in databases for run in database.teaching):
            replay_run(machine, run, reward=rewards)

        def agent(run: dict[str, Any]) -> Row:
            return first_query(model, by_name[run["agent"]], run, SYSTEM, machine)

        cases = [Case(run, user_id=run["user_id"]) for database in databases for run in database.untaught()]
        result = machine.evaluate(agent, cases, score=lambda _, row: row["grade"] == "right")
    if errors := [run.error for run in result.runs if run.error]:
        raise RuntimeError(f"{len(errors)} runs raised, the first with {errors[0]}")
    print(f"\n{arm}, against nothing: {result}", flush=True)
    return [run.output for run in result.runs if run.learned]


def main() -> None:
    parser = model_parser(__doc__, ARMS)
    parser.add_argument("--rewards", action="store_true", help="teach with the recorded rewards")
    options = parser.parse_args()
    model = connect(options)
    databases = [each for each in split(options.data)[options.split] if each.untaught()]
    print("Questions:", ", ".join(f"{each.name} {len(each.untaught())}" for each in databases), flush=True)

    results: dict[str, list[Row]] = {}
    for arm in options.arms:
        results[arm] = (learning if arm in SHARE_AFTER else baseline)(model, databases, arm, options.rewards)
        if options.out:
            options.out.write_text(json.dumps(results, indent=1), encoding="utf-8")

    print("\n| Arm | Right | Runs, but wrong | Fails | Of these, no call |\n|---|---|---|---|---|")
    for arm, rows in results.items():
        grades = Counter(row["grade"] for row in rows)
        cells = [arm, *(grades[grade] for grade in get_args(Grade)), sum(not row["query"] for row in rows)]
        print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
