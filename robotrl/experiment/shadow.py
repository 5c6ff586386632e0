"""Estimate the load, current and heat of servos that report none: a simulated robot gets the same commands."""

import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from robotrl.robot.backend import Caps
from robotrl.robot.sections import SimulationSection
from robotrl.robot.servo import ROOM_C
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import JOINT_CHANNELS, State
from robotrl.safety.estimates import ESTIMATES
from robotrl.types import ALL, Array
from robotrl_sim.plant import Plant, physics_step_s

_FALLEN = -0.5  # of gravity's z: past 60°
_WORTH_KEEPING_C = 1.0
_KEPT_EVERY_S = 5.0
_EXACT = {
    "engine": "mujoco",
    "randomise": None,
    "terrain": None,
    "pushes": None,
    "start_noise": 0,
    "sensor_noise": 0,
}


class Shadow:
    def __init__(
        self, spec: RobotSpec, settings: SimulationSection, blind: list[int], memory: Path | None
    ) -> None:
        """`blind` are the joints that report nothing. The `memory` carries their heat from one command to the next."""
        settings, self._blind, self._memory = settings.model_copy(update=_EXACT), blind, memory
        self._plant = Plant(spec.model, settings, physics_step_s(spec.model, settings, spec.period_s))
        self._steps, self._pose = round(spec.period_s / self._plant.dt), spec.model.rest
        self._caps: Caps | None = None
        self._time_s, self._kept_s = np.inf, 0.0
        self._set_down()
        with suppress(OSError, ValueError):
            if memory and np.isfinite(kept := np.frombuffer(memory.read_bytes())).all():
                self._plant.servos.temperature_c[:] = kept
                self._plant.rest(max(time.time() - memory.stat().st_mtime, 0.0))

    def idle(self, state: State) -> State:
        self._plant.rest(max(state.time_s - self._time_s, 0.0))
        return self._filled(state)

    def arm(self, caps: Caps, state: State) -> State:
        self.idle(state)
        if "position" in state.layout:
            self._pose = np.where(np.isfinite(state["position"]), state["position"], self._pose)
        self._caps = caps
        self._set_down()
        return state

    def step(self, command: Array, state: State) -> State:
        plant, heat = self._plant, self._plant.servos.temperature_c.copy()
        plant.advance(command, self._steps)
        self._pose, filled = command, self._filled(state)
        # It gets the real robot's corrections and not its own, so it may fall where that one does not.
        if plant.blown[0] or ("gravity" in plant.layout and self._seen["gravity"][2] > _FALLEN):
            plant.servos.temperature_c = np.fmax(heat, plant.servos.temperature_c)
            self._set_down()
        if state.time_s > self._kept_s + _KEPT_EVERY_S:
            self._keep()
        return filled

    def release(self) -> None:
        if self._caps:
            self._caps = None
            self._plant.switch(ALL, 0.0, 0.0)
            self._keep()

    def close(self) -> None:
        self._plant.close()

    def _set_down(self) -> None:
        self._plant.place([0], self._pose[None], [np.random.default_rng(0)])
        if self._caps:
            self._plant.switch(ALL, self._caps.drive, self._caps.speed_rad_s)

    def _filled(self, state: State) -> State:
        self._time_s, self._seen = state.time_s, State(0.0, self._plant.read()[0], self._plant.layout)
        for channel, estimate in ESTIMATES.items():
            state[estimate][:] = self._seen[channel]
        # Beside bus servos, the robot has their channels for all its joints.
        for channel in JOINT_CHANNELS * ("position" in state.layout):
            state[channel][self._blind] = self._seen[channel][self._blind]
        return state

    def _keep(self) -> None:
        self._kept_s, heat = self._time_s, self._plant.servos.temperature_c[0]
        if self._memory and heat.max() > ROOM_C + _WORTH_KEEPING_C:
            with suppress(OSError):
                self._memory.write_bytes(heat.tobytes())
