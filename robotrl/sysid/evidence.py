"""What a trial says about a robot: its signals, as a replay of it should give them again."""

from typing import NamedTuple

import numpy as np
import scipy

from robotrl.episode import Ending, Episode, Trace
from robotrl.robot.spec import RobotModel
from robotrl.tasks.places import bridged
from robotrl.tasks.walk import pace
from robotrl.types import Array

# The error that a good simulator still has in a channel, how many independent readings a second it gives, and the
# time over which it is smoothed. A footfall that comes a moment sooner says little, and an IMU may be late.
_CHANNELS = {
    "position": (0.003, 2.0, 0.04),
    "load": (0.01, 2.0, 0.04),
    "tilt": (0.01, 0.5, 0.3),
    "heading": (0.02, 0.5, 0.1),
    "location": (0.02, 0.5, 0.1),
    "passive_position": (0.02, 1.0, 0.04),
    "ball": (0.01, 2.0, 0.04),
}
# How much these vary does not depend on timing at all: its error as a share, and the least that is more than noise.
_SWINGS = {"tilt": (0.2, 0.03), "gyro": (0.2, 0.1)}
_CURRENT_ERROR, _SCORE_ERROR = 0.03, 0.1  # as shares
_LEAST_A = 0.1  # of the continuous current


class Signal(NamedTuple):
    """Columns that share an expected error. Each has a row for each moment, and the robot's come first."""

    values: Array  # (1 + replays, moments, columns)
    error: float
    readings: float  # how many independent ones a column is worth


def signals(model: RobotModel, trial: Episode, replays: list[Episode]) -> list[Signal]:
    """A replay with no trace must have been left out."""
    assert trial.trace
    times, traces = trial.trace.times, [each.trace for each in (trial, *replays) if each.trace]
    step_s, found = times[-1] / (len(times) - 1), []
    # A replay that ended early stays where it ended.
    rows = [bridged(each, model)[np.minimum(np.arange(len(times)), len(each.times) - 1)] for each in traces]
    seen = [
        name
        for name in traces[0].layout.sizes
        if name in traces[1].layout and np.isfinite(traces[0][name]).mean() > 0.5
    ]

    def channel(name: str) -> Array:
        return np.array([own[:, trace.layout.slices[name]] for own, trace in zip(rows, traces, strict=True)])

    for name, (error, rate, smoothing_s) in _CHANNELS.items():
        if name in seen:
            values = channel(name)
            if name == "heading":
                values = np.unwrap(values, axis=1) - values[:, :1]
            elif name == "location":
                # Unless one sensor gives both, it measures only the distance ahead.
                posed = trial.trace.layout.has_pose
                values = _from_the_start(values, channel("heading") if posed else 0 * values)[
                    ..., : 1 + posed
                ]
            smooth = scipy.ndimage.gaussian_filter1d(values, smoothing_s / step_s, axis=1)
            found.append(Signal(smooth[:, :: max(int(smoothing_s / step_s), 1)], error, rate * times[-1]))
    for name, (error, least) in _SWINGS.items():
        if name in seen:
            found.append(Signal(np.log(channel(name).var(axis=1, keepdims=True) + least**2) / 2, error, 1.0))
    if "current" in seen:
        least_a = _LEAST_A * model.figure("continuous_current_a")
        squares = (channel("current") ** 2).mean(axis=1, keepdims=True)
        found.append(Signal(np.log(squares + least_a**2) / 2, _CURRENT_ERROR, 1.0))
    # A tape or a typed miss gives no more than the score.
    if trial.ending is Ending.FINISHED and pace(trial) and not {"location", "ball"} & set(seen):
        shares = [pace(each) / pace(trial) for each in (trial, *replays)]
        found.append(Signal(np.clip(shares, -2, 4)[:, None, None], _SCORE_ERROR, 1.0))
    return found


def says_something(trace: Trace | None) -> bool:
    return trace is not None and len(trace.times) > 2


def _from_the_start(places: Array, headings: Array) -> Array:
    path = (places - places[:, :1]) @ (1, 1j) * np.exp(-1j * headings[:, :1, 0])
    return np.stack([path.real, path.imag], axis=-1)
