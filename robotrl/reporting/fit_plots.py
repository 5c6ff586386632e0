"""A robot's measured motion beside the simulator's prediction of it."""

from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from robotrl.reporting.plots import BLUE, GREY, RED, STYLE, svg
from robotrl.sysid.recordings import Recording
from robotrl.types import Array

_MOST_LOGS = 4


def measured_and_predicted(joints: list[str], logs: Sequence[Recording], predicted: Sequence[Array]) -> bytes:
    """Two columns for each of the logs that are predicted worst. A joint's error is too small to see in the first."""
    pairs = sorted(zip(logs, predicted, strict=True), key=lambda pair: -pair[0].error_rad(pair[1]))[
        :_MOST_LOGS
    ]
    shown = np.flatnonzero(np.any([np.isfinite(log.positions).any(axis=0) for log, _ in pairs], axis=0))
    with matplotlib.rc_context(STYLE):
        figure = Figure((12, (0.8 + 1.3 * len(shown)) * len(pairs)), layout="constrained")
        for part, (log, path) in zip(figure.subfigures(len(pairs), squeeze=False).flat, pairs, strict=True):
            part.suptitle(f"{log.name}: {log.error_rad(path):.4f} rad")
            panels = part.subplots(len(shown), 2, sharex=True, squeeze=False)
            for (angles, errors), joint in zip(panels, shown, strict=True):
                angles.plot(log.times, log.positions[:, joint], color=GREY, lw=1.6, label="measured")
                angles.plot(log.times, path[:, joint], color=BLUE, lw=0.7, label="predicted")
                errors.plot(log.times, (path - log.positions)[:, joint], color=RED, lw=0.7)
                angles.set_ylabel(joints[joint])
            panels[0, 0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, title=None)
            panels[0, 0].set_title("angle, rad", loc="right")
            panels[0, 1].set_title("predicted − measured, rad", loc="right")
            for axes in panels[-1]:
                axes.set_xlabel("s")
        return svg(figure)
