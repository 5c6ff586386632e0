"""Recordings of one servo swinging a weight, in the format of the BAM project (github.com/Rhoban/bam)."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, PositiveFloat, ValidationError

from robotrl.errors import InputError
from robotrl.files import parse_json, read_limited
from robotrl.types import Array

STEP_S = 0.004
MAX_BYTES = 20_000_000
MIN_S, MAX_S = 2.0, 120.0
_MAX_GAP_S = 0.25
_LEAST_MOTION_RAD = 0.05
_SAME_SUPPLY = 0.1


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    timestamp: float
    position: Annotated[float, Field(ge=-7, le=7)]
    goal_position: Annotated[float, Field(ge=-7, le=7)]
    torque_enable: bool = True
    input_volts: Annotated[float | None, Field(allow_inf_nan=True)] = None


class _File(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    motor: str
    mass: Annotated[float, Field(gt=0, le=50)]
    length: Annotated[float, Field(gt=0, le=2)]
    # BAM's recorders write both spellings.
    arm_mass: Annotated[float, Field(ge=0, le=50, validation_alias=AliasChoices("arm_mass", "arm-mass"))] = (
        0.0
    )
    kp: PositiveFloat
    vin: PositiveFloat
    entries: list[Any]  # checked one at a time: an error for each would take gigabytes


@dataclass(frozen=True)
class BenchLog:
    """The arrays have a value every STEP_S. An angle of zero hangs straight down."""

    motor: str
    weight_kg_m: float
    inertia_kg_m2: float
    firmware_gain: float
    supply_v: float  # as set, unless most readings say otherwise; single ones swing by a quarter
    goals: Array
    powered: Array
    positions: Array
    note: str = ""


def _parsed(path: Path) -> tuple[_File, Array]:
    rows: list[tuple[float, ...]] = []
    log = None
    try:
        log = _File.model_validate(parse_json(read_limited(path, MAX_BYTES).decode("utf-8-sig", "replace")))
        for e in map(_Entry.model_validate, log.entries):
            rows.append((e.timestamp, e.goal_position, e.torque_enable, e.position, e.input_volts or 0.0))
    except ValidationError as errors:
        error = errors.errors()[0]
        place = ".".join(map(str, (*("entries", len(rows)) * (log is not None), *error["loc"])))
        problem = f"{place or 'the file'}: {error['msg']}"
    except ValueError as error:
        problem = str(error)
    else:
        return log, np.array(rows, dtype=float)
    raise InputError(f"{path} is not a log in BAM's format, in SI units ({problem})")


def read_log(path: Path) -> BenchLog:
    log, rows = _parsed(path)
    times = rows[:, 0] - rows[0, 0] if len(rows) > 1 else np.zeros(2)
    if not 0 <= np.diff(times).min() <= np.diff(times).max() <= _MAX_GAP_S:
        raise InputError(
            f"{path}: time runs backwards, or jumps by over {_MAX_GAP_S:g} s; write seconds, in order"
        )
    if not MIN_S <= times[-1] <= MAX_S:
        verdict = "too short" if times[-1] < MIN_S else "too long"
        raise InputError(
            f"{path} lasts {times[-1]:.1f} s, which is {verdict} to fit; record {MIN_S:g} to {MAX_S:g} s"
        )
    if np.ptp(np.quantile(rows[:, 3], (0.02, 0.98))) < _LEAST_MOTION_RAD:
        raise InputError(f"{path} is too still to fit: the servo moves by under {_LEAST_MOTION_RAD:g} rad")
    even = np.arange(0, times[-1], STEP_S)
    goals, powered, positions = (np.interp(even, times, column) for column in rows.T[1:4])
    supply_v, note, readings = log.vin, "", rows[(rows[:, 4] > 0) & (rows[:, 4] < np.inf), 4]
    if (
        len(readings) > len(rows) / 2
        and abs((read_v := float(np.median(readings))) / log.vin - 1) > _SAME_SUPPLY
    ):
        supply_v, note = (
            read_v,
            f"{path} has a vin of {log.vin:g} V, but its servo read {read_v:.3g} V, which is used",
        )
    return BenchLog(
        motor=log.motor.lower(),
        weight_kg_m=(log.mass + log.arm_mass / 2) * log.length,
        inertia_kg_m2=(log.mass + log.arm_mass / 3) * log.length**2,
        firmware_gain=log.kp,
        supply_v=supply_v,
        goals=goals,
        powered=np.rint(powered),
        positions=positions,
        note=note,
    )
