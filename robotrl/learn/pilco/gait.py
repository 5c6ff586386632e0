"""What differs when PILCO learns a gait: how it explores, what it learns beside the motion, and what it trusts.

Feet grip or slip by small margins, so a model of a few trials finds good gaits, and also predicts some that fail.
It proposes; but the gait that is recommended is the best that was tried.
"""

import numpy as np

from robotrl.episode import Ending, Episode, Proposal, Trace
from robotrl.learn.base import Problem
from robotrl.policies.feedback import SquashedLinear
from robotrl.safety.estimates import best
from robotrl.types import Array

_WANDERING, _WANDERING_S, _NOISY_TRIALS = 0.3, 0.5, 3
_SEARCHING_TRIALS = 6
_CURRENT_AIM = 0.85  # of the ratio allowed
_CURRENT_KEPT = 0.92  # beyond which one trial does not show that the gait's mean is within that


class GaitTrials:
    def __init__(self, problem: Problem, policy: SquashedLinear) -> None:
        self._problem, self._policy = problem, policy
        self._channel = best(problem.spec.layout, "current") if np.isfinite(problem.current_ratio) else None
        self.best: Array | None = None
        self.searching = True  # for a new kind of stride. If not, the best is refined
        self._count, self._worth = 0, 0.0

    def proposal(self, params: Array, noisy: bool) -> Proposal:
        """Noise that wanders shows a new stride in each cycle, and draws far less current than white noise."""
        share = noisy * _WANDERING * max(1 - self._count / _NOISY_TRIALS, 0)
        return Proposal(params, share * float(self._policy.half.min()), _WANDERING_S if share else 0.0)

    @property
    def noisy(self) -> bool:
        return self._count < _NOISY_TRIALS

    def tell(self, episode: Episode) -> None:
        self._count += 1
        beyond = episode.measures.get("current_ratio", 0.0) / (_CURRENT_KEPT * self._problem.current_ratio)
        worth = (episode.score or 0.0) / max(beyond, 1) ** 8
        better = episode.ending is Ending.FINISHED and not episode.proposal.noise_std and worth > self._worth
        if better:
            self.best, self._worth = episode.proposal.params, worth
        stalled = not (better or self.searching)
        self.searching = self.best is None or self._count < _SEARCHING_TRIALS or stalled

    def learnt(self, episode: Episode, trace: Trace, rewards: Array) -> Array:
        """For each decision: its reward with no discount for the current, and each servo's current over the aim."""
        if not self._channel:
            return rewards
        if episode.score and episode.score > 0:
            rewards = rewards * episode.measures.get("undiscounted", episode.score) / episode.score
        aim_a = (
            _CURRENT_AIM
            * self._problem.current_ratio
            * self._problem.spec.model.figure("continuous_current_a")
        )
        shape = len(rewards), self._policy.hold, len(aim_a)
        shares = (
            trace.resampled(self._channel, trace.times)[1 : shape[0] * shape[1] + 1].reshape(shape) / aim_a
        )
        return np.column_stack([rewards, np.sqrt((shares**2).mean(axis=1))])
