from collections import Counter

import numpy as np
import pytest

import robotrl
from helpers import BreakAfter, experiment, journal
from robotrl import Proposal
from robotrl.errors import InputError
from robotrl.games.pacman import FEATURES, PLANES, Pacman, Points
from robotrl.learn.games.approximate_q import Table

UP, RIGHT, DOWN, LEFT = range(4)
PLAIN = Points(step=0)


def made(*rows, chase=0.0, scatter=False):
    return Pacman(rows, PLAIN, chase, scatter, "map")


def drawn(game, state):
    """Its rows, as a config has them."""
    (frame,) = game.frames(state[None])
    marks = np.full(frame.shape[:2], " ")
    for plane, mark in enumerate("#.PG"):
        marks[frame[..., plane] > 0] = mark
    return ["".join(row) for row in marks]


def played(game, moves):
    rng, rewards = np.random.default_rng(0), []
    states = game.start(1, rng)
    for move in moves:
        states, (reward,), (over,) = game.step(states, np.array([move]), rng)
        rewards.append(reward)
    return drawn(game, states[0]), rewards, over


@pytest.mark.parametrize(
    ("row", "moves", "after", "rewards", "over"),
    [
        ("P..", [UP, RIGHT, LEFT, RIGHT], " P.", [0, 1, 0, 0], False),
        ("P..", [RIGHT, RIGHT], "  P", [1, 11], True),
        ("P..G", [LEFT], "P.G ", [0], False),
        (".PG", [RIGHT], ". G", [-10], True),  # they do not pass through one another
        ("P..G", [RIGHT, RIGHT], "  G ", [1, -10], True),  # nor is a dot eaten from under a ghost
        ("P.G", [RIGHT], " PG", [11], True),  # the last dot wins before a ghost moves
        (".P.G", [RIGHT], ". G ", [-9], True),
    ],
)
def test_the_rules(row, moves, after, rewards, over):
    assert played(made(row), moves) == ([after], rewards, over)


def test_a_ghost_chases_as_often_as_asked_and_turns_back_only_in_a_dead_end():
    game, rng = made("P...G..", "####.##", chase=0.4), np.random.default_rng(0)
    states, paths = game.start(6000, rng), []
    for _ in range(2):
        states = game.step(states, np.full(len(states), UP), rng).states
        paths.append(states[:, 1].tolist())
    counts = Counter(zip(*paths, strict=True))
    assert counts.keys() == {(3, 2), (5, 6), (7, 4)}
    assert counts[3, 2] / 6000 == pytest.approx(0.4 + 0.6 / 3, abs=0.02)
    assert counts[5, 6] / 6000 == pytest.approx(0.6 / 3, abs=0.02)


def test_a_batch_keeps_count_of_its_dots_on_a_large_map():
    task = experiment("pacman", {"task.map": "large", "task.scatter": True, "task.points.step": 0}).task
    game, rng = task.view.game, np.random.default_rng(0)
    states, going, scores = game.start(50, rng), np.ones(50, bool), np.zeros(50)
    as_drawn = made(*task.options.maps["large"])
    assert tuple(drawn(as_drawn, as_drawn.start(1, rng)[0])) == task.options.maps["large"]
    assert len(set(states[:, 0])) > 30
    dots = game.frames(states)[..., PLANES.index("dot")].sum(axis=(1, 2))
    for _ in range(60):
        states[going], rewards, over = game.step(states[going], rng.integers(4, size=going.sum()), rng)
        scores[going] += rewards + 10 * over
        going[going] = ~over
    frames = task.view.read(None, states.astype(float)).reshape(50, *game.shape)
    assert (dots - frames[..., PLANES.index("dot")].sum(axis=(1, 2)) == scores).all() and scores.mean() > 5
    assert not (frames[..., 0] * frames[..., 1:].sum(axis=3)).any()


def test_the_features_of_each_move():
    game = made(". P.G")
    found = dict(zip(FEATURES, game.features(game.start(1, None))[0].T.tolist(), strict=True))
    assert found["eats_dot"] == [0, 1, 0, 0] == found["ghost_in_reach"]
    assert found["dot_nearness"] == pytest.approx([0.9, 1, 0.9, 0.9])
    assert found["ghost_nearness"] == pytest.approx([1 / 3, 1 / 2, 1 / 3, 1 / 4])
    assert found["cornered"] == pytest.approx([2 / 5, 1, 2 / 5, 3 / 5])


def test_a_table_solves_a_corridor():
    game, rng = made("P  ."), np.random.default_rng(0)
    table = Table(game, 30, 0.9)
    for _ in range(80):
        table.play(1.0, 1.0, rng)
    assert table.values[game.start(1, rng).tobytes()] == pytest.approx(11 * 0.9 ** np.array([3, 2, 3, 3]))
    assert table.play(0.0, 0.0, rng) == (11, True)


def test_the_features_solve_a_corridor_in_which_they_are_exact():
    """The dot's worth fades as its nearness does."""
    settings = {"task.maps.row": ["P  ."], "task.map": "row", "task.points.step": 0, "task.steps": 10}
    corridor = experiment("pacman", settings | {"search.rate": 0.3, "search.trials": 10_000})
    searcher, rng = corridor.searcher(), np.random.default_rng(0)
    wandering = [corridor.rollout().run(Proposal(np.zeros(6), explore=1), rng) for _ in range(10)]
    assert {episode.terminal for episode in wandering} == {False, True}
    searcher.tell(wandering * 100)
    game = made("P  .")
    values = game.features(game.start(1, rng))[0] @ searcher.recommend()
    assert values == pytest.approx(11 * 0.9 ** np.array([3, 2, 3, 3]), rel=0.005)


def test_a_short_run_resumes_wins_where_a_table_does_not_and_carries_over():
    short = {"trials": 25, "overrides": {"search.verdict_trials": 6}}
    whole = robotrl.train("pacman", "whole", **short, report=False)
    with pytest.raises(KeyboardInterrupt):
        robotrl.train("pacman", "run", **short, progress=BreakAfter(9))
    run = robotrl.resume("run")
    assert run.verdict == whole.verdict and run.verdict.result.success_rate > 0.6
    assert run.params["ghost_in_reach"] < 0 < run.params["dot_nearness"]
    (table,) = [line["data"] for line in journal("run") if line.get("name") == "table"]
    assert (len(table["learning"]), table["wins"]) == (25, 0)
    page = robotrl.report("run").read_text()
    assert "Features beside a table" in page and "It won 0 of 100" in page
    assert robotrl.evaluate("run", repeats=3, overrides={"task.map": "large"}).mean > 140


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"task.maps.medium": ["P..", ".."]}, "maps.medium: the rows differ"),
        ({"task.maps.medium": ["P.o"]}, "'o' is none of"),
        ({"task.maps.medium": ["..G"]}, "needs one P"),
        ({"task.maps.medium": ["P G"]}, "at least one dot"),
        ({"task.maps.medium": ["P.#."]}, "cut this map in two"),
        ({"task.maps.medium": ["P.G"], "task.scatter": True}, "too small"),
        ({"task.maps.medium": ["P" + 50 * "."]}, "at most 50"),
        ({"task.map": "larg"}, "large"),
    ],
)
def test_a_bad_map_is_refused(settings, said):
    with pytest.raises(InputError, match=said):
        robotrl.check("pacman", settings)


def test_the_features_are_refused_for_another_task():
    with pytest.raises(InputError, match="for the task `pacman`"):
        robotrl.check("gridworld", {"search.method": "approximate-q", "policy.name": "action-features"})
