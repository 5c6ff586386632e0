"""A task that is its own world, with no robot in it. One step counts as one second."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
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
    capped: bool = False  # by the environment itself


class Batch(Protocol):
    """Copies of an external environment. Observations are flat, of any type, and never written to again."""

    def reset(self, rows: list[int]) -> NDArray[Any]:
        """These rows' first observations."""

    def step(self, commands: Array) -> tuple[NDArray[Any], Array, NDArray[np.bool_], NDArray[np.bool_]]:
        """The fields of a Step, with a row for each."""


class Copies(Batch):
    def __init__(self, envs: Sequence["ExternalEnv"], rng: Rng) -> None:
        self._envs, self._rng = envs, rng

    def reset(self, rows: list[int]) -> NDArray[Any]:
        return np.array([self._envs[row].reset(self._rng) for row in rows])

    def step(self, commands: Array) -> tuple[NDArray[Any], Array, NDArray[np.bool_], NDArray[np.bool_]]:
        steps = [env.step(command) for env, command in zip(self._envs, commands, strict=True)]
        observations, rewards, terminal, capped = map(np.array, zip(*steps, strict=True))
        return observations, rewards, terminal, capped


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
        image: tuple[int, int, int] | None = None,
        pixel_scale: float = 1.0,
    ) -> None:
        """A subclass is made from its options alone. An `image` is observed flat, and needs no signals."""
        self.options, self.steps = options, options.steps
        self.view = ObservationSpec(
            tuple(signals), lambda _, now: now, frozenset({"observation"}), image, pixel_scale
        )
        model = RobotModel(name, Body(()), (), (), 0.0, kind)
        layout = Layout({"observation": math.prod(image) if image else len(signals)})
        self.spec = RobotSpec(model, 1.0, layout, commands=commands, view=self.view)

    @abstractmethod
    def reset(self, rng: Rng) -> Array: ...

    @abstractmethod
    def step(self, command: Array) -> Step: ...

    def batch(self, size: int, rng: Rng) -> Batch:
        """New copies, for an online learner. One that can step many at once gives its own."""
        return Copies([type(self)(self.options) for _ in range(size)], rng)  # type: ignore[call-arg]

    def rewards(self, trace: Trace) -> Array:
        return trace.rewards

    def chances(self) -> tuple[np.ndarray, np.ndarray] | None:
        """If its moves are known: each pair (state · choices + choice) and next state, as often as it comes about."""
        return None
