"""How one physical robot's joint angles map to its servos' own counts. docs/formats.md describes the file."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from statistics import mode
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, ValidationError

from robotrl.errors import InputError
from robotrl.files import read_limited, write_whole
from robotrl.options import Interval, Options
from robotrl.robot.spec import Joint, RobotModel
from robotrl.types import Array

FORMAT = 1
_MAX_BYTES = 1_000_000
_MAX_KEYS = 4000  # a full bus has 253 joints of under ten each
_MOST_TURN_RAD = 2.8
_POSE_SLACK_RAD = 0.05


class JointCalibration(Options):
    """count = zero + direction · counts_per_rad · angle. A count is a tick, a µs of pulse, or OpenCat's degree."""

    id: int
    zero: float
    direction: Literal[-1, 1]
    counts_per_rad: PositiveFloat
    range_rad: Interval | None
    settings: dict[str, int] = Field(default_factory=dict)  # the servo's own offsets at the time

    def count(self, angle_rad: float) -> float:
        return self.zero + self.direction * self.counts_per_rad * angle_rad


# Is given each joint as soon as it is done, or None if its horn must be moved.
Keep = Callable[[str, JointCalibration | None], None]


class Calibration(Options):
    format: int = FORMAT
    robot: str
    servo: str
    servos: dict[str, str] = Field(default_factory=dict)  # of the joints that have another
    joints: dict[str, JointCalibration]

    @classmethod
    def begun(cls, robot: str, model: RobotModel) -> Self:
        """With no joints yet."""
        return cls(robot=robot, servo=mode(joint.servo.name for joint in model.joints), joints={})

    def add(self, joint: Joint, found: JointCalibration) -> None:
        self.joints[joint.name] = found
        self.servos.pop(joint.name, None)
        if joint.servo.name != self.servo:
            self.servos[joint.name] = joint.servo.name

    def save(self, path: Path) -> None:
        text = self.model_dump_json(indent=2, exclude=None if self.servos else {"servos"})
        write_whole(path, text.encode() + b"\n")


class Scale:
    """A calibration as arrays, in the order of the model's joints."""

    def __init__(self, calibration: Calibration, model: RobotModel) -> None:
        self.calibration = calibration
        self.joints = joints = [calibration.joints[name] for name in model.names]
        self.ids = [joint.id for joint in joints]
        self.zero = np.array([joint.zero for joint in joints])
        self.direction = np.array([float(joint.direction) for joint in joints])
        self.per_rad = self.direction * [joint.counts_per_rad for joint in joints]
        self.ranges = np.array([joint.range_rad or (-math.inf, math.inf) for joint in joints]).T.copy()

    def counts(self, angles: Array) -> Array:
        return np.asarray(np.rint(self.zero + self.per_rad * angles))


def _refuse(message: str) -> InputError:
    return InputError(f"{message}; run `robotrl calibrate CONFIG --port PORT`", "hardware.calibration")


def read_calibration(path: Path) -> Calibration:
    try:
        text = read_limited(path, _MAX_BYTES)
        # Validation keeps a record of every bad key, at hundreds of times its size.
        if text.count(b":") > _MAX_KEYS:
            raise _refuse(f"{path} has over {_MAX_KEYS} keys, which no robot needs")
        data = json.loads(text)
        if data["format"] > FORMAT:
            raise InputError(f"{path} has format {data['format']}; upgrade robotrl", "hardware.calibration")
        return Calibration.model_validate(data)
    except ValidationError as errors:
        error = errors.errors()[0]
        raise _refuse(f"{path} is damaged ({'.'.join(map(str, error['loc']))}: {error['msg']})") from None
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise _refuse(f"{path} is damaged ({error!r:.100})") from None


def load_calibration(path: str | None, model: RobotModel, ids: dict[str, int]) -> Calibration:
    """The file, if it was made for this robot as the config now describes it."""
    if path is None:
        raise _refuse(
            "the robot has no calibration: name a file for it here, in a config from `robotrl init`"
        )
    if not Path(path).exists():
        raise _refuse(f"the robot has no calibration, since {path} does not exist")
    calibration = read_calibration(Path(path))
    for joint in model.joints:
        if not (known := calibration.joints.get(joint.name)):
            raise _refuse(f"{path} has no joint {joint.name}")
        if (servo := calibration.servos.get(joint.name, calibration.servo)) != joint.servo.name:
            raise _refuse(f"{path} is for {servo} servos, not {joint.servo.name}, at {joint.name}")
        if known.id != ids[joint.name]:
            raise _refuse(f"{joint.name} was calibrated as ID {known.id}, and is now ID {ids[joint.name]}")
        if problem := unreachable(known.range_rad, joint.home_rad, joint.rest_rad):
            raise _refuse(f"{joint.name} {problem}")
        if usable_range(model, joint) and not known.range_rad:
            raise _refuse(f"{path} gives {joint.name} no range")
    return calibration


def usable_range(model: RobotModel, joint: Joint) -> tuple[float, float] | None:
    """A servo that is driven by position has under one turn, even where the joint could turn without end."""
    if joint.range_rad or model.command.sets_torque:
        return joint.range_rad
    return joint.home_rad - _MOST_TURN_RAD, joint.home_rad + _MOST_TURN_RAD


def unreachable(range_rad: tuple[float, float] | None, *poses_rad: float) -> str | None:
    low, high = range_rad or (-math.inf, math.inf)
    for angle in poses_rad:
        if not low - _POSE_SLACK_RAD <= angle <= high + _POSE_SLACK_RAD:
            return (
                f"turns from {math.degrees(low):.0f}° to {math.degrees(high):.0f}°, "
                f"but needs {math.degrees(angle):.0f}° to work or to rest"
            )
    return None
