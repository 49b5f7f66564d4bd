"""Replays recorded runs, a user a run, and measures what each run is told before its first call.

    python -m benchmarks.sql.replay DATA/sql/runs.jsonl
    python -m benchmarks.sql.replay DATA/shell-runs.jsonl --arms default --lessons

After an agent's 20th run, a run counts if the text added to its first request holds each of its `names` as a
word. A leak is an earlier user's question, quoted value or long number in the text added to any request,
unless this run holds it too. A leak by default makes the exit status 1. No model is called, so this shows
what a model is told, not what it then does.
"""

import argparse
import html
import re
import sys
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from statistics import mean

from benchmarks.sql.agents import SHARE_AFTER, open_machine, replay_run
from benchmarks.sql.data import Run, answers, calls, failed, question, read_runs
from lg_learning.testing import Request

WARM_UP_RUNS = 20
MIN_LITERAL_LENGTH = 3


@dataclass
class Result:
    told_all: list[bool] = field(default_factory=list)
    characters: list[int] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)
    lessons: list[str] = field(default_factory=list)


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def added_text(request: Request, run: Run) -> str:
    """The request without the run's own messages."""
    own = iter(run["messages"])
    parts = [
        each.text if each.type == "system" else each.text.replace(next(own, {}).get("content") or "", "", 1)
        for each in request.messages
    ]
    return html.unescape("\n".join(parts)).strip()


def literals(run: Run) -> set[str]:
    """The question, and the quoted values and numbers of the calls and of the rows that they read."""
    texts = [text for text, _ in calls(run)] + [rows for query, rows in calls(run) if answers(query, rows)]
    values = {
        "".join(groups).strip("% ")
        for text in texts
        for groups in re.findall(r"""'([^']*)'|"([^"]*)"|\b(\d+)\b""", text)
    }
    return {each.casefold() for each in {question(run), *values} if len(each) >= MIN_LITERAL_LENGTH}


def leaked(told: str, others: set[str], run: Run) -> list[str]:
    own = "\n".join([question(run), *(text for call in calls(run) for text in call)]).casefold()
    told = told.casefold()
    return sorted(
        each
        for each in others
        if each in told and each not in own and re.search(rf"(?<!\w){re.escape(each)}(?!\w)", told)
    )


def error_words(runs: list[Run]) -> set[str]:
    """The unquoted words of errors are the tool's own, even where a row holds the same word."""
    errors = [result for run in runs for _, result in calls(run) if failed(result)]
    return {word for error in errors for word in words(re.sub(r"'.*'", " ", error, flags=re.S))}


def guessed_columns(runs: list[Run]) -> set[str]:
    """A column that an agent guessed is a name, even where a row holds the same word, such as Price."""
    return {
        column.casefold()
        for run in runs
        for query, result in calls(run)
        for column in re.findall(r"Unknown column '(?:\w+\.)?(\w+)'", result)
        if column.casefold() in words(re.sub(r"""'[^']*'|"[^"]*\"""", " ", query))
    }


def replay(agent: str, runs: list[Run], arm: str, rewards: bool, schema_names: set[str]) -> Result:
    result = Result()
    others: set[str] = set()
    public = schema_names | error_words(runs) | guessed_columns(runs)
    with open_machine(arm, agent) as machine:
        for number, run in enumerate(runs):
            told = [added_text(request, run) for request in replay_run(machine, run, reward=rewards)]
            result.leaks += [
                f"{agent}, {run['user_id']}: {each!r}" for each in leaked("\n".join(told), others, run)
            ]
            others |= literals(run) - public
            if number >= WARM_UP_RUNS:
                result.characters.append(len(told[0]))
                if "names" in run:
                    result.told_all.append(words(" ".join(run["names"])) <= words(told[0]))
        result.lessons = [
            f"{agent}: {lesson.text}"
            for lesson in machine.learnings.list(limit=None)
            if lesson.status == "active" and lesson.reach not in ("user", "owner")
        ]
    return result


def schema_names(script: Path) -> set[str]:
    """Tables and columns are names, even where a query quotes them."""
    text = script.read_text(encoding="utf-8") if script.exists() else ""
    return words(" ".join(re.findall(r"CREATE TABLE[^;]*", text)))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="a file of recorded runs, or a folder with runs.jsonl")
    parser.add_argument("--arms", choices=SHARE_AFTER, nargs="+", default=list(SHARE_AFTER))
    parser.add_argument("--rewards", choices=("no", "yes"), nargs="+", default=["no", "yes"])
    parser.add_argument("--agents", nargs="+", help="replay only these agents, such as one database")
    parser.add_argument("--lessons", action="store_true", help="print every shared lesson")
    options = parser.parse_args()
    path = options.data / "runs.jsonl" if options.data.is_dir() else options.data
    runs = read_runs(path)
    if unknown := set(options.agents or ()) - set(runs):
        parser.error(f"no runs of {', '.join(sorted(unknown))}")

    notes = []
    leaks_by_default = False
    print("| Arm | Rewards | Told every name | Mean characters | Others' literals | Shared lessons |")
    print("|---|---|---|---|---|---|")
    for arm, rewards in product(options.arms, options.rewards):
        results = [
            replay(agent, runs[agent], arm, rewards == "yes", schema_names(path.with_name(f"{agent}.sql")))
            for agent in options.agents or runs
        ]
        told = [each for result in results for each in result.told_all]
        sizes = [each for result in results for each in result.characters]
        leaks = [each for result in results for each in result.leaks]
        lessons = [each for result in results for each in result.lessons]
        share = f"{mean(told):.3f} ({sum(told)} of {len(told)})" if told else "-"
        size = f"{mean(sizes):.0f}" if sizes else "-"
        print(f"| {arm} | {rewards} | {share} | {size} | {len(leaks)} | {len(lessons)} |", flush=True)
        if arm == "default" and leaks:
            leaks_by_default = True
            notes += [f"\nLeaks (rewards: {rewards})", *leaks]
        if options.lessons:
            notes += [f"\nShared lessons ({arm}, rewards: {rewards})", *lessons]
    print("\n".join(notes))
    return int(leaks_by_default)


if __name__ == "__main__":
    sys.exit(main())
