"""A run's drives, each in a folder of its own, and the trim that they share. docs/formats.md describes both."""

import json
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field

from robotrl.episode import Trace
from robotrl.errors import InputError
from robotrl.files import read_stored, write_whole
from robotrl.store.folder import read_trace, write_trace
from robotrl.store.records import Stored

FORMAT = 1
SUMMARY = "drive.json"
MOST_DRIVES = 1000
MOST_TRIM_RAD_M = 2.0
_MAX_BYTES = 5_000_000

Ending = Literal["finished", "stopped", "fault", "unfinished"]


class Event(Stored):
    time_s: float
    text: str


class DriveSummary(Stored):
    format: int = FORMAT
    began: str
    ran_on: str
    pilot: str
    changes: dict[str, str] = Field(default_factory=dict)
    ending: Ending = "unfinished"
    detail: str = ""
    seconds: float = 0.0
    distance_m: float | None = None
    current_ratio: float | None = None
    estimated: bool = False
    events: tuple[Event, ...] = ()
    events_left_out: int = 0


class _Trims(Stored):
    format: int = FORMAT
    rad_per_m: dict[str, Annotated[float, Field(ge=-MOST_TRIM_RAD_M, le=MOST_TRIM_RAD_M)]]


class DriveFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def new(cls, run: Path) -> Self:
        """No recording is ever removed to make room."""
        (drives := run / "drives").mkdir(exist_ok=True)
        taken = [int(entry.name) for entry in drives.iterdir() if entry.name.isdecimal()]
        if len(taken) >= MOST_DRIVES:
            raise InputError(
                f"{drives} holds {MOST_DRIVES} drives, the most that it may; move or delete some"
            )
        path = drives / f"{max(taken, default=0) + 1:04}"
        try:
            path.mkdir()
        except FileExistsError:  # another drive has just begun
            return cls.new(run)
        return cls(path)

    @property
    def run(self) -> Path:
        return self.path.resolve().parents[1]

    def exists(self) -> bool:
        return (self.path / SUMMARY).is_file()

    def save(self, summary: DriveSummary, traces: dict[str, Trace]) -> None:
        for name, trace in traces.items():
            write_trace(self.path / f"{name}.npz", trace)
        write_whole(self.path / SUMMARY, summary.model_dump_json(indent=2).encode() + b"\n")

    def summary(self) -> DriveSummary:
        return read_stored(self.path / SUMMARY, _MAX_BYTES, DriveSummary, FORMAT)

    def trace(self, name: Literal["whole", "recent"]) -> Trace | None:
        """None for a drive that ended before it began."""
        return read_trace(path) if (path := self.path / f"{name}.npz").exists() else None


def read_trims(run: Path) -> dict[str, float]:
    """For each robot that has one, by what it ran on."""
    return (
        read_stored(path, _MAX_BYTES, _Trims, FORMAT).rad_per_m
        if (path := run / "trim.json").exists()
        else {}
    )


def save_trim(run: Path, robot: str, rad_per_m: float) -> None:
    trims = _Trims(rad_per_m=read_trims(run) | {robot: rad_per_m})
    write_whole(run / "trim.json", json.dumps(trims.model_dump(), indent=2).encode() + b"\n")
