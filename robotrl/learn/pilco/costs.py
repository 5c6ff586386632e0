"""The cost of a state's features f, with its slopes: for samples, and for a Gaussian in closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from robotrl.types import Array


@dataclass(frozen=True)
class Bump:
    """weight·exp(−|rows·f − at|² / 2). With a weight of −1 it is the paper's saturating cost, less one."""

    rows: Array
    at: Array
    weight: float

    def sampled(self, features: Array) -> tuple[Array, Array]:
        miss = features @ self.rows.T - self.at
        value = self.weight * np.exp(-(miss * miss).sum(axis=-1) / 2)
        return value, -(value[..., None] * miss) @ self.rows

    def expected(self, mean: Array, covariance: Array) -> tuple[float, Array, Array]:
        miss = self.rows @ mean - self.at
        inverse = np.linalg.inv(np.eye(len(miss)) + self.rows @ covariance @ self.rows.T)
        pull = inverse @ miss
        value = float(self.weight * np.sqrt(abs(np.linalg.det(inverse))) * np.exp(-abs(miss @ pull) / 2))
        return (
            value,
            -value * pull @ self.rows,
            value / 2 * self.rows.T @ (np.outer(pull, pull) - inverse) @ self.rows,
        )


@dataclass(frozen=True)
class Walls:
    """Σ weights·Φ(rows·f − at): the chance of being past each limit."""

    rows: Array
    at: Array
    weights: Array

    def sampled(self, features: Array) -> tuple[Array, Array]:
        past = features @ self.rows.T - self.at
        return ndtr(past) @ self.weights, (self.weights * _density(past)) @ self.rows

    def expected(self, mean: Array, covariance: Array) -> tuple[float, Array, Array]:
        spread = np.sqrt(1 + abs(np.sum(self.rows @ covariance * self.rows, axis=1)))
        past = (self.rows @ mean - self.at) / spread
        slope = self.weights * _density(past) / spread
        return (
            float(ndtr(past) @ self.weights),
            slope @ self.rows,
            -(self.rows.T * (slope * past / spread / 2)) @ self.rows,
        )


Cost = Bump | Walls


def _density(z: Array) -> Array:
    return np.asarray(np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
