"""The trials of a batch, written into a ring that holds one whole trial. Each row's may begin at any step."""

import numpy as np

from robotrl.episode import MOST_FRAMES, Trace
from robotrl.robot.state import Layout, States
from robotrl.robot.terrain import Ground
from robotrl.types import Array, Pixels

MOST_COLUMNS = 5000  # more are a video game's pixels, of which one trial would fill the memory


class Recorder:
    def __init__(self, robots: int, steps: int, layout: Layout, commands: int) -> None:
        layout = layout if layout.size <= MOST_COLUMNS else Layout({})
        self._cap, self._layout, self._now = steps, layout, 0
        self._began, self._ended = [0] * robots, dict[int, int]()
        self._last = [0] * robots
        self._frames: list[dict[int, Pixels]] = [{} for _ in range(robots)]
        self._due: dict[int, list[int]] = {}
        self._times, self._paid = np.zeros((2, steps + 1, robots))
        self._observations = np.zeros((steps + 1, robots, layout.size))
        self._requested, self._applied = np.zeros((2, steps + 1, robots, commands))

    def steps(self, row: int) -> int:
        return self._ended.get(row, self._now) - self._began[row]

    def all_steps(self) -> Array:
        """Since each row's trial began, whether or not it has ended."""
        return np.asarray(self._now - np.array(self._began))

    def earlier(self, steps: int) -> States:
        """Each row's reading so many steps ago, or else its trial's first."""
        at = np.maximum(self._now - steps, self._began) % (self._cap + 1), np.arange(len(self._began))
        return States(self._times[at], self._observations[at], self._layout)

    def rewind(self, row: int, steps: int) -> None:
        """The trial may take so many steps, if the ring holds them."""
        self._began[row], self._last[row] = self._now, self._now + min(steps, self._cap)
        self._due.setdefault(self._last[row], []).append(row)
        self._ended.pop(row, None)
        self._frames[row] = {}

    def begin(self, rows: list[int], reading: States) -> None:
        at = self._now % (self._cap + 1), rows
        self._times[at], self._observations[at] = (
            reading.times_s[rows],
            reading.values[rows, : self._layout.size],
        )
        self._film(reading)

    def tick(self) -> list[int]:
        """Count a step. Returns the rows for which it is the last that a trial may take."""
        self._now += 1
        return [row for row in self._due.pop(self._now, ()) if self._last[row] == self._now]

    def write(self, reading: States, requested: Array, applied: Array, paid: Array | None) -> None:
        at = self._now % (self._cap + 1)
        self._times[at], self._observations[at] = reading.times_s, reading.values[:, : self._layout.size]
        self._requested[at], self._applied[at] = requested, applied
        if paid is not None:
            self._paid[at] = paid
        self._film(reading)

    def _film(self, reading: States) -> None:
        for row, image in enumerate(reading.images):
            step, every = self.steps(row), -(-self._cap // (MOST_FRAMES - 1))
            if image is not None and step % every == 0 and row not in self._ended:
                self._frames[row].setdefault(step, image)

    def stop(self, row: int, taken: bool) -> None:
        """Unless its last step was `taken`, that is left out."""
        self._ended[row] = max(self._now - (not taken), self._began[row])

    def trace(
        self, row: int, noise: Array | None = None, since: int = 0, ground: Ground | None = None
    ) -> Trace:
        """`since` leaves out the observations between the first and that one."""
        steps = self.steps(row)
        seen = (self._began[row] + np.append(0, np.arange(since + 1, steps + 1))) % (self._cap + 1)
        times, taken = self._times[seen, row], (seen[1:], row)
        applied = self._applied[taken]
        return Trace(
            self._layout,
            times - times[0],
            self._observations[seen, row],
            self._requested[taken],
            applied,
            np.zeros_like(applied) if noise is None else noise[:steps],
            self._paid[taken],
            ground=ground,
            frames={} if since else {at: each for at, each in self._frames[row].items() if at <= steps},
        )
