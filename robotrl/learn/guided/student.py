"""The supervised half: the network learns the controllers' actions from images, in JAX.

Its convolutions also learn to predict what only the controllers are told, such as the socket's place. That gives
them a clear signal long before the actions do.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from robotrl.learn.neural.modules import Module
from robotrl.policies.neural.network import Floats, Network
from robotrl.policies.neural.visuomotor import Visuomotor
from robotrl.types import Array, Pixels, Rng

_IMAGES, _STATES_AN_IMAGE = 16, 16  # in a batch
_CHUNK = 64  # images are encoded so many at a time, so that JAX compiles once
_ENCODER_RATE, _HEAD_RATE, _LAST_SHARE = 0.01, 0.003, 0.05
_HEAD_STEPS = 4  # on features that are computed once, for each step through the convolutions
_VIEWS = 6  # recoloured frames of each condition, for those steps
_RECOLOURING = 0.4  # the spread of a random matrix that mixes red, green and blue
_NEAR = 0.1  # in the signals' scales: a larger error counts linearly
_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


class Lesson(NamedTuple):
    """A row for each condition."""

    frames: list[Pixels]  # those of its trial
    hidden: Array  # the signals that the network must see for itself, scaled
    sides: Array  # (conditions, samples, …), as are the next two
    actions: Array
    precisions: Array


class Student:
    def __init__(self, policy: Visuomotor, hidden: int, rng: Rng) -> None:
        whole, points = policy.network, 2 * policy.network.maps[-1][-1]
        encoder = replace(whole, outputs=hidden, hidden=(), side=0, centre=(), scale=())
        self._dense = Network(
            (points + whole.side,),
            whole.outputs,
            whole.hidden,
            activation=whole.activation,
            centre=(0.0,) * points + whole.centre,
            scale=(1.0,) * points + whole.scale,
        )
        self._policy, self._convolutions = policy, whole.size - self._dense.size
        self._encoder = Module.drawn(encoder, rng, math.sqrt(2), 0.0)
        self._head = Module.drawn(self._dense, rng, math.sqrt(2), 0.0)
        self._moments = [_ADAM.init(self._encoder), _ADAM.init(self._head)]

    def weights(self) -> Floats:
        return np.concatenate([self._encoder.flat()[: self._convolutions], self._head.flat()])

    def look(self, images: Any) -> tuple[Floats, Floats]:
        """The feature points of each image, and the hidden signals that they predict."""
        shown = self._policy.shown(images)
        padded = np.resize(shown, (math.ceil(len(shown) / _CHUNK), _CHUNK, *shown.shape[1:]))
        parts = zip(*(_look(self._encoder, chunk) for chunk in padded), strict=True)
        points, hidden = (np.concatenate(part)[: len(shown)] for part in parts)
        return points, hidden

    def actor(self, images: Any) -> Callable[[Array], Array]:
        """The network's actions, from states (images, …, state) in which it sees these images."""
        points, head = self.look(images)[0], self._dense.bound(self._head.flat())

        def act(states: Array) -> Array:
            rows = self._policy.side(states).reshape(-1, states.shape[-1])
            actions = head(np.hstack([points.repeat(len(rows) // len(points), axis=0), rows]))
            return np.clip(actions, -1.0, 1.0).astype(float).reshape(*states.shape[:-1], -1)

        return act

    def learn(self, lesson: Lesson, steps: int, done: float, rng: Rng, show: Callable[[float], None]) -> None:
        """`done` is the share of the run that is over, by which the learning rates fall."""
        share = _LAST_SHARE + (1 - _LAST_SHARE) * (1 + math.cos(math.pi * done)) / 2
        count, samples = lesson.actions.shape[:2]
        taught = [each.astype(np.float32) for each in (lesson.sides, lesson.actions, lesson.precisions)]

        def recoloured(conditions: np.ndarray) -> Array:
            frames = np.array([rng.choice(lesson.frames[each]) for each in conditions], np.float32)
            mixes = np.eye(3) + _RECOLOURING * rng.standard_normal((len(frames), 1, 3, 3))
            return np.asarray(frames @ mixes.astype(np.float32))

        def batch(conditions: np.ndarray) -> list[Any]:
            chosen = rng.integers(
                samples, size=(len(conditions), _IMAGES * _STATES_AN_IMAGE // len(conditions))
            )
            return [each[conditions[:, None], chosen] for each in taught]

        # A blank image has nothing to teach the convolutions, so its steps all go to the dense layers.
        through = steps * self._policy.options.image
        for step in range(through):
            conditions = rng.integers(count, size=_IMAGES)
            images = self._policy.shown(recoloured(conditions))
            (self._encoder, self._head), self._moments = _step_whole(
                (self._encoder, self._head),
                self._moments,
                share,
                images,
                lesson.hidden[conditions],
                batch(conditions),
            )
            show(step / steps)
        owners = np.arange(count).repeat(_VIEWS)
        points = self.look(recoloured(owners))[0]
        for _ in range((_HEAD_STEPS + 1) * steps - through):
            views = rng.integers(len(owners), size=_IMAGES * _STATES_AN_IMAGE)
            self._head, self._moments[1] = _step_head(
                self._head, self._moments[1], share, points[views], batch(owners[views])
            )


@jax.jit
def _look(encoder: Module, images: Any) -> tuple[Any, Any]:
    points = encoder.features(images)
    return points, jax.vmap(encoder.layers[-1])(points)


def imitation_loss(head: Module, points: Any, batch: list[Any]) -> Any:
    """The KL divergence from the network to the controllers, but for a constant: errors weighted by precision."""
    sides, actions, precisions = (each.reshape(-1, *each.shape[2:]) for each in batch)
    errors = head(jnp.hstack([points.repeat(batch[0].shape[1], axis=0), sides])) - actions
    return jnp.einsum("bi,bij,bj->b", errors, precisions, errors).mean() / 2


def _descended(module: Module, slopes: Module, moments: Any, rate: Any) -> tuple[Module, Any]:
    ways, moments = _ADAM.update(slopes, moments)
    return jax.tree.map(lambda weight, way: weight - rate * way, module, ways), moments


@jax.jit
def _step_head(head: Module, moments: Any, share: Any, points: Any, batch: list[Any]) -> tuple[Module, Any]:
    return _descended(head, jax.grad(imitation_loss)(head, points, batch), moments, share * _HEAD_RATE)


@jax.jit
def _step_whole(modules: Any, moments: Any, share: Any, images: Any, hidden: Any, batch: list[Any]) -> Any:
    def loss(encoder: Module, head: Module) -> Any:
        points, predicted = _look(encoder, images)
        misses = jnp.sqrt(jnp.square(predicted - hidden).sum(axis=1) + _NEAR**2)
        return misses.mean() + imitation_loss(head, points, batch)

    rates = share * _ENCODER_RATE, share * _HEAD_RATE
    pairs = map(_descended, modules, jax.grad(loss, (0, 1))(*modules), moments, rates)
    return [list(each) for each in zip(*pairs, strict=True)]
