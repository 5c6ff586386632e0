"""Take over a calibration that LeRobot made (github.com/huggingface/lerobot).

It has each motor's ID, homing offset and range in ticks. Its angles count from the middle of that range, and a
gripper's from the shut end, as do the URDFs that go with its arms.
"""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from robotrl.errors import InputError
from robotrl.files import read_validated
from robotrl.robot.spec import Joint
from robotrl_drivers.buses.chain.driver import Chain
from robotrl_drivers.buses.chain.survey import Found
from robotrl_drivers.calibration import JointCalibration, usable_range
from robotrl_drivers.commissioning.calibrate import fitted
from robotrl_drivers.wiring import Line

_MAX_BYTES = 100_000
_Ticks = Annotated[int, Field(ge=-(2**20), le=2**20)]


class _Motor(BaseModel):
    id: int
    drive_mode: Literal[0, 1]
    homing_offset: _Ticks
    range_min: _Ticks
    range_max: _Ticks


def imported(path: Path, line: Line, joint: Joint) -> JointCalibration:
    if (
        not issubclass(line.driver, Chain)
        or "offset" not in line.driver.FRAME
        or line.driver.NAME == "hiwonder"
    ):
        raise InputError(
            f"LeRobot's calibrations are for Feetech STS and Dynamixel X servos, not {joint.servo.name}"
        )
    motors, id = _read(path), line.ids[line.model.names.index(joint.name)]
    if not (motor := motors.get(joint.name)) or motor.range_min >= motor.range_max:
        raise InputError(f"{path} has no range for {joint.name}; its motors are {', '.join(motors)[:300]}")
    if motor.id != id:
        raise InputError(f"in {path} this is ID {motor.id}", f"hardware.ids.{joint.name}")
    family, first, last = line.driver.FAMILY, motor.range_min, motor.range_max
    kind, values = family.model_of(joint.servo), {"min_position": 0, "max_position": 0}
    if "drive_mode" in family.frame:
        # A Dynamixel reverses by itself, and adds its offset to each reading. `setup` clears that offset.
        direction, first, last = 1, first - motor.homing_offset, last - motor.homing_offset
        values |= {"offset": 0, "drive_mode": motor.drive_mode}
    else:
        # LeRobot stores the range in the servo as well.
        direction = -1 if motor.drive_mode else 1
        values = {"offset": motor.homing_offset, "min_position": first, "max_position": last}
    zero, span = (first + last) / 2, usable_range(line.model, joint)
    if joint.name == "gripper" and span:
        zero = (first if direction > 0 else last) - direction * span[0] / kind.tick_rad
    low, high = sorted(direction * (end - zero) * kind.tick_rad for end in (first, last))
    number = next(number for number, model in family.models.items() if model is kind)
    return fitted(joint, span, Found(family, id, values | {"model": number}), zero, direction, (low, high))


def _read(path: Path) -> dict[str, _Motor]:
    return read_validated(
        path, _MAX_BYTES, TypeAdapter(dict[str, _Motor]), "a LeRobot calibration of 2025 or later"
    )
