"""The registers of the AX-12A, AX-18A and MX-28, from the ROBOTIS e-Manual."""

import math

from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.command import Command
from robotrl.robot.servo import Servo
from robotrl_drivers.buses.chain.registers import OVERHEATED, OVERLOADED, POT_RAD, Family, Model, Register
from robotrl_drivers.buses.feetech.codec import FeetechCodec

FULL_DUTY = 1023
AX_SLOPE = 32
_RPM = math.tau / 60


def most_drive(servo: Servo) -> int:
    """The factory holds the AX-18A below full."""
    return 983 if servo.name == "ax18a" else FULL_DUTY


def _settings(values: dict[str, int], servo: Servo, command: Command) -> dict[str, int]:
    kind = DYNAMIXEL1.model_of(servo)
    wanted = {
        "max_drive": most_drive(servo),
        "max_temperature": int(CATALOGUE[servo.name].shutdown_c),
        "protections": values["protections"] | OVERHEATED | OVERLOADED,
    }
    # Two equal limits make it a wheel, or on an MX let it count whole turns.
    if values["min_position"] >= values["max_position"]:
        wanted |= {"min_position": 0, "max_position": kind.top}
    return wanted


DYNAMIXEL1 = Family(
    name="dynamixel1",
    codec=FeetechCodec(),
    registers={
        "model": Register(0, 2),
        "firmware": Register(2),
        "id": Register(3),
        "baud": Register(4),
        "return_delay": Register(5),
        "min_position": Register(6, 2),
        "max_position": Register(8, 2),
        "max_temperature": Register(11),
        "max_drive": Register(14, 2),
        "reply_level": Register(16),
        "protections": Register(18),
        "torque": Register(24),
        "margins": Register(26, 2),  # an AX's two dead bands; an MX's D and I gains
        "p_gain": Register(28),  # an AX's compliance slope, clockwise
        "other_slope": Register(29),  # AX only
        "goal": Register(30, 2),
        "speed_cap": Register(32, 2),
        "drive_cap": Register(34, 2),  # a shutdown clears it
        "position": Register(36, 2),
        "velocity": Register(38, 2, sign_bit=10),
        "duty": Register(40, 2, sign_bit=10),  # "load", which is inferred from the drive
        "voltage": Register(42),
        "temperature": Register(43),
    },
    bauds={1_000_000: 1, 57_600: 34, 115_200: 16, 500_000: 3, 250_000: 7, 400_000: 4, 200_000: 9},
    models={
        12: Model("ax12a", tick_rad=POT_RAD, top=1023, speed_rad_s=0.111 * _RPM),
        18: Model("ax18a", tick_rad=POT_RAD, top=1023, speed_rad_s=0.111 * _RPM),
        29: Model("mx28", speed_rad_s=0.114 * _RPM),
    },
    faults={0x01: "voltage", 0x04: "overheating", 0x20: "overload"},
    blocks=tuple((24, size) for size in range(20, 25)),
    frame=(),
    spans=((0, 19), (24, 20)),
    settings=_settings,
    has_sync_read=False,
    duty_per_count=1 / FULL_DUTY,
)
