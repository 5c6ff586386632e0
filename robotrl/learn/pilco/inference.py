"""What both ways of predicting a trial share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robotrl.learn.pilco.costs import Cost
from robotrl.learn.pilco.dynamics import Dynamics
from robotrl.policies.feedback import SquashedLinear
from robotrl.types import Array, Rng, clip


@dataclass(frozen=True)
class Inference(ABC):
    policy: SquashedLinear
    dynamics: Dynamics
    start: Array  # the first state's mean
    spread: Array  # and its standard deviations
    horizon: int
    stride: Array  # the most that a command can change in one decision
    reach: Array  # the least and the most of each command that the limits now let through

    @cached_property
    def grown(self) -> Array:
        """For each step, how far a gait has ramped up. Only the steps at its full stride earn learnt rewards."""
        return np.array([self.policy.grown(step) for step in range(self.horizon)])

    def ramped(self, step: int, squashed: Array) -> Array:
        resting = self.start[-self.dynamics.commands :]
        return squashed if self.grown[step] == 1 else resting + self.grown[step] * (squashed - resting)

    def earned(self, outputs: Array) -> tuple[Array, Array]:
        """Like `Dynamics.earned`, for a whole horizon."""
        steady, slopes = self.grown == self.grown[-1], np.zeros_like(outputs)
        earned, slopes[steady] = self.dynamics.earned(outputs[steady])
        return earned, slopes

    def limited(self, wanted: Array, states: Array) -> tuple[Array, Array]:
        """Commands within reach, and then within a stride of the last too."""
        allowed, last = clip(wanted, self.reach[0], self.reach[1]), states[:, -self.dynamics.commands :]
        return allowed, clip(allowed, last - self.stride, last + self.stride)

    @abstractmethod
    def cost(self, params: Array, costs: Sequence[Cost], rng: Rng) -> tuple[float, Array]:
        """The expected cost of a step over the horizon, and its gradient."""

    def value(self, params: Array, costs: Sequence[Cost], rng: Rng) -> float:
        """That cost alone."""
        return self.cost(params, costs, rng)[0]

    @abstractmethod
    def bands(self, params: Array, rng: Rng) -> Array:
        """(3, horizon + 1, state): the low end, the middle and the high end of a 95 % band."""
