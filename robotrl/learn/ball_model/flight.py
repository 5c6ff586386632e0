"""A point mass on a string that pulls and never pushes, under a cup that moves in a vertical plane.

A place in that plane is a complex number, forward + i·up. The first axis of an array is time.
"""

from typing import Any, NamedTuple

import numpy as np

from robotrl.robot.ball_and_cup import BallAndCup
from robotrl.robot.spec import RobotModel
from robotrl.types import GRAVITY_M_S2, Array

Places = np.ndarray[Any, np.dtype[np.complex128]]


class Cup(NamedTuple):
    anchor: Places
    rim: Places
    turn: Places  # of length one; 1 where it opens upward
    pivots: Places  # of the arm's joints, along a last axis


class Pass(NamedTuple):
    """The ball as it falls past some height, or else at its highest, seen from the cup."""

    step: np.ndarray
    miss_m: Array  # forward of the rim's middle
    toss_m: Array  # the most that it rose above that height
    velocity: Places
    apex: np.ndarray


def cup_path(model: RobotModel, toy: BallAndCup, angles: Array) -> Cup:
    """From angles along a last axis. This is `Body.frames` for a planar chain, at a tenth of the cost."""
    hinges = list(model.body.hinges.values())
    # A turn about +y takes forward toward down.
    turns = np.exp(-1j * np.cumsum(angles * [hinge.axis[1] for hinge in hinges], axis=-1))
    drawn = np.array([hinge.pivot for hinge in hinges]) @ (1, 0, 1j)
    links = np.concatenate([0 * turns[..., :1], turns[..., :-1] * np.diff(drawn)], axis=-1)
    pivots = drawn[0] + links.cumsum(axis=-1)
    anchor, rim = (
        pivots[..., -1] + turns[..., -1] * (complex(x, z) - drawn[-1]) for x, _, z in (toy.anchor, toy.rim)
    )
    return Cup(anchor, rim, turns[..., -1], pivots)


def swing(
    anchor: Places, start_m: Places, string_m: Array | float, drag_per_s: Array | float, step_s: float
) -> tuple[Places, Places]:
    """The ball's path, and its drift across the plane for each metre that it starts off that way.

    A start is how far the ball is off its rest, plus i times how far its speed alone would take it.
    """
    turned = np.sqrt(GRAVITY_M_S2 / string_m) * step_s
    ball = anchor[0] + start_m.real - 1j * np.sqrt(np.maximum(string_m**2 - start_m.real**2, 0))
    path, drift = np.ones((2, len(anchor), *ball.shape), complex)
    # Each move is the one over the step before, so it is that of half a step earlier.
    move = 0 * ball + turned * (start_m.imag + start_m.real * turned / 2)
    across = 0 * ball + turned * (1j + turned / 2)
    kept, fall, length2 = 1 - drag_per_s * step_s, -1j * GRAVITY_M_S2 * step_s**2, string_m**2
    path[0] = ball
    for step in range(1, len(anchor)):
        move = kept * move + fall
        string = ball - anchor[step - 1]
        free = ball + move - anchor[step]
        # The string pulls along itself, just hard enough for its next length to be at most its own (SHAKE).
        excess, along = np.maximum((free * free.conj()).real - length2, 0.0), (free * string.conj()).real
        pull = excess / (abs(along) + np.sqrt(abs(along * along - length2 * excess)) + 1e-12)
        move -= pull * string
        across = kept * across - pull * drift[step - 1]
        path[step] = ball = ball + move
        drift[step] = drift[step - 1] + across
    return path, drift


def passing(cup: Cup, ball: Places, height_m: float, step_s: float) -> Pass:
    """At this height of its centre above the rim."""
    seen = (ball - cup.rim) * cup.turn.conj()
    above = seen.imag - height_m
    apex = above.argmax(axis=0)
    later = np.arange(len(seen)).reshape(-1, *[1] * apex.ndim) > apex
    below = later & (above <= 0)
    below[-1] = True
    step = below.argmax(axis=0)
    before, after = at(seen, step - 1), at(seen, step)
    share = np.clip((before.imag - height_m) / np.maximum((before - after).imag, 1e-9), 0, 1)
    miss = (before + share * (after - before)).real
    return Pass(step, miss, at(above, apex), (after - before) / step_s, apex)


def at(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each path's value at its own step."""
    return np.asarray(np.take_along_axis(values, steps[None], axis=0)[0])


def clearance_m(toy: BallAndCup, cup: Cup, ball: Places) -> Array:
    """From the ball's surface to the outside of the cup, or to the line of the link that carries the hand."""
    seen = (ball - cup.rim) * cup.turn.conj()
    half = toy.cup_depth_m / 2
    to_cup = np.hypot(
        np.maximum(abs(seen.real) - toy.cup_radius_m, 0), np.maximum(abs(seen.imag + half) - half, 0)
    )
    link, from_wrist = cup.pivots[..., -2] - cup.pivots[..., -1], ball - cup.pivots[..., -1]
    to_link = abs(from_wrist - link * np.clip((from_wrist / link).real, 0, 1))
    return np.asarray(np.minimum(to_cup, to_link) - toy.ball_radius_m)
