"""A maker's registers, as data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from robotrl.robot.command import Command
from robotrl.robot.servo import Servo
from robotrl_drivers.buses.framing import BROADCAST, ServoCodec

TURN = 4096
TICK_RAD = math.tau / TURN
POT_RAD = math.radians(300) / 1024  # a tick of the usual potentiometer
OVERHEATED, OVERLOADED = 0x04, 0x20  # every maker's fault bits


@dataclass(frozen=True)
class Register:
    address: int
    size: int = 1
    signed: bool = False  # two's complement
    sign_bit: int | None = None  # sign and magnitude
    order: Literal["little", "big"] = "little"

    def pack(self, value: int) -> bytes:
        if self.sign_bit is not None and value < 0:
            value = -value | 1 << self.sign_bit
        return value.to_bytes(self.size, self.order, signed=self.signed)

    def unpack(self, data: bytes | bytearray, start: int = 0) -> int:
        """Its value in a block of memory that begins at address `start`."""
        at = self.address - start
        value = int.from_bytes(data[at : at + self.size], self.order, signed=self.signed)
        if self.sign_bit is not None and value >> self.sign_bit & 1:
            return -(value & ~(1 << self.sign_bit))
        return value

    @property
    def dtype(self) -> np.dtype[np.integer]:
        return np.dtype(f"{'<' if self.order == 'little' else '>'}{'i' if self.signed else 'u'}{self.size}")


@dataclass(frozen=True)
class Model:
    name: str  # as in the catalogue, where it is there
    amps_per_count: float = 0.0  # 0: the register holds a load in 0.1 %
    senses_supply: bool = False  # it measures the supply's current, which is duty times the winding's
    startup_firmware: int = 45  # the first that has a start-up configuration
    has_slope: bool = False
    tick_rad: float = TICK_RAD
    top: int = TURN - 1  # the highest goal
    speed_rad_s: float = 0.0  # for a count of speed, where the model decides that

    @property
    def turn(self) -> float:
        """In ticks. A potentiometer has fewer than this, and a gap where it reads nothing sound."""
        return round(math.tau / self.tick_rad, 6)

    @property
    def wraps(self) -> bool:
        return self.top + 1 == self.turn


def gain_counts(servo: Servo, most: int) -> int:
    return min(max(round(servo.gain_per_rad / servo.duty_per_gain), 1), most)


@dataclass(frozen=True)
class Family:
    name: str
    codec: ServoCodec
    registers: dict[str, Register]
    bauds: dict[int, int]  # from a baud rate to its register's value, the likeliest first
    models: dict[int, Model]
    faults: dict[int, str]
    # Each cycle reads one of these blocks, as (address, size), the shortest first. All differ in size.
    blocks: tuple[tuple[int, int], ...]
    frame: tuple[str, ...]  # the registers that a calibration depends on
    spans: tuple[tuple[int, int], ...]  # the blocks that hold its settings and its state
    # What a servo that now has these values must store, to be safe and to act as its model does.
    settings: Callable[[dict[str, int], Servo, Command], dict[str, int]]
    answers_broadcast_ping: bool = False
    has_sync_read: bool = True  # or the servos are read one by one, and take turns if time is short
    constants: dict[str, int] = field(default_factory=dict)  # in place of registers that it lacks
    volts_per_count: float = 0.1
    duty_per_count: float = 0.001

    def __getitem__(self, name: str) -> Register:
        return self.registers[name]

    def model_name(self, number: int) -> str:
        return self.models[number].name if number in self.models else f"{self.name} model {number}"

    def model_of(self, servo: Servo) -> Model:
        return next(model for model in self.models.values() if model.name == servo.reported_name)

    def fault_names(self, bits: int) -> list[str]:
        return [self.faults.get(1 << bit, f"fault bit {bit}") for bit in range(8) if bits >> bit & 1]

    @cached_property
    def release_all(self) -> bytes:
        return self.codec.write(BROADCAST, self["torque"].address, b"\x00")
