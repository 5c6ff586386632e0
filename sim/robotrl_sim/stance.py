"""Choose how a legged robot stands and how it lies down, from its legs alone."""

import itertools
import math

import numpy as np

from robotrl.errors import InputError
from robotrl.robot.body import Body
from robotrl.robot.legs import Leg, find_legs
from robotrl.robot.servo import Servo
from robotrl.robot.spec import Joint, RobotModel
from robotrl.types import GRAVITY_M_S2, Array

_CLEARANCE_RAD = 0.08  # between a chosen pose and the end of a joint's range
_EXTENSIONS = (0.8, 0.85, 0.9, 0.93, 0.96)  # standing heights to try, as shares of the leg's length
_EASY_LOAD = 0.25  # of stall torque on all feet; walking on half of them doubles it
_MOST_LOAD = 0.5


def stand_up(name: str, body: Body, servos: dict[str, Servo], notes: list[str]) -> RobotModel:
    """Make a model of a legged body, adding to `notes` what was assumed."""
    legs = find_legs(body)
    if stub := next((leg for leg in legs if leg.reach_m < 1e-3), None):
        raise _cannot_stand(stub)
    ranges = {hinge.name: hinge.range_rad for hinge in body.hinges.values()}
    # Straighter legs need less torque, so weak servos get a taller stance.
    for extension in _EXTENSIONS:
        stances = [_stance(leg, _room(leg, ranges), extension) for leg in legs]
        load, weakest = max(_load(*pair, body.mass_kg, servos) for pair in zip(legs, stances, strict=True))
        if load <= _EASY_LOAD:
            break
    if load > _MOST_LOAD:
        raise InputError(
            f"standing still takes {load:.0%} of the stall torque of {weakest}, so the servo would stall. "
            f"Name a stronger servo, or check the robot's mass ({body.mass_kg:.3g} kg)",
            "robot.servo",
        )
    home = {joint: float(np.clip(0.0, *span)) if span else 0.0 for joint, span in ranges.items()}
    for leg, stance in zip(legs, stances, strict=True):
        home |= zip(leg.names, stance.tolist(), strict=True)
        notes.append(f"{leg.place} leg, {leg.reach_m:.3f} m: {', '.join(leg.names)}")
    notes.append(f"standing takes {load:.0%} of the stall torque of {weakest}")
    if load > _EASY_LOAD:
        notes.append("the servos are weak for this robot: expect a slow gait and safety stops")
    if others := [joint for joint in ranges if not any(joint in leg.names for leg in legs)]:
        notes.append(f"not part of a leg, so held still: {', '.join(others)}")
    if endless := [joint for joint, span in ranges.items() if span is None]:
        ranges |= {joint: (home[joint] - math.pi / 2, home[joint] + math.pi / 2) for joint in endless}
        notes.append(f"{len(endless)} joints have no range: each is kept within 90° of its standing angle")
    rest = home | _lying(body, legs, stances, ranges, home, servos)
    joints = tuple(Joint(joint, servos[joint], ranges[joint], home[joint], rest[joint]) for joint in ranges)
    reach = float(np.mean([leg.reach_m for leg in legs]))
    return RobotModel(name, body, joints, tuple(leg.links[-1] for leg in legs), reach)


def _room(leg: Leg, ranges: dict[str, tuple[float, float] | None]) -> Array:
    low, high = np.array([ranges[name] or (-math.pi, math.pi) for name in leg.names]).T
    clearance = np.minimum(_CLEARANCE_RAD, (high - low) / 4)
    return np.array([low + clearance, high - clearance])


def _target(leg: Leg, extension: float) -> Array:
    """Where the foot should stand."""
    upper, lower = leg.segments
    if leg.sprawls:
        outward = (leg.foot - leg.pivots[0]) * (1, 1, 0)
        outward /= max(float(np.linalg.norm(outward)), 1e-9)
        if len(leg.links) == 3:
            return np.asarray(leg.pivots[1] + outward * upper - (0, 0, extension * lower))
        drop = max(leg.pivots[1, 2] - leg.foot[2], 0.6 * lower)
        return np.asarray(leg.pivots[1] + outward * math.sqrt(max(lower**2 - drop**2, 0)) - (0, 0, drop))
    hip = leg.pivots[int(np.argmax(abs(leg.axes[:, 1]) > 0.7))]
    return np.array([hip[0], leg.foot[1], hip[2] - extension * leg.reach_m])


def _stance(leg: Leg, room: Array, extension: float) -> Array:
    guesses = np.clip(list(itertools.product((-2.0, -0.7, 0.7, 2.0), repeat=len(leg.links))), *room)
    target = _target(leg, extension)
    poses = leg.solve(np.tile(target, (len(guesses), 1)), guesses, room, rounds=60)
    feet, jacobians = leg.locate(poses)
    miss = np.linalg.norm((feet - target)[:, :: 1 if len(leg.links) == 3 else 2], axis=1) / leg.reach_m
    # Of the poses that reach, take the nearest to zero; between mirror images, the knee that points back.
    knee_forward = jacobians[:, 2, -1] * leg.axes[-1, 1] > 0
    best = int(np.argmin(50 * miss + np.linalg.norm(poses, axis=1) + 0.3 * knee_forward))
    stride, lift = np.linalg.svd(jacobians[best, ::2], compute_uv=False) / leg.reach_m
    if miss[best] > 0.25 or min(stride, lift) < 0.02:
        raise _cannot_stand(leg)
    return np.asarray(poses[best])


def _cannot_stand(leg: Leg) -> InputError:
    return InputError(
        f"the leg {' > '.join(leg.names)} cannot stand below its hip and step forward and up. "
        "Check these joints' axes, and that their limits are in radians"
    )


def _load(leg: Leg, stance: Array, mass_kg: float, servos: dict[str, Servo]) -> tuple[float, str]:
    torques = abs(leg.locate(stance[None])[1][0, 2]) * mass_kg * GRAVITY_M_S2 / (2 * leg.pairs)
    return max((float(t) / servos[n].stall_torque_nm, n) for t, n in zip(torques, leg.names, strict=True))


def _lying(
    body: Body,
    legs: list[Leg],
    stances: list[Array],
    ranges: dict[str, tuple[float, float] | None],
    home: dict[str, float],
    servos: dict[str, Servo],
) -> dict[str, float]:
    """Draw the feet straight up until the belly is almost down, the legs fold no further, or they would stall."""
    belly = min((shape.points()[:, 2].min() for shape in body.links[0].shapes), default=0.0)
    gap = max(belly - body.points(home)[:, 2].min(), 0.0)
    pose: dict[str, float] = {}
    for leg, stance in zip(legs, stances, strict=True):
        foot = leg.locate(stance[None])[0]
        for rise in np.linspace(0, min(0.9 * gap, 0.6 * leg.reach_m), 12):
            target = foot + np.array([0, 0, rise])
            folded = leg.solve(target, stance, _room(leg, ranges))
            if np.linalg.norm((leg.locate(folded)[0] - target)[0, ::2]) > 0.05 * leg.reach_m:
                break
            if _load(leg, folded[0], body.mass_kg, servos)[0] > _MOST_LOAD:
                break
            stance = folded[0]
        pose |= zip(leg.names, stance.tolist(), strict=True)
    return pose
