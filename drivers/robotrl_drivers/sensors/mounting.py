"""From what an IMU reads of itself to what the body does, however the IMU is fixed to it."""

import math

import numpy as np

from robotrl.robot.body import from_rpy


class Mounting:
    def __init__(self, rpy_deg: tuple[float, float, float]) -> None:
        """The IMU's roll, pitch and yaw while the body is level and faces along x."""
        self._to_body = from_rpy(*map(math.radians, rpy_deg)) if any(rpy_deg) else None

    def correct(self, values: dict[str, list[float]]) -> None:
        """Turn a reading's gyro, tilt and heading into the body's."""
        if self._to_body is None:
            return
        if "gyro" in values:
            values["gyro"] = (self._to_body @ values["gyro"]).tolist()
        if "tilt" in values:
            # With the IMU's yaw left out, a missing one cannot spoil the tilt.
            roll, pitch = values["tilt"]
            body = from_rpy(roll, pitch, 0.0) @ self._to_body.T
            values["tilt"] = [
                math.atan2(body[2, 1], body[2, 2]),
                float(np.arcsin(np.clip(-body[2, 0], -1, 1))),
            ]
            if "heading" in values:
                heading = values["heading"][0] + math.atan2(body[1, 0], body[0, 0])
                values["heading"] = [math.remainder(heading, math.tau)]


def gravity(roll_rad: float, pitch_rad: float) -> list[float]:
    """Its unit direction in the body's frame."""
    if math.isnan(roll_rad + pitch_rad):
        return [math.nan] * 3
    level = math.cos(pitch_rad)
    return [math.sin(pitch_rad), -level * math.sin(roll_rad), -level * math.cos(roll_rad)]
