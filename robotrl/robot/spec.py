"""What a robot is, whichever backend runs it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from robotrl.robot.ball_and_cup import BallAndCup
from robotrl.robot.body import Body
from robotrl.robot.camera import Camera
from robotrl.robot.command import Command
from robotrl.robot.linkage import Linkage
from robotrl.robot.objects import SceneObject
from robotrl.robot.observation import ObservationSpec
from robotrl.robot.servo import Bus, Servo
from robotrl.robot.state import Layout
from robotrl.types import Array

ServoOf = Callable[[str], Servo]  # from a joint's name


@dataclass(frozen=True)
class Joint:
    """A servo, and the hinge that it drives. Its angles are the servo's, as are all commands and readings."""

    name: str
    servo: Servo
    range_rad: tuple[float, float] | None  # None: it turns without end
    home_rad: float  # the working pose, such as standing
    rest_rad: float  # the pose from which releasing the servos drops nothing
    linkage: Linkage | None = None  # None: it turns the hinge of its own name directly

    @property
    def hinge(self) -> str:
        return self.linkage.hinge if self.linkage else self.name


@dataclass(frozen=True)
class RobotModel:
    """The machine itself. A run stores it whole, so that it needs no URDF or mesh later."""

    name: str
    body: Body
    joints: tuple[Joint, ...]
    feet: tuple[int, ...]  # links whose contact with the floor is reported
    reach_m: float  # the length of a limb
    command: Command = Command.POSITION
    mount_m: float | None = None  # the height at which its base is bolted down; None if it stands free
    toy: BallAndCup | None = None
    passive: tuple[str, ...] = ()  # hinges with an encoder but no servo
    objects: tuple[SceneObject, ...] = ()  # what its task has put round it
    camera: Camera | None = None

    @property
    def names(self) -> list[str]:
        return [joint.name for joint in self.joints]

    @property
    def home(self) -> Array:
        return np.array([joint.home_rad for joint in self.joints])

    @property
    def rest(self) -> Array:
        return np.array([joint.rest_rad for joint in self.joints])

    @property
    def ranges(self) -> Array:
        """Row 0 is each joint's lowest angle, and row 1 its highest."""
        return np.array([joint.range_rad or (-math.inf, math.inf) for joint in self.joints]).T.copy()

    @property
    def object_channels(self) -> dict[str, int]:
        return {channel: size for each in self.objects for channel, size in each.channels.items()}

    @property
    def bus(self) -> Bus | None:
        """The one that every servo is on. None if they differ, or are not named."""
        buses = {joint.servo.bus for joint in self.joints}
        return buses.pop() if len(buses) == 1 else None

    @property
    def supply_v(self) -> float:
        """The servos share one supply, so the lowest of their nominal voltages."""
        return float(self.figure("nominal_v").min())

    @property
    def usual_travel_m(self) -> float:
        """As far as it may go in a trial, unless the limits say."""
        return round(20 * self.reach_m, 2)

    @cached_property
    def top_speed_m_s(self) -> float:
        """No body outruns a straight limb that turns at twice its servo's free speed."""
        return 2 * self.reach_m * float(self.figure("free_speed_rad_s").max())

    @cached_property
    def inertia(self) -> Array:
        """What each servo must speed up, its own rotor included, in kg·m²."""
        ratios = self.ratios(self.driven_angles(self.home)).diagonal()
        carried = [self.body.carried_inertia(name) for name in self.driven]
        return np.asarray(self.figure("armature_kg_m2") + carried / ratios**2)

    def slides(self, name: str) -> bool:
        """Whether a joint's own position is a length. A servo that drives a slide through a linkage turns."""
        linked = any(joint.linkage for joint in self.joints if joint.name == name)
        return not linked and any(hinge.slides and hinge.name == name for hinge in self.body.hinges.values())

    def unit(self, name: str) -> str:
        """Of a joint's position."""
        return "m" if self.slides(name) else "rad"

    def figure(self, name: str) -> Array:
        """One of the servos' figures, joint by joint."""
        return np.array([getattr(joint.servo, name) for joint in self.joints], dtype=float)

    def angles(self, pose: Array) -> dict[str, float]:
        """The hinges' angles in one pose of the servos."""
        return {name: float(angle) for name, angle in self.hinge_angles(pose).items()}

    def hinge_angles(self, poses: Array) -> dict[str, Array]:
        """From servo angles (…, joints) to each driven hinge's (…), in the joints' order, then each mimic's."""
        angles = {joint.hinge: poses[..., column] for column, joint in enumerate(self.joints)}
        for _, linkage in self.linkages:
            angles[linkage.hinge] = linkage.to_hinge(
                angles[linkage.hinge], angles.get(linkage.above or "", 0.0)
            )
        for hinge in self.body.hinges.values():
            if mimic := hinge.mimic:
                angles[hinge.name] = mimic.ratio * angles[mimic.leader] + mimic.offset
        return angles

    def servo_angles(self, hinge_angles: Mapping[str, Array | float]) -> Array:
        """The inverse of `hinge_angles`. A hinge that is not named stays as it is at home."""
        angles = {**self._home_angles, **hinge_angles}
        poses = np.stack(np.broadcast_arrays(*(angles[j.hinge] for j in self.joints)), axis=-1, dtype=float)
        for column, linkage in self.linkages:
            poses[..., column] = linkage.to_servo(poses[..., column], angles.get(linkage.above or "", 0.0))
        return poses

    def driven_angles(self, poses: Array) -> Array:
        """Like `hinge_angles`, as an array with a column for each servo's hinge."""
        angles = self.hinge_angles(poses)
        return np.stack([angles[name] for name in self.driven], axis=-1)

    def hinge_ranges(self, hinges: Sequence[str]) -> Array:
        """Like `ranges`, for these hinges' own angles."""
        own = {hinge.name: hinge.range_rad for hinge in self.body.hinges.values()}
        own |= {joint.name: joint.range_rad for joint in self.joints if not joint.linkage}
        return np.array([own[name] or (-math.inf, math.inf) for name in hinges]).T

    def ratios(self, hinges: Array) -> Array:
        """At the driven hinges' angles (…, joints): each servo's speed for each hinge's, (…, servos, hinges)."""
        ratios = np.tile(np.eye(len(self.joints)), (*hinges.shape[:-1], 1, 1))
        for column, linkage in self.linkages:
            ratios[..., column, column] = linkage.ratio(hinges[..., column])
            if linkage.above:
                ratios[..., column, self.driven.index(linkage.above)] = linkage.coupling
        return ratios

    @cached_property
    def driven(self) -> list[str]:
        """The hinge that each servo drives."""
        return [joint.hinge for joint in self.joints]

    @cached_property
    def direct(self) -> bool:
        """Whether each servo turns one hinge, and by its own angle."""
        return not self.linkages and not any(hinge.mimic for hinge in self.body.hinges.values())

    @cached_property
    def linkages(self) -> list[tuple[int, Linkage]]:
        """Each with its joint's index, from the base outwards."""
        found = [(column, joint.linkage) for column, joint in enumerate(self.joints) if joint.linkage]
        return sorted(found, key=lambda pair: self.body.index(pair[1].hinge))

    @cached_property
    def _home_angles(self) -> dict[str, float]:
        return self.angles(self.home)


@dataclass(frozen=True)
class RobotSpec:
    """A model as one backend offers it."""

    model: RobotModel
    period_s: float
    layout: Layout
    measures: frozenset[str] = frozenset()  # figures taken once after a trial, such as distance_m
    # These two are set for the policy, from the limits and the task.
    commands: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # each one's range
    view: ObservationSpec | None = None

    @property
    def sensors(self) -> frozenset[str]:
        return self.measures.union(self.layout.sizes)
