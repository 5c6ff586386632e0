"""Commands from a CSV file. Each row holds until the next, and the last row's time ends the drive."""

import csv
import math
from bisect import bisect_right
from pathlib import Path

import numpy as np

from robotrl.errors import InputError
from robotrl.files import read_limited
from robotrl.robot.steering import CommandEnvelope
from robotrl.tables import csv_rows
from robotrl.teleop.pilot import STILL, Orders, Pilot
from robotrl.types import vec3

MAX_BYTES = 10_000_000
MAX_S = 4 * 3600.0
_SPEED = dict.fromkeys(("", "m_s", "mps"), 1.0) | {"cm_s": 0.01, "mm_s": 0.001}
_UNITS = {"vx": _SPEED, "vy": _SPEED, "yaw": {"": 1.0, "rad_s": 1.0, "deg_s": math.pi / 180}}


class Script(Pilot):
    live = False

    def __init__(self, path: Path) -> None:
        text, self.name = read_limited(path, MAX_BYTES).decode("utf-8-sig", "replace"), str(path)
        try:
            numbered = list(csv_rows(text, list(_UNITS), _UNITS))
        except (InputError, csv.Error) as error:
            raise InputError(f"{path}: {error}") from None
        if len(numbered) < 2:
            raise InputError(
                f"{path} needs at least two rows: a command, and the time at which the drive ends"
            )
        self._lines, rows = [line for line, _ in numbered], np.array([row for _, row in numbered])
        if (backward := np.flatnonzero(np.diff(rows[:, 0], prepend=0) < 0)).size:
            raise InputError(
                f"{path}, line {self._lines[backward[0]]}: time runs backwards. Count it from 0, and sort the rows"
            )
        if not 0 < rows[-1, 0] <= MAX_S:
            raise InputError(
                f"{path} lasts {rows[-1, 0]:g} s, and must last above 0 and at most {MAX_S:g}. "
                "If its times are milliseconds, name that column time_ms"
            )
        self._times, self._commands = rows[:, 0].tolist(), rows[:, 1:]

    def beyond(self, envelope: CommandEnvelope) -> list[int]:
        """The lines that ask for more than the gait can do."""
        held = self._commands[:-1]
        kept = np.isclose(envelope.limited(held), held, rtol=1e-3).all(axis=1)
        return [self._lines[row] for row in np.flatnonzero(~kept)]

    def orders(self, time_s: float) -> Orders:
        row = bisect_right(self._times, time_s + 1e-6) - 1
        return Orders(
            STILL if row < 0 else vec3(self._commands[row]), math.inf, ended=row == len(self._times) - 1
        )
