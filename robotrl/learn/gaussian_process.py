"""Gaussian-process regression with one length scale an axis. The kernel is Matérn 5/2 unless another is given.

Scores are few and noisy, so the hyperparameters are the most probable under log-normal priors, not the most
likely alone (Rasmussen and Williams 2006, chapters 2 and 5).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from robotrl.types import Array

_ROOT5 = math.sqrt(5)
_JITTER = 1e-6
_FIT_STEPS = 25


def matern(r: Array) -> tuple[Array, Array]:
    """At distances in length scales: the kernel, and its slope by −r²/2."""
    r = _ROOT5 * r
    decay = np.exp(-r)
    return (1 + r + r * r / 3) * decay, (1 + r) * decay * (5 / 3)


def squared_exponential(r: Array) -> tuple[Array, Array]:
    kernel = np.exp(-r * r / 2)
    return kernel, kernel


@dataclass(frozen=True)
class Belief:
    """The median length scale and noise (as a share of the values' spread), and how far logs may stray."""

    length: float
    noise: float = 0.2
    length_spread: float = 0.6
    kernel: Callable[[Array], tuple[Array, Array]] = matern
    noise_spread: float = 0.8

    def centre(self, dimensions: int) -> Array:
        return np.log([*[self.length] * dimensions, 1.0, self.noise])

    def spread(self, dimensions: int) -> Array:
        return np.array([*[self.length_spread] * dimensions, 0.7, self.noise_spread])


def cost(logs: Array, x: Array, y: Array, belief: Belief) -> tuple[float, Array]:
    """The negative log posterior of the logs of the length scales, the signal and the noise, and its gradient."""
    scaled, (signal, noise) = x / np.exp(logs[:-2]), np.exp(2 * logs[-2:])
    kernel, slope = (signal * part for part in belief.kernel(cdist(scaled, scaled)))
    factor = cho_factor(kernel + (noise + _JITTER) * np.eye(len(y)), lower=True, check_finite=False)
    inverse = cho_solve(factor, np.eye(len(y)), check_finite=False)
    alpha = inverse @ y
    w = inverse - np.outer(alpha, alpha)
    pull = w * slope
    lengths = pull.sum(axis=0) @ scaled**2 - np.sum(scaled * (pull @ scaled), axis=0)
    stray = (logs - belief.centre(x.shape[1])) / belief.spread(x.shape[1])
    value = (y @ alpha + stray @ stray) / 2 + np.log(np.diag(factor[0])).sum()
    gradient = np.array([*lengths, np.sum(w * kernel), noise * np.trace(w)]) + stray / belief.spread(
        x.shape[1]
    )
    return float(value), gradient


def most_probable(x: Array, y: Array, belief: Belief, steps: int = _FIT_STEPS) -> tuple[Array, float]:
    """The logs, and their cost. Their bounds keep the kernel's matrix far from singular, whatever the data."""
    start = belief.centre(x.shape[1])
    bounds = list(zip(start - 3, start + 2.5, strict=True))
    found = minimize(cost, start, (x, y, belief), "L-BFGS-B", True, bounds=bounds, options={"maxiter": steps})
    # Rounded, the fit is the same on another processor, and so is the search that follows from it.
    return np.round(found.x, 2), float(found.fun)


class GaussianProcess:
    def __init__(self, x: Array, y: Array, belief: Belief, floor: float) -> None:
        """`floor` is the least spread to assume of the values."""
        self._mean = float(y.mean())
        self._scale = max(math.sqrt(float(np.mean((y - self._mean) ** 2))), floor)
        standard, self._kernel = (y - self._mean) / self._scale, belief.kernel
        logs = most_probable(x, standard, belief)[0]
        self.lengths: Array = np.exp(logs[:-2])
        self._signal, self._noise = np.exp(2 * logs[-2:])
        self.noise_std = math.sqrt(self._noise) * self._scale
        self._condition(x / self.lengths, standard)

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of the noise-free function."""
        cross = self._signal * self._kernel(cdist(self._x, x / self.lengths))[0]
        reduced = solve_triangular(self._lower, cross, lower=True, check_finite=False)
        variance = np.maximum(self._signal - np.sum(reduced**2, axis=0), 1e-12)
        return self._mean + self._scale * (self._alpha @ cross), self._scale * np.sqrt(variance)

    def expect(self, point: Array) -> None:
        """Act as if a trial here had scored as predicted, so that the next of a batch goes elsewhere."""
        value = (self.predict(point[None])[0] - self._mean) / self._scale
        self._condition(np.vstack([self._x, point / self.lengths]), np.append(self._y, value))

    def _condition(self, scaled: Array, standard: Array) -> None:
        self._x, self._y = scaled, standard
        kernel = self._signal * self._kernel(cdist(scaled, scaled))[0] + (self._noise + _JITTER) * np.eye(
            len(standard)
        )
        self._lower = np.linalg.cholesky(kernel)
        self._alpha = cho_solve((self._lower, True), standard)
