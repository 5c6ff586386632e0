"""A batch of simulated trials without end, for a learner that takes single steps. A row that ends begins again."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotrl.errors import InputError
from robotrl.policies.neural.base import NetworkIO
from robotrl.robot.state import States
from robotrl.tasks.external import ExternalEnv
from robotrl.types import Array, Rng

_SHOW_EVERY_S = 0.5
_RECENT = 100


class Stepped(NamedTuple):
    observations: NDArray[Any]  # to act on next: of a new trial, where one ended
    rewards: Array
    terminal: NDArray[np.bool_]  # nothing follows, as after a safety stop but not at the step cap
    ended: NDArray[np.bool_]
    reached: NDArray[Any]  # what each action led to, also where its trial ended


class Stream(ABC):
    """Observations and actions are the policy's network's: see `NetworkIO`."""

    def __init__(self, size: int, period_s: float) -> None:
        self.size, self._period_s = size, period_s
        self.scores: list[float] = []  # of the trials that have ended
        self.stops = 0
        self.count_from(0, lambda *_: None)

    def count_from(self, steps: int, show: Callable[[int, float | None], None]) -> None:
        self.steps, self._first, self._show, self._shown_s = steps, steps, show, time.monotonic()

    def count(self, steps: int, scores: Sequence[float] = ()) -> None:
        """`step` calls this. So does a learner that plays by itself, for its steps and its finished trials."""
        self.steps += steps
        self.scores += scores
        if (now_s := time.monotonic()) > self._shown_s + _SHOW_EVERY_S:
            self._shown_s = now_s
            self._show(self.steps, float(np.mean(self.scores[-_RECENT:])) if self.scores else None)

    @property
    def seconds(self) -> float:
        """Of experience."""
        return (self.steps - self._first) * self._period_s

    @abstractmethod
    def reset(self, rng: Rng) -> NDArray[Any]:
        """Begin every row. The stream keeps a generator of its own from this one."""

    @abstractmethod
    def step(self, actions: NDArray[Any]) -> Stepped: ...

    def close(self) -> None:  # noqa: B027
        """Safe to call again."""


class ExternalStream(Stream):
    """Copies of an external environment, which has no limit but its step cap."""

    def __init__(self, task: ExternalEnv, io: Callable[[int], NetworkIO], size: int) -> None:
        super().__init__(size, task.spec.period_s)
        if task.options.reward:
            raise InputError(
                "this searcher takes the environment's own rewards; leave this out", "task.reward"
            )
        self._task, self._open_io = task, io

    def reset(self, rng: Rng) -> NDArray[Any]:
        self._io, self._envs = self._open_io(self.size), self._task.batch(self.size, rng.spawn(1)[0])
        self._ages, self._returns = np.zeros((2, self.size))
        return self._observed(self._envs.reset(list(range(self.size))))

    def step(self, actions: NDArray[Any]) -> Stepped:
        values, rewards, terminal, capped = self._envs.step(self._io.commands(self._states, actions))
        self._ages += 1
        self._returns += rewards
        ended = terminal | capped | (self._ages >= self._task.steps)
        observations = reached = self._observed(values)
        scores = []
        if rows := ended.nonzero()[0].tolist():
            scores, values = self._returns[rows].tolist(), values.copy()
            values[rows], self._ages[rows], self._returns[rows] = self._envs.reset(rows), 0, 0
            self._io.restart(rows)
            observations = self._observed(values)
        self.count(self.size, scores)
        return Stepped(observations, rewards, terminal, ended, reached)

    def _observed(self, values: NDArray[Any]) -> NDArray[Any]:
        self._states = States(self._ages, values, self._task.spec.layout)
        return self._io.observe(self._states)
