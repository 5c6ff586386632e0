"""The robot and its ground as the page draws them."""

from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull

from robotrl.robot.body import Shape, from_rpy
from robotrl.robot.spec import RobotModel
from robotrl.robot.terrain import CELLS, PITCH_M, TILE_M, Ground, Terrain
from robotrl.types import Array, Json

_BLOCKS = 6  # sills and steps repeat after so many


class Figure:
    def __init__(self, model: RobotModel) -> None:
        self._model = model
        self._hulls = [
            np.concatenate([np.zeros((0, 3)), *map(_triangles, link.shapes)]) for link in model.body.links
        ]

    def as_json(self) -> Json:
        model = self._model
        return {
            "span_m": float(np.linalg.norm(np.ptp(model.body.points(model.angles(model.home)), axis=0))),
            "links": [
                {"triangles": hull.round(5).ravel().tolist(), "foot": number in model.feet}
                for number, hull in enumerate(self._hulls)
            ],
        }

    def posed(self, angles_rad: Array, pose: Array) -> Json:
        """Each link's matrix about the base. Unless its height is measured, the lowest point is on the floor."""
        attitude = from_rpy(np.nan_to_num(pose[3]), np.nan_to_num(pose[4]), 0.0)
        frames = self._model.body.frames(self._model.angles(np.nan_to_num(angles_rad)))
        matrices = np.array([attitude @ np.column_stack(frame) for frame in frames])
        height_m = pose[2]
        if np.isnan(height_m):
            posed = zip(self._hulls, matrices[:, 2], strict=True)
            height_m = -min((hull @ up[:3] + up[3]).min(initial=np.inf) for hull, up in posed)
        return {"links": matrices.reshape(-1, 12).round(4).tolist(), "height_m": round(float(height_m), 4)}


def ground_json(ground: Ground) -> Json:
    """One tile of its bumps and one period of its blocks, which the page repeats."""
    bumps = replace(ground, terrain=Terrain(roughness_m=ground.terrain.roughness_m))
    along = np.linspace(0, TILE_M, CELLS, endpoint=False)
    return {
        "turn": ground.turn.ravel().tolist(),
        "tile_m": TILE_M,
        "heights_m": bumps.heights(*np.meshgrid(along, along)).round(4).tolist(),
        "period_m": _BLOCKS * PITCH_M,
        "block_width_m": ground.block_width_m,
        "blocks": np.transpose(ground.blocks(np.arange(float(_BLOCKS)))).tolist(),
    }


def _triangles(shape: Shape) -> Array:
    """Their corners, three by three."""
    points = shape.points()
    return np.asarray(points[ConvexHull(points, qhull_options="QJ").simplices].reshape(-1, 3))
