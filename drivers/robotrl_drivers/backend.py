"""The Backend for a robot on a serial port.

A step writes the goals, sleeps until an absolute deadline, and reads. After a late cycle the deadlines start
afresh, so goals never go out in a burst.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import numpy as np

from robotrl.errors import InputError, MeasurementFailed, RobotFault
from robotrl.operator import Operator
from robotrl.robot.backend import Caps
from robotrl.robot.sections import HardwareSection
from robotrl.robot.sensor import Sensor, Site
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.types import Array, Rng
from robotrl_drivers.buses.base import BUSY_SHARE, require_rate
from robotrl_drivers.buses.registry import BUSES, FAMILIES
from robotrl_drivers.calibration import Scale
from robotrl_drivers.connection import Connection
from robotrl_drivers.guardian.gate import LEASE_S


class SerialBackend:
    def __init__(
        self,
        spec: RobotSpec,
        settings: HardwareSection,
        scale: Scale,
        sensors: Sequence[Sensor],
        connection: Connection,
        operator: Operator,
    ) -> None:
        """Opens the port and checks the robot. The spec's layout begins with the servos' own channels."""
        self.spec = spec
        self._settings, self._sensors, self._operator = settings, sensors, operator
        self._clock = clock = connection.clock
        self._live = False  # whether torque may be on
        self._unreleased: RobotFault | None = None
        bus = spec.model.bus
        kind = BUSES[bus].driver
        with ExitStack() as stack:
            self._link = link = connection.open(connection.port, kind.baud(settings.baud))
            stack.callback(link.close)
            self._gate = gate = connection.guard(link, kind.RELEASE, str(bus), scale.ids * (bus in FAMILIES))
            stack.callback(gate.close)
            self._servos = servos = kind(link, clock, gate, spec.model, scale)
            self._cycle_s, wire_s = servos.connect(spec.period_s)
            require_rate(link, self._cycle_s, wire_s, spec.period_s)
            # Another program may have left torque on.
            servos.confirm_release()
            for sensor in sensors:
                sensor.open(Site(operator, clock, connection.open, servos.inputs))
                stack.callback(sensor.close)
            self._opened = stack.pop_all()
        self._due_s = clock.now()

    def reset(self, rng: Rng) -> None:
        self._refuse_if_stopped()
        if self._settings.reset == "operator":
            self._operator.ask("Put the robot at its start, stand clear, and press Enter.")
        for sensor in self._sensors:
            sensor.begin()
        self._servos.lost.clear()

    def idle(self, duration_s: float) -> State:
        self._due_s = max(self._due_s, self._clock.now() - self._cycle_s) + duration_s
        self._refuse_if_stopped()
        return self._read()

    def arm(self, caps: Caps) -> State:
        self._refuse_if_stopped()
        self._live = True
        self._servos.arm(caps)
        self._due_s = self._clock.now()
        return self._read()

    def step(self, command: Array) -> State:
        if not self._servos.armed:
            raise RobotFault("the robot is not armed")
        lease_ends_s = self._clock.now() + LEASE_S  # at the earliest: it begins as the goal goes out
        self._servos.command(command)
        period_s, now_s = self.spec.period_s, self._clock.now()
        self._due_s += period_s
        if now_s > self._due_s:
            self._due_s = now_s + period_s - self._cycle_s / 2
        state = self._read()
        if self._clock.now() > lease_ends_s:
            self._gate.check()  # the cause, before the stale readings that follow from it
        return state

    def release(self) -> None:
        servos, gate = self._servos, self._gate
        servos.armed = False
        if not self._live:
            return
        unconfirmed = self.spec.model.names
        with suppress(RobotFault):
            self._link.write(servos.RELEASE)
        # An interrupt may have left a goal with the guardian. It must be out before torque is read back.
        with suppress(RobotFault):
            gate.check()
        with suppress(RobotFault):
            if not (unconfirmed := servos.confirm_release()):
                gate.rest()
        self._live = False
        if unconfirmed:
            # Raising here would hide the fault that led to the release.
            message = f"release: no confirmation from {', '.join(unconfirmed)}. Switch the servos' power off"
            self._unreleased = RobotFault(message)
            self._operator.say(message + gate.persistence())

    def measure(self) -> dict[str, float]:
        figures = {f"lost_readings.{name}": float(count) for name, count in self._servos.lost.items()}
        for sensor in self._sensors:
            given = sensor.measure()
            for name in sensor.measures:
                if not math.isfinite(given.get(name, math.nan)):
                    raise MeasurementFailed(f"{type(sensor).__name__} gave no {name}")
                figures[name] = float(given[name])
        return figures

    def close(self) -> None:
        with self._opened:
            self.release()

    def _refuse_if_stopped(self) -> None:
        if self._unreleased:
            raise self._unreleased
        self._gate.check()

    def _read(self) -> State:
        clock, layout, period_s = self._clock, self.spec.layout, self.spec.period_s
        clock.sleep_until(self._due_s)
        now_s = clock.now()
        if now_s > self._due_s + period_s / 4:
            self._due_s = now_s
        joints = self._servos.read(now_s + BUSY_SHARE * period_s).ravel()
        if not self._sensors:
            return State(now_s, joints, layout)
        values = np.full(layout.size, math.nan)
        values[: len(joints)] = joints
        for sensor in self._sensors:
            for channel, reading in sensor.read().items():
                if channel not in sensor.channels or np.size(reading) not in (1, sensor.channels[channel]):
                    raise InputError(
                        f"{type(sensor).__name__} gave a `{channel}` that its `channels` does not describe",
                        "hardware.sensors",
                    )
                values[layout.slices[channel]] = reading
        values[np.isinf(values)] = math.nan
        return State(now_s, values, layout)
