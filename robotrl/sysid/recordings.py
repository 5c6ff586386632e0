"""Recordings of a whole robot's goals and positions, from a table or from a run."""

import csv
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from robotrl.errors import InputError
from robotrl.files import read_limited
from robotrl.robot.backend import Caps
from robotrl.robot.spec import RobotModel
from robotrl.safety.limits import LimitsSection
from robotrl.store.folder import RunFolder
from robotrl.store.records import Tried
from robotrl.tables import csv_rows
from robotrl.types import Array

MAX_BYTES = 50_000_000
MIN_S, MAX_S = 1.0, 1200.0
_MAX_GAP_S = 0.5
_BEYOND_RAD = 0.6  # a recording's zero may be some way from the model's


@dataclass(frozen=True)
class Recording:
    """Each goal was given at its time, and held until the next."""

    name: str
    times: Array  # s from the first row
    goals: Array  # (times, joints), NaN for a joint that is held still
    positions: Array  # NaN where there is no reading
    caps: Caps | None = None
    supply_v: float | None = None

    def between(self, start_s: float, end_s: float) -> "Recording":
        rows = (start_s <= self.times) & (self.times < end_s)
        times = self.times[rows]
        return replace(self, times=times - times[0], goals=self.goals[rows], positions=self.positions[rows])

    def error_rad(self, predicted: Array) -> float:
        return float(np.nanmean(abs(predicted - self.positions)))

    def checked(self, model: RobotModel) -> "Recording":
        gaps, span_s = np.diff(self.times), self.times[-1]
        if (gaps < 0).any() or (gaps > _MAX_GAP_S).any():
            at = self.times[((gaps < 0) | (gaps > _MAX_GAP_S)).argmax()]
            raise InputError(
                f"{self.name}: after {at:g} s time runs backwards, or jumps by over {_MAX_GAP_S:g} s. "
                "Give each recording its own file, in seconds, or name the column time_ms"
            )
        if not MIN_S <= span_s <= MAX_S:
            raise InputError(f"{self.name} lasts {span_s:.1f} s, and must last from {MIN_S:g} to {MAX_S:g}")
        if (outside := self.outside(model)).any():
            joint = model.joints[outside.argmax()]
            raise InputError(
                f"{self.name}: {joint.name} goes far beyond its range in the model. Its angles must be radians, "
                "about the model's zero, unless the columns are named like goal_deg"
            )
        return self

    def outside(self, model: RobotModel) -> np.ndarray:
        """Which joints leave their range by more than a calibration explains."""
        angles = np.vstack([self.positions, self.goals]) if model.command == "position" else self.positions
        low, high = model.ranges
        return np.asarray(((angles < low - _BEYOND_RAD) | (angles > high + _BEYOND_RAD)).any(axis=0))


def read_table(path: Path, model: RobotModel) -> Recording:
    text = read_limited(path, MAX_BYTES).decode("utf-8-sig", "replace")
    header = next(
        (
            line
            for line in text[:200_000].splitlines()
            if "goal" in line.lower() and "position" in line.lower()
        ),
        "",
    )
    titled = {
        index: name
        for index, name in enumerate(model.names)
        if re.search(rf"(?<!\w){re.escape(name)}[._ ](goal|position)", header, re.IGNORECASE)
    }
    # A misspelt joint would be held still without a word.
    if not titled or header.lower().count("goal") > len(titled):
        raise InputError(
            f"{path} must be a CSV in UTF-8 with the columns time_s, JOINT.goal_rad and JOINT.position_rad, "
            f"for joints among {', '.join(model.names)}" + f"; it has {header[:300]}" * bool(header)
        )
    try:
        titles = [f"{name}.{part}" for part in ("goal", "position") for name in titled.values()]
        rows = np.array([row for _, row in csv_rows(text, titles)])
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    if len(rows) < 2:
        raise InputError(f"{path} is too short to fit: it has {len(rows)} rows of numbers")
    goals, positions = np.full((2, len(rows), len(model.joints)), np.nan)
    goals[:, list(titled)], positions[:, list(titled)] = np.hsplit(rows[:, 1:], 2)
    return Recording(str(path), rows[:, 0] - rows[0, 0], goals, positions).checked(model)


def read_run(path: Path, model: RobotModel) -> list[Recording]:
    """Each trial whose trajectory is stored, if it is long enough."""
    run = RunFolder(path)
    header = run.header
    if not header.on_port:
        raise InputError(f"{path} is a simulated run; give one that ran on a port")
    if (header.model.names, header.model.command) != (model.names, model.command):
        raise InputError(f"{path} is of another robot, whose joints are {', '.join(header.model.names)}")
    limits = LimitsSection.model_validate(header.config["limits"]).resolved(header.model, [])
    caps = Caps(
        np.minimum(header.model.figure("free_speed_rad_s"), limits.max_speed_rad_s or np.inf),
        limits.max_drive,
    )
    recordings = []
    for trial in run.records():
        if isinstance(trial, Tried) and (path / "trajectories" / trial.file_name).exists():
            trace = run.trace(trial)
            if (
                "position" in trace.layout
                and np.isfinite(trace["position"]).any(axis=0).all()
                and trace.times[-1] - trace.times[0] >= MIN_S
            ):
                name, goals = (
                    f"{path}, {trial.file_name.removesuffix('.npz')}",
                    np.vstack([trace.applied, trace.applied[-1]]),
                )
                recordings.append(
                    Recording(
                        name, trace.times - trace.times[0], goals, trace["position"], caps, header.supply_v
                    )
                )
    if not recordings:
        raise InputError(
            f"{path} holds no trial of {MIN_S:g} s or more whose servos reported their positions"
        )
    return recordings
