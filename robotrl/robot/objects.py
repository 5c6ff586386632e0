"""The things round a robot, free of any engine: a task's `objects`, and their solids.

An object's own frame has its origin in the middle of its underside, and z up. Places are in the robot's base frame.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, field_validator, model_validator

from robotrl.errors import suggest
from robotrl.options import Options
from robotrl.robot.body import Hinge, Shape, rotation
from robotrl.types import Array, Vec3, mat3, vec3

MAX_OBJECTS = 8  # a sensor board's line holds no more
Kind = Literal["table", "box", "socket", "block", "button", "lever", "drawer"]
_WALL_M = 0.004
_Place = Annotated[float, Field(ge=-5, le=5)]
_Size = Annotated[float, Field(ge=0.005, le=5)]
_Spread = Annotated[float, Field(ge=0, le=1)]
_Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class SceneObject:
    """Shapes are in its own frame, with its joint at zero."""

    name: str
    kind: Kind
    colour: Vec3  # red, green and blue, from 0 to 1
    fixed: tuple[Shape, ...] = ()
    moving: tuple[Shape, ...] = ()  # on its joint; with no joint, they lie loose
    joint: Hinge | None = None
    mass_kg: float = 0.02  # of what moves
    spring_n: float = 0.0  # a steady force that returns the joint to zero
    handle: Vec3 = (0.0, 0.0, 0.0)  # where a hand works it
    at_m: Vec3 = (0.0, 0.0, 0.0)
    yaw_rad: float = 0.0
    spread_m: Vec3 = (0.0, 0.0, 0.0)  # half-widths, within which each trial draws its place
    spread_rad: float = 0.0
    stands_on: str | None = None  # the object in whose frame it is placed
    unlocked_by: tuple[str, ...] = ()  # buttons and levers that must all be on for its joint to move

    @property
    def loose(self) -> bool:
        return bool(self.moving) and not self.joint

    @property
    def stroke(self) -> float:
        """Its joint's whole travel, in m or rad."""
        return self.joint.range_rad[1] if self.joint and self.joint.range_rad else 0.0

    @property
    def pose_channel(self) -> str:
        return f"{self.name}.pose"

    @property
    def state_channel(self) -> str | None:
        """A button has a contact, and the others' joints a potentiometer."""
        return f"{self.name}.{'on' if self.spring_n else 'travel'}" if self.joint else None

    @property
    def channels(self) -> dict[str, int]:
        posed = {} if self.kind == "table" else {self.pose_channel: 4}
        return posed | ({self.state_channel: 1} if self.state_channel else {})

    @property
    def readings(self) -> dict[str, tuple[str, int, str]]:
        """Each number that is measured of it, by name: its channel, its place there, and its unit."""
        units = {"x": "m", "y": "m", "z": "m", "yaw": "rad"} if self.channels else {}
        found = {f"{self.name}.{part}": (self.pose_channel, at, units[part]) for at, part in enumerate(units)}
        if self.joint and (channel := self.state_channel):
            found[channel] = channel, 0, "" if self.spring_n else "m" if self.joint.slides else "rad"
        return found

    def carried(self, travel: float, points: Array) -> Array:
        """Where these points of its moving part are in its frame, at so much travel."""
        if not (joint := self.joint):
            return points
        if joint.slides:
            return np.asarray(points + travel * np.array(joint.axis))
        return np.asarray((points - joint.pivot) @ rotation(joint.axis, travel).T + joint.pivot)

    def solids(self, pose: Array, travel: float = 0.0) -> list[Shape]:
        """Its shapes in the base frame, at a pose of x, y, z and yaw."""
        joint, turn = self.joint, rotation((0, 0, 1), pose[3])
        swing = rotation(joint.axis, travel) if joint and not joint.slides else np.eye(3)
        moved = (
            replace(s, centre=vec3(self.carried(travel, np.array(s.centre))), turn=mat3(swing @ s.turn))
            for s in self.moving
        )
        return [
            replace(s, centre=vec3(turn @ s.centre + pose[:3]), turn=mat3(turn @ s.turn))
            for s in (*self.fixed, *moved)
        ]


def from_frame(pose: Array, points: Array) -> Array:
    """Points in an object's frame, in the base frame."""
    return np.asarray(points @ rotation((0, 0, 1), pose[3]).T + pose[:3])


def to_frame(pose: Array, points: Array) -> Array:
    return np.asarray((points - pose[:3]) @ rotation((0, 0, 1), pose[3]))


def placed(objects: tuple[SceneObject, ...], draws: Array | None = None) -> Array:
    """Each object's x, y, z and yaw. `draws`, from −1 to 1, move them within their spreads."""
    poses: dict[str, Array] = {}
    for each, draw in zip(objects, np.zeros((len(objects), 4)) if draws is None else draws, strict=True):
        pose = np.array([*each.at_m, each.yaw_rad]) + draw * (*each.spread_m, each.spread_rad)
        under = poses.get(each.stands_on or "", np.zeros(4))
        poses[each.name] = np.append(from_frame(under, pose[:3]), under[3] + pose[3])
    return np.reshape(list(poses.values()), (-1, 4))


def _box(x: tuple[float, float], y: tuple[float, float], z: tuple[float, float]) -> Shape:
    ends = np.array([x, y, z])
    return Shape("box", vec3(np.ptp(ends, axis=1)), vec3(ends.mean(axis=1)))


def _tray(half_x: float, half_y: float, z: tuple[float, float]) -> tuple[Shape, ...]:
    """A floor and four walls, round an inside of these half-widths."""
    x, y = half_x + _WALL_M, half_y + _WALL_M
    return (
        _box((-x, x), (-y, y), (z[0], z[0] + _WALL_M)),
        *(_box((side * half_x, side * x), (-y, y), z) for side in (1, -1)),
        *(_box((-x, x), (side * half_y, side * y), z) for side in (1, -1)),
    )


def _table(x: float, y: float, z: float) -> dict[str, Any]:
    """Its origin is in its top."""
    return {"fixed": (_box((-x / 2, x / 2), (-y / 2, y / 2), (-z, 0)),)}


def _solid(x: float, y: float, z: float) -> dict[str, Any]:
    return {"fixed": (_box((-x / 2, x / 2), (-y / 2, y / 2), (0, z)),), "handle": (0.0, 0.0, z)}


def _socket(x: float, y: float, z: float) -> dict[str, Any]:
    """Its size is its hole's."""
    return {"fixed": _tray(x / 2, y / 2, (0, z + _WALL_M)), "handle": (0.0, 0.0, z + _WALL_M)}


def _block(x: float, y: float, z: float) -> dict[str, Any]:
    """Of wood. Its origin is its centre, which stays put however it tumbles."""
    return {"moving": (Shape("box", (x, y, z), (0.0, 0.0, 0.0)),), "mass_kg": 700 * x * y * z}


def _button() -> dict[str, Any]:
    return {
        "fixed": (_box((-0.022, 0.022), (-0.022, 0.022), (0, 0.02)),),
        "moving": (_box((-0.016, 0.016), (-0.016, 0.016), (0.022, 0.036)),),
        "joint": Hinge("travel", 0, (0.0, 0.0, 0.03), (0.0, 0.0, -1.0), (0.0, 0.014), slides=True),
        "spring_n": 0.8,
        "handle": (0.0, 0.0, 0.036),
    }


def _lever() -> dict[str, Any]:
    """An upright paddle that leans to −y when it is off."""
    pivot, lean = np.array([0.0, 0.0, 0.012]), rotation((1, 0, 0), 0.5)
    return {
        "fixed": (_box((-0.025, 0.025), (-0.015, 0.015), (0, 0.01)),),
        "moving": (Shape("box", (0.04, 0.006, 0.05), vec3(pivot + 0.025 * lean[:, 2]), mat3(lean)),),
        "joint": Hinge("travel", 0, vec3(pivot), (-1.0, 0.0, 0.0), (0.0, 1.0), friction_nm=0.02),
        "handle": vec3(pivot + 0.035 * lean[:, 2]),
    }


def _drawer() -> dict[str, Any]:
    """It opens along +x. A finger goes between its front and an upright handle."""
    across, high = (-0.045, 0.045), (0.0, 0.045)
    return {
        "fixed": (
            _box((-0.04, 0.035), across, (0.041, 0.045)),
            _box((-0.04, -0.036), across, high),
            *(_box((-0.04, 0.035), (side * 0.041, side * 0.045), high) for side in (1, -1)),
        ),
        "moving": (
            *_tray(0.031, 0.035, (0.002, 0.038)),
            _box((0.035, 0.08), (-0.02, 0.02), (0.002, 0.006)),
            _box((0.076, 0.08), (-0.02, 0.02), (0.002, 0.038)),
        ),
        "joint": Hinge("travel", 0, (0.0, 0.0, 0.02), (1.0, 0.0, 0.0), (0.0, 0.055), 0.8, slides=True),
        "mass_kg": 0.06,
        "handle": (0.056, 0.0, 0.03),
    }


# Each kind's solids, its usual size if it may have another, and its usual colour.
_KINDS: dict[str, tuple[Callable[..., dict[str, Any]], tuple[float, ...], Vec3]] = {
    "table": (_table, (1.2, 1.2, 0.03), (0.8, 0.7, 0.55)),
    "box": (_solid, (0.04, 0.04, 0.04), (0.5, 0.5, 0.5)),
    "socket": (_socket, (0.03, 0.03, 0.025), (0.85, 0.1, 0.1)),
    "block": (_block, (0.022, 0.022, 0.022), (0.95, 0.75, 0.1)),
    "button": (_button, (), (0.85, 0.1, 0.1)),
    "lever": (_lever, (), (0.1, 0.6, 0.25)),
    "drawer": (_drawer, (), (0.6, 0.4, 0.2)),
}


class ObjectSection(Options):
    kind: Kind
    at_m: tuple[_Place, _Place, _Place] = (0.0, 0.0, 0.0)
    yaw_deg: Annotated[float, Field(ge=-360, le=360)] = 0.0
    spread_m: tuple[_Spread, _Spread, _Spread] = (0.0, 0.0, 0.0)
    spread_deg: Annotated[float, Field(ge=0, le=180)] = 0.0
    size_m: tuple[_Size, _Size, _Size] | None = None
    colour: tuple[_Share, _Share, _Share] | None = None
    stands_on: str | None = None
    unlocked_by: Annotated[tuple[str, ...], Field(max_length=MAX_OBJECTS)] = ()

    @field_validator("at_m", "spread_m", mode="before")
    @classmethod
    def _level(cls, value: Any) -> Any:
        return [*value, 0.0] if isinstance(value, list | tuple) and len(value) == 2 else value

    @field_validator("unlocked_by", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value or ()

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        if self.size_m and not _KINDS[self.kind][1]:
            raise ValueError(f"a {self.kind} comes in one size; remove `size_m`")
        if self.unlocked_by and _KINDS[self.kind][1]:
            raise ValueError(f"a {self.kind} has no joint to lock; remove `unlocked_by`")
        return self

    def built(self, name: str) -> SceneObject:
        make, usual, colour = _KINDS[self.kind]
        size = self.size_m or usual
        return SceneObject(
            name,
            self.kind,
            self.colour or colour,
            at_m=vec3(np.add(self.at_m, (0, 0, size[2] / 2 if self.kind == "block" else 0))),
            yaw_rad=math.radians(self.yaw_deg),
            spread_m=self.spread_m,
            spread_rad=math.radians(self.spread_deg),
            stands_on=self.stands_on,
            unlocked_by=self.unlocked_by,
            **make(*size),
        )


def _wired(sections: dict[str, ObjectSection]) -> dict[str, ObjectSection]:
    switches = [name for name, each in sections.items() if each.kind in ("button", "lever")]
    for number, (name, each) in enumerate(sections.items()):
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,29}", name) or name in ("hand", "joints"):
            raise ValueError(
                f"{name[:40]!r} cannot name an object; use a–z, digits and _, but not `hand` or `joints`"
            )
        if each.stands_on is not None and each.stands_on not in list(sections)[:number]:
            raise ValueError(f"{name} stands on {each.stands_on[:40]}, which is not listed before it")
        for switch in each.unlocked_by:
            if switch == name or switch not in switches:
                others = [other for other in switches if other != name]
                raise ValueError(
                    f"{name} must be unlocked by another button or lever; {suggest(switch, others)}"
                )
    return sections


Objects = Annotated[dict[str, ObjectSection], Field(max_length=MAX_OBJECTS), AfterValidator(_wired)]
