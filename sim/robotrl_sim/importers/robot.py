"""From a user's file and the `robot:` section to a RobotModel."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from robotrl.errors import InputError, suggest
from robotrl.files import read_limited
from robotrl.robot.legs import Leg, alike_limbs
from robotrl.robot.sections import RobotSection, by_pattern
from robotrl.robot.servo import Servo
from robotrl.robot.spec import Joint, RobotModel
from robotrl_sim.importers.document import MAX_BYTES, Document
from robotrl_sim.importers.drawing import Drawing, assemble
from robotrl_sim.importers.mechanisms import Transmission, reduce_mechanisms
from robotrl_sim.importers.placeholders import doubts, lightest_kg, refuse_weightless
from robotrl_sim.importers.upright import direction, upright
from robotrl_sim.importers.urdf.reader import read_urdf
from robotrl_sim.importers.urdf.xacro import expanded
from robotrl_sim.stance import CannotStand, as_drawn, given_home, stand_up

# From a joint's name, the file's torque and speed for it (0 if not given) and any doubt of them, to its servo.
ServoFor = Callable[[str, float, float, str | None], Servo]
_MOST_LISTED = 12
_HOME_KEYFRAMES = ("home", "stand", "standing", "default", "init")


def load_file(section: RobotSection, servo_for: ServoFor, notes: list[str]) -> tuple[RobotModel, bool]:
    """The model, and whether its base is to be bolted down."""
    path = Path(section.file or "")
    if section.mjcf:
        from robotrl_sim.importers.mjcf import read_mjcf  # MuJoCo is slow to import

        drawing = read_mjcf(path)
    elif ".xacro" in path.name.lower():
        drawing = read_urdf(expanded(path, section.xacro_args, notes))
    else:
        drawing = read_urdf(Document(path, read_limited(path, MAX_BYTES)))
    try:
        return _model(drawing, section, servo_for, notes)
    except InputError as error:
        if str(path) in error.message:
            raise
        raise type(error)(f"{path}: {error.message}", error.key) from None


def _model(
    drawing: Drawing, section: RobotSection, servo_for: ServoFor, notes: list[str]
) -> tuple[RobotModel, bool]:
    parts = drawing.parts
    body, owners = assemble(
        drawing, by_pattern(section.masses_kg, [part.link.name for part in parts], "masses_kg")
    )
    drawing.pins |= by_pattern(dict.fromkeys(section.passive), drawing.ratings, "passive").keys()
    body, drives = reduce_mechanisms(
        drawing, body, owners, by_pattern(section.linkages, drawing.ratings, "linkages").get
    )
    notes += [f"{finding}: {_listed(names)}" for finding, names in drawing.findings.items() if names]
    notes.append(f"the robot weighs {body.mass_kg:.4g} kg; every surface has a friction of 0.8")
    limbs, why_not = list[Leg](), "its base is fixed"
    if section.base != "fixed":
        try:
            limbs = alike_limbs(body)
        except InputError as error:
            why_not = error.message
    bolted = section.base == "fixed" or (section.base is None and drawing.bolted and not limbs)
    if not bolted:
        trunk = [part.link for part, owner in zip(parts, owners, strict=True) if owner == 0]
        refuse_weightless(
            body, max(trunk, key=lambda link: (bool(link.shapes), link.mass_kg)).name, len(drives)
        )
    ratings = {name: _rating(drawing, name, drive) for name, drive in drives.items()}
    doubted = doubts(ratings, body.mass_kg, bool(limbs))
    joints = [
        Joint(
            name, servo_for(name, *ratings[name], doubted.get(name)), drive.range_rad, 0.0, 0.0, drive.linkage
        )
        for name, drive in drives.items()
    ]
    if limbs and (least_kg := lightest_kg(joint.servo for joint in joints)) > body.mass_kg:
        notes.append(
            f"servos so strong weigh {least_kg:.2g} kg or more, so the file's masses leave them out or are "
            "placeholders: weigh the robot, and set robot.masses_kg"
        )
    forward, up = direction(section.forward), direction(section.up)
    drawn = as_drawn(
        drawing.name, upright(body, [], [], None if limbs and up is None else forward, up, []), joints
    )
    keyframe = _keyframe(drawing, section)
    pose = np.clip(drawn.servo_angles(dict.fromkeys(drawn.driven, 0.0) | keyframe), *drawn.ranges)
    drawn = as_drawn(
        drawn.name, drawn.body, [replace(j, home_rad=at) for j, at in zip(joints, pose, strict=True)]
    )
    home = (
        dict(zip(drawn.names, pose.tolist(), strict=True)) if isinstance(section.home, str) else section.home
    )
    if limbs:
        # A link's frame may lie anywhere: some files leave them all at the origin.
        labels = [(part.link.name, np.array(part.link.com)) for part in parts]
        labels += [(hinge.name, np.array(hinge.pivot)) for part in parts if (hinge := part.link.hinge)]
        try:
            found = list[str]()
            turned = replace(drawn, body=upright(body, limbs, labels, forward, up, found))
            standing = stand_up(turned, found, home, bool(keyframe), careful=True)
            notes += found
            return standing, False
        except CannotStand as error:
            # Two arms may drag a cart, but four limbs or more are meant to be stood on.
            if len(limbs) == 4 and all(len(limb.links) <= 3 for limb in limbs):
                raise
            why_not = error.message
    where = "in the file's keyframe" if keyframe else "nearest to zero"
    notes.append(
        f"it stands on no legs, so each joint works and rests at the angle {where}, unless robot.home says: {why_not}"
    )
    return given_home(drawn, home), bolted


def _rating(drawing: Drawing, name: str, drive: Transmission) -> tuple[float, float]:
    """The file rates the joint, and the servo may lie behind a linkage."""
    effort, speed = drawing.ratings[name]
    if (linkage := drive.linkage) is None or linkage.hinge != name:
        return effort, speed
    ratio = float(np.ptp(linkage.servo_rad) / np.ptp(linkage.hinge_rad))
    return effort / ratio, speed * ratio


def _keyframe(drawing: Drawing, section: RobotSection) -> dict[str, float]:
    keyframes = drawing.keyframes
    if not isinstance(section.home, str):
        return next((pose for name, pose in keyframes.items() if name.lower() in _HOME_KEYFRAMES), {})
    if section.home not in keyframes:
        raise InputError(f"there is no such keyframe; {suggest(section.home, keyframes)}", "robot.home")
    return keyframes[section.home]


def _listed(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:_MOST_LISTED]) + ", …" * (len(unique) > _MOST_LISTED)
