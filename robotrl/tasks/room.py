"""Work the objects round an arm: to reach a goal soon, or to practise one skill."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from robotrl.episode import Trace
from robotrl.errors import InputError
from robotrl.policies.skills.format import Region
from robotrl.policies.skills.goals import met, parse_goal, variables_of
from robotrl.policies.skills.workspace import Workspace, own_variables
from robotrl.robot.observation import ObservationSpec, Signal
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.tasks.base import Outcome, Task, TaskOptions
from robotrl.types import Array

_JUDGED_S = 0.1


class RoomOptions(TaskOptions):
    duration_s: PositiveFloat = 30.0
    goal: Annotated[str, Field(max_length=2000)]


class Room(Task):
    """Each second costs one point until the goal holds. A policy sees whether each object is far from its start."""

    Options = RoomOptions
    unit = "points"
    has_success = True

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        super().__init__(spec, options)
        self._space = space = Workspace(spec.model, spec.layout)
        if not space.has_room:
            raise InputError("a room needs objects, and an arm that is bolted down", "task.objects")
        self._goal = parse_goal(options.goal, space, "task.goal")
        self.worst = -(self.steps + 1) * spec.period_s
        moving = {name: each for name, each in space.objects.items() if each.moving}
        # Of a loose object, only its height says where it has got to in any room.
        names = [own_variables(each)[-1] for each in moving.values()]
        halves = [0.5 if each.spring_n else each.stroke / 2 for each in moving.values()]
        self.needs = space.needs([*names, *variables_of(self._goal)], None, "task.goal")

        def read(first: Array, now: Array) -> Array:
            start, values = space.read(names, first[None])[0], space.read(names, np.atleast_2d(now))
            far = np.where(halves, values > halves, abs(values - start) > space.scales(names))
            return far.reshape(*now.shape[:-1], -1).astype(float)

        self.view = ObservationSpec(tuple(Signal(name, low=0, high=1, levels=2) for name in moving), read)

    def arrived(self, first: State, now: State) -> bool:
        return met(self._goal, self._space, now.values)

    def rewards(self, trace: Trace) -> Array:
        return np.full(len(trace.applied), -self.spec.period_s)

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        return Outcome(float(trace.rewards.sum()), met(self._goal, self._space, trace.held()[-1]))


class PractiseOptions(TaskOptions):
    frame: str | None = None
    termination: Region


class Practise(Task):
    """End a trial in the middle of a skill's termination set."""

    Options = PractiseOptions
    unit = "closeness"
    worst = 0.0
    has_success = True

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        super().__init__(spec, options)
        self._space, self._judged = (
            Workspace(spec.model, spec.layout),
            max(round(_JUDGED_S / spec.period_s), 1),
        )
        self.needs = self._space.needs(options.termination.variables, options.frame, "task.termination")

    def rewards(self, trace: Trace) -> Array:
        last = np.arange(len(trace.applied)) >= self.steps - self._judged
        return np.asarray(last / (1 + self._distances(trace)[1:]) / self._judged)

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        return Outcome(float(trace.rewards.sum()), bool(self._distances(trace)[-self._judged :].mean() <= 1))

    def _distances(self, trace: Trace) -> Array:
        region: Region = self.options.termination
        return region.distance(self._space.read(region.variables, trace.held(), self.options.frame))
