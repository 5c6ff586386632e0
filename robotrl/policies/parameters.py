"""A policy's named, bounded parameters."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from robotrl.types import Array

_MOST_WEIGHT = 1e30


@dataclass(frozen=True)
class Parameter:
    name: str
    unit: str
    start: float
    low: float
    high: float


class Parameters:
    """Parameters in order. Searchers work in the unit cube, where each range runs from 0 to 1.

    The vectors end with any network's `weights`, which have no names, and are not counted or iterated.
    """

    def __init__(self, items: Iterable[Parameter], weights: int = 0) -> None:
        self._items, self.weights = tuple(items), weights
        self.names = [item.name for item in self._items]
        self.start = np.append([item.start for item in self._items], np.zeros(weights))
        self.low = np.append([item.low for item in self._items], np.full(weights, -_MOST_WEIGHT))
        self.high = np.append([item.high for item in self._items], np.full(weights, _MOST_WEIGHT))

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._items)

    def to_cube(self, values: Array) -> Array:
        return np.asarray((values - self.low) / (self.high - self.low))

    def from_cube(self, point: Array) -> Array:
        # Scaling from the start returns it exactly, so an unchanged policy is seen to be unchanged.
        values = self.start + (point - self.to_cube(self.start)) * (self.high - self.low)
        return np.asarray(np.clip(values, self.low, self.high))

    def named(self, values: Array) -> dict[str, float]:
        return dict(zip(self.names, values[: len(self)].tolist(), strict=True))
