"""Simulated robots whose IMU reports late, as one with a filter or on a slow link does."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotModel
from robotrl.types import ALL, Array, Rows
from robotrl_sim.plant import Plant


def plant_of(model: RobotModel, settings: SimulationSection, dt: float, robots: int = 1) -> Plant:
    late = settings.imu_delay_s and model.mount_m is None
    return (_LateImu if late else Plant)(model, settings, dt, robots)


class _LateImu(Plant):
    def __init__(self, model: RobotModel, settings: SimulationSection, dt: float, robots: int) -> None:
        super().__init__(model, settings, dt, robots)
        self._imu = np.r_[tuple(self.layout.slices[channel] for channel in ("tilt", "gyro", "gravity"))]
        # A row for each physics step, the oldest first.
        self._history = np.zeros((math.ceil(settings.imu_delay_s / dt) + 1, robots, len(self._imu)))

    def place(self, rows: Sequence[int], *given: Any, **named: Any) -> None:
        super().place(rows, *given, **named)
        self._history[:, rows] = self._now()[list(rows)]

    def settle(self, rows: Rows, poses: Array, duration_s: float) -> None:
        super().settle(rows, poses, duration_s)
        self._history[:, rows] = self._now()[rows]

    def advance(self, command: Array, steps: int, rows: Rows = ALL) -> None:
        super().advance(command, steps, rows)
        between = np.linspace(self._history[-1], self._now(), steps + 1)[1:]
        self._history = np.concatenate([self._history, between])[steps:]

    def rest(self, duration_s: float) -> None:
        super().rest(duration_s)
        self._history[:] = self._now()

    def read(self) -> Array:
        values = super().read()
        values[:, self._imu] = self._history[0]
        return values

    def _now(self) -> Array:
        return super().read()[:, self._imu]
