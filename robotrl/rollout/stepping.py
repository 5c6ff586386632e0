"""Trials that a learner steps by itself, with a reward for each step. A trial's rewards add up to its score."""

from collections.abc import Sequence

import numpy as np

from robotrl.env.environment import Environment
from robotrl.episode import Ending, Episode, Proposal, Scenario
from robotrl.errors import RobotFault
from robotrl.robot.state import Transition
from robotrl.rollout.scheduler import MAX_REPEATS
from robotrl.types import Array, Rng

# A task that rewards only whole traces sees the first observation, and at least this many last ones.
_WINDOW = 100
_NO_PROPOSAL = Proposal(np.zeros(0))


class SteppedTrials:
    def __init__(self, environment: Environment) -> None:
        self.environment, self._task = environment, environment.task
        self._paid, self._window_paid = np.zeros((2, environment.robots.size))
        self._since = [0] * environment.robots.size

    def begin(
        self,
        rows: list[int],
        starts: Array,
        generators: Sequence[Rng],
        scenarios: Sequence[Scenario | None] = (),
    ) -> None:
        """`starts` and `generators` have one for every row, and any `scenarios` one for each of these."""
        environment, waiting, staged = self.environment, rows, dict(zip(rows, scenarios, strict=False))
        for _ in range(MAX_REPEATS + 1):
            rngs = [np.random.default_rng(generators[row].integers(2**63)) for row in waiting]
            waiting = environment.reset(waiting, starts[waiting], rngs, list(map(staged.get, waiting)))
            failed = [environment.episode(row, _NO_PROPOSAL) for row in waiting]
            if not failed or failed[0].ending is Ending.FAULT:
                break
        if failed:
            raise RobotFault(f"the trial could not begin: {failed[0].detail}")
        self._paid[rows] = self._window_paid[rows] = 0.0
        for row in rows:
            self._since[row] = 0

    def advance(self, commands: Array) -> dict[int, Episode]:
        """A step with no rewards. Returns the episodes that it ended."""
        environment = self.environment
        episodes = {row: environment.episode(row, _NO_PROPOSAL) for row in environment.step(commands)}
        for episode in episodes.values():
            if episode.ending is Ending.FAULT:
                raise RobotFault(episode.detail)
        return episodes

    def step(self, commands: Array) -> tuple[Array, dict[int, Episode]]:
        """Each row's reward, and the episodes that ended."""
        environment = self.environment
        before, rows = environment.state, environment.running
        episodes = self.advance(commands)  # a real robot parks before anything else is worked out
        back = self._task.looks_back
        earlier = before if back == 1 else environment.recorder.earlier(back)
        steps = Transition(environment.first, before, environment.state, environment.robots.applied, earlier)
        if (rewards := self._task.step_rewards(steps)) is None:
            rewards = np.zeros(len(self._paid))
            rewards[rows] = [self._from_trace(row) for row in rows]
        rewards = np.where(np.isfinite(rewards), rewards, 0.0)  # of a reading that has not come yet
        for row, episode in episodes.items():
            if episode.score is not None:
                rewards[row] = episode.score - self._paid[row]
        self._paid += rewards
        return rewards, episodes

    def _from_trace(self, row: int) -> float:
        def total() -> float:
            return float(self._task.rewarded(recorder.trace(row, since=self._since[row])).rewards.sum())

        recorder, before = self.environment.recorder, self._window_paid[row]
        self._window_paid[row] = after = total()
        if recorder.steps(row) - self._since[row] >= 2 * _WINDOW:
            self._since[row] += _WINDOW
            self._window_paid[row] = total()
        return float(after - before)


def terminated(episode: Episode) -> bool:
    return episode.terminal or episode.ending is Ending.STOPPED
