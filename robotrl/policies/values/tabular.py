"""Planning in a finite semi-Markov decision process, where a choice may last any number of steps."""

from dataclasses import dataclass

import numpy as np
import scipy

from robotrl.types import Array

_MAX_SWEEPS = 2000


@dataclass(frozen=True)
class Tabular:
    rewards: Array  # (states, choices), discounted within the choice; −∞ where it is not to be had
    onward: "scipy.sparse.csr_array"  # (states · choices, states): the chance of ending there, times γ to the duration

    @classmethod
    def from_samples(
        cls,
        shape: tuple[int, int],
        pairs: np.ndarray,
        rewards: Array,
        discounts: Array,
        after: np.ndarray,
        otherwise: Array | float,
    ) -> "Tabular":
        """Means over each pair's samples. A pair is state · choices + choice. One with none is worth `otherwise`."""
        counts = np.bincount(pairs, minlength=shape[0] * shape[1])
        means = np.bincount(pairs, rewards / counts[pairs], len(counts))
        onward = scipy.sparse.csr_array(
            (discounts / counts[pairs], (pairs, after)), shape=(len(counts), shape[0])
        )
        return cls(np.where(counts.reshape(shape) > 0, means.reshape(shape), otherwise), onward)

    def sweep(self, values: Array) -> Array:
        """One backup of every pair, from the states' values."""
        return np.asarray(self.rewards + (self.onward @ values).reshape(self.rewards.shape))

    def solve(self, values: Array | None = None) -> Array:
        """Each pair's value, by sweeping until nothing changes."""
        values = np.zeros(len(self.rewards)) if values is None else values
        possible = self.rewards.max(axis=1) > -np.inf
        for _ in range(_MAX_SWEEPS):
            worth, before = self.sweep(values), values
            values = np.where(possible, worth.max(axis=1), 0.0)
            if abs(values - before).max() <= 1e-7 * abs(values).max():
                break
        return worth
