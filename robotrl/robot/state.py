"""What a robot reports in one control period.

A State is one flat vector, cut into named channels by a Layout. A reading that did not arrive in this
period is NaN: a backend never repeats an old one.

| Channel | Size | Meaning |
|---|---|---|
| position, velocity | joints | rad, rad/s |
| passive_position, passive_velocity | passive joints | rad, rad/s |
| load | joints | motor torque as a signed share of stall torque |
| current, voltage, temperature | joints | A, V, °C |
| tilt | 2 | roll and pitch, rad |
| gravity | 3 | the unit direction of gravity in the body's frame: (0, 0, −1) when level |
| gyro | 3 | rad/s about the body's x (forward), y (left) and z (up) |
| location | 2 | x and y on the floor, m |
| heading, height | 1 | rad, m |
| ball | 3 | forward, left and up from the base's origin, m |
| NAME.pose | 4 | an object's x, y and z from the base's origin, m, and its yaw, rad |
| NAME.travel, NAME.on | 1 | how far a drawer is out, m, or a lever over, rad; 1 for a button that is on |
| contact | feet | 1 on the ground, 0 off it |
| overlap | 3 | in simulation, how deep two links pass into each other, m, and their numbers |
| command | 3 | the forward, leftward and turning speeds that a steered task asks for, m/s and rad/s |
| location_age, heading_age, ball_age, image_age | 1 | s by which a camera's reading is older than its State |

A camera's image travels beside the vector. It is the newest that has arrived, so it may repeat.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robotrl.types import Array, Pixels

JOINT_CHANNELS = ("position", "velocity", "load", "current", "voltage", "temperature")
BODY_CHANNELS = {"tilt": 2, "location": 2, "heading": 1, "height": 1, "gyro": 3, "gravity": 3}
SIZES = BODY_CHANNELS | {"ball": 3, "command": 3}
SENSOR_SLACK_M = 0.03  # how far a sound location reading may be out


class Layout:
    def __init__(self, sizes: Mapping[str, int], own_north: bool = False) -> None:
        """With `own_north`, the heading has a zero of its own, as an IMU's yaw does, and not the location's x."""
        self.sizes = dict(sizes)
        self.has_pose = "location" in sizes and "heading" in sizes and not own_north
        self.slices: dict[str, slice] = {}
        self.size = 0
        for name, size in sizes.items():
            self.slices[name] = slice(self.size, self.size + size)
            self.size += size

    def extended(self, sizes: Mapping[str, int]) -> "Layout":
        return Layout(self.sizes | dict(sizes), own_north=not self.has_pose)

    def __contains__(self, channel: str) -> bool:
        return channel in self.slices


@dataclass(frozen=True, slots=True)
class State:
    time_s: float
    values: Array
    layout: Layout
    image: Pixels | None = None

    def __getitem__(self, channel: str) -> Array:
        return self.values[self.layout.slices[channel]]


@dataclass(slots=True)  # frozen, it would take three times as long to make
class States:
    """A row for each robot of a batch, or for each step of a trial."""

    times_s: Array
    values: Array
    layout: Layout
    images: Sequence[Pixels | None] = ()  # none without a camera

    @classmethod
    def of(cls, state: State) -> "States":
        images = () if state.image is None else (state.image,)
        return cls(np.array([state.time_s]), state.values[None], state.layout, images)

    def __getitem__(self, channel: str) -> Array:
        return self.values[:, self.layout.slices[channel]]

    def row(self, index: int) -> State:
        image = self.images[index] if self.images else None
        return State(self.times_s.item(index), self.values[index], self.layout, image)


class Transition(NamedTuple):
    """A row for each step that was taken. `first` is its trial's start, and may be one row for all."""

    first: States
    before: States
    after: States
    applied: Array
    earlier: States  # the task's `looks_back` steps before `after`, but not before the trial's start
