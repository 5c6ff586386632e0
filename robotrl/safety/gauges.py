"""How far every reading is beyond its limit, as one array, since this runs in every control period."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from robotrl.robot.servo import tolerated_volts
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import JOINT_CHANNELS, State
from robotrl.safety.limits import Limits
from robotrl.types import Array

POSITION_SLACK_RAD = 0.1  # a loaded joint sags and overshoots
_OVERSPEED = 1.25
_NO_LEAST_C = 1024.0
_SLOW_STALE = 8  # times as long, for what a slow bus reads seldom; a silent servo shows in its position


class Rule(NamedTuple):
    name: str
    hold_s: float
    describe: Callable[[State, int], str]
    # The channel whose readings must lie in a band, and that band. With none, it has one gauge of its own.
    band: tuple[str, Array | float, Array | float] | None = None


def tilt_rad(state: State) -> float:
    """The angle between the body's up and the world's."""
    roll, pitch = state["tilt"].tolist()
    return math.acos(math.cos(roll) * math.cos(pitch)) if math.isfinite(roll + pitch) else math.nan


def distance_m(here: Array, there: Array) -> Array:
    apart = here - there
    return np.asarray(np.hypot(apart[:, 0], apart[:, 1]))


class Gauges:
    """All that the monitor knows of a robot and its limits. It never changes."""

    def __init__(self, spec: RobotSpec, limits: Limits) -> None:
        self._limits, self._envelope = limits, limits.envelope(spec)
        self._by_effort = spec.model.command.sets_torque
        self._nominal_v = spec.model.figure("nominal_v")
        self.layout, self.period_s, self.names = spec.layout, spec.period_s, spec.model.names
        self.top_speed, self.max_stale_s = spec.model.top_speed_m_s, limits.settings.max_stale_s
        self.channels = limits.channels()
        self.needed = [column for channel in self.channels for column in self._columns_of(channel)]
        seldom = ("temperature", "voltage") * ("position" in self.channels)
        self.stale_s = {
            name: self.max_stale_s * (_SLOW_STALE if name in seldom else 1)
            + limits.turn_s * (name in JOINT_CHANNELS)
            for name in self.channels
        }
        self.rules = [rule for rule in self._rules(spec) if rule.name in limits.watched]
        self.places: dict[str, slice] = {}
        gauges: list[tuple[int, float, float, float]] = []
        for rule in self.rules:
            channel, low, high = rule.band or ("", 0.0, 0.0)
            columns = self._columns_of(channel) if rule.band else [0]
            self.places[rule.name] = slice(len(gauges), len(gauges) + len(columns))
            gauges += np.transpose(np.broadcast_arrays(columns, low, high, rule.hold_s)).tolist()
        chosen, lows, highs, self.hold_s = np.reshape(gauges, (-1, 4)).T.copy()
        self.half_s, self.trip_s = self.hold_s / 2, self.hold_s - 1e-9
        self._columns, self._half = chosen.astype(int), (highs - lows) / 2
        self._middle = np.where(
            np.isfinite(self._half), np.nan_to_num(lows) / 2 + np.nan_to_num(highs) / 2, 0.0
        )

    def allowed(self, first: Array) -> Array:
        """(robots, gauges): half of each band. A low supply drives less current, so a stall shows at a lower load."""
        half = np.tile(self._half, (len(first), 1))
        if "stall" in self.places and "voltage" in self.layout:
            volts = np.fmax(first[:, self.layout.slices["voltage"]], self._limits.voltage_v[0])
            half[:, self.places["stall"]] *= np.minimum(volts / self._nominal_v, 1.0)
        return half

    def excess(self, values: Array, origin: Array, allowed: Array) -> Array:
        """(robots, gauges): above zero beyond the limit, and NaN with no reading."""
        places, envelope, slices = self.places, self._envelope, self.layout.slices
        readings = values.take(self._columns, axis=1)
        if self._by_effort and "position" in places and "velocity" in slices:
            # No clipping holds such a joint, so judge where it would come to rest.
            speed = values[:, slices["velocity"]]
            readings[:, places["position"]] += speed * (
                abs(speed) / (2 * envelope.braking_rad_s2) + envelope.reaction_s
            )
        excess: Array = abs(readings - self._middle) - allowed
        if "stall" in places:
            strained = excess[:, places["stall"]]
            np.minimum(strained, envelope.still_rad_s - abs(values[:, slices["velocity"]]), out=strained)
        if "tilt" in places:
            cosines = np.cos(values[:, slices["tilt"]])
            excess[:, places["tilt"].start] = math.cos(envelope.max_tilt_rad) - cosines[:, 0] * cosines[:, 1]
        if "travel" in places:
            place = slices["location"]
            excess[:, places["travel"].start] = (
                distance_m(values[:, place], origin[:, place]) - self._limits.travel_m
            )
        if "self_contact" in places:
            excess[:, places["self_contact"].start] = (
                values[:, slices["overlap"].start] - self._limits.overlap_m
            )
        return excess

    def describe(self, rule: Rule, held: Array, origin: Array, joint: int) -> str:
        state = State(0.0, held.copy(), self.layout)
        if rule.name == "travel":
            state["location"][:] -= origin[self.layout.slices["location"]]
        return rule.describe(state, joint)

    def _columns_of(self, channel: str) -> Sequence[int]:
        return range(self.layout.size)[self.layout.slices[channel]]

    def _rules(self, spec: RobotSpec) -> list[Rule]:
        """The gravest first."""
        limits, envelope, settings, names = (
            self._limits,
            self._envelope,
            self._limits.settings,
            spec.model.names,
        )
        units, (least_v, most_v) = [spec.model.unit(name) for name in names], limits.voltage_v
        slack, top_speed = POSITION_SLACK_RAD * (not self._by_effort), _OVERSPEED * limits.speed_rad_s
        return [
            Rule(
                "temperature",
                0.3,
                lambda s, j: f"{names[j]} is at {s['temperature'][j]:.0f} °C, past {limits.stop_c[j]:g} °C",
                ("temperature", limits.stop_c - _NO_LEAST_C, limits.stop_c),
            ),
            Rule(
                "voltage",
                0.3,
                lambda s, j: f"{names[j]} has {s['voltage'][j]:.1f} V, outside {least_v:g}–{most_v:g} V",
                ("voltage", *tolerated_volts(least_v, most_v)),
            ),
            Rule(
                "estimated_heat",
                0.3,
                lambda s, j: (
                    f"{names[j]} is at {s['temperature_estimate'][j]:.0f} °C (an estimate), "
                    f"past {limits.stop_c[j]:g} °C"
                ),
                ("temperature_estimate", limits.stop_c - _NO_LEAST_C, limits.stop_c),
            ),
            Rule(
                "tilt",
                0.04,
                lambda s, _: (
                    f"the body leans {math.degrees(tilt_rad(s)):.0f}°, past {settings.max_tilt_deg:g}°"
                ),
            ),
            Rule(
                "self_contact",
                0.04,
                lambda s, _: (
                    f"{' and '.join(spec.model.body.links[round(n)].name for n in s['overlap'][1:])} pass "
                    f"{1000 * s['overlap'][0]:.0f} mm into each other"
                ),
            ),
            Rule(
                "stall",
                # It trips at 0.6 of the time allowed; parking then has 0.3 to unload the joint, or releases it.
                0.6 * settings.max_stall_s,
                lambda s, j: f"{names[j]} is not moving under {abs(s['load'][j]):.0%} load",
                ("load", -envelope.stall_load, envelope.stall_load),
            ),
            Rule(
                "load",
                0.5,
                lambda s, j: f"{names[j]} stays above {settings.max_load:.0%} load",
                ("load", -settings.max_load, settings.max_load),
            ),
            Rule(
                "position",
                0.04,
                lambda s, j: f"{names[j]} reached {s['position'][j]:.2f} {units[j]}",
                ("position", limits.low_rad - slack, limits.high_rad + slack),
            ),
            Rule(
                "speed",
                0.2,
                lambda s, j: f"{names[j]} moves at {abs(s['velocity'][j]):.1f} {units[j]}/s",
                ("velocity", -top_speed, top_speed),
            ),
            Rule(
                "travel",
                0.04,
                lambda s, _: (
                    f"the robot is {math.hypot(*s['location']):.2f} m from its start, past {limits.travel_m:g} m"
                ),
            ),
        ]
