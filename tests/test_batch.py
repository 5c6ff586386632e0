"""The batched step: what a trial may not depend on, and what the batch shares with a robot behind SafeRobot."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import robotrl
from helpers import QUICK, behind_saferobot, experiment, results, trial
from robotrl import Controller, Ending, Proposal
from robotrl.policies.base import Controllers
from robotrl_sim.engines import mujoco, rotors
from stands import ENGINES

RICH = {
    "motor_friction": 0.1,
    "load_friction": 0.1,
    "stiction_nm": 0.02,
    "droop": 0.1,
    "acceleration_rad_s2": 90,
}


def rngs(*seeds):
    return [np.random.default_rng(seed) for seed in seeds]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("config", ["quadruped-gait", "crawler", "ball-in-cup", "pendulum", "cart-pole"])
def test_a_trial_depends_on_its_seed_and_not_on_its_batch_or_the_trials_before(config, engine):
    settings = {"simulation.engine": engine, "simulation.randomise": True}
    settings |= {"task.duration_s": 2 + (config == "ball-in-cup"), "limits.max_load": 0.5}
    made = experiment(
        config, settings | {"simulation.servo": RICH} if config == "quadruped-gait" else settings
    )
    parameters, rng = made.policy.parameters, np.random.default_rng(0)
    others = [Proposal(parameters.from_cube(rng.random(len(parameters))), noise_std=3.0) for _ in range(3)]
    start = Proposal(parameters.start)
    with made.rollout() as rollout:
        alone = rollout.run(start, *rngs(1))
        among = rollout.batch([*others[:2], start, others[2]], rngs(5, 6, 1, 7))
        again, other = rollout.batch([start, start], rngs(1, 2))
    for episode in (among[2], again):
        assert np.array_equal(episode.trace.observations, alone.trace.observations)
        assert (episode.score, episode.measures) == (alone.score, alone.measures)
    assert not np.array_equal(other.trace.observations[:5], alone.trace.observations[:5])


def test_a_population_runs_as_one_batch_with_the_same_scores_on_any_workers(monkeypatch):
    sizes, advance = [], mujoco.MujocoEngine.advance
    monkeypatch.setattr(
        mujoco.MujocoEngine, "advance", lambda *a: sizes.append(len(a[0].angles)) or advance(*a)
    )
    settings = QUICK | {"search.population": 10, "simulation.randomise": True}
    for workers in (1, 3):
        robotrl.train(
            "crawler", str(workers), trials=20, engine="mujoco", workers=workers, overrides=settings
        )
    assert max(sizes) == 10 and sizes.count(10) >= 2 * 100
    assert results("1") == results("3") and len({each["rms_current_a"] for each in results("1")}) == 20


def test_each_robot_of_a_batch_meets_the_limits_that_it_would_behind_saferobot():
    made = experiment("quadruped-gait", {"simulation.engine": "mujoco", "limits.max_tilt_deg": 20})
    home, knees = made.model.home, np.tile([0, 0, 1.0], 4)
    motions = {
        "tilt": lambda t: home + np.r_[np.tile([0, 0.8, -1.6], 2), np.tile([0, -0.5, 0.9], 2)] * min(t, 1),
        "command": lambda t: home + (np.nan if t > 0.5 else 0),
        None: lambda t: home + 0.1 * knees * np.sin(3 * t),
    }
    made.policy.controllers = lambda proposals, _: Controllers.of(
        [Controller(home, lambda t, _, n=int(p.params[0]): [*motions.values()][n](t)) for p in proposals],
        0.02,
    )
    proposals = [Proposal(np.array([n])) for n in range(3)]
    with made.rollout() as rollout:
        batch = rollout.batch(proposals, rngs(0, 1, 2))
    with behind_saferobot(made) as rollout:
        alone = [rollout.run(proposal, *rngs(0)) for proposal in proposals]
    assert [e.limit for e in batch] == [e.limit for e in alone] == list(motions)
    for one, other in zip(batch, alone, strict=True):
        steps = min(len(one.trace.applied), len(other.trace.applied))
        assert len(one.trace.applied) == pytest.approx(len(other.trace.applied), abs=2)
        assert one.trace.applied[:steps] == pytest.approx(other.trace.applied[:steps])
    assert len(batch[1].trace.applied) == 26 and np.isfinite(batch[1].trace.applied).all()


def test_a_users_policy_that_keeps_its_state_on_itself_is_not_run_side_by_side():
    Path("counting.py").write_text(
        "import robotrl\n"
        "class Counting(robotrl.Policy):\n"
        "    def declare(self):\n"
        "        yield robotrl.Parameter('rate', '', 0.002, 0.001, 0.003)\n"
        "    def controller(self, params):\n"
        "        self.steps, self.rate = 0, params[0]\n"
        "        return robotrl.Controller(self.spec.model.home, self.act)\n"
        "    def act(self, time_s, state):\n"
        "        self.steps += 1\n"
        "        return self.spec.model.home + self.rate * self.steps\n"
    )
    own = {"imports": ".", "policy.name": "counting:Counting", "search.method": "random"}
    robotrl.train("crawler", "run", trials=4, engine="mujoco", overrides=QUICK | own)
    for path in Path("run/trajectories").iterdir():
        moved = np.diff(np.load(path)["requested"][:, 0])
        assert 0.001 - 1e-9 <= moved.min() <= moved.max() <= 0.003 + 1e-9 and np.ptp(moved) < 1e-9


def test_a_steered_task_shows_its_command_to_the_policy_and_keeps_it_in_the_trace():
    Path("steered.py").write_text(
        "import numpy as np, robotrl\n"
        "class Follow(robotrl.Task):\n"
        "    steered, worst = True, -9.0\n"
        "    def commands(self, rng):\n"
        "        return np.linspace(0, rng.uniform(0.1, 0.2, 3), self.steps + 1)\n"
        "    def rewards(self, trace):\n"
        "        return -abs(trace['gyro'][1:, 2] - trace['command'][:-1, 2]) / self.steps\n"
        "class Echo(robotrl.Policy):\n"
        "    needs, side_by_side = frozenset({'command'}), True\n"
        "    def declare(self):\n"
        "        yield robotrl.Parameter('gain', '', 1, 0, 2)\n"
        "    def controller(self, params):\n"
        "        home = self.spec.model.home\n"
        "        return robotrl.Controller(home, lambda _, state: home + state['command'][:2])\n"
    )
    own = {"imports": ".", "task.name": "steered:Follow", "policy.name": "steered:Echo", "task.duration_s": 1}
    made = experiment("crawler", own)
    one, other = made.rollout().batch([Proposal(np.ones(1))] * 2, rngs(0, 1))
    assert one.trace.requested - made.model.home == pytest.approx(one.trace["command"][:-1, :2])
    assert one.trace["command"][-1].min() > 0.1 and (one.trace["command"] != other.trace["command"])[-1].all()
    assert one.score == pytest.approx(-one.trace["command"][-1, 2] / 2, abs=0.02)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_gyro_and_gravity_agree_with_the_attitude(engine):
    quiet = {"simulation.engine": engine, "simulation.sensor_noise": 0, "robot.control_hz": 200}
    trace = trial(experiment("quadruped-gait", quiet | {"task.duration_s": 2})).trace
    turns = Rotation.from_euler("xyz", np.hstack([trace["tilt"], trace["heading"]]))
    assert trace["gravity"] == pytest.approx(turns.inv().apply([0, 0, -1]), abs=1e-5)
    spin = (turns[:-1].inv() * turns[1:]).as_rotvec() * 200
    assert np.sqrt(np.mean((spin - trace["gyro"][1:]) ** 2)) < 0.25 * spin.std()


def test_a_blow_up_is_a_fault_with_no_score(monkeypatch):
    monkeypatch.setattr(rotors, "_LINK_SHARE", 0.01)
    monkeypatch.setattr(rotors, "_MOST_RATE", 1e9)
    episode = trial(experiment("quadruped-gait"))
    assert (episode.ending, episode.score) == (Ending.FAULT, None)
    assert "blew up" in episode.detail


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("servo", "kg"), [("xm430", 0.1), ("xm430", 0.01), ("sts3215", 0.02), ("xl330", 0.005)]
)
def test_a_light_robot_with_strong_servos_gets_a_step_that_holds(servo, kg, engine):
    inertia = " ".join(f'i{axis * 2}="{3e-4 * kg}"' for axis in "xyz")
    parts = [
        f'<link name="l{n}"><inertial><mass value="{kg}"/><inertia {inertia}/></inertial>'
        '<collision><geometry><box size=".05 .03 .03"/></geometry></collision></link>'
        for n in range(5)
    ] + [
        f'<joint name="j{n}" type="revolute"><parent link="l{n}"/><child link="l{n + 1}"/><origin xyz=".06 0 0"/>'
        '<axis xyz="0 1 0"/><limit lower="-1" upper="1" effort="2" velocity="5"/></joint>'
        for n in range(4)
    ]
    Path("snake.urdf").write_text(f'<robot name="snake">{"".join(parts)}</robot>')
    own = {
        "robot.urdf": "snake.urdf",
        "robot.servo": servo,
        "simulation.engine": engine,
        "task.duration_s": 2,
    }
    episode = trial(experiment("crawler", own | {"limits.max_tilt_deg": 90}))
    assert episode.ending is Ending.FINISHED, episode.detail
    assert abs(episode.trace["position"][1:] - episode.trace.applied).max() < 0.2


def test_the_reference_quadruped_is_as_published_and_starts_with_a_fair_trot():
    made = experiment("quadruped-gait")
    assert made.model.body.mass_kg == pytest.approx(1.5)
    assert made.model.reach_m == pytest.approx(0.18)
    assert len(made.policy.parameters) == len(made.model.joints) == 12
    episode = trial(made)
    assert episode.score > 0.15
    front_left, front_right, _, rear_right = episode.trace["contact"][50:].T
    assert np.mean(front_left == rear_right) > 0.6 > np.mean(front_left == front_right)
