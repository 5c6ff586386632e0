"""A `Network` in JAX, built of Equinox's layers. Import this only once there is something to learn."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from robotrl.policies.neural.network import Floats, Network
from robotrl.types import Rng

# Each call is waited for at once, so handing it to another thread only costs time.
jax.config.update("jax_cpu_enable_async_dispatch", False)  # type: ignore[no-untyped-call]


class Module(eqx.Module):
    """Every leaf is an array of weights, so plain `jax.jit`, `jax.grad` and optax take it."""

    network: Network = eqx.field(static=True)
    layers: list[Any]

    @classmethod
    def of(cls, network: Network, weights: NDArray[np.floating]) -> Self:
        layers, count = network.layers(weights), len(network.convolutions)
        # Equinox's own first draw would take a second to compile, so only the shapes are made.
        empty = jax.tree.structure(jax.eval_shape(lambda: cls(network, _layers(network))))
        leaves = [(k, b[:, None, None] if n < count else b) for n, (k, b) in enumerate(layers)]
        module: Self = jax.tree.unflatten(empty, [jax.device_put(each) for pair in leaves for each in pair])
        return module

    @classmethod
    def drawn(cls, network: Network, rng: Rng, gain: float | None = None, last_gain: float = 1.0) -> Self:
        """Uniform within ±1/√inputs; or, given a `gain`, orthogonal kernels and no biases."""
        parts = []
        for number, kernel in enumerate(network.kernels, 1):
            shape = outputs, inputs = kernel[0], int(np.prod(kernel[1:]))
            if gain is None:
                parts.append(rng.uniform(-1, 1, outputs * (inputs + 1)) / np.sqrt(inputs))
            else:
                left, _, right = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
                own = last_gain if number == len(network.kernels) else gain
                parts += [own * (left @ right).ravel(), np.zeros(outputs)]
        return cls.of(network, np.concatenate(parts))

    def flat(self) -> Floats:
        return np.concatenate([np.asarray(leaf).ravel() for leaf in jax.tree.leaves(self)])

    def __call__(self, observations: Any, side: Any = None) -> Any:
        """For a batch."""
        network = self.network
        x = self.features(observations) if network.sees_image else self._scaled(observations)
        if network.side:
            x = jnp.concatenate([x, self._scaled(side)], axis=1)
        *hidden, last = self.layers[len(network.convolutions) :]
        for layer in hidden:
            x = getattr(jax.nn, network.activation)(jax.vmap(layer)(x))
        return jax.vmap(last)(x)

    def feature_maps(self, images: Any) -> Any:
        """(images, rows, columns, filters), after the last convolution."""
        network = self.network
        x = images.reshape(-1, *network.shape).astype(jnp.float32) * network.pixel_scale
        for layer in self.layers[: len(network.convolutions)]:
            x = jax.vmap(layer)(x.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)
            x = getattr(jax.nn, network.activation)(x)
        return x

    def features(self, images: Any) -> Any:
        """What the dense layers get from the images."""
        x = self.feature_maps(images)
        if self.network.spatial_softmax:
            x = self.network.grid @ jax.nn.softmax(x.reshape(len(x), -1, x.shape[-1]), axis=1)
        return x.reshape(len(x), -1)

    def _scaled(self, vector: Any) -> Any:
        centre, scale = np.array([self.network.centre, self.network.scale], np.float32)
        vector = vector.astype(jnp.float32)
        return (vector - centre) / scale if self.network.scale else vector


def _layers(network: Network) -> list[Any]:
    key, count = jax.random.key(0), len(network.convolutions)
    return [
        *(
            eqx.nn.Conv2d(kernel[1], each.filters, each.size, each.stride, each.padding, key=key)
            for each, kernel in zip(network.convolutions, network.kernels, strict=False)
        ),
        *(eqx.nn.Linear(inputs, outputs, key=key) for outputs, inputs in network.kernels[count:]),
    ]


def arrays_of(tree: Any) -> dict[str, NDArray[Any]]:
    """Networks and optimisers' states, for a checkpoint."""
    return {f"leaf_{n}": np.asarray(leaf) for n, leaf in enumerate(jax.tree.leaves(tree))}


def restored(like: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    leaves, structure = jax.tree.flatten(like)
    own = [jax.device_put(arrays[f"leaf_{n}"].reshape(np.shape(leaf))) for n, leaf in enumerate(leaves)]
    return jax.tree.unflatten(structure, own)
