"""The registers of Feetech STS servos, from the maker's memory table."""

from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.command import Command
from robotrl.robot.servo import Servo
from robotrl_drivers.buses.chain.registers import (
    OVERHEATED,
    OVERLOADED,
    TURN,
    Family,
    Model,
    Register,
    gain_counts,
)
from robotrl_drivers.buses.feetech.codec import FeetechCodec

FINE_SPEED = 0x04  # in `phase`: speeds count single ticks a second, not fifties
COUNTS_TURNS = 0x10
OVERCURRENT = 0x08
AMPS_PER_COUNT = 0.0065
# The maker's table leaves some of these out. They are as users have read them from new servos.
_FIT_AS_NEW = {
    "mode": 0,
    "resolution": 1,
    "i_gain": 0,
    "min_drive": 16,
    "max_drive": 1000,
    "dead_band_up": 1,
    "dead_band_down": 1,
    "overcurrent_time": 200,
    "overload_level": 80,
    "overload_time": 200,
    "overload_drive": 20,
}
FACTORY = _FIT_AS_NEW | {"p_gain": 32, "d_gain": 32, "acceleration_limit": 50, "acceleration_factor": 1}
FACTORY |= {"protections": 44, "overcurrent_level": 310}


def _settings(values: dict[str, int], servo: Servo, command: Command) -> dict[str, int]:
    sheet = CATALOGUE[servo.name]
    return _FIT_AS_NEW | {
        # Counting whole turns, a servo could take its own position for a goal that is a turn away.
        "phase": values["phase"] & ~COUNTS_TURNS,
        "max_position": min(values["max_position"] or TURN, TURN - 1),
        "p_gain": gain_counts(servo, 254),
        "d_gain": 0,  # as when the model was identified
        # Sources disagree on which of these two lifts the ramp. With both at zero, all agree.
        "acceleration_limit": 0,
        "acceleration_factor": 0,
        # These are left to guard a servo that the host cannot reach: the default limits trip sooner.
        "protections": values["protections"] | OVERHEATED | OVERCURRENT | OVERLOADED,
        "max_temperature": int(sheet.shutdown_c),
        "overcurrent_level": round(0.8 * sheet.stall_current_a / AMPS_PER_COUNT),
    }


FEETECH = Family(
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
    models={777: Model("sts3215"), 2825: Model("sts3250"), 521: Model("sts3032")},
    faults={0x01: "voltage", 0x02: "encoder", 0x04: "overheating", 0x08: "overcurrent", 0x20: "overload"},
    blocks=tuple((40, size) for size in range(31, 36)),
    frame=("offset",),
    spans=((0, 40), (40, 26), (84, 3)),
    settings=_settings,
)
