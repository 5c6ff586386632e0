"""One description of a network gives the same outputs in NumPy, in Equinox's layers and in ONNX Runtime."""

import jax
import numpy as np
import onnxruntime
import pytest

from robotrl.errors import InputError
from robotrl.learn.neural.modules import Module
from robotrl.policies.neural.network import Convolution, Network
from robotrl.policies.neural.onnx_export import to_onnx

TWO = Convolution(filters=4, size=5, stride=2), Convolution(filters=3, padding=1)
NETWORKS = {
    "dense": Network((3,), 2, (8, 5), activation="tanh", centre=(1, 2, 3), scale=(2, 0.5, 1)),
    "convolutional": Network((13, 11, 2), 3, (6,), TWO, "sigmoid", pixel_scale=1 / 255),
    "spatial softmax": Network((13, 11, 2), 3, (6,), TWO, "relu", True, 2, 1 / 64, (1, 2), (3, 4)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_three_engines_agree(name):
    network, rng = NETWORKS[name], np.random.default_rng(0)
    weights = rng.normal(0, 0.4, network.size).astype(np.float32)
    shape = 4, *network.shape
    given = {"observation": rng.integers(256, size=shape) if network.sees_image else rng.normal(size=shape)}
    given |= {"side": rng.normal(size=(4, 2))} if network.side else {}
    given = {name: value.astype(np.float32) for name, value in given.items()}
    outputs, module = network.bound(weights)(*given.values()), Module.of(network, weights)
    assert outputs.std(axis=0).min() > 1e-3
    np.testing.assert_array_equal(module.flat(), weights)
    np.testing.assert_allclose(jax.jit(Module.__call__)(module, *given.values()), outputs, atol=2e-5)
    (exported,) = onnxruntime.InferenceSession(to_onnx(network, weights, {})).run(None, given)
    np.testing.assert_allclose(exported, outputs, atol=2e-5)


@pytest.mark.parametrize(("size", "stride", "padding"), [(3, 1, 1), (8, 4, 0), (5, 2, 2), (2, 3, 0)])
def test_the_matrix_product_is_equinoxs_convolution(size, stride, padding):
    layer = Convolution(filters=3, size=size, stride=stride, padding=padding)
    module = Module.drawn(Network((18, 13, 2), 1, (), (layer,), "tanh"), rng := np.random.default_rng(0))
    image = rng.normal(size=(18, 13, 2)).astype(np.float32)
    expected = np.tanh(module.layers[0](image.transpose(2, 0, 1))).transpose(1, 2, 0)
    np.testing.assert_allclose(jax.jit(Module.feature_maps)(module, image)[0], expected, atol=1e-5)


def test_a_spatial_softmax_finds_a_bright_pixel():
    network = Network((5, 9, 1), 2, (), (Convolution(filters=1, size=1),), spatial_softmax=True)
    image = np.zeros((1, 5, 9, 1))
    image[0, 1, 6] = 1
    place = network.bound(np.array([50, 0, 1, 0, 0, 1, 0, 0.0]))(image)
    np.testing.assert_allclose(place, [[0.5, -0.5]], atol=1e-6)


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        (((4,), 2, (), TWO), "an image"),
        (((4, 4, 1), 2, (), TWO), "nothing"),
        (((4,), 2, (9000,) * 2), "most"),
    ],
)
def test_a_network_that_cannot_be_is_refused(parts, said):
    with pytest.raises(InputError, match=said):
        Network(*parts)
