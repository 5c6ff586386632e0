"""Whether a run's policy, or its scores, belong to the robot that a config describes now."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from robotrl.errors import InputError
from robotrl.experiment.robot_experiment import RobotExperiment
from robotrl.robot.legs import tip
from robotrl.robot.spec import RobotModel
from robotrl.store.folder import RunFolder
from robotrl_drivers.calibration import read_calibration

_SLACK = 0.02  # of a limb's length, and in radians for an axis
_ROUNDING_RAD = 0.002
_ROUNDING_M2 = 1e-9
_ENDLESS = (-math.inf, math.inf)


def difference(learnt: RobotModel, present: RobotModel) -> str | None:
    """How the run's robot differs, in words that follow "was learnt". Masses may: `transfer` fits them."""
    if (learnt.names, learnt.command) != (present.names, present.command):
        return f"on another robot, {learnt.name}, whose joints are {', '.join(learnt.names)}"
    moves_otherwise = _of_kinematics(learnt, present) or _of_linkages(learnt, present)
    if moves_otherwise and abs(learnt.reach_m / present.reach_m - 1) > _SLACK:
        return f"on another robot, with limbs of {learnt.reach_m:.3g} m and not {present.reach_m:.3g} m"
    if learnt.camera and learnt.camera != present.camera:
        return "with another robot.camera"
    return _of_servos(learnt, present) or moves_otherwise


def _of_linkages(learnt: RobotModel, present: RobotModel) -> str | None:
    poses = learnt.home + np.linspace(0, 1, 9)[:, None, None] * (
        np.clip(learnt.ranges, -math.pi, math.pi) - learnt.home
    )
    now = present.hinge_angles(poses)
    for name, then in learnt.hinge_angles(poses).items():
        slack = _SLACK * (learnt.reach_m if learnt.body.hinges[learnt.body.index(name)].slides else 1)
        if name not in now or abs(now[name] - then).max() > slack:
            return f"on another robot, whose {name} is driven through another linkage, or none"
    return None


def _of_servos(learnt: RobotModel, present: RobotModel) -> str | None:
    for joint, then, now in (
        (a.name, a.servo, b.servo) for a, b in zip(learnt.joints, present.joints, strict=True)
    ):
        if then.name != now.name:
            return f"with other servos: {then.name}, not {now.name}, at {joint}"
        for figure in ("free_speed_rad_s", "stall_torque_nm"):  # the limits follow from these
            was, stands = getattr(then, figure), getattr(now, figure)
            # Where neither figure is the user's, the catalogue has been corrected: it is the same servo.
            if "given" in (then.basis[figure], now.basis[figure]) and not math.isclose(was, stands):
                return f"with other servos: {figure} was {was:g}, not {stands:g}, at {joint}"
    return None


def _of_kinematics(learnt: RobotModel, present: RobotModel) -> str | None:
    slack_m, hinges = _SLACK * learnt.reach_m, present.body.hinges
    if [hinge.parent for hinge in learnt.body.hinges.values()] != [hinge.parent for hinge in hinges.values()]:
        return "on another robot, whose joints are chained in another way"
    pivots = [np.array([hinge.pivot for hinge in each.values()]) for each in (learnt.body.hinges, hinges)]
    # Where a free robot's origin lies changes no motion.
    shift = np.median(pivots[1] - pivots[0], axis=0) * (learnt.mount_m is None)
    was, stands = (each - each.mean(axis=0) for each in pivots)
    if abs(stands - was).max() > slack_m and abs(stands @ stands.T - was @ was.T).max() < _ROUNDING_M2:
        return "facing another way, or with another side up (set robot.forward and robot.up as they were)"
    for index, then in learnt.body.hinges.items():
        now = hinges[index]
        if math.dist(then.axis, now.axis) > _SLACK or then.slides != now.slides:
            return f"on another robot, whose {then.name} turns about another axis, or the other way"
        # Sliding a pivot along its axis changes no motion.
        if (moved := np.linalg.norm(np.cross(now.pivot - shift - then.pivot, then.axis))) > slack_m:
            return f"on another robot, whose {then.name} lies {moved:.3g} m from this one's"
        (low, high), (least, most) = then.range_rad or _ENDLESS, now.range_rad or _ENDLESS
        if least > low + _ROUNDING_RAD or most < high - _ROUNDING_RAD:
            return (
                f"with {then.name} free from {low:.3g} to {high:.3g} rad, and not {least:.3g} to {most:.3g} "
                "(to narrow a stored run's range, use limits.position_rad)"
            )
    for index in learnt.feet:
        foot = learnt.body.links[index]
        if (apart := math.dist(tip(foot), tip(present.body.links[index]) - shift)) > slack_m:
            return f"on another robot, whose {foot.name} ends {apart:.3g} m from this one's"
    return None


def refuse_another_unit(run: RunFolder, experiment: RobotExperiment) -> None:
    """Two robots of one design score differently. Each has a calibration file, which stays its own when redone."""
    assert experiment.hardware
    file, cure = experiment.config.hardware.calibration, "Try its policy on this one with `eval --port`"
    if experiment.ran_on != run.header.ran_on:
        raise InputError(
            f"{run.path} ran on {run.header.ran_on}, and {file} is for {experiment.hardware.calibration.robot}: "
            f"two robots' scores cannot be mixed. {cure}; or, if it is the same robot, restore `robot` in that file"
        )
    # The name is no proof: it comes from the file's, which a copied project shares.
    stored = run.header.config["hardware"]["calibration"]
    for own in (Path(stored), run.locate(stored)):
        joints = None
        with suppress(InputError):  # it may be gone
            joints = read_calibration(own).joints
        if joints and joints != experiment.hardware.calibration.joints:
            raise InputError(
                f"{run.path} ran on the robot of {own}, and {file} differs: two robots' scores cannot be mixed. "
                f"{cure}; or, if it is the same robot, keep only its newer calibration"
            )
