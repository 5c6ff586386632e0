"""The drivable gait's first guess and ranges, which follow from the body and its servos.

The shares are what long searches on the shipped robots came to. A slow, low, wide trot with long strides draws least.
"""

import math

import numpy as np

from robotrl.policies.drivable.driver import Reflexes
from robotrl.policies.drivable.kinematics import Kinematics
from robotrl.policies.drivable.stride import TRIMS, Shape, Strides
from robotrl.robot.spec import RobotModel
from robotrl.types import GRAVITY_M_S2

Range = tuple[float, float, float]  # the start, the lowest and the highest
AXES = ("vx", "vy", "yaw")
CAUTION = 0.6  # an untrained gait is asked for this share of the speeds that its body suggests
_TRAVEL = 0.28  # how far a foot goes each way, as a share of the body's advance in a cycle


def ranges(model: RobotModel, kinematics: Kinematics, strides: Strides, slowness: float) -> dict[str, Range]:
    reach, biped = model.reach_m, len(strides.arms) == 2
    free_rad_s = float(kinematics.angles(model.figure("free_speed_rad_s")[None]).max(axis=2).min())
    speed = min(0.22 * reach * free_rad_s, 0.22 * math.sqrt(GRAVITY_M_S2 * reach)) / slowness
    hz = _TRAVEL * speed / _room_m(model, kinematics, strides) * math.sqrt(slowness)
    radius = float(np.hypot(*strides.arms.T[:2]).mean()) + 0.15 * reach
    # Legs that lie out like a spider's are wide enough already.
    narrow = abs(strides.arms[:, 1]).mean() < -kinematics.feet[:, 2].mean() and kinematics.freedom(1) > 0.9

    def length(*shares: float) -> Range:
        return _scaled(reach, *shares)

    envelope = {
        "forward_m_s": _scaled(speed, CAUTION, 0.1, 2.0),
        "backward_m_s": _scaled(speed, 0.65 * CAUTION, 0.06, 1.3),
        "sideways_m_s": _scaled(speed, 0.58 * CAUTION, 0.05, 1.1),
        "turn_rad_s": _scaled(speed / radius, 0.62 * CAUTION, 0.06, 1.2),
    }
    trot = {
        "step_hz": _scaled(hz, 1.38, 0.6, 2.6),
        "forward_hz": _scaled(hz, 1.1, 0.6, 2.2),
        "swing_share": (0.66, 0.3, 1.0),
        "lift_share": (0.8, 0.3, 1.0),
        "lift_lead": (-0.035, -0.15, 0.15),
        "front_lift_m": length(0.2, 0.08, 0.5),
        "rear_lift_m": length(0.065, 0.03, 0.25),
        "stagger": (0.035, -0.15, 0.3),
        "crouch_m": length(0.09 * narrow, -0.15, 0.3),
        "pitch_m": length(0.0, -0.1, 0.1),
        "width_m": length(0.31 * narrow, -0.15 + 0.1 * narrow, 0.45),
        "side_width_m": length(-0.08 * narrow, -0.25, 0.15),
        "spread_m": length(0.08, -0.2, 0.25),
        "shift_m": length(0.01 * narrow, -0.2, 0.2),
        "forward_lean_m": length(0.09 * narrow, -0.15, 0.2),
        "backward_lean_m": length(-0.01 * narrow, -0.15, 0.2),
        "side_lean_m": length(0.0, -0.15, 0.15),
        "sway_x_m": length(0.0, -0.1, 0.25),
        "sway_y_m": length(0.0, -0.1, 0.25),
        "sway_lead": (0.05, -0.2, 0.25),
    }
    crawl = trot | {
        "step_hz": _scaled(hz, 1.1, 0.5, 2.0),
        "forward_hz": _scaled(hz, 0.85, 0.5, 2.0),
        "swing_share": (0.39, 0.2, 0.7),
        "lift_share": (0.47, 0.2, 0.7),
        "lift_lead": (-0.02, -0.15, 0.15),
        "front_lift_m": length(0.14, 0.08, 0.3),
        "rear_lift_m": length(0.14, 0.08, 0.3),
        "stagger": (0.21 if len(strides.arms) == 4 else 0.15, 0.0, 0.35),
        "width_m": length(0.24 * narrow, -0.15 + 0.1 * narrow, 0.45),
        "forward_lean_m": length(0.19 * narrow, -0.15, 0.3),
        "backward_lean_m": length(0.1 * narrow, -0.15, 0.3),
        "sway_x_m": length(0.07 * narrow, -0.1, 0.25),
        "sway_y_m": length(0.045 * narrow, -0.1, 0.25),
        "sway_lead": (0.06, -0.2, 0.25),
    }
    reflexes = {
        "heading_gain": (1.5, 0.5, 3.0),
        "slope_lean": (1.0, 0.0, 1.6),
        "roll_gain": (0.6 * narrow, -1.0, 1.4),
        "pitch_gain": (-0.12 * narrow, -1.0, 1.0),
        "roll_damping_s": (0.035 * narrow, -0.1, 0.15),
        "pitch_damping_s": (0.01 * narrow, -0.1, 0.1),
        "catch_x_s": (0.0, -0.2, 0.2),
        "catch_y_s": (0.0, -0.2, 0.2),
        "crawl_share": (0.58, 0.2, 0.8),
        "stuck_m": length(0.045, 0.0, 1.0),
    }
    del biped
    shapes = {
        f"{gait}_{name}": own[name]
        for gait, own in (("trot", trot), ("crawl", crawl))
        for name in Shape._fields
    }
    trims = {
        f"trim_{axis}_{name}": _scaled(top, 0, -2, 2)
        for axis, names, top in zip(AXES, TRIMS, (speed, speed, speed / radius), strict=True)
        for name in names
    }
    return envelope | shapes | {name: reflexes[name] for name in Reflexes._fields} | trims


def _scaled(scale: float, *shares: float) -> Range:
    start, low, high = (scale * share for share in shares)
    return start, low, high


def _room_m(model: RobotModel, kinematics: Kinematics, strides: Strides) -> float:
    """How far a foot can go forward and back, within its reach and clear of its neighbours."""
    apart = np.linalg.norm(strides.arms[2:] - strides.arms[:-2], axis=1).min(initial=math.inf)
    lengths, free = np.linspace(0.15, 0.46, 16) * model.reach_m, kinematics.freedom(0)
    shifts = np.outer(np.append(lengths, -lengths), (1, 0, 0)) + np.array([0, 0, 0.08 * model.reach_m])
    # What is lost at one end can be made up at the other, by shifting the stride.
    ahead, back = kinematics.moved(shifts)[..., 0].reshape(2, len(lengths), -1)
    reached = (ahead - back).mean(axis=1) / 2 > 0.85 * free * lengths
    return float(max(lengths[0], min(lengths[reached].max(initial=0.0), 0.42 * apart)))
