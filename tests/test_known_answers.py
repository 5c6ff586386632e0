"""The value methods on problems whose answers are published."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import robotrl
from helpers import experiment
from robotrl.learn.apprenticeship import favouring
from robotrl.learn.values.least_squares import lstd
from robotrl.policies.values.tabular import Tabular
from robotrl.robot.command import Command
from robotrl.robot.observation import Signal
from robotrl.tasks.external import ExternalEnv, Step

# Russell and Norvig's world, with γ 0.9, from the top row down.
GRID = np.array([[0.6450, 0.7444, 0.8478, 1], [0.5663, np.nan, 0.5719, -1], [0.4907, 0.4308, 0.4755, 0.2773]])
LEARNERS = ["q-learning", "sarsa", "lspi", "fitted-q"]


def learnt(name, overrides, seed=0):
    made, rng = experiment(name, overrides), np.random.default_rng(seed)
    searcher, rollout = made.searcher(), made.rollout()
    for _ in range(searcher.problem.trials):
        searcher.tell([rollout.run(searcher.ask(rng)[0], rng)])
    return made.policy.split(searcher.recommend())[0], rollout, searcher.recommend()


def exact(made, exits):
    """A grid's own model, with γ 0.9."""
    pairs, after = made.task.chances()
    rewards = np.array([exits.get(pair // 4, 0.0) for pair in pairs])
    return Tabular.from_samples(
        (made.policy.shape[0], 4), pairs, rewards, 0.9 * (rewards == 0), after, -np.inf
    )


def as_drawn(values):
    return np.where(np.isnan(GRID), np.nan, values.max(axis=1).reshape(4, 3).T[::-1])


def test_planning_gives_the_grid_worlds_values():
    assert as_drawn(exact(experiment("gridworld"), {11: 1.0, 10: -1.0}).solve()) == pytest.approx(
        GRID, abs=6e-5, nan_ok=True
    )


@pytest.mark.parametrize("learner", ["q-learning", "lspi", "fitted-q"])
def test_learning_comes_near_the_grid_worlds_values(learner):
    anywhere = {
        "task.map": ["...G", ".#.P", "...."],
        "search.method": learner,
        "search.discount": 0.9,
        "search.epsilon": 1,
    }
    made, rng = experiment("gridworld", anywhere), np.random.default_rng(0)
    searcher, rollout = made.searcher(), made.rollout()
    (random,) = searcher.ask(rng)
    searcher.tell([rollout.run(random, rng) for _ in range(1400)])
    searcher.tell([rollout.run(random, rng)])
    assert as_drawn(made.policy.split(searcher.recommend())[0]) == pytest.approx(GRID, abs=0.07, nan_ok=True)


@pytest.mark.parametrize("trace", [0, 0.5, 1])
def test_lstd_gives_boyans_weights(trace):
    features = np.array([np.maximum(1 - abs(state - np.array([12, 8, 4, 0])) / 4, 0) for state in range(13)])
    rng, rows = np.random.default_rng(0), []
    for _ in range(3000):
        state = 12
        while state:
            after = max(state - rng.integers(1, 3), 0)
            rows.append((state, after, -2 if state == 1 else -3))
            state = after
    before, after, rewards = np.array(rows).T
    weights = lstd(
        features[before], features[after] * (after > 0)[:, None], 1.0 * rewards, 1.0 * trace * (before < 12)
    )
    assert weights == pytest.approx([-24, -16, -8, 0], abs=0.15)


def test_a_singular_system_gives_its_shortest_solution():
    twice = np.ones((5, 2))
    assert lstd(twice, 0.5 * twice, np.ones(5), np.zeros(5)) == pytest.approx([1, 1])


class Chain(ExternalEnv):
    """Lagoudakis and Parr's: four states, a reward in the middle two, and moves that succeed nine times in ten."""

    def __init__(self, options):
        super().__init__(
            options, "chain", [Signal("state", levels=4)], Command.CHOICE, {"left": (-1, 1), "right": (-1, 1)}
        )

    def reset(self, rng):
        self.rng, self.at = rng, rng.integers(4)
        return np.array([self.at], float)

    def step(self, command):
        reward = float(self.at in (1, 2))
        self.at = min(
            max(self.at + (2 * command.argmax() - 1) * (1 if self.rng.random() < 0.9 else -1), 0), 3
        )
        return Step(np.array([self.at], float), reward, False)


def chain(learner, **more):
    task = {"name": "test_known_answers:Chain", "steps": 50}
    return learnt(
        "gridworld",
        {"task": task, "search": {"method": learner, "trials": 30, "discount": 0.9, "epsilon": 0.8}} | more,
    )[0]


def test_lspi_on_polynomials_solves_the_four_state_chain():
    weights = chain("lspi", policy={"name": "values", "features": "polynomial", "order": 2})
    assert (np.vander(np.linspace(-0.75, 0.75, 4), 3, increasing=True) @ weights).argmax(axis=1).tolist() == [
        1,
        1,
        0,
        0,
    ]


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_solves_the_chain_and_values_go_on_past_the_step_cap(learner):
    weights = chain(learner)
    assert weights.argmax(axis=1).tolist() == [1, 1, 0, 0]
    # The true values are 8.1 and 9.1. Sarsa's include its exploration.
    assert weights.max(axis=1) == pytest.approx([8.1, 9.1, 9.1, 8.1], abs=1.3 if learner == "sarsa" else 0.4)


def test_betweenness_finds_the_four_hallways():
    options = experiment("four-rooms").policy_files["options"]
    assert len(options) == 8
    assert {divmod(option["subgoal"], 13) for option in options} == {(2, 6), (6, 9), (9, 5), (6, 2)}


def test_with_options_every_state_has_a_value_after_two_sweeps():
    made, goal = experiment("four-rooms"), 9 * 13 + 5
    moves, size = exact(made, {}), 13 * 13
    models = [moves.onward.toarray().reshape(size, 4, size)[:, move] for move in range(4)]
    for option in made.policy_files["options"]:
        step = np.zeros((size, size))
        step[option["state"]] = [
            models[move][state] for state, move in zip(option["state"], option["move"], strict=True)
        ]
        goes_on = np.isin(np.arange(size), option["state"]) & ~np.isin(np.arange(size), option["ends"])
        models.append(np.linalg.solve(np.eye(size) - step * goes_on, step * ~goes_on))

    def valued_after_two_sweeps(models):
        model, values = (
            Tabular(np.zeros((size, len(models))), csr_array(np.stack(models, axis=1).reshape(-1, size))),
            np.eye(size)[goal],
        )
        for _ in range(2):
            values = np.maximum(model.sweep(values).max(axis=1), values)
        return np.count_nonzero(values > 1e-12)

    assert (valued_after_two_sweeps(models), valued_after_two_sweeps(models[:4]) < 12) == (104, True)


def test_q_learning_walks_the_cliffs_edge():
    cliff = {
        "task.id": "CliffWalking-v1",
        "policy.features": None,
        "search.method": "q-learning",
        "search.trials": 80,
    }
    _, rollout, params = learnt("acrobot", cliff)
    episode = rollout.run(robotrl.Proposal(params), np.random.default_rng(0))
    assert (episode.score, episode.terminal) == (-13, True)


def test_the_widest_margin_points_from_the_nearest_mixture():
    weights, margin = favouring(np.array([0.0, 3.0]), np.array([[-5.0, 1.0], [2.0, 1.0], [0.0, -4.0]]))
    assert (*weights, margin) == pytest.approx([0, 1, 2], abs=1e-9)
