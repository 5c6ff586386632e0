"""A task's objects in a batch: where each trial puts them, their wiring, and what sensors make of them."""

from typing import Protocol

import numpy as np

from robotrl.robot.objects import SceneObject, placed
from robotrl.types import Array, Rng

FRICTION = 0.4
_LOCK_N, _LOCK_NM = 100.0, 5.0
_PRESSED, _RELEASED = 0.4, 0.2  # shares of a button's stroke; between them its contact stays as it was


def holding(each: SceneObject, locked: bool) -> float:
    """The friction in its joint. A lock is a brake that no small servo can slip."""
    assert each.joint
    return (_LOCK_N if each.joint.slides else _LOCK_NM) if locked else each.joint.friction_nm


class Solids(Protocol):
    """The objects in an engine."""

    def place(self, row: int, poses: Array) -> None:
        """At rest, with each joint at zero. A pose is x, y, z and yaw in the world."""

    def lock(self, row: int, index: int, locked: bool) -> None: ...

    def read(self) -> Array:
        """(robots, objects, 5): each pose, and its joint's travel."""


class Objects:
    """Each press turns a button on or off. A lever is on beyond half its stroke."""

    def __init__(self, objects: tuple[SceneObject, ...], solids: Solids, robots: int, origin: Array) -> None:
        self._objects, self._solids, self._origin = objects, solids, np.append(origin, 0.0)
        self._strokes = np.array([each.stroke or np.inf for each in objects])
        self._buttons = np.array([each.spring_n > 0 for each in objects])
        self._wires = np.array([[a.name in b.unlocked_by for b in objects] for a in objects])
        self._down, self._latched, self._locked = np.zeros((3, robots, len(objects)), dtype=bool)
        sensed = [[each.pose_channel in each.channels] * 4 + [bool(each.joint)] for each in objects]
        self._sensed, self._state = np.array(sensed), np.zeros((robots, len(objects), 5))

    def place(self, row: int, rng: Rng) -> None:
        draws = rng.uniform(-1, 1, (len(self._objects), 4))
        self._solids.place(row, placed(self._objects, draws) + self._origin)
        self._down[row] = self._latched[row] = False
        self._locked[row] = self._wires.any(axis=0)
        for index in np.flatnonzero(self._strokes < np.inf).tolist():
            self._solids.lock(row, index, self._locked[row, index])

    def update(self) -> None:
        """After any motion, or placing."""
        self._state = state = self._solids.read()
        share = state[..., 4] / self._strokes
        down = self._buttons & (share > np.where(self._down, _RELEASED, _PRESSED))
        self._latched ^= down & ~self._down
        locked = ~np.where(self._buttons, self._latched, share > 0.5) @ self._wires
        for row, index in np.argwhere(locked != self._locked).tolist():
            self._solids.lock(row, index, locked[row, index])
        self._down, self._locked = down, locked
        state[..., :4] -= self._origin
        state[..., 4] = np.where(self._buttons, self._latched, state[..., 4])

    def read(self) -> Array:
        """The objects' channels, in order."""
        return np.asarray(self._state[:, self._sensed])
