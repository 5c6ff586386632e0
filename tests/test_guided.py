"""Guided policy search: its parts against known answers, and whole runs."""

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are
from scipy.stats import multivariate_normal

import robotrl
from helpers import BreakAfter, Script, experiment, journal, results, virtual
from robotrl.learn.guided import lqr
from robotrl.learn.guided.costs import expanded
from robotrl.learn.guided.dynamics import fit_dynamics
from robotrl.robot.state import State

A, B = np.array([[1.0, 0.1], [0.2, 1.0]]), np.array([[0.0, 0.05], [0.1, 0.02]])
Q, R = np.diag([1.0, 0.3]), np.array([[0.2, 0.05], [0.05, 0.1]])
START = lqr.Gaussian(np.array([[1.0, -0.5], [0.2, 2.0]]), 0.04 * np.eye(2))
SMALL = {
    "robot.camera.pixels": 24,
    "task.duration_s": 1,
    "search.batch": 4,
    "search.updates": 5,
    "search.trials": 12,
    "search.verdict_trials": 2,
}


def problem(steps, drift=0.0):
    each = (np.hstack([A, B]), np.full(2, drift), 0.001 * np.eye(2))
    dynamics = lqr.LinearDynamics(*(np.array([part] * steps) for part in each))
    C = np.block([[Q, 0 * A], [0 * A, R]])
    return dynamics, lqr.QuadraticCost(np.tile(C, (2, steps, 1, 1)), np.zeros((2, steps, 4)))


def idle(steps):
    return lqr.linearised(lambda x: 0.1 - 0.2 * x, problem(steps)[0], START.mean, 0.5)[0]


def test_the_backward_pass_gives_the_riccati_gain():
    P = solve_discrete_are(A, B, Q, R)
    controller = lqr.backward(*problem(300))
    assert controller.K[0, 0] == pytest.approx(-np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A))
    assert controller.precision[0, 0] == pytest.approx(R + B.T @ P @ B)


def test_with_drift_and_a_target_its_plan_is_the_least_squares_one():
    (dynamics, cost), target = problem(6, drift=0.3), np.array([0.5, -1.0])
    cost.c[..., :2] = -Q @ target
    controller = lqr.backward(dynamics, cost)
    planned = lqr.times(controller.K, lqr.forward(dynamics, controller, START).mean)[0] + controller.k[0]

    def residuals(actions):
        x, rows = START.mean[0], []
        for u in actions.reshape(6, 2):
            rows += [np.sqrt(Q) @ (x - target), np.linalg.cholesky(R).T @ u]
            x = A @ x + B @ u + 0.3
        return np.concatenate(rows)

    at_zero = residuals(np.zeros(12))
    slopes = np.column_stack([residuals(each) - at_zero for each in np.eye(12)])
    assert planned.ravel() == pytest.approx(np.linalg.lstsq(slopes, -at_zero)[0], abs=1e-9)


@pytest.mark.parametrize("bound", [0.5, 5.0])
def test_a_step_uses_its_kl_bound_as_sampled_trajectories_measure_it(bound):
    (dynamics, cost), old, rng = problem(10), idle(10), np.random.default_rng(0)
    new = lqr.improve(dynamics, cost, old, START, bound)
    claimed = lqr.divergence(new, old, lqr.forward(dynamics, new, START))
    assert (0.9 * bound < claimed).all() and (claimed <= bound).all()
    x, ratios = rng.multivariate_normal(START.mean[1], START.covariance, 20_000), 0.0
    for t in range(10):
        ours, theirs = (multivariate_normal(cov=np.linalg.inv(each.precision[1, t])) for each in (new, old))
        noise = ours.rvs(len(x), rng)
        u = x @ new.K[1, t].T + new.k[1, t] + noise
        ratios += ours.logpdf(noise) - theirs.logpdf(u - (0.1 - 0.2 * x))
        x = x @ A.T + u @ B.T + rng.normal(0, np.sqrt(0.001), x.shape)
    assert np.mean(ratios) == pytest.approx(claimed[1], rel=0.05)


def test_bounded_steps_lead_to_the_riccati_gain():
    (dynamics, cost), controller = problem(30), idle(30)
    best, gaps = lqr.backward(dynamics, cost).K[:, 0], []
    for _ in range(12):
        controller = lqr.improve(dynamics, cost, controller, START, 200.0)
        gaps.append(abs(controller.K[:, 0] - best).max())
    assert gaps[0] > 0.02 and gaps[-1] < 0.002


def test_the_prior_finds_two_kinds_of_motion_from_three_trials_a_step():
    rng = np.random.default_rng(0)
    x, u = rng.normal(size=(2, 40, 20, 2))
    x[:, 10:] += 8
    after = x @ A.T + u @ B.T * np.where(np.arange(20) < 10, 10, -10)[:, None] + rng.normal(0, 0.01, x.shape)
    transitions = np.concatenate([x, u, after], axis=2)
    transitions[-1, 15:] = np.nan
    fitted = fit_dynamics(transitions, 2, 3, seed=0)
    assert fitted.F[3] == pytest.approx(np.hstack([A, 10 * B]), abs=0.02)
    assert fitted.F[17] == pytest.approx(np.hstack([A, -10 * B]), abs=0.02)
    assert np.sqrt(fitted.noise[3].diagonal()) == pytest.approx(0.01, rel=0.3)


def test_the_expanded_cost_has_the_true_slope():
    def miss(angles):
        return np.stack([3 * np.sin(angles[..., 0]) - angles[..., 1], angles.prod(axis=-1)], axis=-1)

    angles = np.array([[[0.4, -0.7]]])
    cost = expanded(miss, np.tile(angles, 2))
    true = [
        np.diff([np.sqrt(1 + (miss(angles + h * e) ** 2).sum()) for h in (-1e-5, 1e-5)])[0] / 2e-5
        for e in np.eye(2)
    ]
    assert cost.C[0, 0] @ [0.4, -0.7, 0.4, -0.7, 0, 0] + cost.c[0, 0] == pytest.approx(
        [*true, 0, 0, 0, 0], abs=1e-3
    )


@pytest.mark.parametrize("image", [True, False])
def test_the_policy_reads_the_image_and_the_joints_and_nothing_else(image):
    policy, rng = experiment("arm-reach", {"policy.image": image}).policy, np.random.default_rng(0)
    params, layout = rng.normal(0, 0.1, policy.weight_count), policy.spec.layout
    one, other = rng.integers(0, 256, (2, 48, 48, 3), dtype=np.uint8)

    def command(angle, pixels):
        state = State(0.0, np.full(layout.size, np.nan), layout, pixels)
        state["position"][:] = angle
        return policy.controller(params).act(0.0, state)

    assert np.isfinite(command(0.0, one)).all() and not np.array_equal(command(0.0, one), command(0.1, one))
    assert np.array_equal(command(0.0, one), command(0.0, other)) != image


def test_the_network_that_is_taught_is_the_one_that_acts():
    from robotrl.learn.guided.student import Lesson, Student

    policy, rng = experiment("arm-reach", SMALL).policy, np.random.default_rng(0)
    # A bright square's column says which way the first joint must go.
    frames, ways = np.full((8, 1, 24, 24, 3), 60, np.uint8), np.linspace(-0.5, 0.5, 8)
    for number, frame in enumerate(frames):
        frame[0, 10:14, 6 + number : 10 + number] = 250
    sides, actions = rng.normal(0, 0.1, (8, 20, 8)), np.zeros((8, 20, 4))
    actions[..., 0] = ways[:, None]
    student = Student(policy, 3, rng)
    lesson = Lesson(
        list(frames), 2 * np.tile(ways[:, None], 3), sides, actions, np.tile(np.eye(4), (8, 20, 1, 1))
    )
    student.learn(lesson, 150, 0.5, rng, lambda _: None)
    acted = policy.network.bound(student.weights())(policy.shown(frames[:, 0]), np.zeros((8, 8)))
    assert acted == pytest.approx(student.actor(frames[:, 0])(np.zeros((8, 8))), abs=1e-4)
    assert acted[:, 0] == pytest.approx(ways, abs=0.1)


def test_a_run_learns_within_its_bound_and_resumes_exactly(tmp_path):
    whole = robotrl.train("arm-reach", "whole", overrides=SMALL)
    lessons = [record["data"] for record in journal("whole") if record["type"] == "checkpoint"]
    assert [each["trials"] for each in lessons] == [4, 8, 12] and all(
        1.5 < each["kl"] <= 2 for each in lessons
    )
    assert whole.verdict.result.mean > whole.verdict.baseline.mean
    with pytest.raises(KeyboardInterrupt):
        robotrl.train("arm-reach", "broken", overrides=SMALL, progress=BreakAfter(10))
    robotrl.resume("broken")
    assert results("broken") == results("whole") and results("broken", "verdict") == results(
        "whole", "verdict"
    )
    assert "What the camera saw" in robotrl.report("whole").read_text()


def test_it_learns_through_the_serial_driver():
    with virtual(config="arm-reach", **SMALL | {"search.method": "guided", "search.trials": 8}) as robot:
        run = robotrl.train(robot.config, "run", port=robot.port, yes=True, progress=Script())
    assert run.verdict.result.mean > run.verdict.baseline.mean and not run.verdict.result.safety_stops


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"robot.camera": None}, "add robot.camera"),
        ({"task": {"name": "reach"}}, "such as `insert`"),
        ({"limits.max_speed_rad_s": 1.0}, "policy.speed_rad_s"),
        ({"task.duration_s": 20}, "100 decisions"),
    ],
)
def test_what_does_not_suit_is_refused(overrides, words):
    with pytest.raises(robotrl.InputError, match=words):
        robotrl.check("arm-reach", overrides=overrides)
