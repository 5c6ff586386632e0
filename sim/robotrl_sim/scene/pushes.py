"""When each robot of a batch is next kicked, and which way."""

import math
from collections.abc import Iterator

import numpy as np

from robotrl.robot.terrain import Pushes
from robotrl.types import Rng


class Kicks:
    def __init__(self, robots: int) -> None:
        self._left_s = np.full(robots, math.inf)
        self._pushed: dict[int, tuple[Pushes, Rng]] = {}

    def begin(self, row: int, pushes: Pushes | None, rng: Rng) -> None:
        """The first comes in the second half of its interval, so that kicks meet a gait at any phase."""
        self._pushed.pop(row, None)
        self._left_s[row] = math.inf
        if pushes and pushes.speed_m_s:
            self._pushed[row] = pushes, (own := rng.spawn(1)[0])
            self._left_s[row] = pushes.every_s * own.uniform(0.5, 1)

    def due(self, passed_s: float) -> Iterator[tuple[int, tuple[float, float]]]:
        if self._pushed:
            self._left_s -= passed_s
            for row in np.flatnonzero(self._left_s < 0).tolist():
                pushes, rng = self._pushed[row]
                self._left_s[row] += pushes.every_s
                bearing = rng.uniform(0, math.tau)
                yield row, (pushes.speed_m_s * math.cos(bearing), pushes.speed_m_s * math.sin(bearing))
