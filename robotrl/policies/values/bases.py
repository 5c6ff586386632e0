"""Features of a state whose signals each run from 0 to 1. Making one counts its features and builds nothing."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from robotrl.types import Array


class Basis(ABC):
    size: int

    @abstractmethod
    def __call__(self, points: Array) -> Array:
        """(points, size)."""

    def values(self, weights: Array, points: Array) -> Array:
        return self(points) @ weights

    @property
    def rates(self) -> Array:
        """Each feature's share of a learning rate."""
        return np.ones(self.size)


class Table(Basis):
    def __init__(self, bins: Sequence[int]) -> None:
        self.bins, self.size = tuple(bins), math.prod(bins)

    def cells(self, points: Array) -> np.ndarray:
        return np.asarray(
            np.ravel_multi_index(tuple((points * self.bins).astype(int).T), self.bins, mode="clip")
        )

    def __call__(self, points: Array) -> Array:
        return np.asarray(self.cells(points)[:, None] == np.arange(self.size), float)

    def values(self, weights: Array, points: Array) -> Array:
        return np.asarray(weights[self.cells(points)])


class _Coupled(Basis):
    """A feature has a whole number up to `order` for each signal, of which at most `coupling` are not zero."""

    def __init__(self, signals: int, order: int, coupling: int) -> None:
        self._signals, self._order, self._counts = signals, order, range(min(coupling, signals) + 1)
        self.size = sum(math.comb(signals, count) * order**count for count in self._counts)

    @cached_property
    def numbers(self) -> Array:
        rows = np.zeros((self.size, self._signals))
        chosen = (
            (list(signals), numbers)
            for count in self._counts
            for signals in itertools.combinations(range(self._signals), count)
            for numbers in itertools.product(range(1, self._order + 1), repeat=count)
        )
        for row, (signals, numbers) in zip(rows, chosen, strict=True):
            row[signals] = numbers
        return rows


class Polynomial(_Coupled):
    def __call__(self, points: Array) -> Array:
        features = np.ones((len(points), self.size))
        for signal, powers in zip(points.T, self.numbers.T.astype(int), strict=True):
            features *= np.vander(2 * signal - 1, self._order + 1, increasing=True)[:, powers]
        return features


class Fourier(_Coupled):
    """cos(π c·x), learnt at a rate of 1/‖c‖ (Konidaris, Osentoski and Thomas 2011)."""

    def __call__(self, points: Array) -> Array:
        return np.asarray(np.cos(np.pi * points @ self.numbers.T))

    @property
    def rates(self) -> Array:
        return np.asarray(1 / np.maximum(np.linalg.norm(self.numbers, axis=1), 1.0))
