"""A robot and its scene as a MuJoCo model. Link n and its joint are both named n; no text of the user's goes in.

A geared joint is two: the rotor's, and after it the gears' twist, which is free within the backlash and a stiff spring
beyond it. The twist has an inertia of its own, K·step², which keeps that spring stable.

A servo behind a linkage is a fixed tendon over the hinges that it moves, whose coefficients are the linkage's ratios.
"""

from typing import Any

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from robotrl.robot.body import Shape
from robotrl.robot.spec import Joint, RobotModel
from robotrl.robot.terrain import PITCH_M, TILE_M, bump_patch
from robotrl.types import GRAVITY_M_S2, Array
from robotrl_sim.engines.base import GEAR_STIFFNESS
from robotrl_sim.engines.mujoco_objects import add_objects
from robotrl_sim.scene import Scene
from robotrl_sim.scene.ground import BLOCK_DEPTH_M, Uneven

_CONTACT_S = 0.006  # the time constant of contacts and stops; MuJoCo's 20 ms is soft for a small robot
_GEAR_DAMPING_S = 0.001  # over the stiffness, as in PyBullet at its usual step
_HARD = (0.99, 0.995, 0.001, 0.5, 2)  # the impedance of contacts, so that nothing creeps
_STUCK = (0.9999, 0.9999, 0.001, 0.5, 2)  # and of a joint's friction, which holds a load for minutes


def skeleton(model: RobotModel) -> tuple[Any, list[Any]]:
    """The links with their masses, joints and shapes; and each link's body."""
    spec, origins, bodies = mujoco.MjSpec(), _origins(model), list[Any]()
    spec.compiler.degree, spec.compiler.balanceinertia, spec.compiler.boundinertia = False, True, 1e-10
    for index, link in enumerate(model.body.links):
        if hinge := link.hinge:
            body = bodies[hinge.parent].add_body(name=str(index), pos=origins[index] - origins[hinge.parent])
            body.add_joint(
                name=str(index),
                type=mujoco.mjtJoint.mjJNT_SLIDE if hinge.slides else mujoco.mjtJoint.mjJNT_HINGE,
                axis=hinge.axis,
                range=hinge.range_rad or (0, 0),
                frictionloss=hinge.friction_nm,
            )
        else:
            body = spec.worldbody.add_body(name=str(index), pos=(0, 0, model.mount_m or 0))
            if model.mount_m is None:
                body.add_freejoint()
        bodies.append(body)
        body.explicitinertial, body.mass, body.ipos = True, link.mass_kg, link.com - origins[index]
        body.fullinertia = np.array(link.inertia)[(0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)]
        for shape in link.shapes:
            add_shape(spec, body, shape, origins[index]).friction = (link.friction, 0, 0)
    return spec, bodies


def add_shape(spec: Any, body: Any, shape: Shape, origin: Array | float = 0.0) -> Any:
    turn = np.roll(Rotation.from_matrix(shape.turn).as_quat(), 1)
    return body.add_geom(pos=np.subtract(shape.centre, origin), quat=turn, **_geometry(spec, shape))


def compiled(model: RobotModel, scene: Scene, dt: float, usual_s: float) -> Any:
    """`usual_s` is the longest step that the robot allows. A shorter `dt` integrates the same gears more finely."""
    spec, bodies = skeleton(model)
    option, off = spec.option, mujoco.mjtDisableBit
    option.timestep, option.gravity = dt, (0, 0, -GRAVITY_M_S2)
    # Pyramidal cones let a dragging foot slide too easily.
    option.cone, option.tolerance = mujoco.mjtCone.mjCONE_ELLIPTIC, 1e-4
    option.disableflags = off.mjDSBL_ISLAND.value | off.mjDSBL_MIDPHASE.value | off.mjDSBL_EULERDAMP.value
    for geom in spec.geoms:
        # A contact takes the larger of its two frictions, so the floor's own goes into the robot's shapes.
        geom.conaffinity, geom.friction[0] = 0, geom.friction[0] * scene.floor_friction
    spec.worldbody.add_geom(
        name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), friction=(0, 0, 0)
    )
    if scene.uneven:
        _terrain(spec, scene.uneven)
    for each in scene.balls:
        each.in_mujoco(mujoco, spec, bodies, _origins(model), dt)
    add_objects(spec, model.objects)
    for geom in spec.geoms:
        geom.solref, geom.solimp = (_CONTACT_S, 1), _HARD
    for joint in spec.joints:
        joint.solref_limit, joint.solref_friction, joint.solimp_friction = (
            (_CONTACT_S, 1),
            (2 * dt, 1),
            _STUCK,
        )
    links = {hinge.name: link for link, hinge in model.body.hinges.items()}
    ratios = model.ratios(model.driven_angles(model.home))
    shafts = [
        {str(links[model.driven[hinge]]): float(row[hinge]) for hinge in np.flatnonzero(row)}
        for row in ratios
    ]
    for driven, shaft in zip(model.joints, shafts, strict=True):
        if driven.servo.geared:
            _gears(spec, bodies[links[driven.hinge]], driven, shaft, usual_s)
    for column, (driven, shaft) in enumerate(zip(model.joints, shafts, strict=True)):
        target, kind = str(links[driven.hinge]), mujoco.mjtTrn.mjTRN_JOINT
        if driven.linkage:
            target, kind = f"rotor {column}", mujoco.mjtTrn.mjTRN_TENDON
            rotor = _tendon(spec, shaft, name=target, armature=driven.servo.armature_kg_m2, frictionloss=1.0)
            rotor.solref_friction, rotor.solimp_friction = (2 * dt, 1), _STUCK
        spec.add_actuator(
            target=target, trntype=kind, biastype=mujoco.mjtBias.mjBIAS_AFFINE, forcerange=(-1, 1)
        )
    for link, hinge in model.body.hinges.items():
        if mimic := hinge.mimic:
            leader = {joint.name: -mimic.ratio for joint in bodies[links[mimic.leader]].joints}
            tie = _tendon(spec, {str(link): 1.0} | leader, name=f"mimic {link}")
            spec.add_equality(
                type=mujoco.mjtEq.mjEQ_TENDON, name1=tie.name, solref=(2 * dt, 1), solimp=_STUCK
            ).data[0] = mimic.offset
    for foot in model.feet:
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_CONTACT,
            objtype=mujoco.mjtObj.mjOBJ_BODY,
            objname=str(foot),
            reftype=mujoco.mjtObj.mjOBJ_BODY,
            refname="world",
            intprm=(1 << mujoco.mjtConDataField.mjCONDATA_FOUND.value, 0, 1),
        )
    made = spec.compile()
    # Or MuJoCo would take it that a centre of mass stays where it was compiled.
    made.body_sameframe[1], made.geom_sameframe[made.geom_bodyid == 1] = 0, 0
    if scene.uneven:
        made.geom_sameframe[made.geom_bodyid == 0] = 0
    return made


def _terrain(spec: Any, uneven: Uneven) -> None:
    """After the floor come the blocks, then the bumps. Each robot has those switched on that its ground needs."""
    half_m, kinds, off = uneven.tiles * TILE_M / 2, mujoco.mjtGeom, {"contype": 0, "friction": (0, 0, 0)}
    for _ in range(uneven.blocks):
        spec.worldbody.add_geom(type=kinds.mjGEOM_BOX, size=(PITCH_M / 2, half_m, BLOCK_DEPTH_M / 2), **off)
    heights = bump_patch(uneven.tiles)
    for number, roughness_m in enumerate(uneven.roughnesses_m):
        size, count = (half_m, half_m, roughness_m, 0.1), len(heights)
        spec.add_hfield(name=str(number), size=size, nrow=count, ncol=count, userdata=heights.ravel())
        spec.worldbody.add_geom(type=kinds.mjGEOM_HFIELD, hfieldname=str(number), **off)


def _origins(model: RobotModel) -> list[Array]:
    return [np.array(link.hinge.pivot if link.hinge else (0.0, 0.0, 0.0)) for link in model.body.links]


def _gears(spec: Any, body: Any, joint: Joint, shaft: dict[str, float], usual_s: float) -> None:
    """`shaft` is the servo's speed for that of each of MuJoCo's joints."""
    rotor, servo = body.joints[0], joint.servo
    twist = body.add_joint(name=f"twist {rotor.name}", type=rotor.type, axis=rotor.axis)
    stiffness, gap = GEAR_STIFFNESS * servo.stall_torque_nm, servo.backlash_rad / 2
    twists = {f"twist {name}": ratio for name, ratio in shaft.items()}
    spring = _tendon(spec, twists, stiffness=(stiffness, 0, 0), springlength=(-gap, gap))
    gears = spring if joint.linkage else twist
    gears.armature, gears.damping[0] = stiffness * usual_s**2, stiffness * _GEAR_DAMPING_S
    rotor.armature = 0.0 if joint.linkage else servo.armature_kg_m2


def _tendon(spec: Any, coefficients: dict[str, float], **figures: Any) -> Any:
    tendon = spec.add_tendon(**figures)
    for joint, coefficient in coefficients.items():
        tendon.wrap_joint(joint, coefficient)
    return tendon


def _geometry(spec: Any, shape: Shape) -> dict[str, Any]:
    if shape.kind == "hull":
        mesh = spec.add_mesh(name=str(len(spec.meshes)), uservert=np.ravel(shape.vertices))
        return {"type": mujoco.mjtGeom.mjGEOM_MESH, "meshname": mesh.name}
    x, y, z = np.array(shape.size) / 2
    size = {"box": (x, y, z), "sphere": (x, 0, 0), "cylinder": (x, z, 0), "capsule": (x, z - x, 0)}[
        shape.kind
    ]
    return {"type": getattr(mujoco.mjtGeom, f"mjGEOM_{shape.kind.upper()}"), "size": size}
