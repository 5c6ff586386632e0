"""Fit a simulator's servos to sweeps of a standing robot, by the difference of their trajectories."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from robotrl.episode import Episode, Trace
from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotModel
from robotrl.sysid.gauss_newton import Fit, Fitter
from robotrl.types import Array

# From settings, to the simulator's episode for each of the robot's.
Replay = Callable[[SimulationSection], Sequence[Episode]]

# How far each figure may be from the model's: the spread of its logarithm, or of seconds.
_SPREADS = {"strength": 0.35, "free_speed_rad_s": 0.2, "coulomb_nm": 0.7, "delay_s": 0.02}
# The error that a good simulator still has in a channel, and how many independent readings a second it gives.
_CHANNELS = {"position": (0.01, 4.0), "tilt": (0.03, 2.0), "ball": (0.02, 2.0)}


class TrialFitter(Fitter):
    def __init__(self, model: RobotModel, base: SimulationSection, replay: Replay) -> None:
        super().__init__(model, base, _SPREADS)
        self._replay = replay

    def fit(self, real: Sequence[Episode], rounds: int) -> Fit:
        return self.solve(partial(self._misfit, real), rounds)

    def _misfit(self, real: Sequence[Episode], settings: SimulationSection) -> tuple[Array, Array]:
        parts, joints = [np.zeros(0)], [np.zeros(0)]
        for robot, simulated in zip(real, self._replay(settings), strict=True):
            if not robot.trace or len(robot.trace.times) < 2:
                continue
            for channel, (error, rate) in _CHANNELS.items():
                if channel in robot.trace.layout:
                    gap = difference(robot.trace, simulated.trace, channel)
                    parts.append(gap.ravel() * math.sqrt(rate * robot.trace.times[-1] / len(gap)) / error)
                    owners = np.arange(gap.shape[1]) if channel == "position" else -np.ones(gap.shape[1])
                    joints.append(np.tile(owners, len(gap)))
        return np.concatenate(parts), np.concatenate(joints)


def difference(robot: Trace, simulated: Trace | None, channel: str) -> Array:
    """Step by step. A simulation that ended early stays where it ended."""
    measured = robot.resampled(channel, robot.times)
    if simulated is None or channel not in simulated.layout:
        return np.ones_like(measured)
    rows = simulated[channel]
    return np.asarray(rows[np.minimum(np.arange(len(measured)), len(rows) - 1)] - measured)
