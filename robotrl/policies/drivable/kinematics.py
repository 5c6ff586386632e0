"""All of a robot's legs at once, for a batch of robots, cheaply enough for every control period."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robotrl.robot.body import cross_matrix
from robotrl.robot.legs import Leg
from robotrl.robot.spec import RobotModel
from robotrl.types import Array, clip

_FLAT_FOOT_JOINTS = 5  # a leg with this many also holds its foot's orientation
_NEXT, _LAST = [1, 2, 0], [2, 0, 1]


class Posed(NamedTuple):
    feet: Array  # (robots, legs, 3)
    turns: Array  # (robots, legs, 3, 3)
    jacobians: (
        Array  # (robots, legs, joints, 3 or 6): a foot's velocity, and then its spin, for each joint's speed
    )


class Kinematics:
    """Angles are (robots, legs, joints). A leg with fewer joints than the others has idle ones at its end."""

    def __init__(
        self, model: RobotModel, legs: Sequence[Leg], ranges: Array, firsts: Array | None = None
    ) -> None:
        """`firsts` is (legs, points, 2): the range of each leg's first joint, at even steps over that of its second."""
        count, most = len(legs), max(len(leg.names) for leg in legs)
        self.flat_feet = most >= _FLAT_FOOT_JOINTS
        self._used = np.array([[n < len(leg.names) for n in range(most)] for leg in legs])
        self._model, self._hinges = model, [name for leg in legs for name in leg.names]
        self._joints, self._home = [model.driven.index(name) for name in self._hinges], model.home
        self.home = self.angles(self._home[None])[0]
        self._low, self._high = self.angles(ranges)
        for _, linkage in model.linkages:
            # A servo's range is no range of its hinge's. The limiter holds it.
            if linkage.hinge in self._hinges:
                place = tuple(np.argwhere(self._used)[self._hinges.index(linkage.hinge)])
                hinge = model.body.hinges[model.body.index(linkage.hinge)]
                self._low[place], self._high[place] = hinge.range_rad or (-np.inf, np.inf)
        self._firsts, self._leg = firsts, np.arange(count)
        if firsts is not None:
            self._low[:, 0], self._high[:, 0] = -np.inf, np.inf
        # A joint's homogeneous transform is fixed + sine·(this) + cosine·(that).
        self._fixed, self._sine, self._cosine = np.zeros((3, count, most, 4, 4))
        self._marks = np.zeros((count, most, 4, 2))  # each joint's axis and pivot
        for number, leg in enumerate(legs):
            for joint, (axis, pivot) in enumerate(zip(leg.axes, leg.pivots, strict=True)):
                about = cross_matrix(axis) @ np.column_stack([np.eye(3), -pivot])
                self._sine[number, joint, :3] = about
                self._cosine[number, joint, :3] = -cross_matrix(axis) @ about
                self._marks[number, joint] = np.column_stack([(*axis, 0), (*pivot, 1)])
        self._fixed += np.eye(4) - self._cosine
        self._tips = np.array([(*leg.foot, 1.0) for leg in legs])[..., None]
        at_home = self.posed(self.home[None])
        self.feet, self._flat = at_home.feet[0], at_home.turns[0]
        reach = model.reach_m
        # A leg that cannot meet its whole target must at least get its height right.
        self._weights = np.array([1, 1, 4, *[reach / 2] * 3 * self.flat_feet]) ** 2
        self._damping, self._eye = (0.03 * reach) ** 2, np.eye(most)
        self._to_home = (0.01 * reach) ** 2 * (most > len(self._weights))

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
        poses = np.tile(self._home, (len(angles), 1))
        poses[:, self._joints] = angles[:, self._used]
        return poses

    def posed(self, angles: Array) -> Posed:
        turned = angles[..., None, None]
        frames = self._fixed + np.sin(turned) * self._sine + np.cos(turned) * self._cosine
        for joint in range(1, angles.shape[-1]):
            frames[:, :, joint] = frames[:, :, joint - 1] @ frames[:, :, joint]
        last, marks = frames[:, :, -1, :3], frames[..., :3, :] @ self._marks
        feet = (last @ self._tips)[..., 0]
        axes, arms = marks[..., 0], feet[:, :, None] - marks[..., 1]
        jacobians = axes[..., _NEXT] * arms[..., _LAST] - axes[..., _LAST] * arms[..., _NEXT]
        return Posed(
            feet, last[..., :3], np.concatenate([jacobians, axes], axis=-1) if self.flat_feet else jacobians
        )

    def stepped(self, angles: Array, posed: Posed, feet: Array, tilts: Array) -> Array:
        """One damped Newton step toward these feet. `tilts` turn flat ones from level, as rotation vectors."""
        miss = feet - posed.feet
        if self.flat_feet:
            off = self._flat @ posed.turns.swapaxes(-1, -2)
            miss = np.concatenate(
                [miss, tilts + (off[..., _LAST, _NEXT] - off[..., _NEXT, _LAST]) / 2], axis=-1
            )
        weighted = posed.jacobians * self._weights
        # Damping that grows with the miss keeps a far target from snapping a knee straight.
        damping = self._damping + (miss * miss) @ self._weights
        normal = weighted @ posed.jacobians.swapaxes(-1, -2) + damping[..., None, None] * self._eye
        pull = weighted @ miss[..., None] + self._to_home * (self.home - angles)[..., None]
        angles = clip(angles + np.linalg.solve(normal, pull)[..., 0], self._low, self._high)
        if (firsts := self._firsts) is not None:
            place = (
                (angles[..., 1] - self._low[:, 1])
                / (self._high[:, 1] - self._low[:, 1] + 1e-6)
                * (firsts.shape[1] - 1)
            )
            below = place.astype(int)
            near, far = firsts[self._leg, below], firsts[self._leg, below + 1]
            ends = near + (place - below)[..., None] * (far - near)
            angles[..., 0] = clip(angles[..., 0], ends[..., 0], ends[..., 1])
        return angles

    def solved(self, feet: Array, tilts: Array, rounds: int = 20) -> Array:
        angles = np.tile(self.home, (len(feet), 1, 1))
        for _ in range(rounds):
            angles = self.stepped(angles, self.posed(angles), feet, tilts)
        return angles

    def reached(self, shifts: Array) -> Array:
        """For each shift of all the feet from home: the furthest that one falls short, in m."""
        feet = self.feet + shifts[:, None]
        return np.asarray(
            np.linalg.norm(self.posed(self.solved(feet, 0 * feet)).feet - feet, axis=-1).max(axis=1)
        )

    def freedom(self, direction: int) -> float:
        """The share of a small step along this axis that the feet can follow."""
        step = 0.01 * np.eye(3)[direction] * np.abs(self.feet).max()
        moved = self.posed(self.solved((self.feet + step)[None], 0 * self.feet[None])).feet[0] - self.feet
        return float(moved[:, direction].mean() / step[direction])
