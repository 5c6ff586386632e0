"""Rewards that come each step, as a weighted sum of named terms.

A term is a function of a Transition. Its rows are the robots of a batch at one step, or the steps of one trial.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robotrl.episode import Trace
from robotrl.policies.base import RAMP_S
from robotrl.robot.state import States, Transition
from robotrl.tasks.base import Task
from robotrl.tasks.places import bridged
from robotrl.types import Array


class TermTask(Task):
    """A subclass sets its `terms`, and the `weights` that hold unless the config gives `task.reward`."""

    terms: Mapping[str, Callable[[Transition], Array]]
    weights: Mapping[str, float]

    def step_rewards(self, steps: Transition) -> Array:
        total = np.zeros(len(steps.applied))
        for name, weight in (self.options.reward or self.weights).items():
            total += weight * self.terms[name](steps)
        return total

    def rewards(self, trace: Trace) -> Array:
        return self.step_rewards(self.transitions(trace))

    def features(self, trace: Trace) -> Array:
        steps = self.transitions(trace)
        return np.column_stack([term(steps) for term in self.terms.values()])

    def transitions(self, trace: Trace) -> Transition:
        """Each step of a trial, with impossible readings dropped and every gap bridged."""
        values = bridged(trace, self.spec.model)
        cuts = slice(1), slice(-1), slice(1, None)
        first, before, after = (States(trace.times[rows], values[rows], trace.layout) for rows in cuts)
        if self.looks_back == 1:
            return Transition(first, before, after, trace.applied, before)
        then = np.maximum(np.arange(1, len(values)) - self.looks_back, 0)
        return Transition(
            first, before, after, trace.applied, States(trace.times[then], values[then], trace.layout)
        )

    def offer(self, terms: Mapping[str, Callable[[Transition], Array]], weights: Mapping[str, float]) -> None:
        self.terms, self.feature_names = terms, tuple(terms)
        self.weights = {name: weight for name, weight in weights.items() if name in terms}


class Term(NamedTuple):
    channel: str  # it is offered where this is measured
    value: Callable[[Task, Transition], Array]  # over a whole trial, it adds up to at most about 1


def _stride_m(task: Task, steps: Transition, bearing_rad: float) -> Array:
    """At this angle from the starting heading."""
    bearing = bearing_rad + (steps.first["heading"][:, 0] if task.spec.layout.has_pose else 0.0)
    moved = steps.after["location"] - steps.before["location"]
    return np.asarray(moved[:, 0] * np.cos(bearing) + moved[:, 1] * np.sin(bearing))


def _turn_rad(steps: Transition) -> Array:
    return np.asarray((steps.after["heading"] - steps.before["heading"] + math.pi)[:, 0] % math.tau - math.pi)


def _square(channel: str) -> Term:
    return Term(channel, lambda task, steps: np.mean(steps.after[channel] ** 2, axis=1) / task.steps)


def striding_s(options: Any) -> float:
    """The ramp covers half the ground of a full stride."""
    return float(options.duration_s - RAMP_S / 2)


# Those of every task in which a robot moves about the floor.
GAIT_TERMS = {
    "forward": Term("location", lambda task, steps: _stride_m(task, steps, 0.0) / striding_s(task.options)),
    "left": Term(
        "location", lambda task, steps: _stride_m(task, steps, math.pi / 2) / task.options.duration_s
    ),
    "turn_left": Term("heading", lambda task, steps: _turn_rad(steps) / task.options.duration_s),
    "tilt": _square("tilt"),
    "effort": _square("load"),
}


def gait_terms(task: Task) -> dict[str, Callable[[Transition], Array]]:
    return {
        name: partial(term.value, task)
        for name, term in GAIT_TERMS.items()
        if term.channel in task.spec.layout
    }
