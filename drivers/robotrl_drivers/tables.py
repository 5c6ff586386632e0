"""The servos' registers, from the ROBOTIS e-Manual and Feetech's STS memory table."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robotrl.core.catalogue import CATALOGUE
from robotrl.core.servo import Servo
from robotrl.core.spec import Command
from robotrl_drivers.codecs.dynamixel import DynamixelCodec
from robotrl_drivers.codecs.feetech import FeetechCodec
from robotrl_drivers.codecs.framing import BROADCAST, ServoCodec

TURN = 4096
TICK_RAD = math.tau / TURN
OVERHEATED, OVERLOADED = 0x04, 0x20  # both makers' fault bits


@dataclass(frozen=True)
class Register:
    address: int
    size: int = 1
    signed: bool = False  # two's complement
    sign_bit: int | None = None  # sign and magnitude

    def pack(self, value: int) -> bytes:
        if self.sign_bit is not None and value < 0:
            value = -value | 1 << self.sign_bit
        return value.to_bytes(self.size, "little", signed=self.signed)

    def unpack(self, data: bytes | bytearray, start: int = 0) -> int:
        """Its value in a block of memory that begins at address `start`."""
        at = self.address - start
        value = int.from_bytes(data[at : at + self.size], "little", signed=self.signed)
        if self.sign_bit is not None and value >> self.sign_bit & 1:
            return -(value & ~(1 << self.sign_bit))
        return value

    @property
    def dtype(self) -> np.dtype[np.integer]:
        return np.dtype(f"<{'i' if self.signed else 'u'}{self.size}")


@dataclass(frozen=True)
class Model:
    name: str  # as in the catalogue, where it is there
    amps_per_count: float = 0.0  # 0: the register holds a load in 0.1 %
    senses_supply: bool = False  # it measures the supply's current, which is duty times the winding's
    startup_firmware: int = 45  # the first that has a start-up configuration
    has_slope: bool = False


def gain_counts(servo: Servo, most: int) -> int:
    return min(max(round(servo.gain_per_rad / servo.duty_per_gain), 1), most)


@dataclass(frozen=True)
class Family(ABC):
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

    @abstractmethod
    def settings(self, values: dict[str, int], servo: Servo, command: Command) -> dict[str, int]:
        """What a servo that now has these values must store, to be safe and to act as its model does."""

    def __getitem__(self, name: str) -> Register:
        return self.registers[name]

    def model_name(self, number: int) -> str:
        return self.models[number].name if number in self.models else f"{self.name} model {number}"

    def fault_names(self, bits: int) -> list[str]:
        return [self.faults.get(1 << bit, f"fault bit {bit}") for bit in range(8) if bits >> bit & 1]

    @cached_property
    def release_all(self) -> bytes:
        return self.codec.write(BROADCAST, self["torque"].address, b"\x00")


class _Dynamixel(Family):
    def settings(self, values: dict[str, int], servo: Servo, command: Command) -> dict[str, int]:
        kind = self.models[values["model"]]
        wanted = {
            "mode": DYNAMIXEL_MODES[command],
            # Keep only the direction: the other bits make caps into times, or switch torque on unasked.
            "drive_mode": values["drive_mode"] & 1,
            "offset": 0,  # it would shift the readings, and not the encoder's seam
            "second_id": 255,  # none, or it would follow another servo's goals
            "max_drive": DYNAMIXEL_FULL_DUTY,
            "max_temperature": int(CATALOGUE[servo.name].shutdown_c),
            "protections": values["protections"] | OVERHEATED | 0x10 | OVERLOADED,
        }
        if values["firmware"] >= kind.startup_firmware:
            wanted["startup"] = 0
        if kind.has_slope:
            wanted["pwm_slope"] = 255  # the steepest; the model has none
        return wanted


class _Feetech(Family):
    def settings(self, values: dict[str, int], servo: Servo, command: Command) -> dict[str, int]:
        sheet = CATALOGUE[servo.name]
        return {
            "mode": 0,
            # Counting whole turns, a servo could take its own position for a goal that is a turn away.
            "phase": values["phase"] & ~FEETECH_COUNTS_TURNS,
            "max_position": min(values["max_position"] or TURN, TURN - 1),
            "resolution": 1,
            # The model was identified with no D gain.
            "p_gain": gain_counts(servo, 254),
            "d_gain": 0,
            "i_gain": 0,
            "min_drive": 16,
            "max_drive": 1000,
            "dead_band_up": 1,
            "dead_band_down": 1,
            # Sources disagree on which of these two lifts the ramp. With both at zero, all agree.
            "acceleration_limit": 0,
            "acceleration_factor": 0,
            # These are left to guard a servo that the host cannot reach: the default limits trip sooner.
            "protections": values["protections"] | OVERHEATED | FEETECH_OVERCURRENT | OVERLOADED,
            "max_temperature": int(sheet.shutdown_c),
            "overcurrent_level": round(0.8 * sheet.stall_current_a / FEETECH_AMPS),
            "overcurrent_time": 200,
            "overload_level": 80,
            "overload_time": 200,
            "overload_drive": 20,
        }


DYNAMIXEL = _Dynamixel(
    name="dynamixel",
    codec=DynamixelCodec(),
    registers={
        "model": Register(0, 2),
        "firmware": Register(6),
        "id": Register(7),
        "baud": Register(8),
        "return_delay": Register(9),
        "drive_mode": Register(10),
        "mode": Register(11),
        "second_id": Register(12),
        "offset": Register(20, 4, signed=True),
        "max_temperature": Register(31),
        "max_drive": Register(36, 2),
        "max_position": Register(48, 4),
        "min_position": Register(52, 4),
        "startup": Register(60),
        "pwm_slope": Register(62),
        "protections": Register(63),
        "torque": Register(64),
        "reply_level": Register(68),
        "faults": Register(70),
        "d_gain": Register(80, 2),
        "i_gain": Register(82, 2),
        "p_gain": Register(84, 2),
        "acceleration_feedforward": Register(88, 2),
        "velocity_feedforward": Register(90, 2),
        "watchdog": Register(98, signed=True),
        "drive_cap": Register(100, 2, signed=True),  # in PWM mode, the command
        "acceleration": Register(108, 4),
        "speed_cap": Register(112, 4),
        "goal": Register(116, 4, signed=True),
        "tick": Register(120, 2),
        "duty": Register(124, 2, signed=True),
        "current": Register(126, 2, signed=True),
        "velocity": Register(128, 4, signed=True),
        "position": Register(132, 4, signed=True),
        "voltage": Register(144, 2),
        "temperature": Register(146),
    },
    bauds={
        1_000_000: 3,
        57_600: 1,
        115_200: 2,
        2_000_000: 4,
        3_000_000: 5,
        4_000_000: 6,
        9600: 0,
        4_500_000: 7,
    },
    models={
        1200: Model("xl330", 0.001, senses_supply=True, startup_firmware=46, has_slope=True),
        1190: Model("xl330-m077", 0.001, senses_supply=True, startup_firmware=46, has_slope=True),
        1060: Model("xl430"),
        1020: Model("xm430", 0.00269),
    },
    faults={0x01: "voltage", 0x04: "overheating", 0x08: "encoder", 0x10: "electrical", 0x20: "overload"},
    blocks=tuple((start, 147 - start) for start in (112, 108, 104, 100, 98)),
    frame=("offset", "drive_mode"),
    spans=((0, 71), (132, 15)),
)
DYNAMIXEL_RPM = 0.229
DYNAMIXEL_FULL_DUTY = 885
DYNAMIXEL_MODES = {"position": 3, "effort": 16}

FEETECH = _Feetech(
    name="feetech",
    codec=FeetechCodec(),
    registers={
        "firmware": Register(0, 2),
        "model": Register(3, 2),
        "id": Register(5),
        "baud": Register(6),
        "return_delay": Register(7),
        "reply_level": Register(8),
        "min_position": Register(9, 2),
        "max_position": Register(11, 2),
        "max_temperature": Register(13),
        "max_drive": Register(16, 2),
        "phase": Register(18),
        "protections": Register(19),
        "p_gain": Register(21),
        "d_gain": Register(22),
        "i_gain": Register(23),
        "min_drive": Register(24),
        "dead_band_up": Register(26),
        "dead_band_down": Register(27),
        "overcurrent_level": Register(28, 2),
        "resolution": Register(30),
        "offset": Register(31, 2, sign_bit=11),
        "mode": Register(33),
        "overload_drive": Register(34),  # % of full duty, once it has tripped
        "overload_time": Register(35),  # 10 ms
        "overload_level": Register(36),  # % of full duty
        "overcurrent_time": Register(38),  # 10 ms
        "torque": Register(40),
        "acceleration": Register(41),
        "goal": Register(42, 2, sign_bit=15),
        "speed_cap": Register(46, 2, sign_bit=15),
        "drive_cap": Register(48, 2),
        "lock": Register(55),
        "position": Register(56, 2, sign_bit=15),
        "velocity": Register(58, 2, sign_bit=15),
        "duty": Register(60, 2, sign_bit=10),
        "voltage": Register(62),
        "temperature": Register(63),
        "faults": Register(65),
        "current": Register(69, 2, sign_bit=15),
        "acceleration_limit": Register(85),  # 100 ticks/s², as is `acceleration`
        "acceleration_factor": Register(86),
    },
    bauds={1_000_000: 0, 500_000: 1, 115_200: 4, 57_600: 6, 250_000: 2, 128_000: 3, 76_800: 5, 38_400: 7},
    models={777: Model("sts3215")},
    faults={0x01: "voltage", 0x02: "encoder", 0x04: "overheating", 0x08: "overcurrent", 0x20: "overload"},
    blocks=tuple((40, size) for size in range(31, 36)),
    frame=("offset",),
    spans=((0, 40), (40, 26), (84, 3)),
)
FEETECH_FINE_SPEED = 0x04  # in `phase`: speeds count single ticks a second, not fifties
FEETECH_COUNTS_TURNS = 0x10
FEETECH_OVERCURRENT = 0x08
FEETECH_AMPS = 0.0065

FAMILIES = {family.name: family for family in (FEETECH, DYNAMIXEL)}
