"""Q-learning on features of state and action, w ← w + α·δ·φ, run over each trial once it has ended.

At the end a table gets as many games of its own, so that the report can show what the features are worth.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from robotrl.episode import Episode, Proposal
from robotrl.errors import InputError
from robotrl.games.pacman import MOVES, Pacman, pacman_of
from robotrl.learn.base import Problem, Searcher
from robotrl.learn.values.base import Share
from robotrl.options import Options
from robotrl.policies.action_features import epsilon_greedy
from robotrl.policies.values.policy import MOST_WEIGHT
from robotrl.types import Array, Json, Rng

_TABLE_RATE = 0.5
_TABLE_TESTS = 100


class ApproximateQOptions(Options):
    discount: Share = 0.9
    epsilon: Share = 0.1  # falls evenly to zero over the run, as does the rate
    rate: Annotated[float, Field(gt=0)] = 0.05
    table: bool = True


class ApproximateQ(Searcher):
    Options = ApproximateQOptions
    keeps_traces = True
    policies = ("action-features",)

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        self._game = pacman_of(problem.spec.view, "search.method")
        self._weights, self._told = self.parameters.start.copy(), 0

    def ask(self, rng: Rng) -> list[Proposal]:
        self._rng = rng
        return [Proposal(self.recommend(), explore=self.options.epsilon * self._left(self._told))]

    def tell(self, episodes: Sequence[Episode]) -> None:
        for episode in episodes:
            with np.errstate(over="ignore", invalid="ignore"):
                self._learn(episode)
            self._told += 1
        if not abs(self._weights).max() < MOST_WEIGHT:
            raise InputError(f"the weights diverged after trial {self._told}; lower this", "search.rate")
        if self.options.table and self._told == self.problem.trials:
            self.problem.desk.kept("table", 1, self._table)

    def recommend(self) -> Array:
        # Six digits are the same on any processor, so a resumed run replays.
        return np.array([float(f"{weight:.6g}") for weight in self._weights])

    def _left(self, trials: int) -> float:
        return 1 - trials / self.problem.trials

    def _learn(self, episode: Episode) -> None:
        assert episode.trace is not None
        trace, weights, rate = episode.trace, self._weights, self.options.rate * self._left(self._told)
        states = trace.observations.astype(np.int64)
        after = self._game.features(states[:1])[0]
        for step, (move, reward) in enumerate(
            zip(trace.applied.argmax(axis=1), trace.rewards, strict=True), 1
        ):
            taken, after = after[move], self._game.features(states[step : step + 1])[0]
            onward = 0.0 if episode.terminal and step == len(trace.rewards) else (after @ weights).max()
            weights += rate * (reward + self.options.discount * onward - taken @ weights) * taken

    def _table(self) -> Json:
        table = Table(self._game, self.problem.steps, self.options.discount)
        learning = []
        for trial in range(self.problem.trials):
            self.problem.desk.thinking("Training a table, to compare", trial / self.problem.trials)
            learning.append(table.play(self.options.epsilon * self._left(trial), _TABLE_RATE, self._rng)[0])
        states = len(table.values)
        scores, wins = zip(*(table.play(0.0, 0.0, self._rng) for _ in range(_TABLE_TESTS)), strict=True)
        self.problem.desk.thinking("Training a table, to compare", 1.0)
        return {"learning": learning, "states": states, "scores": list(scores), "wins": sum(wins)}


class Table:
    """The same rule, with a value for each state and move."""

    def __init__(self, game: Pacman, steps: int, discount: float) -> None:
        self._game, self._steps, self._discount = game, steps, discount
        self.values = defaultdict[bytes, Array](lambda: np.zeros(len(MOVES)))

    def play(self, epsilon: float, rate: float, rng: Rng) -> tuple[float, bool]:
        """One game's score, and whether it was won."""
        states, score = self._game.start(1, rng), 0.0
        for _ in range(self._steps):
            values = self.values[states.tobytes()]
            move = epsilon_greedy(values, epsilon, rng)
            states, (reward,), (over,) = self._game.step(states, np.array([move]), rng)
            onward = 0.0 if over else self.values[states.tobytes()].max()
            values[move] += rate * (reward + self._discount * onward - values[move])
            score += float(reward)
            if over:
                break
        return score, bool(self._game.cleared(states)[0])
