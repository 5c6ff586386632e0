"""A task's objects in PyBullet: a body for each, in each robot's world."""

import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from robotrl.robot.body import Body
from robotrl.robot.objects import SceneObject
from robotrl.types import Array
from robotrl_sim.engines.bullet_urdf import write_urdf
from robotrl_sim.scene.objects import FRICTION, holding
from robotrl_sim.solids import solid

_RETURN_M_S = 0.5
_FIXED, _LOOSE, _ROBOT_AND_LOOSE = 64, 128, 129  # collision groups; the robot's moving links are in group 1


class BulletObjects:
    def __init__(self, objects: tuple[SceneObject, ...], pybullet: Any, worlds: list[int]) -> None:
        self._objects, self._bullet, self._worlds = objects, pybullet, worlds
        self._bodies = np.array([self._load(each) for each in objects]).T.tolist()
        self._to_com = [pybullet.getDynamicsInfo(body, -1, worlds[0])[3:5] for body in self._bodies[0]]
        self._placed = np.zeros((len(worlds), len(objects), 5))

    def _load(self, each: SceneObject) -> list[int]:
        bullet, bodies = self._bullet, []
        # A contact's friction is the product of both sides'.
        friction = math.sqrt(FRICTION)
        parts = (None, each.fixed), (each.joint, each.moving)
        links = [solid("", joint, each.mass_kg, *shapes) for joint, shapes in parts if shapes]
        with tempfile.TemporaryDirectory() as folder:
            path, moments = write_urdf(Body(tuple(links)), {}, Path(folder))
            for world in self._worlds:
                here = {"physicsClientId": world}
                flags = bullet.URDF_USE_INERTIA_FROM_FILE
                bodies.append(bullet.loadURDF(str(path), flags=flags, useFixedBase=not each.loose, **here))
                for link, moment in enumerate(moments, -1):
                    bullet.changeDynamics(
                        bodies[-1],
                        link,
                        lateralFriction=friction,
                        localInertiaDiagonal=moment.tolist(),
                        **here,
                    )
                    groups = (_LOOSE, -1) if each.loose else (_FIXED, _ROBOT_AND_LOOSE)
                    bullet.setCollisionFilterGroupMask(bodies[-1], link, *groups, **here)
        return bodies

    def place(self, row: int, poses: Array) -> None:
        bullet, world = self._bullet, self._worlds[row]
        # A visit far apart clears the cached contacts, which would tie this trial to the last.
        for away in (100, 0):
            for index, (body, (x, y, z, yaw)) in enumerate(
                zip(self._bodies[row], poses.tolist(), strict=True)
            ):
                frame = (x, y, z + away * (index + 2)), bullet.getQuaternionFromEuler((0, 0, yaw))
                com = bullet.multiplyTransforms(*frame, *self._to_com[index])
                bullet.resetBasePositionAndOrientation(body, *com, world)
                if self._objects[index].joint:
                    bullet.resetJointState(body, 0, 0.0, 0.0, world)
            bullet.performCollisionDetection(world)
        self._placed[row, :, :4] = poses

    def lock(self, row: int, index: int, locked: bool) -> None:
        """The joint's motor is its friction, or its spring."""
        each = self._objects[index]
        springs = each.spring_n > 0 and not locked
        self._bullet.setJointMotorControl2(
            self._bodies[row][index],
            0,
            self._bullet.VELOCITY_CONTROL,
            targetVelocity=-_RETURN_M_S * springs,
            force=each.spring_n if springs else holding(each, locked),
            physicsClientId=self._worlds[row],
        )

    def read(self) -> Array:
        bullet, state = self._bullet, self._placed.copy()
        for own, world, bodies in zip(state, self._worlds, self._bodies, strict=True):
            for index, (each, body) in enumerate(zip(self._objects, bodies, strict=True)):
                if each.joint:
                    own[index, 4] = bullet.getJointState(body, 0, world)[0]
                elif each.loose:
                    com = bullet.getBasePositionAndOrientation(body, world)
                    place, turn = bullet.multiplyTransforms(
                        *com, *bullet.invertTransform(*self._to_com[index])
                    )
                    own[index, :4] = *place, bullet.getEulerFromQuaternion(turn)[2]
        return state
