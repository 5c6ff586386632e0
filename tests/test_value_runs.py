import time
from pathlib import Path

import numpy as np
import pytest

import robotrl
from helpers import BreakAfter, cli, experiment, journal, results, trial, virtual
from known_problems import TERRAIN, true_return
from robotrl import Proposal
from robotrl.learn.values.moves import moves_of

SHORT = {"search.verdict_trials": 2}
CART = {"task.id": "CartPole-v1", "task.steps": 60}


def test_the_crawler_learns_from_nothing_through_the_bridge():
    settings = {
        "search.method": "q-learning",
        "search.epsilon": 0.8,
        "search.discount": 0.9,
        "task.duration_s": 10,
        "robot.control_hz": 20,
    }
    with virtual("bridge", config="crawler-q", **settings) as robot:
        run = robotrl.train(robot.config, "run", trials=7, port=robot.port, yes=True)
    assert run.verdict.result.mean > 0.015
    assert "Values and the greedy policy" in robotrl.report(run.folder).read_text()


def test_moves_stay_on_the_grid_and_take_one_joint_one_level():
    decisions = trial(experiment("crawler-q", {"task.duration_s": 6})).trace.decisions
    levels = decisions[:, 2:]
    assert (abs(np.diff(levels, axis=0)).sum(axis=1) == 1).all() and levels.min() == 0 and levels.max() == 2


def test_a_terminal_state_ends_the_return_and_a_step_cap_does_not():
    made = experiment("gridworld", {"task.steps": 12})
    rollout = made.rollout()
    episodes = [
        rollout.run(Proposal(made.policy.parameters.start), np.random.default_rng(seed)) for seed in range(30)
    ]
    assert {episode.terminal for episode in episodes} == {False, True}
    for episode in episodes:
        (moves,) = moves_of(episode, made.policy.choices, 0.9)
        assert moves.discount.tolist() == [0.9] * (len(moves.choice) - 1) + [0.0 if episode.terminal else 0.9]


def test_an_option_is_discounted_by_its_duration():
    made = experiment("four-rooms")
    episode = made.rollout().run(Proposal(made.policy.parameters.start), np.random.default_rng(1))
    chosen, implied = moves_of(episode, made.policy.choices, 0.9)
    assert chosen.seconds.max() > 5 and set(implied.choice) > {0, 1, 2, 3} & set(implied.choice)
    assert chosen.discount[:-1] == pytest.approx(0.9 ** chosen.seconds[:-1])


def test_a_choice_that_ends_in_a_safety_stop_is_avoided():
    made, rng = (
        experiment("crawler-q", {"limits.max_tilt_deg": 6, "task.duration_s": 4, "robot.control_hz": 20}),
        np.random.default_rng(0),
    )
    searcher, rollout = made.searcher(), made.rollout()
    episodes = [rollout.run(searcher.ask(rng)[0], rng) for _ in range(8)]
    searcher.tell(episodes)
    weights, scaling = made.policy.split(searcher.recommend())
    stops = [episode.trace.decisions[-2] for episode in episodes if episode.ending == "stopped"]
    assert stops
    for _, choice, *state in stops:
        assert made.policy.worth(weights, scaling, np.array([state]))[0, int(choice)] < 0


@pytest.mark.parametrize("learner", ["q-learning", "sarsa", "lspi", "fitted-q"])
def test_a_broken_run_resumes_to_the_same_weights_with_scales_from_the_data(learner):
    options = {"searcher": learner, "trials": 6, "overrides": CART | SHORT | {"policy.features": None}}
    whole = robotrl.train("acrobot", "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        robotrl.train("acrobot", "broken", progress=BreakAfter(3), **options)
    assert robotrl.resume("broken").verdict == whole.verdict
    learnt = dict(zip(whole.params, whole.verdict.params, strict=True))
    assert learnt["x1_scale"] not in (2, learnt["x3_scale"]) and "x0_scale" not in learnt


def test_the_race_recommends_the_best_of_its_entrants():
    from robotrl.learn.values.successive_halving import SuccessiveHalving

    race, rng = (
        SuccessiveHalving([np.array([worth]) for worth in (3.0, 1, 9, 4, 0, 6, 2, 5)], 60),
        np.random.default_rng(0),
    )
    for _ in range(60):
        race.tell(rng.normal(race.next()[0], 2))
    assert race.leader() == [9]


@pytest.mark.parametrize(
    ("config", "overrides", "words"),
    [
        ("quadruped-gait", {"search.method": "q-learning"}, "402,653,184 weights"),
        ("crawler-q", {"policy.levels": 10**9}, "too large"),
        ("acrobot", {"policy.order": 30, "policy.coupling": 6}, "2,662,511,043 weights"),
        ("acrobot", {"policy.features": "table", "policy.bins": 10**6}, "10\\^36 weights"),
        ("acrobot", {"search.method": "lspi", "policy.order": 12}, "too large to solve"),
        ("acrobot", {"search.method": "q-learning", "policy.features": "fourier"}, "needs a table"),
        ("acrobot", {"task.id": "Blackjack-v1"}, "Tuple"),
        ("acrobot", {"task.id": "FrozenLake-v1", "task.arguments": {"map_name": "5x5"}}, "task.arguments"),
        ("acrobot", {"task.id": "Taxi-v4", "search.method": "cma-es"}, "too slow beyond"),
        ("crawler-q", {"policy.ranges": {"shoulder": [-9, 9]}}, "within the limits"),
        ("acrobot", {"task.id": "Nothing-v9"}, "task.id"),
        ("acrobot", {"policy.subgoals": 2}, "both discrete"),
        ("gridworld", {"task.map": ["..", "."]}, "differ in length"),
        ("gridworld", {"task.reward": {"gaol": 1}}, "did you mean goal"),
        ("gridworld", {"robot.model": "crawler"}, "has no robot"),
        ("crawler-q", {"policy.skills": {"a": "missing"}}, "policy.skills.a"),
        ("quadruped-navigate", {"robot.model": "crawler"}, "another robot"),
    ],
)
def test_bad_input_is_refused_at_once(config, overrides, words):
    began = time.process_time()
    with pytest.raises(robotrl.InputError, match=words):
        robotrl.check(config, overrides)
    assert time.process_time() - began < 5


def test_diverging_weights_stop_the_run_with_the_cause():
    _, errors = cli("train", "acrobot", "--set", "search.rate=50", "--trials", 5, "--out", "run", expect=2)
    assert "diverged" in errors and "search.rate" in errors
    assert len(results("run")) == 1


def test_subgoals_come_from_an_earlier_runs_transitions():
    wander = {"task.cells": {"G": {"name": "goal"}}, "policy.subgoals": 0, "search.bonus": 1}
    robotrl.train("four-rooms", "seen", trials=25, overrides=wander | SHORT, report=False)
    run = robotrl.train("four-rooms", "run", trials=8, overrides={"policy.explored_in": "seen"} | SHORT)
    assert {divmod(o["subgoal"], 13) for o in run.header.policy_files["options"]} == {
        (2, 6),
        (6, 9),
        (9, 5),
        (6, 2),
    }
    assert run.verdict.result.success_rate == 1
    with pytest.raises(robotrl.InputError, match="other states"):
        robotrl.evaluate("run", overrides={"task.map": ["S.G"]})
    assert [r["name"] for r in journal("run") if r["type"] == "checkpoint"] == ["picture"]


def test_skills_learnt_for_one_goal_reach_another_with_their_files_gone():
    robotrl.init("quadruped-navigate", "dog.yaml")
    robotrl.train("dog.yaml", "run", trials=3, overrides={"task.duration_s": 10} | SHORT, report=False)
    skills = list(Path().glob("dog.*.json"))
    assert len(skills) == 3
    for skill in skills:
        skill.unlink()
    episode = robotrl.play(
        "run", overrides={"task.goal_m": [0.5, -0.4], "task.goal_heading_deg": -60, "task.duration_s": 20}
    )
    assert episode.success and episode.terminal
    assert np.linalg.norm(episode.trace["location"][-1] - (0.5, -0.4)) < 0.22


def test_a_reward_is_learnt_from_demonstrations():
    quick = TERRAIN | {"search.trials": 80, "search.verdict_trials": 10}
    shown = robotrl.train("gridworld", "shown", overrides=quick, report=False)
    blind = {f"task.cells.{mark}.reward": 0 for mark in TERRAIN["task.cells"]}
    found = robotrl.learn_reward("gridworld", ["shown"], "out", rounds=1, overrides=quick | blind)
    assert found["reward"]["goal"] > 0 > found["reward"]["water"]
    assert true_return(robotrl.open_run(found["run"]).values) > 0.7 * true_return(shown.values) > 0
    assert robotrl.check(found["config"])["config"]["task"]["reward"] == found["reward"]
    with pytest.raises(robotrl.InputError, match="another robot or task"):
        robotrl.learn_reward("crawler", ["shown"])


def test_a_taught_motion_is_a_demonstration_and_the_weights_are_the_score():
    times = np.linspace(0, 2, 51)
    rows = np.column_stack([times, -0.5 + 0.4 * np.sin(np.pi * times), 1.3 - 0.4 * np.sin(np.pi * times / 2)])
    np.savetxt("taught.csv", rows, delimiter=",", header="time_s,shoulder,elbow", comments="")
    quick = ["--set", "search.trials=2", "--set", "search.verdict_trials=2", "--set", "task.duration_s=2"]
    found, _ = cli("reward", "crawler", "taught.csv", "--rounds", 1, "--out", "out", *quick)
    assert found["reward"]["forward"] < 0
    episode, task = robotrl.play(found["run"]), experiment("crawler", {"task.duration_s": 2}).task
    assert episode.score == pytest.approx(
        task.features(episode.trace).sum(axis=0) @ list(found["reward"].values())
    )
