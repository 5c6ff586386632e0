"""One game of backgammon against a fixed opponent. A step is a turn of each, and a win scores 1."""

from dataclasses import replace
from typing import Any

import numpy as np

from robotrl.episode import Trace
from robotrl.games.backgammon import CHECKERS, PLACES, BackgammonView, Match, heuristic, rules
from robotrl.robot.command import Command
from robotrl.robot.observation import Signal
from robotrl.tasks.base import Outcome
from robotrl.tasks.external import ExternalEnv, ExternalOptions, Step, Steps
from robotrl.types import Array, Rng

_MOST_AFTERSTATES = 3060.0  # the ways to choose four checkers to move, of 15


class BackgammonOptions(ExternalOptions):
    steps: Steps = 250


class Backgammon(ExternalEnv):
    Options = BackgammonOptions
    unit = "wins"
    worst = 0.0
    has_success = True

    def __init__(self, options: Any) -> None:
        rules()  # which refuses at once if OpenSpiel is missing
        signals = (
            *(
                Signal(f"{side}_{n}", low=0, high=CHECKERS)
                for side in ("own", "other")
                for n in range(PLACES)
            ),
            *(Signal(f"{die}_die", low=0, high=6) for die in ("high", "low")),
        )
        super().__init__(
            options, "backgammon", signals, Command.ACTION, {"afterstate": (0.0, _MOST_AFTERSTATES)}
        )
        self.view = BackgammonView(**vars(self.view), match=lambda: self._match, opponent=self.opponent)
        self.spec = replace(self.spec, view=self.view)

    def opponent(self, board: np.ndarray, dice: np.ndarray, afterstates: np.ndarray) -> int:
        """The number of the afterstate that it chooses. A subclass may bring a stronger player."""
        return heuristic(board, dice, afterstates)

    def reset(self, rng: Rng) -> Array:
        self._match = Match(rng)
        return self._answered()

    def step(self, command: Array) -> Step:
        match = self._match
        match.play(min(round(command[0]), len(match.afterstates) - 1))
        return Step(self._answered(), float(match.winner == 0), match.over)

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        return Outcome(float(trace.rewards.sum()), bool(trace.rewards.any()))

    def _answered(self) -> Array:
        match = self._match
        if answers := match.mover == 1 and not match.over:
            match.turn(self.opponent)
        if match.over:
            return np.append(match.last[::-1] if answers else match.last, [0.0, 0.0])
        return np.append(match.board, match.dice).astype(float)
