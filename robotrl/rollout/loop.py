"""The one control loop, and trials from reset to score."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from robotrl.env.environment import Environment
from robotrl.env.one_robot import OneRobot
from robotrl.env.robots import Robots
from robotrl.episode import Episode, Proposal, Scenario
from robotrl.policies.base import Controller, Controllers, Policy
from robotrl.policies.exploration import exploration
from robotrl.safety.robot import SafeRobot
from robotrl.tasks.base import Task, TaskOptions, Unscored
from robotrl.types import Array, Rng

_MOST_STEPS = 200_000  # of a batch's trials together, which are all in memory


def drive(
    environment: Environment,
    controllers: Controllers,
    rngs: Sequence[Rng],
    noise: Array | None = None,
    scenarios: Sequence[Scenario | None] = (),
) -> None:
    """Run the first rows until each trial is over. `noise` is (rows, steps, commands). The caller parks."""
    count, size, step = len(rngs), environment.robots.size, 0
    environment.reset(list(range(count)), controllers.starts, rngs, scenarios)
    while environment.running:
        requested = controllers.act(step, environment.state, environment.running)
        if noise is not None:
            requested = requested + noise[:, step]
        if count < size:
            requested = np.concatenate([requested, environment.robots.applied[count:]])
        environment.step(requested)
        step += 1


def move(robot: SafeRobot, controller: Controller, steps: int, pause_s: float = 0.0) -> None:
    """Home the robot from where it is, pause, play a motion and park. Raises what went wrong."""
    task = Unscored(robot.spec, TaskOptions(duration_s=steps * robot.spec.period_s), pause_s)
    environment = Environment(robots := OneRobot(robot, task), task)
    try:
        with robots.in_place():
            drive(environment, Controllers.of([controller], robot.spec.period_s), [np.random.default_rng(0)])
        environment.park(0)
    finally:
        environment.abandon()


class Rollout:
    """Robots with the task and policy that they run. A trial's result does not depend on its batch."""

    def __init__(
        self, robots: Callable[[int], Robots], task: Task, policy: Policy, most_robots: int = 1
    ) -> None:
        """`robots` opens a batch of the given size. It is called again only for a larger one."""
        self._open, self.task, self.policy = robots, task, policy
        self.capacity = max(min(most_robots, _MOST_STEPS // task.steps), 1) if policy.side_by_side else 1
        self._environment: Environment | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def environment(self, size: int) -> Environment:
        if not self._environment or self._environment.robots.size < size:
            self.close()
            self._environment = Environment(self._open(size), self.task)
        return self._environment

    def run(self, proposal: Proposal, rng: Rng) -> Episode:
        return self.batch([proposal], [rng])[0]

    def batch(self, proposals: Sequence[Proposal], rngs: Sequence[Rng]) -> list[Episode]:
        """At most `capacity` trials at once. The robots are released when it returns, however it does."""
        environment, spec, noise = self.environment(len(proposals)), self.task.spec, None
        worlds, own = zip(*(rng.spawn(2) for rng in rngs), strict=True)
        if any(proposal.noise_std for proposal in proposals):
            shape = self.task.steps, len(spec.model.joints or spec.commands)
            # Each trial's noise has a generator of its own, so that drawing it or not changes nothing else.
            pairs = zip(proposals, own, strict=True)
            noise = np.array(
                [exploration(each, *shape, spec.period_s, rng.spawn(1)[0]) for each, rng in pairs]
            )
        controllers = self.policy.controllers(proposals, own)
        decisions = controllers.decisions or [None] * len(proposals)
        try:
            drive(environment, controllers, worlds, noise, list(map(self.policy.scenario, proposals)))
            return [
                environment.episode(row, proposal, None if noise is None else noise[row], decisions[row])
                for row, proposal in enumerate(proposals)
            ]
        finally:
            environment.abandon()

    def raise_if_interrupted(self) -> None:
        if self._environment:
            self._environment.robots.raise_if_interrupted()

    def close(self) -> None:
        if self._environment:
            self._environment.robots.close()


class RobotRollout(Rollout):
    """Trials of one robot behind SafeRobot."""

    def __init__(self, robot: SafeRobot, task: Task, policy: Policy) -> None:
        super().__init__(lambda _: OneRobot(robot, task), task, policy)
        self.robot = robot
        self.environment(1)


class TwoEngines(Rollout):
    """Trials that a searcher stages run in one engine, and all others, such as the verdict's, in another."""

    def __init__(self, staged: Rollout, others: Rollout) -> None:
        self._staged, self._others = staged, others
        self.task, self.policy, self.capacity = staged.task, staged.policy, staged.capacity
        self.environment = others.environment  # type: ignore[method-assign]

    def batch(self, proposals: Sequence[Proposal], rngs: Sequence[Rng]) -> list[Episode]:
        rollout = self._staged if proposals[0].scenario else self._others
        cuts = [
            slice(first, first + rollout.capacity) for first in range(0, len(proposals), rollout.capacity)
        ]
        return [episode for cut in cuts for episode in rollout.batch(proposals[cut], rngs[cut])]

    def raise_if_interrupted(self) -> None:
        """Simulated robots hold no signal back."""

    def close(self) -> None:
        self._staged.close()
        self._others.close()
