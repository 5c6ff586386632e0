import sys
from functools import cache

import numpy as np
import pytest

import robotrl
from helpers import experiment
from robotrl.errors import InputError
from robotrl.games import backgammon
from robotrl.games.backgammon import CHECKERS, OFF, PLACES, Afterstates, Games, Match
from robotrl.learn.games import td_lambda
from robotrl.learn.games.td_lambda import lambda_returns
from robotrl.rollout import streams

_BAR = 100  # OpenSpiel's number for it


def as_openspiel_has_it(state, mover):
    sides = []
    for player in (mover, 1 - mover):
        counts = [state.board(player, n) for n in (_BAR, *range(24)[:: 1 - 2 * player])]
        sides.append([*counts, CHECKERS - sum(counts)])
    return sides


def test_each_afterstate_is_the_one_that_openspiel_reaches():
    rng = np.random.default_rng(0)
    games, finished = Games(4, rng), 0
    while finished < 4:
        owners, actions, boards = games.afterstates()
        for row in rng.integers(len(owners), size=8):
            state = games.states[owners[row]]
            assert boards[row].tolist() == as_openspiel_has_it(
                state.child(actions[row]), state.current_player()
            )
        chosen = [rng.choice(np.flatnonzero(owners == game)) for game in range(4)]
        _, over = games.play(actions[chosen], boards[chosen])
        assert (over == backgammon.won(boards[chosen])).all()
        finished += over.sum()


def test_a_turn_offers_each_board_once_and_a_double_moves_four_times():
    def whole_turns(state, mover):
        if state.current_player() != mover:
            return {str(as_openspiel_has_it(state, mover))}
        return set().union(*(whole_turns(state.child(action), mover) for action in state.legal_actions()))

    rng, doubles = np.random.default_rng(1), 0
    match = Match(rng)
    for _ in range(30):
        offered = sorted(str(board.tolist()) for board in match.afterstates)
        assert offered == sorted(whole_turns(match._games.states[0], match.mover))
        doubles += match.dice[0] == match.dice[1]
        match.turn(backgammon.heuristic)
    assert doubles > 2


def test_the_dice_are_fair():
    rules = backgammon.rules()
    assert sorted(rules.dice[rules.outcomes].tolist()) == sorted(
        sorted((a, b), reverse=True) for a in range(1, 7) for b in range(1, 7)
    )


def test_the_returns_make_the_changes_that_eligibility_traces_do():
    """As Tesauro has it: each value is the first player's, and every error reaches back through the trace."""
    values, trace = np.random.default_rng(0).random(7), 0.7
    first = np.arange(7) % 2 == 0
    errors = np.diff([*np.where(first, values, 1 - values), 1.0])
    changes = [errors[move:] @ trace ** np.arange(7 - move) * (1 if first[move] else -1) for move in range(7)]
    # The first half of a double comes before the third move, and another game follows the last.
    played = np.array([*values[:2], 0.99, *values[2:], 0.123])[:, None]
    moves = np.arange(9)[:, None]
    targets = lambda_returns(played, moves != 2, moves == 7, np.ones((9, 1)), trace)
    assert np.delete(targets, 2) - values == pytest.approx(changes)


class Race:
    """Each side has four checkers left. By the toss of a coin, the mover bears off one or two."""

    def __init__(self, count, rng):
        self.rng, self.left = rng, np.full((count, 2), 4)

    def afterstates(self):
        games, left = np.arange(len(self.left)), self.left.copy()
        left[:, 0] -= self.rng.integers(1, 3, len(left))
        return Afterstates(games, games, racing(np.maximum(left, 0)))

    def play(self, actions, boards):
        over = backgammon.won(boards)
        self.left = np.where(over[:, None], 4, boards[:, ::-1, OFF - 1])
        return over | True, over


def racing(left):
    boards = np.zeros((len(left), 2, PLACES), np.int8)
    boards[..., OFF - 1], boards[..., OFF] = left, CHECKERS - left
    return boards


def test_self_play_finds_the_chances_of_a_solved_race_and_resumes(monkeypatch):
    @cache
    def chance(own, other):
        return 1.0 if own <= 0 else 1 - (chance(other - 1, own) + chance(other - 2, own)) / 2

    class Break(robotrl.Progress):
        def stepped(self, steps, score):
            if steps > 150_000:
                raise KeyboardInterrupt

    monkeypatch.setattr(td_lambda, "Games", Race)
    monkeypatch.setattr(streams, "_SHOW_EVERY_S", 0)
    settings = {
        "search.steps": 200_000,
        "search.rate": 0.01,
        "search.rounds": 2,
        "search.test_games": 3,
        "search.verdict_trials": 2,
    }
    policy, learnt = experiment("backgammon").policy, []
    robotrl.train("backgammon", "whole", overrides=settings)
    with pytest.raises(KeyboardInterrupt):
        robotrl.train("backgammon", "run", overrides=settings, progress=Break())
    assert robotrl.resume("run").verdict == robotrl.open_run("whole").verdict
    for folder in ("whole", "run"):
        with np.load(f"{folder}/rejected.npz") as arrays:
            (weights,) = (arrays[name] for name in arrays if arrays[name].size > 1)
            learnt.append(weights)
    assert np.array_equal(*learnt)
    left = np.array([(3, 4), (2, 4), (3, 3), (2, 3), (3, 2), (2, 2), (1, 3), (1, 2), (1, 1)])
    found = 1 / (1 + np.exp(-policy.log_odds(learnt[0])(racing(left))))
    assert found == pytest.approx([chance(*pair) for pair in left.tolist()], abs=0.05)


def test_a_few_hundred_games_beat_the_start_and_the_report_plots_them():
    settings = {
        "search.steps": 100_000,
        "search.rounds": 2,
        "search.test_games": 5,
        "search.verdict_trials": 20,
    }
    run = robotrl.train("backgammon", "run", overrides=settings)
    assert run.verdict.baseline.success_rate < 0.1 and run.verdict.outcome == "gain"
    assert "Strength against games played" in robotrl.report("run").read_text()


def test_without_openspiel_the_extra_is_named(monkeypatch):
    backgammon.rules.cache_clear()
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    with pytest.raises(InputError, match="`backgammon` extra"):
        robotrl.check("backgammon")
