"""A map on which the shortest way is not the best, for learning a reward from demonstrations."""

import numpy as np

import robotrl
from helpers import experiment

TERRAIN = {
    "task.map": ["S.~~~..G", "S.~~~...", "S.~~~.,,", "S.,,,.,,", "S......X"],
    "task.cells": {
        "G": {"name": "goal", "reward": 1, "exit": True},
        "X": {"name": "decoy", "reward": 0.1, "exit": True},
        "~": {"name": "water", "reward": -0.2},
        ",": {"name": "grass", "reward": -0.03},
    },
    "task.slip": 0.1,
    "task.steps": 40,
    "search.discount": 0.97,
    "search.trials": 200,
}


def optimal_run(folder, seed):
    return robotrl.train("gridworld", folder, seed=seed, overrides=TERRAIN, report=False)


def true_return(params):
    rollout = experiment("gridworld", TERRAIN).rollout()
    return np.mean(
        [rollout.run(robotrl.Proposal(params), np.random.default_rng([7, n])).score for n in range(200)]
    )
