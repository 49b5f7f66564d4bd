"""A report as plain text."""

from collections.abc import Sequence

from lg_learning.display.words import MISSING, number, one_line, score, state
from lg_learning.manage.overview.report import Report

_ROWS = 12


def describe(report: Report) -> str:
    cost = report.cost
    counts = ", ".join(f"{count:,} {status}" for status, count in sorted(report.lesson_counts.items()))
    errors = f"{report.tool_errors:,} failed ({_share(report.error_rate)})"
    summary = [
        f"Runs: {report.runs:,}, of which {report.scored:,} scored. Mean reward: {score(report.reward)}",
        f"Tool calls: {report.tool_calls:,}, of which {errors}",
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
        )
        for each in report.periods
    ]
    tools = [(each.name, each.tool_calls, each.tool_errors, _share(each.error_rate)) for each in report.tools]
    lessons = [
        (
            *(str(each.id), state(each), score(each.confidence), each.shown),
            *(score(each.outcome), score(each.baseline), str(each.lift or MISSING), each.text),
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
