"""`bayes` made bold, for the simulator that guides a transfer: there a safety stop hurts nothing.

A gait's score has low peaks everywhere. This search moves many parameters at once and counts its doubt several
times over, to leave them.
"""

import math

import numpy as np

from robotrl.learn.gaussian_process import Belief, GaussianProcess
from robotrl.learn.policy_search.bayes import REACH, Bayes
from robotrl.types import Array, Rng

_PESSIMISM = 0.5  # how far below the mean an untried region is expected to score, in standard deviations
_POLISH_ROUNDS, _POLISHED, _VARIANTS = 2, 10, 15
_VARIED_SHARE = 0.25


class Rehearsal(Bayes):
    moved = 20
    boldness = 2.5

    def most_promising(self, rng: Rng, step: float) -> Array:
        near, widths = self.candidates(rng, self.centre, step), self.widths(step)
        low, high = (np.clip(self.centre + side * REACH * widths, 0, 1) for side in (-1, 1))
        for _ in range(_POLISH_ROUNDS):
            leaders = near[np.argsort(-self.promise(near), kind="stable")[:_POLISHED]]
            varied = leaders.repeat(_VARIANTS, axis=0)
            varied += rng.normal(0, widths / 2, varied.shape) * (rng.random(varied.shape) < _VARIED_SHARE)
            near = np.vstack([leaders, np.clip(varied, low, high)])
        return self.best_of(near)

    def model(self, x: Array, values: Array) -> GaussianProcess:
        belief = Belief(0.14 * math.sqrt(x.shape[1]), noise=0.12, length_spread=0.4)
        return GaussianProcess(x, values, belief, 1e-9, values.mean() - _PESSIMISM * values.std())
