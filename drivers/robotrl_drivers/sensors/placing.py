"""The places of a task's objects, with no sensor: before each trial the operator is told where to put them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robotrl.errors import InputError
from robotrl.robot.objects import placed
from robotrl.robot.sensor import Sensor
from robotrl.robot.spec import RobotModel

_GRID = np.array([0.005, 0.005, 0.001, math.radians(5)])  # what a hand can find on squared paper


class Placing(Sensor):
    def __init__(self, model: RobotModel, options: Any) -> None:
        super().__init__(model, options)
        self._usual = self._poses = placed(model.objects)
        self._still = {
            index: each
            for index, each in enumerate(model.objects)
            if each.pose_channel in each.channels and not each.loose
        }
        if not self._still:
            raise InputError("the task has no object that stays where it is put", "name")
        self.channels = {each.pose_channel: 4 for each in self._still.values()}
        self._rng = (
            np.random.default_rng()
        )  # with a seed, every evaluation would repeat the training's places

    def begin(self) -> None:
        drawn = placed(self.model.objects, self._rng.uniform(-1, 1, self._usual.shape))
        self._poses = np.where(drawn == self._usual, drawn, np.rint(drawn / _GRID) * _GRID)
        for index, each in self._still.items():
            if (moved := drawn[index] != self._usual[index]).any():
                x, y, z, yaw = self._poses[index]
                place = f"{100 * x:.1f} cm forward and {100 * abs(y):.1f} cm {'right' if y < 0 else 'left'}"
                place += f", {100 * z:.1f} cm up" * int(moved[2])
                place += f", turned {math.degrees(yaw):.0f}° anticlockwise" * int(moved[3])
                self.site.operator.ask(f"Put the {each.name} {place}. Stand clear, and press Enter.")

    def read(self) -> Mapping[str, ArrayLike]:
        return {each.pose_channel: self._poses[index] for index, each in self._still.items()}
