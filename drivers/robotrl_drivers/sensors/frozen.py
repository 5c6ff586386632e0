"""An IMU whose chip has hung repeats its last reading, on time, and would hide every fall.

A sound one repeats itself too while the robot is still. So only time in which the joints move counts.
"""

import math

import numpy as np

from robotrl.errors import RobotFault
from robotrl.robot.sensor import Sensor
from robotrl.robot.state import State
from robotrl.types import Array

_MOVED_RAD = 0.04
_MOVE_S = 0.2  # the most time that one such move counts for


class FrozenTilt:
    def __init__(self, sensor: Sensor, key: str) -> None:
        self._sensor, self._key = sensor, key
        self._tilt: list[float] = []
        self._joints, self._moved_at_s = np.zeros(len(sensor.model.joints)), -math.inf
        self._moving_s = 0.0  # since the tilt last changed

    def check(self, state: State, command: Array) -> None:
        joints = state["position"] if "position" in state.layout else command
        if (abs(joints - self._joints) > _MOVED_RAD).any():
            self._moving_s += min(state.time_s - self._moved_at_s, _MOVE_S)
            self._joints, self._moved_at_s = np.where(np.isnan(joints), self._joints, joints), state.time_s
        tilt = state["tilt"].tolist()
        if math.isnan(sum(tilt)):
            return
        if tilt != self._tilt:
            self._tilt, self._moving_s = tilt, 0.0
        elif self._moving_s > self._sensor.frozen_s:
            raise RobotFault(
                f"stale: the tilt sensor ({self._key}) is frozen: it gave the same reading through "
                f"{self._sensor.frozen_s:g} s of motion, so a fall would go unseen. Switch it off and on, and check "
                "its wires. If it is sound, but too coarse to show the robot's sway, raise its `frozen_s`"
            )
