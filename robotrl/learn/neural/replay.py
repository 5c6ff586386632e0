"""A ring of the newest transitions, with a column for each environment. An observation is held once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotrl.learn.neural.base import Arrays
from robotrl.types import Rng


class Sample(NamedTuple):
    before: Any
    choice: Any
    reward: Any  # discounted, over all of its steps
    discount: Any  # of the value after them
    after: Any
    allowed: Any  # the choices there
    counts: Any  # false where no step followed `before`


class Replay:
    """A row is a state and the step from it, which led to the next row unless its discount is zero.

    A trial that is cut short ends with a row that is not `followed`. So the steps before it bootstrap from its state.
    """

    def __init__(self, capacity: int, envs: int) -> None:
        self._rows, self._envs, self.added = max(capacity // envs, 2), envs, 0
        self._columns: Arrays = {}

    def add(
        self, seen: NDArray[Any], allowed: Any, choice: Any, reward: Any, discount: Any, followed: Any
    ) -> None:
        """`allowed` is (envs, choices)."""
        if not self._columns:
            kinds = {
                "seen": (seen.shape[1:], seen.dtype if seen.dtype.itemsize == 1 else np.float32),
                "allowed": (allowed.shape[1:], bool),
                "choice": ((), np.int32),
                "reward": ((), np.float32),
                "discount": ((), np.float32),
                "followed": ((), bool),
            }
            self._columns = {
                name: np.zeros((self._rows, self._envs, *shape), kind)
                for name, (shape, kind) in kinds.items()
            }
        at, self.added = self.added % self._rows, self.added + 1
        values = seen, allowed, choice, reward, discount, followed
        for column, value in zip(self._columns.values(), values, strict=True):
            column[at] = value

    def sample(self, shape: tuple[int, ...], steps: int, rng: Rng) -> Sample:
        """Each spans so many `steps`, or fewer at the end of a trial or of the record. It needs two rows."""
        columns, newest = self._columns, self.added - 1
        first = rng.integers(max(self.added - self._rows, 0), newest, shape)
        env = rng.integers(self._envs, size=shape)
        last, (reward, discount) = first, np.array([np.zeros(shape), np.ones(shape)], np.float32)
        for _ in range(steps):
            at = last % self._rows, env
            goes = columns["followed"][at] & (last < newest) & (discount > 0)
            reward = reward + goes * discount * columns["reward"][at]
            discount, last = np.where(goes, discount * columns["discount"][at], discount), last + goes
        start, end = (first % self._rows, env), (last % self._rows, env)
        return Sample(
            columns["seen"][start],
            columns["choice"][start],
            reward,
            discount,
            columns["seen"][end],
            columns["allowed"][end],
            last > first,
        )

    def state(self) -> Arrays:
        filled = {f"replay_{name}": column[: self.added] for name, column in self._columns.items()}
        return filled | {"added": np.array(self.added)}

    def restore(self, state: Arrays) -> None:
        self.added = int(state["added"])
        for name, filled in state.items():
            if name.startswith("replay_"):
                column = np.zeros((self._rows, self._envs, *filled.shape[2:]), filled.dtype)
                column[: self.added] = filled
                self._columns[name.removeprefix("replay_")] = column
