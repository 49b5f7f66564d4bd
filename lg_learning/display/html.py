"""The template environment and the charts that notebooks and the dashboard share."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from importlib.resources import files
from itertools import accumulate
from math import log1p, log10
from typing import Any, Literal, NamedTuple

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined

from lg_learning.display import formatting
from lg_learning.display.formatting import LESSONS, TURNS
from lg_learning.display.timeline import differences
from lg_learning.text.tokens import describe

Link = Callable[[str, int | str, str | None], str | None]
"""The address of an "agent", "record", "trace", "user" or a trace's first "failure", where there is one."""


def environment(*loaders: BaseLoader, link: Link, text_limit: int) -> Environment:
    """A Jinja environment with the shared templates. `text_limit` caps the characters shown of one text."""
    writer = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    writer.filters.update({each.__name__: each for each in (*formatting.FILTERS, cell)})
    writer.globals.update(link=link, text_limit=text_limit, LESSONS=LESSONS, TURNS=TURNS)
    writer.globals.update(
        learning_curve=learning_curve, confidence_curve=confidence_curve, differences=differences
    )
    return writer


def cell(value: Any) -> str:
    """Any value as the text of a table cell."""
    if value is None or isinstance(value, datetime):
        return formatting.when(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{round(value, 4):,}" if isinstance(value, float) else describe(value)


@cache
def stylesheet() -> str:
    """The shared CSS, minified because a notebook stores it with each output."""
    source = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    return " ".join(re.sub(r"/\*.*?\*/", "", source, flags=re.DOTALL).split())


class Point(NamedTuple):
    runs: int
    share: float
    note: str


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    tone: Literal["accent", "bad"]
    points: list[Point]


@dataclass(frozen=True)
class Chart:
    """Shares from 0 to 1, against a count of runs."""

    lines: list[Series]
    axis: str
    logarithmic: bool = False

    @cached_property
    def end(self) -> int:
        return max([1, *(point.runs for line in self.lines for point in line.points)])

    @property
    def ticks(self) -> Sequence[int]:
        if self.logarithmic:
            return [0, *(10**power for power in range(int(log10(self.end)) + 1))]
        unit: int = 10 ** int(log10(max(1, self.end / 5)))
        step = next(unit * each for each in (1, 2, 5, 10) if self.end <= 5 * unit * each)
        return range(0, self.end + 1, step)

    def across(self, runs: int) -> float:
        """How far from the left that many runs lie, in percent."""
        return round(100 * (log1p(runs) / log1p(self.end) if self.logarithmic else runs / self.end), 2)


def learning_curve(periods: Sequence[Any]) -> Chart:
    """The mean reward and tool error rate of a report's periods, against the runs so far."""
    rewards, errors = Series("Mean reward", "accent", []), Series("Tool calls that failed", "bad", [])
    for period, runs in zip(periods, accumulate(each.runs for each in periods), strict=True):
        note = f"{formatting.counted(period.runs, 'run')} from {formatting.when(period.start)} UTC"
        for line, share in ((rewards, period.reward), (errors, period.error_rate)):
            if share is not None:
                line.points.append(Point(runs, share, note))
    return Chart([line for line in (rewards, errors) if line.points], "Runs so far")


def confidence_curve(history: Sequence[Any], now: Any) -> Chart:
    """A lesson's confidence history, ending at its current `LessonReport` if there is one."""
    points, earlier, last = [], 0, 0
    for point in history:
        if point.runs < last:  # A restored lesson's count starts again.
            earlier += last
        last = point.runs
        points.append(
            Point(earlier + last, point.confidence, f"{point.event}, {formatting.when(point.at)} UTC")
        )
    if now and now.shown > last:  # The history holds only notable changes.
        points.append(Point(earlier + now.shown, now.confidence, "now"))
    lines = [Series("Confidence", "accent", points)] if len(points) > 1 else []
    return Chart(lines, "Runs that it was shown in (log scale)", logarithmic=True)
