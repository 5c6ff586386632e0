"""A walk on a map of cells, in which moves may slip. A step earns the reward of the cell that it leaves."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from robotrl.episode import Trace
from robotrl.errors import InputError
from robotrl.options import Options
from robotrl.robot.command import Command
from robotrl.robot.observation import Signal
from robotrl.tasks.base import Outcome
from robotrl.tasks.external import ExternalEnv, ExternalOptions, Step
from robotrl.types import Array, Rng

_MOVES = {"up": (0, 1), "right": (1, 0), "down": (0, -1), "left": (-1, 0)}
_WALL, _FLOOR, _START = "#", ".", "S"
_Row = Annotated[str, Field(min_length=1, max_length=100)]


class Cell(Options):
    name: str
    reward: float = 0.0
    exit: bool = False  # a step from it ends the trial


class GridOptions(ExternalOptions):
    map: Annotated[tuple[_Row, ...], Field(min_length=1, max_length=100)]
    cells: dict[Annotated[str, Field(min_length=1, max_length=1)], Cell] = Field(default_factory=dict)
    slip: Annotated[float, Field(ge=0, le=1)] = 0.0
    slips: Literal["sideways", "any"] = "sideways"


class Grid(ExternalEnv):
    Options = GridOptions

    def __init__(self, options: Any) -> None:
        cells = {_FLOOR: Cell(name="floor")} | options.cells
        cells = {_START: cells[_FLOOR]} | cells
        if len(set(map(len, options.map))) > 1:
            raise InputError("the rows differ in length. Quote each, since # begins a comment", "task.map")
        for mark in sorted(set("".join(options.map)) - {_WALL, *cells}):
            raise InputError(f"{mark!r} is neither #, . nor S; describe it under task.cells", "task.map")
        marks = np.array([list(row) for row in options.map[::-1]]).T
        self._cells = {(x, y): cells[mark] for (x, y), mark in np.ndenumerate(marks) if mark != _WALL}
        self._starts = [at for at in self._cells if marks[at] == _START] or [
            at for at, cell in self._cells.items() if not cell.exit
        ]
        if not self._starts:
            raise InputError("there is no cell to start on", "task.map")
        signals = [
            Signal(name, low=0, high=size - 1, levels=size)
            for name, size in zip("xy", marks.shape, strict=True)
        ]
        super().__init__(options, "grid", signals, Command.CHOICE, dict.fromkeys(_MOVES, (-1.0, 1.0)))
        self._shape, self.feature_names = (
            marks.shape,
            tuple(dict.fromkeys(cell.name for cell in cells.values())),
        )
        self.has_success = any(cell.exit and cell.reward > 0 for cell in self._cells.values())
        # The chance of veering by 0, 1, 2 and 3 right angles.
        shares = np.array([0, 1, options.slips == "any", 1])
        self.veers = options.slip * shares / shares.sum() + (1 - options.slip) * np.eye(4)[0]

    def reset(self, rng: Rng) -> Array:
        self._at = self._starts[rng.integers(len(self._starts))]
        self._slips = iter(rng.choice(4, self.steps, p=self.veers).tolist())
        return np.array(self._at, dtype=float)

    def step(self, command: Array) -> Step:
        cell = self._cells[self._at]
        if not cell.exit:
            self._at = self._moved(self._at, int(command.argmax()) + next(self._slips))
        return Step(np.array(self._at, dtype=float), cell.reward, cell.exit)

    def features(self, trace: Trace) -> Array:
        names = np.array([self._cell(at).name for at in trace.observations[:-1]])
        return np.asarray(names[:, None] == self.feature_names, float)

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        last = self._cell(trace.observations[-2])
        return Outcome(
            float(trace.rewards.sum()), last.exit and last.reward > 0 if self.has_success else None
        )

    def chances(self) -> tuple[np.ndarray, np.ndarray]:
        rows = [
            (
                4 * (x * self._shape[1] + y) + move,
                np.ravel_multi_index(self._moved((x, y), move + veer), self._shape),
            )
            for x, y in self._cells
            for move in range(4)
            for veer in range(4)
        ]
        pairs, after = np.repeat(rows, np.resize(np.rint(90 * self.veers).astype(int), len(rows)), axis=0).T
        return pairs, after

    def _cell(self, observation: Array) -> Cell:
        cell: Cell | None = self._cells.get((int(observation[0]), int(observation[1])))
        if cell is None:
            raise InputError("the trial leaves this map; give one that ran on it", "task.map")
        return cell

    def _moved(self, at: tuple[int, int], move: int) -> tuple[int, int]:
        right, up = list(_MOVES.values())[move % 4]
        to = at[0] + right, at[1] + up
        return to if to in self._cells else at
