"""Where a driven robot has gone and how fast, from a sensor that follows it."""

import cmath
import math
from collections import deque

import numpy as np

from robotrl.robot.state import State

_TRACK_HZ = 10
_MOST_ROWS = 4 * 3600 * _TRACK_HZ + 1
_SMOOTH_S = 0.4  # twice over: the body surges within each stride


class Odometer:
    """`track` has rows of time, x, y and heading, from where the robot was at time 0. The heading is unwrapped."""

    def __init__(self) -> None:
        self.track: deque[tuple[float, float, float, float]] = deque(maxlen=_MOST_ROWS)
        self._rough, self.velocity = np.zeros((2, 3))
        self.distance_m = self._time_s = self._heading = 0.0
        self._place, self._rows = 0j, 0
        self._last: tuple[complex, float] | None = None

    def skip(self) -> None:
        """The robot has been put somewhere else, which is no travel."""
        self._last = None

    def follow(self, time_s: float, state: State) -> None:
        place, heading = complex(*state["location"]), state["heading"].item()
        if not cmath.isfinite(place + heading):
            return
        was, faced = self._last or (place, heading)
        turn, passed_s = math.remainder(heading - faced, math.tau), max(time_s - self._time_s, 1e-9)
        move = (place - was) * cmath.exp(-1j * (faced + turn / 2))  # in the body's frame
        share = min(passed_s / _SMOOTH_S, 1.0)
        self._rough = self._rough + share * (np.array([move.real, move.imag, turn]) / passed_s - self._rough)
        self.velocity = self.velocity + share * (self._rough - self.velocity)
        self.distance_m += math.hypot(*self.velocity[:2]) * passed_s
        move *= cmath.exp(1j * (self._heading + turn / 2))
        while (due_s := self._rows / _TRACK_HZ) <= time_s + 1e-6:
            part = (due_s - self._time_s) / passed_s
            at = self._place + part * move
            self.track.append(
                (due_s, round(at.real, 4), round(at.imag, 4), round(self._heading + part * turn, 4))
            )
            self._rows += 1
        self._last, self._time_s = (place, heading), time_s
        self._place, self._heading = self._place + move, self._heading + turn
