"""Linear feedback: command = working pose + bias + gains · readings. It starts by holding still."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from robotrl.policies.base import Controller, Policy, PolicyOptions
from robotrl.policies.parameters import Parameter
from robotrl.robot.command import Command
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.types import Array


class LinearOptions(PolicyOptions):
    inputs: tuple[Literal["position", "velocity", "tilt"], ...] = Field(
        ("position", "velocity"), min_length=1
    )
    max_gain: PositiveFloat = 2.0


class Linear(Policy):
    """Positions are taken from the working pose. A gain of 1 turns a typical reading into a typical command."""

    Options = LinearOptions
    side_by_side = True
    commands = (Command.POSITION, Command.EFFORT)

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        self._inputs = list(dict.fromkeys(options.inputs))
        if spec.model.passive:
            self._inputs += [f"passive_{channel}" for channel in self._inputs if channel != "tilt"]
        self.needs = frozenset(self._inputs)
        super().__init__(spec, options)

    def declare(self) -> Iterator[Parameter]:
        model = self.spec.model
        by_position = model.command.sets_pose
        unit = "rad" if by_position else "N·m"
        # Each reading's name, unit and typical size.
        readings = {
            "position": [(f"{j.name}_position", "rad", 1.0) for j in model.joints],
            "velocity": [(f"{j.name}_velocity", "(rad/s)", j.servo.free_speed_rad_s) for j in model.joints],
            "passive_position": [(f"{name}_position", "rad", 1.0) for name in model.passive],
            "passive_velocity": [(f"{name}_velocity", "(rad/s)", math.tau) for name in model.passive],
            "tilt": [("roll", "rad", 1.0), ("pitch", "rad", 1.0)],
        }
        for joint in model.joints:
            size = 1.0 if by_position else joint.servo.stall_torque_nm
            yield Parameter(f"{joint.name}_bias", unit, 0.0, -size / 2, size / 2)
            for name, per, typical in (item for channel in self._inputs for item in readings[channel]):
                most = self.options.max_gain * size / typical
                yield Parameter(f"{joint.name}_from_{name}", f"{unit}/{per}", 0.0, -most, most)

    def controller(self, params: Array) -> Controller:
        model = self.spec.model
        home = model.home
        rows = params.reshape(len(home), -1)
        bias, gains = rows[:, 0] + model.command.neutral(home), rows[:, 1:]

        def act(time_s: float, state: State) -> Array:
            readings = [state[c] - home if c == "position" else state[c] for c in self._inputs]
            return np.asarray(bias + gains @ np.concatenate(readings))

        return Controller(home, act)
