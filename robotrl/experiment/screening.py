"""Try a real robot's next trial in its simulator first, which sees what no sensor on the robot does."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from robotrl.experiment.proving import simulated
from robotrl.policies.base import Controller, Policy
from robotrl.policies.parameters import Parameter
from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.rollout.loop import Rollout
from robotrl.safety.limits import Limits
from robotrl.tasks.base import Task, TaskOptions, Unscored
from robotrl.types import Array, Rng
from robotrl_sim.scene.sensors import full_layout


def screen(task: Task, policy: Policy, limits: Limits, settings: SimulationSection) -> Rollout | None:
    """Trials that only the robot's touching itself can stop. None if the policy reads what no simulator gives."""
    spec = replace(task.spec, layout=full_layout(task.spec.model))
    if not policy.needs <= spec.layout.sizes.keys():
        return None
    motion = Unscored(spec, TaskOptions(duration_s=task.options.duration_s))
    motion.steady_after_s = task.steady_after_s
    limits = replace(limits.in_simulation(spec), watched=frozenset({"self_contact"}))
    nominal = settings.model_copy(update={"engine": "mujoco", "randomise": None})
    return simulated(
        spec, nominal, limits, motion, _OnSimulatedReadings(policy, spec) if policy.needs else policy
    )


class _OnSimulatedReadings(Policy):
    """A real robot's policy, which finds each reading where that robot's layout has it."""

    def __init__(self, policy: Policy, simulated: RobotSpec) -> None:
        self._policy, self.spec = policy, simulated

    def declare(self) -> Iterator[Parameter]:
        return iter(self._policy.parameters)

    def controller(self, params: Array) -> Controller:
        return self.explorer(params, 0.0, np.random.default_rng(0))

    def explorer(self, params: Array, amount: float, rng: Rng) -> Controller:
        own, layout = self._policy.explorer(params, amount, rng), self._policy.spec.layout

        def act(time_s: float, state: State) -> Array:
            parts = [
                state[name] if name in state.layout else np.zeros(size) for name, size in layout.sizes.items()
            ]
            return own.act(time_s, replace(state, values=np.concatenate([[], *parts]), layout=layout))

        return Controller(own.start, act)
