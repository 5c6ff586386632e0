"""What I2A descends, in JAX."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from numpy.typing import NDArray

from robotrl.learn.neural.actor_critic import ClippedUpdate, Heads
from robotrl.learn.neural.modules import descended, optimiser
from robotrl.policies.neural.imagination import Imagination
from robotrl.types import Rng

_BATCH = 64
_MAX_GRADIENT = 10.0
_REWARD_WEIGHT = 0.5


def agent_update(policy: Imagination, options: Any) -> ClippedUpdate:
    """PPO's, while the rollout policy is distilled from the agent's."""

    def heads(modules: Any, imagined: Any) -> Heads:
        logits, values = policy.outputs(modules, imagined, jnp)
        if "rollout" not in modules:
            return Heads(logits, values)
        taught = jax.nn.softmax(jax.lax.stop_gradient(logits))
        own = modules["rollout"](imagined[:, : policy.pixels])
        return Heads(logits, values, loss=optax.softmax_cross_entropy(own, taught).mean())

    return ClippedUpdate(heads, options)


class ModelFit:
    """The cross-entropy of each pixel, and the squared error of the reward."""

    def __init__(self, policy: Imagination) -> None:
        self.optimiser = optimiser(_MAX_GRADIENT)

        def loss(model: Any, frames: Any, choices: Any, rewards: Any, reached: Any) -> Any:
            frames, reached = frames.astype(jnp.float32), reached.astype(jnp.float32)
            pixels = optax.sigmoid_binary_cross_entropy(
                policy.predicted(model, frames, choices, jnp), reached
            )
            misses = policy.rewards(model, frames, reached, jnp) - rewards
            return (pixels.sum(axis=1) + _REWARD_WEIGHT * misses**2).mean()

        def fitted(learnt: Any, batches: Any, rate: Any) -> Any:
            def step(learnt: Any, batch: Any) -> Any:
                return descended(
                    self.optimiser, learnt[0], learnt[1], jax.grad(loss)(learnt[0], *batch), rate
                ), None

            return jax.lax.scan(step, learnt, batches)[0]

        self._fitted = jax.jit(fitted)

    def __call__(
        self, learnt: Any, memory: Sequence[NDArray[Any]], updates: int, rate: float, rng: Rng
    ) -> Any:
        rows = rng.integers(len(memory[0]), size=(updates, _BATCH))
        return self._fitted(tuple(learnt), [column[rows] for column in memory], rate)
