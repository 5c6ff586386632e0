"""Name a number that a sensor gives, such as `pitch_deg`, and put it where it belongs in a State."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from robotrl.errors import InputError, suggest
from robotrl.robot.objects import SceneObject, placed
from robotrl.robot.spec import RobotModel
from robotrl.robot.state import SIZES
from robotrl_drivers.sensors.mounting import Mounting, gravity

_ANGLE = {"rad": 1.0, "deg": math.pi / 180}
_RATE = {f"{unit}_s": factor for unit, factor in _ANGLE.items()}
_LENGTH = {"m": 1.0, "cm": 0.01, "mm": 0.001}
# Each quantity's channel, its place there (None: all of it), its sign and its units.
_Quantities = dict[str, tuple[str, int | None, int, dict[str, float]]]
_QUANTITIES: _Quantities = {
    "roll": ("tilt", 0, 1, _ANGLE),
    "pitch": ("tilt", 1, 1, _ANGLE),
    "heading": ("heading", 0, 1, _ANGLE),
    "yaw": ("heading", 0, 1, _ANGLE),
    "gyro_x": ("gyro", 0, 1, _RATE),
    "gyro_y": ("gyro", 1, 1, _RATE),
    "gyro_z": ("gyro", 2, 1, _RATE),
    "x": ("location", 0, 1, _LENGTH),
    "y": ("location", 1, 1, _LENGTH),
    "range": ("location", 0, -1, _LENGTH),  # to a wall ahead
    "height": ("height", 0, 1, _LENGTH),
    "ball_x": ("ball", 0, 1, _LENGTH),
    "ball_y": ("ball", 1, 1, _LENGTH),
    "ball_z": ("ball", 2, 1, _LENGTH),
    "voltage": ("voltage", None, 1, {"v": 1.0}),
}
SKIP = "skip"


@dataclass(frozen=True)
class _Field:
    channel: str
    place: slice
    factor: float


def _object_quantities(each: SceneObject) -> _Quantities:
    units = {"m": _LENGTH, "rad": _ANGLE, "": {"": 1.0}}
    return {name: (channel, at, 1, units[unit]) for name, (channel, at, unit) in each.readings.items()}


def _fields(quantities: _Quantities) -> dict[str, _Field]:
    return {
        f"{name}_{unit}" if unit else name: _Field(
            channel, slice(None) if at is None else slice(at, at + 1), sign * factor
        )
        for name, (channel, at, sign, units) in quantities.items()
        for unit, factor in units.items()
    }


def object_fields(model: RobotModel) -> dict[str, tuple[str, ...]]:
    """For each of the objects' channels, the fields that fill it in SI units."""
    fields = _fields({name: own for each in model.objects for name, own in _object_quantities(each).items()})
    return {
        channel: tuple(
            name for name, field in fields.items() if (field.channel, field.factor) == (channel, 1)
        )
        for channel in model.object_channels
    }


class Fields:
    """A part of a channel that no field fills, such as y beside a range finder's x, reads zero.

    Of an object's pose, it reads as the config has it.
    """

    def __init__(
        self,
        names: Sequence[str],
        model: RobotModel,
        key: str,
        mount_deg: tuple[float, float, float] = (0, 0, 0),
    ) -> None:
        known = _fields(_QUANTITIES)
        for each in model.objects:
            known |= _fields(_object_quantities(each))
        for name in names:
            if name not in known and name != SKIP:
                raise InputError(f"{name} is not a reading; {suggest(name, [*known, SKIP])}", key)
        self._fields = [known.get(name) for name in names]
        used = [field for field in self._fields if field]
        if len({(field.channel, field.place.start) for field in used}) < len(used):
            raise InputError("two of these name one reading; make one `skip`", key)
        filled = {(field.channel, field.place.start) for field in used}
        for each in model.objects:
            # The config says where a loose object starts, and not that it has fallen off its stand.
            parts = {(each.pose_channel, at) for at in range(3 if each.stands_on else 2)}
            if each.loose and parts & filled and not parts <= filled:
                raise InputError(
                    f"{each.name} is loose, so give all of its {', '.join('xyz'[: len(parts)])}", key
                )
        sizes = SIZES | {"voltage": len(model.joints)} | model.object_channels
        self.channels = {field.channel: sizes[field.channel] for field in used}
        poses = {
            each.pose_channel: pose
            for each, pose in zip(model.objects, placed(model.objects).tolist(), strict=True)
        }
        self._unfilled = {
            channel: poses.get(channel, [0.0] * size) for channel, size in self.channels.items()
        }
        given = Counter(field.channel for field in used)
        partly = {channel for channel in ("tilt", "gyro") if 0 < given[channel] < sizes[channel]}
        if any(mount_deg) and (partly or not (given["tilt"] or (given["gyro"] and not given["heading"]))):
            raise InputError(
                "this turns an IMU's axes, so it needs both roll and pitch, and all three of a gyro's rates or none",
                "mount_deg",
            )
        if given["heading"] and given["location"] < 2:
            partly.add("heading")
        if given["tilt"] == 2:
            self.channels["gravity"] = sizes["gravity"]
        self.partly, self._mounting = frozenset(partly), Mounting(mount_deg)
        self.factors = [field.factor if field else 0.0 for field in self._fields]  # to SI units

    def spread(self, numbers: Iterable[float]) -> dict[str, list[float]]:
        values = {channel: list(usual) for channel, usual in self._unfilled.items()}
        for field, number in zip(self._fields, numbers, strict=True):
            if field:
                channel = values[field.channel]
                channel[field.place] = [number * field.factor] * len(channel[field.place])
        self._mounting.correct(values)
        if "gravity" in self.channels:
            values["gravity"] = gravity(*values["tilt"])
        return values
