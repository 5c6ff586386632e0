"""Find a robot's legs in its kinematic tree, and solve for their joint angles."""

import itertools
import math
import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robotrl.errors import InputError
from robotrl.robot.body import Body, Link, Mimic, rotation
from robotrl.types import Array, clip

_MOST_JOINTS = 6
_ALIKE = 0.2  # twin limbs' lengths differ by less than this share
_HELD = {"head", "neck", "tail", "antenna", "ear"}


@dataclass(frozen=True)
class Leg:
    """A chain of two to six hinges, from the hip down, as it lies with all joints at zero."""

    links: tuple[int, ...]
    names: tuple[str, ...]
    pivots: Array
    axes: Array
    foot: Array  # the middle of a ball or of a sole
    slides: tuple[bool, ...]
    # With mimic joints, the leg's angles are ties @ (its free angles, 1).
    ties: Array | None = None
    # `find_legs` sets these.
    side: int = 0  # 1 on the left, −1 on the right, and 0 on the midline
    rank: int = 0  # of its pair, from 0 at the front
    pairs: int = 1
    sole: Array | None = None  # the way that a flat foot's underside faces

    @property
    def end(self) -> str:
        """The half of the body that it is in. A middle pair counts as rear."""
        return "front" if self.rank < self.pairs // 2 else "rear"

    @property
    def place(self) -> str:
        along = {self.pairs - 1: "rear ", 0: "front "}.get(self.rank, "middle ") if self.pairs > 1 else ""
        return along + ("right", "centre", "left")[self.side + 1]

    @property
    def sprawls(self) -> bool:
        """Whether it swings about an upright axis like a spider's, not under the body like a dog's."""
        outward = math.dist(self.foot[:2], self.pivots[0, :2]) > 0.2 * self.length_m
        return bool(abs(self.axes[0, 2]) > 0.7 and self.sole is None and (len(self.links) <= 3 or outward))

    @cached_property
    def length_m(self) -> float:
        """From pivot to pivot, and on to the foot."""
        return float(np.linalg.norm(np.diff([*self.pivots, self.foot], axis=0), axis=1).sum())

    @cached_property
    def bending(self) -> list[int]:
        """The joints that fold the leg, about parallel axes. The second is the knee."""
        count = len(self.links)
        parallel = abs(self.axes @ self.axes.T) > 0.9
        knee = max(range(count), key=lambda joint: (parallel[joint].sum(), -abs(joint - count / 2)))
        if (count <= 3 and self.sole is None) or parallel[knee].sum() < 2:
            return [count - 2, count - 1]
        return np.flatnonzero(parallel[knee]).tolist()

    @property
    def segments(self) -> Array:
        """The length below each bending joint, across the knee's axis."""
        spans, knee = np.diff([*self.pivots[self.bending], self.foot], axis=0), self.bending[1]
        return np.asarray(
            np.linalg.norm(spans if self.slides[knee] else np.cross(spans, self.axes[knee]), axis=1)
        )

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
        count, used = len(self.links), slice(None, None, 1 if self.freedoms > 2 else 2)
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
            angles = self.tied(clip(angles + step, ranges[0, :, None], ranges[1, :, None]).T).T
        return angles.T

    def solve_flat(self, targets: Array, guess: Array, ranges: Array, rounds: int = 12) -> Array:
        """Like `solve`, but before all else the sole lies level, and the foot points as it does at zero."""
        assert self.sole is not None
        lean = np.cross(self.sole, (0, 0, -1))
        level = rotation(lean / (np.linalg.norm(lean) or 1), math.acos(min(-self.sole[2], 1)))
        angles, lever_m = (
            self.tied(np.tile(guess, (len(targets) // len(np.atleast_2d(guess)), 1))),
            3 * self.reach_m,
        )
        for _ in range(rounds):
            (foot, slopes), (turn, spins) = self.locate(angles), self.orient(angles)
            twist = np.cross(turn, level, axis=-2).sum(axis=-1) / 2
            miss = np.hstack([targets - foot, lever_m * twist])[..., None]
            slopes = np.concatenate([slopes, lever_m * spins], axis=1)
            damping = 0.1 * (miss * miss).sum(axis=1, keepdims=True) + (0.01 * self.reach_m) ** 2
            normal = slopes.mT @ slopes + damping * np.eye(len(self.links))
            angles = self.tied(clip(angles + np.linalg.solve(normal, slopes.mT @ miss)[..., 0], *ranges))
        return angles

    def orient(self, angles: Array) -> tuple[Array, Array]:
        """For poses (n, joints): how the foot is turned (n, 3, 3), and its spin for each joint (n, 3, joints)."""
        turn, spins = np.tile(np.eye(3), (len(angles), 1, 1)), []
        for axis, slides, angle in zip(self.axes, self.slides, self.tied(angles).T, strict=True):
            spins.append(turn @ axis * (not slides))
            turn = turn if slides else turn @ rotation(axis, angle)
        return turn, self._by_leaders(np.stack(spins, axis=-1))

    @property
    def freedoms(self) -> int:
        """How many of its joints mimic no other."""
        return len(self.links) if self.ties is None else int(np.count_nonzero(self.ties.diagonal()))

    def tied(self, angles: Array) -> Array:
        """Poses (…, joints) with each mimic joint where its leader puts it."""
        return angles if self.ties is None else np.asarray(angles @ self.ties[:, :-1].T + self.ties[:, -1])

    def _by_leaders(self, slopes: Array) -> Array:
        return slopes if self.ties is None else np.asarray(slopes @ self.ties[:, :-1])

    def _located(self, angles: Array) -> tuple[Array, Array]:
        """For poses (joints, n): positions (3, n) and Jacobians (3, joints, n)."""
        angles = self.tied(angles.T).T
        sines, falls = np.sin(angles), 1 - np.cos(angles)
        # The foot, then its slope by each joint, are turned together from the last joint up to the hip.
        found = np.zeros((3, 1 + len(self.links), angles.shape[1]))
        found[:, -1] = self.foot[:, None]
        for joint in reversed(range(len(self.links))):
            axis, pivot, turned = self.axes[joint], self.pivots[joint, :, None], found[:, joint + 1 :]
            if self.slides[joint]:
                found[:, -1] += np.outer(axis, angles[joint])
                found[:, joint] = axis[:, None]
                continue
            found[:, -1] -= pivot
            across = _cross(axis, turned)
            turned += sines[joint] * across + falls[joint] * _cross(axis, across)
            found[:, joint] = _cross(axis, found[:, -1])
            found[:, -1] += pivot
        return found[:, -1], self._by_leaders(found[:, :-1].mT).mT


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
    limbs = alike_limbs(body)
    # Arms and feelers have twins too, but stop well short of the floor.
    lows = [limb.pivots[0, 2] - limb.length_m for limb in limbs]
    short_m = 0.35 * max(limb.length_m for limb in limbs)
    limbs = [limb for limb, low in zip(limbs, lows, strict=True) if low <= min(lows) + short_m]
    across = np.array([limb.pivots[0, 1] + 0.1 * limb.foot[1] for limb in limbs])
    across -= (across.min() + across.max()) / 2
    sides = np.sign(across) * (abs(across) > 0.05 * across.max())
    sided = sorted(
        (replace(limb, side=int(side)) for limb, side in zip(limbs, sides, strict=True)),
        key=lambda leg: -leg.pivots[0, 0],
    )
    left, right, centre = ([leg for leg in sided if leg.side == side] for side in (1, -1, 0))
    # On the midline only a spider's leg is one: anything else there is a neck or a tail.
    ranks = [*zip(left, right, strict=False), *((leg,) for leg in centre if leg.sprawls)]
    ranks.sort(key=lambda rank: -rank[0].pivots[0, 0])
    along = [[leg.pivots[0, 0] for leg in rank] for rank in ranks]
    if not 0 < len(left) == len(right) or any(min(a) <= max(b) for a, b in itertools.pairwise(along)):
        names = ", ".join(leg.names[0] for leg in sided)
        raise InputError(
            f"the hips ({names}) are not in left and right pairs, one behind another; check these joints' origins"
        )
    legs = [replace(leg, rank=n, pairs=len(ranks)) for n, rank in enumerate(ranks) for leg in rank]
    return [_with_sole(body, leg) if len(legs) == 2 or len(leg.links) > 4 else leg for leg in legs]


def alike_limbs(body: Body) -> list[Leg]:
    """The limbs that have a twin, however the body lies. One that is left over is a neck or a tail."""
    chains = limb_chains(body)
    limbs = [
        limb
        for chain in chains
        if 2 <= len(chain) <= _MOST_JOINTS and (limb := _leg(body, chain)) is not None
    ]
    twins = [limb for limb in limbs if any(other is not limb and alike(limb, other) for other in limbs)]
    if not twins:
        found = "; ".join(" > ".join(body.hinges[link].name for link in chain) for chain in chains)
        raise InputError(
            f"legs come in pairs, with two to six driven joints each, and this robot has no such pair "
            f"(its chains of joints: {found or 'none'})"
        )
    hips = np.array([limb.pivots[0] for limb in twins])
    radii = np.linalg.norm(hips - hips.mean(axis=0), axis=1)
    if len(twins) % 2 and np.ptp(radii) > 0.02 * radii.max():
        # Mirror images are equally long, and equally far from any point of the midline.
        marks = np.column_stack([radii, [limb.length_m for limb in twins]])
        del twins[int(np.sort(abs(marks[:, None] - marks).sum(axis=-1))[:, 1].argmax())]
    return twins


def alike(one: Leg, other: Leg) -> bool:
    return len(one.links) == len(other.links) and math.isclose(one.length_m, other.length_m, rel_tol=_ALIKE)


def limb_chains(body: Body) -> list[list[int]]:
    """For each end of the tree, the links between it and the nearest fork. A rod that only mimics makes no fork."""
    hinges = body.hinges
    parents = {link: hinge.parent for link, hinge in hinges.items()}
    for link, hinge in hinges.items():
        if hinge.mimic and link in parents and all(hinges[each].mimic for each in body.carried(link)):
            siblings = [other for other, parent in parents.items() if parent == hinge.parent]
            if link != max(siblings, key=lambda other: body.carried_inertia(hinges[other].name)):
                parents = {each: up for each, up in parents.items() if each not in body.carried(link)}
    children = list(parents.values())
    chains = [[link] for link in parents if link not in children]
    for chain in chains:
        while (parent := parents[chain[0]]) != 0 and children.count(parent) == 1:
            chain.insert(0, parent)
    return chains


def words(name: str) -> set[str]:
    """Those of a name such as `FrontLeft_hip2`, in lower case."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def tip(link: Link) -> Array:
    """The far end of a link. For a ball foot that is the ball's centre, which keeps its height as it rolls."""
    assert link.hinge is not None
    pivot = np.array(link.hinge.pivot)
    if not link.shapes:
        return np.asarray(2 * np.array(link.com) - pivot)
    outer = max(link.shapes, key=lambda shape: np.linalg.norm(shape.points() - pivot, axis=1).max())
    if outer.kind == "sphere":
        return np.array(outer.centre)
    if outer.kind == "capsule":
        half = np.array(outer.turn)[:, 2] * (outer.size[2] - outer.size[0]) / 2
        return np.asarray(outer.centre + half * np.sign(half @ (outer.centre - pivot)))
    distance = np.linalg.norm(outer.points() - pivot, axis=1)
    return np.asarray(outer.points()[distance > 0.95 * distance.max()].mean(axis=0))


def _leg(body: Body, chain: list[int]) -> Leg | None:
    """None for a chain that its servos cannot place, or that is called a head or a tail."""
    hinges = [body.hinges[link] for link in chain]
    names = [hinge.name for hinge in hinges]
    mimics = [hinge.mimic or Mimic(hinge.name) for hinge in hinges]
    if any(hinge.friction_nm for hinge in hinges) or any(mimic.leader not in names for mimic in mimics):
        return None
    if sum(not hinge.mimic for hinge in hinges) < 2 or all(words(name) & _HELD for name in names):
        return None
    ties = [[*(mimic.ratio * (name == mimic.leader) for name in names), mimic.offset] for mimic in mimics]
    return Leg(
        links=tuple(chain),
        names=tuple(names),
        pivots=np.array([hinge.pivot for hinge in hinges]),
        axes=np.array([hinge.axis for hinge in hinges]),
        foot=tip(body.links[chain[-1]]),
        slides=tuple(hinge.slides for hinge in hinges),
        ties=np.array(ties) if any(hinge.mimic for hinge in hinges) else None,
    )


def _with_sole(body: Body, leg: Leg) -> Leg:
    """A sole is the foot's largest flat face that looks down, if that is large enough to stand on."""
    from scipy.spatial import ConvexHull  # slow to import

    if not (shapes := body.links[leg.links[-1]].shapes):
        return leg
    hull = ConvexHull(np.vstack([shape.points() for shape in shapes]), qhull_options="QJ")
    corners, normals = hull.points[hull.simplices], hull.equations[:, :3]
    areas = np.linalg.norm(np.cross(*np.diff(corners, axis=1).swapaxes(0, 1)), axis=1) / 2
    faces = (normals[normals[:, 2] < -0.7] @ normals.T > math.cos(0.05)) * areas
    if not len(faces) or (face := faces[faces.sum(axis=1).argmax()]).sum() < (0.07 * leg.length_m) ** 2:
        return leg
    if np.ptp(corners[face > 0], axis=(0, 1)).max() < 0.15 * leg.length_m:
        return leg
    normal = face @ normals / np.linalg.norm(face @ normals)
    sole = np.array([0.0, 0.0, -1.0]) if normal[2] < -math.cos(0.02) else normal
    return replace(leg, foot=face @ corners.mean(axis=1) / face.sum(), sole=sole)
