"""Fit a network's log odds to chances of winning, by Adam on the cross-entropy."""

import math
from typing import Any

import jax
import numpy as np
import optax

from robotrl.learn.neural.base import Arrays
from robotrl.learn.neural.modules import Module, arrays_of, descended, optimiser, restored, zeroed
from robotrl.policies.neural.network import Floats, Network
from robotrl.types import Array, Rng

_UPDATES = 16  # in each fit, which sees each board once
_ADAM = optimiser(math.inf)


class WinChances:
    def __init__(self, network: Network) -> None:
        self._network = network

    def draw(self, rng: Rng) -> None:
        module = Module.drawn(self._network, rng)
        self._learnt = module, zeroed(_ADAM, module)

    def weights(self) -> Floats:
        return self._learnt[0].flat()

    def fit(self, inputs: Floats, targets: Array, counted: np.ndarray, rate: float, rng: Rng) -> float:
        order = rng.permutation(len(inputs)).reshape(_UPDATES, -1)
        self._learnt, loss = _fitted(self._learnt, (inputs[order], targets[order], counted[order]), rate)
        return float(loss)

    def state(self) -> Arrays:
        return arrays_of(self._learnt)

    def restore(self, state: Arrays) -> None:
        self.draw(np.random.default_rng(0))
        self._learnt = restored(self._learnt, state)


@jax.jit
def _fitted(learnt: Any, batches: Any, rate: float) -> Any:
    def loss(module: Module, inputs: Any, targets: Any, counted: Any) -> Any:
        return (optax.sigmoid_binary_cross_entropy(module(inputs)[:, 0], targets) * counted).mean()

    def update(learnt: Any, batch: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(learnt[0], *batch)
        return descended(_ADAM, learnt[0], learnt[1], gradients, rate), value

    learnt, losses = jax.lax.scan(update, learnt, batches)
    return learnt, losses.mean()
