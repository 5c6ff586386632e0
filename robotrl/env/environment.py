"""The one step, over a batch. Training, evaluation, Gymnasium, games, sweeps and hardware trials all take it.

commands → limiter → backend → reading → monitor → record → who is done
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from robotrl.env.recorder import Recorder
from robotrl.env.robots import Endings, Finished, Robots
from robotrl.episode import Ending, Episode, Proposal, Scenario, Trace
from robotrl.errors import InputError, MeasurementFailed, OutOfSight, RobotFault, SafetyStop
from robotrl.robot.state import State, States
from robotrl.safety.heat import CurrentMeter
from robotrl.tasks.base import Task
from robotrl.types import Array, Rng

_CAPPED, _AS_DRAWN = Finished(), Scenario(0)
_REFUSED = ("command", "duration")  # these limits stop a trial before its step is taken


class Environment:
    """A real robot is a batch of one. Rows begin and end their trials each in their own time."""

    state: States  # what a policy sees
    first: States  # and what it saw as each trial began

    def __init__(self, robots: Robots, task: Task) -> None:
        self.robots, self.task, self._layout = robots, task, task.spec.layout
        self.running: list[int] = []
        self.recorder = Recorder(
            robots.size, task.steps, self._layout, len(task.spec.model.joints or task.spec.commands)
        )
        self._ended: dict[int, tuple[Exception, State]] = {}
        self._meter = CurrentMeter(task.spec.model, task.steady_after_s)
        self._arrives = type(task).arrived is not Task.arrived
        self._commands = np.zeros((robots.size, task.steps + 1, 3)) if task.steered else None

    def reset(
        self, rows: list[int], starts: Array, rngs: Sequence[Rng], scenarios: Sequence[Scenario | None] = ()
    ) -> list[int]:
        """Begin a trial in each of these rows. Returns those that ended before their first step."""
        others, self.running, task = self.running, sorted({*self.running, *rows}), self.task
        staged = {row: own for row, own in zip(rows, scenarios, strict=False) if own}
        self.robots.stage(staged)
        endings = self.robots.begin(rows, starts, rngs)
        for row, rng in zip(rows, rngs, strict=True):
            own = staged.get(row, _AS_DRAWN)
            self.recorder.rewind(
                row, round(own.duration_s / task.spec.period_s) if own.duration_s else task.steps
            )
            if self._commands is not None:
                self._commands[row] = task.steer(own, rng.spawn(1)[0])
        self.state = self._steered(self.robots.state)
        self.recorder.begin(rows, self._steered(self.robots.reading))
        first = self.first.values.copy() if others else self.state.values.copy()
        first[rows] = self.state.values[rows]
        self.first = replace(self.state, values=first)
        return self._end(endings)

    def step(self, requested: Array) -> list[int]:
        """One control period for the rows that are running. Returns those whose trial it ended."""
        robots, recorder = self.robots, self.recorder
        endings = robots.step(self.running, requested)
        over = dict.fromkeys(recorder.tick(), _CAPPED)
        self.state = self._steered(robots.state)
        recorder.write(self._steered(robots.reading), requested, robots.applied, robots.paid)
        for row in self.running if self._arrives else ():
            if self.task.arrived(self.first.row(row), self.state.row(row)):
                over[row] = Finished(terminal=True)
        return self._end({**over, **endings}) if over or endings else []

    def park(self, row: int) -> None:
        """Stop a robot whose trial is over. Raises whatever ended the trial badly."""
        ending = self._ended[row][0]
        self.robots.park(row, ending)
        if not isinstance(ending, Finished | OutOfSight):  # the task scores what was seen
            raise ending

    def abandon(self) -> None:
        """Stop every robot that is not parked yet."""
        self.running = []
        self.robots.park(0, None)

    def episode(
        self,
        row: int,
        proposal: Proposal,
        noise: Array | None = None,
        decisions: Callable[[int, State], Array] | None = None,
    ) -> Episode:
        """Park and score a trial that is over. Stops, faults and failed measurements are Episodes too."""
        task, (ending, last) = self.task, self._ended[row]

        def traced() -> Trace:
            trace = self.recorder.trace(row, noise, ground=self.robots.ground(row))
            return replace(trace, decisions=decisions(len(trace.applied), last)) if decisions else trace

        try:
            self.park(row)
            trace = traced()
            measures = self.robots.measure(row, trace) | self._meter.measures(trace)
            outcome = task.scored(trace := task.rewarded(trace), measures)
            if not math.isfinite(outcome.score):
                raise MeasurementFailed(f"the task gave a score of {outcome.score}")
        except SafetyStop as stop:
            trace, success = task.rewarded(traced()), False if task.has_success else None
            score, measures = task.stopped_score(len(trace.applied)), self._meter.measures(trace)
            return Episode(proposal, Ending.STOPPED, score, success, stop.limit, stop.detail, measures, trace)
        except MeasurementFailed as failure:
            return Episode(proposal, Ending.UNMEASURED, detail=str(failure))
        except RobotFault as fault:
            return Episode(proposal, Ending.FAULT, detail=str(fault))
        if outcome.score < task.worst:
            raise InputError(
                f"a trial scored {outcome.score:g}, below the task's `worst`; lower that", "task.name"
            )
        return Episode(
            proposal,
            Ending.FINISHED,
            outcome.score,
            outcome.success,
            measures=measures | outcome.measures,
            trace=trace,
            terminal=isinstance(ending, Finished) and ending.terminal,
        )

    def _end(self, endings: Endings) -> list[int]:
        ended = [row for row in self.running if row in endings]
        for row in ended:
            ending = endings[row]
            self.recorder.stop(row, not (isinstance(ending, SafetyStop) and ending.limit in _REFUSED))
            self._ended[row] = ending, self.state.row(row)
        self.running = [row for row in self.running if row not in endings]
        return ended

    def _steered(self, states: States) -> States:
        """With the task's command as a last channel."""
        if self._commands is None:
            return states
        now = self._commands[
            np.arange(len(self._commands)), np.minimum(self.recorder.all_steps(), self.task.steps)
        ]
        return States(
            states.times_s, np.concatenate([states.values, now], axis=1), self._layout, states.images
        )
