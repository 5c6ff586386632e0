"""Pacman: eat every dot, and meet no ghost. Pacman moves first, and then each ghost by one cell.

A state is a row of integers: Pacman's cell, the ghosts' cells, the cells that they came from, and a bit for each dot.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from robotrl.errors import InputError
from robotrl.options import Options
from robotrl.robot.observation import ObservationSpec
from robotrl.types import Array, Rng

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
PLANES = ("wall", "dot", "pacman", "ghost", "ghost_before")
FEATURES = ("bias", "eats_dot", "dot_nearness", "ghost_in_reach", "ghost_nearness", "cornered")
_WALL, _DOT, _BARE, _PACMAN, _GHOST = "#. PG"
_MOST_GHOSTS = 8
_BITS = 32  # of a word, so that a float holds it exactly
_HEAD_START = 3  # moves from a scattered Pacman to the nearest ghost
_ROOM = 12  # cells. With so many to flee to, Pacman is not cornered
_FADE = 0.9  # of a dot's nearness, for each move to it


class Points(Options):
    dot: float = 1.0
    step: float = -0.05
    caught: float = -10.0
    cleared: float = 10.0


class Stepped(NamedTuple):
    states: np.ndarray
    rewards: Array
    over: np.ndarray


class Pacman:
    def __init__(self, rows: Sequence[str], points: Points, chase: float, scatter: bool, key: str) -> None:
        """A ghost heads for Pacman with the chance `chase`. `key` names the map in a refusal."""
        marks = _read(rows, key)
        self.points, self._chase, self._scatter = points, chase, scatter
        self.shape = len(rows), len(rows[0]), len(PLANES)
        self._places = np.flatnonzero(marks != _WALL)
        cells, floor = np.arange(len(self._places)), marks.ravel()[self._places]
        numbers = np.full(marks.shape, -1)
        numbers.flat[self._places] = cells
        numbers, (row, column) = np.pad(numbers, 1, constant_values=-1), np.nonzero(numbers >= 0)
        beside = np.column_stack(
            [numbers[row + 1 + down, column + 1 + right] for down, right in MOVES.values()]
        )
        self._next = np.where(beside < 0, cells[:, None], beside)  # a move into a wall stays
        links = csr_array((np.ones(beside.size), (cells.repeat(len(MOVES)), self._next.ravel())))
        if np.isinf(distances := shortest_path(links, unweighted=True)).any():
            raise InputError("walls cut this map in two; join its parts", key)
        self._distances = distances.astype(np.int16)
        self._first = np.concatenate([cells[floor == _PACMAN], cells[floor == _GHOST]])
        self.ghosts = len(self._first) - 1
        self._word, self._bit = 1 + 2 * self.ghosts + cells // _BITS, 1 << cells % _BITS
        self._full = np.zeros(self._word[-1] + 1, dtype=np.int64)
        np.add.at(self._full, self._word, self._bit * (floor == _DOT))
        self.size = len(self._full)
        if scatter and self.ghosts and distances.max(axis=1).min() < _HEAD_START:
            raise InputError(
                f"this map is too small to start ghosts {_HEAD_START} moves away", "task.scatter"
            )

    def start(self, count: int, rng: Rng) -> np.ndarray:
        at = np.tile(self._first, (count, 1))
        if self._scatter:
            at[:, 0] = rng.integers(len(self._places), size=count)
            far = self._distances[at[:, :1]] >= _HEAD_START
            at[:, 1:] = (far + rng.random((count, self.ghosts, len(self._places)))).argmax(axis=2)
        states = np.tile(self._full, (count, 1))
        states[:, : 1 + 2 * self.ghosts] = np.hstack([at, at[:, 1:]])
        return states

    def step(self, states: np.ndarray, moves: np.ndarray, rng: Rng) -> Stepped:
        states, rows, split = states.copy(), np.arange(len(states)), 1 + self.ghosts
        states[:, 0] = at = self._next[states[:, 0], moves]
        ghosts, before = states[:, 1:split].copy(), states[:, split : split + self.ghosts]
        met = (ghosts == at[:, None]).any(axis=1)
        eaten = states[rows, self._word[at]] & (self._bit[at] * ~met)
        states[rows, self._word[at]] ^= eaten
        cleared = self.cleared(states)
        onward = self._haunt(ghosts, before, at, rng)
        states[:, 1:split], before[:] = np.where((met | cleared)[:, None], ghosts, onward), ghosts
        caught, points = (states[:, 1:split] == at[:, None]).any(axis=1), self.points
        rewards = points.step + points.dot * (eaten > 0) + points.caught * caught + points.cleared * cleared
        return Stepped(states, rewards, caught | cleared)

    def cleared(self, states: np.ndarray) -> np.ndarray:
        return np.asarray(~states[:, self._word[0] :].any(axis=1))

    def frames(self, states: np.ndarray) -> np.ndarray:
        """(states, rows, columns, PLANES), each 0 or 1."""
        height, width, planes = self.shape
        frames, rows = np.zeros((len(states), height * width, planes), np.float32), np.arange(len(states))
        frames[..., 0] = 1
        frames[:, self._places, 0], frames[:, self._places, 1] = 0, self._dots(states)
        plane = np.repeat([2, 3, 4], [1, self.ghosts, self.ghosts])
        frames[rows[:, None], self._places[states[:, : len(plane)]], plane] = 1
        return frames.reshape(len(states), *self.shape)

    def features(self, states: np.ndarray) -> Array:
        """(states, MOVES, FEATURES), of where each move leads. Each lies between 0 and 1 on a map of any size."""
        far = len(self._places) + _ROOM
        ahead = self._distances[self._next[states[:, 0]]]  # (states, moves, cells)
        haunted = self._distances[states[:, 1 : 1 + self.ghosts]].min(axis=1, initial=far)
        to_dot = ahead.min(axis=2, where=self._dots(states)[:, None], initial=far)
        to_ghost = np.take_along_axis(haunted, self._next[states[:, 0]], axis=1)
        room = (ahead + 1 < haunted[:, None]).sum(axis=2)
        columns = (
            np.ones(to_dot.shape),
            (to_dot == 0) & (to_ghost > 0),
            _FADE**to_dot,
            to_ghost <= 1,
            1 / (1 + to_ghost),
            np.maximum(1 - room / min(_ROOM, len(self._places)), 0),
        )
        return np.stack(columns, axis=2)

    def _dots(self, states: np.ndarray) -> np.ndarray:
        return np.asarray(states[:, self._word] & self._bit > 0)

    def _haunt(self, ghosts: np.ndarray, before: np.ndarray, pacman: np.ndarray, rng: Rng) -> np.ndarray:
        """A ghost never stands still, and turns back only in a dead end."""
        ways = self._next[ghosts]
        draws = rng.random((*ghosts.shape, len(MOVES) + 1))
        chasing = draws[..., -1:] < self._chase
        # Two ways differ by at most 2 in their distance, so each term outweighs those after it.
        cost = (
            8 * (ways == ghosts[..., None])
            + 4 * (ways == before[..., None])
            + chasing * self._distances[ways, pacman[:, None, None]]
            + draws[..., :-1]
        )
        return np.asarray(np.take_along_axis(ways, cost.argmin(axis=2)[..., None], axis=2)[..., 0])


@dataclass(frozen=True, kw_only=True)
class PacmanView(ObservationSpec):
    """It reads a frame. The observation itself is the state, which is far smaller."""

    game: Pacman


def pacman_of(view: ObservationSpec | None, key: str) -> Pacman:
    if not isinstance(view, PacmanView):
        raise InputError("this is for the task `pacman`", key)
    return view.game


def _read(rows: Sequence[str], key: str) -> np.ndarray:
    text = "".join(rows)
    if len(set(map(len, rows))) > 1:
        raise InputError("the rows differ in length. Quote each, since # begins a comment", key)
    for mark in sorted(set(text) - {_WALL, _DOT, _BARE, _PACMAN, _GHOST}):
        raise InputError(f"{mark!r} is none of # (wall), . (dot), a space, P (Pacman) and G (ghost)", key)
    if text.count(_PACMAN) != 1 or _DOT not in text or text.count(_GHOST) > _MOST_GHOSTS:
        raise InputError(f"a map needs one P, at least one dot, and at most {_MOST_GHOSTS} G", key)
    return np.array([list(row) for row in rows])
