"""DQN's update (Mnih et al. 2015), with double Q (van Hasselt et al. 2016). A block of them is one compiled call."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from robotrl.learn.neural.modules import Module, descended, optimiser, zeroed
from robotrl.learn.neural.replay import Sample
from robotrl.policies.neural.network import Network
from robotrl.types import Rng


def q_loss(online: Module, target: Module, sample: Sample, double: bool, huber: float) -> Any:
    later = target(sample.after)
    best = jnp.where(sample.allowed, online(sample.after) if double else later, -jnp.inf).argmax(axis=1)
    wanted = sample.reward + sample.discount * _of(later, best)
    losses = optax.huber_loss(_of(online(sample.before), sample.choice), wanted, delta=huber)
    return (sample.counts * losses).mean()


def _of(values: Any, choices: Any) -> Any:
    # Indexing would have a scatter for its gradient, which is slow.
    return (values * jax.nn.one_hot(choices, values.shape[1])).sum(axis=1)


class DoubleQ:
    def __init__(self, network: Network, options: Any, rng: Rng) -> None:
        adam = optimiser(options.max_gradient)
        self.online = self.target = Module.drawn(network, rng)
        self.moments = zeroed(adam, self.online)

        def update(online: Module, moments: Any, target: Module, samples: Sample, rate: Any) -> Any:
            def step(carried: Any, sample: Sample) -> Any:
                loss, slopes = jax.value_and_grad(q_loss)(
                    carried[0], target, sample, options.double, options.huber
                )
                return descended(adam, carried[0], carried[1], slopes, rate), loss

            carried, losses = jax.lax.scan(step, (online, moments), samples)
            return *carried, losses.mean()

        self._update = jax.jit(update)

    def update(self, samples: Sample, rate: float) -> float:
        """One step for each row of samples. Returns their mean loss."""
        self.online, self.moments, loss = self._update(self.online, self.moments, self.target, samples, rate)
        return float(loss)
