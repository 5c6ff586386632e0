"""One description of a network. It runs here in NumPy, trains in JAX (`learn/neural/modules.py`) and exports to ONNX.

image → convolutions → flatten, or a spatial softmax ─┬→ hidden layers → outputs
                                           side input ─┘

Its weights are one flat vector: for each layer in turn the kernel, (outputs, inputs) or (filters, channels, rows,
columns), and then the bias.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import Field

from robotrl.errors import InputError
from robotrl.options import Options

Floats = NDArray[np.float32]
Activation = Literal["relu", "tanh", "sigmoid"]
Hidden = Annotated[tuple[Annotated[int, Field(ge=1, le=10_000)], ...], Field(max_length=20)]
MAX_WEIGHTS = 5_000_000
_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),  # which cannot overflow
}


class Convolution(Options):
    filters: Annotated[int, Field(ge=1, le=1000)]
    size: Annotated[int, Field(ge=1, le=100)] = 3
    stride: Annotated[int, Field(ge=1, le=100)] = 1
    padding: Annotated[int, Field(ge=0, le=50)] = 0  # zeros on each side


@dataclass(frozen=True)
class Network:
    shape: tuple[int, ...]  # of one observation: (inputs,), or an image's (rows, columns, channels)
    outputs: int
    hidden: tuple[int, ...] = ()
    convolutions: tuple[Convolution, ...] = ()
    activation: Activation = "relu"  # after every layer but the last
    spatial_softmax: bool = False  # each last feature map gives its expected x, then each its expected y
    side: int = 0  # inputs that join the image's features
    pixel_scale: float = 1.0  # multiplies an image
    # The vector, which beside an image is the side input, enters as (vector − centre) / scale.
    centre: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.convolutions and not self.sees_image:
            raise InputError("convolutions need an observation that is an image", "policy.convolutions")
        if min(min(shape) for shape in self.maps) < 1:
            sizes = " → ".join("×".join(map(str, shape[:2])) for shape in self.maps)
            raise InputError(
                f"these leave nothing of the image ({sizes}); use fewer, or smaller ones",
                "policy.convolutions",
            )
        if self.size > MAX_WEIGHTS:
            raise InputError(
                f"this network has {self.size:,} weights, and the most is {MAX_WEIGHTS:,}", "policy.hidden"
            )

    @property
    def sees_image(self) -> bool:
        return len(self.shape) == 3

    @cached_property
    def maps(self) -> list[tuple[int, ...]]:
        """The shape of the observation, and of what each convolution gives."""
        shapes = [self.shape]
        for each in self.convolutions:
            sides = ((n + 2 * each.padding - each.size) // each.stride + 1 for n in shapes[-1][:2])
            shapes.append((*sides, each.filters))
        return shapes

    @cached_property
    def kernels(self) -> list[tuple[int, ...]]:
        """Each layer's shape."""
        seen = 2 * self.maps[-1][-1] if self.spatial_softmax else math.prod(self.maps[-1])
        pairs = zip(self.convolutions, self.maps, strict=False)
        return [
            *((each.filters, shape[-1], each.size, each.size) for each, shape in pairs),
            *zip((*self.hidden, self.outputs), (seen + self.side, *self.hidden), strict=True),
        ]

    @property
    def size(self) -> int:
        return sum(math.prod(kernel) + kernel[0] for kernel in self.kernels)

    @cached_property
    def grid(self) -> Floats:
        """(2, places): the x and y of each place in the last feature map, from −1 to 1, rightward and downward."""
        rows, columns = (np.linspace(-1, 1, n, dtype=np.float32) for n in self.maps[-1][:2])
        return np.array(np.meshgrid(columns, rows)).reshape(2, -1)

    def layers(self, weights: NDArray[np.floating]) -> list[tuple[Floats, Floats]]:
        """Each one's kernel and bias."""
        ends = np.cumsum([(math.prod(kernel), kernel[0]) for kernel in self.kernels])
        *parts, _ = np.split(weights.astype(np.float32), ends)
        pairs = zip(parts[::2], parts[1::2], self.kernels, strict=True)
        return [(kernel.reshape(shape), bias) for kernel, bias, shape in pairs]

    def bound(self, weights: NDArray[np.floating]) -> Callable[..., Floats]:
        """A function from a batch of observations, and any side inputs, to their outputs."""
        layers, count, activate = self.layers(weights), len(self.convolutions), _ACTIVATIONS[self.activation]
        filters = [(k.transpose(2, 3, 1, 0).reshape(-1, len(k)), bias) for k, bias in layers[:count]]
        *hidden, (last, offset) = [(kernel.T, bias) for kernel, bias in layers[count:]]
        centre, scale = np.array([self.centre, self.scale], np.float32)

        def scaled(vector: Any) -> Any:
            vector = np.asarray(vector, np.float32)
            return (vector - centre) / scale if self.scale else vector

        def features(images: Any) -> Any:
            x = np.asarray(images, np.float32).reshape(-1, *self.shape) * np.float32(self.pixel_scale)
            for each, (kernel, bias), shape in zip(self.convolutions, filters, self.maps[1:], strict=True):
                x = activate(_patches(x, each).reshape(-1, len(kernel)) @ kernel + bias).reshape(-1, *shape)
            if self.spatial_softmax:
                x = x.reshape(len(x), -1, x.shape[-1])
                x = np.exp(x - x.max(axis=1, keepdims=True))
                x = self.grid @ (x / x.sum(axis=1, keepdims=True))
            return x.reshape(len(x), -1)

        def run(observations: Any, side: Any = None) -> Floats:
            x = features(observations) if self.sees_image else scaled(observations)
            if self.side:
                x = np.concatenate([x, scaled(side)], axis=1)
            for kernel, bias in hidden:
                x = activate(x @ kernel + bias)
            return np.asarray(x @ last + offset)

        return run


def _patches(images: Floats, each: Convolution) -> Floats:
    """(images, rows, columns, size, size, channels)."""
    if each.padding:
        images = np.pad(images, [(0, 0), *[(each.padding, each.padding)] * 2, (0, 0)])
    windows = sliding_window_view(images, (each.size, each.size), (1, 2))
    return windows[:, :: each.stride, :: each.stride].transpose(0, 1, 2, 4, 5, 3)
