"""A motion to imitate, as a CSV of time and joint angles. docs/formats.md says what is accepted."""

import csv
import io
import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from robotrl.errors import InputError
from robotrl.files import as_text, read_limited
from robotrl.robot.objects import placed
from robotrl.robot.spec import RobotModel
from robotrl.robot.state import Layout, States
from robotrl.tables import ANGLE_UNITS, csv_rows
from robotrl.types import Array

KEY = "policy.demonstration"
MAX_BYTES = 5_000_000
MAX_S = 120.0
_LOGGED_UNITS = ANGLE_UNITS | {f"position{unit}": factor for unit, factor in ANGLE_UNITS.items()}
_OBJECT_UNITS = {"m": {"": 1.0, "m": 1.0, "cm": 0.01, "mm": 0.001}, "rad": ANGLE_UNITS, "": {"": 1.0}}
_MOST = {"m": 5.0, "rad": 7.0, "": 1.0}
_SLACK_RAD = 0.05  # a hand pushes a joint right up to its stop
_SPEED_WINDOW_S = 0.1
_LEAST_MOTION_RAD = 0.02


@dataclass(frozen=True)
class Demonstration:
    times: Array  # s from the first row
    angles: Array  # (times, joints), rad
    objects: dict[str, Array] = field(default_factory=dict)  # their readings, by the columns' titles

    @classmethod
    def of(cls, states: States, model: RobotModel) -> "Demonstration":
        objects = {
            _title(name, unit): states[channel][:, at]
            for name, (channel, at, unit) in _readings(model).items()
            if channel in states.layout
        }
        return cls(states.times_s - states.times_s[0], states["position"], objects)

    def states(self, model: RobotModel) -> States:
        """What was not recorded of an object is as the config has it."""
        layout = Layout({"position": len(model.joints)} | model.object_channels)
        states = States(self.times, np.zeros((len(self.times), layout.size)), layout)
        states["position"][:] = self.angles
        for each, pose in zip(model.objects, placed(model.objects), strict=True):
            if each.channels:
                states[each.pose_channel][:] = pose
        for name, (channel, at, unit) in _readings(model).items():
            column = self.objects.get(_title(name, unit), self.times * np.nan)
            if (seen := np.isfinite(column)).any():
                # A missed reading is the one before it.
                states[channel][:, at] = column[seen][np.maximum(seen.cumsum() - 1, 0)]
        return states

    def lacking(self, model: RobotModel) -> list[str]:
        """The objects' readings that it has no column for."""
        return [
            name for name, (_, _, unit) in _readings(model).items() if _title(name, unit) not in self.objects
        ]

    def at(self, times: Array) -> Array:
        return np.column_stack([np.interp(times, self.times, column) for column in self.angles.T])

    def csv(self, names: list[str]) -> bytes:
        text = io.StringIO()
        rows = np.column_stack([self.times, self.angles, *self.objects.values()]).round(4).tolist()
        titles = ["time_s", *(as_text(f"{name}_rad") for name in names), *self.objects]
        csv.writer(text).writerows([titles, *rows])
        return text.getvalue().encode()

    def refuse_beyond(self, names: list[str], low: Array, high: Array, speed_rad_s: Array) -> None:
        for name, angles, least, most in zip(names, self.angles.T, low, high, strict=True):
            if (outside := np.maximum(least - angles, angles - most)).max() > _SLACK_RAD:
                raise InputError(
                    f"{name} is at {angles[outside.argmax()]:.2f} rad after {self.times[outside.argmax()]:.2f} s, "
                    f"beyond its limits of {least:.2f} to {most:.2f} rad. Record it again within them",
                    KEY,
                )
        starts = np.arange(0, self.times[-1], _SPEED_WINDOW_S / 5)
        speeds = abs(self.at(starts + _SPEED_WINDOW_S) - self.at(starts)) / _SPEED_WINDOW_S
        row, joint = np.unravel_index((speeds / speed_rad_s).argmax(), speeds.shape)
        if (ratio := speeds[row, joint] / speed_rad_s[joint]) > 1:
            raise InputError(
                f"{names[joint]} turns at {speeds[row, joint]:.1f} rad/s after {starts[row]:.2f} s, beyond its speed "
                f"limit of {speed_rad_s[joint]:.1f}. Record it more slowly, "
                f"or raise policy.slow_down by a factor of {ratio:.2f}",
                KEY,
            )


def _readings(model: RobotModel) -> dict[str, tuple[str, int, str]]:
    return {name: reading for each in model.objects for name, reading in each.readings.items()}


def _title(name: str, unit: str) -> str:
    return f"{name}_{unit}" if unit else name


def read_demonstration(path: Path, model: RobotModel, partial: list[str] | None = None) -> Demonstration:
    """Given a list, it takes a file that lacks some joints. Those stay at home, and their names are added to it."""
    readings, count = _readings(model), len(model.joints)
    units = dict.fromkeys(model.names, _LOGGED_UNITS) | {
        name: _OBJECT_UNITS[own[2]] for name, own in readings.items()
    }
    try:
        text = read_limited(path, MAX_BYTES).decode("utf-8-sig", "replace")
        numbered = list(csv_rows(text, list(units), units, readings if partial is None else units))
    except (InputError, csv.Error) as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}", KEY) from None
    if len(numbered) < 5:
        raise InputError(f"{path} has {len(numbered)} rows of numbers; a motion needs at least 5", KEY)
    lines, rows = zip(*numbered, strict=True)
    times, angles = np.array(rows)[:, 0] - rows[0][0], np.array(rows)[:, 1 : 1 + count]
    objects, unread = np.array(rows)[:, 1 + count :], np.isnan(angles)
    if unread.all() or (unread != unread[0]).any():
        line, joint = np.argwhere(unread & (unread.all() | ~unread.all(axis=0)))[0]
        problem = "has no column" if unread.all() else f"is no plain number in line {lines[line]}"
        raise InputError(f"{path}: {model.names[joint]} {problem}; each joint needs angles, as NAME_rad", KEY)
    if partial is not None:
        partial += np.array(model.names)[unread[0]].tolist()
        angles = np.where(unread, model.home, angles)
    if (backward := np.flatnonzero(np.diff(times) < 0)).size:
        raise InputError(
            f"{path}, line {lines[backward[0] + 1]}: time runs backwards; sort or fix the rows", KEY
        )
    if not 0.1 <= times[-1] <= MAX_S:
        raise InputError(
            f"{path} lasts {times[-1]:g} s, and must last from 0.1 to {MAX_S:g}. "
            "If its times are milliseconds, name that column time_ms",
            KEY,
        )
    low, high = model.ranges + np.array([[-0.3], [0.3]])
    if abs(angles).max() > math.tau and ((low <= np.radians(angles)) & (np.radians(angles) <= high)).all():
        name = model.names[int(abs(angles).max(axis=0).argmax())]
        raise InputError(
            f"{path}: {name} reaches {abs(angles).max():g}, which looks like degrees. "
            f"Write radians, or name the columns like {name}_deg",
            KEY,
        )
    for (name, (_, _, unit)), column in zip(readings.items(), objects.T, strict=True):
        if (abs(column) > _MOST[unit]).any():
            raise InputError(
                f"{path}: {name} reaches {np.nanmax(abs(column)):g}. Write m and rad, and 0 or 1 for a button; "
                "or end the column's name in _mm, _cm or _deg",
                KEY,
            )
    if np.ptp(angles, axis=0).max() < _LEAST_MOTION_RAD:
        raise InputError(f"{path}: no joint moves; record it again", KEY)
    # Times that were rounded may repeat.
    moments, firsts, which, counts = np.unique(times, True, True, True)
    seen = {
        _title(name, unit): column[firsts]
        for (name, (_, _, unit)), column in zip(readings.items(), objects.T, strict=True)
        if np.isfinite(column).any()
    }
    return Demonstration(
        moments, np.column_stack([np.bincount(which, column) / counts for column in angles.T]), seen
    )
