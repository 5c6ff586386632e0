"""The `limits:` section, and the figures that it comes to for one robot.

Defaults follow from the servos' data sheets. A config can tighten such a limit but not loosen it.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from robotrl.errors import InputError, suggest
from robotrl.options import Interval, Options
from robotrl.robot.spec import RobotModel, RobotSpec
from robotrl.safety.envelope import Envelope
from robotrl.types import Array

Share = Annotated[float, Field(gt=0, le=1)]

# The sensors that enforce each limit. A robot without them needs the limit waived by name.
SENSORS = {
    "position": ("position",),
    "speed": ("velocity",),
    "load": ("load",),
    "stall": ("load", "velocity"),
    "temperature": ("temperature",),
    "estimated_heat": ("temperature_estimate",),
    "voltage": ("voltage",),
    "tilt": ("tilt",),
    "travel": ("location",),
    "self_contact": ("overlap",),
}
END_MARGIN_RAD = 0.03  # commands keep this far from a joint's end stop
PAUSE_BELOW_STOP_C = 10.0
_STOP_BELOW_SHUTDOWN_C = 5.0
_STALL_LOAD = 0.5
_STALL_SPEED = 0.05  # of free speed


class LimitsSection(Options):
    position_rad: dict[str, Interval] = Field(default_factory=dict)
    max_speed_rad_s: PositiveFloat | None = None
    max_drive: Share = 1.0
    max_load: Share = 0.8
    max_stall_s: Annotated[float, Field(gt=0, le=0.5)] = 0.5
    max_temperature_c: PositiveFloat | None = None
    min_voltage_v: PositiveFloat | None = None
    max_voltage_v: PositiveFloat | None = None
    max_tilt_deg: Annotated[float, Field(gt=0, le=180)] = 35.0
    max_travel_m: PositiveFloat | None = None
    max_overlap_m: PositiveFloat | None = None
    max_trial_s: Annotated[float, Field(gt=0, le=3600)] = 30.0
    max_stale_s: Annotated[float, Field(gt=0, le=2)] = 0.25

    def resolved(self, model: RobotModel, notes: list[str]) -> "LimitsSection":
        """Fill in what was left to the data sheet, and note each value that the data sheet overrules."""
        sheet = {
            "max_speed_rad_s": model.figure("free_speed_rad_s").max(),
            "max_temperature_c": model.figure("shutdown_c").max() - _STOP_BELOW_SHUTDOWN_C,
            "min_voltage_v": model.figure("min_v").max(),
            "max_voltage_v": model.figure("max_v").min(),
        }
        for key, bound in sheet.items():
            value = getattr(self, key)
            if value is not None and (value < bound if key.startswith("min") else value > bound):
                notes.append(f"limits.{key} is {value:g}, but the servo's own {bound:.3g} applies")
        defaults = sheet | {
            "max_travel_m": model.usual_travel_m,
            "max_overlap_m": round(model.reach_m / 50, 4),
        }
        return self.model_copy(update={k: float(v) for k, v in defaults.items() if getattr(self, k) is None})

    def stop_c(self, model: RobotModel) -> Array:
        return np.minimum(
            model.figure("shutdown_c") - _STOP_BELOW_SHUTDOWN_C, self.max_temperature_c or math.inf
        )


@dataclass(frozen=True)
class Limits:
    """Arrays run joint by joint. `watched` names the limits whose sensors are checked."""

    settings: LimitsSection
    watched: frozenset[str]
    low_rad: Array
    high_rad: Array
    speed_rad_s: Array
    effort_nm: Array
    stop_c: Array
    voltage_v: tuple[float, float]
    travel_m: float
    overlap_m: float
    turn_s: float = 0.0  # how long a joint may wait for its reading on a slow bus, which is not silence
    steered_by: frozenset[str] = frozenset()  # channels whose silence would send the robot astray

    def channels(self, but: str = "") -> list[str]:
        """All that must be read, leaving out what only this limit needs."""
        return sorted(self.steered_by.union(*(SENSORS[name] for name in self.watched - {but})))

    def envelope(self, spec: RobotSpec) -> Envelope:
        return Envelope(
            self.low_rad,
            self.high_rad,
            self.speed_rad_s,
            # Half the cap: gravity, or another joint, may pull against it.
            braking_rad_s2=self.effort_nm / (2 * spec.model.inertia),
            reaction_s=3 * spec.period_s,
            max_load=self.settings.max_load,
            stall_load=_STALL_LOAD * self.settings.max_drive,
            still_rad_s=_STALL_SPEED * spec.model.figure("free_speed_rad_s"),
            max_tilt_rad=math.radians(self.settings.max_tilt_deg),
        )

    def in_simulation(self, spec: RobotSpec) -> "Limits":
        """For a real robot's simulator. How a simulated supply sags says nothing about a policy."""
        return replace(self, watched=_watched(spec, SENSORS) - {"voltage"})

    def commands(self, model: RobotModel) -> dict[str, tuple[float, float]]:
        """Each joint's range of commands. One that turns without end is given one turn."""
        ends = np.array(
            [self.low_rad, self.high_rad] if model.command.sets_pose else [-self.effort_nm, self.effort_nm]
        )
        ends = np.where(np.isfinite(ends), ends, model.home + np.array([[-math.pi], [math.pi]]))
        return {name: (low, high) for name, (low, high) in zip(model.names, ends.T.tolist(), strict=True)}


def derive_limits(
    settings: LimitsSection, spec: RobotSpec, waived: Collection[str] = (), ranges: Array | None = None
) -> Limits:
    """`ranges` are those measured on the real robot, in the form of `RobotModel.ranges`."""
    model = spec.model
    sheet = LimitsSection().resolved(model, []).model_dump()
    given = settings.resolved(model, []).model_dump()
    low, high = _ranges(settings, model, model.ranges if ranges is None else ranges)
    if sheet["min_voltage_v"] >= sheet["max_voltage_v"]:
        needy, frail = (
            model.joints[model.figure("min_v").argmax()],
            model.joints[model.figure("max_v").argmin()],
        )
        raise InputError(
            f"the servos share one supply, but {needy.name} ({needy.servo.name}) needs {needy.servo.min_v:g} V or "
            f"more, and {frail.name} ({frail.servo.name}) takes {frail.servo.max_v:g} V at most",
            "robot.servos",
        )
    volts = (
        max(given["min_voltage_v"], sheet["min_voltage_v"]),
        min(given["max_voltage_v"], sheet["max_voltage_v"]),
    )
    if volts[0] >= volts[1]:
        raise InputError(
            f"no supply lies between {volts[0]:g} V and {volts[1]:g} V; keep within the servo's rating",
            "limits.min_voltage_v" if settings.min_voltage_v else "limits.max_voltage_v",
        )
    if settings.max_stale_s < spec.period_s:
        raise InputError(f"must be at least one control period, {spec.period_s:g} s", "limits.max_stale_s")
    return Limits(
        settings=settings,
        watched=_watched(spec, waived),
        low_rad=low,
        high_rad=high,
        speed_rad_s=np.minimum(model.figure("free_speed_rad_s"), given["max_speed_rad_s"]),
        effort_nm=model.figure("stall_torque_nm") * settings.max_drive,
        stop_c=settings.stop_c(model),
        voltage_v=volts,
        travel_m=given["max_travel_m"],
        overlap_m=given["max_overlap_m"],
    )


def _ranges(settings: LimitsSection, model: RobotModel, measured: Array) -> tuple[Array, Array]:
    low, high = np.maximum(model.ranges[0], measured[0]), np.minimum(model.ranges[1], measured[1])
    margin = np.minimum(END_MARGIN_RAD, (high - low) / 4)
    low, high = low + margin, high - margin
    for name, (least, most) in settings.position_rad.items():
        key = f"limits.position_rad.{name}"
        if name not in model.names:
            raise InputError(f"no such joint; {suggest(name, model.names)}", key)
        index = model.names.index(name)
        home = model.joints[index].home_rad
        if max(abs(least), abs(most)) > 7 and model.joints[index].range_rad:
            raise InputError("this is more than a full turn; write radians, not degrees", key)
        if not max(least, low[index]) <= np.clip(home, low[index], high[index]) <= min(most, high[index]):
            raise InputError(f"the range must include the joint's working angle, {home:.2f} rad", key)
        low[index], high[index] = max(least, low[index]), min(most, high[index])
    return low, high


def relevant(model: RobotModel) -> list[str]:
    """For a real robot's sensors. One that is bolted down can neither fall nor wander, and a simulator sees contact."""
    spared = ("self_contact", "estimated_heat", *(() if model.mount_m is None else ("tilt", "travel")))
    return [name for name in SENSORS if name not in spared]


def _watched(spec: RobotSpec, waived: Collection[str]) -> frozenset[str]:
    require_waivers(spec.model, spec.layout.sizes, waived)
    # A waiver covers only a missing sensor: a limit that can be watched always is.
    watched = _enforced(spec.layout.sizes)
    return watched - {"estimated_heat"} if "temperature" in watched else watched


def _enforced(channels: Collection[str]) -> frozenset[str]:
    return frozenset(name for name, needs in SENSORS.items() if all(c in channels for c in needs))


def require_waivers(model: RobotModel, channels: Collection[str], waived: Collection[str]) -> None:
    for name in waived:
        if name not in SENSORS:
            raise InputError(f"`{name}` is not a limit; {suggest(name, SENSORS)}", "hardware.waive")
    if blind := [name for name in relevant(model) if name not in {*_enforced(channels), *waived}]:
        raise InputError(
            f"no sensor enforces these limits: {', '.join(blind)}. "
            "Add a sensor under hardware.sensors, or accept the risk by listing each name here",
            "hardware.waive",
        )
