"""What the two gradient searchers share: steps of set length, shortened when the direction reverses."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from robotrl.episode import Ending, Episode, Proposal, scores, tempered
from robotrl.learn.base import Problem, Searcher
from robotrl.types import Array, Rng


class Ascent(Searcher):
    """Its options have `step`, the size of a perturbation, and `rate`, the length of a move."""

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        self._scale = 1.0
        self._last = np.zeros_like(self.centre)

    @abstractmethod
    def perturbations(self, rng: Rng) -> Array:
        """One row for each trial, in units of `step`."""

    @abstractmethod
    def direction(self, shifts: Array, values: Array) -> Array:
        """Which way is up, from the shifts that the bounds allowed and the scores that they got."""

    def ask(self, rng: Rng) -> list[Proposal]:
        self._pattern = self.perturbations(rng)
        return self.propose(self.centre + self.options.step * self._scale * self._pattern)

    def tell(self, episodes: Sequence[Episode]) -> None:
        if len(episodes) < len(self._pattern):
            return
        # When every trial is stopped, the only way up is to last longer.
        finished = any(episode.ending is Ending.FINISHED for episode in episodes)
        values = tempered(episodes, self.problem.least_reward) if finished else scores(episodes)
        values -= 1e-3 * np.array([episode.ending is Ending.STOPPED for episode in episodes])
        up = self.direction(np.array(self.points(episodes)) - self.centre, values - values.mean())
        up[(self.centre <= 0) & (up < 0) | (self.centre >= 1) & (up > 0)] = 0
        if np.ptp(values) == 0 or not up.any():
            return
        up /= np.linalg.norm(up)
        self._scale = float(np.clip(self._scale * (0.7 if up @ self._last < 0 else 1.05), 0.2, 1.0))
        self._last = up
        self.centre = np.clip(self.centre + self.options.rate * self._scale * up, 0, 1)
