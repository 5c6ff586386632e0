"""The Backend for a robot on one serial port, or on several.

A step writes the goals, sleeps until an absolute deadline, and reads. After a late cycle the deadlines start
afresh, so goals never go out in a burst.
"""

import math
from collections import ChainMap
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import numpy as np
from numpy.typing import ArrayLike

from robotrl.errors import InputError, MeasurementFailed, RobotFault
from robotrl.operator import Operator
from robotrl.robot.backend import Caps
from robotrl.robot.sections import HardwareSection
from robotrl.robot.sensor import Sensor, Site
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import JOINT_CHANNELS, State
from robotrl.types import Array, Pixels, Rng
from robotrl_drivers.buses.base import BUSY_SHARE, Servos, require_rate
from robotrl_drivers.calibration import Scale
from robotrl_drivers.commissioning.discovery import suspects
from robotrl_drivers.connection import Connection
from robotrl_drivers.guardian.gate import LEASE_S
from robotrl_drivers.wiring import Line

_STALE_IMAGE_S = 1.0  # a webcam in dim light slows to a few frames a second
_BLIND = f"stale: no image from the camera for {_STALE_IMAGE_S:g} s. Check its cable"


class SerialBackend:
    def __init__(
        self,
        spec: RobotSpec,
        settings: HardwareSection,
        lines: Sequence[Line],
        scale: Scale,
        sensors: Sequence[Sensor],
        connection: Connection,
        operator: Operator,
    ) -> None:
        """Opens the ports and checks the robot. The spec's layout begins with the servos' own channels."""
        self.spec = spec
        self._settings, self._sensors, self._operator = settings, sensors, operator
        self._clock = clock = connection.clock
        self._live = False  # whether torque may be on
        self._unfit: RobotFault | None = None  # raised at the next use, once the robot has stopped
        self._parts: list[tuple[Servos, list[int]]] = []
        self._image: Pixels | None = None
        self._image_s = -math.inf  # when it came
        self._cycle_s, self._share = 0.0, BUSY_SHARE / len(lines)
        with ExitStack() as stack:
            for line in lines:
                kind, port = line.driver, line.port or connection.port
                suspects(port, connection.vendor(port), kind.NAME)
                link = connection.open(port, line.baud)
                stack.callback(link.close)
                ids = line.ids * (not kind.STOPS_ITSELF)
                gate = connection.guard(link, kind.blind_release(line.ids), kind.NAME, ids)
                stack.callback(gate.close)
                servos = kind(
                    link, clock, gate, line.model, Scale(scale.calibration, line.model), self._share
                )
                served = {each for earlier, _ in self._parts for each in earlier.wanted}
                servos.wanted = {sensor.input for sensor in sensors if sensor.input in kind.INPUTS} - served
                cycle_s, wire_s = servos.connect(spec.period_s)
                require_rate(link, max(kind.BAUDS), cycle_s * len(lines), wire_s * len(lines), spec.period_s)
                self._cycle_s += cycle_s
                # Another program may have left torque on.
                servos.confirm_release()
                self._parts.append((servos, line.joints))
            self._servos = [servos for servos, _ in self._parts]
            inputs = ChainMap(*(servos.inputs for servos in self._servos if servos.wanted))
            for sensor in sensors:
                sensor.open(Site(operator, clock, connection.open, inputs))
                stack.callback(sensor.close)
            self._opened = stack.pop_all()
        self._due_s = clock.now()

    def reset(self, rng: Rng) -> None:
        self._refuse_if_stopped()
        if self._settings.reset == "operator":
            self._operator.ask("Put the robot at its start, stand clear, and press Enter.")
        for sensor in self._sensors:
            sensor.begin()
        for servos in self._servos:
            servos.lost.clear()

    def idle(self, duration_s: float) -> State:
        self._due_s = max(self._due_s, self._clock.now() - self._cycle_s) + duration_s
        self._refuse_if_stopped()
        return self._read()

    def arm(self, caps: Caps) -> State:
        self._refuse_if_stopped()
        waited_s = self._clock.now()
        while self._blind() and self._clock.now() - waited_s < _STALE_IMAGE_S:
            self.idle(self.spec.period_s)
        if self._blind():
            raise RobotFault(_BLIND)
        self._live = True
        # Those that are armed must not time out meanwhile, so the slowest go first, and a board with a time-out last.
        for servos, joints in sorted(
            self._parts, key=lambda part: part[0].STOPS_ITSELF - part[0].ARMS_SLOWLY
        ):
            for earlier in self._servos:
                if earlier.armed:
                    earlier.gate.send(b"")
            servos.arm(Caps(caps.speed_rad_s[joints], caps.drive))
        self._due_s = self._clock.now()
        return self._read()

    def step(self, command: Array) -> State:
        if not all(servos.armed for servos in self._servos):
            raise RobotFault("the robot is not armed")
        lease_ends_s = self._clock.now() + LEASE_S  # at the earliest: it begins as the goal goes out
        for servos, joints in self._parts:
            servos.command(command[joints])
        period_s, now_s = self.spec.period_s, self._clock.now()
        self._due_s += period_s
        if now_s > self._due_s:
            self._due_s = now_s + period_s - self._cycle_s / 2
        state = self._read()
        if self._clock.now() > lease_ends_s:
            self._check_gates()  # the cause, before the stale readings that follow from it
        if self._blind() and not self._unfit:
            # The servos are sound, so the robot parks first. A fault would drop it.
            self._unfit = RobotFault(_BLIND)
            raise MeasurementFailed(_BLIND)
        return state

    def _blind(self) -> bool:
        return "image_age" in self.spec.layout and self._clock.now() - self._image_s > _STALE_IMAGE_S

    def release(self) -> None:
        for servos in self._servos:
            servos.armed = False
        if not self._live:
            return
        for servos in self._servos:
            with suppress(RobotFault):
                servos.link.write(servos.release(servos.ids))
        # A bus that needs an answer before it can be released must not wait for a dead port's time-outs.
        for servos in sorted(self._servos, key=lambda servos: bool(servos.release(servos.ids))):
            self._confirm_release(servos)
        self._live = False

    def _confirm_release(self, servos: Servos) -> None:
        unconfirmed = servos.model.names
        # An interrupt may have left a goal with the guardian. It must be out before torque is read back.
        with suppress(RobotFault):
            servos.gate.check()
        with suppress(RobotFault):
            if not (unconfirmed := servos.confirm_release()):
                servos.gate.rest()
        if unconfirmed:
            # Raising here would hide the fault that led to the release.
            message = f"release: no confirmation from {', '.join(unconfirmed)}. Switch the servos' power off"
            self._unfit = RobotFault(message)
            self._operator.say(message + servos.gate.persistence())

    def measure(self) -> dict[str, float]:
        figures = {
            f"lost_readings.{name}": float(n) for servos in self._servos for name, n in servos.lost.items()
        }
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
        if self._unfit:
            raise self._unfit
        self._check_gates()

    def _check_gates(self) -> None:
        for servos in self._servos:
            servos.gate.check()

    def _read(self) -> State:
        clock, layout, period_s = self._clock, self.spec.layout, self.spec.period_s
        clock.sleep_until(self._due_s)
        now_s = clock.now()
        if now_s > self._due_s + period_s / 4:
            self._due_s = now_s
        values, count = np.full(layout.size, math.nan), len(self.spec.model.joints)
        for servos, joints in self._parts:
            if len(rows := servos.read(clock.now() + self._share * period_s)):
                values[: len(JOINT_CHANNELS) * count].reshape(-1, count)[:, joints] = rows
        if not self._sensors:
            return State(now_s, values, layout)
        for sensor in self._sensors:
            for channel, reading in sensor.read().items():
                if channel == "image" and "image_age" in sensor.channels:
                    self._image, self._image_s = self._checked(reading, sensor), now_s
                    continue
                if channel not in sensor.channels or np.size(reading) not in (1, sensor.channels[channel]):
                    raise InputError(
                        f"{type(sensor).__name__} gave a `{channel}` that its `channels` does not describe",
                        "hardware.sensors",
                    )
                values[layout.slices[channel]] = reading
        values[np.isinf(values)] = math.nan
        return State(now_s, values, layout, self._image)

    def _checked(self, reading: ArrayLike, sensor: Sensor) -> Pixels:
        image, camera = np.asarray(reading), self.spec.model.camera
        if not camera or image.dtype != np.uint8 or image.shape != (camera.pixels, camera.pixels, 3):
            raise InputError(
                f"{type(sensor).__name__} must give an `image` of uint8 RGB, robot.camera.pixels along each side",
                "hardware.sensors",
            )
        return image
