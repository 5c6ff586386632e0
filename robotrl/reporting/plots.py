"""The report's plots, as SVG."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robotrl.episode import Trace
from robotrl.reporting.history import History
from robotrl.robot.spec import RobotModel

STYLE: Any = {
    "text.parse_math": False,  # a joint may be called $x$
    "text.usetex": False,
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
GREY, BLUE, RED = "#7d8590", "#2563b0", "#c0392b"
SIDES = {"Start": GREY, "Result": BLUE}
_MAX_JOINTS = 24


def learning_curve(history: History) -> bytes:
    figure, axes = new_figure(3.2)
    summary = history.summary
    if history.scores:
        axes.plot(*zip(*history.scores, strict=True), ".", color=BLUE, alpha=0.3, label="trial")
        axes.plot(*_running_median(history), color=BLUE, label="running median")
    for field, label, colour in (("score", "mean while exploring", GREY), ("checked", "checked", BLUE)):
        if points := _by_round(history, field):
            axes.plot(*zip(*points, strict=True), ".-", color=colour, label=label)
    mark_stops(axes, history.stops, 0.03)
    if verdict := summary.verdict:
        for label, measured in (("Start", verdict.baseline), ("Result", verdict.result)):
            axes.axhspan(measured.low, measured.high, color=SIDES[label], alpha=0.2, lw=0)
            axes.axhline(
                measured.mean, color=SIDES[label], ls="--", lw=1, label=f"{label.lower()}, measured afresh"
            )
    along, end = ("steps", summary.steps) if summary.steps else ("search trial", summary.trials)
    axes.set(xlabel=along, ylabel=f"score, {summary.unit}", xlim=(0, end + 1))
    if axes.lines:
        figure.legend(loc="outside upper center", ncols=5)
    return svg(figure)


def _by_round(history: History, field: str) -> list[tuple[int, float]]:
    return [(each.steps, value) for each in history.rounds if (value := getattr(each, field)) is not None]


def side_by_side(history: History) -> bytes:
    figure, axes = new_figure(1.7)
    labels, measured = zip(*history.summary.sides()[::-1], strict=True)
    colours = [BLUE if label == "Adapted" else GREY for label in labels]
    axes.barh(
        labels, [m.mean for m in measured], xerr=[m.high - m.mean for m in measured], color=colours, capsize=4
    )
    axes.set(xlabel=f"{history.summary.unit}, with 95 % intervals")
    return svg(figure)


def compared_curves(histories: Sequence[History]) -> bytes:
    figure, axes = new_figure(3.4)
    for number, history in enumerate(histories, 1):
        label = f"{number}. {history.summary.header.config['search']['method']}"
        if rounds := history.rounds:
            means = [math.nan if each.score is None else each.score for each in rounds]
            axes.plot(np.cumsum([each.trials for each in rounds]), means, label=f"{label}, mean of a round")
        else:
            axes.plot(*_running_median(history), label=label)
    axes.set(xlabel="search trial", ylabel=f"running median, {histories[0].summary.unit}")
    figure.legend(loc="outside right upper")
    return svg(figure)


def footfalls(model: RobotModel, traces: dict[str, Trace]) -> bytes:
    names = [model.body.links[foot].name for foot in model.feet]
    figure = Figure((9, 1 + 0.25 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(traces), sharey=True, squeeze=False)[0]
    for axes, (label, trace) in zip(panels, traces.items(), strict=True):
        for row, down in enumerate(trace["contact"].T):
            axes.fill_between(
                trace.times,
                -row - 0.35 * down,
                -row + 0.35 * down,
                step="mid",
                color=SIDES.get(label, BLUE),
                lw=0,
            )
        axes.set_yticks(-np.arange(len(names)), names)
        axes.set(title=label, xlabel="time, s")
    return svg(figure)


def joint_angles(model: RobotModel, trace: Trace) -> bytes:
    names = model.names[:_MAX_JOINTS]
    columns = min(len(names), 3)
    rows = math.ceil(len(names) / columns)
    figure = Figure((9, height := 0.9 + 1.4 * rows))
    # A fixed layout: solving one for this many panels takes longer than drawing them.
    margins = {"left": 0.08, "right": 0.99, "top": 1 - 0.6 / height, "bottom": 0.5 / height, "hspace": 0.4}
    panels = figure.subplots(rows, columns, sharex=True, squeeze=False, gridspec_kw=margins)
    for index, (axes, name) in enumerate(zip(panels.flat, names, strict=False)):
        if model.command.sets_pose:
            axes.plot(
                trace.times[:-1], trace.requested[:, index], color=RED, lw=0.8, ls=":", label="requested"
            )
            axes.plot(trace.times[:-1], trace.applied[:, index], color=GREY, lw=0.8, label="applied")
        if "position" in trace.layout:
            axes.plot(trace.times, trace["position"][:, index], color=BLUE, lw=1.2, label="measured")
        axes.set_title(name + ", m" * model.slides(name), fontsize=9)
    for axes in panels.flat[len(names) :]:
        axes.set_visible(False)
    figure.supxlabel("time, s", fontsize=9)
    figure.supylabel("angle, rad", fontsize=9, x=0.005)
    figure.legend(handles=panels[0, 0].lines, loc="upper center", ncols=3)
    return svg(figure)


def mark_stops(axes: Axes, places: Sequence[float], height: float) -> None:
    """A stop has no score, so it is drawn at a share of the axes' height."""
    if places:
        heights = [height] * len(places)
        axes.plot(places, heights, "x", color=RED, transform=axes.get_xaxis_transform(), label="safety stop")


def _running_median(history: History) -> tuple[list[int], list[float]]:
    values = [score for _, score in history.scores]
    half = max(4, len(values) // 25)
    medians = [float(np.median(values[max(i - half, 0) : i + half + 1])) for i in range(len(values))]
    return [number for number, _ in history.scores], medians


def new_figure(height_in: float) -> tuple[Figure, Axes]:
    figure = Figure((9, height_in), layout="constrained")
    return figure, figure.subplots()


def svg(figure: Figure) -> bytes:
    data = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        figure.savefig(data, format="svg", metadata={"Date": None})
    return data.getvalue()
