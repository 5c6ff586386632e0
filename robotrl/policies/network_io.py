"""What a network sees and gives when it is to be driven. The Gymnasium environment and the ONNX policy share it."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import States
from robotrl.types import Array, clip

CHEAP_CHANNELS = ("position", "velocity", "gyro", "gravity", "command")
MOST_READING = 1e4


class ActionScale:
    """An action runs from −1 to 1 over each joint's range of commands."""

    def __init__(self, spec: RobotSpec) -> None:
        low, high = np.array(list(spec.commands.values())).T
        self.middle, self.half = (low + high) / 2, (high - low) / 2

    def commands(self, actions: NDArray[np.floating]) -> Array:
        return np.asarray(self.middle + self.half * np.asarray(actions, float))


class DriveObservation:
    """Readings, the last action and a clock. Nothing in it grows with time, so a drive may outlast any episode."""

    def __init__(self, spec: RobotSpec, channels: Sequence[str], clock_hz: float) -> None:
        self.channels = [channel for channel in CHEAP_CHANNELS if channel in channels]
        self._rad_a_step, scale = math.tau * clock_hz * spec.period_s, ActionScale(spec)
        self.standing: Array = (
            spec.model.home - scale.middle
        ) / scale.half  # the action that holds it at home
        self.names = [
            *(f"{channel}_{n}" for channel in self.channels for n in range(spec.layout.sizes[channel])),
            *(f"action_{n}" for n in range(len(self.standing))),
            "clock_sin",
            "clock_cos",
        ]

    def read(self, states: States, actions: NDArray[np.floating], steps: Array) -> NDArray[np.float32]:
        """`actions` are the last ones, and `steps` counts them for each robot."""
        angles = self._rad_a_step * steps[:, None]
        readings = [states[channel] for channel in self.channels]
        return bounded([*readings, np.clip(actions, -1.0, 1.0), np.sin(angles), np.cos(angles)])


def bounded(parts: Sequence[Array]) -> NDArray[np.float32]:
    """Side by side. A reading that has not come yet is zero."""
    values = np.concatenate(parts, axis=1)
    values[np.isnan(values)] = 0.0
    return clip(values, -MOST_READING, MOST_READING).astype(np.float32)
