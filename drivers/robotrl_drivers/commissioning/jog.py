"""Calibrate hobby servos, which report nothing: the operator nudges each one to four marks."""

import math
from collections.abc import Callable

import numpy as np

from robotrl.operator import Operator
from robotrl.robot.spec import RobotModel
from robotrl.types import Array
from robotrl_drivers.buses.base import Counts
from robotrl_drivers.calibration import JointCalibration, Keep, unreachable
from robotrl_drivers.commissioning.poses import describe_joint, reference_pose

_MAX_NUDGE_DEG = 15
_SECOND_MARK_RAD = math.pi / 4


def uncalibrated(id: int, counts: Counts) -> JointCalibration:
    """What is assumed of a servo while it is being calibrated: its angle is taken from the centre pulse."""
    centre, reach = (counts.least + counts.most) / 2, (counts.most - counts.least) / 2 / counts.per_rad
    return JointCalibration(
        id=id, zero=centre, direction=1, counts_per_rad=counts.per_rad, range_rad=(-reach, reach)
    )


def calibrate_by_jogging(
    move: Callable[[Array], Array],
    model: RobotModel,
    guesses: dict[str, JointCalibration],
    exact: bool,
    operator: Operator,
    keep: Keep,
) -> None:
    """Calibrate the joints in `guesses`, which start at the centre pulse. If `exact`, their scale is known.

    `move` takes their `uncalibrated` angles through the limits, releases, and returns those that were applied.
    """
    names, pose, reference = list(guesses), np.zeros(len(guesses)), reference_pose(model)

    def mark(index: int, where: str) -> float:
        nonlocal pose
        while answer := operator.ask(
            f"{names[index]}: nudge it {where}. Degrees (10, -2), or Enter if there:"
        ):
            try:
                degrees = float(answer.replace(",", ".").removesuffix("°"))
            except ValueError:
                degrees = math.nan
            if abs(degrees) <= _MAX_NUDGE_DEG:
                pose = move(pose + math.radians(degrees) * (np.arange(len(names)) == index))
            else:
                operator.say(f"Type a number from -{_MAX_NUDGE_DEG} to {_MAX_NUDGE_DEG}.")
        return guesses[names[index]].count(float(pose[index]))

    for slot, name in enumerate(names):
        index = model.names.index(name)
        joint, (lying, rising, falling) = model.joints[index], describe_joint(model, index)
        low, high = joint.range_rad or (-math.pi / 2, math.pi / 2)
        sign = 1 if high - reference[index] > reference[index] - low else -1
        found, guess = None, guesses[name]
        while not found:
            first = mark(
                slot, f"to {math.degrees(reference[index]):.0f}°, as in the picture, so that {lying}"
            )
            second = mark(slot, f"by 45°, its far end swinging {rising if sign > 0 else falling}")
            per_rad = (second - first) / (sign * _SECOND_MARK_RAD)
            if not 0.5 < abs(per_rad) / guess.counts_per_rad < 2:
                operator.say("That nudge is not 45° for any such servo. Let us do it again.")
                continue
            per_rad = math.copysign(guess.counts_per_rad, per_rad) if exact else per_rad
            zero = first - per_rad * reference[index]
            ends = [mark(slot, f"on to {which} end of its safe range") for which in ("that", "the other")]
            least, most = sorted((end - zero) / per_rad for end in ends)
            if problem := unreachable((least, most), joint.home_rad, joint.rest_rad):
                operator.say(
                    f"{name} {problem}. Let us do it again; if it goes no further, remount its horn."
                )
                continue
            found = JointCalibration(
                id=guess.id,
                zero=zero,
                direction=1 if per_rad > 0 else -1,
                counts_per_rad=abs(per_rad),
                range_rad=(max(least, low), min(most, high)),
            )
        keep(name, found)
        rest = (found.count(joint.rest_rad) - guess.zero) / guess.counts_per_rad
        pose = move(np.where(np.arange(len(names)) == slot, rest, pose))
