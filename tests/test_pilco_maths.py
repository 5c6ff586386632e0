"""Predicted moments against Monte Carlo, and every gradient against finite differences."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from helpers import experiment
from robotrl.learn import gaussian_process
from robotrl.learn.pilco import dynamics as fitting
from robotrl.learn.pilco import particles
from robotrl.learn.pilco.dynamics import Dynamics, Steps
from robotrl.learn.pilco.gaussians import Chain, KernelSums, sines
from robotrl.learn.pilco.moments import MomentMatching
from robotrl.learn.pilco.objectives import familiar_costs, goal_bump, limit_costs
from robotrl.learn.pilco.sparse import informative
from robotrl.policies.feedback import squash

SAMPLES = 200_000
SET_UPS = {
    "rbf": ("cart-pole", {"policy.bases": 4, "limits.position_rad": {"cart": [-1, 1]}}),
    "linear": ("pendulum", {"policy.name": "squashed-linear"}),
    "two commands, learnt reward": (
        "crawler",
        {"policy.name": "rbf", "policy.bases": 3, "policy.inputs": ["position"]},
    ),
    "a gait, with its currents": (
        "crawler",
        {
            "policy.name": "rbf",
            "policy.bases": 2,
            "policy.inputs": ["position", "phase"],
            "policy.hold_s": 0.4,
        },
    ),
}


built = cache(lambda name: experiment(*SET_UPS[name]))


def made_up(name, kind=MomentMatching, horizon=4):
    """A model of smooth random dynamics, with a random controller and every kind of cost."""
    made, rng = built(name), np.random.default_rng(1)
    policy, features, commands = made.policy, made.policy.features, len(made.policy.half)
    before, command = rng.normal(size=(30, len(features.signals))), rng.uniform(-1, 1, (30, commands))
    mixed = np.sin(
        np.hstack([before, command]) @ rng.normal(0, 0.4, (before.shape[1] + commands, before.shape[1]))
    )
    after = np.hstack([(before + 0.3 * mixed)[:, :-commands], command])
    # The currents are above their aim.
    rewards = mixed[:, :3] + [0, 1, 1.5] if policy.timed else mixed[:, 0]
    steps = Steps(before, after, None if made.task.goal else rewards)
    dynamics = Dynamics(features, commands, 0.1, steps, 200, goals=policy.timed)
    dynamics.targets = dynamics._targets(0.1, steps)(steps)
    size, stride = before.shape[1], np.full(commands, 0.4 if kind is particles.Particles else np.inf)
    inference = kind(
        policy,
        dynamics,
        rng.normal(0, 0.5, size),
        np.full(size, 0.2),
        horizon,
        stride,
        np.outer([-1, 0.5 if kind is particles.Particles else 1], np.ones(commands)),
    )
    costs = limit_costs(made.limits.envelope(made.spec), made.model, features)
    if policy.timed:
        costs += familiar_costs(features, 0.3 * before, [before[0]])
    if made.task.goal:
        costs.append(goal_bump(replace(made.task.goal, width=1.0), features))
    return inference, costs, policy.parameters.start + rng.normal(0, 0.3, len(policy.parameters))


def gaussian(size, rng):
    root = rng.normal(0, 0.35, (size, size))
    mean, covariance = rng.normal(0, 0.5, size), root @ root.T
    return mean, covariance, rng.multivariate_normal(mean, covariance, SAMPLES)


def assert_moments(found, covariance, inputs, outputs):
    joint, size = np.cov(np.hstack([inputs, outputs]).T), inputs.shape[1]
    assert found.mean == pytest.approx(outputs.mean(axis=0), abs=0.01)
    assert found.covariance == pytest.approx(joint[size:, size:], rel=0.02, abs=0.01)
    assert covariance @ found.slope == pytest.approx(joint[:size, size:], abs=0.01)


def posterior(dynamics, inputs):
    """From the textbook's formulas."""
    kernels, means, variances = dynamics.kernels, [], []
    for lengths, signal, noise, y in zip(
        kernels.lengths, kernels.signal, dynamics.noise, dynamics.targets.T, strict=True
    ):
        own, cross = (
            signal * np.exp(-cdist(kernels.points / lengths, x / lengths, "sqeuclidean") / 2)
            for x in (kernels.points, inputs)
        )
        solved = np.linalg.solve(own + noise * np.eye(len(y)), cross)
        means.append(y @ solved)
        variances.append(signal - np.sum(cross * solved, axis=0))
    return np.array(means).T, np.array(variances).T


def test_moments_of_sines():
    mean, covariance, inputs = gaussian(3, np.random.default_rng(0))
    assert_moments(sines(mean, covariance), covariance, inputs, np.sin(inputs))


def test_moments_of_gaussian_processes():
    dynamics, rng = made_up("rbf")[0].dynamics, np.random.default_rng(0)
    mean, covariance, inputs = gaussian(len(dynamics.reads), rng)
    means, variances = posterior(dynamics, inputs)
    found = KernelSums(dynamics.kernels, dynamics.inverse, dynamics.noise)(mean, covariance)
    assert_moments(found, covariance, inputs, rng.normal(means, np.sqrt(variances + dynamics.noise)))


@pytest.mark.parametrize("name", SET_UPS)
def test_moments_of_a_narrow_state_through_the_controller(name):
    inference, _, params = made_up(name)
    law, rng = inference.policy.law(params), np.random.default_rng(0)
    chain = Chain(inference.start, np.diag(inference.spread**2 / 4))
    inference._add_features(chain)
    inference._add_command(chain, law, inference.policy.law(0 * params))
    states = rng.normal(inference.start, inference.spread / 2, (SAMPLES, len(inference.start)))
    features = inference.dynamics.features.of(states)
    joint = np.hstack(
        [states, features, inference.ramped(0, squash(law.drive(features, law.bumps(features))))]
    )
    assert chain.mean == pytest.approx(joint.mean(axis=0), abs=0.002)
    assert chain.covariance == pytest.approx(np.cov(joint.T), abs=0.0005)


def test_expected_costs():
    inference, costs, _ = made_up("rbf")
    mean, covariance, inputs = gaussian(len(inference.dynamics.features.names), np.random.default_rng(0))
    for cost in costs:
        assert cost.expected(mean, covariance)[0] == pytest.approx(cost.sampled(inputs)[0].mean(), rel=0.05)


def test_drawn_functions_have_the_posterior_mean_and_variance():
    dynamics, rng = made_up("rbf")[0].dynamics, np.random.default_rng(0)
    at = rng.normal(size=(1, len(dynamics.reads)))
    values = np.hstack([particles.Draws(dynamics, 20, rng)(at.repeat(20, axis=0))[0] for _ in range(500)])
    (mean,), (variance,) = posterior(dynamics, at)
    assert np.all(abs(values.mean(axis=1) - mean) < 0.05 * np.sqrt(variance))
    assert values.var(axis=1) == pytest.approx(variance, rel=0.12)


# Moment matching charges for the mean current alone, so the two differ on a gait.
@pytest.mark.parametrize("name", list(SET_UPS)[:3])
def test_both_kinds_of_inference_predict_alike_for_a_step(name):
    exact, costs, params = made_up(name, horizon=1)
    sampled, rng = particles.Particles(**vars(exact), count=20_000), np.random.default_rng(0)
    assert sampled.cost(params, costs, rng)[0] == pytest.approx(exact.cost(params, costs, rng)[0], abs=0.05)
    assert sampled.bands(params, rng)[..., :2] == pytest.approx(exact.bands(params, rng)[..., :2], abs=0.08)


def slopes(function, at, step=1e-5):
    return np.array([function(at + nudge) - function(at - nudge) for nudge in step * np.eye(len(at))]) / (
        2 * step
    )


@pytest.mark.parametrize("kind", [MomentMatching, particles.Particles])
@pytest.mark.parametrize("name", SET_UPS)
def test_the_gradient_of_a_trial_by_every_parameter(name, kind, monkeypatch):
    for module in (particles, fitting):
        monkeypatch.setattr(module, "FAST", np.float64)
    inference, costs, params = made_up(name, kind)

    def cost(at):
        return inference.cost(at, costs, np.random.default_rng(0))

    gradient = cost(params)[1]
    assert abs(gradient).max() > 1e-3
    assert gradient == pytest.approx(slopes(lambda at: cost(at)[0], params), rel=1e-3, abs=1e-6)


def test_the_gradient_of_the_evidence():
    rng = np.random.default_rng(0)
    data, logs = (rng.normal(size=(20, 3)), rng.normal(size=20), fitting._BELIEF), rng.normal(0, 0.5, 5)
    numeric = slopes(lambda at: gaussian_process.cost(at, *data)[0], logs)
    assert gaussian_process.cost(logs, *data)[1] == pytest.approx(numeric, rel=1e-5)


@pytest.mark.parametrize("kind", [MomentMatching, particles.Particles])
@pytest.mark.parametrize("flaw", ["repeated", "constant sensor", "all constant", "noise-free line"])
def test_degenerate_data_still_give_a_model(flaw, kind):
    inference, costs, params = made_up("rbf", kind, horizon=20)
    before = np.random.default_rng(0).normal(size=(120, 5))
    if flaw == "repeated":
        before = before[:2].repeat(60, axis=0)
    before *= {"constant sensor": [1, 1, 0, 0, 1], "all constant": 0}.get(flaw, 1)
    dynamics = Dynamics(inference.dynamics.features, 1, 0.1, Steps(before, 0.9 * before, None), 40)
    value, gradient = replace(inference, dynamics=dynamics).cost(params, costs, np.random.default_rng(0))
    assert np.isfinite([value, *gradient]).all()
    assert len(dynamics.kernels.points) == 40


def test_a_full_model_keeps_the_rare_steps():
    rng = np.random.default_rng(0)
    chosen = informative(np.vstack([rng.normal(0, 0.01, (500, 3)), rng.normal(0, 3, (10, 3))]), 20)
    assert len(set(chosen)) == 20 and set(range(500, 510)) <= set(chosen)


def bent(rng, count, reach, bump=0.0, noise=0.0):
    """Steps of a pendulum, in which the speed changes by a sine of the angle, and perhaps by a bump near zero."""
    before = rng.uniform(-1, 1, (count, 3)) * [reach, 1, 1]
    angle, speed, _ = before.T
    later = speed + np.sin(angle) + bump * np.exp(-2 * angle**2) + rng.normal(0, noise, count)
    return Steps(before, np.column_stack([angle, later, rng.uniform(-1, 1, count)]), None)


def speed_errors(dynamics, steps):
    return abs(dynamics.likeliest(steps.before, steps.after[:, -1:]) - steps.after)[:, 1]


def test_steps_beyond_the_points_still_count():
    features, rng = built("linear").policy.features, np.random.default_rng(0)
    dynamics = Dynamics(features, 1, 0.1, bent(rng, 2000, np.pi, noise=0.3), 60)
    assert speed_errors(dynamics, bent(rng, 200, np.pi)).mean() < 0.04


def test_a_prior_holds_where_there_are_no_steps_and_yields_where_there_are():
    features, rng = built("linear").policy.features, np.random.default_rng(0)
    dynamics = Dynamics(features, 1, 0.1, bent(rng, 80, 1.0, 0.2, 0.01), 80, bent(rng, 500, np.pi))
    fresh = bent(rng, 300, np.pi, 0.2)
    errors, angles = speed_errors(dynamics, fresh), abs(fresh.before[:, 0])
    assert errors[angles < 0.5].mean() < 0.04 and errors[angles > 2].mean() < 0.2
