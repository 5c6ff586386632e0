"""A task's objects in MuJoCo. Object n is the body `object n`, and its joint has the same name."""

from typing import Any

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from robotrl.robot.body import Shape
from robotrl.robot.objects import SceneObject
from robotrl.types import Array
from robotrl_sim.scene.objects import FRICTION, holding

_PRELOAD_M = 1.0  # a spring that is compressed so far pushes with a steady force


def add_objects(spec: Any, objects: tuple[SceneObject, ...]) -> None:
    for index, each in enumerate(objects):
        name, joint = f"object {index}", each.joint
        body = spec.worldbody.add_body(name=name, pos=(0, 0, 1))
        for shape in each.fixed:
            _add_box(body, shape, contype=0)
        if joint:
            body = body.add_body()
            body.add_joint(
                name=name,
                type=mujoco.mjtJoint.mjJNT_SLIDE if joint.slides else mujoco.mjtJoint.mjJNT_HINGE,
                pos=joint.pivot,
                axis=joint.axis,
                range=joint.range_rad,
                stiffness=(each.spring_n / _PRELOAD_M, 0, 0),
                springref=-_PRELOAD_M,
                frictionloss=holding(each, True),
            )
        elif each.loose:
            body.add_freejoint(name=name)
        for shape in each.moving:
            # Only the robot and what lies loose touch an object.
            _add_box(body, shape, contype=int(each.loose), mass=each.mass_kg / len(each.moving))


def _add_box(body: Any, shape: Shape, **more: Any) -> None:
    body.add_geom(
        type=mujoco.mjtGeom.mjGEOM_BOX,
        size=np.array(shape.size) / 2,
        pos=shape.centre,
        quat=np.roll(Rotation.from_matrix(shape.turn).as_quat(), 1),
        friction=(FRICTION, 0, 0),
        priority=1,
        conaffinity=1,
        **more,
    )


class MujocoObjects:
    def __init__(self, objects: tuple[SceneObject, ...], made: Any, batch: Any) -> None:
        self._objects, self._batch = objects, batch
        self._bodies = [made.body(f"object {index}").id for index in range(len(objects))]
        joints = {index: made.joint(f"object {index}") for index, each in enumerate(objects) if each.moving}
        self._dofs = {index: joint.dofadr[0] for index, joint in joints.items()}
        self._loose = {index: joint.qposadr[0] for index, joint in joints.items() if objects[index].loose}
        self._jointed = [index for index in joints if index not in self._loose]
        self._q = [joints[index].qposadr[0] for index in self._jointed]
        self._placed = np.zeros((len(batch.qpos), len(objects), 5))

    def place(self, row: int, poses: Array) -> None:
        batch, turns = self._batch, np.zeros((len(poses), 4))
        turns[:, 0], turns[:, 3] = np.cos(poses[:, 3] / 2), np.sin(poses[:, 3] / 2)
        batch.expand("body_pos")[row, self._bodies] = poses[:, :3]
        batch.expand("body_quat")[row, self._bodies] = turns
        for index, at in self._loose.items():
            batch.qpos[row, at : at + 7] = *poses[index, :3], *turns[index]
        self._placed[row, :, :4] = poses

    def lock(self, row: int, index: int, locked: bool) -> None:
        self._batch.expand("dof_frictionloss")[row, self._dofs[index]] = holding(self._objects[index], locked)

    def read(self) -> Array:
        state, qpos = self._placed.copy(), self._batch.qpos
        state[:, self._jointed, 4] = qpos[:, self._q]
        for index, at in self._loose.items():
            w, x, y, z = qpos[:, at + 3 : at + 7].T
            state[:, index, :3] = qpos[:, at : at + 3]
            state[:, index, 3] = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        return state
