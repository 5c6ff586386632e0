"""A drivable gait's envelope, as SVG."""

import numpy as np
from matplotlib.figure import Figure

from robotrl.reporting.plots import BLUE, GREY, svg
from robotrl.store.records import Driving


def envelope(driving: Driving) -> bytes:
    """Two cuts through it, with what each top speed came to."""
    figure = Figure((9, 3.2), layout="constrained")
    for axes, (axis, label) in zip(
        figure.subplots(1, 2), ((1, "left, m/s"), (2, "turn, rad/s")), strict=True
    ):
        shares = np.zeros((4, 3))
        shares[:, [0, axis]] = (1, 0), (0, 1), (-1, 0), (0, -1)
        outline = driving.envelope.commands(shares)
        axes.fill(outline[:, axis], outline[:, 0], fc="#e8ebef", ec=GREY, label="commands that it takes")
        reached = [c.achieved for c in driving.corners if c.achieved and not c.command[3 - axis]]
        if reached:
            axes.plot(*np.array(reached).T[[axis, 0]], "o", color=BLUE, label="achieved")
        axes.set(xlabel=label, ylabel="forward, m/s")
        axes.invert_xaxis()  # as seen from above
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return svg(figure)
