"""A batch of simulated trials without end, for a learner that takes single steps. A row that ends begins again."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotrl.episode import Ending, Scenario
from robotrl.errors import InputError
from robotrl.policies.neural.base import Actor, NetworkIO
from robotrl.robot.state import States
from robotrl.rollout.loop import Rollout
from robotrl.rollout.stepping import SteppedTrials, terminated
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
        self.scores: list[float] = []  # of the trials that have finished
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


class Shaping(ABC):
    """A learner's own trials and rewards in place of the task's. It may read all that the simulator knows."""

    size: int  # of what is `privileged`
    stop_reward: float

    @abstractmethod
    def begin(self, rows: list[int], rng: Rng) -> list[Scenario]: ...

    @abstractmethod
    def rewards(self, before: States, after: States, io: NetworkIO) -> Array:
        """For one control period."""

    @abstractmethod
    def privileged(self, io: NetworkIO) -> Array:
        """What only a critic sees. It follows each observation."""


class RobotStream(Stream):
    """Simulated robots, within their limits. A step lasts for as many control periods as the policy holds an action."""

    def __init__(self, rollout: Rollout, size: int) -> None:
        assert isinstance(rollout.policy, Actor)
        super().__init__(size, rollout.policy.hold * rollout.task.spec.period_s)
        self._rollout, self._policy = rollout, rollout.policy
        # A learner may set these before it resets.
        self.params = rollout.policy.parameters.start
        self.shaping: Shaping | None = None

    def reset(self, rng: Rng) -> NDArray[Any]:
        self._trials = SteppedTrials(self._rollout.environment(self.size))
        self._io, (self._rng, *self._rngs) = (
            self._policy.batch_io(self.size, self.params),
            rng.spawn(self.size + 1),
        )
        return self._begun(list(range(self.size)))

    def step(self, actions: NDArray[Any]) -> Stepped:
        environment, io, shaping = self._trials.environment, self._io, self.shaping
        rewards, (terminal, ended), scores = np.zeros(self.size), np.zeros((2, self.size), bool), []
        for _ in range(self._policy.hold):
            commands = io.commands(before := environment.state, actions)
            if shaping:
                episodes, paid = (
                    self._trials.advance(commands),
                    shaping.rewards(before, environment.state, io),
                )
            else:
                paid, episodes = self._trials.step(commands)
            rewards += np.where(ended, 0.0, paid)
            for row, episode in episodes.items():
                ended[row], terminal[row], stopped = (
                    True,
                    terminated(episode),
                    episode.ending is Ending.STOPPED,
                )
                rewards[row] += shaping.stop_reward if shaping and stopped else 0.0
                scores += (
                    [episode.score] if episode.ending is Ending.FINISHED and episode.score is not None else []
                )
                self.stops += stopped
            if not environment.running:
                break
        reached, rows = self._observed(), ended.nonzero()[0].tolist()
        self.count(self.size, scores)
        return Stepped(self._begun(rows) if rows else reached, rewards, terminal, ended, reached)

    def close(self) -> None:
        self._rollout.close()

    def _begun(self, rows: list[int]) -> NDArray[Any]:
        self._io.restart(rows)
        scenarios = self.shaping.begin(rows, self._rng) if self.shaping else ()
        self._trials.begin(rows, self._io.starts, self._rngs, scenarios)
        return self._observed()

    def _observed(self) -> NDArray[Any]:
        seen = self._io.observe(self._trials.environment.state)
        return np.hstack([seen, self.shaping.privileged(self._io)]) if self.shaping else seen
