"""A network as an ONNX model, with the inputs `observation` and perhaps `side`, and the output `output`."""

import json
from typing import Any

import numpy as np

from robotrl.errors import needs_extra
from robotrl.policies.neural.network import Network
from robotrl.types import Array, Json

_OPSET, _IR_VERSION = 17, 8  # which runtimes have read since 2022


def to_onnx(network: Network, weights: Array, about: Json) -> bytes:
    """`about` becomes the model's metadata, each value as JSON."""
    with needs_extra("onnx"):
        from onnx import TensorProto, helper, numpy_helper
    nodes, constants = list[Any](), list[Any]()

    def node(kind: str, *inputs: Any, **attributes: Any) -> str:
        names = []
        for each in inputs:
            if not isinstance(each, str):
                constants.append(numpy_helper.from_array(np.asarray(each), f"constant_{len(constants)}"))
            names.append(each if isinstance(each, str) else constants[-1].name)
        nodes.append(helper.make_node(kind, names, [name := f"{kind.lower()}_{len(nodes)}"], **attributes))
        return name

    def scaled(x: str) -> str:
        centre, scale = np.array([network.centre, network.scale], np.float32)
        return node("Div", node("Sub", x, centre), scale) if network.scale else x

    def tensor(name: str, *shape: int) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])

    layers, activation = network.layers(weights), network.activation.title()
    if network.sees_image:
        x = node("Transpose", node("Mul", "observation", np.float32(network.pixel_scale)), perm=[0, 3, 1, 2])
        for each, layer in zip(network.convolutions, layers, strict=False):
            x = node(activation, node("Conv", x, *layer, strides=[each.stride] * 2, pads=[each.padding] * 4))
        x = node("Transpose", x, perm=[0, 2, 3, 1])
        if network.spatial_softmax:
            x = node("Reshape", x, np.array([0, -1, network.maps[-1][-1]], np.int64))
            x = node("MatMul", network.grid, node("Softmax", x, axis=1))
        x = node("Flatten", x)
    else:
        x = scaled("observation")
    if network.side:
        x = node("Concat", x, scaled("side"), axis=1)
    for layer in layers[len(network.convolutions) : -1]:
        x = node(activation, node("Gemm", x, *layer, transB=1))
    node("Gemm", x, *layers[-1], transB=1)
    nodes[-1].output[0] = "output"
    inputs = [tensor("observation", *network.shape), *[tensor("side", network.side)] * bool(network.side)]
    model = helper.make_model(
        helper.make_graph(nodes, "policy", inputs, [tensor("output", network.outputs)], constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="robotrl",
    )
    helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    return bytes(model.SerializeToString())
