"""PI² (Theodorou, Buchli and Schaal 2010), with one ε for a whole episode (Stulp and Sigaud 2012).

At each time step the episodes are weighted by a softmax of their cost to go, and δθₜ = Σ Pₖₜ·εₖ. Each parameter
then averages δθₜ over time, weighted by the steps left and by how far it acts at that step.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from robotrl.episode import Episode, Proposal, step_rewards
from robotrl.learn.base import MAX_BATCH, Problem, Searcher, Step
from robotrl.options import Options
from robotrl.types import Array, Rng

_SHARPNESS = 10.0  # the paper's h
_FADE = 0.93
_LEAST_STEP = 0.2


class Pi2Options(Options):
    step: Step = 0.08
    batch: Annotated[int, Field(ge=2, le=MAX_BATCH)] = 5
    reused: Annotated[int, Field(ge=0, le=MAX_BATCH)] = 5  # the best of earlier rounds compete again


class Pi2(Searcher):
    Options = Pi2Options
    keeps_traces = True

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        self._step: float = options.step
        self._kept: list[tuple[Array, Array]] = []  # a point, and its reward to go at each step
        times = problem.spec.period_s * np.arange(problem.steps, dtype=np.float64)
        weights = np.arange(problem.steps, 0, -1)[:, None] * problem.policy.influence(times)
        self._time_weights = weights / np.maximum(weights.sum(axis=0), 1e-300)

    def ask(self, rng: Rng) -> list[Proposal]:
        noise = self._step * rng.standard_normal((self.options.batch, len(self.centre)))
        return self.propose(np.clip(self.centre + noise, 0, 1))

    def tell(self, episodes: Sequence[Episode]) -> None:
        rewards = step_rewards(episodes, self.problem.steps, self.problem.least_reward)
        fresh = np.cumsum(rewards[:, ::-1], axis=1)[:, ::-1]
        pool = self._kept + list(zip(self.points(episodes), fresh, strict=True))
        points, to_go = (np.array(column) for column in zip(*pool, strict=True))
        # Where all episodes do alike there is nothing to learn, so those steps do not vote.
        spread = np.ptp(to_go, axis=0)
        votes = self._time_weights * (spread > 0)[:, None]
        chances = np.exp(_SHARPNESS * (to_go - to_go.max(axis=0)) / np.maximum(spread, 1e-300))
        moves = (chances / chances.sum(axis=0)).T @ (points - self.centre)
        self.centre = self.centre + (votes * moves).sum(axis=0) / np.maximum(votes.sum(axis=0), 1e-300)
        self._kept = sorted(pool, key=lambda pair: -pair[1][0])[: self.options.reused]
        self._step = max(self._step * _FADE, _LEAST_STEP * self.options.step)
