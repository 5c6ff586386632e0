"""Find a robot's legs in its kinematic tree, and solve for their joint angles."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robotrl.errors import InputError
from robotrl.robot.body import Body, Link
from robotrl.types import Array, clip


@dataclass(frozen=True)
class Leg:
    """A chain of two or three hinges, from the hip down, as it lies with all joints at zero."""

    links: tuple[int, ...]
    names: tuple[str, ...]
    pivots: Array
    axes: Array
    foot: Array
    # `find_legs` sets these.
    side: int = 0  # 1 on the left, and −1 on the right
    rank: int = 0  # of its pair, from 0 at the front
    pairs: int = 1

    @property
    def end(self) -> str:
        """The half of the body that it is in. A middle pair counts as rear."""
        return "front" if self.rank < self.pairs // 2 else "rear"

    @property
    def place(self) -> str:
        along = {self.pairs - 1: "rear ", 0: "front "}.get(self.rank, "middle ") if self.pairs > 1 else ""
        return along + ("left" if self.side > 0 else "right")

    @property
    def sprawls(self) -> bool:
        """Whether it swings about an upright axis like a spider's, not under the body like a dog's."""
        return bool(abs(self.axes[0, 2]) > 0.7)

    @property
    def segments(self) -> Array:
        """The lengths of the two outermost segments, across the last hinge's axis."""
        spans = np.array([self.pivots[-1] - self.pivots[-2], self.foot - self.pivots[-1]])
        return np.asarray(np.linalg.norm(np.cross(spans, self.axes[-1]), axis=1))

    @cached_property
    def reach_m(self) -> float:
        return float(self.segments.sum())

    def locate(self, angles: Array) -> tuple[Array, Array]:
        """For poses (n, joints): the foot's positions (n, 3) and their Jacobians (n, 3, joints)."""
        foot, slopes = self._located(angles.T)
        return foot.T, slopes.transpose(2, 0, 1)

    def solve(self, targets: Array, guess: Array, ranges: Array, rounds: int = 12) -> Array:
        """Joint angles that bring the foot nearest to each target (n, 3), by damped least squares.

        Two joints cannot meet three coordinates, so such a leg ignores the sideways one.
        """
        count, used = len(self.links), slice(None, None, 1 if len(self.links) > 2 else 2)
        # Poses run along the last axis: thousands of 3×3 matrices are quicker by their elements than by LAPACK.
        goals, angles = targets.T[used].copy(), np.broadcast_to(guess, (len(targets), count)).T.copy()
        for _ in range(rounds):
            foot, slopes = self._located(angles)
            miss, slopes = goals - foot[used], slopes[used]
            normal, step = (
                (slopes[:, :, None] * slopes[:, None]).sum(axis=0),
                (slopes * miss[:, None]).sum(axis=0),
            )
            # Damping that grows with the miss keeps a far target from snapping the knee straight.
            normal[range(count), range(count)] += (miss * miss).sum(axis=0) + (0.02 * self.reach_m) ** 2
            for joint in range(count):
                shares = normal[:, joint] / normal[joint, joint]
                shares[joint] -= 1 / normal[joint, joint]
                normal, step = normal - shares[:, None] * normal[joint], step - shares * step[joint]
            angles = clip(angles + step, ranges[0, :, None], ranges[1, :, None])
        return angles.T

    def _located(self, angles: Array) -> tuple[Array, Array]:
        """For poses (joints, n): positions (3, n) and Jacobians (3, joints, n)."""
        sines, falls = np.sin(angles), 1 - np.cos(angles)
        # The foot, then its slope by each joint, are turned together from the last joint up to the hip.
        found = np.zeros((3, 1 + len(self.links), angles.shape[1]))
        found[:, -1] = self.foot[:, None]
        for joint in reversed(range(len(self.links))):
            axis, pivot, turned = self.axes[joint], self.pivots[joint, :, None], found[:, joint + 1 :]
            found[:, -1] -= pivot
            across = _cross(axis, turned)
            turned += sines[joint] * across + falls[joint] * _cross(axis, across)
            found[:, joint] = _cross(axis, found[:, -1])
            found[:, -1] += pivot
        return found[:, -1], found[:, :-1]


def _cross(axis: Array, vectors: Array) -> Array:
    """The vectors' parts run along their first dimension. Most axes have parts of zero, which cost nothing."""
    product = np.zeros_like(vectors)
    for index, part in enumerate(axis.tolist()):
        if part:
            product[index - 1] += part * vectors[index - 2]
            product[index - 2] -= part * vectors[index - 1]
    return product


def find_legs(body: Body) -> list[Leg]:
    """The legs of a body that faces x with z up: pair by pair from the front, the left one first."""
    legs = alike_limbs(body)
    middle, pairs = np.mean([leg.pivots[0, 1] for leg in legs]), len(legs) // 2
    legs.sort(key=lambda leg: -leg.pivots[0, 0])
    sides = [-1 if leg.pivots[0, 1] < middle else 1 for leg in legs]
    along = np.array([leg.pivots[0, 0] for leg in legs])
    if sides[::2] != [-side for side in sides[1::2]] or (along[1:-1:2] <= along[2::2]).any():
        names = ", ".join(leg.names[0] for leg in legs)
        raise InputError(
            f"the hips ({names}) are not in left and right pairs, one behind another; check these joints' origins"
        )
    placed = [replace(leg, side=sides[n], rank=n // 2, pairs=pairs) for n, leg in enumerate(legs)]
    return sorted(placed, key=lambda leg: (leg.rank, -leg.side))


def alike_limbs(body: Body) -> list[Leg]:
    """An even number of limbs. One that is left over is the least like the rest: a neck or a tail."""
    chains = limb_chains(body)
    limbs = [_leg(body, chain) for chain in chains if len(chain) in (2, 3)]
    if len(limbs) < 2:
        found = "; ".join(" > ".join(body.hinges[link].name for link in chain) for chain in chains)
        raise InputError(
            f"legs come in pairs, with two or three turning joints each, and this robot has "
            f"{len(limbs)} such limbs (its chains of joints: {found or 'none'}). "
            "Make every other joint `fixed`"
        )
    typical = np.median([leg.reach_m for leg in limbs])
    middle = np.median([leg.pivots[0] for leg in limbs], axis=0)

    def oddness(leg: Leg) -> tuple[float, float]:
        return round(abs(leg.reach_m - typical), 3), -float(np.prod(np.sort(abs(leg.pivots[0] - middle))[1:]))

    return sorted(limbs, key=oddness)[: len(limbs) // 2 * 2]


def limb_chains(body: Body) -> list[list[int]]:
    """For each end of the tree, the links between it and the nearest fork."""
    parents = {link: hinge.parent for link, hinge in body.hinges.items()}
    children = list(parents.values())
    chains = [[link] for link in parents if link not in children]
    for chain in chains:
        while (parent := parents[chain[0]]) != 0 and children.count(parent) == 1:
            chain.insert(0, parent)
    return chains


def tip(link: Link) -> Array:
    """The far end of a link. For a ball foot that is the ball's centre, which keeps its height as it rolls."""
    assert link.hinge is not None
    pivot = np.array(link.hinge.pivot)
    if not link.shapes:
        return np.asarray(2 * np.array(link.com) - pivot)
    outer = max(link.shapes, key=lambda shape: np.linalg.norm(shape.points() - pivot, axis=1).max())
    if outer.kind == "sphere":
        return np.array(outer.centre)
    distance = np.linalg.norm(outer.points() - pivot, axis=1)
    return np.asarray(outer.points()[distance > 0.95 * distance.max()].mean(axis=0))


def _leg(body: Body, chain: list[int]) -> Leg:
    hinges = [body.hinges[link] for link in chain]
    return Leg(
        links=tuple(chain),
        names=tuple(hinge.name for hinge in hinges),
        pivots=np.array([hinge.pivot for hinge in hinges]),
        axes=np.array([hinge.axis for hinge in hinges]),
        foot=tip(body.links[chain[-1]]),
    )
