"""Finite differences: fit Δθᵢᵀg = J(θ + Δθᵢ) − J(θ) by least squares, then step α·g/‖g‖.

Perturbations come in opposite pairs, which cancels curvature, and J(θ) is taken as the round's mean.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from robotrl.learn.base import MAX_BATCH, Step
from robotrl.learn.policy_search.ascent import Ascent
from robotrl.options import Options
from robotrl.types import Array, Rng


class FiniteDifferenceOptions(Options):
    step: Step = 0.07
    rate: Step = 0.2
    pairs: Annotated[int, Field(ge=1, le=MAX_BATCH // 2)] = 6


class FiniteDifference(Ascent):
    Options = FiniteDifferenceOptions

    def perturbations(self, rng: Rng) -> Array:
        half = rng.standard_normal((self.options.pairs, len(self.centre)))
        return np.vstack([half, -half])

    def direction(self, shifts: Array, values: Array) -> Array:
        # Directions that the round barely probed would only amplify noise.
        return np.asarray(np.linalg.lstsq(shifts - shifts.mean(axis=0), values, rcond=0.2)[0])
