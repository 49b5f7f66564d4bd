"""A report as plain text."""

from collections.abc import Sequence
from textwrap import shorten
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lg_learning.manage.overview.report import Report

_ROWS = 12


def describe(report: "Report") -> str:
    cost = report.cost
    counts = ", ".join(f"{count:,} {status}" for status, count in sorted(report.lesson_counts.items()))
    errors = f"{report.tool_errors:,} failed ({_share(report.error_rate)})"
    summary = [
        f"Runs: {report.runs:,}, of which {report.scored:,} scored. Mean reward: {_mean(report.reward)}",
        f"Tool calls: {report.tool_calls:,}, of which {errors}",
        f"Lessons: {counts or 'none'}",
        f"Learner: {cost.calls:,} calls ({cost.failed_calls:,} failed), {cost.input_tokens:,} tokens in, "
        f"{cost.output_tokens:,} out, {cost.seconds:,.1f} s",
    ]
    periods = [
        (
            each.start.strftime("%Y-%m-%d %H:%M:%S"),
            f"{each.runs:,}",
            _mean(each.reward),
            f"{each.tool_calls:,}",
            _share(each.error_rate),
        )
        for each in report.periods
    ]
    tools = [
        (each.name, f"{each.tool_calls:,}", f"{each.tool_errors:,}", _share(each.error_rate))
        for each in report.tools
    ]
    lessons = [
        (
            str(each.id),
            "private" if each.status == "active" and not each.shared else each.status,
            _mean(each.confidence),
            f"{each.shown:,}",
            _mean(each.outcome),
            _mean(each.baseline),
            str(each.lift or "-"),
            shorten(each.text, 70, placeholder=" …"),
        )
        for each in report.lessons
    ]
    tables = (
        _table(("From (UTC)", "Runs", "Reward", "Tool calls", "Failed"), periods, len(periods)),
        _table(("Tool", "Calls", "Errors", "Failed"), tools, _ROWS),
        _table(
            ("Lesson", "Status", "Confidence", "Shown", "With", "Without", "Lift", "Text"), lessons, _ROWS
        ),
    )
    return "\n\n".join(filter(None, ("\n".join(summary), *tables)))


def _mean(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _printable(text: str) -> str:
    """Stored text must not steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]], limit: int) -> str:
    if not rows:
        return ""
    shown = [heads, *([_printable(cell) for cell in row] for row in rows[:limit])]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in shown]
    return "\n".join(lines + ([f"and {len(rows) - limit:,} more"] if len(rows) > limit else []))
