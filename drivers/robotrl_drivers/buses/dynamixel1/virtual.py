"""A virtual AX or MX servo, in joint mode."""

import math

from robotrl_drivers.buses.chain.virtual import Readings, VirtualServo
from robotrl_drivers.buses.dynamixel1.registers import AX_SLOPE, DYNAMIXEL1, FULL_DUTY, most_drive
from robotrl_drivers.virtual.device import ServoCommand

_RANGE, _INSTRUCTION = 0x08, 0x40


class VirtualDynamixel1(VirtualServo):
    FAMILY = DYNAMIXEL1
    SIZE = 50
    EEPROM = frozenset(range(24))
    BOOT_S = 0.1
    FACTORY_BAUD, ALL_REPLIES = 1_000_000, 2

    def _factory(self) -> dict[str, int]:
        return {"firmware": 24, "max_drive": most_drive(self.servo), "reply_level": 2, "protections": 36}

    def _start(self) -> None:
        self["drive_cap"], self["goal"], self["p_gain"] = self["max_drive"], self.ticks, AX_SLOPE
        if not self.kind.wraps:
            self["margins"], self["other_slope"] = 0x0101, AX_SLOPE

    def _show(self, readings: Readings, now_s: float) -> None:
        self.show(readings, self.kind.speed_rad_s)

    def trip(self, fault: int) -> None:
        self["faults"] |= fault
        if fault & self["protections"]:
            self["drive_cap"] = 0

    def write(self, address: int, data: bytes) -> int:
        if not all(3 <= at < 36 or 47 <= at < 50 for at in range(address, address + len(data))):
            return _RANGE
        self.take(address, data)
        if address == self.FAMILY["speed_cap"].address and self.quirks.goal_arms and not self.kind.wraps:
            self.take(self.FAMILY["torque"].address, b"\x01")  # an AX takes a speed as it does a goal
        return 0

    def error(self, number: int) -> int:
        return self["faults"] | (number if number in (0, _RANGE) else _INSTRUCTION)

    def drive(self) -> ServoCommand:
        per_count, counts = self.servo.duty_per_gain, self["p_gain"]
        gain = per_count * counts if self.kind.wraps else 1 / (max(counts, 1) * self.kind.tick_rad)
        speed = self["speed_cap"] * self.kind.speed_rad_s or math.inf
        return ServoCommand(
            self["torque"] * self["drive_cap"] / FULL_DUTY, speed, gain, self.angle(self["goal"])
        )
