"""Skills as choices. Value learners, exploration and plans all run them through this."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robotrl.errors import InputError
from robotrl.policies.base import Controller, Policy
from robotrl.policies.skills.format import Region, Skill
from robotrl.policies.skills.movement import Movement, Stroke
from robotrl.policies.skills.workspace import Workspace
from robotrl.policies.values.choices import Choices
from robotrl.robot.observation import ObservationSpec, Signal
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.types import Array

_FADE_S = 0.25
_STEADIED_S = 0.16  # within the time for which a stroke waits at its end
_BITS = 50  # that a float holds whole


class Loaded(NamedTuple):
    skill: Skill
    policy: Policy
    params: Array


class Skills(Choices):
    """A movement starts afresh when it is chosen, and runs to its end. Any other policy runs for a tick.

    Where skills have initiation sets, the state ends with the last skill that succeeded, and with which may begin.
    Those are bits, in signals of one level, so that they take no room in a table.
    """

    def __init__(
        self, spec: RobotSpec, view: ObservationSpec, skills: Mapping[str, Loaded], tick: int
    ) -> None:
        self.loaded, self.space = list(skills.values()), Workspace(spec.model, spec.layout)
        needs = view.needs.union(*(each.policy.needs for each in self.loaded)) - {"command"}
        for name, (skill, _, _) in skills.items():
            needs |= self.space.needs(
                sorted(skill.variables), skill.abstraction.frame, f"policy.skills.{name}"
            )
        super().__init__(spec, replace(view, needs=needs), list(skills), tick)
        self._ongoing = {
            each.skill.policy: each for each in self.loaded if not isinstance(each.policy, Movement)
        }
        starts = [each.policy.controller(each.params).start for each in self.loaded]
        self.start = sum(starts) / len(starts) + 0 * self.start
        columns, poses = np.arange(spec.layout.size), [f"{name}.pose" for name in self.space.objects]
        self._posed = [
            at for name in poses if name in spec.layout for at in columns[spec.layout.slices[name]]
        ]
        self._words = -(-len(skills) // _BITS) * any(each.skill.initiation for each in self.loaded)
        if self._words:
            self.signals += (Signal("last_skill", low=0, high=len(skills), levels=len(skills) + 1),)
            self.signals += tuple(Signal(f"may_begin_{n}", levels=1) for n in range(self._words))
        if self._words and not all(signal.levels for signal in self.signals):
            raise InputError(
                "skills with conditions need a task of discrete states, such as `room`", "task.name"
            )

    def rewind(self) -> None:
        super().rewind()
        self._controllers = {key: each.policy.controller(each.params) for key, each in self._ongoing.items()}
        self._recent = deque[Array](maxlen=round(_STEADIED_S / self.spec.period_s))
        self._stroke: Controller | None = None
        self._opening: State | None = None
        self._last = self._faded = self.start

    def steadied(self, now: State) -> State:
        """With each object's pose as the median of its last readings. One alone would misplace a whole stroke."""
        if not (self._posed and self._recent):
            return now
        values = now.values.copy()
        values[self._posed] = np.median([*self._recent, values], axis=0)[self._posed]
        return replace(now, values=values)

    def may_begin(self, now: State) -> np.ndarray:
        now = self.steadied(now)
        return np.array([self._inside(skill.initiation, skill, now, now) for skill, _, _ in self.loaded])

    def succeeded(self, now: State) -> bool:
        """Whether the chosen skill's termination condition holds."""
        skill = self.loaded[self.choice].skill
        return self._opening is not None and self._inside(
            skill.termination, skill, self._opening, self.steadied(now)
        )

    def see(self, first: State, now: State) -> Array:
        if not self._words:
            return super().see(first, now)
        bits = np.append(self.may_begin(now), np.zeros(-len(self.names) % _BITS)).reshape(-1, _BITS)
        last = (self.choice + 1) * self.succeeded(now)
        return np.concatenate([super().see(first, now), [last], bits @ 2.0 ** np.arange(_BITS)])

    def allowed(self, states: Array) -> np.ndarray:
        if not self._words:
            return super().allowed(states)
        bits = states[:, -self._words :, None].astype(np.int64) >> np.arange(_BITS) & 1
        some = bits.reshape(len(states), -1)[:, : len(self.names)] > 0
        # Where none may begin, any choice is to wait.
        return np.asarray(some | ~some.any(axis=1, keepdims=True))

    def begin(self, choice: int, step: int) -> None:
        self._before = self.loaded[self.choice if step else choice].skill.policy
        self._stroke, self._opening, self._faded = None, None, self._last
        super().begin(choice, step)

    def command(self, step: int, now: State) -> Array:
        (skill, policy, params), period_s = self.loaded[self.choice], self.spec.period_s
        reading, now = now.values, self.steadied(now) if step == self.began else now
        self._recent.append(reading)
        if step == self.began and self._inside(skill.initiation, skill, now, now):
            self._opening = now
            self._stroke = None if skill.policy in self._ongoing else policy.controller(params)
        # These run on the trial's clock, so that a gait keeps its stride, and a feedback policy its memory.
        commands = {
            key: own.act(step * period_s, self._told(key, now)) for key, own in self._controllers.items()
        }
        if self._stroke:
            self._last = self._stroke.act((step - self.began) * period_s, now)
        elif self._opening:
            before = commands.get(self._before, self._faded)
            share = min((step - self.began + 1) * period_s / _FADE_S, 1.0)
            self._last = before + share * (commands[skill.policy] - before)
        return self._last

    def over(self, step: int, now: State) -> bool:
        if isinstance(self._stroke, Stroke):
            return (step - self.began) * self.spec.period_s >= self._stroke.lasts_s()
        return super().over(step, now)

    def _told(self, key: str, now: State) -> State:
        """A drivable gait stands while another policy's skill runs."""
        if (layout := self._ongoing[key].policy.spec.layout).size == now.layout.size:
            return now
        chosen = self.loaded[self.choice].skill
        command = (chosen.command if chosen.policy == key else None) or (0.0, 0.0, 0.0)
        return State(now.time_s, np.append(now.values, command), layout)

    def _inside(self, region: Region | None, skill: Skill, began: State, now: State) -> bool:
        if not region:
            return True
        values = self.space.read(region.variables, now.values[None], skill.abstraction.frame, began.values)
        return bool(region.distance(values[0]) <= 1)
