"""Where a robot was on the floor, by a sensor that now and then jumps: a flipped marker, or a lost echo."""

import math
from dataclasses import replace

import numpy as np

from robotrl.episode import Trace
from robotrl.robot.spec import RobotModel
from robotrl.robot.state import SENSOR_SLACK_M
from robotrl.types import Array

_STEP_S = 0.1  # the longest time between readings that is no gap
_CONFIRMING = 3  # a far place after a gap is believed only from more readings than this
_SETTLED_S = 0.5
_RUNS_SEARCHED = 200


def taken_at(trace: Trace, channel: str) -> Array:
    """When each of a channel's readings was true. A camera's are older than the step that brings them."""
    age = f"{channel}_age"
    return trace.times - np.nan_to_num(trace[age][:, 0]) if age in trace.layout else trace.times


def headings(trace: Trace) -> tuple[Array, Array]:
    """The times at which the heading was read, and its unwrapped values."""
    seen = np.isfinite(heading := trace["heading"][:, 0])
    return taken_at(trace, "heading")[seen], np.unwrap(heading[seen])


def bridged(trace: Trace, model: RobotModel) -> Array:
    """The observations as they were at each step, with no jump and no gap. A reading that never came is zero."""
    trace = without_jumps(trace, model)
    if np.isfinite(trace.observations).all() and not any(
        name.endswith("_age") for name in trace.layout.sizes
    ):
        return trace.observations
    values = np.zeros_like(trace.observations)
    for channel, place in trace.layout.slices.items():
        times = taken_at(trace, channel)
        for column, filled in zip(trace[channel].T, values[:, place].T, strict=True):
            if (seen := np.isfinite(column)).any():
                known = np.unwrap(column[seen]) if channel == "heading" else column[seen]
                filled[:] = np.interp(trace.times, times[seen], known)
    return values


def without_jumps(trace: Trace, model: RobotModel) -> Trace:
    """A place or a heading that the robot could not have reached is no reading. A clean trace is not copied."""
    for channel in ("location", "heading"):
        if channel not in trace.layout:
            continue
        values = trace[channel]
        # A heading is judged by the point a limb's length ahead, so that it needs no unwrapping.
        points = values @ (1, 1j) if channel == "location" else model.reach_m * np.exp(1j * values[:, 0])
        # The usual case, at a fraction of the cost: every step has a reading, and none is far from the last.
        if abs(points[1:] - points[:-1]).max(initial=0.0) <= SENSOR_SLACK_M:
            continue
        seen = np.flatnonzero(np.isfinite(points))
        jumps = seen[
            _jumps(taken_at(trace, channel)[seen], points[seen], model.top_speed_m_s, channel == "location")
        ]
        if len(jumps):
            trace = replace(trace, observations=trace.observations.copy())
            trace[channel][jumps] = math.nan
            if trace.layout.has_pose:
                trace["heading"][jumps] = math.nan
    return trace


def _jumps(times: Array, points: np.ndarray, top_speed_m_s: float, has_codes: bool) -> np.ndarray:
    """A mask of the readings that are off the track.

    Jumps cut the readings into runs. Each run continues the nearest earlier one from which the robot could have
    come, and the track with the most readings is believed. So a marker that stays flipped continues only itself.
    """

    def reach_m(seconds: Array, most_s: float) -> Array:
        return SENSOR_SLACK_M + top_speed_m_s * np.minimum(seconds, most_s)

    cut = abs(points[1:] - points[:-1]) > reach_m(times[1:] - times[:-1], _STEP_S)
    if not cut.any():
        return np.zeros(len(points), dtype=bool)
    ends = np.flatnonzero(np.append(cut, True))
    starts = np.append(0, ends[:-1] + 1)
    weights, parents = ends - starts + 1, np.full(len(ends), -1)
    # The robot starts still and in plain view, so a start that lasts outweighs whatever disagrees with it.
    weights[0] += len(points) * (times[ends[0]] - times[0] >= _SETTLED_S)
    for run, start in enumerate(starts[1:], 1):
        earlier = np.arange(max(run - _RUNS_SEARCHED, 0), run)
        away, seconds = abs(points[start] - points[ends[earlier]]), times[start] - times[ends[earlier]]
        if (possible := away <= reach_m(seconds, math.inf)).any():
            nearest = np.flatnonzero(possible & (away <= away[possible].min() + SENSOR_SLACK_M))[-1]
            parents[run] = earlier[nearest]
            doubt = _CONFIRMING * (away[nearest] > reach_m(seconds[nearest], _STEP_S))
            weights[run] += weights[parents[run]] - doubt

    def track(run: int) -> np.ndarray:
        kept = np.zeros(len(points), dtype=bool)
        while run >= 0:
            kept[starts[run] : ends[run] + 1], run = True, parents[run]
        return kept

    kept = track(int(weights.argmax()))
    # One unchanging figure, which the readings leave for good, was the sensor's code for "out of range".
    if has_codes and (points[kept] == points[kept][0]).all() and not kept[-_CONFIRMING - 1 :].any():
        kept = track(len(ends) - 1) & (points != points[kept][0])
    return ~kept
