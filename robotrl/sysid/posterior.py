"""A posterior over a simulator's unknowns, by iterated posterior linearisation (García-Fernández et al. 2015).

A walker's replay changes abruptly whenever a foot lands a moment sooner, so derivatives mislead. Instead the trial is
replayed on a batch of robots from the posterior, and the signals are regressed on them. The prior and each signal's
error have heavy tails: one servo may be half as strong as the rest, and one sensor unlike any simulated one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from robotrl.sysid.evidence import Signal
from robotrl.types import Array, Json, Rng

_FREEDOM = 3.0  # of the prior's Student's t
_REWEIGHTINGS = 8
_LONGEST_STEP = 2.5  # in prior standard deviations
_REMEMBERED = 0.7  # of earlier trials, at each new one: the battery drains, and each gait meets other flaws
_LEAST_SPREAD = 0.15  # of the prior's: closer than this, a batch's differences are mostly chance


@dataclass(frozen=True)
class Posterior:
    """The trials' likelihood is Gaussian, with this `information` matrix and that times its mean as the `pull`."""

    information: Array
    pull: Array
    mean: Array

    @classmethod
    def prior(cls, size: int) -> Self:
        return cls(np.zeros((size, size)), np.zeros(size), np.zeros(size))

    @classmethod
    def of(cls, data: Json) -> Self:
        return cls(**{name: np.array(values) for name, values in data.items()})

    def as_json(self) -> Json:
        return {name: getattr(self, name).round(4).tolist() for name in ("information", "pull", "mean")}

    @cached_property
    def covariance(self) -> Array:
        return np.linalg.inv(self.information + _prior_precision(self.mean)).astype(float)

    @cached_property
    def _root(self) -> Array:
        return np.linalg.cholesky(self.covariance + _LEAST_SPREAD**2 * np.eye(len(self.mean))).astype(float)

    def at(self, normals: Array) -> Array:
        """Points, from rows of standard normal numbers."""
        return np.asarray(self.mean + normals @ self._root.T)

    def design(self, count: int, rng: Rng) -> Array:
        """Points with just its mean and covariance, which makes the most of a regression."""
        normals = rng.standard_normal((count, len(self.mean)))
        return self.at(np.linalg.qr(normals - normals.mean(axis=0))[0] * np.sqrt(count))

    def faded(self) -> "Posterior":
        return Posterior(_REMEMBERED * self.information, _REMEMBERED * self.pull, self.mean)

    def given(self, points: Array, signals: Sequence[Signal]) -> "Posterior":
        """With one more trial, which was replayed at these points."""
        middle, (count, size) = points.mean(axis=0), points.shape
        solver = np.linalg.pinv(points - middle)
        columns = []  # each signal's slopes, the robot's distance from the replays' mean, and their scatter
        for signal in signals:
            robot, replays = signal.values[0].T, signal.values[1:].transpose(2, 0, 1)
            centred = replays - replays.mean(axis=1, keepdims=True)
            slopes = solver @ centred
            scatter = ((centred - (points - middle) @ slopes) ** 2).mean(axis=2).sum(axis=1)
            columns.append((slopes, robot - replays.mean(axis=1), scatter / max(count - size - 1, 1)))
        mean = middle
        for number in range(_REWEIGHTINGS):
            information, pull, chance = np.zeros((size, size)), np.zeros(size), 0.0
            for signal, (slopes, gap, scatter) in zip(signals, columns, strict=True):
                # At first each signal is believed, so that a large difference is not taken for a bad sensor.
                left = ((gap - (mean - middle) @ slopes) ** 2).mean(axis=1) * bool(number)
                unexplained = left if gap.shape[1] > 1 else left / _FREEDOM
                weights = signal.readings / (signal.error**2 + np.maximum(scatter, unexplained))
                weighted = slopes * (weights / gap.shape[1])[:, None, None]
                information += (weighted @ slopes.mT).sum(axis=0)
                pull += (weighted @ gap[..., None]).sum(axis=0)[:, 0]
                chance += weights @ scatter
            # Scatter alone gives a regression slopes. They damp the step, as they should, but are no information.
            pull += self.pull + information @ middle
            step = np.linalg.solve(self.information + information + _prior_precision(mean), pull) - middle
            mean = middle + step / max(abs(step).max() / _LONGEST_STEP, 1.0)
        values, vectors = np.linalg.eigh(information - chance * solver @ solver.T)
        information = self.information + vectors * np.maximum(values, 0) @ vectors.T
        return Posterior(information, (information + _prior_precision(mean)) @ mean, mean)


def _prior_precision(point: Array) -> Array:
    """Of the Gaussian that touches Student's t here, and is never narrower than the standard one."""
    return np.diag(np.minimum((_FREEDOM + 1) / (_FREEDOM + point**2), 1.0))
