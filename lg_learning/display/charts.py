"""What the charts show. The templates draw them as SVG, and `plots` with matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import log1p, log10
from typing import TYPE_CHECKING, Literal, NamedTuple

from lg_learning.display import words

if TYPE_CHECKING:
    from lg_learning.manage.overview.lesson_report import LessonReport
    from lg_learning.manage.overview.report import Report
    from lg_learning.manage.records.lessons import ConfidencePoint


class Point(NamedTuple):
    runs: int
    share: float
    note: str


@dataclass(frozen=True, slots=True)
class Line:
    name: str
    tone: Literal["accent", "bad"]
    points: list[Point]


@dataclass(frozen=True, slots=True)
class Chart:
    """Shares from 0 to 1, against a count of runs."""

    lines: list[Line]
    axis: str
    logarithmic: bool = False

    @property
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


def learning_curve(report: "Report") -> Chart:
    rewards, errors = Line("Mean reward", "accent", []), Line("Tool calls that failed", "bad", [])
    for period, runs in zip(report.periods, accumulate(each.runs for each in report.periods), strict=True):
        note = f"{words.counted(period.runs, 'run')} from {words.when(period.start)} UTC"
        for line, share in ((rewards, period.reward), (errors, period.error_rate)):
            if share is not None:
                line.points.append(Point(runs, share, note))
    return Chart([line for line in (rewards, errors) if line.points], "Runs so far")


def confidence_curve(history: "Sequence[ConfidencePoint]", now: "LessonReport | None") -> Chart:
    points, earlier, last = [], 0, 0
    for point in history:
        if point.runs < last:  # A restored lesson's count starts again.
            earlier += last
        last = point.runs
        points.append(Point(earlier + last, point.confidence, f"{point.event}, {words.when(point.at)} UTC"))
    if now and now.shown > last:  # The history holds only notable changes.
        points.append(Point(earlier + now.shown, now.confidence, "now"))
    lines = [Line("Confidence", "accent", points)] if len(points) > 1 else []
    return Chart(lines, "Runs that it was shown in (log scale)", logarithmic=True)
