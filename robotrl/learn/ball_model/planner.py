"""Find the motion that the model predicts to catch most surely, however the ball starts."""

from collections.abc import Callable

import numpy as np
from cmaes import CMA

from robotrl.learn.ball_model.flight import Cup, Places, at, clearance_m
from robotrl.learn.ball_model.model import SwingModel
from robotrl.policies.dmp import Dmp
from robotrl.safety.envelope import Envelope
from robotrl.tasks.ball_in_cup import CAUGHT_S
from robotrl.types import Array, Rng, clip

# The widest swing that passes for still, at three phases.
_STARTS_M: Places = np.asarray(0.012 * np.exp(2j * np.pi * np.arange(3) / 3), complex)
_ACROSS_M = 0.006
_POPULATION = 40
# Each costs 1: so much miss, so much less toss or clearance than is wanted, and so on.
_MISS_M, _SHORT_M, _SLANT, _TILT_RAD, _FALL_M_S, _HASTE = 0.01, 0.01, 0.3, 0.3, 1.5, 0.03
_TOSS_M, _CLEARANCE_M = 0.04, 0.025
_FASTEST = 0.85  # of the speed limit: beyond it a servo no longer follows linearly


def planned_steps(policy: Dmp, steps: int) -> int:
    """The ball must be in the cup in time to stay there, and soon after the slowest motion ends."""
    period_s = policy.spec.period_s
    return min(steps - round(CAUGHT_S / period_s), round((policy.parameters.high[0] + CAUGHT_S) / period_s))


class Planner:
    def __init__(self, policy: Dmp, envelope: Envelope, model: SwingModel) -> None:
        self._policy, self._envelope, self._model = policy, envelope, model

    def terms(self, points: Array) -> dict[str, Array]:
        """For rows of the unit cube: errors whose squares add up to the cost, each (points, starts)."""
        model, envelope = self._model, self._envelope
        wanted = self._policy.played(self._policy.parameters.from_cube(points), model.times)
        commands = clip(wanted, envelope.low_rad, envelope.high_rad)
        speeds = abs(np.diff(commands, axis=0)) / (model.times[1] * envelope.speed_rad_s)
        cup, ball, drift, passed = model.predict(commands, _STARTS_M)
        # The gaps change slowly beside the margin that is wanted, so some of the steps will do.
        some = slice(None, None, 3)
        gaps = clearance_m(model.toy, Cup(*(part[some] for part in cup)), ball[some])
        rising = np.arange(len(ball))[some, None, None] < passed.apex
        afterward = np.arange(len(ball))[:, None] >= passed.step[:, 0]
        return {
            "miss": passed.miss_m / _MISS_M,
            "drift": abs(at(drift, passed.step)) * _ACROSS_M / _MISS_M,
            "toss": np.maximum(_TOSS_M - passed.toss_m, 0) * 3 / _SHORT_M,
            "clearance": np.maximum(_CLEARANCE_M - np.where(rising, gaps, 1.0).min(axis=0), 0) * 2 / _SHORT_M,
            "slant": np.arctan2(passed.velocity.real, abs(passed.velocity.imag) + 0.3) / _SLANT,
            "fall": abs(passed.velocity) / _FALL_M_S,
            "tilt": (afterward * abs(np.angle(cup.turn[..., 0]))).max(axis=0)[:, None] / _TILT_RAD,
            "haste": np.maximum(speeds.max(axis=(0, 2)) - _FASTEST, 0)[:, None] / _HASTE,
        }

    def cost(self, points: Array) -> Array:
        return np.asarray(sum((term**2).mean(axis=1) for term in self.terms(points).values()))

    def improve(
        self, start: Array, extra: Callable[[Array], Array], step: float, generations: int, rng: Rng
    ) -> tuple[Array, float]:
        """By CMA-ES: the best point that it meets, and its cost with the `extra`."""
        cma = CMA(start.copy(), step, seed=int(rng.integers(2**32)), population_size=_POPULATION)
        best, least = start, float((self.cost(start[None]) + extra(start[None]))[0])
        for _ in range(generations):
            asked = np.array([cma.ask() for _ in range(_POPULATION)])
            points = clip(asked, 0.0, 1.0)
            costs = self.cost(points) + extra(points) + 100 * ((asked - points) ** 2).sum(axis=1)
            cma.tell(list(zip(asked, costs, strict=True)))
            if costs.min() < least:
                best, least = points[costs.argmin()], float(costs.min())
        return best, least
