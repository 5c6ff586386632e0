"""The IMU that the servos' own board reads: an MPU-6050 on the bridge, or a BiBoard's."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PositiveFloat

from robotrl.options import Options
from robotrl.robot.body import from_rpy
from robotrl.robot.sensor import Sensor
from robotrl.robot.spec import RobotModel
from robotrl.types import Array
from robotrl_drivers.buses.bridge.codec import IMU_AXES
from robotrl_drivers.sensors.mounting import Mounting, gravity

_TRUST_S, _STILL_TRUST_S = 1.0, 0.05  # in which the accelerometer corrects the gyro, moving and still
_STILL_S, _STILL_RAD_S, _STILL_G = 0.15, 0.05, 0.04  # so long with no wider a spread
_MOST_BIAS_RAD_S = 0.4  # the data sheet allows 20°/s
_BIAS_S = 5.0
_GAP_S = 0.5


class ImuOptions(Options):
    mount_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    reversed: tuple[Literal["roll", "pitch", "yaw"], ...] = ()  # of a board that gives angles
    frozen_s: PositiveFloat = 5.0


class Fusion:
    """A complementary filter on the direction of gravity. It learns the gyro's bias whenever the IMU is still."""

    def __init__(self) -> None:
        self.down: Array | None = None
        self._bias, self._bias_s = np.zeros(3), 0.0
        self._recent: deque[Array] = deque()

    def update(self, felt_g: Array, rates_rad_s: Array, span_s: float) -> Array:
        """Returns the rates less their bias."""
        recent = self._recent
        recent.append(np.concatenate([felt_g, rates_rad_s]))
        while len(recent) > (needed := max(round(_STILL_S / span_s), 3)):
            recent.popleft()
        spread = np.ptp(recent, axis=0)
        still = len(recent) == needed and spread[:3].max() < _STILL_G and spread[3:].max() < _STILL_RAD_S
        # A steady turn looks still too. So once the bias is known, only a small change of it is believed.
        if still and abs(rates_rad_s - self._bias).max() < (
            _STILL_RAD_S if self._bias_s else _MOST_BIAS_RAD_S
        ):
            mean = np.mean(recent, axis=0)[3:]
            self._bias_s = min(self._bias_s + span_s, _BIAS_S)
            self._bias += (mean - self._bias) * min(span_s / self._bias_s, 1.0)
        rates, size = rates_rad_s - self._bias, max(math.hypot(*felt_g), 1e-9)
        seen, calm = -felt_g / size, abs(size - 1) < 0.2
        # No gait pulls a body down at 2 g, so that is a tumble which was too fast for the gyro.
        if self.down is None or (calm and seen @ self.down < 0):
            self.down = seen
        else:
            turned = from_rpy(*(rates * span_s / 2)).T
            down = turned @ turned @ self.down
            # The felt vector is averaged whole: a gait's accelerations then cancel, as their directions would not.
            down += min(span_s / (_STILL_TRUST_S if still else _TRUST_S), 1.0) * (-felt_g - down)
            self.down = down / math.hypot(*down)
        return rates


class Imu(Sensor):
    Options, input = ImuOptions, "imu"
    channels = {"tilt": 2, "gravity": 3, "gyro": 3}  # noqa: RUF012

    def __init__(self, model: RobotModel, options: Any) -> None:
        super().__init__(model, options)
        self.frozen_s, self._mounting = options.frozen_s, Mounting(options.mount_deg)
        self._fusion, self._read_s, self._angles = Fusion(), -math.inf, np.zeros(3)

    def read(self) -> Mapping[str, ArrayLike]:
        inputs, now_s = self.site.inputs, self.site.clock.now()
        if "span_s" not in inputs and "roll" not in inputs:
            return {}
        passed_s, self._read_s = now_s - self._read_s, now_s
        values = self._of_angles(passed_s) if "roll" in inputs else self._of_rates(passed_s)
        self._mounting.correct(values)
        return values | {"gravity": gravity(*values["tilt"])}

    def _of_rates(self, passed_s: float) -> dict[str, list[float]]:
        inputs, fusion = self.site.inputs, self._fusion
        if passed_s > _GAP_S:
            fusion.down = None  # the robot may have been moved meanwhile
        felt, rates = np.reshape([inputs[name] for name in IMU_AXES], (2, 3))
        rates = fusion.update(felt, rates, inputs["span_s"])
        assert fusion.down is not None
        x, y, z = fusion.down.tolist()
        return {"tilt": [math.atan2(-y, -z), math.atan2(x, math.hypot(y, z))], "gyro": rates.tolist()}

    def _of_angles(self, passed_s: float) -> dict[str, list[float]]:
        """Such a board gives no rates, so they are taken from successive angles."""
        names, before = ("roll", "pitch", "yaw"), self._angles
        self._angles = np.array(
            [self.site.inputs[n] * (-1 if n in self.options.reversed else 1) for n in names]
        )
        turn = from_rpy(*before).T @ from_rpy(*self._angles)
        rates = (turn - turn.T)[(2, 0, 1), (1, 2, 0)] / (2 * passed_s) * (passed_s < _GAP_S)
        return {"tilt": self._angles[:2].tolist(), "gyro": rates.tolist()}
