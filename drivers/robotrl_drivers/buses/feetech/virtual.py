"""A virtual Feetech STS servo, in position mode."""

import math
import struct

from robotrl_drivers.buses.chain.registers import OVERHEATED, OVERLOADED, TICK_RAD, TURN
from robotrl_drivers.buses.chain.virtual import Readings, VirtualServo
from robotrl_drivers.buses.feetech.registers import AMPS_PER_COUNT, FACTORY, FEETECH, FINE_SPEED, OVERCURRENT
from robotrl_drivers.virtual.device import ServoCommand

_PRESENT = struct.Struct("<HHHBB")  # from the position to the temperature
_RECENTRE = 128
_STILL_RAD_S = 0.05


class VirtualFeetech(VirtualServo):
    FAMILY = FEETECH
    SIZE = 128
    EEPROM = frozenset((*range(40), *range(80, 87)))
    BOOT_S = 1.8
    FACTORY_BAUD, ALL_REPLIES, SURVIVES = 1_000_000, 1, OVERLOADED

    def _factory(self) -> dict[str, int]:
        phase = 0x08 | FINE_SPEED * (not self.quirks.coarse_speed)
        return FACTORY | {"firmware": 3 | 10 << 8, "reply_level": 1, "phase": phase}

    def _start(self) -> None:
        self["drive_cap"], self["lock"] = self["max_drive"], 1
        self._began_s: dict[int, float] = {}  # since when each protection's condition has held
        self._set_ramp()

    def _set_ramp(self) -> None:
        asked, limit = self["acceleration"], self["acceleration_limit"]
        unasked = 50 * self["acceleration_factor"] if self.quirks.factor_ramps else min(limit, 50)
        self._ramp_rad_s2 = 100 * TICK_RAD * (min(asked, limit or asked) or unasked)

    @property
    def _speed_rad_s(self) -> float:
        return TICK_RAD * (1 if self["phase"] & FINE_SPEED else 50)

    def _show(self, readings: Readings, now_s: float) -> None:
        # Speed is read back in steps of fifty ticks a second, whatever its unit.
        speed = self.direction * readings.velocity
        counts = round(round(abs(speed) / (50 * TICK_RAD)) * 50 * TICK_RAD / self._speed_rad_s)
        pushes_down = (self.direction * readings.duty < 0) != self.quirks.duty_reversed
        _PRESENT.pack_into(
            self.memory,
            FEETECH["position"].address,
            (self.raw_ticks - self["offset"]) % TURN,
            min(counts, 0x7FFF) | (speed < 0 < counts) << 15,
            round(1000 * abs(readings.duty)) | pushes_down << 10,
            min(max(round(10 * readings.voltage), 0), 255),
            min(max(round(readings.temperature), 0), 255),
        )
        amps = abs(readings.current) * (1 if self.quirks.winding_current else abs(readings.duty))
        counts = round((amps + self.leak_a * self["torque"]) / AMPS_PER_COUNT)
        self["current"] = -counts if pushes_down else counts
        stalled = 100 * abs(readings.duty) > self["overload_level"] and abs(speed) < _STILL_RAD_S
        for fault, holds, time in (
            (OVERLOADED, stalled, "overload_time"),
            (OVERCURRENT, counts >= self["overcurrent_level"], "overcurrent_time"),
        ):
            if not holds:
                self._began_s.pop(fault, None)
            elif now_s - self._began_s.setdefault(fault, now_s) > 0.01 * self[time]:
                self.trip(fault)

    def write(self, address: int, data: bytes) -> int:
        span = range(address, address + len(data))
        if not all(5 <= at < 56 or 80 <= at < 87 for at in span):
            return 0
        was_on = self["torque"]
        self.take(address, data)
        if self["torque"] == _RECENTRE:
            self["torque"] = 0
            self["offset"] = max(self.raw_ticks % TURN - TURN // 2, -2047)
        if 41 in span:
            self._set_ramp()
        if self["torque"] != 1:
            self["faults"] &= ~OVERLOADED
        elif not was_on:
            self["faults"] &= ~OVERCURRENT
        return 0

    def error(self, number: int) -> int:
        return self["faults"]

    def drive(self) -> ServoCommand:
        faults = self["faults"] & self["protections"]
        cap = self["overload_drive"] / 100 if faults & OVERLOADED else min(self["drive_cap"] / 1000, 1.0)
        on = self["torque"] == 1 and not faults & OVERHEATED
        speed = abs(self["speed_cap"]) * self._speed_rad_s or math.inf
        gain = self.servo.duty_per_gain * self["p_gain"]
        # The reading wraps where the offset puts the seam, and the servo never crosses that.
        ahead = self["goal"] - (self.raw_ticks - self["offset"]) % TURN
        return ServoCommand(
            on * cap, speed, gain, self.angle(self.raw_ticks % TURN + ahead), self._ramp_rad_s2
        )
