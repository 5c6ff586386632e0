"""What lies between a servo and a hinge that it does not turn directly: rods, gears, a belt or a rack."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robotrl.types import Array


@dataclass(frozen=True)
class Linkage:
    """servo angle = curve(the hinge's angle) + coupling · the angle of the hinge `above`.

    The curve joins the given points by straight lines, and runs on straight past its ends. It never turns back.
    """

    hinge: str
    hinge_rad: tuple[float, ...]  # rising; in m if the hinge slides
    servo_rad: tuple[float, ...]
    above: str | None = None  # a hinge that the linkage crosses, as a knee's does if its servo is at the hip
    coupling: float = 0.0

    def to_servo(self, hinge: Array, above: Array | float = 0.0) -> Array:
        return np.asarray(np.interp(hinge, *self._curve) + self.coupling * above)

    def to_hinge(self, servo: Array, above: Array | float = 0.0) -> Array:
        hinges, servos = self._curve[:, :: 1 if self.servo_rad[-1] > self.servo_rad[0] else -1]
        return np.asarray(np.interp(servo - self.coupling * above, servos, hinges))

    def ratio(self, hinge: Array) -> Array:
        """The servo's speed over the hinge's, which is also the hinge's torque over the servo's."""
        return np.asarray(np.interp(hinge, self.hinge_rad, self._ratios))

    @cached_property
    def _curve(self) -> Array:
        points = np.array([self.hinge_rad, self.servo_rad])
        beyond = points[:, [0, -1]] + 1000 * (points[:, [0, -1]] - points[:, [1, -2]])
        return np.column_stack([beyond[:, 0], points, beyond[:, 1]])

    @cached_property
    def _ratios(self) -> Array:
        return np.asarray(np.gradient(self.servo_rad, self.hinge_rad))
