"""A robot's own readings as signals."""

import math
from collections.abc import Collection

from robotrl.robot.observation import ObservationSpec, Signal
from robotrl.robot.spec import RobotSpec
from robotrl.types import GRAVITY_M_S2

_TILT_RAD = 0.2


def joint_signals(spec: RobotSpec, inputs: Collection[str]) -> ObservationSpec:
    """`inputs` are among position, velocity and tilt. Passive joints count as joints."""
    model = spec.model
    swing = math.sqrt(GRAVITY_M_S2 / model.reach_m)
    found: list[tuple[Signal, str, int]] = []
    driven = {joint.name: joint for joint in model.joints}
    for prefix, names in (("", model.names), ("passive_", model.passive)):
        for index, name in enumerate(names):
            joint, unit, slides = driven.get(name), model.unit(name), model.slides(name)
            low, high = (joint and joint.range_rad) or (-math.inf, math.inf)
            speed = swing * (model.reach_m if slides else 1.5)
            if joint and model.command.sets_pose:
                speed = joint.servo.free_speed_rad_s / 2
            position = Signal(
                f"{name}_position",
                unit,
                joint.home_rad if joint else 0.0,
                min((high - low) / 2, 2 * model.reach_m if slides else 1.0),
                low,
                high,
                angle=low == -math.inf,
                idle=slides,
            )
            velocity = Signal(f"{name}_velocity", f"{unit}/s", scale=speed, rate_of=position.name)
            for channel, signal in (("position", position), ("velocity", velocity)):
                found += [(signal, prefix + channel, index)] * (channel in inputs)
    if "tilt" in inputs:
        found += [
            (Signal(name, "rad", scale=_TILT_RAD), "tilt", n) for n, name in enumerate(("roll", "pitch"))
        ]
    # A channel that is not measured has no column. `needs` then has the policy refused.
    slices = spec.layout.slices
    columns = {signal: slices.get(channel, slice(0, 0)).start + index for signal, channel, index in found}
    return ObservationSpec.of_columns(columns, frozenset(channel for _, channel, _ in found))
