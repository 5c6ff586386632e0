"""Hobby servos on the Arduino bridge. They report nothing: no position, load or heat."""

import statistics
import struct

import numpy as np

from robotrl.errors import InputError, RobotFault
from robotrl.robot.backend import Caps
from robotrl.robot.serial_link import Clock, SerialLink
from robotrl.types import Array
from robotrl_drivers.buses.base import BOOT_S, Greeting, Servos
from robotrl_drivers.buses.bridge import codec as bridge
from robotrl_drivers.buses.bridge.codec import BridgeCodec, Power, Status
from robotrl_drivers.buses.bridge.firmware import flash_command
from robotrl_drivers.buses.chain.bus import ATTEMPTS, PATIENCE_S

_SILENCE_S = 0.25
_CODEC = BridgeCodec()
_CAUSES = {
    Power.BOOTED: "brown-out: the bridge rebooted in mid-trial. Give the servos a supply of their own",
    Power.RELEASED: "torque: the bridge was released by something other than this run",
    Power.TIMED_OUT: f"link: no command reached the bridge for {bridge.TIMEOUT_S:g} s, so it stopped its pulses",
    Power.BUTTON: "stop: the bridge's stop button was pressed",
    Power.REFUSED: "the bridge refuses these pulse limits; run `robotrl calibrate` again",
}


class Poller:
    def __init__(self, link: SerialLink, clock: Clock) -> None:
        self._link, self._clock, self._number = link, clock, 0

    def poll(self, deadline_s: float) -> Status | None:
        """The answer carries its request's number, so a late one is never taken for it."""
        self._number = (self._number + 1) % 256
        self._link.read(0.0)
        self._link.write(_CODEC.encode(self._number, bridge.POLL))
        pending = b""
        while data := self._link.read(deadline_s):
            packets, pending, _ = _CODEC.split(pending + data, bridge.STATUS_BODY.size)
            for number, kind, payload in packets:
                if (number, kind, len(payload)) == (self._number, bridge.STATUS, bridge.STATUS_BODY.size):
                    return Status.unpack(payload)
            if self._clock.now() > deadline_s:
                break
        return None

    def await_status(self, within_s: float) -> Status | None:
        end_s = self._clock.now() + within_s
        while not (status := self.poll(self._clock.now() + PATIENCE_S)) and self._clock.now() < end_s:
            pass
        return status

    def cycle_time(self) -> tuple[float, float]:
        times = []
        for _ in range(7):
            began_s = self._clock.now()
            self.poll(began_s + PATIENCE_S)
            times.append(self._clock.now() - began_s)
        write_s, read_s = (10 * size / self._link.baud for size in (7 + 2 * bridge.CHANNELS, 28))
        return write_s + max(statistics.median(times), read_s), write_s + read_s


class BridgeServos(Servos):
    CHANNELS = ()
    RELEASE = _CODEC.encode(0, bridge.RELEASE)
    BAUDS, IDS, CAPS_DRIVE = (bridge.BAUD,), range(1, bridge.CHANNELS + 1), False
    HAS_PINS = True
    UNIT, COUNTS, COUNTS_PER_RAD = "us", bridge.PULSE_US, 2000 / np.pi

    @classmethod
    def greet(cls, link: SerialLink, clock: Clock, within_s: float) -> Greeting | None:
        poller = Poller(link, clock)
        if not link.set_baud(bridge.BAUD) or not (status := poller.await_status(within_s)):
            return None
        details = {"firmware": status.version, "encoder": status.encoder, "analogue_v": status.volts}
        pressed = ["the bridge's stop button is pressed, or was"] * (status.power == Power.BUTTON)
        return Greeting("bridge", poller.cycle_time(), status.power == Power.ARMED, cls.IDS, details, pressed)

    def connect(self, period_s: float) -> tuple[float, float]:
        self._poller = Poller(self.link, self.clock)
        if not (status := self._poller.await_status(BOOT_S)):
            raise InputError(
                f"no bridge answers on {self.link.name}. Find its port with `robotrl scan`, or flash the Arduino: "
                f"{flash_command(f'PORT={self.link.name}')}"
            )
        if status.version != bridge.VERSION:
            raise InputError(
                f"the bridge has firmware {status.version}, not {bridge.VERSION}; flash it again: {flash_command()}"
            )
        self._channels = np.array(self.scale.ids) - 1
        self._ends = np.clip(np.sort(self.scale.counts(self.scale.ranges), axis=0), *bridge.PULSE_US)
        self._last = self.model.rest
        return self._poller.cycle_time()

    def arm(self, caps: Caps) -> None:
        rows = np.zeros((bridge.CHANNELS, 4), "<u2")
        stride = np.maximum(np.floor(caps.speed_rad_s * abs(self.scale.per_rad) * bridge.FRAME_S), 1)
        rows[self._channels] = np.column_stack([*self._ends, self._pulses(self._last), stride])
        for _ in range(ATTEMPTS):
            self.gate.send(_CODEC.encode(0, bridge.ARM, rows.tobytes()))
            status = self._poller.poll(self.clock.now() + PATIENCE_S)
            if status and status.power == Power.ARMED:
                self.armed, self._heard_s = True, self.clock.now()
                return
            if status and status.power in (Power.BUTTON, Power.REFUSED):
                raise RobotFault(_CAUSES[Power(status.power)])
        raise _silent()

    def command(self, command: Array) -> None:
        pulses = np.zeros(bridge.CHANNELS, int)
        pulses[self._channels], self._last = self._pulses(command), command
        self.gate.send(_CODEC.encode(0, bridge.GOALS, struct.pack(f"<{bridge.CHANNELS}H", *pulses)))

    def read(self, deadline_s: float) -> Array:
        self.inputs.clear()
        if status := self._poller.poll(deadline_s):
            self._heard_s = self.clock.now()
            self.inputs.update(status.volts, encoder=status.encoder)
            if self.armed and status.power != Power.ARMED:
                self.gate.check()
                raise RobotFault(_CAUSES.get(Power(status.power), "the bridge has stopped"))
        else:
            self.lost["bridge"] += 1
            # With no joint readings to go stale, nothing above would notice.
            if self.armed and self.clock.now() - self._heard_s > _SILENCE_S:
                raise _silent()
        return np.empty((0, len(self._channels)))

    def confirm_release(self) -> list[str]:
        for _ in self.insist():
            status = self._poller.poll(self.clock.now() + PATIENCE_S)
            if status and status.power != Power.ARMED:
                return []
        return self.model.names

    def _pulses(self, angles: Array) -> Array:
        return np.clip(self.scale.counts(angles), *self._ends)


def _silent() -> RobotFault:
    return RobotFault(
        "stale: the bridge does not answer. Check its cable; a brown-out also silences it for a while"
    )
