"""Simulated robots as backends: one, or a batch. They never sleep, and trials start alike but for their noise."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from robotrl.errors import RobotFault
from robotrl.robot.backend import Caps
from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State, States
from robotrl.robot.terrain import Ground, Pushes, Terrain
from robotrl.types import ALL, Array, Rng, Rows
from robotrl_sim.late_imu import plant_of
from robotrl_sim.plant import BLOWN_UP, physics_step_s
from robotrl_sim.variation import Variation, drawn

_SETTLE_S = 0.2
_LOOK_S = 0.04  # between looks for overlapping links: as long as any limit needs to trip


class SimBackend:
    def __init__(self, spec: RobotSpec, settings: SimulationSection) -> None:
        self.spec, self._settings = spec, settings
        self._plant = plant_of(spec.model, settings, physics_step_s(spec.model, settings, spec.period_s))
        self.reset(np.random.default_rng(0))

    def reset(self, rng: Rng) -> None:
        model = self.spec.model
        self._plant.place([0], model.home[None], [rng], [drawn(model, self._settings, rng)])
        self._plant.servos.temperature_c[:] = self._settings.temperature_c
        self._time_s, self._armed = 0.0, False

    def idle(self, duration_s: float) -> State:
        self._plant.rest(duration_s)
        self._time_s += duration_s
        return self._state()

    def arm(self, caps: Caps) -> State:
        self._plant.switch(ALL, caps.drive, caps.speed_rad_s)
        self._armed = True
        return self._state()

    def step(self, command: Array) -> State:
        if not self._armed:
            raise RobotFault("the robot is not armed")
        self._plant.advance(command, round(self.spec.period_s / self._plant.dt))
        if self._plant.blown[0]:
            raise RobotFault(BLOWN_UP)
        self._plant.look_for_overlap([0])
        self._time_s += self.spec.period_s
        return self._state()

    def release(self) -> None:
        self._armed = False
        self._plant.switch(ALL, 0.0, 0.0)

    def kick(self, x_m_s: float, y_m_s: float) -> None:
        self._plant.kick(0, x_m_s, y_m_s)

    @property
    def ground(self) -> Ground:
        return self._plant.grounds[0]

    def measure(self) -> dict[str, float]:
        return {}

    def close(self) -> None:
        self.release()
        self._plant.close()

    def _state(self) -> State:
        return State(self._time_s, self._plant.read()[0], self.spec.layout, self._plant.image())


class SimBatch:
    def __init__(
        self,
        spec: RobotSpec,
        settings: SimulationSection,
        size: int,
        vary: Callable[[int, Variation], Variation] = lambda _, own: own,
    ) -> None:
        """`vary` is given each row's robot as it was drawn, and has the last word on it."""
        self._vary = vary
        self.spec, self.size, self._settings, self.temperature_c = (
            spec,
            size,
            settings,
            settings.temperature_c,
        )
        self._plant = plant = plant_of(
            spec.model, settings, physics_step_s(spec.model, settings, spec.period_s), size
        )
        self._physics_steps, self._steps = round(spec.period_s / plant.dt), np.zeros(size)
        self.surroundings: Mapping[int, tuple[Terrain | None, Pushes | None]] = {}
        self._look_steps = max(round(_LOOK_S / spec.period_s), 1)

    def begin(
        self, rows: list[int], poses: Array, rngs: Sequence[Rng], caps: Caps, temperature_c: Array
    ) -> None:
        plant, model = self._plant, self.spec.model
        variations = [
            self._vary(row, drawn(model, self._settings, rng)).among(
                *self.surroundings.get(row, (None, None))
            )
            for row, rng in zip(rows, rngs, strict=True)
        ]
        plant.place(rows, poses, rngs, variations)
        plant.servos.temperature_c[rows], self._steps[rows] = temperature_c, 0
        plant.switch(rows, caps.drive, caps.speed_rad_s)
        if model.command.sets_pose:
            plant.settle(self._some(rows), poses, _SETTLE_S + plant.settles_s)

    def step(self, rows: list[int], commands: Array) -> None:
        self._plant.advance(commands, self._physics_steps, self._some(rows))
        self._steps += 1
        due = (self._steps % self._look_steps == 0).tolist()
        self._plant.look_for_overlap([row for row in rows if due[row]])

    def read(self) -> States:
        plant = self._plant
        return States(self.spec.period_s * self._steps, plant.read(), self.spec.layout, plant.images())

    def ground(self, row: int) -> Ground:
        return self._plant.grounds[row]

    def faults(self) -> dict[int, RobotFault]:
        blown = self._plant.blown
        return (
            dict.fromkeys(np.flatnonzero(blown).tolist(), RobotFault(BLOWN_UP))
            if np.count_nonzero(blown)
            else {}
        )

    def close(self) -> None:
        self._plant.close()

    def _some(self, rows: list[int]) -> Rows:
        return ALL if len(rows) == self.size else rows
