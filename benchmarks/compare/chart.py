"""Each speed ratio as a bar that starts at 1, so that a loss points the other way."""

import itertools
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from benchmarks.compare.figures import Figure
from benchmarks.compare.report import times

INK, MUTED, RULE, BAND = "#1f2933", "#616e7c", "#d9dee3", "#f4f6f8"
FASTER, BOUND, SLOWER = "#0f8b78", "#9aa5b1", "#cf4b3f"
LINE_INCHES, HEAD_INCHES, FOOT_INCHES = 0.28, 1.15, 0.4
GROUP_GAP = 0.5  # in lines
LEFT, RIGHT = 0.47, 0.905  # the bars' share of the width
STYLE = {"font.size": 9.5, "text.color": INK, "svg.hashsalt": "feedline"}


def draw(figures: list[Figure], machine: str, path: Path) -> bool:
    """Write the chart in the format that `path` names. False if there is nothing to show."""
    shown = [each for each in figures if each.comparison.metric == "rate" and each.values]
    if not shown:
        return False
    groups = [list(group) for _, group in itertools.groupby(shown, lambda each: each.work)]
    lines = len(shown) + GROUP_GAP * len(groups)
    height = HEAD_INCHES + LINE_INCHES * lines + FOOT_INCHES
    with matplotlib.rc_context(STYLE):
        canvas = Canvas(figsize=(10, height), facecolor="white")
        axes = canvas.add_axes(
            (LEFT, FOOT_INCHES / height, RIGHT - LEFT, LINE_INCHES * lines / height)
        )
        _scale(axes, shown, lines)
        top = 0.0
        for number, group in enumerate(groups):
            top = _group(axes, group, top, banded=number % 2 == 0)
        _heading(canvas, machine, height)
        canvas.savefig(path, metadata={"Date": None, "Creator": None}, dpi=110)
    return True


def _scale(axes: Any, shown: list[Figure], lines: float) -> None:
    marks = [mark for each in shown for mark in each.values]
    low, high = min(*marks, 1) / 1.15, max(*marks, 1) * 1.15
    axes.set_xscale("log")
    ticks = [tick for tick in (0.1, 0.25, 0.5, 1, 2, 4, 10, 20, 50) if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks], color=MUTED)
    axes.set(xlim=(low, high), ylim=(lines, 0), yticks=[], axisbelow=True, frame_on=False)
    axes.minorticks_off()
    axes.tick_params(length=0)
    axes.grid(axis="x", color=RULE, linewidth=0.7)
    axes.axvline(1, color=INK, linewidth=1, zorder=3)


def _group(axes: Any, group: list[Figure], top: float, banded: bool) -> float:
    """Draw one kind of work from `top` down, and return where it ends."""
    bottom = top + len(group) + GROUP_GAP
    across, margin = axes.get_yaxis_transform(), (0.02 - LEFT) / (RIGHT - LEFT)
    if banded:
        axes.axhspan(top, bottom, margin, 1.17, color=BAND, linewidth=0, zorder=0, clip_on=False)
    first = top + GROUP_GAP / 2 + 0.5
    axes.text(margin + 0.02, first, group[0].work, transform=across, va="center", weight="bold")
    for number, figure in enumerate(group):
        rival = figure.comparison.theirs.name
        axes.text(-0.02, first + number, rival, transform=across, va="center", ha="right")
        _bar(axes, figure, first + number)
    return bottom


def _bar(axes: Any, figure: Figure, y: float) -> None:
    colour = BOUND if figure.comparison.bound else SLOWER if figure.lost else FASTER
    low, high = min(figure.values), max(figure.values)
    axes.barh(y, figure.value - 1, left=1, height=0.62, color=colour, zorder=2)
    axes.plot([low, high], [y, y], color=INK, linewidth=0.9, zorder=4)
    column = {"transform": axes.get_yaxis_transform(), "va": "center", "ha": "right"}
    axes.text(1.15, y, times(figure.value), weight="bold", **column)


def _heading(canvas: Canvas, machine: str, height: float) -> None:
    canvas.text(0.03, 1 - 0.4 / height, "feedline's speed over each peer", size=15, weight="bold")
    about = f"Median ratio of samples per second, on a log scale. {machine}."
    canvas.text(0.03, 1 - 0.66 / height, about, color=MUTED)
    colours = {"faster": FASTER, "slower": SLOWER, "share of what the machine allows": BOUND}
    handles = [
        *(Patch(color=colour, label=label) for label, colour in colours.items()),
        Line2D([], [], label="range over rounds", color=INK, linewidth=0.9),
    ]
    place = {"loc": "center left", "bbox_to_anchor": (0.018, 1 - 0.92 / height)}
    canvas.legend(handles=handles, ncols=len(handles), frameon=False, handlelength=1.2, **place)
