"""One game of Pacman, on a map from the config. It succeeds when every dot is eaten."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from robotrl.episode import Trace
from robotrl.errors import InputError, suggest
from robotrl.games.pacman import MOVES, PLANES, Pacman, PacmanView, Points
from robotrl.robot.command import Command
from robotrl.robot.observation import Signal
from robotrl.robot.state import Layout
from robotrl.tasks.base import Outcome
from robotrl.tasks.external import Batch, ExternalEnv, ExternalOptions, Step, Steps
from robotrl.types import Array, Rng

_Row = Annotated[str, Field(min_length=1, max_length=50)]
_Map = Annotated[tuple[_Row, ...], Field(min_length=1, max_length=50)]


class PacmanOptions(ExternalOptions):
    steps: Steps = 1000
    maps: Annotated[dict[str, _Map], Field(min_length=1)]
    map: str | None = None  # by default the first
    chase: Annotated[float, Field(ge=0, le=1)] = 0.2
    scatter: bool = False  # whether Pacman and the ghosts start anywhere
    points: Points = Points()


class PacmanTask(ExternalEnv):
    Options = PacmanOptions
    has_success = True

    def __init__(self, options: Any) -> None:
        name = options.map or next(iter(options.maps))
        if name not in options.maps:
            raise InputError(f"task.maps has no such map; {suggest(name, options.maps)}", "task.map")
        self._game = game = Pacman(
            options.maps[name], options.points, options.chase, options.scatter, f"task.maps.{name}"
        )

        signals = tuple(
            Signal(f"{PLANES[plane]}_{row}_{column}", low=0, high=1, levels=2)
            for row, column, plane in np.ndindex(game.shape)
        )

        def read(_: Array, now: Array) -> Any:
            frames = game.frames(now.reshape(-1, game.size).astype(np.int64))
            return frames.reshape(*now.shape[:-1], -1)

        options = options.model_copy(update={"map": name})
        super().__init__(options, "pacman", signals, Command.CHOICE, dict.fromkeys(MOVES, (-1.0, 1.0)))
        self.view = PacmanView(signals, read, frozenset({"observation"}), game.shape, game=game)
        self.spec = replace(self.spec, layout=Layout({"observation": game.size}), view=self.view)

    def reset(self, rng: Rng) -> Array:
        self._rng, self._states = rng, self._game.start(1, rng)
        return np.array(self._states[0], dtype=float)

    def step(self, command: Array) -> Step:
        self._states, rewards, over = self._game.step(
            self._states, command.argmax(0, keepdims=True), self._rng
        )
        return Step(np.array(self._states[0], dtype=float), float(rewards[0]), bool(over[0]))

    def batch(self, size: int, rng: Rng) -> Batch:
        return _Games(self._game, size, rng)

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        return Outcome(float(trace.rewards.sum()), bool(self._game.cleared(trace.observations[-1:])[0]))


class _Games(Batch):
    def __init__(self, game: Pacman, size: int, rng: Rng) -> None:
        self._game, self._rng, self._states = game, rng, np.zeros((size, game.size), np.int64)

    def reset(self, rows: list[int]) -> np.ndarray:
        self._states[rows] = self._game.start(len(rows), self._rng)
        return np.asarray(self._states[rows])

    def step(self, commands: Array) -> tuple[np.ndarray, Array, np.ndarray, np.ndarray]:
        self._states, rewards, over = self._game.step(self._states, commands.argmax(axis=1), self._rng)
        return self._states.copy(), rewards, over, np.zeros_like(over)
