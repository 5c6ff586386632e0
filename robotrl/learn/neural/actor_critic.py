"""Generalised advantage estimation (Schulman et al. 2016) and PPO's clipped update (2017), for any networks."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import NDArray

from robotrl.learn.neural.modules import descended, optimiser
from robotrl.types import Array, Rng

FIGURES = ("policy_loss", "value_loss", "entropy", "divergence", "other_loss")


class Heads(NamedTuple):
    """What the networks give for a batch."""

    actor: Any  # the choices' logits, or the actions' means
    value: Any  # (batch)
    log_std: Any = None  # of the actions; None for choices
    loss: Any = 0.0  # any more to descend


class Batch(NamedTuple):
    """A row for each step."""

    inputs: Any  # an array, or a tree of them
    actions: Any
    log_chances: Any  # of those actions, when they were taken
    advantages: Any
    returns: Any


def advantages(
    rewards: Array, values: Array, following: Array, ended: NDArray[np.bool_], discount: float, trace: float
) -> Array:
    """All are (steps, envs). `following` is the value of the state that a step reached: zero if it is terminal."""
    found, carried = rewards + discount * following - values, discount * trace * ~ended
    for step in range(len(found) - 2, -1, -1):
        found[step] += carried[step] * found[step + 1]
    return np.asarray(found)


def sampled(actor: NDArray[Any], log_std: NDArray[Any] | None, rng: Rng) -> NDArray[Any]:
    """Actions, in NumPy."""
    if log_std is None:
        return np.asarray((actor + rng.gumbel(size=actor.shape)).argmax(axis=-1))
    return np.asarray(actor + np.exp(log_std) * rng.standard_normal(actor.shape, np.float32))


def log_chances(actor: Any, log_std: Any, actions: Any, xp: Any = np) -> tuple[Any, Any]:
    """Of the actions; and each distribution's entropy. `xp` is NumPy or JAX's."""
    if log_std is None:
        logs = actor - actor.max(axis=-1, keepdims=True)
        logs = logs - xp.log(xp.exp(logs).sum(axis=-1, keepdims=True))
        taken = actions[..., None] == np.arange(actor.shape[-1])
        return (logs * taken).sum(axis=-1), -(xp.exp(logs) * logs).sum(axis=-1)
    width = (log_std + 0.5 * math.log(math.tau)).sum(axis=-1)
    misses = (actions - actor) * xp.exp(-log_std)
    return -0.5 * (misses**2).sum(axis=-1) - width, width + 0.5 * actor.shape[-1]


def clipped_loss(heads: Heads, batch: Batch, options: Any) -> tuple[Any, Any]:
    """And the FIGURES."""
    logs, entropy = log_chances(heads.actor, heads.log_std, batch.actions, jnp)
    ratio = jnp.exp(change := logs - batch.log_chances)
    gains = (batch.advantages - batch.advantages.mean()) / (batch.advantages.std() + 1e-8)
    policy = -jnp.minimum(ratio * gains, jnp.clip(ratio, 1 - options.clip, 1 + options.clip) * gains).mean()
    value = ((heads.value - batch.returns) ** 2).mean()
    loss = policy + options.value_weight * value - options.entropy * entropy.mean() + heads.loss
    return loss, jnp.array([policy, value, entropy.mean(), (ratio - 1 - change).mean(), heads.loss])


class ClippedUpdate:
    """All the epochs of one update, as one compiled call.

    `options` has `batch`, `epochs`, `clip`, `entropy`, `value_weight` and `max_gradient`. `weights` is any tree.
    """

    def __init__(self, apply: Callable[[Any, Any], Heads], options: Any) -> None:
        self._options = options
        self.optimiser: optax.GradientTransformation = optimiser(options.max_gradient, 1e-5)

        def update(weights: Any, moments: Any, batch: Batch, order: Any, rate: Any) -> Any:
            def step(carried: Any, rows: Any) -> Any:
                part = jax.tree.map(lambda column: column[rows], batch)
                slopes, figures = jax.grad(
                    lambda own: clipped_loss(apply(own, part.inputs), part, options), has_aux=True
                )(carried[0])
                return descended(self.optimiser, carried[0], carried[1], slopes, rate), figures

            carried, figures = jax.lax.scan(step, (weights, moments), order)
            return *carried, figures.mean(axis=0)

        self._update = jax.jit(update)

    def __call__(
        self, weights: Any, moments: Any, batch: Batch, rate: float, rng: Rng
    ) -> tuple[Any, Any, dict[str, float]]:
        """`moments` begin as `optimiser.init(weights)`."""
        count = len(batch.actions)
        size = min(self._options.batch, count)
        order = [rng.permutation(count)[: count // size * size] for _ in range(self._options.epochs)]
        *learnt, figures = self._update(weights, moments, batch, np.reshape(order, (-1, size)), rate)
        return learnt[0], learnt[1], dict(zip(FIGURES, figures.tolist(), strict=True))
