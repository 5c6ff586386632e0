import gc
import shutil
import signal
import time

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import robotrl
import robotrl.gym
from helpers import BUSES, ROOT, Script, experiment, virtual
from watched import watched

IDS = sorted(name for name in gymnasium.registry if name.startswith("robotrl/"))


def test_every_shipped_robot_is_registered():
    assert {f"robotrl/{name}-v0" for name in ("quadruped-gait", "quadruped-drive", "arm", "crawler")} <= set(
        IDS
    )
    assert not {"robotrl/acrobot-v0", "robotrl/crawler-dqn-v0"} & set(IDS)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", IDS)
def test_each_passes_gymnasiums_check(name):
    with gymnasium.make(name) as env:
        check_env(env.unwrapped)


def played(env, action):
    """Each step's reward, and the last step's results."""
    env.reset(seed=0)
    rewards = []
    while True:
        observation, reward, terminated, truncated, info = env.step(action(env))
        rewards.append(reward)
        if terminated or truncated:
            return np.array(rewards), terminated, info, observation


def crawling(env):
    time_s = 0.02 * env.unwrapped._episodes.environment.recorder.steps(0)
    return np.array([-0.1, 0.1]) + 0.4 * min(time_s, 1) * np.sin(5.2 * time_s - np.array([0, np.pi / 2]))


def test_each_step_is_paid_its_own_stride_and_the_rewards_add_up_to_the_score():
    quiet = {"task.duration_s": 4, "simulation.sensor_noise": 0, "simulation.start_noise": 0}
    with gymnasium.make("robotrl/crawler-v0", overrides=quiet) as env:
        x, places = env.unwrapped.observation_names.index("location_0"), []
        rewards, terminated, info, observation = played(
            env, lambda env: places.append(env.unwrapped._episodes.observations()[0, x]) or crawling(env)
        )
        assert rewards[:-1] == pytest.approx(np.diff(places) / 3.5, abs=1e-6) and places[-1] > 0.05
        # The last step also settles the little by which the score differs from the ground covered.
        assert rewards.sum() == pytest.approx(info["score"]) and abs(rewards[-1]) < 0.3 * info["score"]
        assert (terminated, observation[-1]) == (False, pytest.approx(4))
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(np.zeros(2))


def test_a_task_that_rewards_whole_traces_is_paid_step_by_step_from_a_window(monkeypatch):
    shutil.copy(ROOT / "examples/own_parts.py", ".")
    own = {"imports": ".", "task.name": "own_parts:Bow", "task.duration_s": 9, "simulation.engine": "mujoco"}
    with gymnasium.make("robotrl/crawler-v0", overrides=own) as env:
        task, lengths, pitches = env.unwrapped._episodes._task, [], []
        rewarded, pitch = task.rewards, env.unwrapped.observation_names.index("tilt_1")
        monkeypatch.setattr(
            task, "rewards", lambda trace: lengths.append(len(trace.applied)) or rewarded(trace)
        )
        rewards, *_ = played(
            env, lambda e: pitches.append(e.unwrapped._episodes.observations()[0, pitch]) or crawling(e)
        )
    assert rewards[:-1] == pytest.approx(-np.array(pitches[1:]) / 450, abs=1e-8)
    assert sorted(lengths)[-2:] == [200, 450]  # the whole trace is scored once, at its end


@pytest.mark.parametrize(
    ("config", "bus"),
    [
        ("quadruped-gait", "feetech"),
        ("quadruped-drive", "feetech"),
        ("crawler", "bridge"),
        ("crawler", "dynamixel"),
        ("pendulum", "xl330"),
        ("ball-in-cup", "feetech"),
    ],
)
def test_the_observation_is_the_same_in_simulation_and_on_a_port(config, bus):
    with virtual(bus, config=config) as robot:
        envs = [
            robotrl.gym.RobotEnv(config, {"robot.servo": BUSES.get(bus, bus), "simulation.randomise": False}),
            robotrl.gym.RobotEnv(robot.config, {"simulation.randomise": False}),
            robotrl.gym.RobotEnv(robot.config, port=robot.port, yes=True, operator=Script()),
        ]
        (shipped, info), (simulated, _), (real, _) = (env.reset(seed=0) for env in envs)
        for env in envs:
            env.close()
    assert envs[0].observation_names == envs[1].observation_names == envs[2].observation_names
    steady = [not name.startswith(("velocity", "current")) for name in envs[0].observation_names]
    assert real[steady] == pytest.approx(simulated[steady], abs=0.6) and shipped.shape == real.shape
    assert "overlap" in info and not any(name.startswith(tuple(info)) for name in envs[0].observation_names)


@pytest.mark.parametrize("name", ["robotrl/crawler-v0", "robotrl/cart-pole-v0"])
def test_the_vector_environment_is_one_batch_and_equals_single_ones_through_their_resets(name):
    own = {"simulation.engine": "mujoco", "task.duration_s": 2}
    batch = gymnasium.make_vec(name, num_envs=3, overrides=own)
    singles = gymnasium.make_vec(name, num_envs=3, vectorization_mode="sync", overrides=own)
    assert isinstance(batch, robotrl.gym.RobotVectorEnv)
    assert np.array_equal(batch.reset(seed=4)[0], singles.reset(seed=4)[0])
    rng, ends = np.random.default_rng(0), np.zeros(3)
    for step in range(130):
        actions = 0.3 * rng.uniform(-1, 1, batch.action_space.shape)
        actions[1] = (
            np.nan if step == 7 else actions[1]
        )  # so that its episodes fall out of step with the others
        *ours, info = batch.step(actions)
        *theirs, other = singles.step(actions)
        assert all(np.array_equal(a, b) for a, b in zip(ours, theirs, strict=True))
        assert np.array_equal(info.get("score", 0), other.get("score", 0))
        ends += ours[2] | ours[3]
    assert ends.min() >= 1
    batch.close()
    singles.close()


def test_the_drive_environment_gives_commands_a_clock_and_its_last_action_and_pays_for_following():
    quiet = {
        "simulation.randomise": False,
        "simulation.sensor_noise": 0,
        "task.duration_s": 3,
        "task.clock_hz": 2,
    }
    batch = gymnasium.make_vec("robotrl/quadruped-drive-v0", 2, overrides=quiet)
    with gymnasium.make(
        "robotrl/quadruped-drive-v0", overrides=quiet | {"simulation.engine": "mujoco"}
    ) as env:
        names, seen, rewards = np.array(batch.observation_names), [batch.reset(seed=0)[0][1]], []
        assert np.array_equal(env.reset(seed=1)[0], seen[0])
        kinds = np.array([name.split("_")[0] for name in names])
        standing = seen[0][kinds == "action"]
        for _ in range(150):
            observation, reward, _, truncated, info = env.step(standing)
            ours, paid, *_ = batch.step(np.tile(standing, (2, 1)))
            assert np.array_equal(ours[1], observation) and paid[1] == reward
            seen.append(observation)
            rewards.append(reward)
    batch.close()
    seen = np.array(seen)
    assert list(dict.fromkeys(kinds)) == [
        "position",
        "velocity",
        "gyro",
        "gravity",
        "command",
        "action",
        "clock",
    ]
    assert seen[:, -2] == pytest.approx(np.sin(4 * np.pi * 0.02 * np.arange(151)), abs=1e-6)
    assert seen[-1, kinds == "position"] == pytest.approx(experiment("quadruped-drive").model.home, abs=0.08)
    assert not seen[0, kinds == "command"].any() and seen[-1, kinds == "command"].any()
    # Whatever it is told, a robot that stands earns nothing.
    assert truncated and sum(rewards) == pytest.approx(info["score"]) and np.abs(rewards).sum() < 0.005


def test_render_draws_the_robot_as_it_is_or_nothing():
    with gymnasium.make("robotrl/crawler-v0", render_mode=None) as env:
        env.reset()
        assert env.render() is None
    with gymnasium.make("robotrl/crawler-v0", render_mode="rgb_array") as env:
        env.reset(seed=0)
        before = env.render()
        for _ in range(20):
            env.step(np.array([-1.0, -1.0]))
        assert before.shape == (400, 640, 3) and before.dtype == np.uint8
        assert 0.003 < (before != env.render()).any(axis=2).mean() < 0.3
    envs = gymnasium.make_vec("robotrl/crawler-v0", num_envs=2, render_mode="rgb_array")
    envs.reset(seed=0)
    assert [picture.shape for picture in envs.render()] == [(400, 640, 3)] * 2


def test_a_learner_that_pauses_finds_its_robot_parked_and_carries_on():
    with watched("sts3215") as robot, robotrl.gym.RobotEnv(robot.config, port=robot.port, yes=True) as env:
        env.reset()
        assert robot.seconds_until_released() < 3
        assert robot.robot.sense()["position"] == pytest.approx([-0.35, 1.3], abs=0.1)
        time.sleep(0.7)  # longer than the guardian would wait
        *_, terminated, truncated, _ = env.step(np.array([-0.3, 0.0]))
        assert robot.robot.powered and not (terminated or truncated)
        # In mid-episode the robot cannot go on from where it was, so the episode is cut short.
        assert robot.seconds_until_released() < 3
        *_, terminated, truncated, info = env.step(np.zeros(2))
        assert (terminated, truncated, info["ending"]) == (False, True, "unmeasured")
        env.reset()


@pytest.mark.parametrize(("action", "limit"), [(np.nan, "command"), (50.0, "position")])
def test_a_wild_action_ends_in_a_safety_stop(action, limit):
    before = signal.getsignal(signal.SIGINT)
    with gymnasium.make("robotrl/cart-pole-v0") as env:
        rewards, terminated, info, _ = played(env.unwrapped, lambda _: np.array([action]))
        env.reset()
        assert signal.getsignal(signal.SIGINT) is before
    assert (terminated, info["limit"]) == (True, limit) and rewards.sum() < 0


@pytest.mark.parametrize("way_out", ["close", "drop"])
def test_on_a_port_it_asks_first_and_every_way_out_parks(way_out):
    with virtual() as robot:
        operator = Script("n", "y", "y")
        env = robotrl.gym.RobotEnv(robot.config, port=robot.port, operator=operator)
        with pytest.raises(robotrl.InputError, match="not confirmed"):
            env.reset()
        assert robot.robot.powered_s == 0
        env.reset()
        for _ in range(20):
            env.step(np.array([-0.3, -0.5]))
        assert robot.robot.powered and len(operator.asked) == 3
        if way_out == "close":
            env.close()
        del env
        gc.collect()
        assert not robot.robot.powered
        assert robot.robot.sense()["position"] == pytest.approx([-0.35, 1.3], abs=0.1)


@pytest.mark.parametrize(
    ("name", "searcher", "policy"),
    [
        ("CartPole-v1", "cma-es", "squashed-linear"),
        ("CartPole-v1", "reinforce", "squashed-linear"),
        ("FrozenLake-v1", "hill-climb", "squashed-linear"),
        ("FrozenLake-v1", "sarsa", "values"),
        ("Pendulum-v1", "fitted-q", "values"),
        ("Pendulum-v1", "pilco", "rbf"),
    ],
)
def test_an_environment_is_a_task_with_a_policy_to_suit_the_searcher(name, searcher, policy):
    with open("gym.yaml", "w") as file:  # noqa: PTH123
        print(f"task: {{name: gymnasium, id: {name}, steps: 15}}", file=file)
    effort = {"search.effort": 0.02} if searcher == "pilco" else {}
    run = robotrl.train(
        "gym.yaml",
        "run",
        searcher=searcher,
        trials=1 if effort else 12,
        overrides={"search.verdict_trials": 2} | effort,
    )
    assert (run.header.config["policy"]["name"], run.header.model.name) == (policy, name)
    assert robotrl.play("run", "play.gif").trace.times[-1] <= 15


def test_policy_search_balances_gymnasiums_cart_pole():
    overrides = {"task.id": "CartPole-v1", "task.steps": 150, "search.verdict_trials": 5}
    assert (
        robotrl.train(
            "acrobot", searcher="cma-es", trials=100, overrides=overrides, report=False
        ).verdict.result.mean
        > 120
    )


def test_arguments_reach_the_environment_typed():
    made = experiment("acrobot", {"task.id": "FrozenLake-v1", "task.arguments": {"is_slippery": "false"}})
    assert len(made.task._env.unwrapped.P[0][1]) == 1
