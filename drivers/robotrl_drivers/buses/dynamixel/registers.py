"""The registers of Dynamixel X servos, from the ROBOTIS e-Manual."""

import math

from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.command import Command
from robotrl.robot.servo import Servo
from robotrl_drivers.buses.chain.registers import OVERHEATED, OVERLOADED, Family, Model, Register
from robotrl_drivers.buses.dynamixel.codec import DynamixelCodec

RAD_S_PER_COUNT = 0.229 * math.tau / 60
FULL_DUTY = 885
MODES = {Command.POSITION: 3, Command.EFFORT: 16}


def _settings(values: dict[str, int], servo: Servo, command: Command) -> dict[str, int]:
    kind = DYNAMIXEL.models[values["model"]]
    wanted = {
        "mode": MODES[command],
        # Keep only the direction: the other bits make caps into times, or switch torque on unasked.
        "drive_mode": values["drive_mode"] & 1,
        "offset": 0,  # it would shift the readings, and not the encoder's seam
        "second_id": 255,  # none, or it would follow another servo's goals
        "max_drive": FULL_DUTY,
        "max_temperature": int(CATALOGUE[servo.name].shutdown_c),
        "protections": values["protections"] | OVERHEATED | 0x10 | OVERLOADED,
    }
    if values["firmware"] >= kind.startup_firmware:
        wanted["startup"] = 0
    if kind.has_slope:
        wanted["pwm_slope"] = 255  # the steepest; the model has none
    return wanted


DYNAMIXEL = Family(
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
    answers_broadcast_ping=True,
    settings=_settings,
)
