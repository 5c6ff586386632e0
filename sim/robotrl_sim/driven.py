"""The simulated robot of a drive. Its heat, its battery and its clock carry on when it is set down anew."""

from copy import deepcopy

import numpy as np

from robotrl.robot.backend import Caps
from robotrl.robot.battery import Battery
from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.robot.terrain import Terrain
from robotrl.types import Array, Rng
from robotrl_sim.backend import SimBackend
from robotrl_sim.scene.sensors import body_channels

_SINKS_S = 1.5  # after its release, until it lies still
_TRUE = {"location": 2, "heading": 3, "height": 4}  # among the body's channels


class DrivenSim:
    """A Backend. No gait steers by its place, so that is read with no noise, and gives the true track."""

    def __init__(
        self, spec: RobotSpec, settings: SimulationSection, battery: Battery | None, rng: Rng
    ) -> None:
        self.spec, self._settings, self._battery = spec, settings, battery
        self._robot_rng, self._push_rng = rng.spawn(2)
        self._time_s = self._sinks_s = 0.0
        self._open()
        self._charge = battery.charge(self._servos.supply_v.item()) if battery else 0.0

    def set_down(self, terrain: Terrain | None) -> None:
        """Stand the released robot at its start, on this terrain or else the same."""
        old, servos = self._backend, self._servos
        self._settings = self._settings.model_copy(update={"terrain": terrain} if terrain else {})
        old.close()
        self._open()
        self._servos.temperature_c[:], self._servos.supply_v[:] = servos.temperature_c, servos.supply_v
        self._sinks_s = 0.0

    def push(self, speed_m_s: float) -> None:
        """In any level direction."""
        bearing = self._push_rng.uniform(0, 2 * np.pi)
        self._backend.kick(speed_m_s * np.cos(bearing), speed_m_s * np.sin(bearing))

    def reset(self, rng: Rng) -> None:
        self.set_down(None)

    def idle(self, duration_s: float) -> State:
        if self._sinks_s > 0:
            self._sinks_s -= duration_s
            plant = self._backend._plant
            plant.advance(self.spec.model.rest, round(min(duration_s, _SINKS_S) / plant.dt))
            return self._true(self._backend.idle(0.0), duration_s)
        return self._true(self._backend.idle(duration_s), duration_s)

    def arm(self, caps: Caps) -> State:
        return self._true(self._backend.arm(caps), 0.0)

    def step(self, command: Array) -> State:
        state, servos, battery = self._backend.step(command), self._servos, self._battery
        if battery and battery.capacity_ah:
            # The supply feeds each winding for its duty's share of the time, and gets nothing back.
            drawn_a = np.maximum(servos.load * servos.duty * servos.figures.stall_current_a, 0).sum()
            self._charge -= drawn_a * self.spec.period_s / (3600 * battery.capacity_ah)
            servos.supply_v[:] = np.minimum(servos.supply_v, battery.resting_v(self._charge))
        self._sinks_s = _SINKS_S
        return self._true(state, self.spec.period_s)

    def release(self) -> None:
        self._backend.release()

    def measure(self) -> dict[str, float]:
        return {}

    def close(self) -> None:
        self._backend.close()

    def _open(self) -> None:
        self._backend = backend = SimBackend(self.spec, self._settings)
        backend.reset(deepcopy(self._robot_rng))  # so that a randomised robot stays the same one
        self._servos, self.ground = backend._plant.servos, backend.ground

    def _true(self, state: State, passed_s: float) -> State:
        self._time_s += passed_s
        channels = body_channels(*self._backend._plant._engine.base())
        for name, index in _TRUE.items():
            state[name][:] = channels[index][0]
        return State(self._time_s, state.values, state.layout)
