"""Swing a hanging link up, and keep its tip at the top. The cost is Deisenroth and Rasmussen's."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from robotrl.episode import Trace
from robotrl.errors import InputError
from robotrl.robot.observation import Goal
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State, States, Transition
from robotrl.tasks.base import Outcome, TaskOptions
from robotrl.tasks.terms import TermTask
from robotrl.types import Array

HOLD_S = 1.5
_HANGS_RAD, _HANGS_RAD_S = 0.6, 0.6  # wide enough for the cart-pole's noisy starts


class SwingUpOptions(TaskOptions):
    duration_s: Annotated[float, Field(gt=HOLD_S)] = 4.0
    # By default a half and a fifth of the link's length.
    width_m: PositiveFloat | None = None
    within_m: PositiveFloat | None = None


class SwingUp(TermTask):
    Options = SwingUpOptions
    unit = "closeness"
    worst = 0.0
    has_success = True

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        model = spec.model
        usual = {"width_m": model.reach_m / 2, "within_m": model.reach_m / 5}
        super().__init__(
            spec, options.model_copy(update=usual | {key: own for key, own in options if own is not None})
        )
        self._link, self._hinge = max(model.body.hinges.items())
        if model.mount_m is None or self._hinge.range_rad:
            raise InputError("swing-up needs a mounted robot whose last joint turns freely", "task.name")
        self._prefix = "passive_" * (self._hinge.name in model.passive)
        self.needs = frozenset({"position", f"{self._prefix}position", f"{self._prefix}velocity"})
        self._top = self._tip({self._hinge.name: np.array(math.pi)})
        self._width_m: float = self.options.width_m
        self.goal = Goal(self._miss, self._width_m)
        self.offer({"closeness": self._closeness, "effort": self._effort}, {"closeness": 1.0})

    def unready(self, states: Sequence[State]) -> str | None:
        angle, speed = (states[-1][self._prefix + channel][-1] for channel in ("position", "velocity"))
        hangs = math.cos(angle) > math.cos(_HANGS_RAD) and abs(speed) < _HANGS_RAD_S
        return None if hangs else f"{self._hinge.name} does not hang still"

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        after = self.transitions(trace).after
        held = float(self._distance_m(after)[after.times_s >= trace.times[-1] - HOLD_S - 1e-6].max())
        return Outcome(float(trace.rewards.sum()), held <= self.options.within_m, {"miss_m": held})

    def _closeness(self, steps: Transition) -> Array:
        """It adds up to one less the mean cost."""
        return np.asarray(np.exp(-0.5 * (self._distance_m(steps.after) / self._width_m) ** 2) / self.steps)

    def _effort(self, steps: Transition) -> Array:
        return np.asarray(
            np.mean((steps.applied / self.spec.model.figure("stall_torque_nm")) ** 2, axis=1) / self.steps
        )

    def _distance_m(self, states: States) -> Array:
        model, signals = self.spec.model, dict[str, Array]()
        for channel, names in (("position", model.names), ("passive_position", model.passive)):
            if names:
                signals |= {f"{name}_position": v for name, v in zip(names, states[channel].T, strict=True)}
        return np.asarray(np.linalg.norm(self._miss(signals), axis=-1))

    def _miss(self, signals: Mapping[str, Array]) -> Array:
        model = self.spec.model
        return (
            self._tip({name: signals[f"{name}_position"] for name in (*model.names, *model.passive)})
            - self._top
        )

    def _tip(self, angles: dict[str, Array]) -> Array:
        turn, shift = self.spec.model.body.frames(angles)[self._link]
        return np.asarray(turn @ np.subtract(self._hinge.pivot, (0, 0, self.spec.model.reach_m)) + shift)
