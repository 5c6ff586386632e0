"""The tip of a bolted-down arm. Its place is x, y and z in the base frame, and the last link's pitch below level."""

import numpy as np

from robotrl.robot.legs import tip
from robotrl.robot.objects import placed
from robotrl.robot.spec import RobotModel
from robotrl.types import Array, clip

_WEIGHTS = np.array([1.0, 1.0, 1.0, 0.02])  # a radian of pitch is worth 2 cm
_DAMPING_M = 0.004
_NUDGE_RAD, _MOST_STEP_RAD = 1e-5, 0.25
_CLEAR_M, _RISE_STEP_M = 0.03, 0.02


class Hand:
    def __init__(self, model: RobotModel) -> None:
        self._model, (self._link, hinge) = model, max(model.body.hinges.items())
        self._ends = np.array([tip(model.body.links[self._link]), hinge.pivot]).T
        self._nudges = _NUDGE_RAD * np.eye(len(model.joints) + 1, len(model.joints), -1)
        self._low, self._high = model.ranges

    def places(self, poses: Array) -> Array:
        """From joint angles (n, joints) to (n, 4)."""
        turn, shift = self._model.body.frames(self._model.hinge_angles(poses))[self._link]
        ends = turn @ self._ends
        (x, y, z), (dx, dy, dz) = (ends[..., 0] + shift).T, (ends[..., 0] - ends[..., 1]).T
        return np.array([x, y, z, np.arctan2(-dz * np.hypot(x, y), dx * x + dy * y)]).T

    def toward(self, pose: Array, place: Array) -> Array:
        """One step of damped least squares. A joint that is at its end leaves the work to the others."""
        places = self.places(pose + self._nudges) * _WEIGHTS
        slopes, miss = (places[1:] - places[0]) / _NUDGE_RAD, place * _WEIGHTS - places[0]
        for _ in range(2):
            step = slopes @ np.linalg.solve(slopes.T @ slopes + _DAMPING_M**2 * np.eye(4), miss)
            if not (ended := np.where(step < 0, pose <= self._low, pose >= self._high)).any():
                break
            slopes[ended] = 0.0
        step *= _MOST_STEP_RAD / max(abs(step).max(), _MOST_STEP_RAD)
        return clip(pose + step, self._low, self._high)

    def way_up(self, pose: Array) -> list[Array]:
        """Poses that take it straight up from among the objects."""
        model, poses = self._model, [pose]
        top_m = max(
            shape.points()[:, 2].max()
            for each, at in zip(model.objects, placed(model.objects), strict=True)
            for shape in each.solids(at)
        )
        (place,) = self.places(pose[None])
        for height_m in np.arange(place[2], top_m + _CLEAR_M, _RISE_STEP_M)[:20] + _RISE_STEP_M:
            place[2] = height_m
            poses.append(self.toward(self.toward(poses[-1], place), place))
        return poses[1:]
