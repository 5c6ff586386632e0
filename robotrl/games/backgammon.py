"""Backgammon, one game at a time with no cube and no gammons. OpenSpiel gives the legal moves, and ends the game.

Asking it for each move's position takes 14 times as long as listing the moves, so the positions are worked out here,
for many games at once.

A board is (2, 26) counts of checkers: the mover's, then the opponent's. Each side's run its own way, from the bar
over the 24 points to those borne off.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from robotrl.errors import InputError, needs_extra
from robotrl.robot.observation import ObservationSpec
from robotrl.types import Rng

BAR, OFF, PLACES, CHECKERS = 0, 25, 26, 15
# Tesauro's four units for a place: at least one, two and three checkers, and half of those beyond.
_UNITS = np.array([[n >= 1, n >= 2, n >= 3, max(n - 3, 0) / 2] for n in range(CHECKERS + 1)], np.float32)
INPUTS = 2 * PLACES * _UNITS.shape[1]
_START = np.zeros((2, PLACES), np.int8)
_START[:, [1, 12, 17, 19]] = 2, 5, 3, 5

# OpenSpiel's action is two digits in base 26, each a checker's point, or 24 for the bar, or 25 for no move. In its
# first half the higher die goes first. Its second player moves down the points.
_LOW_FIRST, _SECOND, _FIRST = np.unravel_index(np.arange(2 * 26 * 26), (2, 26, 26))
_FROM = np.array([[*range(1, 25), BAR, OFF], [*range(24, 0, -1), BAR, OFF]])

# From a board, its dice and the boards that they can lead to, to the number of the chosen one.
Player = Callable[[np.ndarray, np.ndarray, np.ndarray], int]


def encode(boards: np.ndarray) -> np.ndarray:
    """(boards, INPUTS)."""
    return np.asarray(_UNITS.take(boards, axis=0).reshape(len(boards), INPUTS))


def won(boards: np.ndarray) -> np.ndarray:
    return np.asarray(boards[..., 0, OFF] == CHECKERS)


class Afterstates(NamedTuple):
    """A row for each legal action, game by game."""

    games: np.ndarray
    actions: np.ndarray
    boards: np.ndarray


class Games:
    """Games that start again as they end. A double takes two actions, each of two checkers."""

    def __init__(self, count: int, rng: Rng) -> None:
        self._rng, self._rules = rng, rules()
        self.boards, self.dice = np.tile(_START, (count, 1, 1)), np.zeros((count, 2), int)
        self.movers = np.zeros(count, int)
        self.states: list[Any] = [None] * count
        for game in range(count):
            self._open(game)

    def afterstates(self) -> Afterstates:
        return _afterstates(self.states, self.boards, self.dice, self.movers)

    def play(self, actions: np.ndarray, boards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One action in each game, with the board that it leads to. Returns where it ended the turn, and the game."""
        rolls, now = self._rules.outcomes[self._rng.integers(36, size=len(actions))], []
        for state, action, roll in zip(self.states, actions.tolist(), rolls.tolist(), strict=True):
            state.apply_action(action)
            now.append(player := state.current_player())
            if player == self._rules.chance:
                state.apply_action(roll)
        players = np.array(now)
        ended, over = players != self.movers, players == self._rules.terminal
        self.boards = np.where(ended[:, None, None], boards[:, ::-1], boards)
        self.dice[ended], self.movers = self._rules.dice[rolls[ended]], self.movers ^ ended
        for game in over.nonzero()[0].tolist():
            self._open(game)
        return ended, over

    def _open(self, game: int) -> None:
        state = self._rules.game.new_initial_state()
        state.apply_action(int(self._rng.integers(len(state.legal_actions()))))
        self.states[game], self.boards[game] = state, _START
        self.dice[game], self.movers[game] = _dice(state), state.current_player()


class Match:
    """One game, in whole turns. Of the ways to reach one board, one is offered."""

    def __init__(self, rng: Rng) -> None:
        self._games, self.over = Games(1, rng), False
        self.winner: int | None = None  # OpenSpiel calls a draw after 500 turns
        self._list()

    @property
    def board(self) -> np.ndarray:
        return np.asarray(self._games.boards[0])

    @property
    def dice(self) -> np.ndarray:
        return np.asarray(self._games.dice[0])

    @property
    def mover(self) -> int:
        return int(self._games.movers[0])

    def turn(self, player: Player) -> None:
        self.play(player(self.board, self.dice, self.afterstates) if len(self.afterstates) > 1 else 0)

    def play(self, choice: int) -> None:
        """Go to one of `afterstates`."""
        self.last, mover = self.afterstates[choice], self.mover
        for action in self._turns[choice]:
            self.over = bool(self._games.play(np.array([action]), self.last[None])[1][0])
        if not self.over:
            self._list()
        elif won(self.last):
            self.winner = mover

    def _list(self) -> None:
        games, (state,) = self._games, self._games.states
        _, actions, boards = games.afterstates()
        turns, boards = _distinct([(action,) for action in actions.tolist()], boards)
        if self.dice[0] == self.dice[1]:
            children = [state.child(action) for (action,) in turns]
            again = np.array([child.current_player() == self.mover for child in children])
            if rows := np.flatnonzero(again).tolist():
                same = [0] * len(rows)
                more = _afterstates(
                    [children[row] for row in rows], boards[rows], games.dice[same], games.movers[same]
                )
                pairs = zip(more.games.tolist(), more.actions.tolist(), strict=True)
                longer = [(*turns[rows[game]], action) for game, action in pairs]
                turns, boards = _distinct(
                    [turns[row] for row in np.flatnonzero(~again)] + longer,
                    np.concatenate([boards[~again], more.boards]),
                )
        self._turns, self.afterstates = turns, boards


def wins(player: Player, opponent: Player, rng: Rng) -> bool:
    """One game. The opening roll says who begins."""
    match = Match(rng)
    while not match.over:
        match.turn(opponent if match.mover else player)
    return match.winner == 0


@dataclass(frozen=True, kw_only=True)
class BackgammonView(ObservationSpec):
    match: Callable[[], Match]  # the trial under way. A command is the number of one of its afterstates
    opponent: Player


def backgammon_of(view: ObservationSpec | None, key: str) -> BackgammonView:
    if not isinstance(view, BackgammonView):
        raise InputError("this is for the task `backgammon`", key)
    return view


def heuristic(board: np.ndarray, dice: np.ndarray, afterstates: np.ndarray) -> int:
    """A beginner: it hits, holds points, leaves few blots in the opponent's way, and bears off."""
    own, other = afterstates[:, 0].astype(float), afterstates[:, 1]
    places, rear = np.arange(PLACES), (other > 0).argmax(axis=1)
    exposed = (places > BAR) & (places < OFF - rear[:, None])
    worth = 0.3 + places / OFF
    score = (
        (((own >= 2) * 1.0 - (own == 1)) * exposed) @ worth
        + 0.1 * other @ (OFF - places)
        + 0.3 * own[:, OFF]
        - 0.05 * own @ np.maximum(19 - places, 0)
    )
    return int(score.argmax())


class Rules(NamedTuple):
    game: Any
    chance: int
    terminal: int
    outcomes: np.ndarray  # of a roll, each as often as it comes in 36
    dice: np.ndarray  # of each outcome, the higher first


@cache
def rules() -> Rules:
    with needs_extra("backgammon", "task.name"):
        import pyspiel
    game = pyspiel.load_game("backgammon")
    state = game.new_initial_state().child(0)
    state.apply_action(state.legal_actions()[0])
    outcomes, chances = np.array(state.chance_outcomes()).T
    return Rules(
        game,
        int(pyspiel.PlayerId.CHANCE),
        int(pyspiel.PlayerId.TERMINAL),
        outcomes.astype(int).repeat(np.rint(36 * chances).astype(int)),
        np.array([_dice(state.child(outcome)) for outcome in range(len(outcomes))]),
    )


def _dice(state: Any) -> list[int]:
    return sorted(map(int, state.observation_tensor(0)[-2:]), reverse=True)


def _afterstates(
    states: Sequence[Any], boards: np.ndarray, dice: np.ndarray, movers: np.ndarray
) -> Afterstates:
    legal = [state.legal_actions() for state in states]
    games = np.arange(len(states)).repeat(list(map(len, legal)))
    actions = np.fromiter(chain.from_iterable(legal), np.intp, len(games))
    after, movers, low_first = boards[games], movers[games], _LOW_FIRST[actions]
    flat, own = after.reshape(-1), np.arange(len(games)) * 2 * PLACES
    for digits, die in ((_FIRST, low_first), (_SECOND, 1 - low_first)):
        # No move is a checker that goes from off to off.
        source = _FROM[movers, digits[actions]]
        target = np.minimum(source + dice[games, die], OFF)
        flat[own + source] -= 1
        flat[own + target] += 1
        facing = own + PLACES + OFF - target
        hit = (flat[facing] == 1) & (target < OFF)
        flat[facing[hit]] = 0
        flat[own[hit] + PLACES + BAR] += 1
    return Afterstates(games, actions, after)


def _distinct(turns: list[tuple[int, ...]], boards: np.ndarray) -> tuple[list[tuple[int, ...]], np.ndarray]:
    rows = list({board.tobytes(): row for row, board in enumerate(boards)}.values())
    return [turns[row] for row in rows], boards[rows]
