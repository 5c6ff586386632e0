"""A robot behind SafeRobot, as a batch of one. It is homed before a trial, and parked after it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from robotrl.env.robots import Endings, Finished, Robots
from robotrl.episode import Trace
from robotrl.errors import MeasurementFailed, OutOfSight, RobotFault, SafetyStop
from robotrl.robot.state import State, States
from robotrl.safety.robot import SafeRobot
from robotrl.safety.strain import strain
from robotrl.tasks.base import Task
from robotrl.types import Array, Rng

_MAX_WAIT_S = 60.0
_ENDINGS = (SafetyStop, OutOfSight, MeasurementFailed, RobotFault)


class _Abandoned(Exception):
    pass


class OneRobot(Robots):
    def __init__(self, robot: SafeRobot, task: Task) -> None:
        self.robot, self._task, self._in_place = robot, task, False
        self._powered = ExitStack()
        layout = robot.spec.layout
        self.reading = self.state = States.of(State(0.0, np.full(layout.size, np.nan), layout))

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Meanwhile a trial begins from where the robot is, and nobody is asked to put it at its start."""
        self._in_place = True
        try:
            yield
        finally:
            self._in_place = False

    def begin(self, rows: list[int], starts: Array, rngs: Sequence[Rng]) -> Endings:
        robot = self.robot
        try:
            if not self._in_place:
                robot.reset(rngs[0])
            self._powered.enter_context(robot.powered())
            try:
                states = [robot.home(starts[0])]
                if self._task.withdraws:
                    robot.park_by_way_of(starts[0])
                while waiting := self._task.unready(states):
                    if states[-1].time_s - states[0].time_s > _MAX_WAIT_S:
                        raise MeasurementFailed(f"after {_MAX_WAIT_S:g} s at the start, {waiting}")
                    states.append(robot.hold())
            finally:
                self.reading, self.state, self.applied = self.robot.as_batch()
        except _ENDINGS as ending:
            return {0: ending}
        return {}

    def step(self, rows: list[int], requested: Array) -> Endings:
        endings = {}
        try:
            self.robot.step(requested[0])
        except _ENDINGS as ending:
            endings[0] = ending
        self.reading, self.state, self.applied = self.robot.as_batch()
        return endings

    def park(self, row: int, ending: Exception | None) -> None:
        try:
            with suppress(_Abandoned), self._powered:
                if not isinstance(ending, Finished | OutOfSight):
                    raise ending or _Abandoned
        except RobotFault:
            # A real trial that ran to its end is too expensive to lose to a fault in parking. The fault stays
            # latched, and ends the run once the trial is saved.
            if not (self.robot.attended and isinstance(ending, Finished)):
                raise

    def measure(self, row: int, trace: Trace) -> dict[str, float]:
        return self.robot.measure() | {"strain": strain(trace, self.robot.limits)}

    def raise_if_interrupted(self) -> None:
        self.robot.raise_if_interrupted()

    def close(self) -> None:
        try:
            self.park(0, None)
        finally:
            self.robot.close()
