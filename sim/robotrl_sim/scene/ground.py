"""The solids that stand for an endless terrain: a patch of bumps and a few blocks, which keep up with the robot."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotModel
from robotrl.robot.terrain import PITCH_M, TILE_M, Ground, Terrain
from robotrl.types import Array

BLOCK_DEPTH_M = 2.0
ROUGHNESS_SHARES = (0.0, 0.5, 1.0)  # of its spread. MuJoCo cannot scale a height field robot by robot
_SLACK_M = 0.1  # that the robot may go before its solids are laid again


class Laid(NamedTuple):
    """Where the solids are, in the world."""

    patch: Array  # the middle of the bumps, at their lowest level
    blocks: Array  # their centres


@dataclass(frozen=True)
class Uneven:
    """What a scene must have ready for any terrain that its settings allow."""

    roughnesses_m: tuple[float, ...]
    tiles: int  # along the patch
    blocks: int

    @classmethod
    def of(cls, model: RobotModel, settings: SimulationSection) -> "Uneven | None":
        spread = settings.randomise
        more_m, more_deg = (spread.roughness_m, spread.slope_deg) if spread else (0.0, 0.0)
        if model.mount_m is not None or not (settings.terrain or more_m or more_deg):
            return None
        least_m = (settings.terrain or Terrain()).roughness_m
        roughnesses = {least_m + share * more_m for share in ROUGHNESS_SHARES} - {0.0}
        radius = np.hypot(*model.body.points(model.angles(model.home)).T[:2]).max() + model.reach_m / 2
        beside = max(math.ceil((radius + _SLACK_M) / PITCH_M), 1)
        return cls(tuple(sorted(roughnesses)), 1 + math.ceil(2 * (radius + PITCH_M) / TILE_M), 2 * beside + 1)

    def laid(self, ground: Ground, place: Array) -> Laid:
        """About a robot at this place in the world."""
        x, y, _ = place @ ground.turn
        shift = np.array(ground.bumps_at_m)
        patch = np.round((shift + np.array([x, y])) / TILE_M) * TILE_M - shift
        middles, tops = ground.blocks(ground.block_at(x) + np.arange(self.blocks) - self.blocks // 2)
        blocks = np.column_stack([middles, y + 0 * tops, tops - BLOCK_DEPTH_M / 2])
        return Laid(ground.turn @ (*patch, 0.0), blocks @ ground.turn.T)

    @staticmethod
    def outrun(places: Array, middles: Array) -> list[int]:
        """The robots whose solids must be laid again."""
        return list(np.flatnonzero(abs(places[:, :2] - middles).max(axis=1) > _SLACK_M).tolist())
