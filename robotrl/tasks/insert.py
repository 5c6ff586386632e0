"""Put the tip of a bolted-down arm into a socket that stands somewhere else in each trial, soon, and keep it there."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from robotrl.episode import Trace
from robotrl.errors import InputError, MeasurementFailed
from robotrl.robot.legs import tip
from robotrl.robot.objects import Objects, ObjectSection, placed
from robotrl.robot.observation import Goal, ObservationSpec, Signal
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import Transition
from robotrl.tasks.base import Outcome, TaskOptions
from robotrl.tasks.terms import TermTask
from robotrl.types import Array

_POSE = "socket.pose"
_HOLD_S = 0.5
_SIDEWAYS = 3.0  # a miss across counts so many times a miss in height, so that the tip comes down from above
_UPRIGHT = 0.5  # a hand that lies level counts as a miss of this share of its length
_HOVER = 0.4  # of `within_m`. A planner aims so far above the seat: on it, the least error would press on the floor
_LEAST_SPREAD_M = 0.01


def _usual_socket() -> dict[str, ObjectSection]:
    at_m, spread_m, size_m = (0.19, 0.0, 0.0), (0.04, 0.08, 0.0), (0.036, 0.036, 0.02)
    return {"socket": ObjectSection(kind="socket", at_m=at_m, spread_m=spread_m, size_m=size_m)}


class InsertOptions(TaskOptions):
    duration_s: Annotated[float, Field(gt=_HOLD_S)] = 3.0
    objects: Objects = Field(default_factory=_usual_socket)
    within_m: PositiveFloat = 0.01  # of the seat, where the tip rests on the middle of the socket's floor


class Insert(TermTask):
    Options = InsertOptions
    unit = "closeness"
    needs = frozenset({"position", _POSE})
    worst = 0.0
    has_success = True
    withdraws = True

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        super().__init__(spec, options)
        model, names = spec.model, [each.name if each.kind == "socket" else "" for each in spec.model.objects]
        if model.mount_m is None:
            raise InputError("insert needs an arm that is bolted down; set robot.base: fixed", "task.name")
        if "socket" not in names:
            raise InputError("insert needs an object named `socket`, of the kind socket", "task.objects")
        socket, usual = model.objects[names.index("socket")], placed(model.objects)[names.index("socket")]
        self._link, hinge = max(model.body.hinges.items())
        hand = model.body.links[self._link]
        self._tip = tip(hand)
        self._hand = self._tip - hinge.pivot
        # A ball's tip is its centre, which stays a radius above the floor.
        along = self._hand / np.linalg.norm(self._hand)
        beyond_m = max([0.0, *(((shape.points() - self._tip) @ along).max() for shape in hand.shapes)])
        self._seat_m, self._mouth_m = socket.fixed[0].size[2] + beyond_m, socket.handle[2]
        if (away_m := np.hypot(*usual[:2])) > 1.1 * model.reach_m:
            raise InputError(
                f"it is {away_m:.3g} m from the base, and the arm is {model.reach_m:.3g} m long; write metres",
                "task.objects.socket.at_m",
            )
        self.offer({"closeness": self._closeness}, {"closeness": 1.0})
        self._joints = [f"{name}_position" for name in model.names]
        self.goal = Goal(self._guidance, options.within_m)
        if self.needs <= spec.sensors:
            joints = [Signal(name, "rad", home) for name, home in zip(self._joints, model.home, strict=True)]
            scale = max(*socket.spread_m, _LEAST_SPREAD_M)
            place = [Signal(f"socket_{axis}", "m", at, scale) for axis, at in zip("xyz", usual, strict=False)]
            columns = np.r_[spec.layout.slices["position"], spec.layout.slices[_POSE]].tolist()
            self.view = ObservationSpec.of_columns(
                dict(zip(joints + place, columns, strict=False)), self.needs
            )

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        if np.isnan(trace[_POSE]).all():
            raise MeasurementFailed("no sensor gave the socket's place")
        after = self.transitions(trace).after
        last = after.times_s >= trace.times[-1] - _HOLD_S
        # The socket stands still, so its readings' noise is averaged out.
        misses = self._misses(after["position"][last], np.median(after[_POSE], axis=0))[0]
        miss_m = float(np.linalg.norm(misses, axis=1).max())
        inside = misses[:, 2].max() + self._seat_m < self._mouth_m
        success = bool(inside and miss_m <= self.options.within_m)
        return Outcome(float(trace.rewards.sum()), success, {"miss_m": miss_m})

    def _closeness(self, steps: Transition) -> Array:
        """It has a slope both far from the seat and at it."""
        miss_m = np.linalg.norm(self._misses(steps.after["position"], steps.after[_POSE])[0], axis=1)
        return np.asarray(1 / (1 + miss_m / (2 * self.options.within_m)) / self.steps)

    def _guidance(self, signals: Mapping[str, Array]) -> Array:
        """What a planner brings to zero: the tip's miss, and the hand's lean."""
        poses, places = (
            np.stack([signals[name] for name in names], axis=-1)
            for names in (self._joints, ("socket_x", "socket_y", "socket_z"))
        )
        misses, hands = self._misses(poses, places + np.array([0, 0, _HOVER * self.options.within_m]))
        return np.concatenate([misses * (_SIDEWAYS, _SIDEWAYS, 1), _UPRIGHT * hands[..., :2]], axis=-1)

    def _misses(self, poses: Array, places: Array) -> tuple[Array, Array]:
        """From the seat to the tip, and from the last joint to the tip."""
        turn, shift = self.spec.model.body.frames(self.spec.model.hinge_angles(poses))[self._link]
        return turn @ self._tip + shift - places[..., :3] - (0, 0, self._seat_m), turn @ self._hand
