"""Bayesian optimisation in a trust region (after TuRBO, Eriksson et al. 2019), which keeps clear of the limits.

One Gaussian process models the score, and another the strain: how near each trial came to a safety stop.
Proposals maximise the expected improvement times the chance of staying well inside the limits. Both models see
only the trials nearest to the incumbent, so a proposal costs the same however long the run.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from robotrl.episode import Ending, Episode, Proposal, scores
from robotrl.learn.base import Problem, Searcher, Step
from robotrl.learn.gaussian_process import Belief, GaussianProcess
from robotrl.options import Options
from robotrl.types import Array, Rng

SAFE_STRAIN = 0.7
STOPPED_STRAIN = 1.1
CAUTION = 2  # the power to which the chance of safety is raised
REACH = 2  # the longest move, in widths
_FIRST = 6  # trials before there is a model
_NEAREST = 120
_CANDIDATES = 400
_MOVED_SHARE = 0.35  # of the parameters: a gait's score is too rugged to learn from moving all at once
_GROW, _SHRINK = 1.2, 0.97
_STEPS = (0.25, 1.5)  # the trust region's least and most, as shares of `step`
_RECHECK_ROUNDS = 5
_CLOSING_TRIALS = 4
_FLOOR_QUANTILE = 0.15


class BayesOptions(Options):
    step: Step = 0.13
    batch: Annotated[int, Field(ge=1, le=32)] = 2


class Bayes(Searcher):
    Options = BayesOptions
    moved = 4  # the fewest parameters that a proposal moves, on average
    boldness = 1.0  # how many times over the model's doubt counts

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        self.belief = Belief(0.1 * math.sqrt(len(self.centre)))
        self.tried = np.zeros((0, len(self.centre)))
        self.scores, self.strains = np.zeros(0), np.zeros(0)
        self.stopped = np.zeros(0, dtype=bool)
        self._step: float = options.step
        self._best = self.centre
        self._rounds = 0

    def ask(self, rng: Rng) -> list[Proposal]:
        batch, count = self.options.batch, len(self.tried)
        if count < _FIRST:
            near = np.clip(rng.normal(self.centre, 0.7 * self._step, (batch, len(self.centre))), 0, 1)
            return self.propose([self.centre, *near[1:]] if not count else near)
        self._rounds += 1
        closing = self.problem.trials - count <= _CLOSING_TRIALS
        # The incumbent is measured again now and then, so that one lucky trial cannot hold the search.
        due = closing or self._rounds % _RECHECK_ROUNDS == 0
        sound = not self.stopped[same(self.tried, self.centre[None])].any()
        points = [self.centre] if due and sound and same(self.tried, self.centre[None]).sum() < 3 else []
        while len(points) < batch:
            points.append(self.most_promising(rng, 0.3 * self._step if closing else self._step))
            self.score_model.expect(points[-1])
        return self.propose(points)

    def tell(self, episodes: Sequence[Episode]) -> None:
        self.tried = np.vstack([self.tried, self.points(episodes)])
        self.scores = np.append(self.scores, scores(episodes))
        self.strains = np.append(self.strains, [episode.measures.get("strain", 0.0) for episode in episodes])
        self.stopped = np.append(self.stopped, [episode.ending is Ending.STOPPED for episode in episodes])
        if len(self.tried) >= _FIRST:
            before = self.centre
            self._fit()
            moved = (
                same(self.tried[-len(episodes) :], self.centre[None]).any() and (before != self.centre).any()
            )
            least, most = (share * self.options.step for share in _STEPS)
            self._step = min(max(self._step * (_GROW if moved else _SHRINK), least), most)

    def recommend(self) -> Array:
        return self.parameters.from_cube(self._best)

    def most_promising(self, rng: Rng, step: float) -> Array:
        near = self.candidates(rng, self.centre, step)
        return np.asarray(near[self.promise(near).argmax()])

    def candidates(self, rng: Rng, centre: Array, step: float) -> Array:
        shape, share = (_CANDIDATES, len(centre)), max(_MOVED_SHARE, self.moved / len(centre))
        moves = np.clip(rng.standard_normal(shape), -REACH, REACH) * (rng.random(shape) < share)
        return np.asarray(np.clip(centre + moves * self.widths(step), 0, 1))

    def widths(self, step: float) -> Array:
        lengths = self.score_model.lengths
        return np.asarray(step * np.sqrt(lengths / np.exp(np.log(lengths).mean())))

    def promise(self, points: Array) -> Array:
        mean, spread = self.score_model.predict(points)
        gain = expected_improvement(mean, self.boldness * spread, self._target)
        return np.asarray(gain * self.safety(points, SAFE_STRAIN) ** CAUTION)

    def model(self, x: Array, values: Array) -> GaussianProcess:
        return GaussianProcess(x, values, self.belief, 1e-9)

    def safety(self, points: Array, bound: float) -> Array:
        """The chance that a trial's strain stays below the bound."""
        mean, spread = self.strain_model.predict(points)
        return np.asarray(ndtr((bound - mean) / np.hypot(spread, self.strain_model.noise_std)))

    def _fit(self) -> None:
        near = np.argsort(np.linalg.norm(self.tried - self.centre, axis=1).round(9), kind="stable")[:_NEAREST]
        x, values, strains = self.tried[near], self.scores[near], self.strains[near]
        stopped = self.stopped[near]
        if stopped.any():
            # An early stop is further beyond the limits than a late one.
            early = values[stopped].max() - values[stopped]
            strains[stopped] = STOPPED_STRAIN + 0.3 * early / max(early.max(), 1e-9)
        if stopped.all():
            values = -strains
        else:
            # How badly the worst trials did says nothing about where the best are.
            floor = np.quantile(values[~stopped], _FLOOR_QUANTILE)
            values = np.where(stopped, floor - abs(floor) * ((~stopped).sum() < 3), np.maximum(values, floor))
        self.score_model = self.model(x, values)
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
