"""A drive's recording, in bounded space: all of it coarsely, and its last powered minute in full.

Threads of its own write to the disk and the terminal, so that the control loop never waits for either.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from robotrl.episode import Trace
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import Layout, State
from robotrl.safety.estimates import best
from robotrl.store.drives import DriveFolder, DriveSummary, Event, save_trim
from robotrl.types import Array, Json

STEERING = {"asked": 3, "command": 3, "achieved": 3, "pace": 1}
RECENT_STEPS = 3000
MOST_BINS = 2000
_COARSE = (*STEERING, "current", "temperature", "voltage", "location")
_FIRST_BIN_S = 0.1
_MOST_EVENTS = 1000
_SAVE_EVERY_S = 10.0


@dataclass(frozen=True)
class Driven:
    """What came of a drive."""

    SUMMARISED: ClassVar = (
        "ending",
        "detail",
        "seconds",
        "distance_m",
        "current_ratio",
        "estimated",
        "events",
    )

    ending: str
    detail: str
    seconds: float
    distance_m: float | None
    current_ratio: float | None  # None if it was never powered
    estimated: bool  # whether that and the heat are estimates, for servos that report neither
    track: list[tuple[float, float, float, float]] | None  # None where nothing follows the robot
    events: tuple[Event, ...]
    recording: Path
    report: Path | None
    read: Json | None  # on a port, the config and the calibration


class DriveRecorder:
    def __init__(
        self, spec: RobotSpec, folder: DriveFolder, summary: DriveSummary, say: Callable[[str], None]
    ) -> None:
        self.folder, self._summary, self._say = folder, summary, say
        self._rating_a, self._layout = (
            spec.model.figure("continuous_current_a"),
            spec.layout.extended(STEERING),
        )
        layout = self._layout
        self._times, self._steps = np.zeros(RECENT_STEPS), 0
        self._rows = np.zeros((RECENT_STEPS, layout.size + len(spec.model.joints)), np.float32)
        self._coarse = Layout({name: layout.sizes[name] for each in _COARSE if (name := best(layout, each))})
        self._columns = np.concatenate([np.arange(layout.size)[layout.slices[n]] for n in self._coarse.sizes])
        self._current = self._coarse.slices.get(best(layout, "current") or "", slice(0))
        self._bins, self._bin_s = (
            np.zeros((2, MOST_BINS, self._coarse.size)),
            _FIRST_BIN_S,
        )  # sums, and counts
        self._powered = np.zeros((2, self._coarse.size))
        self._events: deque[Event] = deque(maxlen=_MOST_EVENTS)
        self._noted, self._time_s = 0, 0.0
        self._disk, self._terminal = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._saving: Future[None] = self._disk.submit(folder.save, summary, {})
        self._saving.result()
        self._trimming: Future[None] | None = None
        self._saved_s = time.monotonic()

    def note(self, text: str) -> None:
        self._events.append(Event(time_s=round(self._time_s, 2), text=text))
        self._noted += 1
        self._terminal.submit(self._say, f"{self._time_s:.1f} s: {text}")

    def add(self, time_s: float, reading: State, steering: Array, applied: Array | None) -> None:
        """`applied` are the joints' goals that led to this reading, or None while the servos are released."""
        row, self._time_s = np.concatenate([reading.values, steering]), time_s
        while time_s >= MOST_BINS * self._bin_s:
            pairs = self._bins[:, ::2] + self._bins[:, 1::2]
            self._bins, self._bin_s = np.concatenate([pairs, 0 * pairs], axis=1), 2 * self._bin_s
        values = row[self._columns]
        values[self._current] **= 2
        read = np.isfinite(values)
        sample = np.array([np.where(read, values, 0.0), read])
        self._bins[:, int(time_s / self._bin_s)] += sample
        if applied is not None:
            at = self._steps % RECENT_STEPS
            self._times[at], self._rows[at] = time_s, np.concatenate([row, applied])
            self._steps += 1
            self._powered += sample
        # A save that fails is no reason to stop a robot. The last one, in `close`, tells of it.
        if time.monotonic() > self._saved_s + _SAVE_EVERY_S and self._saving.done():
            self._saving, self._saved_s = self._disk.submit(self._saver()), time.monotonic()

    def keep_trim(self, rad_per_m: float) -> None:
        if self._trimming:
            self._trimming.cancel()
        self._trimming = self._disk.submit(save_trim, self.folder.run, self._summary.ran_on, rad_per_m)

    def close(self, **outcome: Any) -> DriveSummary:
        """`outcome` are fields of the summary."""
        self._disk.shutdown()
        self._terminal.shutdown()
        self._summary = self._summary.model_copy(update=outcome)
        self._saver()()
        if self._trimming:
            self._trimming.result()
        return self.folder.summary()

    def _saver(self) -> Callable[[], None]:
        """It has its own copy of everything."""
        steps, times, rows, bin_s = self._steps, self._times.copy(), self._rows.copy(), self._bin_s
        sums, counts = self._bins[:, : int(self._time_s / bin_s) + 1].copy()
        squares, samples = self._powered[:, self._current]
        ratios = np.sqrt(squares / np.maximum(samples, 1)) / self._rating_a if samples.any() else None
        figures = {
            "seconds": round(self._time_s, 2),
            "current_ratio": None if ratios is None else round(float(ratios.max()), 4),
            "events": tuple(self._events),
            "events_left_out": self._noted - len(self._events),
        }

        def save() -> None:
            order, size = np.arange(max(steps - RECENT_STEPS, 0), steps) % RECENT_STEPS, self._layout.size
            means = np.divide(sums, counts, out=np.full(sums.shape, math.nan, np.float32), where=counts > 0)
            means[:, self._current] **= 0.5
            traces = {
                "recent": _trace(self._layout, times[order], rows[order, :size], rows[order, size:]),
                "whole": _trace(self._coarse, bin_s * (np.arange(len(means)) + 0.5), means, means[:, :0]),
            }
            self.folder.save(self._summary.model_copy(update=figures), traces if steps > 1 else {})

        return save


def _trace(layout: Layout, times: Array, observations: Any, goals: Any) -> Trace:
    return Trace(layout, times, observations, goals[1:], goals[1:], 0 * goals[1:], 0 * times[1:])
