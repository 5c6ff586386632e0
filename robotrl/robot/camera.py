"""A robot's camera: where it is, and what a simulated one must put up with."""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from robotrl.options import Options
from robotrl.types import Array

_Place = Annotated[float, Field(ge=-5, le=5)]
_Shift = Annotated[float, Field(ge=-0.5, le=0.5)]
_Share = Annotated[float, Field(ge=0, le=1)]


class Camera(Options):
    """It takes square RGB images. Points are in the base's frame, with all joints at zero."""

    at_m: tuple[_Place, _Place, _Place]
    look_at_m: tuple[_Place, _Place, _Place]
    fov_deg: Annotated[float, Field(ge=5, le=150)] = 45.0
    pixels: Annotated[int, Field(ge=16, le=96)] = 48  # along each side
    link: str | None = None  # that carries it. None: the base

    @model_validator(mode="after")
    def _looks_somewhere(self) -> Self:
        if math.dist(self.at_m, self.look_at_m) < 0.001:
            raise ValueError("`look_at_m` must differ from `at_m`")
        return self

    def rays(self, count: int) -> Array:
        """Unit vectors through the middles of count × count pixels, row by row from the top left."""
        ahead = np.subtract(self.look_at_m, self.at_m) / math.dist(self.at_m, self.look_at_m)
        # One that looks straight down has the robot's forward at the top.
        right = np.cross(ahead, (0, 0, 1) if abs(ahead[2]) < 1 - 1e-9 else (1, 0, 0))
        right /= np.linalg.norm(right)
        across = math.tan(math.radians(self.fov_deg) / 2) * ((2 * np.arange(count) + 1) / count - 1)
        rays = (ahead + across[:, None] * right + across[:, None, None] * np.cross(ahead, right)).reshape(
            -1, 3
        )
        return np.asarray(rays / np.linalg.norm(rays, axis=1, keepdims=True))


class SimulatedCamera(Options):
    """`light` and `colours` are half-widths, drawn anew for each trial."""

    rate_hz: Annotated[float, Field(ge=1, le=120)] = 15.0
    lag_s: Annotated[float, Field(ge=0, le=1)] = 0.1
    noise: Annotated[float, Field(ge=0, le=0.5)] = 0.01  # a standard deviation, as a share of white
    light: _Share = 0.0  # of the lamp's brightness; its place and tint change with that
    colours: _Share = 0.0  # of each surface's red, green and blue, as a share of white
    shift_m: tuple[_Shift, _Shift, _Shift] = (0.0, 0.0, 0.0)  # from where the model says that it is
