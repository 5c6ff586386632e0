"""One smooth move from the working pose to another, with the least jerk (Flash and Hogan, 1985)."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from robotrl.policies.base import OpenLoop, require_within
from robotrl.policies.parameters import Parameter
from robotrl.robot.spec import RobotSpec
from robotrl.types import Array

_ROOM_RAD = 0.8
_CLEARANCE = 0.1  # of the arm's length, for its sag and its calibration
_SHARES = np.linspace(0, 1, 33)


class PointToPoint(OpenLoop):
    def __init__(self, spec: RobotSpec, options: Any) -> None:
        super().__init__(spec, options)
        require_within(self.parameters, "move_s", 0, math.inf)

    def declare(self) -> Iterator[Parameter]:
        yield Parameter("move_s", "s", 1.2, 0.6, 2.0)
        for joint in self.spec.model.joints:
            low, high = self.spec.commands.get(joint.name) or joint.range_rad or (-math.pi, math.pi)
            home = joint.home_rad
            low, high = max(home - _ROOM_RAD, low), min(home + _ROOM_RAD, high)
            yield Parameter(f"{joint.name}_rad", "rad", home, low, high)

    def motions(self, params: Array) -> tuple[Array, Callable[[Array], Array]]:
        home = self.spec.model.home
        moves = np.array([self._clear(goal - home) for goal in params[:, 1:]])

        def at(times: Array) -> Array:
            done = np.minimum(times[:, None, None] / params[:, :1], 1.0)
            return np.asarray(home + moves * done**3 * (10 - 15 * done + 6 * done**2))

        return np.tile(home, (len(params), 1)), at

    def _clear(self, move: Array) -> Array:
        """As much of a move as keeps a bolted-down arm off the table that its base may stand on."""
        model = self.spec.model
        if model.mount_m is None:
            return move
        frames = model.body.frames(model.hinge_angles(model.home + _SHARES[:, None] * move))
        table = min(shape.points()[:, 2].min() for shape in model.body.links[0].shapes)
        touches = np.zeros(len(_SHARES), dtype=bool)
        for link, (turn, shift) in zip(model.body.links[1:], frames[1:], strict=True):
            for shape in link.shapes:
                heights = (turn[:, 2] @ shape.points().T).min(axis=1) + shift[:, 2] - table
                if heights[0] < -1e-3:  # it hangs, so there is no table
                    return move
                # A part that is mounted low need only stay about as high.
                touches |= heights < min(_CLEARANCE * model.reach_m, heights[0] / 2)
        return np.asarray(move * (_SHARES[max(int(touches.argmax()) - 1, 0)] if touches.any() else 1.0))
