"""Bayesian optimisation in a trust region (after TuRBO, Eriksson et al. 2019), which keeps clear of the limits.

One Gaussian process models the score, and another the strain: how near each trial came to a safety stop.
Proposals maximise the expected improvement times the chance of staying well inside the limits. Both models see
only the trials nearest to the incumbent, so a proposal costs the same however long the run.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from robotrl.episode import Ending, Episode, Proposal, scores
from robotrl.learn.base import Problem, Searcher, Step
from robotrl.learn.gaussian_process import Belief, GaussianProcess
from robotrl.options import Options
from robotrl.types import Array, Rng

_REACH = 2  # the longest move, in widths
_FIRST = 6  # trials before there is a model
_CANDIDATES = 400
_MOVED_SHARE = 0.35  # of the parameters: a gait's score is too rugged to learn from moving all at once
_GROW, _SHRINK = 1.2, 0.97
_STEPS = (0.25, 1.5)  # the trust region's least and most, as shares of `step`
_RECHECK_ROUNDS, _CLOSING_TRIALS = 5, 4
_LEAST_MOVED = 4  # parameters, on average
_NEAREST = 120
_SAFE_STRAIN, _STOPPED_STRAIN = 0.7, 1.1
_FLOOR_QUANTILE = 0.15


class BayesOptions(Options):
    step: Step = 0.13
    batch: Annotated[int, Field(ge=1, le=32)] = 2


class Bayes(Searcher):
    """`centre` is the incumbent, and `_target` its expected score."""

    Options = BayesOptions

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        self.tried = np.zeros((0, len(self.centre)))
        self.scores, self.strains, self.stopped = np.zeros(0), np.zeros(0), np.zeros(0, dtype=bool)
        self._hot = np.zeros(0, dtype=bool)
        self._best = self.centre
        self.belief = Belief(0.1 * math.sqrt(len(self.centre)))
        self._step: float = options.step
        self._rounds = 0

    @property
    def closing(self) -> bool:
        """The last trials go to telling the leaders apart."""
        return self.problem.trials - len(self.tried) <= _CLOSING_TRIALS

    def ask(self, rng: Rng) -> list[Proposal]:
        batch, count = self.options.batch, len(self.tried)
        if count < _FIRST:
            near = np.clip(rng.normal(self.centre, 0.7 * self._step, (batch, len(self.centre))), 0, 1)
            return self.propose([self.centre, *near[1:]] if not count else near)
        self._rounds += 1
        # The incumbent is measured again now and then, so that one lucky trial cannot hold the search.
        due = self.closing or self._rounds % _RECHECK_ROUNDS == 0
        sound = not self.stopped[same(self.tried, self.centre[None])].any()
        points = [self.centre] if due and sound and same(self.tried, self.centre[None]).sum() < 3 else []
        while len(points) < batch:
            points.append(self.most_promising(rng, 0.3 * self._step if self.closing else self._step))
            self.score_model.expect(points[-1])
        return self.propose(points)

    def tell(self, episodes: Sequence[Episode]) -> None:
        strains = [episode.measures.get("strain", 0.0) for episode in episodes]
        self.tried = np.vstack([self.tried, self.points(episodes)])
        self.scores, self.strains = np.append(self.scores, scores(episodes)), np.append(self.strains, strains)
        self.stopped = np.append(self.stopped, [episode.ending is Ending.STOPPED for episode in episodes])
        ratios = np.array([episode.measures.get("current_ratio", 0.0) for episode in episodes])
        self._hot = np.append(self._hot, ratios > self.problem.current_ratio)
        if len(self.tried) >= _FIRST:
            before = self.centre
            self._fit()
            moved = (
                same(self.tried[-len(episodes) :], self.centre[None]).any() and (before != self.centre).any()
            )
            least, most = (share * self.options.step for share in _STEPS)
            self._step = min(max(self._step * (_GROW if moved else _SHRINK), least), most)

    def recommend(self) -> Array:
        """The verdict would reject a point that drew too much current, so the best of the others stands in."""
        best, unsound = self._best, self.tried[self._hot | self.stopped]
        if same(best[None], self.tried[self._hot]).any():
            ranked = self.tried[np.argsort(-self.scores, kind="stable")]
            best = next((point for point in ranked if not same(point[None], unsound).any()), best)
        return self.parameters.from_cube(best)

    def nearest(self) -> tuple[Array, Array, Array, NDArray[np.bool_]]:
        """Copies of the points, scores, strains and stops of the trials nearest to the incumbent."""
        near = np.argsort(np.linalg.norm(self.tried - self.centre, axis=1).round(9), kind="stable")[:_NEAREST]
        return self.tried[near], self.scores[near], self.strains[near], self.stopped[near]

    def most_promising(self, rng: Rng, step: float) -> Array:
        points = self.candidates(rng, self.centre, step)
        gain = expected_improvement(*self.score_model.predict(points), self._target)
        return np.asarray(points[(gain * self.safety(points, _SAFE_STRAIN) ** 2).argmax()])

    def candidates(self, rng: Rng, centre: Array, step: float) -> Array:
        shape, share = (_CANDIDATES, len(centre)), max(_MOVED_SHARE, _LEAST_MOVED / len(centre))
        moves = np.clip(rng.standard_normal(shape), -_REACH, _REACH) * (rng.random(shape) < share)
        return np.asarray(np.clip(centre + moves * self.widths(step), 0, 1))

    def widths(self, step: float) -> Array:
        lengths = self.score_model.lengths
        return np.asarray(step * np.sqrt(lengths / np.exp(np.log(lengths).mean())))

    def safety(self, points: Array, bound: float) -> Array:
        """The chance that a trial's strain stays below the bound."""
        mean, spread = self.strain_model.predict(points)
        return np.asarray(ndtr((bound - mean) / np.hypot(spread, self.strain_model.noise_std)))

    def _fit(self) -> None:
        x, values, strains, stopped = self.nearest()
        if stopped.any():
            # An early stop is further beyond the limits than a late one.
            early = values[stopped].max() - values[stopped]
            strains[stopped] = _STOPPED_STRAIN + 0.3 * early / max(early.max(), 1e-9)
        if stopped.all():
            values = -strains
        else:
            # How badly the worst trials did says nothing about where the best are.
            floor = np.quantile(values[~stopped], _FLOOR_QUANTILE)
            values = np.where(stopped, floor - abs(floor) * ((~stopped).sum() < 3), np.maximum(values, floor))
        self.score_model = GaussianProcess(x, values, self.belief, 1e-9)
        self.strain_model = GaussianProcess(x, strains, self.belief, 0.05)
        mean, spread = self.score_model.predict(x)
        # A point that ever ended in a stop can lead only if all did.
        barred = same(x, x[stopped]) * (3 * np.ptp(values) + 1)
        worth = values.min() + (mean - values.min()) * self.safety(x, 1.0) - barred
        self.centre, self._target = x[worth.argmax()], float(mean[worth.argmax()])
        self._best = x[(worth - spread).argmax()]


def same(points: Array, others: Array) -> np.ndarray:
    """Which of the points are among the others."""
    return np.asarray(cdist(points, others, "chebyshev").min(axis=1, initial=1.0) < 1e-9)


def expected_improvement(mean: Array, spread: Array, target: float) -> Array:
    z = (mean - target) / spread
    return np.asarray(spread * (z * ndtr(z) + np.exp(-z * z / 2) / math.sqrt(math.tau)))
