"""A linear-quadratic problem behind the Backend interface, with its optimum from the Riccati equation."""

import numpy as np
from scipy.linalg import solve_discrete_are

from robotrl import Proposal, Task
from robotrl.experiment.registry import SEARCHERS, find_class
from robotrl.learn.base import Problem, Searcher
from robotrl.policies.linear import Linear
from robotrl.robot.body import Body, Hinge, Link
from robotrl.robot.command import Command
from robotrl.robot.servo import describe_servo
from robotrl.robot.spec import Joint, RobotModel, RobotSpec
from robotrl.robot.state import Layout, State
from robotrl.rollout.loop import RobotRollout
from robotrl.safety.limits import SENSORS, LimitsSection, derive_limits
from robotrl.safety.robot import SafeRobot

DT, STEPS = 0.1, 40
A, B = np.array([[1, DT], [0, 1 - 0.2 * DT]]), np.array([[DT**2 / 2], [DT]])
Q, R = np.diag([1.0, 0.1]), 0.1
START_STD = 0.5
# Strong and fast enough that no limit is ever met.
SERVO = describe_servo("ideal", None, {"given": {"stall_torque_nm": 10.0, "free_speed_rad_s": 10.0}})
ORIGIN = (0.0, 0.0, 0.0)
RAIL = Hinge("x", 0, ORIGIN, (1.0, 0.0, 0.0), None)
BODY = Body(
    tuple(
        Link(name, hinge, 0.0, ORIGIN, (ORIGIN,) * 3, ()) for name, hinge in (("base", None), ("mass", RAIL))
    )
)
MODEL = RobotModel("mass", BODY, (Joint("x", SERVO, None, 0.0, 0.0),), (), 1.0, Command.EFFORT, mount_m=0.0)
SPEC = RobotSpec(MODEL, DT, Layout({"position": 1, "velocity": 1}))


class Mass:
    spec, x, time_s = SPEC, np.zeros(2), 0.0

    def reset(self, rng):
        self.x = rng.normal(0, START_STD, 2)

    def idle(self, duration_s):
        self.time_s += duration_s
        return State(self.time_s, self.x, SPEC.layout)

    def arm(self, caps):
        return self.idle(0)

    def step(self, command):
        self.x = A @ self.x + B @ command
        return self.idle(DT)

    def measure(self):
        return {}

    def release(self):
        pass

    close = release


class Quadratic(Task):
    worst = -1e6

    def rewards(self, trace):
        x = trace.observations[:-1]
        return -(np.sum(x @ Q * x, axis=1) + R * trace.applied[:, 0] ** 2)


def expected_cost(bias, gains):
    """Exactly, over the random start."""
    mean, covariance, total, closed = np.zeros(2), START_STD**2 * np.eye(2), 0.0, A + B * gains
    for _ in range(STEPS):
        total += (
            np.trace((Q + R * np.outer(gains, gains)) @ covariance)
            + mean @ Q @ mean
            + R * (bias + gains @ mean) ** 2
        )
        mean, covariance = closed @ mean + B[:, 0] * bias, closed @ covariance @ closed.T
    return total


def riccati_cost():
    p = solve_discrete_are(A, B, Q, [[R]])
    return expected_cost(0.0, -(B.T @ p @ A)[0] / (R + (B.T @ p @ B).item()))


def cost_ratios(method, seed, trials):
    """The start's cost, then the cost after each round, over the Riccati controller's."""
    policy = Linear(
        SPEC, Linear.Options(max_gain=5, bounds={"x_from_x_position": (-5, 5), "x_bias": (-2, 2)})
    )
    robot = SafeRobot(Mass(), derive_limits(LimitsSection(), SPEC, SENSORS))
    rollout = RobotRollout(robot, Quadratic(SPEC, Task.Options(duration_s=STEPS * DT)), policy)
    kind = find_class(method, SEARCHERS, Searcher, "method", None)
    searcher, rng = kind(Problem(SPEC, policy, trials, STEPS), kind.Options()), np.random.default_rng(seed)
    found = [searcher.recommend()]
    while trials > 0:
        proposals: list[Proposal] = searcher.ask(rng)
        searcher.tell([rollout.run(proposal, rng) for proposal in proposals])
        found.append(searcher.recommend())
        trials -= len(proposals)
    return [expected_cost(params[0], params[1:]) / riccati_cost() for params in found]
