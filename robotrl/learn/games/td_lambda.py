"""TD-Gammon (Tesauro 1995): one network plays both sides, greedily, since the dice do the exploring.

It is TD(λ) in its forward view. Many games go on for a stretch, and then each board is fitted to its λ-return.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.special import expit

from robotrl.games.backgammon import Games, encode, wins, won
from robotrl.learn.base import Problem
from robotrl.learn.neural.base import Arrays, Checks, Envs, OnlineLearner, OnlineOptions, Share, Steps
from robotrl.policies.neural.afterstates import AfterstateValues
from robotrl.rollout.streams import Stream
from robotrl.types import Array, Rng

if TYPE_CHECKING:
    from robotrl.learn.games.win_chances import WinChances

_STRETCH = 32  # moves of each game between two fits


class TdOptions(OnlineOptions):
    steps: Steps = 2_000_000
    envs: Envs = 64
    rounds: Annotated[int, Field(ge=1, le=1000)] = 10
    trace: Share = 0.7
    rate: PositiveFloat = 2e-3  # Adam's. It falls evenly to zero
    test_games: Checks = 100  # against the task's opponent, after each round. Nothing is learnt from them


class TdLambda(OnlineLearner):
    Options = TdOptions
    policies = ("afterstates",)

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        assert isinstance(problem.policy, AfterstateValues)
        self._policy, self._games = problem.policy, 0

    @cached_property
    def _fit(self) -> "WinChances":
        from robotrl.learn.games.win_chances import WinChances

        return WinChances(self._policy.networks["value"])

    def learn(self, stream: Stream, until: int, rng: Rng) -> dict[str, float]:
        options, own, testing = self.options, *rng.spawn(2)
        if not stream.steps:
            self._fit.draw(own)
        games, losses = Games(options.envs, own), []
        while stream.steps < until:
            boards, values, ended, over = self._played(games)
            targets = lambda_returns(values, ended, over, np.where(won(boards), 1.0, 0.5), options.trace)
            # A board in the middle of a double is no afterstate, and the last moves only lend their values.
            rate = options.rate * max(1 - stream.steps / options.steps, 0.0)
            inputs = encode(boards[:-1].reshape(-1, *boards.shape[2:]))
            losses.append(self._fit.fit(inputs, targets.ravel(), ended[:-1].ravel(), rate, own))
            self._games += int(over.sum())
            stream.count(over.size)
        players = self._policy.player(self.recommend(), testing), self._policy.view.opponent
        stream.count(0, [float(wins(*players, testing)) for _ in range(options.test_games)])
        return {"games": self._games, "loss": float(np.mean(losses))}

    def recommend(self) -> Array:
        return self._policy.with_weights(self._fit.weights())

    def state(self) -> Arrays:
        return self._fit.state() | {"games": np.array(self._games)}

    def restore(self, state: Arrays) -> None:
        self._games = int(state["games"])
        self._fit.restore(state)

    def _played(self, games: Games) -> list[np.ndarray]:
        """(moves, games) of each: the chosen board, its value, and whether it ended the turn, and the game.

        Each half of a double is chosen as if it were the whole turn, which saves listing every pair of halves.
        """
        log_odds, rows = self._policy.log_odds(self._fit.weights()), []
        for _ in range(_STRETCH + 1):
            owners, actions, boards = games.afterstates()
            best = _greatest(values := log_odds(boards), owners)
            rows.append((boards[best], expit(values[best]), *games.play(actions[best], boards[best])))
        return list(map(np.array, zip(*rows, strict=True)))


def lambda_returns(values: Array, ended: np.ndarray, over: np.ndarray, results: Array, trace: float) -> Array:
    """The mover's chance of winning after each move but the last. Each array is (moves, games).

    `results` count where the game is `over`. A move that has not `ended` its turn is passed over.
    """
    targets, onward = np.zeros_like(values[:-1]), values[-1]
    for move in reversed(range(len(targets))):
        targets[move] = np.where(over[move], results[move], 1 - onward)
        onward = np.where(ended[move], values[move] + trace * (targets[move] - values[move]), onward)
    return targets


def _greatest(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """For each owner, the first row of its greatest value. An owner's rows are together."""
    firsts = np.searchsorted(owners, np.arange(owners[-1] + 1))
    # Not ==, so that a network that has diverged to NaN still moves, and is refused at the round's end.
    rows = np.flatnonzero(~(values < np.maximum.reduceat(values, firsts)[owners]))
    return np.asarray(rows[np.searchsorted(rows, firsts)])
