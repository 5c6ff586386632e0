"""Where the feet go, as a pure function of the command and the phase.

A foot moves back at the body's speed, and forward again in a cycloid, which has no jump in acceleration. Its swing
may overlap its stance until its path is a sine wave. That spares the rotors, whose acceleration draws
most of the current.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robotrl.robot.legs import Leg
from robotrl.types import Array, clip


class Shape(NamedTuple):
    """One way of stepping, as docs/drivable-gait.md describes it. Each figure is a column of robots."""

    step_hz: Array
    forward_hz: Array
    backward_hz: Array
    side_hz: Array
    swing_share: Array
    lift_share: Array
    lift_lead: Array
    front_lift_m: Array
    rear_lift_m: Array
    stagger: Array
    crouch_m: Array
    pitch_m: Array
    width_m: Array
    side_width_m: Array
    spread_m: Array
    shift_m: Array
    forward_shift_m: Array
    backward_shift_m: Array
    side_shift_m: Array
    side_lean_m: Array
    sway_x_m: Array
    sway_y_m: Array
    sway_lead: Array


# A body does not go quite as its feet do. Each trim adds to one speed of the feet, in proportion to one of these.
FEATURES = (
    *("still", "forward", "backward", "left", "turn"),
    *("forward2", "backward2", "left2", "turn2"),  # signed squares
    *("aside", "about"),  # the magnitudes of left and turn
    *("left_turn", "ahead_left", "ahead_turn"),
)
TRIMS = (
    ("still", "forward2", "backward2", "aside", "about", "left_turn"),
    ("still", "left2", "turn", "ahead_left", "ahead_turn"),
    ("still", "turn2", "left", "ahead_left", "ahead_turn"),
)
GAINS = ("forward_gain", "backward_gain", "sideways_gain", "turn_gain")


def features(shares: Array) -> Array:
    """(robots, FEATURES), from a command's shares of the envelope."""
    ahead, left, turn = shares.T
    forward, backward, aside, about = np.maximum(ahead, 0), np.minimum(ahead, 0), abs(left), abs(turn)
    squares = forward * forward, -backward * backward, left * aside, turn * about
    mixed = left * turn, ahead * left, ahead * turn
    return np.array([1 + 0 * ahead, forward, backward, left, turn, *squares, aside, about, *mixed]).T


class Strides:
    def __init__(self, legs: Sequence[Leg], feet: Array, centre: Array) -> None:
        """`feet` stand at home, where the centre of mass is at `centre`."""
        self.arms, self.height_m = feet - feet.mean(axis=0), float(centre[2] - feet[:, 2].mean())
        self.balance_m = (centre - feet.mean(axis=0)) * (1, 1, 0)
        # Like a dog, and not like a spider or a biped.
        self.upright = len(legs) > 2 and bool(abs(self.arms[:, 1]).mean() < self.height_m)
        self._feet = feet + self.balance_m
        self._sides = np.array([float(leg.side) for leg in legs])
        self._ranks = np.array([leg.rank - (leg.pairs - 1) / 2 for leg in legs])
        self._ends = -self._ranks / max(self._ranks.max(), 0.5)  # 1 at the front, −1 at the rear
        self._offsets = np.array([(leg.rank + (leg.side < 0)) % 2 / 2 for leg in legs])

    def rate_hz(self, shape: Shape, shares: Array) -> Array:
        return _by_way(shares, shape.step_hz, shape.forward_hz, shape.backward_hz, shape.side_hz)

    def phases(self, shape: Shape, shares: Array, phase: Array) -> Array:
        """Each leg's, from −0.5 to 0.5, with 0 in the middle of its swing.

        With no stagger, neighbours are half a cycle apart: a trot, a tripod or a biped's walk. With one, a wave runs
        along each side in the direction of travel.
        """
        way = clip(1 + 20 * shares[:, :1], -1.0, 1.0)
        return np.asarray((phase + self._offsets - way * shape.stagger * self._ranks + 0.5) % 1.0 - 0.5)

    def ways(self, speeds: Array) -> Array:
        """(robots, legs, 2): where each foot swings to."""
        return np.asarray(speeds[:, None, :2] + speeds[:, None, 2:] * self.arms[:, 1::-1] * (-1, 1))

    def feet(
        self, shape: Shape, shares: Array, speeds: Array, phases: Array, stepping: Array
    ) -> tuple[Array, Array, Array]:
        """The feet's places and tilts, and how far each is lifted, from 0 to 1.

        `speeds` are the body's as the feet would have it. `stepping` goes from 0, standing, to 1.
        """
        left = shares[:, 1:2]
        swung = clip(phases / shape.swing_share, -0.5, 0.5)
        along = (swung + np.sin(math.tau * swung) / math.tau - phases) / self.rate_hz(shape, shares)
        lifted = stepping * _pulse(phases + shape.lift_lead, shape.lift_share)
        # The body leans away from the legs that are about to lift.
        unloading = stepping * _pulse(phases + shape.sway_lead, 1.0 - abs(shape.stagger))
        sway_x = shape.sway_x_m * (unloading * self._ends).sum(axis=1, keepdims=True)
        sway_y = shape.sway_y_m * (unloading * self._sides).sum(axis=1, keepdims=True)
        shift = _by_way(
            shares, shape.shift_m, shape.forward_shift_m, shape.backward_shift_m, shape.side_shift_m
        )
        width = shape.width_m + abs(left) * (shape.side_width_m - shape.width_m)
        x = self._ends * shape.spread_m + (sway_x - shift)
        y = self._sides * width + (sway_y - shape.side_lean_m * left)
        lift = (
            shape.front_lift_m + shape.rear_lift_m + self._ends * (shape.front_lift_m - shape.rear_lift_m)
        ) / 2
        spin = speeds[:, 2:] * along
        feet, tilts = np.zeros((2, *phases.shape, 3))
        feet[..., 0] = x + speeds[:, :1] * along - spin * (self.arms[:, 1] + y)
        feet[..., 1] = y + speeds[:, 1:2] * along + spin * (self.arms[:, 0] + x)
        feet[..., 2] = shape.crouch_m + self._ends * shape.pitch_m + lift * lifted
        tilts[..., 1], tilts[..., 2] = shape.pitch_m / self.height_m, spin
        return feet + self._feet, tilts, lifted


def _by_way(shares: Array, usual: Array, forward: Array, backward: Array, side: Array) -> Array:
    """Each way's own figure at its top speed, and the usual one when it turns or hardly moves."""
    ahead = shares[:, :1]
    return np.asarray(
        usual
        + abs(ahead) * (np.where(ahead > 0, forward, backward) - usual)
        + abs(shares[:, 1:2]) * (side - usual)
    )


def _pulse(phases: Array, width: Array) -> Array:
    return 0.5 + 0.5 * np.cos(math.tau * clip(((phases + 0.5) % 1.0 - 0.5) / width, -0.5, 0.5))
