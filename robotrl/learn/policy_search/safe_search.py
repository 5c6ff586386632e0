"""What `bayes` and `transfer` share: the trials so far, and how a model of score and strain chooses among points.

Strain is how near a trial came to a safety stop. Points lie in the unit cube.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from robotrl.episode import Ending, Episode, scores
from robotrl.learn.base import Problem, Searcher
from robotrl.types import Array

SAFE_STRAIN = 0.7
STOPPED_STRAIN = 1.1
_NEAREST = 120


class SafeSearch(Searcher):
    """A subclass gives the models, and as it fits them sets `centre` (the incumbent), `_target` and `_best`."""

    caution: ClassVar[int]  # the power to which the chance of safety is raised
    closing_trials: ClassVar[int]
    unmeasured_strain: ClassVar[float] = 0.0
    _target: float  # the incumbent's expected score

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        self.tried = np.zeros((0, len(self.centre)))
        self.scores, self.strains, self.stopped = np.zeros(0), np.zeros(0), np.zeros(0, dtype=bool)
        self._hot = np.zeros(0, dtype=bool)
        self._best = self.centre

    @abstractmethod
    def hope(self, points: Array) -> tuple[Array, Array]:
        """The expected scores, and the doubt that counts in their favour."""

    @abstractmethod
    def strain(self, points: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of one trial's strain."""

    @property
    def closing(self) -> bool:
        """The last trials go to telling the leaders apart."""
        return self.problem.trials - len(self.tried) <= self.closing_trials

    def tell(self, episodes: Sequence[Episode]) -> None:
        strains = [episode.measures.get("strain", self.unmeasured_strain) for episode in episodes]
        self.tried = np.vstack([self.tried, self.points(episodes)])
        self.scores, self.strains = np.append(self.scores, scores(episodes)), np.append(self.strains, strains)
        self.stopped = np.append(self.stopped, [episode.ending is Ending.STOPPED for episode in episodes])
        ratios = np.array([episode.measures.get("current_ratio", 0.0) for episode in episodes])
        self._hot = np.append(self._hot, ratios > self.problem.current_ratio)

    def recommend(self) -> Array:
        """The verdict would reject a point that drew too much current, so the best of the others stands in."""
        best, sound = self._best, ~same(self.tried, self.tried[self._hot | self.stopped])
        if same(best[None], self.tried[self._hot]).any() and sound.any():
            best = self.tried[sound][self.scores[sound].argmax()]
        return self.parameters.from_cube(best)

    def nearest(self) -> tuple[Array, Array, Array, NDArray[np.bool_]]:
        """Copies of the points, scores, strains and stops of the trials nearest to the incumbent."""
        near = np.argsort(np.linalg.norm(self.tried - self.centre, axis=1).round(9), kind="stable")[:_NEAREST]
        return self.tried[near], self.scores[near], self.strains[near], self.stopped[near]

    def safety(self, points: Array, bound: float) -> Array:
        """The chance that a trial's strain stays below the bound."""
        mean, spread = self.strain(points)
        return np.asarray(ndtr((bound - mean) / spread))

    def promise(self, points: Array) -> Array:
        gain = expected_improvement(*self.hope(points), self._target)
        return np.asarray(gain * self.safety(points, SAFE_STRAIN) ** self.caution)

    def best_of(self, points: Array) -> Array:
        return np.asarray(points[self.promise(points).argmax()])


def same(points: Array, others: Array) -> np.ndarray:
    """Which of the points are among the others."""
    return np.asarray(cdist(points, others, "chebyshev").min(axis=1, initial=1.0) < 1e-9)


def expected_improvement(mean: Array, spread: Array, target: float) -> Array:
    z = (mean - target) / spread
    return np.asarray(spread * (z * ndtr(z) + np.exp(-z * z / 2) / math.sqrt(math.tau)))
