"""A network's values of a few moves, for commands that are continuous. It takes the move of highest value."""

import itertools
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from robotrl.errors import InputError, suggest
from robotrl.options import Interval
from robotrl.policies.base import Controller, GaitOptions
from robotrl.policies.neural.base import NetworkOptions, NetworkPolicy
from robotrl.policies.neural.network import Network
from robotrl.policies.neural.reactive import Inputs
from robotrl.policies.values.choices import Choices, Commands, JointMoves
from robotrl.policies.values.policy import epsilon_greedy
from robotrl.robot.command import Command
from robotrl.robot.joint_signals import joint_signals
from robotrl.robot.spec import RobotSpec
from robotrl.types import Array, Json, Rng

_MOST_TOGETHER = 3  # joints, which have 26 moves
_MOVE_S = 0.3  # for a servo's whole stride, and for holding an effort:
_EFFORT_S = 0.1
_WAYS = {-1: "down", 1: "up"}


class QNetworkOptions(NetworkOptions, GaitOptions):
    levels: Annotated[int, Field(ge=2, le=100)] = 3
    move_s: PositiveFloat | None = None
    ranges: dict[str, Interval] = Field(default_factory=dict)


class JointSteps(JointMoves):
    """Each joint goes to its next level, up or down, or stays, all at once."""

    def __init__(self, spec: RobotSpec, ranges: Mapping[str, Interval], levels: int, tick: int) -> None:
        super().__init__(spec, ranges, levels, tick)
        self._steps = np.array(
            [ways for ways in itertools.product((-1, 0, 1), repeat=len(ranges)) if any(ways)]
        )
        self.names = [
            "_".join(f"{name}_{_WAYS[way]}" for name, way in zip(ranges, ways, strict=True) if way)
            for ways in self._steps.tolist()
        ]

    def allowed(self, states: Array) -> np.ndarray:
        levels = states[:, None, -len(self._home) :] + self._steps
        return np.asarray(((levels >= 0) & (levels < len(self._angles))).all(axis=2))


class QNetwork(NetworkPolicy):
    Options = QNetworkOptions
    commands = (Command.POSITION, Command.EFFORT, Command.ACTION)

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        for name in options.ranges.keys() - spec.commands.keys():
            raise InputError(f"no such command; {suggest(name, spec.commands)}", f"policy.ranges.{name}")
        ranges, sets_pose = dict(spec.commands) | options.ranges, spec.model.command.sets_pose
        usual_s = _MOVE_S * (options.slowness or 1.0) if sets_pose else _EFFORT_S
        tick = max(round((options.move_s or usual_s) / spec.period_s), 1)
        self.choices: Choices
        if sets_pose:
            kind = JointSteps if len(ranges) <= _MOST_TOGETHER else JointMoves
            self.choices = kind(spec, ranges, options.levels, tick)
        else:
            self.choices = Commands(
                spec, spec.view or joint_signals(spec, ("position", "velocity")), ranges, tick
            )
        self.needs = self.choices.view.needs
        if not self.choices.signals:
            raise InputError("this policy cannot see an image; use `network`", "policy.name")
        self.inputs = inputs = Inputs(self.choices.signals, True, True)
        shape = (len(inputs.names),), len(self.choices.names), options.hidden, options.convolutions
        self.networks = {
            "policy": Network(*shape, options.activation, centre=inputs.centre, scale=inputs.scale)
        }
        # These are stored, so that other limits do not change what the weights mean.
        super().__init__(spec, options.model_copy(update={"ranges": ranges, "move_s": tick * spec.period_s}))

    @classmethod
    def read_files(cls, spec: RobotSpec, options: Any) -> None:
        """Only a new run comes here. An older one's moves are clipped by any narrower limits."""
        for name, (low, high) in options.ranges.items():
            least, most = spec.commands.get(name, (low, high))
            if low < least or high > most:
                raise InputError(
                    f"keep this within the limits, {least:.3g} to {most:.3g}", f"policy.ranges.{name}"
                )

    def controller(self, params: Array) -> Controller:
        return self.explorer(params, 0.0, np.random.default_rng(0))

    def explorer(self, params: Array, amount: float, rng: Rng) -> Controller:
        network = self.networks["policy"].bound(self.weights(params)["policy"])

        def values(states: Array) -> Array:
            return np.where(self.choices.allowed(states), network(self.inputs.of(states)), -np.inf)

        return epsilon_greedy(self.choices, values, amount, rng)

    def about(self) -> Json:
        return {"inputs": self.inputs.names, "choices": self.choices.names, "move_s": self.options.move_s}
