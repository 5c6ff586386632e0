"""Episodes of a LeRobot dataset (github.com/huggingface/lerobot), versions 2.1 and 3.0, as recordings.

A frame holds `observation.state`, and the `action` that was sent straight after. A dataset does not say whether they
are degrees, or shares of each calibrated range. But readings are whole encoder steps, which tells the two apart.
"""

import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter

from robotrl.errors import InputError, needs_extra
from robotrl.files import read_validated
from robotrl.robot.spec import RobotModel
from robotrl.sysid.recordings import MIN_S, Recording
from robotrl.types import Array

INFO = "meta/info.json"
MAX_FRAMES = 2_000_000
_MAX_BYTES = 1_000_000
_STATE, _ACTION = "observation.state", "action"
_STEPS = 4096  # a turn, in every servo that both projects know
_OFF_STEP = 0.05  # float32 leaves far less, and numbers at random a mean of 0.25


class _Motor(BaseModel):
    drive_mode: int
    range_min: Annotated[int, Field(ge=-(2**31), le=2**31)]
    range_max: Annotated[int, Field(ge=-(2**31), le=2**31)]


class _Feature(BaseModel):
    names: list[str]


class _Features(BaseModel):
    state: _Feature = Field(alias="observation.state")
    action: _Feature


class _Info(BaseModel):
    features: _Features


def read_dataset(folder: Path, calibration: Path | None, model: RobotModel) -> list[Recording]:
    if calibration is None:
        raise InputError(
            f"{folder} is a LeRobot dataset, so give --calibration: the follower's file, "
            "in ~/.cache/huggingface/lerobot/calibration/robots"
        )
    features = read_validated(folder / INFO, _MAX_BYTES, TypeAdapter(_Info), "a LeRobot dataset's").features
    motors = read_validated(calibration, _MAX_BYTES, TypeAdapter(dict[str, _Motor]), "a LeRobot calibration")
    names = [name.removesuffix(".pos") for name in features.action.names if name.endswith(".pos")]
    if not names or set(names) - set(model.names) or set(features.action.names) - set(features.state.names):
        raise InputError(
            f"{folder}: its actions are {', '.join(features.action.names)[:300]}. Each must be JOINT.pos, "
            f"and also in its state, for joints among {', '.join(model.names)}"
        )
    frames = _frames(folder, len(features.state.names), len(features.action.names))
    goals, positions = np.full((2, len(frames[_STATE]), len(model.joints)), np.nan)
    states, actions = (
        {name: frames[key][:, feature.names.index(f"{name}.pos")] for name in names}
        for key, feature in ((_STATE, features.state), (_ACTION, features.action))
    )
    for name in names:
        if name not in motors or motors[name].range_max <= motors[name].range_min:
            raise InputError(f"{calibration} has no range for {name}; is it this robot's?")
    body = [name for name in names if name != "gripper"]
    units = [u for u in ("shares", "degrees") if all(_on_steps(states[n], motors[n], u) for n in body)]
    if not units:
        raise InputError(
            f"{calibration} does not turn the readings of {folder} into whole encoder steps. "
            "Give the file that the follower had when it was recorded"
        )
    for name in names:
        index, motor = model.names.index(name), motors[name]
        joint, unit = model.joints[index], units[0] if name in body else "opening"
        for angles, values in ((positions, states[name]), (goals, actions[name])):
            angles[:, index] = _steps(values, motor, unit) * math.tau / _STEPS
            if unit == "opening":  # zero is shut, which is the low end of its range in the model
                angles[:, index] += joint.range_rad[0] if joint.range_rad else 0.0
    recordings = []
    order = np.argsort(frames["episode_index"], kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(frames["episode_index"][order])) + 1):
        times, number = frames["timestamp"][rows], frames["episode_index"][rows[0]]
        if np.ptp(times) >= MIN_S:
            name = f"{folder}, episode {number:.0f}"
            recordings.append(Recording(name, times - times[0], goals[rows], positions[rows]).checked(model))
    if not recordings:
        raise InputError(f"{folder} holds no episode of {MIN_S:g} s or more")
    return recordings


def _steps(values: Array, motor: _Motor, unit: str) -> Array:
    """From the middle of the calibrated range, or from a gripper's shut end. `drive_mode` is already applied."""
    span = motor.range_max - motor.range_min
    if unit == "degrees":
        return values * (_STEPS - 1) / 360
    return np.clip(values, 0 if unit == "opening" else -100, 100) * span / (100 if unit == "opening" else 200)


def _on_steps(values: Array, motor: _Motor, unit: str) -> bool:
    steps = _steps(values, motor, unit) + (motor.range_max + motor.range_min) / 2
    fits = unit == "degrees" or abs(values).max() <= 100.001
    return bool(fits and abs(steps - np.rint(steps)).mean() < _OFF_STEP)


def _frames(folder: Path, states: int, actions: int) -> dict[str, Any]:
    with needs_extra("lerobot"):
        import pyarrow
        from pyarrow import dataset
    widths = {_STATE: states, _ACTION: actions, "timestamp": 0, "episode_index": 0}
    try:
        data = dataset.dataset(list(map(str, sorted(folder.glob("data/*/*.parquet")))), format="parquet")
        if not 0 < (count := data.count_rows()) <= MAX_FRAMES:
            raise InputError(f"{folder}/data holds {count} frames, and must hold from 1 to {MAX_FRAMES}")
        table = data.to_table(columns=list(widths))
        columns = {name: table[name].combine_chunks() for name in widths}
        frames = {
            name: np.asarray(columns[name].flatten(), float).reshape(count, width)
            if width
            else np.asarray(columns[name], float).reshape(count)
            for name, width in widths.items()
        }
    except (pyarrow.ArrowException, OSError, ValueError, AttributeError) as error:
        raise InputError(f"{folder}/data is damaged, or not as {INFO} says: {str(error)[:200]}") from None
    if not all(np.isfinite(values).all() for values in frames.values()):
        raise InputError(f"{folder}/data holds a value that is no number")
    return frames
