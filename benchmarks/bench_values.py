"""The value learners, options, skills and learnt rewards. Name parts to run only those."""

import sys
import tempfile
from itertools import accumulate
from pathlib import Path

import numpy as np

import robotrl
from common import TEN_SEEDS, Quiet, each, spread, table, trained
from helpers import experiment
from known_problems import TERRAIN, optimal_run, true_return

GOALS = (([-0.8, 0.6], 180), ([1.2, -0.8], 0), ([0.0, 0.7], -90))
# As in the paper, only the goal is rewarded.
ONLY_THE_GOAL = {"task.cells": {"G": {"name": "goal", "reward": 1, "exit": True}}}
SHORT = {"search.verdict_trials": 2}


def crawl(seed):
    run = trained("crawler-q", None, seed, {"search.verdict_trials": 3})
    return run.verdict.recommended.mean, run.safety_stops


class Timer(Quiet):
    """Notes how long the virtual robot has had torque on, up to the end of the search."""

    def __init__(self, robot):
        self.robot = robot

    def trial(self, result):
        if result.phase == "search":
            self.powered_s = self.robot.powered_s


def crawl_over_serial(seed):
    with (
        tempfile.TemporaryDirectory() as folder,
        robotrl.emulate(
            "crawler-q", overrides={"search.seed": seed}, folder=folder, in_process=True
        ) as robot,
    ):
        options = {"overrides": SHORT, "progress": (timer := Timer(robot.robot)), "report": False}
        run = robotrl.train(robot.config, f"{folder}/run", port=robot.port, yes=True, **options)
    return run.verdict.recommended.mean, timer.powered_s


def game(name, seed):
    if name == "CliffWalking-v1":
        return [
            trained(
                "acrobot", "q-learning", seed, {"task.id": name, "policy.features": "table"} | SHORT
            ).verdict.recommended.mean
        ]
    return [fresh_mean(trained("acrobot", None, seed, {"task.id": name} | SHORT), name, seed)]


def fresh_mean(run, name, seed):
    rollout = experiment("acrobot", {"task.id": name}).rollout()
    return np.mean(
        [
            rollout.run(robotrl.Proposal(run.values), np.random.default_rng([7, n, seed])).score
            for n in range(100)
        ]
    )


def steps_to_learn(overrides, seed):
    """Until the recommended policy averages at most 40 steps in 10 fresh trials. The best one takes about 28."""
    made, rng, steps = (
        experiment("four-rooms", ONLY_THE_GOAL | overrides | {"search.trials": 400}),
        np.random.default_rng(seed),
        0,
    )
    searcher, rollout = made.searcher(), made.rollout()
    for _ in range(400):
        searcher.tell([episode := rollout.run(searcher.ask(rng)[0], rng)])
        steps += len(episode.trace.applied)
        tests = (
            rollout.run(robotrl.Proposal(searcher.recommend()), np.random.default_rng([7, n, seed]))
            for n in range(10)
        )
        if all(total <= 400 for total in accumulate(len(test.trace.applied) for test in tests)):
            return steps
    return np.inf


def four_rooms(seed):
    with tempfile.TemporaryDirectory() as folder:
        # The earlier run has no goal, and only wanders.
        wander = {
            "task.cells": {"G": {"name": "goal"}},
            "policy.subgoals": 0,
            "search.bonus": 1,
        } | SHORT
        robotrl.train("four-rooms", f"{folder}/run", seed=seed, overrides=wander, report=False)
        arms = (
            {"policy.subgoals": 0},
            {},
            {"policy.explored_in": f"{folder}/run"},
            {"policy.subgoals": 0, "search.bonus": 1},
        )
        return [steps_to_learn(arm, seed) for arm in arms]


def navigate(seed):
    run = trained("quadruped-navigate", None, seed, {"search.verdict_trials": 2})
    rigs = (
        experiment("quadruped-navigate", {"task.goal_m": at, "task.goal_heading_deg": facing}).rollout()
        for at, facing in GOALS
    )
    reached = sum(
        rollout.run(robotrl.Proposal(run.values), np.random.default_rng([7, seed])).success
        for rollout in rigs
    )
    return 2 * run.verdict.recommended.success_rate, reached, run.safety_stops


def reward(seed):
    with tempfile.TemporaryDirectory() as folder:
        shown = optimal_run(Path(folder) / "shown", seed)
        # The learner is told the map and its kinds of cell, and no reward.
        blind = {f"task.cells.{mark}.reward": 0 for mark in TERRAIN["task.cells"]}
        found = robotrl.learn_reward(
            "gridworld",
            [shown.folder],
            f"{folder}/out",
            overrides=TERRAIN | blind | {"search.seed": seed},
            progress=Quiet(),
        )
        return [100 * true_return(robotrl.open_run(found["run"]).values) / true_return(shown.values)]


PARTS = {
    "crawl": (crawl, (), {"`crawler-q` in simulation, m/s": 3, "its safety stops": 0}),
    "serial": (
        crawl_over_serial,
        (),
        {"`crawler-q` on the virtual robot over serial, m/s": 3, "its time with torque on, s": 0},
    ),
    "acrobot": (game, ("Acrobot-v1",), {"`sarsa` on Acrobot-v1, mean of 100 fresh episodes": 0}),
    "car": (game, ("MountainCar-v0",), {"`sarsa` on MountainCar-v0, mean of 100 fresh episodes": 0}),
    "cliff": (game, ("CliffWalking-v1",), {"`q-learning` on CliffWalking-v1": 0}),
    "rooms": (
        four_rooms,
        (),
        {
            "Steps to learn four rooms, no options": 0,
            "with options from the map": 0,
            "with options from 8,000 earlier steps of wandering": 0,
            "no options, but a count bonus": 0,
        },
    ),
    "navigate": (
        navigate,
        (),
        {
            "`quadruped-navigate`, arrivals in 2 trials": 0,
            "arrivals at 3 new goals": 0,
            "its safety stops": 0,
        },
    ),
    "reward": (reward, (), {"True return on a learnt reward, % of the demonstrator's": 0}),
}


def rows(parts):
    for work, first, figures in map(PARTS.get, parts):
        results = zip(*spread(work, [(*first, seed) for seed in TEN_SEEDS]), strict=True)
        yield from (
            (name, each(values, digits))
            for (name, digits), values in zip(figures.items(), results, strict=True)
        )


if __name__ == "__main__":
    table(("Result", "Value"), rows(sys.argv[1:] or PARTS))
