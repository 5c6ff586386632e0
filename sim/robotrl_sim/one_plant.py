"""One simulated robot that is stepped at any moment and meddled with: the body of a virtual robot."""

import numpy as np

from robotrl.errors import RobotFault
from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotModel
from robotrl.types import ALL, Array, Rng
from robotrl_sim.late_imu import plant_of
from robotrl_sim.plant import BLOWN_UP, physics_step_s

_WIRE_S = 0.002  # a frame takes effect within this


class OnePlant:
    def __init__(self, model: RobotModel, settings: SimulationSection, period_s: float) -> None:
        self._plant = plant = plant_of(model, settings, physics_step_s(model, settings, period_s, _WIRE_S))
        self.dt, self.layout, self._servos = plant.dt, plant.layout, plant.servos
        self.rest, self.is_still, self.close = plant.rest, plant.is_still, plant.close
        self.image = plant.image
        self._supply_v: float | None = None

    @property
    def duty(self) -> Array:
        return np.ravel(self._servos.duty)

    def place(self, pose: Array, rng: Rng, roll_rad: float = 0.0) -> None:
        self._plant.place([0], pose[None], [rng], roll_rad=roll_rad)
        if self._supply_v is not None:
            self.supply(self._supply_v)

    def switch(
        self,
        drive_caps: Array,
        speed_caps: Array,
        gains: Array | None = None,
        ramps_rad_s2: Array | None = None,
    ) -> None:
        self._plant.switch(ALL, drive_caps, speed_caps, gains, ramps_rad_s2)

    def advance(self, command: Array, steps: int) -> None:
        self._plant.advance(command, steps)
        if self._plant.blown[0]:
            raise RobotFault(BLOWN_UP)

    def read(self) -> Array:
        return self._plant.read().ravel()

    def jam(self, joint: int, jammed: bool) -> None:
        self._servos.jammed[0, joint] = jammed

    def supply(self, volts: float) -> None:
        self._supply_v = self._servos.supply_v[:] = self._servos.volts[:] = volts

    def heat(self, rise_c: Array) -> None:
        self._servos.temperature_c += rise_c
