"""A robot's rigid links, free of any engine or file.

Every position, axis and inertia is in the base frame (x forward, y left, z up) with all joints at zero.
Link 0 is the base, and a parent comes before its children.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from robotrl.types import Array, Mat3, Vec3

IDENTITY: Mat3 = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


def directions(count: int) -> Array:
    """Unit vectors spread evenly over a sphere."""
    z = np.linspace(-1.0, 1.0, count)
    turn = np.arange(count) * math.pi * (3 - math.sqrt(5))
    ring = np.sqrt(1 - z**2)
    return np.column_stack([ring * np.cos(turn), ring * np.sin(turn), z])


def cross_matrix(vector: Vec3 | Array) -> Array:
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]], dtype=float)


def rotation(axis: Vec3 | Array, angle: float | Array) -> Array:
    """Matrices that turn about a unit axis, one for each angle."""
    cross = cross_matrix(axis)
    angles = np.asarray(angle)[..., None, None]
    return np.asarray(np.eye(3) + np.sin(angles) * cross + (1 - np.cos(angles)) * (cross @ cross))


def from_rpy(roll: float | Array, pitch: float | Array, yaw: float | Array) -> Array:
    return rotation((0, 0, 1), yaw) @ rotation((0, 1, 0), pitch) @ rotation((1, 0, 0), roll)


@dataclass(frozen=True)
class Shape:
    """A convex solid. `size` is its full extent on its own axes; a cylinder or capsule lies along its z."""

    kind: Literal["box", "sphere", "cylinder", "capsule", "hull"]
    size: Vec3
    centre: Vec3
    turn: Mat3 = IDENTITY
    vertices: tuple[Vec3, ...] = ()

    def points(self) -> Array:
        """Points on the surface whose convex hull is close to the solid."""
        half = np.array(self.size) / 2
        if self.kind == "box":
            local = half * list(itertools.product((-1, 1), repeat=3))
        elif self.kind == "sphere":
            local = half * directions(40)
        elif self.kind == "capsule":
            local = half[0] * directions(60)
            local[:, 2] += np.sign(local[:, 2]) * (half[2] - half[0])
        elif self.kind == "cylinder":
            ring = np.linspace(0, math.tau, 16, endpoint=False)
            local = half * [(math.cos(a), math.sin(a), z) for a in ring for z in (-1, 1)]
        else:
            local = np.array(self.vertices)
        return np.asarray(local @ np.array(self.turn).T + self.centre)


@dataclass(frozen=True)
class Mimic:
    """A hinge's angle is `ratio` times its leader's, plus `offset`. The leader mimics none."""

    leader: str
    ratio: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Hinge:
    name: str
    parent: int
    pivot: Vec3
    axis: Vec3
    range_rad: tuple[float, float] | None  # None: it turns without end
    friction_nm: float = 0.0  # more than nothing in a hinge that swings free, and only there
    slides: bool = False  # along its axis. Then read m for rad, and N for N·m
    mimic: Mimic | None = None


@dataclass(frozen=True)
class Link:
    name: str
    hinge: Hinge | None
    mass_kg: float
    com: Vec3
    inertia: Mat3  # kg·m², about the centre of mass
    shapes: tuple[Shape, ...]
    friction: float = 0.8


@dataclass(frozen=True)
class Body:
    links: tuple[Link, ...]

    @property
    def mass_kg(self) -> float:
        return sum(link.mass_kg for link in self.links)

    @property
    def hinges(self) -> dict[int, Hinge]:
        """Each link's hinge, by the link's index."""
        return {index: link.hinge for index, link in enumerate(self.links) if link.hinge}

    def index(self, hinge: str) -> int:
        """Of the link that a hinge moves."""
        return next(index for index, own in self.hinges.items() if own.name == hinge)

    def carried(self, index: int) -> list[int]:
        """A link, and all that hang from it."""
        carried = [index]
        for other, hinge in self.hinges.items():
            if hinge.parent in carried:
                carried.append(other)
        return carried

    def frames(self, angles: dict[str, float] | dict[str, Array]) -> list[tuple[Array, Array]]:
        """For each link (R, t), so that its point p is at R·p + t. Leaders not named stay at zero."""
        frames = [(np.eye(3), np.zeros(3))]
        for hinge in self.hinges.values():
            turn, shift = frames[hinge.parent]
            angle = angles.get(hinge.name, 0.0)
            if mimic := hinge.mimic:
                angle = mimic.ratio * angles.get(mimic.leader, 0.0) + mimic.offset
            if hinge.slides:
                frames.append((turn, shift + np.asarray(angle)[..., None] * (turn @ hinge.axis)))
            else:
                own = turn @ rotation(hinge.axis, angle)
                frames.append((own, shift + (turn - own) @ hinge.pivot))
        return frames

    def carried_inertia(self, name: str) -> float:
        """The inertia of all that a hinge moves, about its axis, with every joint at zero."""
        carried, total = self.carried(self.index(name)), 0.0
        hinge = self.hinges[carried[0]]
        for link in (self.links[index] for index in carried):
            arm = np.cross(hinge.axis, np.subtract(link.com, hinge.pivot))
            turning = link.mass_kg * arm @ arm + np.array(hinge.axis) @ link.inertia @ hinge.axis
            total += link.mass_kg if hinge.slides else float(turning)
        return total

    def mass_matrix(self, angles: dict[str, float], axis_inertia: dict[str, float]) -> Array:
        """For the free base's velocity and spin, then each hinge. `axis_inertia` adds to a link about its hinge."""
        frames, size = self.frames(angles), 5 + len(self.links)
        # Each link's velocity at the origin, and its spin, for each coordinate's speed.
        twists, matrix = [np.eye(6, size)], np.zeros((size, size))
        for index, (link, (turn, shift)) in enumerate(zip(self.links, frames, strict=True)):
            inertia = turn @ link.inertia @ turn.T
            if hinge := link.hinge:
                axis, pivot = turn @ hinge.axis, turn @ hinge.pivot + shift
                twists.append(twists[hinge.parent].copy())
                twists[-1][:, 5 + index] = (
                    (*axis, 0, 0, 0) if hinge.slides else (*np.cross(pivot, axis), *axis)
                )
                inertia += axis_inertia.get(hinge.name, 0.0) * np.outer(axis, axis)
            spin = twists[index][3:]
            speed = twists[index][:3] - cross_matrix(turn @ link.com + shift) @ spin
            matrix += link.mass_kg * speed.T @ speed + spin.T @ inertia @ spin
        return matrix

    def com(self, angles: dict[str, float]) -> Array:
        posed = zip(self.links, self.frames(angles), strict=True)
        return np.asarray(
            sum(link.mass_kg * (turn @ link.com + shift) for link, (turn, shift) in posed) / self.mass_kg
        )

    def points(self, angles: dict[str, float]) -> Array:
        """The outline of the whole robot in one pose."""
        posed = zip(self.links, self.frames(angles), strict=True)
        return np.vstack([s.points() @ turn.T + shift for link, (turn, shift) in posed for s in link.shapes])
