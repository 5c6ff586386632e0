"""What online learners step: copies of an environment, and simulated robots under a corrected gait."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest

from helpers import experiment
from robotrl import Proposal
from robotrl.robot.state import States

QUICK = {"task.duration_s": 3, "simulation.engine": "mujoco"}


def test_a_stream_gives_gymnasiums_own_steps_and_tells_a_cap_from_an_end():
    stream = experiment("cartpole-dqn", {"task.steps": 12}).stream(2)
    seen, own = stream.reset(np.random.default_rng(0)), gymnasium.make("CartPole-v1").unwrapped
    own.reset()
    own.state, ends = seen[0].astype(float), []
    for step in range(12):
        stepped = stream.step(np.array([1, step % 2]))
        if not ends:
            np.testing.assert_allclose(stepped.reached[0], own.step(1)[0], atol=1e-4)
        ends += [(row, stepped.terminal[row]) for row in np.flatnonzero(stepped.ended)]
    assert ends == [(0, True), (1, False)] and stream.scores[1] == 12 and stream.steps == 24
    assert abs(stepped.observations[1]).max() <= 0.05 < abs(stepped.reached[1]).max()


@pytest.mark.parametrize(("config", "pixels"), [("minatar-dqn", 400), ("atari-dqn", 84 * 84 * 4)])
def test_a_games_images_stay_bytes(config, pixels):
    made = experiment(config, {"task.steps": 5})
    seen = made.stream(1).reset(np.random.default_rng(0))
    assert seen.nbytes == pixels and 0.3 < seen.max() * made.policy.network.pixel_scale <= 1
    with made.rollout() as rollout:
        trace = rollout.run(Proposal(made.policy.parameters.start), np.random.default_rng(0)).trace
    assert len(trace.rewards) == 5 and trace.observations.nbytes < 20_000


def test_a_robots_rewards_add_up_to_its_score_and_its_limits_hold():
    made = experiment(
        "crawler-dqn", {"search.method": "ppo", "policy.name": "network", "search.trials": None} | QUICK
    )
    with closing(made.stream(2)) as stream:
        stream.reset(np.random.default_rng(0))
        rewards, applied = [], []
        while not stream.scores:
            rewards.append(
                stream.step(np.array([[0.2, 0.0], [-9.0, 9.0]]) * (-1) ** (len(rewards) // 20)).rewards
            )
            applied.append(stream._trials.environment.robots.applied[1])
    assert np.sum(rewards, axis=0)[0] == pytest.approx(stream.scores[0])
    speeds = abs(np.diff(applied[:19], axis=0)).max(axis=0) / made.spec.period_s
    np.testing.assert_allclose(speeds, made.limits.speed_rad_s)


@pytest.fixture(scope="module")
def corrected():
    return experiment("quadruped-ppo", QUICK)


def test_with_zero_weights_a_corrected_gait_is_the_gait(corrected):
    def applied(made, params):
        with made.rollout() as rollout:
            return rollout.run(Proposal(params), np.random.default_rng(0)).trace.applied

    plain, start = experiment("quadruped-drive", QUICK), corrected.policy.parameters.start
    np.testing.assert_allclose(
        applied(corrected, start), own := applied(plain, plain.policy.parameters.start)
    )
    moved = abs(applied(corrected, np.append(start[:-19], np.full(19, 0.3))) - own).max(axis=1)
    assert moved[:10].max() == 0 and moved.max() > 0.05  # told to stand, it is left alone


def test_a_row_that_restarts_is_a_new_gait_and_the_others_go_on(corrected):
    policy, rng = corrected.policy, np.random.default_rng(0)
    restarted, unbroken, new = (policy.batch_io(3) for _ in range(3))

    def step(*drivers):
        layout = policy.spec.layout
        states = States(np.zeros(3), rng.normal(0, 0.1, (3, layout.size)), layout)
        actions = rng.normal(size=(3, policy.network.outputs))
        return [driver.commands(states, actions) for driver in drivers]

    for _ in range(30):
        step(restarted, unbroken)
    restarted.restart([1])
    for _ in range(30):
        own, old, fresh = step(restarted, unbroken, new)
        np.testing.assert_allclose(own, [old[0], fresh[1], old[2]], atol=1e-12)
