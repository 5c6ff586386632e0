"""Notice that a walking robot has been picked up."""

import math

import numpy as np

from robotrl.robot.legs import tip
from robotrl.robot.spec import RobotModel, RobotSpec
from robotrl.robot.state import State
from robotrl.safety.gauges import tilt_rad
from robotrl.safety.limits import Limits
from robotrl.types import GRAVITY_M_S2, Array

_SMOOTH_S = (
    0.4  # twice over. The rotors take more torque than the weight does, but it sums to nothing in a stride
)
_BEARS, _HANGS = 0.3, 0.15  # shares of its weight. Friction in the gears takes about 0.4 of it
_STEPPED_S = 1.0  # while it stands, that friction may take all
_ASKEW = 0.75  # of the tilt limit
_ASKEW_S = 0.8
_NUDGE_RAD = 1e-4


class LiftDetector:
    """Either its legs, having borne its weight, no longer do; or it stays tilted as no floor would have it."""

    def __init__(self, spec: RobotSpec, limits: Limits, stance: Array) -> None:
        self._period_s = spec.period_s
        self._shares = _weight_shares(spec.model, stance) if "load" in spec.layout else None
        self._askew_rad = _ASKEW * math.radians(limits.settings.max_tilt_deg)
        self._rough = self.support = self._askew_s = self._stepped_s = 0.0
        self._bore = False

    def lifted(self, state: State, stepping: bool) -> bool:
        """It is called once in every control period."""
        if self._shares is not None:
            share = min(self._period_s / _SMOOTH_S, 1.0)
            self._rough += share * (float(state["load"] @ self._shares) - self._rough)
            self.support += share * (self._rough - self.support)
            self._bore |= self.support > _BEARS
        if "tilt" in state.layout:
            self._askew_s = (self._askew_s + self._period_s) * (tilt_rad(state) > self._askew_rad)
        self._stepped_s = (self._stepped_s + self._period_s) * stepping
        hangs = self._bore and self.support < _HANGS and self._stepped_s > _STEPPED_S
        return hangs or (stepping and self._askew_s > _ASKEW_S)


def _weight_shares(model: RobotModel, stance: Array) -> Array:
    """The share of the robot's weight that each joint's full load would bear, by virtual work."""
    body, count = model.body, len(stance)
    frames = body.frames(model.named(stance + _NUDGE_RAD * np.eye(count + 1, count, -1)))
    feet = np.hstack([frames[n][0] @ tip(body.links[n]) + frames[n][1] for n in model.feet if n])
    # The joints' motion that presses every foot straight down.
    down = np.tile([0.0, 0.0, -1.0], feet.shape[1] // 3)
    rad_per_m = np.linalg.lstsq((feet[1:] - feet[0]).T / _NUDGE_RAD, down, rcond=0.01)[0]
    return np.asarray(rad_per_m * model.figure("stall_torque_nm") / (body.mass_kg * GRAVITY_M_S2))
