"""A task that is its own world, with no robot in it. One step counts as one second."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from robotrl.episode import Trace
from robotrl.robot.body import Body
from robotrl.robot.command import Command
from robotrl.robot.observation import ObservationSpec, Signal
from robotrl.robot.spec import RobotModel, RobotSpec
from robotrl.robot.state import Layout
from robotrl.tasks.base import RewardOptions, Task
from robotrl.types import Array, Rng

Steps = Annotated[int, Field(ge=1, le=100_000)]


class ExternalOptions(RewardOptions):
    steps: Steps = 100


class Step(NamedTuple):
    observation: Array
    reward: float
    terminal: bool
    capped: bool = False  # by the game itself


class ExternalEnv(Task):
    Options: ClassVar[type[RewardOptions]] = ExternalOptions
    unit = "points"
    worst = -math.inf

    def __init__(
        self,
        options: Any,
        name: str,
        signals: Sequence[Signal],
        kind: Command,
        commands: Mapping[str, tuple[float, float]],
    ) -> None:
        """A subclass is made from its options alone."""
        self.options, self.steps = options, options.steps
        self.view = ObservationSpec(tuple(signals), lambda _, now: now, frozenset({"observation"}))
        model = RobotModel(name, Body(()), (), (), 0.0, kind)
        self.spec = RobotSpec(
            model, 1.0, Layout({"observation": len(signals)}), commands=commands, view=self.view
        )

    @abstractmethod
    def reset(self, rng: Rng) -> Array: ...

    @abstractmethod
    def step(self, command: Array) -> Step: ...

    def rewards(self, trace: Trace) -> Array:
        return trace.rewards

    def chances(self) -> tuple[np.ndarray, np.ndarray] | None:
        """If its moves are known: each pair (state · choices + choice) and next state, as often as it comes about."""
        return None
