"""From the `robot:` section to a RobotModel."""

from dataclasses import replace
from functools import partial

from robotrl.errors import InputError, suggest
from robotrl.robot.catalogue import CATALOGUE, find_servo
from robotrl.robot.sections import RobotSection, ServoSection
from robotrl.robot.servo import Servo, describe_servo
from robotrl.robot.spec import RobotModel
from robotrl_sim.importers.placeholders import FigureUnknown
from robotrl_sim.importers.robot import load_file
from robotrl_sim.pendulums import LINEAR_MOTOR
from robotrl_sim.shipped import SHIPPED
from robotrl_sim.stance import given_home, stand_up

_ESSENTIAL = ("stall_torque_nm", "free_speed_rad_s")


def load_model(section: RobotSection, notes: list[str]) -> RobotModel:
    """Adds to `notes` whatever had to be assumed."""
    model, bolted = _loose(section, notes)
    links, camera = [link.name for link in model.body.links], section.camera
    if camera and camera.link and camera.link not in links:
        raise InputError(f"no such link; {suggest(camera.link, links)}", "robot.camera.link")
    model = replace(model, camera=camera)
    if section.base == "free" and model.mount_m is not None:
        raise InputError(f"{section.model} is built bolted down; remove this", "robot.base")
    if not bolted or model.mount_m is not None:
        return model
    # A real arm may reach over its table's edge, and no file says where that is.
    notes.append("the base is bolted to a stand, from which no limb reaches the floor")
    lowest = min(hinge.pivot[2] for hinge in model.body.hinges.values() if hinge.parent == 0)
    return replace(model, mount_m=round(max(1.25 * model.reach_m - lowest, 0.0), 4))


def _loose(section: RobotSection, notes: list[str]) -> tuple[RobotModel, bool]:
    if section.model is None and section.file is None:
        raise InputError(
            "this needs a robot: give `model` (a shipped robot) or `urdf` or `mjcf` (your own file)", "robot"
        )
    if section.file:
        model, bolted = load_file(section, partial(_of_a_file, section), notes)
    else:
        model, bolted = _posed(_shipped(section), section, notes), section.base == "fixed"
    matched = {pattern for name in model.names for pattern in section.patterns(name)}
    for pattern in section.servos:
        if pattern not in matched:
            raise InputError(
                f"this matches no joint; {suggest(pattern, model.names)}", f"robot.servos.{pattern}"
            )
    choices = [section.choice(name)[0] for name in model.names]
    if any((choice.name or section.model) and choice.figures().keys() & _ESSENTIAL for choice in choices):
        notes.append(
            "the servo's rotor, friction and current are scaled to the torque and speed that are given"
        )
    if section.file and (nameless := [index for index, choice in enumerate(choices) if not choice.name]):
        kinds = dict.fromkeys(zip(*(model.figure(figure)[nameless] for figure in _ESSENTIAL), strict=True))
        listed = "; ".join(f"{torque:g} N·m, {speed:g} rad/s" for torque, speed in kinds)
        given = all(set(_ESSENTIAL) <= choices[index].figures().keys() for index in nameless)
        notes.append(
            f"servo strength and speed are from {'the config' if given else 'the file'} ({listed}); "
            "the other figures are estimated"
        )
    return model, bolted


def corrected(model: RobotModel, section: RobotSection) -> RobotModel:
    """A stored model, with its servos as the catalogue has them now."""
    joints = (
        replace(joint, servo=CATALOGUE[joint.servo.name].resized(section.choice(joint.name)[0].figures()))
        if joint.servo.name in CATALOGUE
        else joint
        for joint in model.joints
    )
    return replace(model, joints=tuple(joints))


def _shipped(section: RobotSection) -> RobotModel:
    if section.model not in SHIPPED:
        raise InputError(f"no such robot; {suggest(section.model or '', SHIPPED)}", "robot.model")
    make, default = SHIPPED[section.model]
    if default:
        return make(lambda joint: _catalogued(*section.choice(joint), default))
    if section.servo or section.servos:
        key = "robot.servo" if section.servo else "robot.servos"
        raise InputError(f"{section.model} has a linear motor of its own; remove this", key)
    return make(lambda _: LINEAR_MOTOR)


def _posed(model: RobotModel, section: RobotSection, notes: list[str]) -> RobotModel:
    if isinstance(section.home, str):
        raise InputError("a shipped robot has no keyframes; give joints' angles", "robot.home")
    # Only legs give a shipped robot more than one foot.
    return (
        stand_up(model, notes, section.home)
        if section.home and model.feet[1:]
        else given_home(model, section.home)
    )


def _of_a_file(
    section: RobotSection, joint: str, effort_nm: float, speed_rad_s: float, doubt: str | None
) -> Servo:
    choice, key = section.choice(joint)
    if choice.name:
        return _catalogued(choice, key)
    known = dict(zip(_ESSENTIAL, (effort_nm, speed_rad_s), strict=True)) | choice.figures()
    if doubt and not set(_ESSENTIAL) <= choice.figures().keys():
        speed = f" and a velocity of {speed_rad_s:g} rad/s" * (speed_rad_s > 0)
        said = (
            f"{joint} has an effort of {effort_nm:g} N·m{speed}, and such figures are placeholders: {doubt}"
        )
    elif min(known[figure] for figure in _ESSENTIAL) <= 0:
        said = f"it gives no effort or no velocity for {joint}"
    else:
        return describe_servo("custom", None, {"given": known})
    raise FigureUnknown(
        f"{said}. Name a servo ({', '.join(CATALOGUE)}), or give its strength: "
        "{stall_torque_nm: …, free_speed_rad_s: …}",
        key,
    )


def _catalogued(choice: ServoSection, key: str, default: str = "") -> Servo:
    name = choice.name or default
    if not (servo := find_servo(name, choice.figures())):
        raise InputError(f"no such servo; {suggest(name, CATALOGUE)}", key)
    return servo
