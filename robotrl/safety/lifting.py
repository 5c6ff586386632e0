"""Notice that a walking robot has been picked up."""

import math

import numpy as np

from robotrl.robot.legs import tip
from robotrl.robot.spec import RobotModel, RobotSpec
from robotrl.robot.state import State
from robotrl.safety.gauges import tilt_rad
from robotrl.safety.limits import Limits
from robotrl.types import GRAVITY_M_S2, Array

_SMOOTH_S = 0.4  # twice over, to take in a stride
_BEARS, _HANGS = 0.4, 0.06  # shares of its weight. Hanging legs give less than nothing
_HANGS_S = 0.3
_STEPPED_S = 1.0  # while it stands, friction in the gears may bear all of it
_SLIDES_RAD_S = 0.1
_ASKEW = 0.75  # of the tilt limit
_ASKEW_S = 0.8
_NUDGE_RAD = 1e-4


class LiftDetector:
    """Either its legs, having borne its weight, no longer do; or it stays tilted as no floor would have it."""

    def __init__(self, spec: RobotSpec, limits: Limits, stance: Array) -> None:
        model, self._period_s = spec.model, spec.period_s
        self._per_nm = _weight_per_nm(model, stance) if spec.sensors >= {"load", "velocity"} else None
        self._coulomb_nm, self._gear = model.figure("coulomb_nm"), model.figure("gear_friction")
        self._full_nm = model.figure("stall_torque_nm") * (1 + self._gear) + self._coulomb_nm
        self._rotor, self._speeds = model.figure("armature_kg_m2") / spec.period_s, 0 * stance
        self._askew_rad = _ASKEW * math.radians(limits.settings.max_tilt_deg)
        self._rough = self.support = self._askew_s = self._hung_s = self._stepped_s = 0.0
        self._bore = False

    def lifted(self, state: State, stepping: bool) -> bool:
        """It is called once in every control period."""
        period_s = self._period_s
        if self._per_nm is not None:
            share = min(period_s / _SMOOTH_S, 1.0)
            self._rough += share * (float(self._output_nm(state) @ self._per_nm) - self._rough)
            self.support += share * (self._rough - self.support)
            self._bore |= self.support > _BEARS
        if "tilt" in state.layout:
            self._askew_s = (self._askew_s + period_s) * (tilt_rad(state) > self._askew_rad)
        self._hung_s = (self._hung_s + period_s) * (self._bore and self.support < _HANGS)
        self._stepped_s = (self._stepped_s + period_s) * stepping
        return (self._hung_s > _HANGS_S and self._stepped_s > _STEPPED_S) or (
            stepping and self._askew_s > _ASKEW_S
        )

    def _output_nm(self, state: State) -> Array:
        """At speed, the rotors and friction take more of the motors' torque than the weight does."""
        speeds, before = state["velocity"], self._speeds
        self._speeds, way = speeds, np.tanh(speeds / _SLIDES_RAD_S)
        geared = state["load"] * self._full_nm - self._rotor * (speeds - before) - self._coulomb_nm * way
        # Gears that nearly lock would magnify any error, so only half of their friction is taken off.
        return np.asarray(geared - self._gear / 2 * way * abs(geared))


def _weight_per_nm(model: RobotModel, stance: Array) -> Array:
    """The share of the robot's weight that each joint's torque bears, by virtual work."""
    body, count = model.body, len(stance)
    frames = body.frames(model.hinge_angles(stance + _NUDGE_RAD * np.eye(count + 1, count, -1)))
    feet = np.hstack([frames[n][0] @ tip(body.links[n]) + frames[n][1] for n in model.feet if n])
    # The joints' motion that presses every foot straight down.
    down = np.tile([0.0, 0.0, -1.0], feet.shape[1] // 3)
    rad_per_m = np.linalg.lstsq((feet[1:] - feet[0]).T / _NUDGE_RAD, down, rcond=0.01)[0]
    return np.asarray(rad_per_m / (body.mass_kg * GRAVITY_M_S2))
