"""From a URDF file and a choice of servo to a RobotModel."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from robotrl.errors import InputError
from robotrl.robot.body import Body
from robotrl.robot.legs import alike_limbs, limb_chains, tip
from robotrl.robot.servo import Servo
from robotrl.robot.spec import Joint, RobotModel
from robotrl_sim.importers.urdf.document import Document
from robotrl_sim.importers.urdf.tree import Tree
from robotrl_sim.importers.urdf.upright import upright
from robotrl_sim.stance import stand_up

# From a joint's name and the URDF's effort and velocity for it (0 if not given), to its servo.
ServoFor = Callable[[str, float, float], Servo]


def load_urdf(path: Path, servo_for: ServoFor, notes: list[str], walks: bool = True) -> RobotModel:
    document = Document(path)
    tree = Tree(document, notes)
    body, name = tree.body, document.root.get("name") or path.stem
    notes.append(f"the robot weighs {body.mass_kg:.4g} kg; every surface has a friction of 0.8")
    servos = {}
    for hinge in body.hinges.values():
        limit = tree.joints[hinge.name].find("limit")
        figures = (document.number(limit, figure, "0") for figure in ("effort", "velocity"))
        servos[hinge.name] = servo_for(hinge.name, *figures)
    if not walks:
        return _general(name, body, servos, notes)
    try:
        legs = alike_limbs(body)
    except InputError:
        legs = []
    if len(legs) != 4:
        return _general(name, body, servos, notes)
    try:
        return stand_up(name, upright(body, legs, notes), servos, notes)
    except InputError as error:
        raise InputError(f"{path}: {error.message}", error.key) from None


def _general(name: str, body: Body, servos: dict[str, Servo], notes: list[str]) -> RobotModel:
    notes.append("this is no quadruped: each joint works and rests at the angle nearest to zero")
    joints = []
    for hinge in body.hinges.values():
        angle = float(np.clip(0.0, *hinge.range_rad)) if hinge.range_rad else 0.0
        joints.append(Joint(hinge.name, servos[hinge.name], hinge.range_rad, angle, angle))
    chains = limb_chains(body)
    spans = [np.diff([*(body.hinges[i].pivot for i in c), tip(body.links[c[-1]])], axis=0) for c in chains]
    reach = max(float(np.linalg.norm(span, axis=1).sum()) for span in spans)
    return RobotModel(name, body, tuple(joints), tuple(chain[-1] for chain in chains), max(reach, 0.02))
