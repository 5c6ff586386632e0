"""Calibrate servos that report their position. They stay limp, and the operator moves them."""

import math
from dataclasses import replace

import numpy as np

from robotrl.errors import InputError, RobotFault
from robotrl.operator import Operator
from robotrl.robot.spec import Joint, RobotModel
from robotrl.types import Array
from robotrl_drivers.buses.chain.bus import Bus
from robotrl_drivers.buses.chain.registers import TICK_RAD, TURN
from robotrl_drivers.buses.chain.survey import Found, require_servos
from robotrl_drivers.calibration import JointCalibration, Keep, unreachable, usable_range
from robotrl_drivers.commissioning.poses import describe_joint, reference_pose

_STILL_TICKS = 60  # about 5°
_SEAM_TICKS = 100  # a joint may sag or overshoot by this much, and must not reach the seam


class _Again(Exception):
    """The operator's moves make no sense, so the joint is done again."""


def calibrate_by_hand(
    bus: Bus, model: RobotModel, ids: list[int], names: list[str], operator: Operator, keep: Keep
) -> None:
    """Calibrate the named joints. If some horns must be moved, it says so once it has done the rest."""
    servos = require_servos(bus, model, ids)
    if any(servo.values["torque"] for servo in servos):
        operator.ask("Torque is on. Support the robot, and press Enter to release it.")
        bus.release(ids)

    def ticks(question: str) -> Array:
        operator.ask(f"{question}, hold it there, and press Enter.")
        values = bus.get_all(ids, "position")
        if missing := [id for id in ids if id not in values]:
            raise RobotFault(f"stale: ID {missing[0]} does not answer. Check its cable and power")
        return np.array([values[id] % TURN for id in ids], dtype=float)

    remounts, reference = [], reference_pose(model)
    for name in names:
        index = model.names.index(name)
        joint, (lying, rising, falling) = model.joints[index], describe_joint(model, index)
        joint = replace(joint, range_rad=usable_range(model, joint))
        far = "as far as it safely goes" if joint.range_rad else "by about a quarter turn"
        while True:
            angle = f"{math.degrees(reference[index]):.0f}°"
            start = ticks(f"{name}: set it to {angle}, as in the picture, so that {lying}")
            up = ticks(f"{name}: from there, swing its far end {rising} {far}")
            down = ticks(f"{name}: swing it back past the first pose, {falling} {far}")
            try:
                _require_own_servo(up, down, start, index, ids)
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


def _short_way(ticks: Array | float) -> Array:
    return np.asarray((ticks + TURN / 2) % TURN - TURN / 2)


def _require_own_servo(up: Array, down: Array, start: Array, index: int, ids: list[int]) -> None:
    moved = np.maximum(abs(_short_way(up - start)), abs(_short_way(down - start)))
    if moved[index] < _STILL_TICKS:
        other = f", but ID {ids[int(moved.argmax())]} did: check hardware.ids" * bool(
            moved.max() > _STILL_TICKS
        )
        raise _Again(f"is ID {ids[index]}, which did not move{other}")


def sweep(
    joint: Joint, servo: Found, reference_rad: float, start: float, up: float, down: float
) -> JointCalibration:
    """From the ticks at the reference angle and at both ends. Neither end is half a turn from the reference."""
    rise, fall = float(_short_way(up - start)), float(_short_way(down - start))
    if rise * fall > 0 and min(abs(rise), abs(fall)) > _STILL_TICKS:
        raise _Again("went the same way both times")
    direction = 1 if rise > fall else -1
    zero, range_rad = start - direction * reference_rad / TICK_RAD, None
    if joint.range_rad:
        low, high = (reference_rad + direction * turned * TICK_RAD for turned in (fall, rise))
        if problem := unreachable((low, high), joint.home_rad, joint.rest_rad):
            raise _Again(problem)
        # Only the range that the model uses has to keep clear of the seam.
        low, high = max(low, joint.range_rad[0]), min(high, joint.range_rad[1])
        first, last = sorted(zero + direction * angle / TICK_RAD for angle in (low, high))
        turns = TURN * ((first + last) / 2 // TURN)
        zero, first, last = zero - turns, first - turns, last - turns
        if first < -1 or last > TURN:
            raise InputError(
                f"{joint.name} (ID {servo.id}) sweeps {last - first:.0f} ticks, from {first % TURN:.0f} to "
                f"{last % TURN:.0f}, across the encoder's seam, where the servo would swing the long way round. "
                f"With the joint in mid-range, take its horn off, turn the shaft by about "
                f"{abs((first + last) / 2 - TURN / 2) * 360 / TURN:.0f}° so that `robotrl scan` shows about "
                f"{TURN // 2} ticks, and refit it. Then calibrate again with --joint {joint.name}"
            )
        least, most = np.clip(servo.position_range, _SEAM_TICKS, TURN - _SEAM_TICKS).tolist()
        ends = sorted(direction * (end - zero) * TICK_RAD for end in (max(first, least), min(last, most)))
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
        counts_per_rad=1 / TICK_RAD,
        range_rad=range_rad,
        settings=servo.frame,
    )
