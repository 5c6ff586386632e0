"""Calibrate servos that report their position. They stay limp, and the operator moves them."""

import math
from dataclasses import replace

import numpy as np

from robotrl.errors import InputError, RobotFault
from robotrl.operator import Operator
from robotrl.robot.spec import Joint, RobotModel
from robotrl.types import Array
from robotrl_drivers.buses.chain.bus import Bus
from robotrl_drivers.buses.chain.survey import Found, require_servos
from robotrl_drivers.calibration import JointCalibration, Keep, unreachable, usable_range
from robotrl_drivers.commissioning.poses import describe_joint, reference_pose
from robotrl_drivers.wiring import Line

_STILL_RAD = 0.092
_SEAM_RAD = 0.1534  # a joint may sag or overshoot by this much, and must not reach the seam

Span = tuple[float, float]


class _Again(Exception):
    """The operator's moves make no sense, so the joint is done again."""


def calibrate_by_hand(
    bus: Bus, whole: RobotModel, line: Line, names: list[str], operator: Operator, keep: Keep
) -> None:
    """Calibrate the named joints of one port. If some horns must be moved, it says so once it has done the rest."""
    model, ids = line.model, line.ids
    servos = require_servos(bus, model, ids)
    tick_rad = np.array([bus.family.model_of(joint.servo).tick_rad for joint in model.joints])
    if any(servo.values["torque"] for servo in servos):
        operator.ask("Torque is on. Support the robot, and press Enter to release it.")
        bus.release(ids)

    def ticks(question: str) -> Array:
        operator.ask(f"{question}, hold it there, and press Enter.")
        values = bus.get_all(ids, "position")
        if missing := [id for id in ids if id not in values]:
            raise RobotFault(f"stale: ID {missing[0]} does not answer. Check its cable and power")
        return np.array([values[id] for id in ids], dtype=float)

    remounts, reference = [], reference_pose(whole)[line.joints]
    for name in names:
        index = model.names.index(name)
        joint, (lying, rising, falling) = model.joints[index], describe_joint(whole, line.joints[index])
        joint = replace(joint, range_rad=usable_range(model, joint))
        far = "as far as it safely goes" if joint.range_rad else "by about a quarter turn"
        while True:
            angle = f"{math.degrees(reference[index]):.0f}°"
            start = ticks(f"{name}: set it to {angle}, as in the picture, so that {lying}")
            up = ticks(f"{name}: from there, swing its far end {rising} {far}")
            down = ticks(f"{name}: swing it back past the first pose, {falling} {far}")
            try:
                _require_own_servo((up - start) * tick_rad, (down - start) * tick_rad, index, ids)
                found = sweep(joint, servos[index], reference[index], start[index], up[index], down[index])
            except _Again as problem:
                operator.say(f"{name} {problem}. Let us do it again.")
                continue
            except InputError as remount:
                operator.say(str(remount))
                remounts.append(str(remount))
                found = None
            keep(name, found)
            break
    if remounts:
        raise InputError("\n".join(remounts))


def _short_way(angle_rad: Array | float) -> Array:
    return np.asarray((angle_rad + math.pi) % math.tau - math.pi)


def _require_own_servo(up_rad: Array, down_rad: Array, index: int, ids: list[int]) -> None:
    moved = np.maximum(abs(_short_way(up_rad)), abs(_short_way(down_rad)))
    if moved[index] < _STILL_RAD:
        other = f", but ID {ids[int(moved.argmax())]} did: check hardware.ids" * bool(
            moved.max() > _STILL_RAD
        )
        raise _Again(f"is ID {ids[index]}, which did not move{other}")


def sweep(
    joint: Joint, servo: Found, reference_rad: float, start: float, up: float, down: float
) -> JointCalibration:
    """From the ticks at the reference angle and at both ends. Neither end is half a turn from the reference."""
    kind = servo.family.models[servo.values["model"]]
    rise, fall = (float(_short_way((end - start) * kind.tick_rad)) for end in (up, down))
    if not kind.wraps and (min(start, up, down) <= 0 or max(start, up, down) >= kind.top):
        raise InputError(
            f"{joint.name} (ID {servo.id}) leaves the {math.degrees(kind.top * kind.tick_rad):.0f}° that its servo "
            f"can read. Swing it less far, or with the joint in mid-range refit its horn so that `robotrl scan` shows "
            f"about {kind.top // 2} ticks. Then calibrate again with --joint {joint.name}"
        )
    if rise * fall > 0 and min(abs(rise), abs(fall)) > _STILL_RAD:
        raise _Again("went the same way both times")
    direction = 1 if rise > fall else -1
    swept = reference_rad + direction * fall, reference_rad + direction * rise
    if joint.range_rad and (problem := unreachable(swept, joint.home_rad, joint.rest_rad)):
        raise _Again(problem)
    zero = start % kind.turn - direction * reference_rad / kind.tick_rad
    return fitted(joint, joint.range_rad, servo, zero, direction, swept)


def fitted(
    joint: Joint, wanted: Span | None, servo: Found, zero: float, direction: int, swept: Span
) -> JointCalibration:
    """With the range that is wanted, was swept, and keeps clear of the seam and of the servo's own limits."""
    kind = servo.family.models[servo.values["model"]]
    tick_rad, turn, range_rad = kind.tick_rad, kind.turn, None
    if wanted:
        low, high = max(swept[0], wanted[0]), min(swept[1], wanted[1])
        first, last = sorted(zero + direction * angle / tick_rad for angle in (low, high))
        turns = turn * ((first + last) / 2 // turn)
        zero, first, last = zero - turns, first - turns, last - turns
        if first < -1 or last > turn:
            raise InputError(
                f"{joint.name} (ID {servo.id}) sweeps {last - first:.0f} ticks, from {first % turn:.0f} to "
                f"{last % turn:.0f}, across the encoder's seam, where the servo would swing the long way round. "
                f"With the joint in mid-range, take its horn off, turn the shaft by about "
                f"{abs((first + last) / 2 - turn / 2) * 360 / turn:.0f}° so that `robotrl scan` shows about "
                f"{turn // 2:.0f} ticks, and refit it. Then calibrate again with --joint {joint.name}"
            )
        margin = round(_SEAM_RAD / tick_rad)
        least, most = np.clip(servo.position_range, margin, kind.top + 1 - margin).tolist()
        ends = sorted(direction * (end - zero) * tick_rad for end in (max(first, least), min(last, most)))
        range_rad = ends[0], ends[1]
        if max(first, least) >= min(last, most) or unreachable(range_rad, joint.home_rad, joint.rest_rad):
            raise InputError(
                f"{joint.name} (ID {servo.id}) needs ticks {first:.0f} to {last:.0f}, but its stored limits "
                f"and its seam allow {least} to {most}. Widen them with the maker's tool, or remount the horn"
            )
    return JointCalibration(
        id=servo.id,
        zero=zero,
        direction=1 if direction > 0 else -1,
        counts_per_rad=1 / tick_rad,
        range_rad=range_rad,
        settings=servo.frame,
    )
