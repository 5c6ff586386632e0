"""The speed of rollouts and of the program. Run it on an idle machine."""

import importlib
import importlib.util
import subprocess
import sys
import time
import types
from contextlib import closing

import gymnasium
import numpy as np
import pybullet
from packaging.version import Version

import robotrl
from common import FIVE_SEEDS, each, table
from helpers import experiment

ROLLOUTS = 10


def share(seed):
    """The timer's own cost counts against the physics. Both are on one clock, so other processes slow both alike."""
    step, clock, inside = pybullet.stepSimulation, time.perf_counter, 0.0

    def timed(*args):
        nonlocal inside
        began = clock()
        step(*args)
        inside += clock() - began

    pybullet.stepSimulation = timed
    total, _ = rollouts(seed, clock)
    pybullet.stepSimulation = step
    return 100 * inside / total


def rollouts(seed, clock):
    made, rng = experiment("quadruped-gait"), np.random.default_rng(seed)
    with closing(made.rollout()) as rollout:
        began, start = clock(), robotrl.Proposal(made.policy.parameters.start)
        scored_s = sum(rollout.run(start, rng).trace.times[-1] for _ in range(ROLLOUTS))
        return clock() - began, scored_s


def minitaur():
    """PyBullet's own environment, unchanged. It was written for gym, whose place Gymnasium takes."""
    sys.modules |= {
        "gym": gymnasium,
        "gym.utils": gymnasium.utils,
        "pkg_resources": types.SimpleNamespace(parse_version=Version),
    }
    # The packages' own __init__ would register and import every other environment.
    (folder,) = importlib.util.find_spec("pybullet_envs").submodule_search_locations
    for name, path in (("pybullet_envs", folder), ("pybullet_envs.bullet", f"{folder}/bullet")):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [path]
    return importlib.import_module("pybullet_envs.bullet.minitaur_gym_env").MinitaurBulletEnv()


def against_minitaur(env, seed):
    """Minitaur's reset is not counted at all."""
    env.reset()
    rng, began = np.random.default_rng(seed), time.process_time()
    for _ in range(400):
        env.step(rng.uniform(-0.1, 0.1, 8))
    theirs = 400 * env._time_step * env._action_repeat / (time.process_time() - began)
    cpu_s, simulated_s = rollouts(seed, time.process_time)
    return simulated_s / cpu_s, theirs, simulated_s / cpu_s / theirs


def help_s(_):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "robotrl", "--help"], capture_output=True, check=True)
    return time.perf_counter() - began


def rows():
    yield "`stepSimulation`'s share of a quadruped rollout, %", each(map(share, FIVE_SEEDS), 1)
    env = minitaur()
    names = ("Scored seconds for each CPU second", "The same for PyBullet's Minitaur", "Ratio")
    yield from zip(
        names,
        (each(v, 1) for v in zip(*(against_minitaur(env, s) for s in FIVE_SEEDS), strict=True)),
        strict=True,
    )
    yield "`robotrl --help`, s", each(map(help_s, FIVE_SEEDS), 2)


if __name__ == "__main__":
    table(("Result", "Value"), list(rows()))
