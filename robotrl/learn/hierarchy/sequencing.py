"""Trials in which an agent chooses one skill after another, and the executions that they leave."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from robotrl.episode import Ending, Episode, Proposal, Trace
from robotrl.policies.base import Controller, Controllers, Policy, PolicyOptions
from robotrl.policies.parameters import Parameter
from robotrl.policies.values.skills import Skills
from robotrl.robot.state import State, States
from robotrl.store.skills import Execution
from robotrl.tasks.base import Task, TaskOptions
from robotrl.types import Array, Rng

_SPARE_S = 5.0  # no skill begins this near the trial's end


def last_start_s(duration_s: float) -> float:
    return duration_s - min(_SPARE_S, duration_s / 2)


class Situation(NamedTuple):
    reading: Array
    state: Array  # the workspace's variables
    may_begin: np.ndarray


class Agent(Protocol):
    def choose(self, now: Situation) -> int | None:
        """The next skill's number, or None to end the trial."""


class Sequencer(Policy):
    """Each trial has a new agent, since a real robot's trial is run in simulation first."""

    searched = False
    side_by_side = True

    def __init__(self, skills: Skills, new_agent: Callable[[Rng], Agent], duration_s: float) -> None:
        self.skills, self._new_agent, self._last_s = skills, new_agent, last_start_s(duration_s)
        self.needs = skills.view.needs | skills.space.needs(skills.space.state_names, None, "task.objects")
        self.agents: list[Agent] = []  # of the last batch
        self.done = False
        super().__init__(skills.spec, PolicyOptions())

    def declare(self) -> Iterator[Parameter]:
        return iter(())

    def controller(self, params: Array) -> Controller:
        return self.explorer(params, 0.0, np.random.default_rng(0))

    def controllers(self, proposals: Sequence[Proposal], rngs: Sequence[Rng]) -> Controllers:
        """The batch goes on until its last agent has done."""
        self.agents, self.done = [], False
        each = super().controllers(proposals, rngs)

        def act(step: int, states: States, rows: list[int]) -> Array:
            self.done = True
            return each.act(step, states, rows)

        return replace(each, act=act)

    def explorer(self, params: Array, amount: float, rng: Rng) -> Controller:
        skills, space, rows = copy(self.skills), self.skills.space, list[list[float]]()
        agent, done, command = self._new_agent(rng), False, skills.start
        self.agents.append(agent)
        skills.rewind()

        def act(time_s: float, now: State) -> Array:
            nonlocal command, done
            step = round(time_s / self.spec.period_s)
            if not done and (step == 0 or skills.over(step, now)):
                reading, may_begin = skills.steadied(now).values, skills.may_begin(now)
                (state,) = space.read(space.state_names, reading[None])
                choice = agent.choose(
                    Situation(reading, state, may_begin)
                )  # however late, it sees how things stand
                choice = choice if time_s < self._last_s else None
                rows.append(
                    [step, -1 if choice is None else choice, skills.succeeded(now), *state, *may_begin]
                )
                done = choice is None
                if choice is not None:
                    skills.begin(choice, step)
            self.done &= done
            command = command if done else skills.command(step, now)
            return command

        return Controller(skills.start, act, lambda *_: np.array(rows or np.zeros((0, 2)), dtype=float))

    def executions(self, episode: Episode, trial: int) -> list[Execution]:
        """One that a limit cut short has no state after it."""
        if not (trace := episode.trace):
            return []
        names, size, found = self.skills.names, len(self.skills.space.state_names), []
        later = [*trace.decisions[1:], *[None] * (episode.ending is Ending.STOPPED)]
        for row, then in zip(trace.decisions, later, strict=False):
            if row[1] < 0:
                break
            steps = trace.rewards[int(row[0]) : None if then is None else int(then[0])]
            found.append(
                Execution(
                    trial=trial,
                    skill=names[int(row[1])],
                    before=row[3 : 3 + size].round(5).tolist(),
                    after=None if then is None else then[3 : 3 + size].round(5).tolist(),
                    could_begin=tuple(names[at] for at in np.flatnonzero(row[3 + size :])),
                    succeeded=then is not None and bool(then[2]),
                    reward=round(float(steps.sum()), 6),
                    seconds=round(len(steps) * self.spec.period_s, 6),
                )
            )
        return found


class Sequenced(Task):
    """A task's rewards, in a trial that lasts until the agent has done."""

    worst = -1e9

    def __init__(self, task: Task, sequencer: Sequencer, duration_s: float) -> None:
        super().__init__(task.spec, TaskOptions(duration_s=duration_s))
        self._task, self._sequencer, self.unit = task, sequencer, task.unit

    def arrived(self, first: State, now: State) -> bool:
        return self._sequencer.done

    def rewards(self, trace: Trace) -> Array:
        return self._task.rewarded(trace).rewards
