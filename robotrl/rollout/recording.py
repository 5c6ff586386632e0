"""The commands that an open-loop policy would send to a robot, from rest back to rest, through the limits."""

from dataclasses import replace

import numpy as np

from robotrl.policies.base import Controller
from robotrl.robot.backend import Caps
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import Layout, State
from robotrl.rollout.loop import move
from robotrl.safety.limits import Limits
from robotrl.safety.robot import SafeRobot
from robotrl.types import Array, Rng


class _Recorder:
    """A Backend that moves nothing and measures nothing."""

    def __init__(self, spec: RobotSpec, limits: Limits) -> None:
        self.spec = replace(spec, layout=Layout({}), measures=frozenset())
        self.commands = [np.clip(spec.model.rest, limits.low_rad, limits.high_rad)]

    def reset(self, rng: Rng) -> None:
        pass

    def idle(self, duration_s: float) -> State:
        return State(len(self.commands) * self.spec.period_s, np.zeros(0), self.spec.layout)

    def arm(self, caps: Caps) -> State:
        return self.idle(0.0)

    def step(self, command: Array) -> State:
        self.commands.append(command)
        return self.idle(0.0)

    def release(self) -> None:
        pass

    def measure(self) -> dict[str, float]:
        return {}

    close = release


def record(spec: RobotSpec, limits: Limits, controller: Controller, steps: int, pause_s: float) -> Array:
    """A row for each period. It pauses at the starting pose."""
    recorder = _Recorder(spec, limits)
    with SafeRobot(recorder, replace(limits, watched=frozenset())) as robot:
        move(robot, controller, steps, pause_s)
    return np.array(recorder.commands)
