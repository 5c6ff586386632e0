"""A task that is its own world, as a batch of one. Nothing in it can be hurt, so its only limit is its step cap."""

from collections.abc import Sequence

import numpy as np

from robotrl.env.robots import Endings, Finished, Robots
from robotrl.episode import Trace
from robotrl.errors import MeasurementFailed
from robotrl.robot.state import States
from robotrl.tasks.external import ExternalEnv
from robotrl.types import Array, Rng, clip


class OneExternalEnv(Robots):
    def __init__(self, env: ExternalEnv) -> None:
        self._env, self._chooses = env, env.spec.model.command.discrete
        self._low, self._high = np.array(list(env.spec.commands.values())).T

    def begin(self, rows: list[int], starts: Array, rngs: Sequence[Rng]) -> Endings:
        self.reading = self.state = States(np.zeros(1), self._env.reset(rngs[0])[None], self._env.spec.layout)
        return {}

    def step(self, rows: list[int], requested: Array) -> Endings:
        self.applied = requested if self._chooses else clip(requested, self._low, self._high)
        observation, reward, terminal, capped = self._env.step(self.applied[0])
        self.reading = self.state = States(self.state.times_s + 1, observation[None], self.state.layout)
        self.paid = np.array([reward])
        return {0: Finished(terminal)} if terminal or capped else {}

    def measure(self, row: int, trace: Trace) -> dict[str, float]:
        if not (np.isfinite(trace.observations).all() and np.isfinite(trace.rewards).all()):
            raise MeasurementFailed("the environment gave NaN or infinity")
        return {}
