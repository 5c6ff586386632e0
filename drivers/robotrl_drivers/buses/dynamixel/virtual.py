"""A virtual Dynamixel X servo, in position or PWM mode."""

import math
import struct

from robotrl.robot.command import Command
from robotrl_drivers.buses.chain.registers import TURN
from robotrl_drivers.buses.chain.virtual import Readings, VirtualServo
from robotrl_drivers.buses.dynamixel.codec import ALERT
from robotrl_drivers.buses.dynamixel.registers import DYNAMIXEL, FULL_DUTY, MODES, RAD_S_PER_COUNT
from robotrl_drivers.virtual.device import ServoCommand

_RANGE, _LIMIT, _ACCESS = 4, 6, 7
_FACTORY_GAINS = {"xl330": (400, 0), "xl430": (640, 4000), "xm430": (800, 0)}  # P and D
_PRESENT = struct.Struct("<H2xhhii8xHB")  # from the tick to the temperature


class VirtualDynamixel(VirtualServo):
    FAMILY = DYNAMIXEL
    SIZE = 256
    EEPROM = frozenset(range(64))
    BOOT_S = 0.15
    FACTORY_BAUD, ALL_REPLIES, PINGED = 57_600, 2, (0, 1, 6)

    def _factory(self) -> dict[str, int]:
        own = {"pwm_slope": 140, "protections": 53} if self.kind.has_slope else {"protections": 52}
        return own | {"firmware": 48, "mode": 3, "second_id": 255, "max_drive": FULL_DUTY}

    def _start(self) -> None:
        self["reply_level"] = 2
        self["torque"] = self["startup"] & 1
        self._enter_mode()

    def _enter_mode(self) -> None:
        self["p_gain"], self["d_gain"] = _FACTORY_GAINS[self.servo.name]
        self["drive_cap"] = self["max_drive"]
        self["acceleration"] = self["speed_cap"] = 0
        self["goal"] = self.raw_ticks % TURN

    def _show(self, readings: Readings, now_s: float) -> None:
        amps, sign = self.kind.amps_per_count, self.direction
        current = readings.current * (abs(readings.duty) if self.kind.senses_supply else 1)
        by_position = self["torque"] and self["mode"] == MODES[Command.POSITION]
        _PRESENT.pack_into(
            self.memory,
            DYNAMIXEL["tick"].address,
            int(1000 * now_s) % 32768,
            round(sign * readings.duty * FULL_DUTY),
            round(sign * (current / amps if amps else 1000 * readings.load)),
            round(sign * readings.velocity / RAD_S_PER_COUNT),
            self.raw_ticks % TURN if by_position else self.raw_ticks,
            max(round(10 * readings.voltage), 0),
            min(max(round(readings.temperature), 0), 255),
        )

    def tick(self, now_s: float) -> bool:
        watchdog = self["watchdog"]
        if watchdog <= 0 or not self["torque"] or now_s - self.fed_s <= 0.02 * watchdog:
            return False
        self["watchdog"], self["goal"] = -1, self.raw_ticks % TURN
        if self["mode"] == MODES[Command.EFFORT]:
            self["drive_cap"] = 0
        return True

    def write(self, address: int, data: bytes) -> int:
        span = range(address, address + len(data))
        if (
            address < DYNAMIXEL["id"].address
            or span.stop > 120
            or 70 in span
            or (address < 64 and self["torque"])
        ):
            return _ACCESS
        if self["watchdog"] < 0 and any(at in span for at in (100, 102, 104, 116)):
            return _RANGE
        before, was_on, goal = self.memory[:], self["torque"], self["goal"]
        self.memory[address : span.stop] = data
        if 116 in span:
            if self.limited(self["goal"], -1) < 0:
                self.memory[:] = before
                return _LIMIT
            self["goal"] = self.limited(self["goal"], goal)
            self["torque"] |= self["drive_mode"] >> 3 & 1
        if 100 in span and abs(self["drive_cap"]) > self["max_drive"]:
            self.memory[:] = before
            return _LIMIT
        if self["faults"] & self["protections"]:
            self["torque"] = 0
        if self["torque"] and not was_on and not self.quirks.stale_goal:
            self["goal"] = self.raw_ticks % TURN
        if 11 in span:
            self._enter_mode()
        if address in self.EEPROM:
            self.eeprom_writes += 1
            self.store()
        return 0

    def error(self, number: int) -> int:
        return number | ALERT * bool(self["faults"] or (self.quirks.watchdog_alerts and self["watchdog"] < 0))

    def drive(self) -> ServoCommand:
        duty = self["drive_cap"] / FULL_DUTY
        if self["mode"] == MODES[Command.EFFORT]:
            return ServoCommand(
                self["torque"], math.inf, 0.0, self.direction * duty * self.servo.stall_torque_nm
            )
        speed = self["speed_cap"] * RAD_S_PER_COUNT or math.inf
        gain = self["p_gain"] * self.servo.duty_per_gain
        return ServoCommand(self["torque"] * abs(duty), speed, gain, self.angle(self["goal"]))
