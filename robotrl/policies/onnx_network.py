"""An ONNX file as a function from one observation to one action, once it has been checked."""

import time
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotrl.errors import InputError, needs_extra

MAX_BYTES = 8_000_000
_KEY = "policy.file"


class Network:
    def __init__(self, data: bytes, inputs: int, outputs: int) -> None:
        self._data, self._outputs = data, outputs
        session = _session(data)
        if len(given := session.get_inputs()) != 1:
            raise InputError(f"the network has {len(given)} inputs; it must take the observation alone", _KEY)
        first, *_ = session.get_outputs()
        for what, tensor, size in (("input", given[0], inputs), ("first output", first, outputs)):
            if tensor.type != "tensor(float)":
                raise InputError(f"the network's {what} is {tensor.type}; export it as float32", _KEY)
            wanted = [1, size][-len(tensor.shape) :]
            fixed = [n if isinstance(n, int) else own for n, own in zip(tensor.shape, wanted, strict=False)]
            if len(tensor.shape) > 2 or (tensor.shape and fixed != wanted):
                raise InputError(
                    f"the network's {what} has the shape {tensor.shape}, and this robot needs [1, {size}]. "
                    "Train it on this config's environment",
                    _KEY,
                )
        self._input, self._output = given[0].name, [first.name]
        self._shape = (-1,) if len(given[0].shape) == 1 else (1, -1)

    def __call__(self, observation: NDArray[np.float32]) -> NDArray[np.float32]:
        """NaN if it fails, which stops the robot."""
        try:
            return self._run(observation)
        except Exception:  # ONNX Runtime's errors have no other base
            return np.full(self._outputs, np.nan, np.float32)

    def try_on(self, observations: NDArray[np.float32], period_s: float) -> None:
        """Raise InputError unless each of these gives an action, and in time."""
        least_s = np.inf
        for observation in observations:
            began_s = time.thread_time()
            try:
                action = self._run(observation)
            except Exception as error:
                raise InputError(f"the network gives no action: {error}", _KEY) from None
            least_s = min(least_s, time.thread_time() - began_s)
            if not np.isfinite(action).all():
                raise InputError("the network gives NaN or infinity for a robot that stands", _KEY)
            if least_s > 10 * period_s:
                break
        if least_s > period_s / 2:
            raise InputError(f"the network takes {least_s:.2g} s, over half of a control period", _KEY)

    def _run(self, observation: NDArray[np.float32]) -> NDArray[np.float32]:
        (action,) = _session(self._data).run(self._output, {self._input: observation.reshape(self._shape)})
        return np.reshape(action, self._outputs)


@lru_cache(4)  # a session cannot be pickled for a worker, so a Network holds none
def _session(data: bytes) -> Any:
    with needs_extra("onnx", "policy.name"):
        import onnx
        import onnxruntime
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        for part in _parts(onnx.load_model_from_string(data)):
            if isinstance(part, onnx.TensorProto) and part.data_location == onnx.TensorProto.EXTERNAL:
                raise InputError(
                    "the network keeps weights in another file; export it as one (external_data=False)", _KEY
                )
            if isinstance(part, onnx.NodeProto) and part.op_type == "Loop":
                raise InputError("the network has a Loop, which might never end; unroll it", _KEY)
        return onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"this is no ONNX model that can be run: {error}", _KEY) from None


def _parts(message: Any) -> Iterator[Any]:
    """All that is nested in a protocol buffer, such as a constant in a branch of a function."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(each)
