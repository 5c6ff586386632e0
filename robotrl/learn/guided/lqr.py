"""Time-varying linear-Gaussian controllers, improved by LQR under a bound on the KL divergence.

A state is x, an action is u, and z is the two joined. Many conditions share one model of the dynamics, and are
solved side by side: their arrays are (conditions, steps, …).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robotrl.types import Array

_LOG_ETA = (-12.0, 12.0)  # the range searched for the bound's multiplier
_BISECTIONS = 10
_NUDGE = 0.02  # wide enough to average over a network's kinks


class LinearDynamics(NamedTuple):
    """x′ ~ N(F·z + f, noise), with a row for each step."""

    F: Array
    f: Array
    noise: Array


class QuadraticCost(NamedTuple):
    """½ zᵀCz + cᵀz at each step."""

    C: Array
    c: Array


class LinearGaussian(NamedTuple):
    """u ~ N(K·x + k, precision⁻¹) at each step."""

    K: Array
    k: Array
    precision: Array


class Gaussian(NamedTuple):
    mean: Array
    covariance: Array


def backward(dynamics: LinearDynamics, cost: QuadraticCost) -> LinearGaussian:
    """The controllers with the least expected cost minus entropy. Their means are those of LQR."""
    (conditions, steps, size), n = cost.c.shape, dynamics.f.shape[1]
    V, v = np.zeros((conditions, n, n)), np.zeros((conditions, n))
    gains, precision = (np.empty((conditions, steps, size - n, width)) for width in (n + 1, size - n))
    for t in reversed(range(steps)):
        F = dynamics.F[t]
        Q, q = cost.C[:, t] + F.T @ V @ F, cost.c[:, t] + (V @ dynamics.f[t] + v) @ F
        precision[:, t] = Q[:, n:, n:]
        gains[:, t] = -np.linalg.solve(Q[:, n:, n:], np.dstack([Q[:, n:, :n], q[:, n:]]))
        change = Q[:, :n, n:] @ gains[:, t]
        V, v = Q[:, :n, :n] + change[..., :n], q[:, :n] + change[..., n]
        V = (V + V.mT) / 2
    return LinearGaussian(gains[..., :n], gains[..., n], precision)


def forward(dynamics: LinearDynamics, controller: LinearGaussian, start: Gaussian) -> Gaussian:
    """The distribution of the state at each step."""
    (conditions, steps, _, n), spreads = controller.K.shape, np.linalg.inv(controller.precision)
    A, B = dynamics.F[..., :n], dynamics.F[..., n:]
    closed, drift = A + B @ controller.K, dynamics.f + times(B, controller.k)
    added = B @ spreads @ B.mT + dynamics.noise
    means, covariances = np.empty((conditions, steps, n)), np.empty((conditions, steps, n, n))
    mean, covariance = start
    for t in range(steps):
        means[:, t], covariances[:, t] = mean, covariance
        mean = times(closed[:, t], mean) + drift[:, t]
        covariance = closed[:, t] @ covariance @ closed[:, t].mT + added[:, t]
    return Gaussian(means, covariances)


def divergence(new: LinearGaussian, old: LinearGaussian, states: Gaussian) -> Array:
    """KL(new ‖ old) of each condition's whole trajectory, in nats. `states` are those that `new` visits."""
    gap, ratio = new.K - old.K, np.linalg.solve(new.precision, old.precision)
    shift = times(gap, states.mean) + new.k - old.k
    of_means = (shift * times(old.precision, shift)).sum(-1) + (
        (old.precision @ gap) * (gap @ states.covariance)
    ).sum((-1, -2))
    of_spreads = np.trace(ratio, axis1=-1, axis2=-2) - shift.shape[-1] - np.linalg.slogdet(ratio)[1]
    return np.asarray((of_means + of_spreads).sum(axis=1) / 2)


def improve(
    dynamics: LinearDynamics, cost: QuadraticCost, old: LinearGaussian, start: Gaussian, bound: float
) -> LinearGaussian:
    """The controllers with the least expected cost, each within `bound` nats of its `old` one.

    They minimise cost/η − log old − entropy. A larger η takes a shorter step, so bisection finds it.
    """
    # The action's distance from the old mean is gap·z − k.
    gap = np.concatenate([-old.K, np.broadcast_to(np.eye(old.k.shape[-1]), old.precision.shape)], axis=-1)
    pull = gap.mT @ old.precision
    C, c = pull @ gap, -times(pull, old.k)

    def stepped(log_eta: Array) -> LinearGaussian:
        weight = np.exp(-log_eta)[:, None, None]
        return backward(dynamics, QuadraticCost(C + weight[..., None] * cost.C, c + weight * cost.c))

    low, high = (np.full(len(old.k), end) for end in _LOG_ETA)
    for _ in range(_BISECTIONS):
        new = stepped(middle := (low + high) / 2)
        within = divergence(new, old, forward(dynamics, new, start)) <= bound
        low, high = np.where(within, low, middle), np.where(within, middle, high)
    return stepped(high)


def linearised(
    policy: Callable[[Array], Array], dynamics: LinearDynamics, starts: Array, noise: float
) -> tuple[LinearGaussian, Array]:
    """A policy with this much noise, about the states that the dynamics predict for its mean; and those states.

    It takes states (conditions, any number, n).
    """
    n = starts.shape[1]
    state, nudges, rows = starts, _NUDGE * np.vstack([np.zeros(n), np.eye(n), -np.eye(n)]), []
    for F, f in zip(dynamics.F, dynamics.f, strict=True):
        actions = policy(state[:, None] + nudges)
        K = (actions[:, 1 : n + 1] - actions[:, n + 1 :]).mT / (2 * _NUDGE)
        rows.append((state, K, actions[:, 0] - times(K, state)))
        state = np.hstack([state, actions[:, 0]]) @ F.T + f
    states, K, k = (np.stack(each, axis=1) for each in zip(*rows, strict=True))
    return LinearGaussian(K, k, np.tile(np.eye(k.shape[-1]) / noise**2, (*k.shape[:2], 1, 1))), states


def times(matrices: Array, vectors: Array) -> Array:
    return np.asarray((matrices @ vectors[..., None])[..., 0])
