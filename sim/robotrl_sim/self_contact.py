"""How far a robot's links pass into one another. Neither engine lets them collide, so MuJoCo's geometry tells."""

from collections.abc import Container
from dataclasses import replace

import mujoco
import numpy as np

from robotrl.robot.spec import RobotModel
from robotrl.types import Array
from robotrl_sim.engines.mujoco_spec import skeleton

_FLUSH_M = 1e-6
_BY_DESIGN_M = 0.001  # links that overlap by this much at work or at rest were drawn so


class SelfContact:
    def __init__(self, model: RobotModel) -> None:
        spec, _ = skeleton(replace(model, mount_m=0.0))
        spec.option.disableflags = mujoco.mjtDisableBit.mjDSBL_MULTICCD.value
        # A link that is bolted down has no parent for MuJoCo to skip.
        for link, hinge in model.body.hinges.items():
            spec.add_exclude(bodyname1=str(hinge.parent), bodyname2=str(link))
        links = {hinge.name: str(link) for link, hinge in model.body.hinges.items()}
        self._robot, moving = model, model.angles(model.home)
        for _ in range(2):
            self._model = made = spec.compile()
            self._data = mujoco.MjData(made)
            self._angles = np.array([made.joint(links[name]).qposadr[0] for name in moving])
            drawn = {
                pair
                for pose in (model.home, model.rest)
                for depth, pair in self._overlaps(pose)
                if depth > _BY_DESIGN_M
            }
            for one, other in drawn:
                spec.add_exclude(bodyname1=str(one), bodyname2=str(other))
            if not drawn:
                break

    def deepest(self, angles: Array) -> tuple[float, int, int]:
        """The depth in m, and the two links; or zeros."""
        depth, pair = max(self._overlaps(angles), default=(0.0, (0, 0)))
        return depth, *pair

    def deepest_but(self, angles: Array, apart: Container[tuple[int, int]]) -> float:
        """The depth alone, leaving out these pairs of links, the lower number first."""
        return max((depth for depth, pair in self._overlaps(angles) if pair not in apart), default=0.0)

    def _overlaps(self, angles: Array) -> list[tuple[float, tuple[int, int]]]:
        model, data = self._model, self._data
        data.qpos[self._angles] = angles if self._robot.direct else list(self._robot.angles(angles).values())
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        # Flush faces are the usual contacts, so they must cost little.
        if not data.ncon or min(distances := data.contact.dist.tolist()) > -_FLUSH_M:
            return []
        links = np.sort(model.geom_bodyid[data.contact.geom]) - 1
        return [(-d, (a, b)) for d, (a, b) in zip(distances, links.tolist(), strict=True) if d <= -_FLUSH_M]
