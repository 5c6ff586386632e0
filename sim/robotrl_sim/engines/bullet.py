"""Robots in PyBullet, each in a world of its own, moved by joint torques alone."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from robotrl.robot.spec import RobotModel
from robotrl.robot.terrain import Ground
from robotrl.types import GRAVITY_M_S2, Array, Rows
from robotrl_sim.actuator import MotorDrive
from robotrl_sim.engines.base import MAX_JOINT_SPEED_RAD_S, Engine, Placement
from robotrl_sim.engines.bullet_ground import BulletGround
from robotrl_sim.engines.bullet_objects import BulletObjects
from robotrl_sim.engines.bullet_urdf import write_urdf
from robotrl_sim.engines.gearing import Gearing, placed_hinges, with_pinions
from robotrl_sim.engines.hush import hushed
from robotrl_sim.engines.rotors import JointState, Rotors, Torques, link_inertia, longest_step_s, through
from robotrl_sim.scene import Scene
from robotrl_sim.scene.ground import Laid
from robotrl_sim.variation import Variation

with hushed():
    import pybullet


class BulletEngine(Engine):
    MOST_ROBOTS = 4  # each world takes long to load, and more would share little more of a step's cost

    @staticmethod
    def longest_step_s(model: RobotModel, scene: Scene) -> float:
        return longest_step_s(model)

    def __init__(self, model: RobotModel, scene: Scene, robots: int, dt: float) -> None:
        super().__init__(model, scene, robots, dt)
        model = with_pinions(model)
        with tempfile.TemporaryDirectory() as folder, hushed():
            path, moments = write_urdf(model.body, link_inertia(model, dt), Path(folder))
            self._worlds = [_World(model, scene, path, moments, dt) for _ in range(robots)]
            if model.objects:
                self.objects = BulletObjects(model.objects, pybullet, [world.id for world in self._worlds])

    def place(self, row: int, placement: Placement, variation: Variation) -> None:
        self._worlds[row].place(placement, variation)
        self.angles[row], self.speeds[row] = (part[: self.angles.shape[1]] for part in placement[:2])
        self.rotor_speeds[row], self.gear_nm[row], self.blown[row] = self.speeds[row], 0.0, False

    def advance(self, rows: Rows, drive: MotorDrive) -> tuple[Array, Array]:
        taken = np.zeros((*drive.demand_nm.shape, 3))
        for row in range(len(taken))[rows] if isinstance(rows, slice) else rows:
            world, own = self._worlds[row], list[float]()
            demands, *rest = (part[row].tolist() for part in drive)
            angles, speeds, _, _ = zip(*world.advance(demands, world.rotors.torques(rest, own)), strict=True)
            # max alone can miss a NaN.
            if max(map(abs, speeds)) + 0 * sum(speeds) < MAX_JOINT_SPEED_RAD_S:
                self.angles[row], self.speeds[row], taken[row].flat = angles, speeds, own
                self.rotor_speeds[row], self.gear_nm[row] = taken[row, -1, :, 1], taken[row, -1, :, 2]
            else:
                self.blown[row] = True
        return taken[..., 0], taken[..., 1]

    def lay(self, row: int, ground: Ground, laid: Laid) -> None:
        self._worlds[row].ground.lay(laid)

    def kick(self, row: int, x_m_s: float, y_m_s: float) -> None:
        world = self._worlds[row]
        (x, y, z), spin = pybullet.getBaseVelocity(world.robot, world.id)
        pybullet.resetBaseVelocity(world.robot, (x + x_m_s, y + y_m_s, z), spin, world.id)

    def base(self) -> tuple[Array, Array]:
        both = np.array([world.base() for world in self._worlds])
        return both[:, :7], both[:, 7:]

    def contacts(self) -> Array:
        return np.array([world.contacts() for world in self._worlds], dtype=float)

    def passive(self) -> list[Array]:
        states = [pybullet.getJointStates(world.robot, world.passive, world.id) for world in self._worlds]
        return [np.array([[joint[part] for joint in robot] for robot in states]) for part in (0, 1)]

    def balls(self) -> list[Array]:
        return list(np.array([[each.position for each in w.balls] for w in self._worlds]).swapaxes(0, 1))

    def close(self) -> None:
        while self._worlds:
            pybullet.disconnect(self._worlds.pop().id)


class _World:
    def __init__(self, model: RobotModel, scene: Scene, urdf: Path, moments: list[Array], dt: float) -> None:
        self.id = client = pybullet.connect(pybullet.DIRECT)
        self._model, self._friction, self._moments = model, scene.floor_friction, moments
        here = {"physicsClientId": client}
        pybullet.setGravity(0, 0, -GRAVITY_M_S2, **here)
        pybullet.setPhysicsEngineParameter(fixedTimeStep=dt, deterministicOverlappingPairs=1, **here)
        self.ground = BulletGround(pybullet, client, scene.uneven)
        flags = pybullet.URDF_USE_INERTIA_FROM_FILE | pybullet.URDF_USE_IMPLICIT_CYLINDER
        self.robot = robot = pybullet.loadURDF(
            str(urdf), flags=flags, useFixedBase=model.mount_m is not None, **here
        )
        joints = range(pybullet.getNumJoints(robot, **here))
        self._links = links = {0: -1} | {int(pybullet.getJointInfo(robot, j, **here)[1]): j for j in joints}
        for number, link in enumerate(model.body.links):
            pybullet.changeDynamics(robot, links[number], lateralFriction=link.friction, **here)
            if link.hinge:
                # Every joint starts with a motor that holds it. What is left of it is the bearing's friction.
                pybullet.setJointMotorControl2(
                    robot, links[number], pybullet.VELOCITY_CONTROL, force=link.hinge.friction_nm, **here
                )
        pybullet.changeDynamics(
            robot, -1, linearDamping=0, angularDamping=0, maxJointVelocity=2 * MAX_JOINT_SPEED_RAD_S, **here
        )
        self._by_name = by_name = {hinge.name: links[link] for link, hinge in model.body.hinges.items()}
        self.driven = [by_name[name] for name in model.driven]
        self._dt = dt
        for hinge in model.body.hinges.values():
            if mimic := hinge.mimic:
                ends = robot, by_name[hinge.name], robot, by_name[mimic.leader]
                gear = pybullet.createConstraint(
                    *ends, pybullet.JOINT_GEAR, hinge.axis, (0, 0, 0), (0, 0, 0), **here
                )
                pybullet.changeConstraint(
                    gear,
                    gearRatio=-mimic.ratio,
                    relativePositionTarget=mimic.offset,
                    erp=0.2,
                    maxForce=1e6,
                    **here,
                )
        self.passive = [by_name[name] for name in model.passive]
        self._feet = [links[link] for link in model.feet]
        # PyBullet places and reports the base by its centre of mass and principal axes.
        self._to_com = pybullet.getDynamicsInfo(robot, -1, **here)[3:5]
        self._from_com = pybullet.invertTransform(*self._to_com)
        self._off_centre: list[float] = []
        self.rotors = Rotors(model, dt)
        self.balls = [each.in_bullet(pybullet, client, robot, links, dt) for each in scene.balls]

    def place(self, placement: Placement, variation: Variation) -> None:
        robot, client, model = self.robot, self.id, self._model
        here, scale = {"physicsClientId": client}, variation.mass_scale
        self.ground.choose(variation.ground, self._friction * variation.friction)
        for number, link in enumerate(model.body.links):
            if link.hinge or model.mount_m is None:
                # The share of the armature that a link holds does not grow with its mass.
                own = np.linalg.eigvalsh(link.inertia) * (scale - 1) if scale != 1 else 0.0
                moments = (self._moments[number] + own).tolist()
                pybullet.changeDynamics(
                    robot,
                    self._links[number],
                    mass=link.mass_kg * scale,
                    localInertiaDiagonal=moments,
                    **here,
                )
        moment = variation.centre_shift_m * model.body.links[0].mass_kg * scale * GRAVITY_M_S2
        self._off_centre = moment.tolist() if model.mount_m is None and moment.any() else []
        count = len(self.driven)
        self.rotors.place(placement.angles[:count], placement.speeds[:count], variation.backlash)
        moving = {self._by_name[name]: state for name, state in placed_hinges(model, placement).items()}
        for joint, (angle, speed) in (dict.fromkeys(range(len(self._links) - 1), (0, 0)) | moving).items():
            pybullet.resetJointState(robot, joint, angle, speed, **here)
        x, y, z, w, *axis = placement.base.tolist()
        # A visit high above the floor clears the cached contacts, which would tie this trial to the last.
        for height in (z + 100, z):
            com = pybullet.multiplyTransforms((x, y, height), (*axis, w), *self._to_com)
            pybullet.resetBasePositionAndOrientation(robot, *com, **here)
            pybullet.performCollisionDetection(client)
        for each, position in zip(self.balls, placement.balls, strict=True):
            each.place(position)
        self._states: Sequence[JointState] = pybullet.getJointStates(robot, self.driven, client)

    def advance(self, demands: list[list[float]], torques: Torques) -> Sequence[JointState]:
        push, step, read = (
            pybullet.setJointMotorControlArray,
            pybullet.stepSimulation,
            pybullet.getJointStates,
        )
        robot, driven, client, mode, states = (
            self.robot,
            self.driven,
            self.id,
            pybullet.TORQUE_CONTROL,
            self._states,
        )
        if self._model.linkages:
            middle = np.array([state[:2] for state in states]) @ (1, self._dt * len(demands) / 2)
            gearing = Gearing.about(self._model, middle)
            torques = through(gearing, torques)
        forces: list[Callable[[], None]] = [each.pull for each in self.balls]
        if self._off_centre:
            # A loaded body's centre of mass cannot be moved, so its weight's moment stands in for the shift.
            x, y, _ = pybullet.rotateVector(self._pose()[1], self._off_centre)
            forces.append(
                partial(pybullet.applyExternalTorque, robot, -1, (-y, x, 0), pybullet.WORLD_FRAME, client)
            )
        for demand in demands:
            for force in forces:
                force()
            # Keywords would cost more than the positions, speeds and gains that this mode ignores.
            push(robot, driven, mode, demand, demand, torques(demand, states), demand, demand, client)
            step(client)
            states = read(robot, driven, client)
        self._states = states
        if self._model.linkages:
            angles, speeds, _, _ = zip(*states, strict=True)
            servos = self._model.servo_angles(dict(zip(self._model.driven, angles, strict=True)))
            return [(*state, None, None) for state in zip(servos, gearing.ratios @ speeds, strict=True)]
        return states

    def base(self) -> tuple[float, ...]:
        place, (x, y, z, w) = self._pose()
        spin = pybullet.getBaseVelocity(self.robot, self.id)[1]
        return *place, w, x, y, z, *pybullet.rotateVector((-x, -y, -z, w), spin)

    def contacts(self) -> list[bool]:
        points = pybullet.getContactPoints(self.robot, physicsClientId=self.id)
        pressed = {point[3] for point in points if point[9] > 0 and point[2] in self.ground.bodies}
        return [foot in pressed for foot in self._feet]

    def _pose(self) -> Any:
        com = pybullet.getBasePositionAndOrientation(self.robot, self.id)
        return pybullet.multiplyTransforms(*com, *self._from_com)
