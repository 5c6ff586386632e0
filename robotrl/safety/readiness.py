"""Checks on a released robot, before any torque."""

import math
import warnings
from collections.abc import Callable

import numpy as np

from robotrl.errors import RobotFault
from robotrl.robot.backend import Backend
from robotrl.robot.servo import tolerated_volts
from robotrl.robot.state import JOINT_CHANNELS, State
from robotrl.safety.estimates import marked
from robotrl.safety.gauges import POSITION_SLACK_RAD, tilt_rad
from robotrl.safety.limits import PAUSE_BELOW_STOP_C, SENSORS, Limits
from robotrl.types import Array

_COOLED_BY_C = 3.0  # below the pause, so that it does not pause again after one trial
_MAX_COOLING_S = 1800.0
_COOLING_POLL_S = 2.0


def steady_reading(backend: Backend, limits: Limits) -> State:
    """The median of several readings, so that one wild or missed sample decides nothing."""
    spec = backend.spec
    count = max(5, math.ceil(limits.settings.max_stale_s / spec.period_s))
    states = [backend.idle(spec.period_s) for _ in range(count)]
    with warnings.catch_warnings(action="ignore"):  # a silent channel stays NaN, and is named below
        values = np.nanmedian([state.values for state in states], axis=0)
    return State(states[-1].time_s, values, spec.layout)


def cooled_c(temperature_c: Array | float, limits: Limits) -> Array:
    """The temperature at which each servo, if this warm, begins a trial after any pause."""
    pause_c = limits.stop_c - PAUSE_BELOW_STOP_C
    return np.where(temperature_c >= pause_c, pause_c - _COOLED_BY_C, temperature_c)


def heat_channel(limits: Limits) -> str | None:
    """The channel by which heat is watched: measured, or else estimated."""
    return next(
        (SENSORS[name][0] for name in ("temperature", "estimated_heat") if name in limits.watched), None
    )


def wait_until_cool(backend: Backend, limits: Limits, say: Callable[[str], None]) -> State:
    state, heat = steady_reading(backend, limits), heat_channel(limits)
    if not heat or not (cooled_c(state[heat], limits) < state[heat]).any():
        return state
    goals_c = cooled_c(math.inf, limits)
    worst = np.nanargmax(state[heat] - goals_c)
    hottest, goal_c = backend.spec.model.names[worst], goals_c[worst]
    say(f"{hottest} is at {state[heat][worst]:.0f} °C{marked(heat)}: pausing until it cools to {goal_c:g} °C")
    began_s = state.time_s
    while (state[heat] > goals_c).any():
        if state.time_s - began_s > _MAX_COOLING_S:
            raise RobotFault(
                f"temperature: {hottest} has not cooled to {goal_c:g} °C in {_MAX_COOLING_S / 60:g} minutes. "
                "Check the room's temperature and limits.max_temperature_c"
            )
        backend.idle(_COOLING_POLL_S)
        state = steady_reading(backend, limits)
    return state


def refuse_unless_sound(state: State, limits: Limits, names: list[str]) -> None:
    """Faults that no hand on the robot can fix."""
    for channel in limits.channels(but="travel"):
        if not (read := np.isfinite(state[channel])).all():
            source = names[int(read.argmin())] if channel in JOINT_CHANNELS else "its sensor"
            raise RobotFault(f"stale: no {channel} reading from {source}. Check its cable and power")
    if "voltage" in limits.watched:
        (least, most), (lowest, highest) = limits.voltage_v, tolerated_volts(*limits.voltage_v)
        for volts in state["voltage"]:
            if not lowest <= volts <= highest:
                cure = "USB power alone, or a flat battery?" if volts < least else "Use a lower supply."
                raise RobotFault(
                    f"voltage: the supply gives {volts:.1f} V, and these servos need {least:g}–{most:g} V. {cure}"
                )


def misplacement(state: State, limits: Limits, names: list[str]) -> str | None:
    """What the operator must put right before torque comes on, if anything."""
    if "tilt" in limits.watched and (tilt := math.degrees(tilt_rad(state))) > limits.settings.max_tilt_deg:
        return f"tilt: the robot leans {tilt:.0f}°. Set it upright"
    if "position" in limits.watched:
        for name, angle, low, high in zip(
            names, state["position"], limits.low_rad, limits.high_rad, strict=True
        ):
            if not low - POSITION_SLACK_RAD <= angle <= high + POSITION_SLACK_RAD:
                return (
                    f"position: {name} is at {angle:.2f} rad, outside {low:.2f} to {high:.2f} rad. "
                    "Move it into range by hand, or check the calibration"
                )
    if "travel" in limits.watched and not np.isfinite(state["location"]).all():
        return "stale: the location sensor does not see the robot. Bring it into view"
    return None
