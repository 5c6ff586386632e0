"""The plots of a ball-in-cup run."""

import numpy as np
from matplotlib.figure import Figure

from robotrl.episode import Trace
from robotrl.reporting.history import History
from robotrl.reporting.plots import BLUE, GREY, SIDES, new_figure, svg
from robotrl.robot.spec import RobotModel


def ball_paths(model: RobotModel, traces: dict[str, Trace]) -> bytes:
    toy = model.toy
    assert toy is not None
    figure = Figure((9, 4.4), layout="compressed")
    panels = figure.subplots(1, len(traces), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (label, trace) in zip(panels, traces.items(), strict=True):
        times = trace.times
        joints = trace.resampled("position", times) if "position" in trace.layout else trace.commanded(times)
        _, rim, opening = toy.carried(model.body, model.hinge_angles(joints))
        down, across = -toy.cup_depth_m * opening[-1], toy.cup_radius_m * np.cross((0, 1, 0), opening[-1])
        cup = rim[-1] + np.array([across, across + down, down - across, -across])
        axes.plot(*trace["ball"][:, ::2].T, ".-", color=SIDES[label], lw=0.8, ms=3, label="ball")
        axes.plot(*rim[:, ::2].T, color="black", lw=0.6, ls=":", label="rim")
        axes.plot(*cup[:, ::2].T, color="black", lw=1.5, label="cup, at the end")
        axes.set(title=label, xlabel="forward, m", aspect="equal")
    panels[0].set_ylabel("up, m")
    figure.legend(handles=panels[-1].lines, loc="outside upper center", ncols=3)
    return svg(figure)


def successes(history: History) -> bytes:
    figure, axes = new_figure(2.2)
    numbers, hits = np.array(history.successes, dtype=float).T
    shares = [100 * hits[max(index - 9, 0) : index + 1].mean() for index in range(len(hits))]
    axes.plot(numbers[hits > 0], 108 * hits[hits > 0], "|", color=BLUE, label="success")
    axes.plot(numbers, shares, color=GREY, label="share of the last ten")
    axes.set(xlabel="search trial", ylabel="%", ylim=(-3, 115), xlim=(0, history.summary.trials + 1))
    figure.legend(loc="outside upper center", ncols=2)
    return svg(figure)
