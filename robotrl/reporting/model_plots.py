"""The plots of a PILCO run: what its model expected, beside what happened."""

import numpy as np
from matplotlib.figure import Figure

from robotrl.episode import Trace
from robotrl.reporting.history import History
from robotrl.reporting.plots import BLUE, GREY, mark_stops, new_figure, svg
from robotrl.robot.joint_signals import joint_signals
from robotrl.robot.spec import RobotSpec
from robotrl.types import Json

_MAX_SIGNALS = 8


def forecasts(history: History) -> bytes | None:
    """The first and the last planned trials of the search, and the result."""
    plans, model = history.plans, history.summary.header.model
    tried = [
        (f"Trial {number}" + ", with noise not predicted" * plan["noisy"], plan, trace)
        for number, plan, trace in plans
        if trace
    ]
    shown: list[tuple[str, Json, Trace]] = tried[:1] + tried[1:][-1:]
    if history.summary.verdict and "Result" in history.traces:
        shown.append(("Result", plans[-1][1], history.traces["Result"]))
    if not shown:
        return None
    layout = shown[0][2].layout
    if model.joints:
        observed = joint_signals(RobotSpec(model, 1.0, layout), ("position", "velocity", "tilt"))
        columns = observed.read(np.zeros(0), np.arange(float(layout.size + 2)))
        places = {signal.name: int(column) for signal, column in zip(observed.signals, columns, strict=True)}
    else:
        places = {f"x{n}": n for n in range(layout.size)}
    if not (names := [name for name in shown[0][1]["forecast"] if name in places][:_MAX_SIGNALS]):
        return None
    figure = Figure((9, 0.9 + 1.35 * len(names)), layout="constrained")
    panels = figure.subplots(len(names), len(shown), sharex=True, squeeze=False)
    for column, (title, plan, trace) in zip(panels.T, shown, strict=True):
        for axes, name in zip(column, names, strict=True):
            low, middle, high = plan["forecast"][name]["band"]
            times = plan["step_s"] * np.arange(len(middle))
            axes.fill_between(times, low, high, color=BLUE, alpha=0.18, lw=0, label="95 % band, predicted")
            axes.plot(times, middle, color=BLUE, lw=0.8, label="its middle")
            axes.plot(
                trace.times, trace.observations[:, places[name]], color="black", lw=1.2, label="measured"
            )
        column[0].set_title(title)
        column[-1].set_xlabel("time, s")
    for axes, name in zip(panels[:, 0], names, strict=True):
        axes.set_ylabel(f"{name}\n{shown[0][1]['forecast'][name]['unit']}")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return svg(figure)


def cost_by_experience(history: History) -> bytes:
    """Each trial stands at the experience that its controller was learnt from."""
    figure, axes = new_figure(2.8)
    summary = history.summary
    as_cost = summary.unit == "closeness"
    before = np.concatenate([[0.0], np.cumsum(history.seconds)])

    def cost(score: float) -> float:
        return 1 - score if as_cost else -score

    times = [before[n - 1] for n, _ in history.scores]
    axes.plot(times, [cost(score) for _, score in history.scores], "o-", color=BLUE, label="trial")
    mark_stops(axes, [before[n - 1] for n in history.stops], 0.97)
    if as_cost:
        times = [before[n - 1] for n, _, _ in history.plans]
        axes.plot(times, [plan["cost"] for _, plan, _ in history.plans], "s:", color=GREY, label="predicted")
    if verdict := summary.verdict:
        mean, margin = cost(verdict.result.mean), verdict.result.high - verdict.result.mean
        axes.errorbar(before[-1], mean, margin, fmt="D", color="black", capsize=4, label="result")
    axes.set(
        xlabel="experience, s",
        ylabel="mean cost of a step" if as_cost else f"cost: the score negated, {summary.unit}",
    )
    figure.legend(loc="outside upper center", ncols=4)
    return svg(figure)
