"""Hobby servos on a Pololu Maestro's USB command port. A target of zero ends a channel's pulses."""

import statistics
from collections.abc import Sequence

import numpy as np

from robotrl.errors import InputError, RobotFault
from robotrl.robot.backend import Caps
from robotrl.robot.serial_link import Clock, SerialLink
from robotrl.robot.spec import RobotModel
from robotrl.types import Array
from robotrl_drivers.buses.base import ATTEMPTS, PATIENCE_S, USB_S, Greeting, Pace, arrivals, wire_s
from robotrl_drivers.buses.board import Board
from robotrl_drivers.buses.maestro import codec as maestro

_BAUD = 115_200  # USB ignores it
_ERRORS = bytes([maestro.ERRORS])
_OFF_US = 20  # a pulse this far from its target is watched
_STUCK_READINGS = 4


def _ask(link: SerialLink, clock: Clock, request: bytes, count: int, deadline_s: float) -> list[int] | None:
    """So many words. They carry no number, so what is left of an earlier answer spoils them."""
    link.read(0.0)
    link.write(request)
    data = b""
    for more in arrivals(link, clock, deadline_s):
        if len(data := data + more) >= 2 * count:
            break
    return np.frombuffer(data, "<u2").tolist() if len(data) == 2 * count else None


def _pulses(link: SerialLink, clock: Clock, channels: Sequence[int]) -> list[int] | None:
    request = b"".join(bytes([maestro.POSITION, channel]) for channel in channels)
    return _ask(link, clock, request, len(channels), clock.now() + PATIENCE_S)


class MaestroServos(Board):
    NAME, TITLE, USB_VENDOR = "maestro", "the Maestro", maestro.VENDOR
    BAUDS, IDS = (_BAUD,), range(maestro.SIZES[-1])
    UNHEARD = (
        "A new Maestro ignores its USB port: in its Control Center, set the serial mode to USB Dual Port, with no "
        "CRC. Of its two ports, use the command port, which is usually the first"
    )

    @classmethod
    def usual_ids(cls, model: RobotModel, taken: int) -> list[int]:
        return list(range(len(model.joints)))

    @classmethod
    def pace(cls, ids: Sequence[int], baud: int, period_s: float, share: float) -> Pace | None:
        return Pace(USB_S) if wire_s(4 * len(ids) + 7, baud) + USB_S <= share * period_s else None

    @classmethod
    def release(cls, ids: Sequence[int]) -> bytes:
        # A channel that the board lacks is an error, which sends the others home. So those come first.
        return b"".join(maestro.setting(maestro.TARGET, channel, 0) for channel in sorted(ids, reverse=True))

    @classmethod
    def unreleased(cls, link: SerialLink, clock: Clock, ids: Sequence[int]) -> list[int]:
        link.write(cls.release(ids))
        pulses = _pulses(link, clock, ids) or [1] * len(ids)
        return [channel for channel, pulse in zip(ids, pulses, strict=True) if pulse]

    @classmethod
    def outputs(cls, link: SerialLink, clock: Clock) -> Sequence[int]:
        link.write(bytes([maestro.STOP_SCRIPT]))
        sizes = (size for size in maestro.SIZES[:0:-1] for _ in range(2))
        return range(next((size for size in sizes if _pulses(link, clock, [size - 1])), maestro.SIZES[0]))

    @classmethod
    def greet(cls, link: SerialLink, clock: Clock, within_s: float) -> Greeting | None:
        link.set_baud(_BAUD)
        end_s, times = clock.now() + within_s, list[float]()
        while len(times) < 3:
            link.read(0.0)
            link.write(_ERRORS)
            began_s, heard, took_s = clock.now(), b"", 0.0
            for data in arrivals(link, clock, began_s + PATIENCE_S / 2):
                heard, took_s = heard + data, clock.now() - began_s
            # An echo is one byte, and another board's text is more than two.
            if len(heard) == 2 and heard[1] <= 1:
                times.append(took_s)
            elif len(heard) > 2 or clock.now() > end_s + ATTEMPTS * PATIENCE_S * bool(times):
                return None
        write_s = wire_s(4 * len(cls.IDS), _BAUD)
        return Greeting(cls.NAME, (write_s + statistics.median(times), write_s), {}, [])

    def _connect(self) -> tuple[float, float]:
        if not (greeting := self.greet(self.link, self.clock, ATTEMPTS * PATIENCE_S)):
            raise InputError(f"no Maestro answers on {self.link.name}. {self.UNHEARD}")
        if not any(_pulses(self.link, self.clock, [max(self.ids)]) for _ in range(ATTEMPTS)):
            raise InputError(
                f"this Maestro has no channel {max(self.ids)}; they count from 0", "hardware.ids"
            )
        write_s = wire_s(4 * len(self.ids), _BAUD)
        return write_s + greeting.times_s[0] - greeting.times_s[1], write_s

    def _switch_on(self, caps: Caps) -> None:
        speeds = np.clip(np.ceil(caps.speed_rad_s * abs(self.scale.per_rad) / maestro.SPEED_US_S), 1, 0x3FFF)
        # A script of its own would move servos too.
        frame = bytes([maestro.STOP_SCRIPT]) + b"".join(
            maestro.setting(maestro.SPEED, channel, int(speed))
            + maestro.setting(maestro.ACCELERATION, channel, 0)
            for channel, speed in zip(self.ids, speeds, strict=True)
        )
        self._watched, self._seen, self._missed = 0, list[int](), 0
        for _ in range(ATTEMPTS):
            # Reading the errors clears them, such as its own time-out's while it was released.
            if _ask(self.link, self.clock, frame + _ERRORS, 1, self.clock.now() + PATIENCE_S):
                self.command(self._last)
                if all(_pulses(self.link, self.clock, self.ids) or [0]):
                    return
        raise self._silent()

    def _goals(self, counts: Array) -> bytes:
        if self._missed > 1:
            return b""  # it may be rebooting, and a target would arm it again with no speed cap
        self._targets = targets = (counts * maestro.PER_US).tolist()
        return b"".join(map(maestro.setting, [maestro.TARGET] * len(targets), self.ids, targets))

    def _poll(self, deadline_s: float) -> bool:
        index = self._watched if self.armed else 0
        request = _ERRORS + bytes([maestro.POSITION, self.ids[index]])
        if not (words := _ask(self.link, self.clock, request, 2, deadline_s)):
            return False
        if self.armed:
            self._check(index, *words)
        return True

    def _check(self, index: int, errors: int, pulse: int) -> None:
        if errors or not pulse:
            self.gate.check()
            named = ", ".join(
                dict.fromkeys(name for bit, name in enumerate(maestro.FAULTS) if errors >> bit & 1)
            )
            raise RobotFault(
                f"link: the Maestro reports an error ({named}), and has stopped its servos"
                if errors
                else "brown-out: the Maestro rebooted in mid-trial, or something else ended its pulses"
            )
        # It clamps a target to the limits that it stores, without a word. So a channel that lags is followed.
        if abs(pulse - self._targets[index]) <= _OFF_US * maestro.PER_US:
            self._watched, self._seen = (index + 1) % len(self.ids), []
        elif (seen := [*self._seen[1 - _STUCK_READINGS :], pulse]) != [pulse] * _STUCK_READINGS:
            self._seen = seen
        else:
            raise RobotFault(
                f"position: the Maestro holds {self.model.names[index]} (channel {self.ids[index]}) at "
                f"{pulse / maestro.PER_US:.0f} µs. In the Maestro Control Center, make that channel a servo, "
                "from 496 to 2512 µs"
            )
