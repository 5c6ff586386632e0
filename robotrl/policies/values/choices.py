"""What a value policy chooses among. Each choice is an option: where it may begin, what it does, and when it ends."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from robotrl.episode import Trace
from robotrl.robot.observation import ObservationSpec, Signal
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.types import Array

# A choice that a trial made in effect: its first step, the step after its last, itself, and the states at both.
Implied = tuple[int, int, int, Array, Array]


class Choices(ABC):
    """One trial at a time: `rewind`; then `see`, `begin` and `command` until `over`, again and again."""

    def __init__(self, spec: RobotSpec, view: ObservationSpec, names: Sequence[str], tick: int) -> None:
        """A choice lasts `tick` control periods, unless it says otherwise. The discount is for one tick."""
        self.spec, self.view, self.names, self.tick = spec, view, list(names), tick
        self.signals, self.start = view.signals, spec.model.home

    def rewind(self) -> None:
        self.choice = self.began = 0

    def see(self, first: State, now: State) -> Array:
        return self.view.read(first.values, now.values)

    def allowed(self, states: Array) -> np.ndarray:
        """(states, choices)."""
        return np.ones((len(states), len(self.names)), dtype=bool)

    def begin(self, choice: int, step: int) -> None:
        self.choice, self.began = choice, step

    @abstractmethod
    def command(self, step: int, now: State) -> Array: ...

    def over(self, step: int, now: State) -> bool:
        return step - self.began >= self.tick

    def implied(self, trace: Trace, choice: int, began: int, ended: int) -> Iterator[Implied]:
        """What else can be learnt from this choice."""
        return iter(())


class Commands(Choices):
    """Each holds one command: for discrete actions, each of them; else nothing, or one command at either end."""

    def __init__(
        self, spec: RobotSpec, view: ObservationSpec, ranges: Mapping[str, tuple[float, float]], tick: int
    ) -> None:
        eye, (low, high) = np.eye(len(ranges)), np.array(list(ranges.values())).T
        names, self.table = list(ranges), eye
        if not spec.model.command.discrete:
            names = ["none", *(f"{name}_{end}" for end in ("low", "high") for name in ranges)]
            self.table = (low + high) / 2 + (high - low) / 2 * np.vstack([0 * low, -eye, eye])
        super().__init__(spec, view, names, tick)

    def command(self, step: int, now: State) -> Array:
        return np.asarray(self.table[self.choice])


class JointMoves(Choices):
    """Each takes one joint to its next level, up or down. The state is the levels, so no servo need report."""

    def __init__(
        self, spec: RobotSpec, ranges: Mapping[str, tuple[float, float]], levels: int, tick: int
    ) -> None:
        view = spec.view or ObservationSpec((), lambda _, now: now[..., :0])
        super().__init__(spec, view, [f"{name}_{way}" for way in ("down", "up") for name in ranges], tick)
        self.signals += tuple(
            Signal(f"{name}_level", low=0, high=levels - 1, levels=levels) for name in ranges
        )
        low, high = np.array(list(ranges.values())).T
        self._angles = np.linspace(low, high, levels)
        self._steps = np.vstack([-np.eye(len(ranges), dtype=int), np.eye(len(ranges), dtype=int)])
        self._home = abs(self._angles - spec.model.home).argmin(axis=0)
        self.start = self._pose(self._home)

    def rewind(self) -> None:
        super().rewind()
        self._levels = self._home

    def see(self, first: State, now: State) -> Array:
        return np.concatenate([super().see(first, now), self._levels])

    def allowed(self, states: Array) -> np.ndarray:
        levels = states[:, -len(self._home) :]
        return np.hstack([levels > 0, levels < len(self._angles) - 1])

    def begin(self, choice: int, step: int) -> None:
        super().begin(choice, step)
        self._from, self._levels = self._pose(self._levels), self._levels + self._steps[choice]

    def command(self, step: int, now: State) -> Array:
        # It arrives a little early, so that a move's reward has all come in by the next.
        share = min((step - self.began + 1) / (0.7 * self.tick), 1.0)
        return self._from + share * (self._pose(self._levels) - self._from)

    def _pose(self, levels: np.ndarray) -> Array:
        return np.asarray(self._angles[levels, np.arange(len(levels))])
