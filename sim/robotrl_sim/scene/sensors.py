"""What is measured of a simulated robot, and how noisily."""

from typing import Any

import numpy as np

from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotModel
from robotrl.robot.state import BODY_CHANNELS, JOINT_CHANNELS, Layout
from robotrl.types import Array, clip

# Standard deviations, estimated for a servo's sensors, a cheap IMU and a webcam.
_STD = {
    "load": 0.005,
    "current": 0.01,
    "voltage": 0.02,
    "temperature": 0.2,
    "tilt": 0.005,
    "location": 0.002,
    "heading": 0.005,
    "height": 0.001,
    "gyro": 0.01,
    "gravity": 0.005,
    "contact": 0.0,
    "overlap": 0.0,
    "ball": 0.002,
    "image_age": 0.0,
}
_POSE_STD = (0.001, 0.001, 0.001, 0.01)  # of a marker under a close camera
_POTENTIOMETER_STD = 0.005  # of its stroke
# R₂₀, R₂₁, R₁₀, R₂₂ and R₀₀ of a rotation are each a sum of two products of its quaternion's parts.
_FACTORS = np.array([[1, 2, 1, 1, 2], [3, 3, 2, 1, 2], [0, 0, 0, 2, 3], [2, 1, 3, 2, 3]])
_FIRST, _SECOND, _PLUS = np.array([[2.0, 2, 2, -2, -2], [-2, 2, 2, -2, -2], [0, 0, 0, 1, 1]])


def full_layout(model: RobotModel) -> Layout:
    sizes = dict.fromkeys(JOINT_CHANNELS, len(model.joints)) | {"overlap": 3}
    if model.mount_m is None:
        sizes |= BODY_CHANNELS | {"contact": len(model.feet)}
    if model.passive:
        sizes |= dict.fromkeys(("passive_position", "passive_velocity"), len(model.passive))
    sizes |= ({"ball": 3} if model.toy else {}) | model.object_channels
    return Layout(sizes | ({"image_age": 1} if model.camera else {}))


class Sensors:
    def __init__(self, model: RobotModel, settings: SimulationSection) -> None:
        self.layout = layout = full_layout(model)
        stds: dict[str, Any] = _STD | dict(zip(("position", "velocity"), settings.joint_noise, strict=True))
        for each in model.objects:
            stds[each.pose_channel] = _POSE_STD
            stds[each.state_channel or ""] = 0.0 if each.spring_n else _POTENTIOMETER_STD * each.stroke
        self.std: Array = settings.sensor_noise * np.concatenate(
            [
                np.broadcast_to(stds[name.removeprefix("passive_")], size)
                for name, size in layout.sizes.items()
            ]
        )

    def errors(
        self, imu_noise: float, gyro_rad_s: Array | float, tilt_rad: Array | float
    ) -> tuple[Array, Array]:
        """One free robot's standard deviations and biases, channel by channel."""
        std, bias, slices = self.std.copy(), 0 * self.std, self.layout.slices
        for channel in ("tilt", "gyro", "gravity"):
            std[slices[channel]] *= imu_noise
        bias[slices["gyro"]], bias[slices["tilt"]] = gyro_rad_s, tilt_rad
        roll, pitch = bias[slices["tilt"]]
        bias[slices["gravity"]] = pitch, -roll, 0.0
        return std, bias


def body_channels(base: Array, spin: Array) -> list[Array]:
    """From the bases' places, quaternions and angular velocities, to their channels in the layout's order."""
    parts = base[:, 3:].take(_FACTORS, axis=1)
    turn = parts[:, 0] * parts[:, 1] * _FIRST + parts[:, 2] * parts[:, 3] * _SECOND + _PLUS
    roll_and_heading, down = np.arctan2(turn[:, 1:3], turn[:, 3:]), -turn.take((0, 1, 3), axis=1)
    pitch = np.arcsin(clip(down[:, :1], -1.0, 1.0))
    return [roll_and_heading[:, :1], pitch, base[:, :2], roll_and_heading[:, 1:], base[:, 2:3], spin, down]
