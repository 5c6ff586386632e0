"""From the `robot:` section to a RobotModel."""

from dataclasses import replace
from pathlib import Path

from robotrl.errors import InputError, suggest
from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.sections import RobotSection, ServoSection
from robotrl.robot.servo import Servo, describe_servo
from robotrl.robot.spec import RobotModel
from robotrl_sim.importers.urdf.robot import load_urdf
from robotrl_sim.pendulums import LINEAR_MOTOR
from robotrl_sim.shipped import SHIPPED

_ESSENTIAL = ("stall_torque_nm", "free_speed_rad_s")


class ServoUnknown(InputError):
    """Neither the URDF nor the config says how strong and fast the servos are."""


def load_model(section: RobotSection, notes: list[str]) -> RobotModel:
    """Adds to `notes` whatever had to be assumed."""
    model = _loose(section, notes)
    if section.base == "free" and model.mount_m is not None:
        raise InputError(f"{section.model} is built bolted down; remove this", "robot.base")
    return _bolted(model, notes) if section.base == "fixed" and model.mount_m is None else model


def _bolted(model: RobotModel, notes: list[str]) -> RobotModel:
    """To a table, or to a stand if its limbs hang below its base."""
    foot = min(shape.points()[:, 2].min() for shape in model.body.links[0].shapes)
    if model.body.points(model.angles(model.home))[:, 2].min() < foot - 1e-3:
        notes.append("the base is bolted to a stand, from which no limb reaches the floor")
        return replace(model, mount_m=round(float(1.1 * model.reach_m - foot), 4))
    notes.append("the base is bolted to a table, with the file's z up")
    return replace(model, mount_m=round(float(-foot), 4))


def _loose(section: RobotSection, notes: list[str]) -> RobotModel:
    if section.model is None and section.urdf is None:
        raise InputError(
            "this needs a robot: give `model` (a shipped robot) or `urdf` (your own file)", "robot"
        )
    choice = _choice(section)
    figures = choice.figures()
    if (choice.name or section.model) and figures.keys() & set(_ESSENTIAL):
        notes.append(
            "the servo's rotor, friction and current are scaled to the torque and speed that are given"
        )
    if section.urdf is None:
        if section.model not in SHIPPED:
            raise InputError(f"no such robot; {suggest(section.model or '', SHIPPED)}", "robot.model")
        make, default = SHIPPED[section.model]
        if default is None:
            if section.servo:
                raise InputError(f"{section.model} has a linear motor of its own; remove this", "robot.servo")
            return make(LINEAR_MOTOR)
        return make(_catalogued(choice.name or default).resized(figures))

    def servo_for(joint: str, effort_nm: float, speed_rad_s: float) -> Servo:
        if choice.name:
            return _catalogued(choice.name).resized(figures)
        known = dict(zip(_ESSENTIAL, (effort_nm, speed_rad_s), strict=True)) | figures
        if min(known[figure] for figure in _ESSENTIAL) <= 0:
            raise ServoUnknown(
                f"{section.urdf} gives no effort or no velocity for {joint}. Name a servo "
                f"({', '.join(CATALOGUE)}), or give its strength: {{stall_torque_nm: …, free_speed_rad_s: …}}",
                "robot.servo",
            )
        return describe_servo("custom", None, {"given": known})

    model = load_urdf(Path(section.urdf), servo_for, notes, section.base != "fixed")
    if not choice.name:
        kinds = dict.fromkeys(zip(*map(model.figure, _ESSENTIAL), strict=True))
        listed = "; ".join(f"{torque:g} N·m, {speed:g} rad/s" for torque, speed in kinds)
        source = "the config" if set(_ESSENTIAL) <= figures.keys() else "the URDF"
        notes.append(
            f"servo strength and speed are from {source} ({listed}); the other figures are estimated"
        )
    return model


def corrected(model: RobotModel, section: RobotSection) -> RobotModel:
    """A stored model, with its servos as the catalogue has them now."""
    figures = _choice(section).figures()
    joints = (
        replace(joint, servo=CATALOGUE[joint.servo.name].resized(figures))
        if joint.servo.name in CATALOGUE
        else joint
        for joint in model.joints
    )
    return replace(model, joints=tuple(joints))


def _choice(section: RobotSection) -> ServoSection:
    return section.servo if isinstance(section.servo, ServoSection) else ServoSection(name=section.servo)


def _catalogued(name: str) -> Servo:
    if name.lower() not in CATALOGUE:
        raise InputError(f"no such servo; {suggest(name, CATALOGUE)}", "robot.servo")
    return CATALOGUE[name.lower()]
