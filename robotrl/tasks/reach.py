"""Bring the tip of a bolted-down arm to a point, soon, and keep it there."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from robotrl.episode import Trace
from robotrl.errors import InputError
from robotrl.robot.legs import tip
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import Transition
from robotrl.tasks.base import Outcome, TaskOptions
from robotrl.tasks.terms import GAIT_TERMS, TermTask
from robotrl.types import Array, vec3

_HOLD_S = 0.5
_TURN_RAD = 0.4


class ReachOptions(TaskOptions):
    duration_s: Annotated[float, Field(gt=_HOLD_S)] = 3.0
    target_m: tuple[float, float, float] | None = None  # in the base's frame
    within_m: PositiveFloat | None = None  # by default a twentieth of the arm's length


class Reach(TermTask):
    Options = ReachOptions
    unit = "closeness"
    needs = frozenset({"position"})
    worst = 0.0
    has_success = True

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        super().__init__(spec, options)
        model = spec.model
        if model.mount_m is None:
            raise InputError("reach needs an arm that is bolted down; set robot.base: fixed", "task.name")
        self._link = max(model.body.hinges)
        self._tip = tip(model.body.links[self._link])
        usual = {"target_m": self._usual_target(), "within_m": model.reach_m / 20}
        self.options = options.model_copy(
            update=usual | {key: own for key, own in options if own is not None}
        )
        roots = [hinge.pivot for hinge in model.body.hinges.values() if hinge.parent == 0]
        away_m = np.linalg.norm(np.subtract(self.options.target_m, roots), axis=1).min()
        if away_m > 1.1 * model.reach_m:
            raise InputError(
                f"it is {away_m:.3g} m from the first joint, and the arm is {model.reach_m:.3g} m long; write metres",
                "task.target_m",
            )
        effort = (
            {"effort": lambda steps: GAIT_TERMS["effort"].value(self, steps)} if "load" in spec.layout else {}
        )
        self.offer({"closeness": self._closeness, **effort}, {"closeness": 1.0})

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        after = self.transitions(trace).after
        miss_m = float(self._miss_m(after["position"])[after.times_s >= trace.times[-1] - _HOLD_S].max())
        return Outcome(float(trace.rewards.sum()), miss_m <= self.options.within_m, {"miss_m": miss_m})

    def _usual_target(self) -> tuple[float, float, float]:
        """Where the tip is once each joint has turned a little, in the way that raises it."""
        model = self.spec.model
        turns = _TURN_RAD * np.eye(len(model.joints))
        ups, downs = (np.clip(model.home + side * turns, *model.ranges) for side in (1, -1))
        raises = self._tips(ups)[:, 2] >= self._tips(downs)[:, 2] - 1e-6
        return vec3(self._tips(np.where(raises, ups.diagonal(), downs.diagonal())[None])[0].round(3))

    def _closeness(self, steps: Transition) -> Array:
        """It has a slope both far from the target and at it."""
        miss_m = self._miss_m(steps.after["position"])
        return np.asarray(1 / (1 + miss_m / (self.spec.model.reach_m / 5)) / self.steps)

    def _miss_m(self, poses: Array) -> Array:
        return np.asarray(np.linalg.norm(self._tips(poses) - self.options.target_m, axis=1))

    def _tips(self, poses: Array) -> Array:
        turn, shift = self.spec.model.body.frames(self.spec.model.hinge_angles(poses))[self._link]
        return np.asarray(turn @ self._tip + shift)
