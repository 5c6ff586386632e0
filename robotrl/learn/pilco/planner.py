"""Improve a controller in the model. Several start, the present one among them, and the best go on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.optimize import minimize

from robotrl.learn.pilco.costs import Bump, Cost
from robotrl.learn.pilco.inference import Inference
from robotrl.learn.pilco.particles import Particles
from robotrl.learn.pilco.warm_start import WarmStart
from robotrl.types import Array, Rng

_GUESSES = 4
_WIDTHS = (2.0, 1.0, 0.4)  # the cost is averaged over these multiples of the task's: far-seeing, and exact
_SEARCHING_RATE = 20
_MOST_PULL = 10.0
_JUDGING_PARTICLES = 128
_MOST_LOST = 0.03  # the share of the particles that may end far from the goal
_RIDGE = 0.05
_SHAPE_SCALE = 0.1  # of the centres and the sharpness, beside the whitened weights


@dataclass(frozen=True)
class Stage:
    rivals: int  # the controllers that enter it
    particles: int
    steps: int  # of Adam on particles. Moment matching takes a fifth as many of L-BFGS
    rate: float


STAGES = (Stage(2, 32, 60, 0.002), Stage(1, 48, 60, 0.001))
UNGUIDED_STAGES = (Stage(5, 16, 60, 0.002), Stage(1, 64, 100, 0.001))
GAIT_STAGES = (Stage(1, 24, 30, 0.002),)


class Planner:
    def __init__(
        self,
        inference: Inference,
        goal: Bump | None,
        limits: Sequence[Cost],
        rng: Rng,
        show: Callable[[float], None],
    ) -> None:
        self._inference, self._goal, self._limits, self._rng, self._show = inference, goal, limits, rng, show
        self._rhythmic = inference.policy.timed and not goal
        # With no rhythm or goal to be guided to, or no bases to follow it, descent must find the motion itself.
        self._searches = not (self._rhythmic or (goal and inference.policy.bases))
        self._parameters = inference.policy.parameters
        self._costs = [
            *limits,
            *(Bump(goal.rows / w, goal.at / w, goal.weight / len(_WIDTHS)) for w in _WIDTHS if goal),
        ]

    def improve(self, present: Array, effort: float, works: bool = False) -> Array:
        """A controller that `works` on the robot is only refined, unless the model finds it brittle."""
        works = works and not self._brittle(present)
        known: dict[bytes, float] = {}

        def judged(params: Array) -> float:
            if (key := params.tobytes()) not in known:
                known[key] = self._judged(self._costs, params)
            return known[key]

        rivals, count = [present], max(round(effort * _GUESSES), 1)
        stages = GAIT_STAGES if self._rhythmic else UNGUIDED_STAGES if self._searches else STAGES
        if self._goal and not works:
            guide = WarmStart(self._inference, self._goal, self._limits, self._rng)
            rivals = sorted(
                [present, guide.guess(present), *(guide.guess() for _ in range(count))], key=judged
            )
            rivals = sorted([*rivals, *(guide.guess(rivals[n % 2]) for n in range(count))], key=judged)
        if self._searches and not works:
            rivals = [
                min(rivals, key=judged),
                *sorted((self._random() for _ in range(count + 2)), key=judged),
            ]
        stages = stages[-1:] if works else stages
        self._done, self._total = 0, sum(stage.rivals * stage.steps for stage in stages)
        for stage in stages:
            rivals = rivals[: stage.rivals]
            rivals = sorted(
                [*rivals, *(self._descend(params, stage, effort) for params in rivals)], key=judged
            )
        return rivals[0]

    def forecast(self, params: Array) -> tuple[float | None, Array]:
        """The mean cost of a step by the task's goal, if there is one, and the bands of the states."""
        cost = 1 + self._judged([self._goal], params) if self._goal else None
        return cost, self._sized(_JUDGING_PARTICLES).bands(params, self._rng)

    def _brittle(self, params: Array) -> bool:
        particles = self._sized(_JUDGING_PARTICLES)
        if not (self._goal and isinstance(particles, Particles)):
            return False
        ends = particles.visited(params, np.random.default_rng(0))[-_JUDGING_PARTICLES:]
        return bool(np.mean(self._goal.sampled(ends)[0] / self._goal.weight < 0.5) > _MOST_LOST)

    def _sized(self, particles: int) -> Inference:
        inference = self._inference
        return (
            replace(inference, count=particles, most_pull=_MOST_PULL)
            if isinstance(inference, Particles)
            else inference
        )

    def _judged(self, costs: Sequence[Cost], params: Array) -> float:
        """All controllers meet the same particles."""
        return self._sized(_JUDGING_PARTICLES).value(params, costs, np.random.default_rng(0))

    def _random(self) -> Array:
        params = self._parameters.start.copy()
        law = self._inference.policy.law(params)
        law.centres[:] = self._inference.policy.scattered(self._rng)
        law.weights[:] = self._rng.normal(0, 0.5, law.weights.shape)
        law.gains[:] = self._rng.normal(0, 0.5, law.gains.shape)
        return params

    def _descend(self, start: Array, stage: Stage, effort: float) -> Array:
        """Neighbouring bases do much the same, so it moves in coordinates that each change the commands alike."""
        inference, policy = self._sized(stage.particles), self._inference.policy
        sampled = Particles(*(getattr(inference, field.name) for field in fields(Inference)))
        inputs, linear = policy.law(start).inputs(sampled.visited(start, self._rng)), policy.linear_part()
        variances, axes = np.linalg.eigh(inputs.T @ inputs / len(inputs))
        whitening = axes / np.sqrt(variances + _RIDGE) @ axes.T
        steps, tried = (
            max(round(effort * stage.steps / (1 if isinstance(inference, Particles) else 5)), 1),
            [],
        )

        def scaled(vector: Array) -> Array:
            out = _SHAPE_SCALE * vector
            out[linear] = vector[linear] @ whitening
            return out

        def moved(move: Array) -> Array:
            return np.asarray(np.clip(start + scaled(move), self._parameters.low, self._parameters.high))

        def cost(move: Array) -> tuple[float, Array]:
            value, gradient = inference.cost(moved(move), self._costs, self._rng)
            tried.append(value)
            self._show((self._done + stage.steps * min(len(tried) / steps, 1.0)) / self._total)
            return value, scaled(gradient)

        if isinstance(inference, Particles):
            best = _adam(
                cost, np.zeros_like(start), steps, stage.rate * (_SEARCHING_RATE if self._searches else 1)
            )
        else:
            # Its first step has a length of one, which is far too long here.
            def shrunk(move: Array) -> tuple[float, Array]:
                value, gradient = cost(5 * stage.rate * move)
                return value, 5 * stage.rate * gradient

            best = (
                5
                * stage.rate
                * minimize(
                    shrunk, 0 * start, method="L-BFGS-B", jac=True, options={"maxfun": steps, "maxls": 6}
                ).x
            )
        self._done += stage.steps
        return moved(best)


def _adam(cost: Callable[[Array], tuple[float, Array]], at: Array, steps: int, rate: float) -> Array:
    """Kingma and Ba (2015), slowing down over the second half."""
    mean, square = np.zeros((2, len(at)))
    for step in range(1, steps + 1):
        gradient = cost(at)[1]
        mean, square = 0.8 * mean + 0.2 * gradient, 0.98 * square + 0.02 * gradient**2
        move = mean / (1 - 0.8**step) / (np.sqrt(square / (1 - 0.98**step)) + 1e-9)
        at = at - rate * min(1.0, step / 10, 2.1 - 2 * step / steps) * move
    return at
