"""How fast a gait gains ground or turns: measured between like poses, so that rocking and leaning add nothing."""

import math
from typing import NamedTuple

import numpy as np

from robotrl.episode import Trace
from robotrl.errors import MeasurementFailed
from robotrl.policies.base import RAMP_S, ramp
from robotrl.types import Array

MIN_SEEN_S = 0.5
_EARLIEST_S = 0.7 * RAMP_S  # by now a gait has about four fifths of its stride
_ALIKE_RAD = 0.02


class _Pace(NamedTuple):
    rate: float
    leaning: float  # the most of that rate that a change of pose could explain
    mismatch_rad: float


class _Alike(NamedTuple):
    lag: int
    seconds: float  # summed over every pair of poses at that lag
    drift_rad: float  # likewise
    mismatch_rad: float
    share: Array  # of the full stride


def longest_cycle_s(duration_s: float) -> float:
    """A gait's speed cannot be known from less than one cycle, and a few steps to compare with the next."""
    return round(duration_s - _EARLIEST_S - 0.1, 6)


class Strides:
    """A trial's like poses, which are found once for all that is measured between them."""

    def __init__(self, trace: Trace, duration_s: float) -> None:
        self._trace, self._duration_s = trace, duration_s
        self._found: dict[tuple[int, int, bool], _Alike] = {}

    def pace(self, channel: str, times: Array, progress: Array, lever: float) -> float:
        """The steady rate of `progress`, which was read at `times`. A radian of leaning can add `lever` to it."""
        late, clock = times[times >= RAMP_S - 1e-9], self._trace.times
        if len(late) < 5 or late[-1] - late[0] < MIN_SEEN_S:
            raise _unseen(channel, f"under {MIN_SEEN_S:g} s after the ramp")

        def since(start_s: float, ramped: bool = False) -> _Pace:
            first, end = np.searchsorted(clock, (max(start_s, times[0]) - 1e-9, times[-1] + 1e-9)).tolist()
            if end - first < 3:
                raise _unseen(channel, "too few steps")
            lag, seconds, drift_rad, mismatch_rad, share = self._alike(first, end, ramped)
            moved = (np.interp(clock[first:end], times, progress) - progress[0]) / share
            return _Pace(
                (moved[lag:] - moved[:-lag]).sum() / seconds, lever * drift_rad / seconds, mismatch_rad
            )

        found = since(RAMP_S)
        if found.mismatch_rad > _ALIKE_RAD / 2 and found.leaning > abs(found.rate) / 20:
            # No whole cycle may lie after the ramp. If so, one that begins near the ramp's end will do.
            longer = min(
                since(_EARLIEST_S), since(_EARLIEST_S, ramped=True), key=lambda each: each.mismatch_rad
            )
            found = longer if longer.mismatch_rad < 0.7 * found.mismatch_rad else found
        partly_seen = late[-1] - late[0] < 0.8 * (self._duration_s - RAMP_S)
        if partly_seen and found.mismatch_rad > 2 * _ALIKE_RAD and found.leaning > abs(found.rate) / 2:
            raise _unseen(channel, "less than a cycle of its gait")
        return math.copysign(max(abs(found.rate) - found.leaning, 0.0), found.rate) + 0.0

    def _alike(self, first: int, end: int, ramped: bool) -> _Alike:
        if (key := (first, end, ramped)) not in self._found:
            trace, rows = self._trace, slice(first, end)
            steps, poses, share = trace.times[rows], _poses(trace, rows), np.ones(1)
            if ramped:
                # The ramp scales a gait's swing, its rocking and its stride alike. Undo that.
                whole = ramp(trace.times)
                strided_s = np.append(0, np.cumsum(np.diff(trace.times) * (whole[1:] + whole[:-1]) / 2))
                share = whole[rows]
                poses, steps = (poses - _poses(trace, slice(1))) / share[:, None], strided_s[rows] / share
            lag, mismatch_rad = like_lag(poses)
            drift_rad = abs((poses[lag:] - poses[:-lag]).sum(axis=0)).max()
            self._found[key] = _Alike(lag, (steps[lag:] - steps[:-lag]).sum(), drift_rad, mismatch_rad, share)
        return self._found[key]


def _unseen(channel: str, span: str) -> MeasurementFailed:
    return MeasurementFailed(
        f"the {channel} sensor followed the robot for {span}. Keep the robot within its view and range from the start"
    )


def _poses(trace: Trace, rows: slice) -> Array:
    """Joint angles and body tilt."""

    def whole(channel: str) -> Array:
        values = trace[channel][rows]
        return values if math.isfinite(values.sum()) else trace.resampled(channel, trace.times[rows])

    joints = whole("position") if "position" in trace.layout else trace.commanded(trace.times[rows])
    return np.concatenate([joints, whole("tilt")], axis=1) if "tilt" in trace.layout else joints


def like_lag(poses: Array) -> tuple[int, float]:
    """The number of steps after which the robot best repeats its pose, and the RMS mismatch there."""
    count = len(poses)
    longest = count - 1 - max(count // 20, 1)
    # Any period that fits has a multiple between half of the longest lag and all of it.
    lags = np.arange(max(longest // 2, 1), longest + 1)
    # The sum of (a - b)² over each lag's pairs, as a² + b² - 2ab, with ab for all lags from one transform.
    size = 1 << (2 * count - 1).bit_length()
    spectrum = np.fft.rfft(poses.T, size)
    products = np.fft.irfft((spectrum * spectrum.conj()).sum(axis=0))[lags]
    squares = np.einsum("ij,ij->i", poses, poses).cumsum()
    sums = squares[-1] - squares[lags - 1] + squares[count - 1 - lags] - 2 * products
    mismatch = np.sqrt(abs(sums) / ((count - lags) * poses.shape[1]))
    # Between lags that match about equally well, the longer measures more precisely.
    best = ((mismatch + _ALIKE_RAD) / lags).argmin()
    return int(lags[best]), float(mismatch[best])
