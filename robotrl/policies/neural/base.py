"""What the policies that hold networks share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from robotrl.episode import Proposal
from robotrl.policies.base import Controller, Controllers, Policy, PolicyOptions
from robotrl.policies.neural.network import Activation, Convolution, Hidden, Network
from robotrl.policies.parameters import Parameter
from robotrl.robot.state import States
from robotrl.types import Array, Json, Rng


class NetworkOptions(PolicyOptions):
    hidden: Hidden = (64, 64)
    convolutions: Annotated[tuple[Convolution, ...], Field(max_length=20)] = ()
    activation: Activation = "relu"


class NetworkPolicy(Policy):
    """Its vector of parameters ends with the weights of its `networks`, in order. They start at zero.

    A subclass sets `networks` before it calls `__init__`. A run keeps the weights as arrays, outside its journal.
    """

    Options = NetworkOptions
    networks: dict[str, Network]  # `export` writes each as NAME.onnx

    @property
    def weight_count(self) -> int:
        return sum(network.size for network in self.networks.values())

    def declare(self) -> Iterable[Parameter]:
        return ()

    def weights(self, params: Array) -> dict[str, Array]:
        ends = np.cumsum([len(self.parameters), *(network.size for network in self.networks.values())])
        return dict(zip(self.networks, np.split(params, ends)[1:], strict=False))

    def with_weights(self, *weights: NDArray[np.floating]) -> Array:
        """The vector of parameters, with the named ones at their start."""
        return np.concatenate([self.parameters.start[: len(self.parameters)], *weights])

    def about(self) -> Json:
        """What a program that runs the exported networks must know, such as the names of inputs and outputs."""
        return {}


class NetworkIO(ABC):
    """All of a policy but its network, at work on a batch. A learner puts its own actions between the two halves."""

    starts: Array  # the poses that the robots are homed to

    def restart(self, rows: list[int]) -> None:  # noqa: B027
        """These rows begin another trial, and the others go on."""

    @abstractmethod
    def observe(self, states: States) -> NDArray[Any]:
        """It changes nothing, so it may be called again."""

    @abstractmethod
    def commands(self, states: States, actions: NDArray[Any]) -> Array:
        """An action is a choice's number, or a row of numbers, which count from −1 to 1."""


class Actor(NetworkPolicy):
    """One network, `policy`, from each observation to an action: the choice of greatest output, or the outputs."""

    side_by_side = True
    hold = 1  # control periods for which an action lasts

    @property
    def network(self) -> Network:
        return self.networks["policy"]

    @property
    def discrete(self) -> bool:
        return self.spec.model.command.discrete

    @abstractmethod
    def io(self, params: Array) -> NetworkIO:
        """For rows of the named parameters."""

    def batch_io(self, size: int, params: Array | None = None) -> NetworkIO:
        named = (self.parameters.start if params is None else params)[: len(self.parameters)]
        return self.io(np.tile(named, (size, 1)))

    def controller(self, params: Array) -> Controller:
        return self.explorer(params, 0.0, np.random.default_rng(0))

    def explorer(self, params: Array, amount: float, rng: Rng) -> Controller:
        own = self.controllers([Proposal(params)], [rng])
        return Controller(
            own.starts[0],
            lambda time_s, state: own.act(round(time_s / self.spec.period_s), States.of(state), [0])[0],
        )

    def controllers(self, proposals: Sequence[Proposal], rngs: Sequence[Rng]) -> Controllers:
        """Ties are broken at random, so an untrained network chooses at random."""
        count, io = len(proposals), self.io(np.array([p.params[: len(self.parameters)] for p in proposals]))
        networks = [self.network.bound(self.weights(p.params)["policy"]) for p in proposals]
        actions = np.zeros(count, int) if self.discrete else np.zeros((count, self.network.outputs))

        def act(step: int, states: States, rows: list[int]) -> Array:
            states = States(states.times_s[:count], states.values[:count], states.layout)
            if step == 0:
                io.restart(rows)
            observations = io.observe(states)
            for row in rows:
                # One at a time, so that a trial's result does not depend on its batch.
                (outputs,) = networks[row](observations[row : row + 1])
                actions[row] = _best(outputs, rngs[row]) if self.discrete else outputs
            return io.commands(states, actions)

        return Controllers(io.starts, act)


def _best(outputs: NDArray[np.float32], rng: Rng) -> int:
    best = np.flatnonzero(outputs == outputs[first := int(outputs.argmax())])
    return first if len(best) < 2 else int(best[rng.integers(len(best))])
