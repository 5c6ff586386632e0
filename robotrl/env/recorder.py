"""The trials of a batch, written step by step into arrays that are made once."""

import numpy as np

from robotrl.episode import Trace
from robotrl.robot.state import Layout, States
from robotrl.types import Array


class Recorder:
    def __init__(self, robots: int, steps: int, layout: Layout, commands: int) -> None:
        self._cap, self._layout, self._rows = steps, layout, np.arange(robots)
        self.steps, self._running = np.zeros((2, robots), dtype=int)
        # A stopped row goes on being written, in the place after its last.
        self._times, self._paid = np.zeros((2, robots, steps + 2))
        self._observations = np.zeros((robots, steps + 2, layout.size))
        self._requested, self._applied = np.zeros((2, robots, steps + 2, commands))

    def rewind(self, rows: list[int]) -> None:
        self.steps[rows], self._running[rows] = 0, 1

    def begin(self, rows: list[int], reading: States) -> None:
        self._times[rows, 0], self._observations[rows, 0] = reading.times_s[rows], reading.values[rows]

    def tick(self, refused: list[int]) -> None:
        """Count a step in every running row but these."""
        self.stop(refused)
        self.steps += self._running

    def write(self, reading: States, requested: Array, applied: Array, paid: Array | None) -> None:
        at = self._rows, self.steps + 1 - self._running
        self._times[at], self._observations[at] = reading.times_s, reading.values
        self._requested[at], self._applied[at] = requested, applied
        if paid is not None:
            self._paid[at] = paid

    def full(self) -> list[int]:
        return [row for row, steps in enumerate(self.steps.tolist()) if steps == self._cap]

    def stop(self, rows: list[int]) -> None:
        if rows:
            self._running[rows] = 0

    def trace(self, row: int, noise: Array | None = None, since: int = 0) -> Trace:
        """`since` leaves out the observations between the first and that one."""
        steps = self.steps[row]
        seen, taken = np.r_[0, since + 1 : steps + 1], slice(since + 1, steps + 1)
        applied = self._applied[row, taken].copy()
        return Trace(
            self._layout,
            self._times[row, seen] - self._times[row, 0],
            self._observations[row, seen],
            self._requested[row, taken].copy(),
            applied,
            np.zeros_like(applied) if noise is None else noise[:steps],
            self._paid[row, taken].copy(),
        )
