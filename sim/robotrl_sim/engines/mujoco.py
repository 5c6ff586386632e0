"""Robots in MuJoCo, which steps the whole batch through a tick with no Python in between."""

from typing import Any

import numpy as np
from mujoco import mjtStage, mju_mat2Quat, set_mju_user_warning
from mujoco.batch import Batch

from robotrl.robot.spec import RobotModel
from robotrl.robot.terrain import Ground
from robotrl.types import Array, Rows, clip
from robotrl_sim.actuator import MotorDrive
from robotrl_sim.engines.base import GEAR_STIFFNESS, MAX_JOINT_SPEED_RAD_S, Engine, Placement
from robotrl_sim.engines.gearing import Gearing, placed_hinges
from robotrl_sim.engines.mujoco_objects import MujocoObjects
from robotrl_sim.engines.mujoco_spec import compiled
from robotrl_sim.scene import Scene
from robotrl_sim.scene.ground import Laid, Uneven
from robotrl_sim.variation import Variation

_LONGEST_STEP_S, _FINE_STEP_S = 0.01, 0.002
_MOST_TURN_RAD = 0.22  # of a servo's own oscillation, in a step

# Otherwise it prints its warnings, and writes them to a file in the user's folder.
set_mju_user_warning(lambda _: None)


class MujocoEngine(Engine):
    MOST_ROBOTS = 64

    @staticmethod
    def longest_step_s(model: RobotModel, scene: Scene) -> float:
        stiffness = model.figure("stall_torque_nm") * model.figure("gain_per_rad")
        if not model.figure("geared").all():
            return _FINE_STEP_S
        rate = float(np.sqrt(stiffness / model.figure("armature_kg_m2")).max())
        # A small, fast object would pass through a thin wall.
        return min(_MOST_TURN_RAD / rate, _FINE_STEP_S if scene.balls or model.objects else _LONGEST_STEP_S)

    def __init__(self, model: RobotModel, scene: Scene, robots: int, dt: float) -> None:
        super().__init__(model, scene, robots, dt)
        self._model = made = compiled(model, scene, dt, self.longest_step_s(model, scene))
        self._batch = batch = Batch(made, robots, nthread=1)
        self._free, self._geared = model.mount_m is None, model.figure("geared").all()
        self._robot = model
        joints = {hinge.name: made.joint(str(link)) for link, hinge in model.body.hinges.items()}
        self._at = {name: (joint.qposadr[0], joint.dofadr[0]) for name, joint in joints.items()}
        self._all_q, self._all_v = np.array([self._at[name] for name in (*model.driven, *model.passive)]).T
        self._q, self._v = self._all_q[: len(model.joints)], self._all_v[: len(model.joints)]
        self._linked = _Linked(model, made, batch, self._q, self._v) if model.linkages else None
        self._balls = [made.joint(each.channel).qposadr[0] for each in scene.balls]
        if model.objects:
            self.objects = MujocoObjects(model.objects, made, batch)
        self._links = slice(1, len(model.body.links) + 1)
        self._shapes = made.geom_bodyid <= len(model.body.links)
        self._qpos, self._qvel, self._touch = batch.qpos, batch.qvel, batch.sensordata
        self._bias, self._range = (
            batch.expand("actuator_biasprm")[..., 1],
            batch.expand("actuator_forcerange"),
        )
        self._damping, self._friction = batch.expand("dof_damping"), batch.expand("dof_frictionloss")
        self._armature, self._rotor = batch.expand("dof_armature"), model.figure("armature_kg_m2")
        self._spring = GEAR_STIFFNESS * model.figure("stall_torque_nm")
        self._built_gap, self._twist = model.figure("backlash_rad") / 2, np.zeros_like(self.angles)
        self._gap, self._uneven = self._built_gap + self._twist, scene.uneven

    def place(self, row: int, placement: Placement, variation: Variation) -> None:
        batch, made, links = self._batch, self._model, self._links
        batch.reset([row], stage=mjtStage.mjSTAGE_NONE)
        if not variation.nominal or batch.expanded("body_mass") is not None:
            for name in ("body_mass", "body_inertia"):
                batch.expand(name)[row, links] = getattr(made, name)[links] * variation.mass_scale
            batch.expand("body_ipos")[row, 1] = made.body_ipos[1] + variation.centre_shift_m
            batch.expand("geom_friction")[row, self._shapes] = (
                made.geom_friction[self._shapes] * variation.friction
            )
        if self._geared and (variation.backlash != 1 or batch.expanded("tendon_lengthspring") is not None):
            self._gap[row] = gap = variation.backlash * self._built_gap
            batch.expand("tendon_lengthspring")[row, : len(gap)] = np.outer(gap, (-1, 1))
        if self._uneven:
            self._choose_solids(row, variation.ground, self._uneven)
        qpos, count = self._qpos[row], len(self._q)
        for name, state in placed_hinges(self._robot, placement).items():
            qpos[self._at[name][0]], self._qvel[row, self._at[name][1]] = state
        if self._free:
            qpos[:7] = placement.base
        for at, position in zip(self._balls, placement.balls, strict=True):
            qpos[at : at + 3] = position
        self.angles[row] = placement.angles[:count]
        self.speeds[row] = self.rotor_speeds[row] = placement.speeds[:count]
        self.gear_nm[row] = self._twist[row] = self.blown[row] = 0

    def advance(self, rows: Rows, drive: MotorDrive) -> tuple[Array, Array]:
        q, v, demand = self._q, self._v, drive.demand_nm
        np.negative(drive.stiffness, self._bias)
        self._range[..., 0], self._range[..., 1] = -drive.most_nm, drive.most_nm
        self._damping[:, v], self._friction[:, v] = drive.damping, drive.friction_nm
        # With this much more inertia, explicit damping is the trapezoidal rule: stable, and true to second order.
        self._armature[:, v] = self._rotor + drive.damping * (self.dt / 2)
        # MuJoCo feeds back the rotor's angle, and the encoder is on the link.
        ahead, linked = self._twist, self._linked
        if linked:
            ahead = linked.prepare(rows, self.dt * demand.shape[1], self.rotor_speeds)
        control = (demand - (drive.stiffness * ahead)[:, None])[rows]
        ids = None if isinstance(rows, slice) else rows
        taken = self._batch.rollout(demand.shape[1], control, record=("actuator_force", "qvel"), ids=ids)
        pushes, speeds = taken["actuator_force"], taken["qvel"].take(v, axis=2)
        if ids is not None:
            whole = np.zeros((2, *demand.shape))
            whole[:, ids] = pushes, speeds
            pushes, speeds = whole
        if linked:
            speeds = speeds @ linked.gearing.ratios.mT
        speeds = (speeds + np.concatenate([self.rotor_speeds[:, None], speeds[:, :-1]], axis=1)) / 2
        self.angles, self.rotor_speeds = self._qpos.take(q, axis=1), self._qvel.take(v, axis=1)
        self.speeds = self.rotor_speeds.copy()
        if self._geared:
            self._twist = twist = self._qpos.take(q + 1, axis=1)
            self.angles += twist
            self.speeds += self._qvel.take(v + 1, axis=1)
            if linked:
                self.angles = self._robot.servo_angles(
                    dict(zip(self._robot.driven, self.angles.T, strict=True))
                )
                twist, self.speeds, self.rotor_speeds = map(
                    linked.gearing.of, (twist, self.speeds, self.rotor_speeds)
                )
            self.gear_nm = self._spring * (clip(twist, -self._gap, self._gap) - twist)
        # MuJoCo answers a blow-up by starting again from rest, and counts a warning.
        self.blown = self._batch.warning.any(axis=(1, 2)) | ~(
            abs(self.speeds).max(axis=1) < MAX_JOINT_SPEED_RAD_S
        )
        return pushes, speeds

    def lay(self, row: int, ground: Ground, laid: Laid) -> None:
        places, blocks = self._batch.expand("geom_pos")[row], len(laid.blocks)
        places[1 : 1 + blocks], places[1 + blocks : self._model.body_geomnum[0]] = laid.blocks, laid.patch

    def kick(self, row: int, x_m_s: float, y_m_s: float) -> None:
        self._qvel[row, :2] += x_m_s, y_m_s

    def _choose_solids(self, row: int, ground: Ground, uneven: Uneven) -> None:
        batch, turn, width_m = self._batch, np.zeros(4), ground.block_width_m
        bumps = [each == ground.terrain.roughness_m for each in uneven.roughnesses_m]
        used = [not any(bumps), *[width_m > 0] * uneven.blocks, *bumps]
        mju_mat2Quat(turn, ground.turn.ravel())
        batch.expand("geom_quat")[row, : len(used)] = turn
        batch.expand("geom_conaffinity")[row, : len(used)] = used
        batch.expand("geom_size")[row, 1 : 1 + uneven.blocks, 0] = width_m / 2

    def base(self) -> tuple[Array, Array]:
        return self._qpos[:, :7], self._qvel[:, 3:6]

    def contacts(self) -> Array:
        return np.asarray(np.minimum(self._touch, 1.0))

    def passive(self) -> list[Array]:
        count = len(self._q)
        return [self._qpos[:, self._all_q[count:]], self._qvel[:, self._all_v[count:]]]

    def balls(self) -> list[Array]:
        return [self._qpos[:, at : at + 3] for at in self._balls]


class _Linked:
    """Keeps the tendons of the servos that are behind linkages up to date."""

    def __init__(self, model: RobotModel, made: Any, batch: Any, q: Array, v: Array) -> None:
        self._model, self._batch, self._q, self._v = model, batch, q, v
        columns = sorted(column for column, _ in model.linkages)
        self._dofs, self._rotors = v[columns], [made.tendon(f"rotor {column}").id for column in columns]
        self.gearing = Gearing.about(model, model.driven_angles(model.home))
        # The gears' tendons come first, in the joints' order.
        self._wraps, self._servos, self._hinges = np.array(
            [
                (made.tendon_adr[tendon] + place, column, hinge)
                for column, rotor in zip(columns, self._rotors, strict=True)
                for tendon in (column, rotor)
                for place, hinge in enumerate(np.flatnonzero(self.gearing.ratios[column]))
            ]
        ).T

    def prepare(self, rows: Rows, duration_s: float, rotor_speeds: Array) -> Array:
        """Set the ratios of the tick's middle. Returns how far each encoder is ahead of its tendon or joint."""
        batch, q, v = self._batch, self._q, self._v
        twists = batch.qpos[:, q + 1]
        middle = batch.qpos[:, q] + twists + duration_s / 2 * batch.qvel[:, v]
        self.gearing = gearing = Gearing.about(self._model, middle)
        batch.expand("wrap_prm")[:, self._wraps] = gearing.ratios[:, self._servos, self._hinges]
        # As a ratio changes it is the hinge's speed that does: the rotor has most of the inertia.
        kept = batch.qvel[rows]
        kept[:, v] = np.linalg.solve(gearing.ratios, rotor_speeds[..., None])[rows, :, 0]
        batch.qvel[rows] = kept
        for figure in ("damping", "frictionloss", "armature"):
            of_joints = batch.expand(f"dof_{figure}")
            batch.expand(f"tendon_{figure}")[:, self._rotors] = of_joints[:, self._dofs]
            of_joints[:, self._dofs] = 0.0
        return gearing.of(twists) + gearing.offsets
