"""Hobby servos on the Arduino bridge: on its own pins, or on PCA9685 boards beside an MPU-6050."""

import itertools
import math
import statistics
from collections.abc import Sequence

import numpy as np

from robotrl.errors import InputError, RobotFault
from robotrl.robot.backend import Caps
from robotrl.robot.serial_link import Clock, SerialLink
from robotrl.types import Array
from robotrl_drivers.buses.base import ATTEMPTS, BOOT_S, PATIENCE_S, USB_S, Greeting, Pace, arrivals, wire_s
from robotrl_drivers.buses.board import Board
from robotrl_drivers.buses.bridge import codec as bridge
from robotrl_drivers.buses.bridge.codec import BridgeCodec, Image, Power, Status
from robotrl_drivers.buses.bridge.firmware import flash_command

_CODEC = BridgeCodec()
_NUMBERS = itertools.cycle(range(256))
_IMU_GAP_S = 0.5  # a mean over longer than this says nothing of the present
_CAUSES = {
    Power.BOOTED: "brown-out: the bridge rebooted in mid-trial. Give the servos a supply of their own",
    Power.RELEASED: "torque: the bridge was released by something other than this run",
    Power.TIMED_OUT: f"link: no command reached the bridge for {bridge.TIMEOUT_S:g} s, so it stopped its pulses",
    Power.BUTTON: "stop: the bridge's stop button was pressed",
    Power.REFUSED: "the bridge refuses these pulse limits; run `robotrl calibrate` again",
    Power.LOST_BOARD: "link: a PCA9685 rebooted, or no longer answers the bridge. Check its wires",
}


class Poller:
    def __init__(self, link: SerialLink, clock: Clock) -> None:
        self._link, self._clock = link, clock

    def poll(self, deadline_s: float) -> Status | None:
        """The answer carries its request's number, so a late one is never taken for it."""
        asked, pending = next(_NUMBERS), b""
        self._link.read(0.0)
        self._link.write(_CODEC.encode(asked, bridge.POLL))
        for data in arrivals(self._link, self._clock, deadline_s):
            packets, pending, _ = _CODEC.split(pending + data, bridge.I2C.status_size)
            for number, kind, payload in packets:
                if (number, kind) == (asked, bridge.STATUS) and len(payload) >= bridge.PINS_ONLY.status_size:
                    return Status.unpack(payload)
        return None

    def await_status(self, within_s: float) -> Status | None:
        end_s = self._clock.now() + within_s
        while not (status := self.poll(self._clock.now() + PATIENCE_S)) and self._clock.now() < end_s:
            pass
        return status

    def cycle_time(self, image: Image, ids: Sequence[int]) -> tuple[float, float]:
        times = []
        for _ in range(7):
            began_s = self._clock.now()
            self.poll(began_s + PATIENCE_S)
            times.append(self._clock.now() - began_s)
        write_s, read_s = _wire_s(image, ids)
        return write_s + max(statistics.median(times), read_s), write_s + read_s


def _sent(image: Image, ids: Sequence[int]) -> int:
    """How many channels' goals go out. Early builds of the plain image take only all twelve."""
    return max(ids) if image is bridge.I2C else image.channels


def _wire_s(image: Image, ids: Sequence[int]) -> tuple[float, float]:
    """For the goals, and for a poll with its answer."""
    return wire_s(7 + 2 * _sent(image, ids), bridge.BAUD), wire_s(14 + image.status_size, bridge.BAUD)


class BridgeServos(Board):
    NAME, TITLE = "bridge", "the bridge"
    BAUDS, IDS = (bridge.BAUD,), range(1, bridge.I2C.channels + 1)
    INPUTS, STOPS_ITSELF, HARMLESS_RELEASE = ("pins", "imu"), True, True

    @classmethod
    def settings(cls, ids: Sequence[int], imu: bool = False) -> list[str]:
        """Those of `make` for the firmware that this robot needs: none, if the Arduino's own pins will do."""
        return ["I2C=1"] * (max(ids) > bridge.CHANNELS or imu)

    @classmethod
    def socket(cls, id: int, ids: Sequence[int]) -> str:
        if cls.settings(ids):
            return f"output {(id - 1) % 16} of {bridge.DEVICES[id > 16]}"
        return f"pin D{id + 3}" if id <= bridge.I2C_PINS else f"pin A{id - 7}"

    @classmethod
    def pace(cls, ids: Sequence[int], baud: int, period_s: float, share: float) -> Pace | None:
        write_s, read_s = _wire_s(bridge.I2C if cls.settings(ids) else bridge.PINS_ONLY, ids)
        return Pace(write_s) if write_s + read_s + USB_S <= share * period_s else None

    @classmethod
    def release(cls, ids: Sequence[int]) -> bytes:
        return _CODEC.encode(0, bridge.RELEASE)

    @classmethod
    def unreleased(cls, link: SerialLink, clock: Clock, ids: Sequence[int]) -> list[int]:
        status = Poller(link, clock).poll(clock.now() + PATIENCE_S)
        return [] if status and status.power != Power.ARMED else list(ids)

    @classmethod
    def outputs(cls, link: SerialLink, clock: Clock) -> Sequence[int]:
        status = Poller(link, clock).await_status(ATTEMPTS * PATIENCE_S)
        return status.outputs if status else cls.IDS

    @classmethod
    def greet(cls, link: SerialLink, clock: Clock, within_s: float) -> Greeting | None:
        poller = Poller(link, clock)
        if not link.set_baud(bridge.BAUD) or not (status := poller.await_status(within_s)):
            return None
        volts = {pin: round(value, 2) for pin, value in status.volts.items()}
        details = {"firmware": status.version, "encoder": status.encoder, "analogue_v": volts}
        if status.image is bridge.I2C:
            details["i2c"] = [name for bit, name in enumerate(bridge.DEVICES) if status.devices >> bit & 1]
        pressed = ["the bridge's stop button is pressed, or was"] * (status.power == Power.BUTTON)
        name = Pca9685Servos.NAME if status.devices & ~bridge.HAS_IMU else BridgeServos.NAME
        return Greeting(
            name, poller.cycle_time(status.image or bridge.PINS_ONLY, status.outputs), details, pressed
        )

    def _connect(self) -> tuple[float, float]:
        self._poller, port = Poller(self.link, self.clock), f"PORT={self.link.name}"
        i2c = self.settings(self.ids, "imu" in self.wanted)
        if not (status := self._poller.await_status(BOOT_S)):
            raise InputError(
                f"no bridge answers on {self.link.name}. Find its port with `robotrl scan`, or flash the Arduino: "
                f"{flash_command(port, *i2c)}"
            )
        if not status.image or (i2c and status.image is not bridge.I2C):
            raise InputError(
                f"the bridge's firmware ({status.version}) is not the one for this robot; flash it again: "
                f"{flash_command(port, *i2c)}"
            )
        if missing := [id for id in self.ids if id not in status.outputs]:
            raise InputError(
                f"channel {missing[0]} needs {bridge.DEVICES[missing[0] > 16]}, which the bridge does not find. "
                "Check its wires and its address jumpers",
                "hardware.ids",
            )
        if "imu" in self.wanted and not status.devices & bridge.HAS_IMU:
            raise InputError(f"the bridge finds no {bridge.DEVICES[2]}. Check its wires", "hardware.sensors")
        self._image, self._channels = status.image, np.array(self.ids) - 1
        self._before, self._before_s = status, self.clock.now()
        return self._poller.cycle_time(self._image, self.ids)

    def _switch_on(self, caps: Caps) -> None:
        image, rows = self._image, np.zeros((self._image.channels, 4), int)
        stride = np.clip(caps.speed_rad_s * abs(self.scale.per_rad) * bridge.FRAME_S, 1, image.most_stride)
        rows[self._channels] = np.column_stack([*self._ends, self._counted(self._last), stride])
        frame = _CODEC.encode(0, bridge.ARM, b"".join(image.channel.pack(*row) for row in rows.tolist()))
        for _ in range(ATTEMPTS):
            self.gate.send(frame)
            status = self._poller.poll(self.clock.now() + PATIENCE_S)
            if status and status.power == Power.ARMED:
                return
            if status and status.power in (Power.BUTTON, Power.REFUSED):
                raise RobotFault(_CAUSES[Power(status.power)])
        raise (
            RobotFault(_CAUSES[Power.LOST_BOARD])
            if status and status.power == Power.LOST_BOARD
            else self._silent()
        )

    def _goals(self, counts: Array) -> bytes:
        pulses = np.zeros(_sent(self._image, self.ids), "<u2")
        pulses[self._channels] = counts
        return _CODEC.encode(0, bridge.GOALS, pulses.tobytes())

    def _poll(self, deadline_s: float) -> bool:
        if not (status := self._poller.poll(deadline_s)):
            return False
        self.inputs.update(status.volts, encoder=status.encoder)
        if self.armed and status.power != Power.ARMED:
            self.gate.check()
            raise RobotFault(_CAUSES.get(Power(status.power), "the bridge has stopped"))
        if "imu" in self.wanted:
            self._take_imu(status)
        return True

    def _take_imu(self, status: Status) -> None:
        """The firmware adds up every sample, so these are the means since the last answer, whatever was lost."""
        before, passed_s = self._before, self.clock.now() - self._before_s
        self._before, self._before_s = status, self.clock.now()
        samples = (status.samples - before.samples) % 2**16
        # More samples than there was time for: it has rebooted, and counts anew.
        if passed_s < _IMU_GAP_S and 0 < samples <= (passed_s + PATIENCE_S) / bridge.SAMPLE_S:
            sums = [
                math.remainder(now - then, 2**32) for now, then in zip(status.sums, before.sums, strict=True)
            ]
            means = np.multiply(sums, bridge.IMU_UNITS) / samples
            self.inputs.update(
                zip(bridge.IMU_AXES, means.tolist(), strict=True), span_s=samples * bridge.SAMPLE_S
            )


class Pca9685Servos(BridgeServos):
    NAME = "pca9685"

    @classmethod
    def settings(cls, ids: Sequence[int], imu: bool = False) -> list[str]:
        return ["I2C=1"]
