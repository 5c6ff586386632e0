"""Turn any requested commands into ones that the limits allow. Arrays are (robots, joints)."""

from typing import NamedTuple

import numpy as np

from robotrl.errors import InputError, SafetyStop
from robotrl.robot.spec import RobotSpec
from robotrl.safety.limits import Limits
from robotrl.types import Array, clip


class Bounds(NamedTuple):
    """Positions stay in range and change no faster than the speed limit. Efforts stay under their cap."""

    low: Array
    high: Array
    stride: Array  # the most change in a period

    @classmethod
    def of(cls, spec: RobotSpec, limits: Limits) -> "Bounds":
        if spec.model.command.sets_pose:
            return cls(limits.low_rad, limits.high_rad, limits.speed_rad_s * spec.period_s)
        return cls(-limits.effort_nm, limits.effort_nm, 2 * limits.effort_nm)


def in_range(bounds: Bounds, last: Array, requested: Array) -> tuple[Array, dict[int, SafetyStop]]:
    """The requests within range, and a stop for each robot whose request is no number. Those keep their last."""
    if requested.shape != last.shape:
        raise InputError(
            f"the policy gave a command of shape {requested.shape[1:]} for {last.shape[1]} joints"
        )
    # Clipping would let NaN through.
    finite, stops = np.isfinite(requested), {}
    if np.count_nonzero(finite) < finite.size:
        sound = finite.all(axis=1, keepdims=True)
        requested = np.where(sound, requested, last)
        stop = SafetyStop("command", "the policy asked for NaN or infinity")
        stops = dict.fromkeys(np.flatnonzero(~sound).tolist(), stop)
    return clip(requested, bounds.low, bounds.high), stops


def limited(bounds: Bounds, last: Array, requested: Array) -> tuple[Array, dict[int, SafetyStop]]:
    """The same, and no further from the last commands than the speed limit allows."""
    commands, stops = in_range(bounds, last, requested)
    return clip(commands, last - bounds.stride, last + bounds.stride), stops
