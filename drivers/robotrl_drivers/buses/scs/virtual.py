"""A virtual SCS0009, in position mode."""

import math

from robotrl_drivers.buses.chain.registers import OVERHEATED, OVERLOADED
from robotrl_drivers.buses.chain.virtual import Readings, VirtualServo
from robotrl_drivers.buses.scs.registers import FACTORY, LIMITS, SCS
from robotrl_drivers.virtual.device import ServoCommand


class VirtualScs(VirtualServo):
    FAMILY = SCS
    SIZE = 84
    EEPROM = frozenset(range(40))
    BOOT_S = 0.5
    FACTORY_BAUD, ALL_REPLIES, SURVIVES = 1_000_000, 1, OVERLOADED

    def _factory(self) -> dict[str, int]:
        return FACTORY | LIMITS | {"firmware": 5, "byte_order": 1, "reply_level": 1, "protections": 36}

    def _start(self) -> None:
        self["lock"] = 1

    def _show(self, readings: Readings, now_s: float) -> None:
        self.show(readings, self.kind.speed_rad_s)

    def write(self, address: int, data: bytes) -> int:
        if 5 <= address <= 49 - len(data):
            self.take(address, data)
        if self["torque"] != 1:
            self["faults"] &= ~OVERLOADED
        return 0

    def error(self, number: int) -> int:
        return self["faults"]

    def drive(self) -> ServoCommand:
        faults = self["faults"] & self["protections"]
        cap = self["overload_drive"] / 100 if faults & OVERLOADED else self["max_drive"] / 1000
        on = self["torque"] == 1 and not faults & OVERHEATED
        speed = self["speed_cap"] * self.kind.speed_rad_s or math.inf
        return ServoCommand(on * cap, speed, self.servo.gain_per_rad, self.angle(self["goal"]))
