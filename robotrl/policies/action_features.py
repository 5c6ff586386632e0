"""Take the move of highest value, Q(s, a) = w·φ(s, a). The weights mean the same on any map."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from robotrl.games.pacman import FEATURES, MOVES, pacman_of
from robotrl.policies.base import Controller, Policy
from robotrl.policies.parameters import Parameter
from robotrl.policies.values.policy import MOST_WEIGHT
from robotrl.robot.command import Command
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.types import Array, Rng


class ActionFeatures(Policy):
    commands = tuple(Command)  # so that another task is refused by name

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        self.game = pacman_of(spec.view, "policy.name")
        super().__init__(spec, options)

    def declare(self) -> Iterator[Parameter]:
        return (Parameter(name, "points", 0.0, -MOST_WEIGHT, MOST_WEIGHT) for name in FEATURES)

    def controller(self, params: Array) -> Controller:
        return self.explorer(params, 0.0, np.random.default_rng(0))

    def explorer(self, params: Array, amount: float, rng: Rng) -> Controller:
        commands = np.eye(len(MOVES))

        def act(_: float, state: State) -> Array:
            values = self.game.features(state.values[None].astype(np.int64))[0] @ params
            return np.asarray(commands[epsilon_greedy(values, amount, rng)])

        return Controller(self.spec.model.home, act)


def epsilon_greedy(values: Array, epsilon: float, rng: Rng) -> int:
    """Ties are broken at random."""
    best = np.flatnonzero(~(values < values.max()) | (rng.random() < epsilon))
    return int(best[rng.integers(len(best))])
