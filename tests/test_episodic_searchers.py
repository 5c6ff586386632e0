"""PoWER, PI² and the policy gradients against their update rules and the Riccati equation."""

from pathlib import Path

import numpy as np
import pytest

import robotrl
from helpers import experiment
from linear_quadratic import cost_ratios
from robotrl import Ending, Episode, Proposal
from robotrl.policies.exploration import smoothed, whitened


def told(method, scores, **options):
    made = experiment("crawler", {"search.method": method} | {f"search.{k}": v for k, v in options.items()})
    searcher, points = made.searcher(), np.random.default_rng(0).random((len(scores), 6))
    searcher.tell(
        [Episode(p, Ending.FINISHED, s) for p, s in zip(searcher.propose(points), scores, strict=True)]
    )
    return searcher.centre, points


def test_power_moves_to_the_return_weighted_mean_of_the_best_recent_episodes():
    centre, points = told("power", [9.0, 0.1, 3.0, -0.2, 1.0], best=2, recent=4)
    assert centre == pytest.approx((3 * points[2] + points[4]) / 4)


def test_pi2_weighs_episodes_by_a_softmax_of_their_cost():
    centre, points = told("pi2", [-1.0, -2.0, -11.0])
    weights = np.exp([0, -1, -10])
    assert centre == pytest.approx(weights @ points / weights.sum())


def test_power_refuses_a_task_with_negative_rewards_before_motion():
    Path("costly.py").write_text(
        "import robotrl\nclass Costly(robotrl.Task):\n    worst = -5.0\n    def rewards(self, trace): ...\n"
    )
    with pytest.raises(robotrl.InputError, match="can be negative"):
        robotrl.train(
            "crawler", "run", searcher="power", overrides={"imports": ".", "task.name": "costly:Costly"}
        )
    assert not Path("run").exists()


def test_command_noise_is_smooth_and_as_large_as_asked():
    white = np.random.default_rng(0).standard_normal((20_000, 1))
    noise = smoothed(white, 0.08, 0.02)
    assert noise.std() == pytest.approx(1, rel=0.05)
    assert np.diff(noise, axis=0).std() < np.diff(white, axis=0).std() / 5
    assert whitened(noise, 0.08, 0.02) == pytest.approx(white)


def test_the_score_function_is_the_gradient_of_the_noises_log_density():
    made = experiment(
        "crawler", {"search.method": "reinforce", "task.duration_s": 2, "policy.start.period_s": 1.1}
    )
    searcher, rollout = made.searcher(), made.rollout()
    with rollout:
        episodes = [
            rollout.run(Proposal(searcher.recommend(), 0.05, 0.08), np.random.default_rng(n)) for n in (0, 1)
        ]
    mixing = smoothed(0.05 * np.eye(100), 0.08, 0.02)

    def log_density(point):
        act = made.policy.controller(searcher.parameters.from_cube(point)).act
        noise = episodes[0].trace.requested - [act(0.02 * step, None) for step in range(100)]
        return -np.sum(noise * np.linalg.solve(mixing @ mixing.T, noise)) / 2

    slopes = [
        (log_density(searcher.centre + h) - log_density(searcher.centre - h)) / 2e-6 for h in 1e-6 * np.eye(6)
    ]
    assert searcher.critique(episodes)[0][:100].sum(axis=0) == pytest.approx(slopes, rel=0.02, abs=0.1)


@pytest.mark.parametrize("method", ["reinforce", "natural-actor-critic"])
def test_policy_gradients_approach_the_riccati_cost(method):
    ratios = cost_ratios(method, 0, 600)
    assert ratios[0] > 5
    assert 0.999 < ratios[-1] < 1.1
