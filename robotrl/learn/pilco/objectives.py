"""A task's goal and a robot's limits, as costs of the policy's features."""

from collections.abc import Sequence

import numpy as np

from robotrl.errors import InputError
from robotrl.learn.pilco.costs import Bump, Cost, Walls
from robotrl.robot.observation import Features, Goal
from robotrl.robot.spec import RobotModel
from robotrl.safety.envelope import Envelope
from robotrl.types import Array

# For one step, where a step at the goal gains 1. Load and stall trip only if they last, so they weigh less.
_HARD, _LOAD, _STALL = 1.0, 0.3, 0.5
_UNFAMILIAR, _STOPPED = 3.0, 10.0
_BEYOND, _EDGE, _CLEAR = 0.2, 0.05, 0.15  # in typical units
_SOFTNESS = 0.06  # a wall's thickness, as a share of the way to it from the middle


def goal_bump(goal: Goal, features: Features) -> Bump:
    scaled = np.random.default_rng(0).uniform(-2, 2, (20 * len(features.names), len(features.signals)))
    values = (features.centre + features.scale * scaled).T
    try:
        miss = goal.miss({s.name: v for s, v in zip(features.signals, values, strict=True)}) / goal.width
    except KeyError as missing:
        raise InputError(f"the task's goal needs {missing}; add it here", "policy.inputs") from None
    inputs = np.column_stack([features.of(scaled), np.ones(len(scaled))])
    fit = np.linalg.lstsq(inputs, miss)[0]
    if not np.allclose(inputs @ fit, miss, atol=1e-6):
        raise InputError(
            "pilco needs a goal that is linear in the signals and their sines and cosines", "task.name"
        )
    return Bump(fit[:-1].T, -fit[-1], -1.0)


def limit_costs(envelope: Envelope, model: RobotModel, features: Features) -> list[Cost]:
    def signal(name: str) -> Array:
        """The row r for which r·(f, 1) is the signal in its own unit; zero if the policy does not see it."""
        row = np.zeros(len(features.names) + 1)
        if name in features.names:
            found = next(s for s in features.signals if s.name == name)
            row[[features.names.index(name), -1]] = found.scale, found.centre
        return row

    one, walls = np.eye(len(features.names) + 1)[-1], []
    costs: list[Cost] = []

    def between(row: Array, low: float, high: float, weight: float) -> None:
        if row[:-1].any() and np.isfinite(high - low):
            thickness = _SOFTNESS * (high - low) / 2
            walls.extend(
                [
                    (*((row - high * one) / thickness + one), weight),
                    (*((low * one - row) / thickness + one), weight),
                ]
            )

    for name in ("roll", "pitch"):
        between(signal(name), -envelope.max_tilt_rad, envelope.max_tilt_rad, _HARD)
    # Under position commands the limiter keeps each joint in range and at a legal speed.
    for index, joint in enumerate(model.joints if model.command.sets_torque else ()):
        position, speed, effort = (
            signal(f"{joint.name}_{part}") for part in ("position", "velocity", "command")
        )
        # Where it would come to rest, from a typical speed.
        lead_s = envelope.reaction_s + speed.max() / (2 * envelope.braking_rad_s2[index])
        low, high = envelope.low_rad[index], envelope.high_rad[index]
        if position.any():
            between(position + lead_s * speed, low, high, _HARD)
        elif high - low < 2 * np.pi and f"{joint.name}_position_cos" in features.names:
            # A free joint is seen as a sine and a cosine, which give the cosine of its way from the middle.
            sin, cos = np.eye(len(one))[
                [features.names.index(f"{joint.name}_position_{part}") for part in ("sin", "cos")]
            ]
            least = np.cos((high - low) / 2)
            between(np.sin((low + high) / 2) * sin + np.cos((low + high) / 2) * cos, least, 3 - least, _HARD)
        between(speed, -envelope.speed_rad_s[index], envelope.speed_rad_s[index], _HARD)
        load = (effort - joint.servo.back_emf_nm_s * speed) / joint.servo.stall_torque_nm
        between(load, -envelope.max_load, envelope.max_load, _LOAD)
        for side in (-1, 1) if speed.any() else ():
            rows = np.array(
                [speed / envelope.still_rad_s[index], (side * load / envelope.stall_load - 1.6 * one) / 0.45]
            )
            costs.append(Bump(rows[:, :-1], -rows[:, -1], _STALL))
    if walls:
        table = np.array(walls)
        costs.append(Walls(table[:, :-2], -table[:, -2], table[:, -1]))
    return costs


def familiar_costs(features: Features, seen: Array, stops: Sequence[Array]) -> list[Cost]:
    """Keep a gait near the poses that were `seen`, and clear of those in which a limit ended a trial.

    The model knows nothing of limbs that meet, and little of what lies far from its data.
    """
    posed = [n for n, s in enumerate(features.signals) if s.name.endswith("_position") and not s.angle]
    rows = np.eye(len(features.names))[[features.names.index(features.signals[n].name) for n in posed]]
    ends = np.concatenate([seen[:, posed].max(axis=0), -seen[:, posed].min(axis=0)]) + _BEYOND
    walls = Walls(np.vstack([rows, -rows]) / _EDGE, ends / _EDGE, np.full(len(ends), _UNFAMILIAR))
    return [walls, *(Bump(rows / _CLEAR, stop[posed] / _CLEAR, _STOPPED) for stop in stops)]
