"""Turn a robot that was drawn y-up, sideways or tail first, as CAD exports often are, to face x with z up."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from robotrl.errors import InputError
from robotrl.robot.body import Body
from robotrl.robot.legs import Leg, alike, find_legs, words
from robotrl.types import Array
from robotrl_sim.solids import moved

_AHEAD = {
    **dict.fromkeys(("front", "fore", "fl", "fr", "lf", "rf", "head", "neck", "nose"), 1),
    **dict.fromkeys(
        ("rear", "back", "hind", "rl", "rr", "lr", "lh", "rh", "hl", "hr", "bl", "br", "lb", "rb", "tail"), -1
    ),
}
_LEFT = {
    **dict.fromkeys(("left", "l", "fl", "lf", "rl", "lr", "lh", "hl", "bl", "lb", "lm", "ml"), 1),
    **dict.fromkeys(("right", "r", "fr", "rf", "rr", "rh", "hr", "br", "rb", "rm", "mr"), -1),
}
_AXES = np.eye(3)
Labels = Sequence[tuple[str, Array]]  # the file's names, each with its place


def direction(name: str | None) -> Array | None:
    return None if name is None else _AXES["xyz".index(name[-1])] * (-1 if name[0] == "-" else 1)


def upright(
    body: Body, limbs: list[Leg], labels: Labels, forward: Array | None, up: Array | None, notes: list[str]
) -> Body:
    """`forward` and `up` are guessed unless given. With limbs, the result's origin is midway between the hips."""
    if not limbs:
        up = _AXES[2] if up is None else up
        return _turned(
            body, _across(_AXES[int(abs(up[0]))] if forward is None else forward, up), up, np.zeros(3)
        )
    longest = max(limbs, key=lambda limb: limb.length_m)
    legs = [limb for limb in limbs if alike(limb, longest)]
    if len(legs) == 2 and len(longest.links) <= 3:
        legs = limbs  # the front and rear pairs may differ
    hips = np.array([leg.pivots[0] for leg in legs])
    middle, why = hips.mean(axis=0), "robot.forward"
    up = _up(body, legs, hips - middle) if up is None else up
    if forward is None:
        forward, why = _nose(body, legs, _ways(legs, hips - middle, up), up, labels)
    forward = _across(forward, up)
    notes.append(f"forward is the file's {_name(forward)} (by {why}), and up is its {_name(up)}")
    return _turned(body, forward, up, middle)


def _up(body: Body, legs: list[Leg], hips: Array) -> Array:
    drop = np.mean([leg.foot - leg.pivots[0] for leg in legs], axis=0) / max(legs[0].reach_m, 1e-9)
    _, spreads, ways = np.linalg.svd(hips)
    if spreads[1] < 0.05 * spreads[0] or not spreads[0]:
        # Two legs hang from their hips, unless they are a crawler's arms.
        aside = np.cross(ways[0], drop)
        if len(legs[0].links) < 3 or np.linalg.norm(aside) < 0.1:
            return np.asarray(_AXES[2])
        up = _snapped(np.cross(ways[0], aside), 0.7 if abs(ways[0]).max() > 0.9998 else 0.9998)
        if abs(up).max() < 1 and (leg := _left_leg(body, _unit(aside), up)) and leg.sole is not None:
            up = -leg.sole @ np.array([_unit(aside), np.cross(up, _unit(aside)), up])
        return up
    # More hips lie in a level plane. A robot drawn square to the file's axes may have one pair the higher.
    up = _snapped(ways[2], 0.9 if abs(ways).max() > 0.9998 else 0.9998)
    up = up * np.sign(up[abs(up).argmax()])
    return np.asarray(-up if drop @ up > (0.5 if up[2] == 1 else 0.05) else up)


def _ways(legs: list[Leg], hips: Array, up: Array) -> list[Array]:
    """The level directions in which the legs let it face, with the file's first axis first."""
    knees = np.array([leg.axes[leg.bending[1]] for leg in legs])
    if len(legs) == 2 and np.linalg.norm(np.cross(hips[0], up)) > 1e-6:
        ways = [np.cross(hips[0], up)]
    elif abs(legs[0].axes[0] @ up) < 0.7 and abs(knees @ knees[0]).min() > 0.7 > abs(knees[0] @ up):
        # A knee under the body bends about the sideways axis.
        ways = [np.cross(np.sign(knees @ knees[0]) @ knees, up)]
    else:
        # A spider faces along a plane of symmetry, and best with no leg in that plane.
        apart = [np.cross(one - other, up) for n, one in enumerate(hips) for other in hips[:n]]
        square = [axis for axis in _AXES if abs(axis @ up) < 0.02]
        level = [*square, *(_unit(way) for way in apart if np.linalg.norm(way) > 1e-3)] or [_AXES[0]]
        size = np.linalg.norm(hips, axis=1).max() or 1.0
        flaws = []
        for way in level:
            aside = hips @ (left := np.cross(up, way))
            mirrored = (
                np.linalg.norm((hips - 2 * np.outer(aside, left))[:, None] - hips, axis=-1).min(axis=1).max()
            )
            flaws.append((bool(mirrored > 0.1 * size), int((abs(aside) < 0.05 * size).sum())))
        ways = [way for way, flaw in zip(level, flaws, strict=True) if flaw == min(flaws)]
        # Of axes that are not the file's, the longest comes first.
        if abs(ways[0]).max() < 1:
            ways.sort(key=lambda way: -round(float(np.ptp(hips @ way) / size), 3))
    ways = [_snapped(way, 0.99 if abs(up).max() == 1 and len(ways) == 1 else 0.9998) for way in ways]
    return [sign * way * np.sign(way[abs(way).argmax()]) for way in ways for sign in (1, -1)]


def _nose(body: Body, legs: list[Leg], ways: list[Array], up: Array, labels: Labels) -> tuple[Array, str]:
    hips = np.array([leg.pivots[0] for leg in legs])
    middle, near_m = hips.mean(axis=0), 0.1 * np.linalg.norm(hips - hips.mean(axis=0), axis=1).max()

    def agreement(meanings: dict[str, int], way: Array) -> float:
        said = [
            (sum(meanings.get(word, 0) for word in words(name)), (at - middle) @ way) for name, at in labels
        ]
        return float(
            np.mean([np.sign(sense * along) * (abs(along) > near_m) for sense, along in said if sense] or 0)
        )

    # A biped's head is above it, and left and right are often the onlooker's: so "front" counts most, on more legs.
    scores = [
        2 * (len(legs) > 2) * agreement(_AHEAD, way) + agreement(_LEFT, np.cross(up, way)) for way in ways
    ]
    if max(scores) >= 0.3:
        return ways[int(np.argmax(np.round(scores, 6)))], "its links' names"
    leg = _left_leg(body, ways[0], up) if len(legs) == 2 else None
    if leg and leg.sole is not None and abs(toes_m := (leg.foot - leg.pivots[-1])[0]) > 0.03 * leg.length_m:
        return ways[int(toes_m < 0)], "its toes"
    return ways[0], "a guess: see `check --show`, and robot.forward"


def _left_leg(body: Body, forward: Array, up: Array) -> Leg | None:
    with suppress(InputError):
        return find_legs(_turned(body, forward, up, np.zeros(3)))[0]
    return None


def _across(forward: Array, up: Array) -> Array:
    if abs(forward @ up) > 0.7:
        raise InputError(
            f"{_name(forward)} is up or down for this robot; give a level direction, or robot.up too",
            "robot.forward",
        )
    return _unit(forward - up * (forward @ up))


def _turned(body: Body, forward: Array, up: Array, origin: Array) -> Body:
    turn = np.array([forward, np.cross(up, forward), up]) + 0.0
    return Body(tuple(moved(link, turn, -turn @ origin) for link in body.links))


def _unit(way: Array) -> Array:
    return np.asarray(way / np.linalg.norm(way))


def _snapped(way: Array, cosine: float) -> Array:
    """The file's own axis, if it is so near."""
    way = _unit(way)
    nearest = int(abs(way).argmax())
    return np.asarray(_AXES[nearest] * np.sign(way[nearest])) if abs(way[nearest]) > cosine else way


def _name(axis: Array) -> str:
    if abs(axis).max() < 0.9998:
        return f"({', '.join(f'{part:.2f}' for part in axis)})"
    return f"{'+' if axis.sum() > 0 else '-'}{'xyz'[int(np.argmax(abs(axis)))]}"
