"""Gaussian-process regression on any number of steps, through a few points. Inputs are in length scales."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from robotrl.types import Array

_JITTER = 1e-6
_ROUGH = 0.01  # the noise that is assumed while choosing points
_STRAYS = np.linspace(-2.5, 2.5, 21)  # of the logs of the signal and the noise, from those expected


class Regression(NamedTuple):
    """With k = unit_kernel(x, points): the mean is k·beta, and the variance signal − signal²·k·inverse·kᵀ."""

    beta: Array
    signal: float  # a variance, like the noise
    noise: float
    inverse: Array
    doubt: Array  # times white noise, this is what the data's noise adds to inverse·y


def unit_kernel(x: Array, points: Array) -> Array:
    return np.asarray(np.exp(-cdist(x, points, "sqeuclidean") / 2))


def regression(points: Array, x: Array, y: Array, expected: Array) -> Regression:
    """With the most probable signal and noise, near the `expected` logs of their standard deviations.

    If the points are the inputs themselves, this is the exact process.
    """
    eye = np.eye(len(points))
    whitening = solve_triangular(
        np.linalg.cholesky(unit_kernel(points, points) + _JITTER * eye), eye, lower=True
    ).T
    features = unit_kernel(x, points) @ whitening
    # Along these axes the weights are independent, both before the data and after.
    seen, axes = np.linalg.eigh(features.T @ features)
    seen, told, basis = np.maximum(seen, 0), y @ features @ axes, whitening @ axes
    strays = np.array(np.meshgrid(_STRAYS, _STRAYS)).reshape(2, -1)
    signals, noises = np.exp(2 * (expected[:, None] + strays))
    totals = noises[:, None] + signals[:, None] * seen
    costs = (
        (y @ y - signals * (told**2 / totals).sum(axis=1)) / noises
        + np.log(totals).sum(axis=1)
        + (len(y) - len(points)) * np.log(noises)
        + (strays**2).sum(axis=0)
    )
    signal, noise, total = (each[costs.argmin()] for each in (signals, noises, totals))
    return Regression(
        basis @ (signal * told / total),
        signal,
        noise,
        basis * (seen / total) @ basis.T,
        basis * np.sqrt(seen * noise) / total,
    )


def informative(points: Array, most: int) -> list[int]:
    """Rows chosen one by one, each the least known given those before: a pivoted Cholesky factorisation."""
    if len(points) <= most:
        return list(range(len(points)))
    factor, unknown, chosen = np.zeros((most, len(points))), np.ones(len(points)), []
    for row in range(most):
        best = int(unknown.argmax())
        column = np.exp(-((points - points[best]) ** 2).sum(axis=1) / 2) - factor[:row, best] @ factor[:row]
        factor[row] = column / np.sqrt(unknown[best] + _ROUGH**2)
        unknown -= factor[row] ** 2
        unknown[best] = -np.inf
        chosen.append(best)
    return sorted(chosen)
