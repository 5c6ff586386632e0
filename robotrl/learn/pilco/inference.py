"""What both ways of predicting a trial share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from robotrl.learn.pilco.costs import Cost
from robotrl.learn.pilco.dynamics import Dynamics
from robotrl.policies.feedback import SquashedLinear
from robotrl.types import Array, Rng


@dataclass(frozen=True)
class Inference(ABC):
    policy: SquashedLinear
    dynamics: Dynamics
    start: Array  # the first state's mean
    spread: Array  # and its standard deviations
    horizon: int
    stride: Array  # the most that a command can change in one decision
    reach: Array  # the least and the most of each command that the limits now let through

    @abstractmethod
    def cost(self, params: Array, costs: Sequence[Cost], rng: Rng) -> tuple[float, Array]:
        """The expected cost of a step over the horizon, and its gradient."""

    @abstractmethod
    def bands(self, params: Array, rng: Rng) -> Array:
        """(3, horizon + 1, state): the low end, the middle and the high end of a 95 % band."""
