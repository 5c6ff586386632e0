"""All of a robot's legs at once, for a batch of robots, cheaply enough for every control period."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robotrl.robot.body import cross_matrix
from robotrl.robot.legs import Leg
from robotrl.robot.spec import RobotModel
from robotrl.types import GRAVITY_M_S2, Array, clip

_NEXT, _LAST = [1, 2, 0], [2, 0, 1]


class Posed(NamedTuple):
    feet: Array  # (robots, legs, 3)
    turns: Array  # (robots, legs, 3, 3)
    jacobians: (
        Array  # (robots, legs, joints, 3 or 6): a foot's velocity, then its spin, for each joint's speed
    )


class Kinematics:
    """Angles are those of the driven hinges, as (robots, legs, joints). A leg with fewer has idle ones at its end."""

    def __init__(
        self, model: RobotModel, legs: Sequence[Leg], ranges: Array, firsts: Array | None = None
    ) -> None:
        """`firsts` is (legs, points, 2): the range of each leg's first joint, at even steps over that of its second."""
        driven = [[name for name in leg.names if name in model.driven] for leg in legs]
        self._used = np.array([[n < len(own) for n in range(max(map(len, driven)))] for own in driven])
        self._model, self._hinges = model, [name for own in driven for name in own]
        self._joints, self._home = [model.driven.index(name) for name in self._hinges], model.home
        self._firsts, self._leg = firsts, np.arange(len(legs))
        self.home, self.flat_feet = (
            self.angles(self._home[None])[0],
            all(leg.sole is not None for leg in legs),
        )
        self._limit(ranges)
        self._chain(legs)
        at_home = self.posed(self.home[None])
        self.feet, self._flat = at_home.feet[0], at_home.turns[0]
        reach, most = model.reach_m, self._used.shape[1]
        # A leg that cannot meet its whole target must at least get its height right.
        self._weights = np.array([1, 1, 4, *self._turn_weights(at_home, reach)]) ** 2
        self._damping, self._eye = (0.03 * reach) ** 2, np.eye(most)
        stiffness = model.figure("stall_torque_nm") * model.figure("gain_per_rad")
        self._sag_per_m = self.per_joint(GRAVITY_M_S2 * model.body.mass_kg / stiffness)
        self._to_home = (0.01 * reach) ** 2 * (most > np.count_nonzero(self._weights))

    def per_joint(self, values: Array) -> Array:
        """(legs, joints), from a value for each servo. Idle joints get 0."""
        spread = np.zeros(self._used.shape)
        spread[self._used] = values[self._joints]
        return spread

    def sag(self, posed: Posed) -> Array:
        """What each goal must lead by, for its leg to bear the whole weight in this pose."""
        return np.asarray(-posed.jacobians[..., 2] * self._sag_per_m)

    def angles(self, poses: Array) -> Array:
        angles = np.zeros((len(poses), *self._used.shape))
        if self._model.linkages:
            poses = np.column_stack(list(self._model.hinge_angles(poses).values()))
        angles[:, self._used] = poses[:, self._joints]
        return angles

    def poses(self, angles: Array) -> Array:
        """Joints that are in no leg stay at home."""
        if self._model.linkages:
            return self._model.servo_angles(dict(zip(self._hinges, angles[:, self._used].T, strict=True)))
        poses = self._home + np.zeros((len(angles), 1))
        poses[:, self._joints] = angles[:, self._used]
        return poses

    def posed(self, angles: Array) -> Posed:
        if self._ties is not None:
            angles = (self._ties @ angles[..., None])[..., 0] + self._offsets
        waves = np.stack([1 + 0 * angles.T, np.sin(angles.T), np.cos(angles.T), angles.T], axis=-1)
        frames = (waves @ self._parts).reshape(*waves.shape[:3], 4, 4)  # by joint, leg and robot
        for joint in range(1, len(frames)):
            frames[joint] = frames[joint - 1] @ frames[joint]
        marks = (frames.reshape(*frames.shape[:2], -1, 4) @ self._marks).reshape(*frames.shape[:4], 3)
        axes, feet = marks[..., :3, 0], marks[-1, ..., :3, 2]
        arms = feet - marks[..., :3, 1]
        slopes = axes[..., _NEXT] * arms[..., _LAST] - axes[..., _LAST] * arms[..., _NEXT]
        if self._slides is not None:
            slopes, axes = np.where(self._slides, axes, slopes), axes * ~self._slides
        slopes = (np.concatenate([slopes, axes], axis=-1) if self.flat_feet else slopes).swapaxes(0, 2).copy()
        slopes = slopes if self._ties is None else self._ties.mT @ slopes
        return Posed(feet.swapaxes(0, 1), frames[-1, ..., :3, :3].swapaxes(0, 1), slopes)

    def stepped(self, angles: Array, posed: Posed, feet: Array, tilts: Array) -> Array:
        """One damped Newton step toward these feet. `tilts` turn flat ones from level, as rotation vectors."""
        miss = feet - posed.feet
        if self.flat_feet:
            off = self._flat @ posed.turns.mT
            miss = np.concatenate(
                [miss, tilts + (off[..., _LAST, _NEXT] - off[..., _NEXT, _LAST]) / 2], axis=-1
            )
        weighted = posed.jacobians * self._weights
        # Damping that grows with the miss keeps a far target from snapping a knee straight.
        damping = self._damping + (miss * miss * self._weights).sum(axis=-1)
        normal = weighted @ posed.jacobians.mT + damping[..., None, None] * self._eye
        pull = weighted @ miss[..., None] + self._to_home * (self.home - angles)[..., None]
        return np.asarray(angles + np.linalg.solve(normal, pull)[..., 0])

    def limited(self, angles: Array) -> Array:
        """Within the joints' ranges, and clear of the body. There may be more axes in front."""
        angles = clip(angles, self._low, self._high)
        if (firsts := self._firsts) is not None:
            low, high = self._low[:, 1], self._high[:, 1]
            place = (angles[..., 1] - low) / (high - low + 1e-6) * (firsts.shape[1] - 1)
            below = place.astype(int)
            near, far = firsts[self._leg, below], firsts[self._leg, below + 1]
            ends = near + (place - below)[..., None] * (far - near)
            angles[..., 0] = clip(angles[..., 0], ends[..., 0], ends[..., 1])
        return angles

    def solved(self, feet: Array, tilts: Array, rounds: int = 20) -> Array:
        angles = np.tile(self.home, (len(feet), 1, 1))
        for _ in range(rounds):
            angles = self.limited(self.stepped(angles, self.posed(angles), feet, tilts))
        return angles

    def moved(self, shifts: Array) -> Array:
        """(shifts, legs, 3): how far the feet go from home, when all are told to go by each shift."""
        feet = self.feet + shifts[:, None]
        return np.asarray(self.posed(self.solved(feet, 0 * feet)).feet - self.feet)

    @cached_property
    def freedom(self) -> Array:
        """For going forward, sideways and round: the share of the feet's motion that they can follow."""
        steps = np.zeros((3, *self.feet.shape))
        steps[0, :, 0], steps[1, :, 1], steps[2] = (
            1,
            1,
            np.cross((0, 0, 1), self.feet - self.feet.mean(axis=0)),
        )
        steps *= 0.02 * self._model.reach_m / abs(steps).max(axis=(1, 2), keepdims=True)
        moved = self.posed(self.solved(self.feet + steps, 0 * steps)).feet - self.feet
        return np.asarray((moved * steps).sum(axis=(1, 2)) / (steps * steps).sum(axis=(1, 2)))

    @property
    def tips_soles(self) -> bool:
        """Whether its flat feet roll onto their edges when it sways, for want of an ankle that rolls."""
        return self.flat_feet and not self._weights[3]

    def _limit(self, ranges: Array) -> None:
        model, places = self._model, np.argwhere(self._used)
        self._low, self._high = np.zeros((2, *self._used.shape))
        self._low[self._used], self._high[self._used] = ranges[:, self._joints]
        for _, linkage in model.linkages:
            # A servo's range is no range of its hinge's. The limiter holds that one.
            if linkage.hinge in self._hinges:
                leg, joint = places[self._hinges.index(linkage.hinge)]
                hinge = model.body.hinges[model.body.index(linkage.hinge)]
                self._low[leg, joint], self._high[leg, joint] = hinge.range_rad or (-np.pi, np.pi)
                self._firsts = self._firsts if joint > 1 else None
        if self._firsts is not None:
            self._low[:, 0], self._high[:, 0] = -np.inf, np.inf

    def _chain(self, legs: Sequence[Leg]) -> None:
        """A hinge's homogeneous transform is a sum of four parts: times 1, its sine, its cosine and itself."""
        shape = max(len(leg.names) for leg in legs), len(legs)
        parts, slides = np.zeros((*shape, 4, 4, 4)), np.zeros((*shape, 1, 1), dtype=bool)
        self._marks = np.zeros((*shape, 4, 3))  # each hinge's axis and pivot, and its leg's foot
        ties, self._offsets = np.zeros((len(legs), shape[0], self._used.shape[1])), np.zeros(shape[::-1])
        for number, leg in enumerate(legs):
            count, free = len(leg.names), [name in self._hinges for name in leg.names]
            own = np.eye(count, count + 1) if leg.ties is None else leg.ties
            ties[number, :count, : sum(free)], self._offsets[number, :count] = (
                own[:, :-1][:, free],
                own[:, -1],
            )
            self._marks[:, number, :, 2] = (*leg.foot, 1)
            for joint, (axis, pivot) in enumerate(zip(leg.axes, leg.pivots, strict=True)):
                part, about = parts[joint, number], cross_matrix(axis) @ np.column_stack([np.eye(3), -pivot])
                if leg.slides[joint]:
                    part[3, :3, 3], slides[joint, number] = axis, True
                else:
                    part[1, :3], part[2, :3] = about, -cross_matrix(axis) @ about
                self._marks[joint, number, :, :2] = np.column_stack([(*axis, 0), (*pivot, 1)])
        parts[:, :, 0] = np.eye(4) - parts[:, :, 2]
        self._parts, self._slides = parts.reshape(*shape, 4, 16), slides if slides.any() else None
        self._ties = ties if any(leg.ties is not None for leg in legs) else None

    def _turn_weights(self, at_home: Posed, reach_m: float) -> list[float]:
        """A sole is held level only about the axes that a joint near it has. Without an ankle's roll, it must tip."""
        if not self.flat_feet:
            return []
        counts = (abs(at_home.jacobians[0, 0, :, 3:]) > 0.7).sum(axis=0)
        return [reach_m / 2 * bool(enough) for enough in counts >= (2, 3, 1)]
