"""Of all the boards that the dice allow, go to the one from which a network gives the best chance of winning."""

from collections.abc import Callable
from typing import Any

import numpy as np

from robotrl.games.backgammon import INPUTS, Player, backgammon_of, encode, won
from robotrl.policies.action_features import epsilon_greedy
from robotrl.policies.base import Controller, PolicyOptions
from robotrl.policies.neural.base import NetworkPolicy
from robotrl.policies.neural.network import Activation, Hidden, Network
from robotrl.robot.command import Command
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.types import Array, Json, Rng

_CERTAIN = 30.0  # in log odds


class AfterstateOptions(PolicyOptions):
    hidden: Hidden = (80,)
    activation: Activation = "relu"


class AfterstateValues(NetworkPolicy):
    Options = AfterstateOptions  # type: ignore[assignment]
    commands = tuple(Command)  # so that another task is refused by name

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        self.view = backgammon_of(spec.view, "policy.name")
        self.networks = {"value": Network((INPUTS,), 1, options.hidden, activation=options.activation)}
        super().__init__(spec, options)

    def log_odds(self, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function of boards: that the side which has just moved will win."""
        network = self.networks["value"].bound(weights)
        return lambda boards: np.where(won(boards), _CERTAIN, network(encode(boards))[:, 0])

    def player(self, params: Array, rng: Rng) -> Player:
        """Ties are broken at random, so an untrained network plays at random."""
        log_odds = self.log_odds(self.weights(params)["value"])
        return lambda board, dice, afterstates: epsilon_greedy(log_odds(afterstates), 0.0, rng)

    def controller(self, params: Array) -> Controller:
        return self.explorer(params, 0.0, np.random.default_rng(0))

    def explorer(self, params: Array, amount: float, rng: Rng) -> Controller:
        player = self.player(params, rng)

        def act(time_s: float, state: State) -> Array:
            match = self.view.match()
            return np.array([player(match.board, match.dice, match.afterstates)], dtype=float)

        return Controller(self.spec.model.home, act)

    def about(self) -> Json:
        return {
            "inputs": "for the side that has moved, then the other; for its bar, its 24 points in the order that it "
            "passes them, and its checkers borne off: n >= 1, n >= 2, n >= 3, max(n - 3, 0) / 2",
            "outputs": "the log odds that the side that has moved will win",
        }
