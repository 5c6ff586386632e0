"""Choose among policies on fresh trials, by successive halving."""

import numpy as np

from robotrl.types import Array


class SuccessiveHalving:
    def __init__(self, entrants: list[Array], trials: int) -> None:
        self._entrants, self._scores = entrants, [list[float]() for _ in entrants]
        self._left = list(range(len(entrants)))[::-1]
        self._stage, self._told = (
            max(trials // max(int(np.ceil(np.log2(len(entrants)))), 1), len(entrants)),
            0,
        )

    def next(self) -> Array:
        return self._entrants[self._due()]

    def tell(self, score: float) -> None:
        self._scores[self._due()].append(score)
        self._told += 1
        if self._told % self._stage == 0:
            self._left = self._ranked()[: max(len(self._left) // 2, 1)]

    def leader(self) -> Array:
        return self._entrants[self._ranked()[0]]

    def _due(self) -> int:
        return min(self._left, key=lambda index: len(self._scores[index]))

    def _ranked(self) -> list[int]:
        return sorted(self._left, key=lambda index: -np.mean(self._scores[index] or [-np.inf]))
