"""A `Network` in JAX, built of Equinox's layers. Import this only once there is something to learn."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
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
        for layer, shape in zip(self.layers, network.maps[1:], strict=False):
            x = getattr(jax.nn, network.activation)(_convolved(layer, x, *shape[:2]))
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


def _convolved(layer: Any, x: Any, rows: int, columns: int) -> Any:
    """What the layer gives, as one matrix product: XLA's own convolution trains five times slower on a CPU.

    Each square of a stride's pixels is folded into channels, which leaves a smaller kernel with a stride of one.
    """
    (size, _), (stride, _), ((padding, _), _) = layer.kernel_size, layer.stride, layer.padding
    span = -(-size // stride)

    def folded(images: Any, before: int, height: int, width: int) -> Any:
        count, *sides, channels = images.shape
        edges = [
            (before, n * stride - side - before, 0) for n, side in zip((height, width), sides, strict=True)
        ]
        squares = jax.lax.pad(images, np.float32(0), [(0, 0, 0), *edges, (0, 0, 0)])
        squares = squares.reshape(count, height, stride, width, stride, channels)
        return squares.swapaxes(2, 3).reshape(count, height, width, -1)

    x = folded(x, padding, rows + span - 1, columns + span - 1)
    kernel = folded(layer.weight.transpose(0, 2, 3, 1), 0, span, span).reshape(layer.out_channels, -1)
    shifts = [x[:, down : down + rows, right : right + columns] for down, right in np.ndindex(span, span)]
    patches = jnp.concatenate(shifts, axis=-1).reshape(-1, kernel.shape[1])
    return (patches @ kernel.T + layer.bias.ravel()).reshape(len(x), rows, columns, -1)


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


def optimiser(max_gradient: float, epsilon: float = 1e-8) -> optax.GradientTransformation:
    """Adam on a clipped gradient. Its rate is given to `descended`, so that it can change with no new compilation."""
    return optax.chain(optax.clip_by_global_norm(max_gradient), optax.scale_by_adam(eps=epsilon))


def descended(adam: optax.GradientTransformation, weights: Any, moments: Any, slopes: Any, rate: Any) -> Any:
    """The weights and the optimiser's state, one step on."""
    steps, moments = adam.update(slopes, moments)
    return optax.apply_updates(weights, optax.tree.scale(-rate, steps)), moments


def zeroed(adam: optax.GradientTransformation, weights: Any) -> Any:
    """`adam.init(weights)`, which would compile a kernel for each leaf."""
    shapes = jax.eval_shape(adam.init, weights)
    return jax.tree.map(lambda leaf: jax.device_put(np.zeros(leaf.shape, leaf.dtype)), shapes)
