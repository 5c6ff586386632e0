"""The variables of an arm among objects, by name, from its readings.

| Variable | Meaning |
|---|---|
| a joint's name | its angle |
| hand.x, hand.y, hand.z, hand.pitch | the arm's tip |
| NAME.x, NAME.y, NAME.z | a loose object's centre. Its z is from the base, in any frame |
| NAME.travel, NAME.on | as the channels |
| NAME.switched | 1 if a button is not as it was when the skill began |
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from robotrl.errors import InputError, suggest
from robotrl.robot.hand import Hand
from robotrl.robot.objects import SceneObject, placed, to_frame
from robotrl.robot.spec import RobotModel
from robotrl.robot.state import Layout
from robotrl.types import Array

HAND = ("hand.x", "hand.y", "hand.z")
PITCH = "hand.pitch"
# Resolutions: a smaller change counts as none.
_LENGTH_M, _ANGLE_RAD, _OF_A_STROKE = 0.012, 0.06, 0.2


def own_variables(each: SceneObject) -> tuple[str, ...]:
    """Those that the robot can change."""
    if each.loose:
        return tuple(f"{each.name}.{axis}" for axis in "xyz")
    return (each.state_channel,) if each.state_channel else ()


class Workspace:
    def __init__(self, model: RobotModel, layout: Layout) -> None:
        self.model, self.layout = model, layout
        self.objects = {each.name: each for each in model.objects if each.channels}
        self.usual_poses = dict(
            zip((each.name for each in model.objects), placed(model.objects), strict=True)
        )
        # The state of a room, in groups of variables that change together.
        self.groups = {"hand": HAND} | {
            name: own for name, each in self.objects.items() if (own := own_variables(each))
        }
        self.state_names = [name for names in self.groups.values() for name in names]
        self.resolution = dict.fromkeys(model.names, _ANGLE_RAD) | {PITCH: 4 * _ANGLE_RAD}
        self.resolution |= dict.fromkeys(self.state_names, _LENGTH_M)
        for name, each in self.objects.items():
            if each.spring_n:
                self.resolution |= dict.fromkeys((f"{name}.on", f"{name}.switched"), 2 * _OF_A_STROKE)
            elif each.joint:
                self.resolution[f"{name}.travel"] = _OF_A_STROKE * each.stroke

    @cached_property
    def hand(self) -> Hand:
        return Hand(self.model)

    @property
    def has_room(self) -> bool:
        return bool(self.objects) and self.model.mount_m is not None

    def scales(self, names: Sequence[str]) -> Array:
        return np.array([self.resolution[name] for name in names])

    def needs(self, names: Sequence[str], frame: str | None, key: str) -> frozenset[str]:
        """The channels behind these variables. A fixed object that nothing measures is where the config says."""
        if frame and frame not in self.objects:
            raise InputError(f"the task has no object {frame}; {suggest(frame, self.objects)}", key)
        channels = set()
        for name in names:
            if name not in self.resolution:
                raise InputError(f"there is no variable {name}; {suggest(name, self.resolution)}", key)
            each = None if name in self.model.names else self.objects.get(name.partition(".")[0])
            channels.add(each.state_channel or each.pose_channel if each else "position")
        return frozenset(channels)

    def pose(self, name: str | None, values: Array) -> Array:
        """An object's, in one reading. With no name, the base's."""
        if name is None:
            return np.zeros(4)
        where = self.layout.slices.get(f"{name}.pose")
        return values[where] if where else self.usual_poses[name]

    def read(
        self, names: Sequence[str], values: Array, frame: str | None = None, began: Array | None = None
    ) -> Array:
        """(readings, names). The frame is as it was in the reading `began`, by default the first."""
        began, slices = values[0] if began is None else began, self.layout.slices
        pose, known = self.pose(frame, began), dict[str, Array]()
        for name in names:
            owner, _, part = name.partition(".")
            if name in known:
                continue
            if name in self.model.names:
                known[name] = values[:, slices["position"]][:, self.model.names.index(name)]
            elif owner == "hand":
                places = self.hand.places(values[:, slices["position"]])
                known |= zip((*HAND, PITCH), (*to_frame(pose, places[:, :3]).T, places[:, 3]), strict=True)
            elif part in ("x", "y", "z"):
                places = values[:, slices[f"{owner}.pose"]][:, :3]
                known[name] = (places if part == "z" else to_frame(pose, places))[:, "xyz".index(part)]
            elif part == "switched":
                known[name] = np.asarray(abs(values - began)[:, slices[f"{owner}.on"].start])
            else:
                known[name] = values[:, slices[name].start]
        return np.array([known[name] for name in names]).reshape(len(names), len(values)).T
