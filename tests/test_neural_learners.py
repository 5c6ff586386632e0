"""DQN and PPO against known answers, and their runs: resuming, size, and use without the neural library."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_discrete_are
from scipy.stats import entropy, norm

import robotrl
from helpers import journal, virtual
from robotrl.errors import InputError
from robotrl.learn.neural.actor_critic import Batch, Heads, advantages, clipped_loss, log_chances
from robotrl.learn.neural.double_q import q_loss
from robotrl.learn.neural.replay import Replay, Sample
from robotrl.robot.command import Command
from robotrl.robot.observation import Signal
from robotrl.tasks.external import ExternalEnv, Step

GRID = {
    "search.method": "dqn",
    "policy.name": "network",
    "policy.hidden": [32],
    "search.steps": 16_000,
    "search.envs": 16,
    "search.horizon": 8,
    "search.rounds": 4,
    "search.rate": 0.005,
    "search.discount": 0.9,
    "search.lookahead": 1,
    "search.huber": 10,
    "search.target_every": 32,
    "search.final_epsilon": 0.8,
    "search.check_trials": 0,
    "search.verdict_trials": 30,
}
# The 4×3 grid world's optimal values, by x and y.
VALUES = {(0, 2): 0.645, (1, 2): 0.744, (2, 2): 0.848, (3, 2): 1, (0, 1): 0.566, (2, 1): 0.572, (3, 1): -1}
VALUES |= {(0, 0): 0.491, (1, 0): 0.431, (2, 0): 0.476}


def grid(folder, **options):
    settings = {"search.trials": None} | GRID
    return robotrl.train("gridworld", folder, overrides=settings, report=False, **options)


class BreakAt(robotrl.Progress):
    def __init__(self, steps):
        self.steps = steps

    def stepped(self, steps, score):
        if steps >= self.steps:
            raise KeyboardInterrupt


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    return grid(tmp_path_factory.mktemp("dqn") / "run")


def exported(run, observations):
    (path,) = robotrl.export(run.folder)["onnx"]
    session = onnxruntime.InferenceSession(path)
    about = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    return session.run(None, {"observation": np.array(observations(about["inputs"]), np.float32)})[0]


def test_dqn_finds_the_grid_worlds_values_and_exports_them(solved):
    def cells(names):
        return [[name in (f"x_is_{x}", f"y_is_{y}") for name in names] for x, y in VALUES]

    np.testing.assert_allclose(exported(solved, cells).max(axis=1), list(VALUES.values()), atol=0.06)
    assert solved.verdict.outcome == "gain"
    assert f"{solved.steps:,} steps in" in robotrl.report(solved.folder).read_text()


def test_a_broken_run_resumes_from_its_checkpoint_to_the_same_weights(solved):
    with pytest.raises(KeyboardInterrupt):
        grid("run", progress=BreakAt(11_000))
    early, checkpoint = robotrl.open_run("run"), Path("run/checkpoint.npz")
    assert early.rounds == 2 and early.values.any() and not np.array_equal(early.values, solved.values)
    robotrl.evaluate("run", repeats=2)
    whole = checkpoint.read_bytes()
    checkpoint.write_bytes(whole[:-100])
    with pytest.raises(InputError, match=r"checkpoint\.npz is damaged"):
        robotrl.resume("run")
    checkpoint.write_bytes(whole)
    resumed = robotrl.resume("run")
    np.testing.assert_array_equal(resumed.values, solved.values)
    assert resumed.verdict == solved.verdict and resumed.trials == solved.trials
    assert len(resumed.outdated) == 1 and not checkpoint.exists()
    assert sum(record["type"] == "round" for record in journal("run")) == 4


def test_a_network_runs_without_the_library_and_training_names_the_extra(solved):
    program = f"""
import sys
sys.modules.update(jax=None, optax=None, equinox=None, onnx=None)
import robotrl
print(robotrl.evaluate({str(solved.folder)!r}, repeats=20).mean, robotrl.play({str(solved.folder)!r}).ending)
robotrl.train("cartpole-ppo", "new")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    mean, ending = done.stdout.split()
    assert float(mean) > 0.6 and ending == "finished"
    assert "`neural` extra" in done.stderr and not Path("new").exists()


@pytest.mark.parametrize("weights", [np.zeros(3, np.float32), np.array([None]), None])
def test_damaged_weights_are_named(solved, weights):
    Path("run").mkdir()
    Path("run/journal.jsonl").write_bytes((solved.folder / "journal.jsonl").read_bytes())
    if weights is not None:
        np.savez("run/weights.npz", format=1, weights=weights)
    with pytest.raises(InputError, match=r"weights\.npz"):
        robotrl.evaluate("run")


class Drift(ExternalEnv):
    """x′ = 1.1 x + u, at a cost of x² + 2 u²."""

    def __init__(self, options):
        super().__init__(options, "drift", [Signal("x")], Command.ACTION, {"u": (-3.0, 3.0)})

    def reset(self, rng):
        self.x = rng.uniform(-2, 2, 1)
        return self.x

    def step(self, command):
        cost, self.x = self.x**2 + 2 * command**2, np.clip(1.1 * self.x + command, -5, 5)
        return Step(self.x, -cost.item(), False)


def test_ppo_finds_the_riccati_gain_across_a_break():
    search = {"method": "ppo", "steps": 30_000, "rounds": 2, "discount": 0.9, "trace": 0.5, "noise": 0.1}
    task = {"name": f"{__name__}:Drift", "steps": 4}  # so short that it must bootstrap through the cap
    config = {
        "task": task,
        "policy": {"hidden": []},
        "search": search | {"rate": 0.005, "verdict_trials": 10},
    }
    Path("drift.yaml").write_text(json.dumps(config))
    with pytest.raises(KeyboardInterrupt):
        robotrl.train("drift.yaml", "run", progress=BreakAt(30_000))
    (zero,), (one,) = 3 * exported(robotrl.resume("run"), lambda _: [[0], [1]])
    cost = solve_discrete_are([[1.1 * 0.9**0.5]], [[0.9**0.5]], [[1]], [[2]]).item()
    assert zero - one == pytest.approx(0.9 * cost * 1.1 / (2 + 0.9 * cost), rel=0.08)


def test_advantages_are_the_discounted_sums_of_errors_within_a_trial():
    rng = np.random.default_rng(0)
    (rewards, values, following), ended = rng.normal(size=(3, 9, 4)), rng.random((9, 4)) < 0.3
    errors = rewards + 0.9 * following - values
    for (step, env), found in np.ndenumerate(advantages(rewards, values, following, ended, 0.9, 0.7)):
        last = next((n for n in range(step, 9) if ended[n, env]), 8)
        assert found == pytest.approx(sum(0.63 ** (n - step) * errors[n, env] for n in range(step, last + 1)))


def test_chances_and_entropies_are_scipys():
    means, log_std, actions = np.array([[0.3, -1.0]]), np.log([0.5, 2.0]), np.array([[1.0, 1.0]])
    logs, spread = log_chances(means, log_std, actions)
    assert logs.item() == pytest.approx(norm(means, (0.5, 2)).logpdf(actions).sum())
    assert spread == pytest.approx(norm(0, (0.5, 2)).entropy().sum())
    logs, spread = log_chances(np.log([[2.0, 6.0]]), None, np.array([1]))
    assert (logs.item(), spread.item()) == pytest.approx((np.log(0.75), entropy([0.25, 0.75])))


def test_the_clip_takes_away_a_gain_and_never_a_loss():
    options = SimpleNamespace(clip=0.2, value_weight=0.5, entropy=0.0)
    # Both actions have become twice as likely. The first was good, and the second bad.
    batch = Batch(None, np.array([0, 1]), np.log([0.25, 0.25]), np.array([1.0, -1.0]), np.array([2.0, 0.0]))
    loss, _ = clipped_loss(Heads(np.zeros((2, 2)), np.zeros(2)), batch, options)
    assert loss == pytest.approx(-(1.2 - 2) / 2 + 0.5 * 2)


@pytest.mark.parametrize(("double", "wanted"), [(True, 1 + 0.5 * 3), (False, 1 + 0.5 * 7)])
def test_double_q_chooses_by_one_network_and_values_by_the_other(double, wanted):
    online, target = np.array([[0.0, 2, 1, 9]]), np.array([[5.0, 3, 7, 9]])
    sample = Sample(None, np.array([0]), 1.0, 0.5, None, np.array([[True, True, True, False]]), 1.0)
    assert q_loss(lambda _: online, lambda _: target, sample, double, 1.0) == pytest.approx(wanted - 0.5)


@given(st.lists(st.sampled_from("..TC"), min_size=2, max_size=30), st.integers(2, 12), st.integers(1, 5))
def test_a_sample_stays_within_its_trial_and_the_ring(marks, capacity, steps):
    """T is a terminal step, and C a trial's last state where it was cut."""
    replay = Replay(capacity, 1)
    for n, mark in enumerate(marks):
        replay.add(np.array([[n]]), np.ones((1, 1), bool), n, n + 1, 0.5 * (mark != "T"), mark != "C")
    sample = replay.sample((20,), steps, np.random.default_rng(0))
    for first, reward, discount, (after,), counts in zip(*sample[1:5], sample.counts, strict=True):
        at, total, weight = first, 0.0, 1.0
        while at < min(first + steps, len(marks) - 1) and marks[at] != "C" and weight:
            at, total, weight = at + 1, total + weight * (at + 1), 0.5 * weight * (marks[at] != "T")
        assert first >= len(marks) - capacity and counts == (marks[first] != "C")
        assert (reward, discount, after) == (total, weight, at)


def test_dqn_learns_between_trials_on_a_port():
    settings = {"search.method": "dqn", "search.blocks": 2, "robot.control_hz": 20}
    with virtual("feetech", config="crawler-dqn", **settings) as robot:
        run = robotrl.train(robot.config, "run", trials=2, port=robot.port, yes=True)
        with pytest.raises(InputError, match="without --port"):
            online = {"search.method": "ppo", "policy.name": "network", "search.trials": None}
            robotrl.train(robot.config, "other", overrides=online, port=robot.port, yes=True)
    learnt = np.load("run/rejected.npz" if run.verdict.rejected else "run/weights.npz")["weights"]
    assert run.trials == 2 and learnt.std() > 0.01
    assert Path("run/journal.jsonl").stat().st_size < 30_000


@pytest.mark.parametrize(
    ("config", "changes", "said"),
    [
        ("cartpole-dqn", {"search.trials": 5}, "counts steps"),
        ("cartpole-dqn", {"search.method": "cma-es"}, "cannot train a network"),
        ("cartpole-dqn", {"task.id": "Pendulum-v1"}, "q-network"),
        ("cartpole-dqn", {"search.steps": 10**10, "search.buffer": 10**9}, "GB of memory"),
        ("cartpole-ppo", {"search.envs": 4096, "search.horizon": 10**6}, "fill the memory"),
        ("cartpole-ppo", {"policy.convolutions": [{"filters": 4}]}, "an image"),
        ("crawler-dqn", {"policy.ranges": {"elbow": [-9, 9]}}, "within the limits"),
        ("quadruped-ppo", {"policy.gait": "missing"}, "policy.gait"),
    ],
)
def test_what_cannot_work_is_refused(config, changes, said):
    with pytest.raises(InputError, match=said):
        robotrl.check(config, overrides=changes)
