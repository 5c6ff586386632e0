"""Tesauro's pubeval as an opponent, from gnubg-nn. That is GPL, so robotrl itself never uses it."""

import gnubg_nn
import numpy as np

from robotrl.games.backgammon import BAR, OFF
from robotrl.tasks.backgammon import Backgammon


def as_gnubg(board):
    """It has the mover second, and counts from the last point up to the bar."""
    return board[::-1, OFF - 1 :: -1].tolist()


def pubeval(board, dice, afterstates):
    points = gnubg_nn.pub_best_move(as_gnubg(board), *dice.tolist())
    return _found(board, np.reshape(points, (-1, 2)) + 1, afterstates)


def gnubg(board, dice, afterstates):
    """GNU Backgammon's own network, with no search."""
    return _found(board, gnubg_nn.best_move(as_gnubg(board), *dice.tolist()), afterstates)


def _found(board, moves, afterstates):
    """It raises unless the two programs agree that the turn is legal."""
    own, other = after = board.copy()
    for source, target in moves:
        own[OFF - source] -= 1
        own[OFF - max(target, 0)] += 1
        if target > 0 and other[target] == 1:
            other[target], other[BAR] = 0, other[BAR] + 1
    (number,) = np.flatnonzero((afterstates == after).all(axis=(1, 2)))
    return int(number)


class AgainstPubeval(Backgammon):
    opponent = staticmethod(pubeval)
