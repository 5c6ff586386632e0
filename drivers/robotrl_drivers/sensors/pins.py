"""The Arduino bridge's encoder and analogue pins."""

from collections.abc import Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from robotrl.errors import InputError
from robotrl.options import Options
from robotrl.robot.sensor import Sensor
from robotrl.robot.spec import RobotModel
from robotrl_drivers.sensors.fields import Fields


class EncoderOptions(Options):
    metres_per_count: float  # four counts to a pulse; negative if it counts down going forward


class AnalogueOptions(Options):
    pin: Literal["A0", "A1", "A6", "A7"]
    field: str
    per_volt: float = 1.0
    at_zero: float = 0.0


class _Pin(Sensor):
    input = "pins"

    def __init__(self, model: RobotModel, options: Any, field: str) -> None:
        super().__init__(model, options)
        self._fields = Fields([field], model, "field")
        self.channels, self.partly = self._fields.channels, self._fields.partly

    def _reading(self, source: str, scale: float, offset: float = 0.0) -> Mapping[str, ArrayLike]:
        inputs = self.site.inputs
        return self._fields.spread([offset + scale * inputs[source]]) if source in inputs else {}


class Encoder(_Pin):
    Options = EncoderOptions

    def __init__(self, model: RobotModel, options: Any) -> None:
        super().__init__(model, options, "x_m")
        if options.metres_per_count == 0:
            raise InputError("must not be zero", "metres_per_count")

    def read(self) -> Mapping[str, ArrayLike]:
        return self._reading("encoder", self.options.metres_per_count)


class Analogue(_Pin):
    Options = AnalogueOptions

    def __init__(self, model: RobotModel, options: Any) -> None:
        super().__init__(model, options, options.field)

    def read(self) -> Mapping[str, ArrayLike]:
        return self._reading(self.options.pin, self.options.per_volt, self.options.at_zero)
