"""One PyBullet world's floor and terrain. A shape cannot be resized, so each is made when first needed, and kept."""

from typing import Any

from scipy.spatial.transform import Rotation

from robotrl.robot.terrain import CELLS, TILE_M, Ground, bump_patch
from robotrl_sim.scene.ground import BLOCK_DEPTH_M, Laid, Uneven

_AWAY = (0.0, 0.0, -1e4), (0.0, 0.0, 0.0, 1.0)


class BulletGround:
    def __init__(self, pybullet: Any, client: int, uneven: Uneven | None) -> None:
        self._pybullet, self._here, self._uneven = pybullet, {"physicsClientId": client}, uneven
        self._floor = self._body(pybullet.GEOM_PLANE)
        self._made: dict[tuple[str, float], list[int]] = {}
        self.bodies = [self._floor]  # those in use

    def choose(self, ground: Ground, friction: float) -> None:
        if uneven := self._uneven:
            for body in self.bodies:
                self._move(body, *_AWAY)
            self._ground, self._turn = ground, Rotation.from_matrix(ground.turn).as_quat().tolist()
            self._bumps = self._patch(uneven, ground.terrain.roughness_m)
            self._blocks = self._boxes(uneven, ground.block_width_m)
            self.bodies = [*(self._bumps or [self._floor]), *self._blocks]
            if not self._bumps:
                self._move(self._floor, (0.0, 0.0, 0.0), self._turn)
        for body in self.bodies:
            self._pybullet.changeDynamics(body, -1, lateralFriction=friction, **self._here)

    def lay(self, laid: Laid) -> None:
        # PyBullet puts a height field's origin halfway up it.
        patch = laid.patch + self._ground.turn[:, 2] * self._ground.terrain.roughness_m / 2
        places = [patch] * len(self._bumps) + list(laid.blocks[: len(self._blocks)])
        for body, place in zip(self._bumps + self._blocks, places, strict=True):
            self._move(body, place.tolist(), self._turn)

    def _patch(self, uneven: Uneven, roughness_m: float) -> list[int]:
        if roughness_m and ("bumps", roughness_m) not in self._made:
            heights, cell_m = roughness_m * bump_patch(uneven.tiles), TILE_M / CELLS
            self._made["bumps", roughness_m] = [
                self._body(
                    self._pybullet.GEOM_HEIGHTFIELD,
                    meshScale=(cell_m, cell_m, 1),
                    heightfieldData=heights.ravel().tolist(),
                    numHeightfieldRows=len(heights),
                    numHeightfieldColumns=len(heights),
                )
            ]
        return self._made.get(("bumps", roughness_m), [])

    def _boxes(self, uneven: Uneven, width_m: float) -> list[int]:
        if width_m and ("blocks", width_m) not in self._made:
            half = width_m / 2, uneven.tiles * TILE_M / 2, BLOCK_DEPTH_M / 2
            self._made["blocks", width_m] = [
                self._body(self._pybullet.GEOM_BOX, halfExtents=half) for _ in range(uneven.blocks)
            ]
        return self._made.get(("blocks", width_m), [])

    def _body(self, kind: int, **shape: Any) -> int:
        made = self._pybullet.createCollisionShape(kind, **shape, **self._here)
        return int(self._pybullet.createMultiBody(0, made, **self._here))

    def _move(self, body: int, place: Any, turn: Any) -> None:
        self._pybullet.resetBasePositionAndOrientation(body, place, turn, **self._here)
