"""Fit a simulator's settings to trials of a robot, by Gauss-Newton steps on the difference of their trajectories.

A joint's servo mostly moves that joint. So one replay, with a figure changed in every servo at once, gives that
figure's derivative for all of them: a step costs a replay for each kind of figure, not for each joint.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from robotrl.episode import Ending, Episode, Trace
from robotrl.robot.sections import SimulatedJoint, SimulationSection
from robotrl.robot.spec import RobotModel
from robotrl.types import Array

# From settings, to the simulator's episode for each of the robot's.
Replay = Callable[[SimulationSection], Sequence[Episode]]

# How far each figure may be from the model's: the spread of its logarithm, of seconds, or of limb lengths.
OF_A_SERVO = {"strength": 0.35, "free_speed_rad_s": 0.2, "coulomb_nm": 0.7}
OF_THE_ROBOT = {
    "delay_s": 0.02,
    "mass_scale": 0.15,
    "centre_x": 0.08,
    "centre_y": 0.08,
    "floor_friction": 0.5,
}
# The error that a good simulator still has in a channel, and how many independent readings a second it gives.
_CHANNELS = {"position": (0.01, 4.0), "tilt": (0.03, 2.0), "ball": (0.02, 2.0)}
_SCORE_ERROR = 0.07
_NUDGE = 0.4
_MOST = 6.0


@dataclass(frozen=True)
class Fit:
    settings: SimulationSection
    # For each figure, its spread now over its spread before: near 1, nothing was learnt.
    doubt: dict[str, Array]


class TrialFitter:
    def __init__(
        self, model: RobotModel, base: SimulationSection, figures: Sequence[str], replay: Replay
    ) -> None:
        self._model, self._base, self._replay = model, base, replay
        sizes = [len(model.joints) if name in OF_A_SERVO else 1 for name in figures]
        self._places = {
            name: slice(end - size, end)
            for name, size, end in zip(figures, sizes, np.cumsum(sizes), strict=True)
        }
        self._size = sum(sizes)

    def fit(self, real: Sequence[Episode], rounds: int) -> Fit:
        point = np.zeros(self._size)
        residual, joints = self.residual(real, point)
        normal = np.eye(self._size)
        for _ in range(rounds if len(residual) else 0):
            slopes = np.zeros((len(residual), self._size))
            for name, place in self._places.items():
                nudge = np.zeros(self._size)
                nudge[place] = _NUDGE
                slope = (self.residual(real, point + nudge)[0] - residual) / _NUDGE
                owners = joints[:, None] == np.arange(len(self._model.joints)) if name in OF_A_SERVO else 1
                slopes[:, place] = slope[:, None] * owners
            normal = slopes.T @ slopes + np.eye(self._size)
            step = np.clip(np.linalg.solve(normal, -slopes.T @ residual - point), -2, 2)
            for share in (1.0, 0.4):
                moved = np.clip(point + share * step, -_MOST, _MOST)
                after = self.residual(real, moved)[0]
                if after @ after + moved @ moved < residual @ residual + point @ point:
                    point, residual = moved, after
                    break
            else:
                break
        doubt = np.sqrt(np.diag(np.linalg.inv(normal)))
        return Fit(self.settings(point), {name: doubt[place] for name, place in self._places.items()})

    def settings(self, point: Array) -> SimulationSection:
        base, model = self._base, self._model
        # Rounded, a fit comes out the same on another processor.
        shifts = {
            name: (np.clip(point[at], -_MOST, _MOST) * (OF_A_SERVO | OF_THE_ROBOT)[name]).round(3)
            for name, at in self._places.items()
        }
        joints = {}
        for index, joint in enumerate(model.joints):
            own = base.joints.get(joint.name, SimulatedJoint())
            now = vars(joint.servo) | base.servo.figures() | own.figures() | {"strength": own.strength}
            changes = {
                name: _short(now[name] * math.exp(shifts[name][index]))
                for name in OF_A_SERVO
                if name in shifts
            }
            joints[joint.name] = own.model_copy(update=changes)
        whole = {name: float(shifts[name][0]) if name in shifts else 0.0 for name in OF_THE_ROBOT}
        centre = base.centre_shift_m + model.reach_m * np.array([whole["centre_x"], whole["centre_y"], 0.0])
        changes = {
            name: _short(getattr(base, name) * math.exp(whole[name]))
            for name in ("mass_scale", "floor_friction")
        }
        delay_s = _short(max(base.delay_s + whole["delay_s"], 0.0))
        return base.model_copy(
            update={
                **changes,
                "joints": joints,
                "delay_s": delay_s,
                "centre_shift_m": tuple(centre.round(4).tolist()),
            }
        )

    def residual(self, real: Sequence[Episode], point: Array) -> tuple[Array, Array]:
        """Each difference in units of its expected error, and the joint that it belongs to, or −1."""
        parts, joints = [np.zeros(0)], [np.zeros(0)]
        for robot, simulated in zip(real, self._replay(noiseless(self.settings(point))), strict=True):
            if not robot.trace or len(robot.trace.times) < 2:
                continue
            for channel, (error, rate) in _CHANNELS.items():
                if channel in robot.trace.layout:
                    gap = difference(robot.trace, simulated.trace, channel)
                    parts.append(gap.ravel() * math.sqrt(rate * robot.trace.times[-1] / len(gap)) / error)
                    owners = np.arange(gap.shape[1]) if channel == "position" else -np.ones(gap.shape[1])
                    joints.append(np.tile(owners, len(gap)))
            if robot.ending is Ending.FINISHED and robot.score:
                score = simulated.score if simulated.ending is Ending.FINISHED else 0.0
                parts.append(np.array([np.clip((score or 0.0) / robot.score - 1, -1, 1) / _SCORE_ERROR]))
                joints.append(np.array([-1]))
        return np.concatenate(parts), np.concatenate(joints)


def noiseless(settings: SimulationSection) -> SimulationSection:
    return settings.model_copy(update={"start_noise": 0.0, "sensor_noise": 0.0, "randomise": None})


def difference(robot: Trace, simulated: Trace | None, channel: str) -> Array:
    """Step by step. A simulation that ended early stays where it ended."""
    measured = robot.resampled(channel, robot.times)
    if simulated is None or channel not in simulated.layout:
        return np.ones_like(measured)
    rows = simulated[channel]
    return np.asarray(rows[np.minimum(np.arange(len(measured)), len(rows) - 1)] - measured)


def _short(value: float) -> float:
    return float(f"{value:.4g}")
