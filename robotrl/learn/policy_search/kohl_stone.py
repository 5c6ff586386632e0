"""Kohl and Stone's policy gradient (ICRA 2004).

Each of t policies shifts every parameter by −ε, 0 or +ε. A parameter stays if its 0 group scores best, and
otherwise moves by mean(+) − mean(−). The whole move is scaled to length η.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from robotrl.learn.base import MAX_BATCH, Step
from robotrl.learn.policy_search.ascent import Ascent
from robotrl.options import Options
from robotrl.types import Array, Rng


class KohlStoneOptions(Options):
    step: Step = 0.08
    rate: Step = 0.2
    policies: Annotated[int, Field(ge=3, le=MAX_BATCH)] = 15


class KohlStone(Ascent):
    Options = KohlStoneOptions

    def perturbations(self, rng: Rng) -> Array:
        # Dealing the three shifts evenly leaves no group empty.
        deck = np.resize([-1.0, 0.0, 1.0], self.options.policies)
        return rng.permuted(np.tile(deck[:, None], len(self.centre)), axis=0)

    def direction(self, shifts: Array, values: Array) -> Array:
        groups = [self._pattern == sign for sign in (-1, 0, 1)]
        minus, zero, plus = (values @ group / group.sum(axis=0) for group in groups)
        return np.where((zero > plus) & (zero > minus), 0.0, plus - minus)
