"""Values as plain text, for terminals and templates. The templates escape it."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from lg_learning.runtime import clock
from lg_learning.text.truncation import truncate

# Store names are part of the storage format. `records` imports this package, so they are repeated here.
LESSONS, TURNS = "learned_knowledge", "turn"
MISSING = "–"
_REPORT_ROWS = 12
DONE = {"approve": "Approved", "reject": "Rejected", "retire": "Retired", "restore": "Restored"}
# Control characters, and those that turn the direction of text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STORES = {
    "user_profile": ("Profile", "Profile"),
    "user_memory": ("Memory", "Memories"),
    "session_context": ("Session", "Sessions"),
    "entity_memory": ("Entity", "Entities"),
    LESSONS: ("Lesson", "Lessons"),
    TURNS: ("Past turn", "Past turns"),
}
_ORIGINS = {
    "app": "written by the app or an operator",
    "turn": "said in a conversation",
    "extraction": "extracted from a conversation",
    "agent": "saved by the agent",
    "tool_failure": "learned from a tool failure",
    "reflection": "learned from a scored run",
    "mined": "mined from past traces",
    "working_names": "learned from calls that worked",
    "example": "kept from a run that worked",
    "workflow": "learned from runs that worked",
}
LESSON_KINDS = {
    "tool fix": ("tool_failure",),
    "names": ("working_names",),
    "example": ("example",),
    "workflow": ("workflow",),
    "by the learner": ("reflection", "mined", "extraction"),
    "by the agent": ("agent",),
    "by the app": ("app",),
}
"""The kinds of lesson, each with its origins."""


def kind(store: str, many: bool = False) -> str:
    """What a store's records are called."""
    return _STORES[store][many] if store in _STORES else label(store)


def named(record: Any) -> str:
    """A record as a sentence names it, such as "memory #12"."""
    return f"{kind(record.store).lower()} #{record.id}"


def label(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def origin(record: Any) -> str:
    return str(_ORIGINS.get(record.origin, record.origin))


def lesson_kind(lesson: Any) -> str:
    """One of `LESSON_KINDS`, or "override", which stays one after it is approved or reworded."""
    if lesson.key.startswith("override:") or lesson.meta.get("override"):
        return "override"
    return next(
        (name for name, origins in LESSON_KINDS.items() if lesson.origin in origins), str(lesson.origin)
    )


def state(record: Any) -> str:
    """A record's or a lesson report's status, with "expired" and "unshared" told apart from "active"."""
    if record.status != "active":
        return str(record.status)
    if getattr(record, "until", None) and record.until <= clock.now():
        return "expired"
    is_lesson = getattr(record, "store", LESSONS) == LESSONS
    return "unshared" if is_lesson and not record.shared else "active"


def number(value: float | None) -> str:
    return MISSING if value is None else f"{value:,.0f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def score(value: float | None) -> str:
    return MISSING if value is None else f"{value:.2f}"


def percent(value: float | None) -> str:
    """A share as a percentage, never rounded to 0% or 100%."""
    if value is None:
        return MISSING
    if 0 < value < 0.1:
        return "<0.1%" if value < 0.001 else f"{value:.1%}"
    return ">99%" if 0.99 < value < 1 else f"{value:.0%}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return "<1 ms" if seconds < 0.001 else f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def when(moment: datetime | None) -> str:
    return MISSING if moment is None else f"{moment.day} {moment:%b %Y, %H:%M}"


def plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def opening(trace: Any) -> Any:
    """The run's first user message, or else its input."""
    return next((message.text for message in trace.messages if message.role == "user"), trace.input)


def quotes(record: Any) -> list[str]:
    """The user's words that the learner gave as the evidence for a record, or for its parts."""
    holders = [record.meta, *record.meta.get("parts", {}).values()]
    return list(dict.fromkeys(each["quote"] for each in holders if "quote" in each))


def one_line(value: object, limit: int | None = None) -> str:
    """A value on one line, with control characters escaped so that it is safe in a terminal."""
    text = " ".join(str(value).split())
    short = truncate(text, limit) if limit else text
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), short)


def spelt_out(text: str) -> str:
    """The text with each character that a reader would not see, and a model would, written as its code."""
    return "".join(each if each.isprintable() or each.isspace() else f"[U+{ord(each):04X}]" for each in text)


def agent_costs(report: Any) -> list[tuple[str, str]]:
    """What a `Report` says of the agent's own cost, as names and sentences."""
    lines, tokens = [], report.input_tokens + report.output_tokens
    if report.model_calls:
        each = f"{score(report.model_calls_per_run)} calls and {number(report.tokens_per_run)} tokens a run"
        lines.append(("Agent", f"{counted(report.model_calls, 'model call')}, {tokens:,} tokens; {each}"))
    for name, used in (
        ("Wasted on failed calls", report.wasted_tokens),
        ("Recalled text", report.recalled_tokens),
    ):
        if used:
            lines.append((name, f"{used:,} tokens" + (f" ({percent(used / tokens)})" if tokens else "")))
    measures = ("tokens", "model_calls", "failed_calls")
    saved = [
        _fewer(name.replace("_", " "), saving)
        for name in measures
        if (saving := getattr(report.savings, name, None))
    ]
    return [
        *lines,
        ("Effect of lessons on a run", "; ".join(saved) or "not known without enough held-out threads"),
    ]


def _fewer(things: str, saving: Any) -> str:
    """A saving in words, since a plus sign would read as more: "0.30 fewer model calls (0.01 to 0.59)"."""
    sign, word = (1, "fewer") if saving.estimate >= 0 else (-1, "more")
    shown = number if abs(saving.estimate) >= 10 else score
    low, high = sorted((sign * saving.low, sign * saving.high))
    return f"{shown(abs(saving.estimate))} {word} {things} ({shown(low)} to {shown(high)})"


FILTERS = (
    agent_costs,
    quotes,
    kind,
    label,
    named,
    origin,
    lesson_kind,
    spelt_out,
    state,
    number,
    counted,
    score,
    percent,
    duration,
    when,
    plain,
    opening,
    truncate,  # In place of Jinja's own, which lets a text run past the limit.
)


def report_text(report: Any) -> str:
    """A `Report` as a summary and three plain-text tables."""
    cost = report.cost
    counts = ", ".join(f"{count:,} {status}" for status, count in sorted(report.lesson_counts.items()))
    errors = f"{report.tool_errors:,} failed ({_share(report.error_rate)})"
    summary = [
        f"Runs: {report.runs:,}, of which {report.scored:,} scored. Mean reward: {score(report.reward)}",
        f"Tool calls: {report.tool_calls:,}, of which {errors}",
        *(f"{name}: {text}" for name, text in agent_costs(report)),
        f"Lessons: {counts or 'none'}",
        f"Learner: {cost.calls:,} calls ({cost.failed_calls:,} failed), {cost.input_tokens:,} tokens in, "
        f"{cost.output_tokens:,} out, {cost.seconds:,.1f} s",
    ]
    periods = [
        (
            f"{each.start:%Y-%m-%d %H:%M:%S}",
            each.runs,
            score(each.reward),
            each.tool_calls,
            _share(each.error_rate),
            score(each.model_calls_per_run),
            number(each.tokens_per_run),
        )
        for each in report.periods
    ]
    tools = [
        (each.name, each.agent, each.tool_calls, each.tool_errors, _share(each.error_rate))
        for each in report.tools
    ]
    lessons = [
        (
            *(str(each.id), state(each), score(each.confidence), each.shown),
            *(score(each.outcome), score(each.baseline), str(each.lift or MISSING), each.text),
        )
        for each in report.lessons
    ]
    tables = (
        _table(
            ("From (UTC)", "Runs", "Reward", "Tool calls", "Failed", "Model calls/run", "Tokens/run"),
            periods,
            len(periods),
        ),
        _table(("Tool", "Agent", "Calls", "Errors", "Failed"), tools, _REPORT_ROWS),
        _table(
            ("Lesson", "Status", "Confidence", "Shown", "With", "Without", "Lift", "Text"),
            lessons,
            _REPORT_ROWS,
        ),
    )
    return "\n\n".join(filter(None, ("\n".join(summary), *tables)))


def evaluation_rows(result: Any) -> list[tuple[str, str, str, str]]:
    """Each measure of an `Evaluation`: its name, its means without and with learning, and the difference."""
    measures = (("Score", result.score, score), ("Failed calls", result.failed_calls, score))
    return [
        (name, shown(each.without_learning), shown(each.with_learning), str(each))
        for name, each, shown in (*measures, ("Tokens", result.tokens, number))
        if each
    ]


def evaluation_verdict(result: Any) -> str:
    verdict = "Better" if result.better else "Worse" if result.worse else "No clear change"
    raised = sum(run.error is not None for run in result.runs)
    crashes = f" The agent raised in {raised:,} of {counted(len(result.runs), 'run')}." if raised else ""
    return f"{verdict} with what was learned, over {counted(result.failed_calls.cases, 'case')}.{crashes}"


def evaluation_text(result: Any) -> str:
    """An `Evaluation` as a verdict and a plain-text table."""
    rows = evaluation_rows(result)
    heads = ("Mean of a run", "Without", "With", "Difference (95% interval)")
    return f"{evaluation_verdict(result)}\n\n{_table(heads, rows, len(rows))}"


def _share(value: float | None) -> str:
    return MISSING if value is None else f"{value:.1%}"


def _table(heads: Sequence[str], rows: Sequence[Sequence[str | int]], limit: int) -> str:
    if not rows:
        return ""
    cells = (
        [number(cell) if isinstance(cell, int) else one_line(cell, 70) for cell in row]
        for row in rows[:limit]
    )
    shown = [heads, *cells]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in shown]
    return "\n".join(lines + ([f"and {len(rows) - limit:,} more"] if len(rows) > limit else []))
