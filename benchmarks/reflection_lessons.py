"""Prints the lessons that a real model draws from five corrections and five recoveries.

python -m benchmarks.reflection_lessons --model smollm3 --base-url http://127.0.0.1:8080/v1

The model also judges each conversation, so a correction that it misses teaches nothing. A recovery that the
rules explain costs no reflection, and its lesson is theirs. Each case has words that a usable lesson must
hold. That is only a first filter: read the lessons.
"""

import argparse
import json
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from langchain.chat_models import init_chat_model

from benchmarks.learning.answer_cache import AnswerCache
from lg_learning import ExtractionConfig, LearningMachine

TIMEOUT = 7200
ORIGINS = ("reflection", "tool_failure")


class Case(NamedTuple):
    """A request, a first attempt, and a second one. Each attempt is a tool's input and its result."""

    tool: str
    request: str
    first: tuple[str, str]
    objection: str | None
    second: tuple[str, str]
    wanted: str


CASES = [
    Case(
        "sql",
        "How many people signed up in May?",
        ("select count(*) from users where month = 5", "840"),
        "No, that counts our test accounts. They are never part of sign-ups.",
        ("select count(*) from users where month = 5 and not is_test", "791"),
        "test",
    ),
    Case(
        "sql",
        "What did we spend in Q1?",
        ("select sum(amount) from costs where month between 1 and 3", "52000"),
        "Wrong months. The company's financial year starts in April.",
        ("select sum(amount) from costs where month between 4 and 6", "61000"),
        "april",
    ),
    Case(
        "shell",
        "Open a pull request for this fix.",
        ("gh pr create --base main", "Opened against main"),
        "Not main. In this repository all pull requests go to develop.",
        ("gh pr edit --base develop", "Base changed to develop"),
        "develop",
    ),
    Case(
        "search_docs",
        "How do I rotate an API key?",
        ("rotate key", "v1 guide (archived): call /keys/reset"),
        "That is the archived guide, it no longer works.",
        ("rotate key version:current", "Current guide: call /keys/rotate"),
        "archived|current",
    ),
    Case(
        "sql",
        "Wie viele offene Tickets haben wir?",
        ("select count(*) from tickets where state = 'open'", "14"),
        "Nein, wartende Tickets zählen auch als offen.",
        ("select count(*) from tickets where state in ('open', 'waiting')", "31"),
        "wait|wartend",
    ),
    Case(
        "sql",
        "Which invoices are unpaid?",
        ("select id from invoices where not paid", "Error: no such column: paid"),
        None,
        ("select id from invoices where settled_at is null", "[7, 9]"),
        "settled_at",
    ),
    Case(
        "sql",
        "Count the orders from Spain.",
        ("select count(*) from orders where country = 'ES'", "Error: no such column: country"),
        None,
        ("select count(*) from orders join addresses using (address_id) where iso = 'ES'", "55"),
        "addresses",
    ),
    Case(
        "shell",
        "Run the specs.",
        ("rspec spec", "Error: LoadError: gem rails_helper not found"),
        None,
        ("bundle exec rspec spec", "88 examples, 0 failures"),
        "bundle exec",
    ),
    Case(
        "sql",
        "Show sales by month.",
        ("select month(sold_at), sum(total) from sales group by 1", "Error: no such function: month"),
        None,
        ("select strftime('%m', sold_at), sum(total) from sales group by 1", "[['01', 300]]"),
        "strftime",
    ),
    Case(
        "python",
        "Add this row to the table.",
        ("df = df.append(row)", "Error: 'DataFrame' object has no attribute 'append'"),
        None,
        ("df = pd.concat([df, pd.DataFrame([row])])", "ok"),
        "concat",
    ),
]


def conversation(case: Case) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": "You help a company's staff. Use your tools to do what they ask."},
        {"role": "user", "content": case.request},
    ]
    for id, (given, result) in (("a", case.first), ("b", case.second)):
        function = {"name": case.tool, "arguments": json.dumps({"query": given})}
        call = {"id": id, "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": id, "content": result})
        if id == "b" or case.objection:
            messages.append({"role": "assistant", "content": f"Here is the result: {result}"})
        if id == "a" and case.objection:
            messages.append({"role": "user", "content": case.objection})
    return messages


def run(model: Any, *, judge: bool) -> None:
    passed = 0
    options: dict[str, Any] = {"extraction": ExtractionConfig(timeout=TIMEOUT, max_calls=2), "judge": judge}
    if not judge:
        options |= dict.fromkeys(("user_profile", "user_memory", "session_context", "entity_memory"), False)
    for case in CASES:
        with (
            TemporaryDirectory() as folder,
            LearningMachine(model, storage=folder, **options) as machine,
        ):
            [trace] = machine.remember(conversation(case), user_id="ann", at="2025-03-04T10:00Z")
            machine.flush(timeout=None)
            trace = machine.traces.get(trace.id)
            lessons = [each for each in machine.learnings.list() if each.origin in ORIGINS]
            passed += any(re.search(case.wanted, each.text, re.IGNORECASE) for each in lessons)
            reflections = machine.status().counters.get("reflections", 0)
            print(f"{case.request} (score {trace.reward}, corrected {trace.corrected}, {reflections=})")
            for lesson in lessons:
                print(f"    {lesson.origin}: {lesson.text}", flush=True)
            for item in trace.dropped:
                print(f"    dropped from {item.store}: {item.text}: {item.reason}", flush=True)
    print(f"{passed} of {len(CASES)} have a lesson with the wanted words")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", required=True, help='"provider:name", or a name with --base-url')
    parser.add_argument("--base-url", help="an OpenAI-compatible server")
    parser.add_argument("--max-tokens", type=int, default=800, help="high enough that answers end")
    parser.add_argument("--answers", type=Path, help="a folder that keeps the answers, by exact request")
    parser.add_argument("--no-judge", action="store_true", help="only reflect; wording shows a correction")
    options = parser.parse_args()
    server = {"model_provider": "openai", "base_url": options.base_url, "temperature": 0}
    server |= {"api_key": os.environ.get("OPENAI_API_KEY", "none"), "timeout": TIMEOUT, "max_retries": 0}
    cache = options.answers and AnswerCache(options.answers)
    run(
        init_chat_model(
            options.model, max_tokens=options.max_tokens, cache=cache, **(server if options.base_url else {})
        ),
        judge=not options.no_judge,
    )


if __name__ == "__main__":
    main()
