"""Reach a pose on the floor. A policy sees only where that pose lies from the robot, so it serves any goal."""

import math
from functools import partial
from typing import Any

import numpy as np
from pydantic import PositiveFloat

from robotrl.episode import Trace
from robotrl.errors import InputError
from robotrl.robot.observation import ObservationSpec, Signal
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State, Transition
from robotrl.tasks.base import Outcome
from robotrl.tasks.gait import GaitOptions, GaitTask
from robotrl.tasks.places import bridged
from robotrl.types import Array, Rng

_FAR = 20 / 3  # limb lengths: beyond this, one distance is as good as another
_PER_SECOND = 0.02
_WEIGHTS = {"progress": 1.0, "time": -1.0, "arrival": 1.0}


class NavigateOptions(GaitOptions):
    duration_s: PositiveFloat = 20.0
    goal_m: tuple[float, float] = (1.0, 0.5)  # ahead and to the left of the start
    goal_heading_deg: float = 90.0
    within_m: PositiveFloat = 0.15
    within_deg: PositiveFloat = 20.0


class Navigate(GaitTask):
    """A point for arriving, a tenth for each metre gained, and a fiftieth off for each second."""

    Options = NavigateOptions
    unit = "points"
    needs = frozenset({"location", "heading"})
    has_success = True

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        super().__init__(spec, options)
        if self.needs <= spec.sensors and not spec.layout.has_pose:
            raise InputError(
                "this needs x, y and the heading from one sensor, such as `markers`: an IMU's yaw has its own zero",
                "task.name",
            )
        self.worst = -options.duration_s * (_PER_SECOND + spec.model.top_speed_m_s / 10) - 1
        self._far_m = _FAR * spec.model.reach_m
        signals = (
            Signal("distance", "m", low=0.0, high=self._far_m),
            Signal("bearing", "rad", angle=True),
            Signal("turn", "rad", angle=True),
        )
        self.view, self.relabel = ObservationSpec(signals, self._seen, self.needs), self._relabel
        terms = {name: partial(self._term, index) for index, name in enumerate(_WEIGHTS)}
        self.offer(terms, _WEIGHTS)

    def arrived(self, first: State, now: State) -> bool:
        return bool(self._there(self._seen(first.values, now.values)))

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        last = self._seen(*bridged(trace, self.spec.model)[[0, -1]])
        there, misses = bool(self._there(last)), {"miss_m": float(last[0]), "miss_rad": abs(float(last[2]))}
        # Or leaving the sensor's view would be a way to save time.
        unseen_s = 0.0 if there else (self.steps - len(trace.applied)) * self.spec.period_s
        return Outcome(float(trace.rewards.sum()) - _PER_SECOND * unseen_s, there, misses)

    def _term(self, index: int, steps: Transition) -> Array:
        before, after = (self._seen(steps.first.values, each.values) for each in (steps.before, steps.after))
        return self._features(before, after, steps.after.times_s - steps.before.times_s)[:, index]

    def _features(self, before: Array, after: Array, seconds: Array) -> Array:
        return np.column_stack([(before[:, 0] - after[:, 0]) / 10, _PER_SECOND * seconds, self._there(after)])

    def _there(self, seen: Array) -> np.ndarray:
        options = self.options
        return np.asarray(
            (seen[..., 0] < options.within_m) & (abs(seen[..., 2]) < math.radians(options.within_deg))
        )

    def _seen(self, first: Array, now: Array) -> Array:
        x, turn = (self.spec.layout.slices[channel].start for channel in ("location", "heading"))
        goal = (
            first[..., x]
            + 1j * first[..., x + 1]
            + complex(*self.options.goal_m) * np.exp(1j * first[..., turn])
        )
        facing = first[..., turn] + math.radians(self.options.goal_heading_deg)
        return _signals(
            (goal - now[..., x] - 1j * now[..., x + 1]) * np.exp(-1j * now[..., turn]),
            facing - now[..., turn],
        )

    def _relabel(
        self, before: Array, after: Array, seconds: Array, rng: Rng
    ) -> tuple[Array, Array, Array, np.ndarray]:
        turned = before[:, 2] - after[:, 2]
        moved = _place(before) - _place(after) * np.exp(1j * turned)
        other = rng.uniform((0, -np.pi, -np.pi), (self._far_m, np.pi, np.pi), before.shape)
        then = _signals((_place(other) - moved) * np.exp(-1j * turned), other[:, 2] - turned)
        return other, then, self._features(other, then, seconds) @ [*_WEIGHTS.values()], self._there(then)


def _place(seen: Array) -> np.ndarray:
    """The goal from the robot, as ahead + i·left."""
    return np.asarray(seen[:, 0] * np.exp(1j * seen[:, 1]))


def _signals(place: np.ndarray, turn: Array) -> Array:
    return np.stack([abs(place), np.angle(place), np.angle(np.exp(1j * turn))], axis=-1)
