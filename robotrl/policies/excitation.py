"""Motion that shows how a robot's servos respond, and that is safe on the assembled robot."""

import math
from collections.abc import Iterator

import numpy as np

from robotrl.policies.base import Controller, Policy, ramp
from robotrl.policies.parameters import Parameter
from robotrl.robot.command import Command
from robotrl.robot.state import State
from robotrl.types import Array

SWEEP_S = 6.0
_HERTZ = np.array([0.4, 1.1, 2.6])
_SWING_RAD = np.array([0.09, 0.07, 0.05])  # at most 0.21 rad and 1.6 rad/s together
_EFFORT_PER_RAD = 1.0  # stall torques


class Excitation(Policy):
    """Three sines about the working pose. Each joint has its own frequencies and phases, set by `pattern`."""

    side_by_side = True
    commands = (Command.POSITION, Command.EFFORT)

    def declare(self) -> Iterator[Parameter]:
        yield Parameter("pattern", "", 0.0, 0.0, 100.0)
        yield Parameter("size", "", 1.0, 0.0, 1.0)

    def controller(self, params: Array) -> Controller:
        model, rng = self.spec.model, np.random.default_rng(int(params[0]))
        shape = (len(model.joints), len(_HERTZ))
        rates, phases = math.tau * _HERTZ * rng.uniform(0.8, 1.2, shape), rng.uniform(0, math.tau, shape)
        centre = model.command.neutral(model.home)
        size = params[1] * (
            1.0 if model.command.sets_pose else _EFFORT_PER_RAD * model.figure("stall_torque_nm")
        )

        def act(time_s: float, state: State) -> Array:
            return np.asarray(centre + ramp(time_s) * size * (np.sin(rates * time_s + phases) @ _SWING_RAD))

        return Controller(model.home, act)
