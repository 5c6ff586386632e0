"""Predict a trial by many sampled ones, and differentiate back through them (after MC-PILCO, Amadio et al. 2022).

Each particle lives in one whole function drawn from the posterior (Wilson et al. 2020): a draw from the prior, by
random Fourier features, plus the kernel sum that makes it agree with the data. So a step costs O(points).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robotrl.learn.pilco.costs import Cost
from robotrl.learn.pilco.dynamics import FAST, Dynamics
from robotrl.learn.pilco.inference import Inference
from robotrl.policies.feedback import Law, squash
from robotrl.types import Array, Rng

_WAVES = 32


class Draws:
    """One function for each particle."""

    def __init__(self, dynamics: Dynamics, count: int, rng: Rng) -> None:
        kernels = dynamics.kernels
        (outputs, inputs), points = kernels.lengths.shape, kernels.points
        waves = rng.standard_normal((outputs, inputs, _WAVES)) / kernels.lengths[..., None]
        phases = rng.uniform(0, 2 * np.pi, (outputs, 1, _WAVES))
        sizes = (
            rng.standard_normal((outputs, count, _WAVES))
            * np.sqrt(2 * kernels.signal / _WAVES)[:, None, None]
        )
        self._waves, self._phases, self._sizes = (a.astype(FAST) for a in (waves, phases, sizes))
        self._slopes = -self._waves.transpose(0, 2, 1).copy()
        prior = self._sizes @ np.cos(points.astype(FAST) @ self._waves + self._phases).transpose(0, 2, 1)
        noise = rng.standard_normal(prior.shape) @ dynamics.doubt.mT
        beta = (kernels.beta[:, None] - prior @ dynamics.inverse - noise) * kernels.signal[:, None, None]
        self._kernels, self._beta, self._precision = (
            kernels,
            beta.astype(FAST),
            kernels.lengths[:, None] ** -2.0,
        )
        # With this, one product gives each value with its slopes.
        self._points = np.column_stack([points, np.ones(len(points))]).astype(FAST)

    def __call__(self, inputs: Array) -> tuple[Array, Array]:
        """Values (outputs, particles), and slopes (outputs, particles, inputs)."""
        terms = self._kernels.at(inputs)
        terms *= self._beta
        sums = terms @ self._points
        angles = inputs.astype(FAST) @ self._waves + self._phases
        values = sums[..., -1] + np.vecdot(self._sizes, np.cos(angles))
        slopes = (sums[..., :-1] - sums[..., -1:] * inputs) * self._precision
        return values, slopes + (self._sizes * np.sin(angles)) @ self._slopes


@dataclass(frozen=True)
class _Flight:
    """Arrays run by step, then by particle."""

    states: Array
    features: Array
    bumps: Array
    drives: Array
    free: Array  # whether the limits left the command alone
    trailing: Array  # whether the speed limit tied it to the last
    outputs: Array
    slopes: Array


@dataclass(frozen=True)
class Particles(Inference):
    count: int = 32
    # A particle that tumbles has a huge, useless gradient. None may pull harder than this many medians.
    most_pull: float = np.inf

    def cost(self, params: Array, costs: Sequence[Cost], rng: Rng) -> tuple[float, Array]:
        dynamics, law = self.dynamics, self.policy.law(params)
        flight, commands = self._fly(law, rng), dynamics.commands
        features, size = flight.features, flight.features.shape[-1]
        value, by_features, by_outputs = self._charged(flight, costs)
        squash_slopes = (9 * np.cos(flight.drives) + 3 * np.cos(3 * flight.drives)) / 8 * flight.free
        squash_slopes *= self.grown[:, None, None]
        by_drive, sharp = np.empty_like(flight.drives), law.sharpness**2
        pull = dynamics.features.back(features[-1], by_features[-1])
        for step in reversed(range(self.horizon)):
            by_inputs = (
                np.einsum("pe,epi->pi", pull @ dynamics.mix + by_outputs[step], flight.slopes[step])
                @ dynamics.reads
            )
            by_command = by_inputs[:, size:] + pull[:, -commands:]
            by_drive[step] = by_command * squash_slopes[step]
            slopes = by_features[step] + by_inputs[:, :size] + by_drive[step] @ law.gains
            if len(sharp):
                by_bumps = by_drive[step] @ law.weights * flight.bumps[step]
                slopes += (
                    by_bumps @ law.centres - by_bumps.sum(axis=1, keepdims=True) * features[step]
                ) * sharp
            pull = pull @ dynamics.carry + dynamics.features.back(features[step], slopes)
            pull[:, -commands:] += by_command * flight.trailing[step]
        if self.most_pull < np.inf:
            pulls = np.sqrt((by_drive**2).sum(axis=(0, 2))) + 1e-300
            by_drive *= (np.minimum(self.most_pull * np.median(pulls), pulls) / pulls)[:, None]
        samples = self.horizon * self.count
        gradient = _by_params(
            law, *(a.reshape(samples, a.shape[-1]) for a in (features[:-1], flight.bumps, by_drive))
        )
        return value, gradient / samples

    def value(self, params: Array, costs: Sequence[Cost], rng: Rng) -> float:
        return self._charged(self._fly(self.policy.law(params), rng), costs)[0]

    def bands(self, params: Array, rng: Rng) -> Array:
        return np.quantile(self._fly(self.policy.law(params), rng).states, [0.025, 0.5, 0.975], axis=1)

    def visited(self, params: Array, rng: Rng) -> Array:
        """The features that the controller meets, a row each."""
        return np.vstack(list(self._fly(self.policy.law(params), rng).features))

    def _charged(self, flight: _Flight, costs: Sequence[Cost]) -> tuple[float, Array, Array]:
        """The mean cost of a step, and the slopes of their sum by the features and by the outputs."""
        earned, by_outputs = self.earned(flight.outputs)
        total, by_features = -float(earned.sum()), np.zeros_like(flight.features)
        for cost in costs:
            values, slopes = cost.sampled(flight.features[1:])
            total += float(values.sum())
            by_features[1:] += slopes
        return total / (self.horizon * self.count), by_features, -by_outputs

    def _fly(self, law: Law, rng: Rng) -> _Flight:
        dynamics = self.dynamics
        draws = Draws(dynamics, self.count, rng)
        jolts = rng.standard_normal((self.horizon, self.count, len(dynamics.noise))) * np.sqrt(dynamics.noise)
        states = [rng.normal(self.start, self.spread, (self.count, len(self.start)))]
        features, rows = [dynamics.features.of(states[0])], []
        for step, jolt in enumerate(jolts):
            bumps = law.bumps(features[-1])
            drive = law.drive(features[-1], bumps)
            allowed, command = self.limited(wanted := self.ramped(step, squash(drive)), states[-1])
            values, slopes = draws(dynamics.inputs(features[-1], command))
            outputs = values.T + jolt
            states.append(dynamics.following(states[-1], command, outputs))
            features.append(dynamics.features.of(states[-1]))
            rows.append((bumps, drive, command == wanted, command != allowed, outputs, slopes))
        return _Flight(np.array(states), np.array(features), *map(np.array, zip(*rows, strict=True)))


def _by_params(law: Law, features: Array, bumps: Array, by_drive: Array) -> Array:
    parts = [by_drive.sum(axis=0), by_drive.T @ features, by_drive.T @ bumps]
    if len(law.sharpness):
        by_bumps = by_drive @ law.weights * bumps
        each, moments = by_bumps.sum(axis=0)[:, None], by_bumps.T @ features
        squares = by_bumps.sum(axis=1) @ features**2 + np.sum(
            law.centres * (each * law.centres - 2 * moments), axis=0
        )
        parts += [(moments - each * law.centres) * law.sharpness**2, -squares * law.sharpness]
    return np.concatenate([part.ravel() for part in parts])
