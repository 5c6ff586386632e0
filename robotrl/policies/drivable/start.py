"""The drivable gait's first guess and ranges, which follow from the body and its servos.

The shares are what long searches on the shipped robots came to. A slow, low, wide trot with long strides draws least.
"""

import math

import numpy as np

from robotrl.policies.drivable.driver import Reflexes
from robotrl.policies.drivable.kinematics import Kinematics
from robotrl.policies.drivable.stride import GAINS, TRIMS, Shape, Strides
from robotrl.robot.spec import RobotModel
from robotrl.types import GRAVITY_M_S2

Range = tuple[float, float, float]  # the start, the lowest and the highest
AXES = ("vx", "vy", "yaw")
CAUTION = 0.6  # an untrained gait is asked for this share of the speeds that its body suggests
_TRAVEL = 0.28  # how far a foot goes each way, as a share of the body's advance in a cycle


def ranges(
    model: RobotModel, kinematics: Kinematics, strides: Strides, slowness: float, tall: bool
) -> dict[str, Range]:
    reach, legs, freedom = model.reach_m, len(strides.arms), kinematics.freedom
    free_rad_s = float(kinematics.per_joint(model.figure("free_speed_rad_s")).max(axis=1).min())
    speed = min(0.22 * reach * free_rad_s, 0.2 * math.sqrt(GRAVITY_M_S2 * reach)) / slowness
    # Legs in a row need room between them.
    apart = np.linalg.norm(strides.arms[2:] - strides.arms[:-2], axis=1).min(initial=math.inf)
    spread = max(0.08 * reach, 0.5 * reach - apart)
    # Legs that lie out like a spider's are low and wide enough already.
    upright = strides.upright
    wide = upright and freedom[1] > 0.9 and not tall
    width = _width(model, kinematics, strides) if wide else 0.0
    room = min(_reach_m(model, kinematics, strides), 0.42 * (apart + spread))
    hz = _TRAVEL * speed / room * math.sqrt(slowness)
    radius = max(float(np.hypot(*strides.arms.T[:2]).mean()) + 0.15 * reach, 0.78 * reach)

    def length(*shares: float) -> Range:
        return _scaled(reach, *shares)

    def rate(share: float) -> Range:
        return _scaled(hz, share, 0.55 * share, 2 * share)

    def speeds(scale: float, share: float, axis: int) -> Range:
        return _scaled(scale * share * max(freedom[axis], 0.2), CAUTION, 0.1, 2.0)

    pace = speed * (0.5 if legs == 2 else 0.6 if tall else 1.0)
    envelope = {
        "forward_m_s": speeds(pace, 1.0, 0),
        "backward_m_s": speeds(pace, 0.62, 0),
        "sideways_m_s": speeds(pace, 0.3 if legs == 2 else 0.55, 1),
        "turn_rad_s": speeds(pace / radius, 0.9 if legs == 2 or tall else 0.6, 2),
    }
    trot = {
        "step_hz": rate(1.38),
        "forward_hz": rate(1.1),
        "backward_hz": rate(1.3),
        "side_hz": rate(1.38),
        "swing_share": (0.63, 0.3, 1.0),
        "lift_share": (0.78, 0.3, 1.0),
        "lift_lead": (-0.03, -0.15, 0.15),
        "front_lift_m": length(0.07, 0.04, 0.25),
        "rear_lift_m": length(0.065, 0.04, 0.25),
        "stagger": (0.04, -0.15, 0.3),
        "crouch_m": length(0.09 * upright, -0.15, 0.3),
        "pitch_m": length(0.0, -0.1, 0.1),
        "width_m": length(width, -0.2 + 0.15 * wide, 0.45),
        "side_width_m": length(0.8 * width, -0.2 + 0.15 * wide, 0.45),
        "spread_m": length(spread / reach, -0.2, 0.2 + spread / reach),
        "shift_m": length(0.02 * upright, -0.2, 0.25),
        "forward_shift_m": length(0.075 * upright, -0.15, 0.3),
        "backward_shift_m": length(0.02 * upright, -0.25, 0.2),
        "side_shift_m": length(0.02 * upright, -0.2, 0.25),
        "side_lean_m": length(0.0, -0.15, 0.15),
        "sway_x_m": length(0.0, -0.1, 0.25),
        "sway_y_m": length(0.0, -0.1, 0.25),
        "sway_lead": (0.05, -0.2, 0.25),
    }
    crawl = trot | {
        "step_hz": rate(1.1),
        "forward_hz": rate(0.85),
        "backward_hz": rate(1.1),
        "side_hz": rate(1.1),
        "swing_share": (0.39, 0.2, 0.7),
        "lift_share": (0.47, 0.2, 0.7),
        "lift_lead": (-0.01, -0.15, 0.15),
        "front_lift_m": length(0.14, 0.08, 0.3),
        "rear_lift_m": length(0.14, 0.08, 0.3),
        "stagger": (0.21 if legs == 4 else 0.15, 0.0, 0.35),
        "width_m": length(0.77 * width, -0.2 + 0.15 * wide, 0.45),
        "forward_shift_m": length(0.18 * upright, -0.15, 0.4),
        "backward_shift_m": length(-0.1 * upright, -0.35, 0.2),
        "sway_x_m": length(0.07 * upright, -0.1, 0.25),
        "sway_y_m": length(0.045 * upright, -0.1, 0.25),
        "sway_lead": (0.06, -0.2, 0.25),
    }
    reflexes = {
        "heading_gain": (1.5, 0.5, 3.0),
        "slope_lean": (1.0, 0.0, 1.6),
        "roll_gain": (0.55 * wide, -1.0, 1.4),
        "pitch_gain": (-0.1 * wide, -1.0, 1.0),
        "roll_damping_s": (0.03 * wide, -0.1, 0.15),
        "pitch_damping_s": (0.01 * wide, -0.1, 0.1),
        "catch_x_s": (0.0, -0.2, 0.2),
        "catch_y_s": (0.0, -0.2, 0.2),
        "support_gain": (0.6, 0.0, 2.0),
        "crawl_share": (0.58, 0.2, 0.8),
        "stuck_m": length(0.045, 0.0, 1.0),
    }
    if tall:
        # Straight legs under their hips, of which one lifts at a time, bear the most weight for their current.
        trot |= {
            "swing_share": (0.35, 0.2, 0.8),
            "lift_share": (0.4, 0.2, 0.8),
            "stagger": (0.22, 0.0, 0.35),
            "crouch_m": length(-0.09, -0.2, 0.15),
            "width_m": length(-0.04, -0.25, 0.2),
            "side_width_m": length(-0.04, -0.25, 0.2),
            "spread_m": length(spread / reach - 0.08, -0.2, 0.1 + spread / reach),
            "forward_shift_m": length(0.02, -0.15, 0.25),
            "backward_shift_m": length(0.0, -0.25, 0.15),
            "sway_x_m": length(0.05, -0.1, 0.2),
            "sway_y_m": length(0.04, -0.1, 0.2),
        }
    # A body that cannot sway sideways would topple off three feet, so its crawl is only a higher step.
    if tall or (upright and freedom[1] < 0.5):
        crawl = trot | dict.fromkeys(("front_lift_m", "rear_lift_m"), length(0.12, 0.06, 0.3))
    if legs == 2:
        # The weight must be over the stance foot before the other lifts. A swaying body needs less of a lean.
        step_hz = (0.2 if kinematics.tips_soles else 0.16) * math.sqrt(
            GRAVITY_M_S2 / strides.height_m / slowness
        )
        sway_m = abs(strides.arms[0, 1]) / (1 + (math.tau * step_hz) ** 2 * strides.height_m / GRAVITY_M_S2)
        trot |= dict.fromkeys(
            ("step_hz", "forward_hz", "backward_hz", "side_hz"), _scaled(step_hz, 1, 0.5, 1.9)
        )
        trot |= {
            "swing_share": (0.42, 0.25, 0.7),
            "lift_share": (0.5, 0.25, 0.8),
            "lift_lead": (0.0, -0.15, 0.15),
            "stagger": (0.0, -0.15, 0.3),
            "sway_y_m": _scaled(sway_m, 1, 0.0, 2.5),
            "sway_lead": (0.0, -0.12, 0.12),
            "crouch_m": length(0.0, -0.12, 0.15),
            "width_m": length(0.0, -0.15, 0.15),
            "side_width_m": length(0.0, -0.15, 0.15),
            "front_lift_m": length(0.06, 0.02, 0.2),
            "rear_lift_m": length(0.06, 0.02, 0.2),
        }
        stiffness = (model.figure("stall_torque_nm") * model.figure("gain_per_rad")).mean()
        softness = min(float(model.body.mass_kg * GRAVITY_M_S2 * strides.height_m / stiffness), 1.0)
        # The weight must stay over a short sole.
        trot |= {name: length(0.0, -0.12, 0.12) for name in trot if name.endswith(("shift_m", "lean_m"))}
        reflexes |= {
            "support_gain": (0.6 + 0.4 * kinematics.tips_soles, 0.0, 2.0),
            "roll_gain": (-0.5 * kinematics.tips_soles, -1.4, 1.0),
            "roll_damping_s": (0.04 * softness, -0.1, 0.15),
            "pitch_damping_s": (0.14 * softness, -0.05, 0.17),
        }
        crawl = trot | dict.fromkeys(("front_lift_m", "rear_lift_m"), length(0.1, 0.04, 0.3))
        reflexes |= {"stuck_m": length(1.0, 0.0, 1.0), "slope_lean": (0.35, 0.0, 1.3)}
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
    # Feet that can follow only a share of a motion are told to go further.
    shares = np.maximum(freedom[[0, 0, 1, 2]], 0.2)
    gains = {name: _scaled(1 / share, 1, 0.4, 4) for name, share in zip(GAINS, shares, strict=True)}
    return envelope | gains | shapes | {name: reflexes[name] for name in Reflexes._fields} | trims


def _scaled(scale: float, *shares: float) -> Range:
    start, low, high = (scale * share for share in shares)
    return start, low, high


def _width(model: RobotModel, kinematics: Kinematics, strides: Strides) -> float:
    """How far out its feet can stand, as a share of a leg, and still step every way."""
    steps = np.array([(0.17, 0, 0.09), (-0.32, 0, 0.09), (0, 0.1, 0.09), (0, -0.1, 0.09)])[:, None]
    for width in (0.36, 0.31, 0.24, 0.17):
        aside = np.outer(np.sign(strides.arms[:, 1]), (0, width, 0))
        feet = kinematics.feet + strides.balance_m + model.reach_m * (steps + aside)
        if abs(kinematics.posed(kinematics.solved(feet, 0 * feet)).feet - feet).max() < 0.02 * model.reach_m:
            return width
    return 0.1


def _reach_m(model: RobotModel, kinematics: Kinematics, strides: Strides) -> float:
    """How far a foot can go forward and back."""
    lengths, lowered = (
        np.linspace(0.22, 0.46, 13) * model.reach_m,
        np.array([0, 0, 0.08 * model.reach_m]),
    )
    shifts = np.outer(np.append(lengths, -lengths), (1, 0, 0)) + strides.balance_m + lowered
    # What is lost at one end can be made up at the other, by shifting the stride.
    ahead, back = kinematics.moved(shifts)[..., 0].reshape(2, len(lengths), -1)
    reached = (ahead - back).mean(axis=1) / 2 > 0.85 * kinematics.freedom[0] * lengths
    return float(lengths[reached].max(initial=lengths[0]))
