"""The batched step's speed, side by side with the first release and with Gymnasium's Ant. Run it on an idle machine.

The release is unpacked from this repository's history, and each measurement is a process of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

RELEASE = "6f06adc3ef4b62432cca6cf84928876be4de9f9f"
ROOT = Path(__file__).parents[1]
SEEDS = range(1, 4)


def searched(config, engine, seed, trials, overrides):
    """Scored control steps for each CPU second of `train`'s search, journal and trajectories included."""
    import robotrl

    class Stopwatch(robotrl.Progress):
        def begin(self, phase, trials):
            self.began_s, self.steps, self.stepping_s = time.process_time(), 0, 0.0

        def trial(self, result):
            self.steps += round(result.seconds * hertz)
            self.left -= 1
            if not self.left:
                self.cpu_s = time.process_time() - self.began_s
                raise KeyboardInterrupt

    watch, hertz = Stopwatch(), robotrl.check(config)["config"]["robot"]["control_hz"]
    watch.left, watch.stepping_s = trials, 0.0
    if engine == "mujoco":
        from mujoco import _batch

        rollout = _batch.Batch.rollout

        def timed(*given):
            began_s = time.process_time()
            result = rollout(*given)
            watch.stepping_s += time.process_time() - began_s
            return result

        _batch.Batch.rollout = timed
    with tempfile.TemporaryDirectory() as folder:
        try:
            options = {"engine": engine, "seed": seed, "trials": trials, "overrides": overrides}
            robotrl.train(config, f"{folder}/run", progress=watch, **options)
        except KeyboardInterrupt:
            return watch.steps / watch.cpu_s, 100 * watch.stepping_s / watch.cpu_s


def cycle_us(seed):
    """CPU time for a control period of a twelve-servo trial, behind SafeRobot, on a backend that costs nothing."""
    import robotrl
    from helpers import FakeBackend, experiment
    from robotrl.safety.robot import SafeRobot

    try:
        from robotrl.rollout.loop import RobotRollout
    except ImportError:
        from robotrl.runs.rollout import Rig as RobotRollout

    made = experiment("quadruped-gait", {"task.duration_s": 30, "task.name": "walk"})
    backend = FakeBackend(made.spec)
    rollout = RobotRollout(SafeRobot(backend, made.limits), made.task, made.policy)
    began_s = time.process_time()
    rollout.run(robotrl.Proposal(made.policy.parameters.start), np.random.default_rng(seed))
    return 1e6 * (time.process_time() - began_s) / len(backend.commands)


def vector_rate(name, seed, size, steps=300):
    """Steps for each CPU second of 64 robots under random actions, their resets included."""
    import gymnasium

    import robotrl.gym  # noqa: F401

    envs = gymnasium.make_vec(name, num_envs=64)
    actions = (
        np.random.default_rng(seed).uniform(-size, size, (steps, *envs.action_space.shape)).astype(np.float32)
    )
    envs.reset(seed=seed)
    began_s = time.process_time()
    for action in actions:
        envs.step(action)
    return 64 * steps / (time.process_time() - began_s)


def step_ms(seed):
    """One environment's step at the start of an episode, and after two minutes."""
    import gymnasium

    import robotrl.gym  # noqa: F401

    long = {"task.duration_s": 130, "limits.max_trial_s": 130}
    with gymnasium.make("robotrl/crawler-v0", overrides=long) as env:
        env.reset(seed=seed)
        marks = []
        for _ in range(6200):
            marks.append(time.process_time())
            env.step(np.zeros(2))
    return [1000 * (marks[start + 199] - marks[start]) / 199 for start in (0, 6000)]


def measured(tree, *call):
    path = os.pathsep.join(str(Path(tree) / part) for part in ("", "sim", "drivers", "tests"))
    environment = os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output([sys.executable, __file__, json.dumps(call)], env=environment))


def rows(old):
    from common import each

    def search(tree, config, engine, seed, trials, **settings):
        return measured(tree, "searched", config, engine, seed, trials, settings)

    cma = {"search.method": "cma-es", "simulation.randomise": True}
    found = [
        (
            search(old, "quadruped-gait", "mujoco", seed, 22, **cma)[0],
            *search(ROOT, "quadruped-gait", "mujoco", seed, 256, **cma, **{"search.population": 64}),
            *search(ROOT, "quadruped-gait", "mujoco", seed, 132, **cma),
        )
        for seed in SEEDS
    ]
    released, wide, wide_share, usual, usual_share = np.array(found).T
    yield "MuJoCo, the release: scored steps for each CPU second", each(released, 0)
    for size, rate, share in ((64, wide, wide_share), (11, usual, usual_share)):
        yield f"A population of {size}, over the release", each(rate / released, 1)
        yield "MuJoCo's own stepping in that, % of CPU", each(share, 0)
    for config, trials, settings in (("quadruped-gait", 12, {}), ("crawler", 12, {}), ("crawler-q", 5, {})):
        ratios = [
            search(ROOT, config, "pybullet", seed, trials, **settings)[0]
            / search(old, config, "pybullet", seed, trials, **settings)[0]
            for seed in SEEDS
        ]
        yield f"PyBullet, `{config}` as shipped, over the release", each(ratios, 2)
    now, then = np.array([[measured(tree, "cycle_us", seed) for tree in (ROOT, old)] for seed in SEEDS]).T
    yield "A real robot's cycle without its driver, µs", each(now, 0)
    yield "The same for the release", each(then, 0)
    for size in (1.0, 0.1):
        names = "robotrl/quadruped-gait-v0", "Ant-v5"
        ours, ants = np.array(
            [[measured(ROOT, "vector_rate", name, s, size) for name in names] for s in SEEDS]
        ).T
        yield (
            f"`make_vec` of 64 quadrupeds, actions within ±{size:g}: steps for each CPU second",
            each(ours, 0),
        )
        yield "Over Gymnasium's vectorised Ant-v5", each(ours / ants, 1)
    early, late = np.array([measured(ROOT, "step_ms", seed) for seed in SEEDS]).T
    yield "A Gymnasium step after two minutes, over one at the start", each(late / early, 2)


if __name__ == "__main__" and sys.argv[1:]:
    name, *arguments = json.loads(sys.argv[1])
    print(json.dumps(globals()[name](*arguments)))
elif __name__ == "__main__":
    from common import table

    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        table(("Result", "Value"), rows(folder))
