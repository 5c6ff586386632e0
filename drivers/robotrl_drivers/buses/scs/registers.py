"""The registers of the SCS0009, from the maker's memory table. Words have their high byte first."""

from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.command import Command
from robotrl.robot.servo import Servo
from robotrl_drivers.buses.chain.registers import OVERHEATED, OVERLOADED, POT_RAD, Family, Model, Register
from robotrl_drivers.buses.feetech.codec import FeetechCodec

FACTORY = {"max_drive": 1000, "overload_drive": 20, "overload_time": 200, "overload_level": 80}
LIMITS = {"min_position": 20, "max_position": 1003}


def _settings(values: dict[str, int], servo: Servo, command: Command) -> dict[str, int]:
    # The gains stay the factory's, which its table does not give. With no limits it would be a motor.
    return (FACTORY if values["max_position"] else FACTORY | LIMITS) | {
        "protections": values["protections"] | OVERHEATED | OVERLOADED,
        "max_temperature": int(CATALOGUE[servo.name].shutdown_c),
    }


def _word(address: int, sign_bit: int | None = None) -> Register:
    return Register(address, 2, sign_bit=sign_bit, order="big")


SCS = Family(
    name="scs",
    codec=FeetechCodec(),
    registers={
        "firmware": _word(0),
        "byte_order": Register(2),
        "model": _word(3),
        "id": Register(5),
        "baud": Register(6),
        "reply_level": Register(8),
        "min_position": _word(9),
        "max_position": _word(11),
        "max_temperature": Register(13),
        "max_drive": _word(16),
        "protections": Register(19),
        "overload_drive": Register(37),
        "overload_time": Register(38),
        "overload_level": Register(39),
        "torque": Register(40),
        "goal": _word(42),
        "travel_time": _word(44),
        "speed_cap": _word(46),
        "lock": Register(48),  # where an STS has its torque limit
        "position": _word(56),
        "velocity": _word(58, sign_bit=15),
        "duty": _word(60, sign_bit=10),
        "voltage": Register(62),
        "temperature": Register(63),
        "faults": Register(65),
    },
    bauds={1_000_000: 0, 500_000: 1, 115_200: 4, 57_600: 6, 250_000: 2, 128_000: 3, 76_800: 5, 38_400: 7},
    models={1284: Model("scs0009", tick_rad=POT_RAD, top=1023, speed_rad_s=POT_RAD)},
    faults={0x01: "voltage", 0x04: "overheating", 0x20: "overload"},
    blocks=tuple((40, size) for size in range(24, 28)),
    frame=(),
    spans=((0, 40), (40, 26)),
    settings=_settings,
    has_sync_read=False,
    constants={"return_delay": 0},
)
