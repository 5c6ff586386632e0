"""A cup on one of a robot's links, with a ball on a string."""

import math
from dataclasses import dataclass

import numpy as np

from robotrl.robot.body import Body
from robotrl.types import GRAVITY_M_S2, Array, Vec3


@dataclass(frozen=True)
class BallAndCup:
    """Points are in the base frame with all joints at zero, where the cup opens upward."""

    link: int
    anchor: Vec3  # where the string is tied, under the cup
    rim: Vec3  # the middle of the cup's mouth
    cup_radius_m: float  # inside
    cup_depth_m: float
    string_m: float  # from the anchor to the ball's centre
    ball_radius_m: float
    ball_kg: float
    drag_per_s: float  # the share of its speed that the ball loses to the air
    restitution: float

    @property
    def swing_s(self) -> float:
        return math.tau * math.sqrt(self.string_m / GRAVITY_M_S2)

    def carried(self, body: Body, angles: dict[str, float] | dict[str, Array]) -> tuple[Array, Array, Array]:
        """In these poses: the anchor, the rim's middle, and the way that the cup opens."""
        turn, shift = body.frames(angles)[self.link]
        return turn @ self.anchor + shift, turn @ self.rim + shift, turn[..., 2]

    def hanging(self, body: Body, angles: dict[str, float]) -> Array:
        return np.asarray(self.carried(body, angles)[0] - (0, 0, self.string_m))
