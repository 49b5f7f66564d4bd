"""A report as a matplotlib figure."""

from collections.abc import Sequence
from io import BytesIO
from textwrap import wrap
from typing import Any

from lg_learning.display import formatting
from lg_learning.display.html import Chart, learning_curve
from lg_learning.errors import requires_extra

with requires_extra("notebook", "A plot"):
    from matplotlib import rc_context
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, FigureBase
    from matplotlib.ticker import PercentFormatter, StrMethodFormatter

MAX_LESSONS = 10
_TONES = {"accent": "#4f5bd5", "bad": "#d4403a", "good": "#1a8a52", "quiet": "#6b7280"}
_STYLE = {
    "text.parse_math": False,  # A lesson may speak of $5 and $10.
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": "#c9ccd4",
    "axes.axisbelow": True,
    "grid.color": "#e8eaef",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


class ReportFigure(Figure):
    """Shows itself in a notebook, once, whether or not pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def plot(report: Any) -> Figure:
    """Draw a `Report`: its learning curve, and each lesson's confidence and lift."""
    lessons = report.lessons[:MAX_LESSONS]
    heights = (3, 1 + 0.45 * max(1, len(lessons)))
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = ReportFigure(figsize=(9, sum(heights)))
        figure.set_layout_engine("constrained", w_pad=0.1, h_pad=0.1)
        rows = figure.add_gridspec(2, height_ratios=heights)
        top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
        _curve(top.subplots(), learning_curve(report.periods))
        _lessons(bottom, lessons, len(report.lessons))
    return figure


def _curve(axes: Axes, chart: Chart) -> None:
    axes.set_title("Learning curve")
    if not chart.lines:
        _note(axes, "No run has called a tool or been scored yet.")
        return
    for line in chart.lines:
        runs, shares, _ = zip(*line.points, strict=True)
        axes.plot(runs, shares, "o-", color=_TONES[line.tone], markersize=4, label=line.name, clip_on=False)
    axes.set(xlim=(0, chart.end), ylim=(-0.03, 1.03), xticks=chart.ticks, xlabel=chart.axis)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)


def _lessons(figure: FigureBase, lessons: Sequence[Any], total: int) -> None:
    if not lessons:
        axes = figure.subplots()
        axes.set_title("Lessons")
        _note(axes, "Nothing has been learned yet.")
        return
    names, confidence, lift = figure.subplots(1, 3, sharey=True, width_ratios=(2, 1, 1.2))
    names.set_title("Lessons" if len(lessons) == total else f"The {len(lessons)} lessons with most evidence")
    names.set(ylim=(len(lessons) - 0.5, -0.5), yticks=[])
    names.set_axis_off()
    confidence.set_title("Confidence")
    confidence.set(xlim=(0, 1.25), xticks=(0, 0.5, 1))
    lift.set_title("Lift, with its 95% interval")
    lift.set(xlim=(-1.05, 1.05), xticks=(-1, -0.5, 0, 0.5, 1))
    for axes in (confidence, lift):
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="x")
    for row, lesson in enumerate(lessons):
        state = formatting.state(lesson)
        text = lesson.text if state == "active" else f"({state}) {lesson.text}"
        names.text(
            0, row, "\n".join(wrap(text, 56, max_lines=2, placeholder=" …")), va="center", clip_on=True
        )
        tone = "accent" if lesson.status == "active" else "quiet"
        bar = confidence.barh(row, lesson.confidence, height=0.4, color=_TONES[tone])
        confidence.bar_label(bar, [formatting.percent(lesson.confidence)], padding=4)
        if found := lesson.lift:
            tone = "good" if found.low > 0 else "bad" if found.high < 0 else "quiet"
            lift.plot((found.low, found.high), (row, row), color=_TONES[tone], linewidth=2)
            lift.plot(found.estimate, row, "o", color=_TONES[tone])
    if any(lesson.lift for lesson in lessons):
        lift.axvline(0, color=_TONES["quiet"], linewidth=0.8, zorder=1)
    else:
        lift.text(0.5, 0.5, "Needs a holdout.", ha="center", color=_TONES["quiet"], transform=lift.transAxes)
        lift.set_axis_off()


def _note(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.5, text, ha="center", color=_TONES["quiet"], transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])
