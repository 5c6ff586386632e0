"""What PPO needs to correct a drivable gait: a wider envelope to practise in, a reward, and a fit of its claims after.

The task's score knows nothing of current, and a stop is too rare to learn from. So the reward is for following the
command, with the busiest servos sparing themselves, and well away from falling.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from robotrl.episode import Episode, Proposal, Scenario
from robotrl.learn.base import Problem
from robotrl.learn.driving.calibration import CALM, LEVEL, calibrated, corner_commands, level_trials, scaled
from robotrl.learn.driving.searcher import SLOPE_DEG, shove_m_s
from robotrl.policies.neural.base import NetworkIO
from robotrl.policies.neural.corrected import OUTPUTS, Corrected, CorrectedDriver
from robotrl.robot.state import States
from robotrl.robot.terrain import Pushes, Terrain
from robotrl.rollout.streams import Shaping
from robotrl.types import Array, Rng, clip, vec3

# Weights, where heat on a level floor has 1. Going slower than told must cost more than the heat that it saves.
_ACROSS, _ALONG, _ROUGH_HEAT, _RISK = 1.5, 5.0, 0.3, 8.0
_USUAL, _MOST, _STOP = 2.0, 12.0, 50.0  # costs of a decision
_SMOOTH, _WARMING = 0.3, 1.0  # cycles of the gait: twice over for the velocity, and for the squared current
_CLOSE = 0.03  # of the envelope
_EASY_TILT_RAD = 0.27
_FITS = ((48, 72), (48, 72), (96, 0))  # trials at the corners, and with mixed commands


def widened(policy: Corrected, factor: float) -> Array:
    """The start with its top speeds so many times higher. The crawl stays as fast as it was."""
    parameters = policy.parameters
    params = scaled(policy, parameters.start, np.full(4, factor))
    params[parameters.names.index("crawl_share")] /= factor
    params[parameters.names.index("stuck_m")] *= factor
    return clip(params, parameters.low, parameters.high)


def fitted(
    problem: Problem, params: Array, run: Callable[[list[Proposal]], Sequence[Episode]], rng: Rng
) -> Array:
    """The trims fitted again, and each top speed cut to what is reached within the current, as for any gait."""
    policy = problem.policy
    assert isinstance(policy, Corrected)
    for number, (corners, mixed) in enumerate(_FITS):
        problem.desk.thinking("Fitting the envelope", number / len(_FITS))
        episodes = run(level_trials(policy, params, corners, mixed, rng))
        # Beyond the gait's own envelope, the current grows about as the speed does.
        params = calibrated(
            policy, params, episodes[:corners], episodes[corners:], problem.one_robots_ratio, 1.0
        )
    return params


class GaitShaping(Shaping):
    stop_reward = -_STOP

    def __init__(self, problem: Problem, params: Array, size: int) -> None:
        policy = problem.policy
        assert isinstance(policy, Corrected)
        self._policy, self._envelope, model = policy, policy.envelope(params), problem.spec.model
        self._period_s, self._hz = problem.spec.period_s, policy.parameters.named(params)["trot_step_hz"]
        self._rating_a = model.figure("continuous_current_a") * min(problem.one_robots_ratio, 10.0)
        self._touch_m, self._biped = model.reach_m / 50, len(policy.strides.arms) == 2
        self._errors, self._squares = np.zeros((2, size, 3)), np.zeros((size, len(model.joints)))
        self._level = np.zeros(size, bool)
        self._terms: list[list[float]] = []
        self.size = 7 + len(model.joints) + len(OUTPUTS)

    def begin(self, rows: list[int], rng: Rng) -> list[Scenario]:
        self._errors[:, rows], self._squares[rows] = 0.0, 0.3
        corners, brief_s = corner_commands(self._envelope, 8), round(5 / self._hz, 1)
        hillside = Terrain(slope_deg=SLOPE_DEG * self._policy.sturdiness)
        shoves = Pushes(speed_m_s=shove_m_s(self._policy), every_s=brief_s / 3)
        scenarios = []
        for row, kind in zip(rows, rng.random(len(rows)), strict=True):
            self._level[row] = kind < 0.65
            if kind < 0.5:
                own = Scenario(0, vec3(corners[rng.integers(len(corners))]), brief_s, LEVEL, CALM)
            elif kind < 0.65:
                own = Scenario(0, terrain=LEVEL, pushes=CALM, envelope=self._envelope)
            elif kind < 0.82:
                own = Scenario(0, envelope=self._envelope)
            else:
                own = Scenario(0, vec3(self._envelope.drawn(1, rng)[0]), brief_s, hillside, shoves)
            scenarios.append(own)
        return scenarios

    def rewards(self, before: States, after: States, io: NetworkIO) -> Array:
        assert isinstance(io, CorrectedDriver)
        heading, cycles = after["heading"][:, 0], self._period_s * self._hz
        moved = (after["location"] - before["location"]) @ (1, 1j) * np.exp(-1j * heading)
        turned = (heading - before["heading"][:, 0] + math.pi) % math.tau - math.pi
        velocity = np.column_stack([moved.real, moved.imag, turned]) / self._period_s
        for error, newer in zip(
            self._errors, (self._envelope.errors(io.following, velocity), self._errors[0]), strict=True
        ):
            error += cycles / _SMOOTH * (newer - error)
        squares = (after["current"] / self._rating_a) ** 2
        self._squares += cycles / _WARMING * (squares - self._squares)
        # In the mean, the sixth power of each servo's ratio. The current of the moment takes the blame at once.
        heat = (np.minimum(self._squares, 1.2) ** 2 * squares).sum(axis=1)
        tilt = np.hypot(*after["tilt"].T) - _EASY_TILT_RAD * (not self._biped)
        touch = after["overlap"][:, 0] / self._touch_m - 0.6 if "overlap" in after.layout else 0.0
        weights = _ACROSS + _ALONG * abs(self._envelope.shares(io.following))
        miss = (weights * np.hypot(self._errors[1], _CLOSE)).sum(axis=1)
        risk = np.maximum(tilt, 0.0) + np.maximum(touch, 0.0)
        self._terms.append([miss.mean(), heat.mean(), risk.mean()])
        cost = miss + np.where(self._level, 1.0, _ROUGH_HEAT) * heat + _RISK * risk
        return np.asarray((_USUAL - _MOST * np.tanh(cost / _MOST)) / self._policy.hold)

    def figures(self) -> dict[str, float]:
        """The mean of each kind of cost."""
        return dict(zip(("miss", "heat", "risk"), np.mean(self._terms, axis=0).tolist(), strict=True))

    def privileged(self, io: NetworkIO) -> Array:
        assert isinstance(io, CorrectedDriver)
        return np.column_stack([*5 * self._errors, 2 * self._squares - 0.6, self._level, 3 * io.correction])
