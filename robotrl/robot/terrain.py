"""The ground under a simulated robot, and the kicks that it is given. Both engines and every picture use these."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from robotrl.options import Options
from robotrl.robot.body import rotation
from robotrl.types import Array

TILE_M = 2.0  # the bumps repeat over this length, so an engine can carry a patch of them along with the robot
PITCH_M = 0.4  # from one sill or step to the next
SILL_M = 0.1  # a sill's width
CELLS = 52  # of the bumps' grid, along a tile
_KNOTS = 13  # heights drawn along a tile: a bump is about 0.3 m across
_FLIGHT = 3  # steps up, then as many down

Height = Annotated[float, Field(ge=0, le=0.5)]
Slope = Annotated[float, Field(ge=-30, le=30)]
Kick = Annotated[float, Field(ge=0, le=10)]


class Terrain(Options):
    roughness_m: Height = 0.0  # smooth bumps, peak to peak
    slope_deg: Slope = 0.0  # uphill, straight ahead
    sills_m: Height = 0.0  # square sills across the way
    steps_m: Height = 0.0  # the rise of each step

    @model_validator(mode="after")
    def _one_kind_of_edge(self) -> Self:
        if self.sills_m and self.steps_m:
            raise ValueError("give sills_m or steps_m, not both")
        return self


class Pushes(Options):
    speed_m_s: Kick = 0.3  # that a kick adds to the trunk, in any level direction
    every_s: Annotated[float, Field(ge=0.2, le=3600)] = 3.0


@dataclass(frozen=True)
class Ground:
    """A terrain as it lies in one trial. Its own frame has its origin under the robot's start, and z normal to it."""

    terrain: Terrain = Terrain()  # noqa: RUF009 (it is frozen)
    uphill_rad: float = 0.0  # the slope's bearing from straight ahead
    bumps_at_m: tuple[float, float] = (0.0, 0.0)  # the place in their pattern at which the robot starts

    @cached_property
    def turn(self) -> Array:
        """From the ground's frame to the world's."""
        level = (math.sin(self.uphill_rad), -math.cos(self.uphill_rad), 0.0)
        return rotation(level, math.radians(self.terrain.slope_deg))

    @property
    def block_width_m(self) -> float:
        """Of a sill or a step, or zero with neither."""
        return SILL_M if self.terrain.sills_m else PITCH_M * bool(self.terrain.steps_m)

    def blocks(self, numbers: Array) -> tuple[Array, Array]:
        """The middles of these sills or steps along x, and their tops. The robot starts between sills −1 and 0."""
        terrain = self.terrain
        if terrain.sills_m:
            return PITCH_M * (numbers + 0.5), 0 * numbers + terrain.sills_m + terrain.roughness_m / 2
        climbed = _FLIGHT - abs(numbers % (2 * _FLIGHT) - _FLIGHT)
        return PITCH_M * numbers, climbed * terrain.steps_m

    def block_at(self, x_m: Array) -> Array:
        """The number of the nearest."""
        return np.floor(x_m / PITCH_M + 0.5 * (not self.terrain.sills_m))

    def heights(self, x_m: Array, y_m: Array) -> Array:
        """In the ground's own frame."""
        middles, tops = self.blocks(self.block_at(x_m))
        edges = np.where(abs(x_m - middles) <= self.block_width_m / 2, tops, 0.0)
        if not self.terrain.roughness_m:
            return edges
        return np.maximum(
            edges, self.terrain.roughness_m * _bumps(x_m + self.bumps_at_m[0], y_m + self.bumps_at_m[1])
        )


@cache
def bump_patch(tiles: int) -> Array:
    """Heights from 0 to 1, as [y, x], on a square of this many tiles that is centred on the pattern's origin."""
    along = np.linspace(-tiles * TILE_M / 2, tiles * TILE_M / 2, tiles * CELLS + 1)
    return _bumps(*np.meshgrid(along, along))


@cache
def _knots() -> Array:
    # Evenly spread heights, shuffled by multiplying modulo a prime, so that no library's generator can change them.
    order = np.argsort(
        [pow(7, 3 * n * n + n, 1009) * (n + 1) % 1013 for n in range(_KNOTS**2)], kind="stable"
    )
    return np.linspace(0, 1, _KNOTS**2)[order].reshape(_KNOTS, _KNOTS)


def _bumps(x_m: Array, y_m: Array) -> Array:
    whole, part = np.divmod(np.stack(np.broadcast_arrays(x_m, y_m)) * (_KNOTS / TILE_M), 1.0)
    (column, row), (right, far), knots = whole.astype(int), (1 - np.cos(math.pi * part)) / 2, _knots()
    near_row, far_row = (
        knots[at % _KNOTS, column % _KNOTS] * (1 - right) + knots[at % _KNOTS, (column + 1) % _KNOTS] * right
        for at in (row, row + 1)
    )
    return np.asarray(near_row * (1 - far) + far_row * far)
