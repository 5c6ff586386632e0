"""What an LX-16A can be asked and told, from Hiwonder's bus servo protocol, as registers: see codec.py."""

import math

from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.command import Command
from robotrl.robot.servo import Servo
from robotrl_drivers.buses.chain.registers import Family, Model, Register
from robotrl_drivers.buses.hiwonder.codec import QUERIES, HiwonderCodec, place


def _settings(values: dict[str, int], servo: Servo, command: Command) -> dict[str, int]:
    sheet = CATALOGUE[servo.name]
    # Outside these it goes limp and later resumes, without a word. So the host's limits must trip first.
    volts = round(1000 * (sheet.min_v - 1)) | round(1000 * (sheet.max_v + 1)) << 16
    return {"mode": 0, "voltage_limits": volts, "max_temperature": int(sheet.shutdown_c)}


HIWONDER = Family(
    name="hiwonder",
    codec=HiwonderCodec(),
    registers={
        "goal": Register(place(2), 4),  # the high word is the move's time, in ms
        "id": Register(place(14)),
        "offset": Register(place(19), signed=True),
        "min_position": Register(place(21), 2),
        "max_position": Register(place(21) + 2, 2),
        "voltage_limits": Register(place(23), 4),  # the least and the most, in mV
        "max_temperature": Register(place(25)),
        "temperature": Register(place(26)),
        "voltage": Register(place(27), 2),
        "position": Register(place(28), 2, signed=True),
        "mode": Register(place(30), 4),
        "torque": Register(place(32)),
    },
    bauds={115_200: 0},
    models={0: Model("lx16a", tick_rad=math.radians(0.24), top=1000)},
    faults={},
    blocks=((place(28), 2),),
    frame=("offset",),
    spans=tuple((place(query), QUERIES[query][0]) for query in (14, 19, 21, 23, 25, 26, 27, 28, 30, 32)),
    settings=_settings,
    has_sync_read=False,
    constants={"model": 0, "baud": 0, "return_delay": 0},
    volts_per_count=0.001,
)
