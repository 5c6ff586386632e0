"""Predict a trial as the paper does: one Gaussian a step, with exact moments and analytic gradients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robotrl.learn.pilco.costs import Cost
from robotrl.learn.pilco.dynamics import Kernels
from robotrl.learn.pilco.gaussians import Chain, KernelSums, sines
from robotrl.learn.pilco.inference import Inference
from robotrl.policies.feedback import Law
from robotrl.types import Array, Rng


@dataclass(frozen=True)
class MomentMatching(Inference):
    """A Gaussian cannot be clipped, so this leaves out `stride` and `reach`."""

    def cost(self, params: Array, costs: Sequence[Cost], rng: Rng) -> tuple[float, Array]:
        gradient = np.zeros_like(params)
        chain, total, _ = self._fly(self.policy.law(params), costs, self.policy.law(gradient))
        chain.go_back()
        return total / self.horizon, gradient / self.horizon

    def bands(self, params: Array, rng: Rng) -> Array:
        states = self._fly(self.policy.law(params), (), self.policy.law(np.zeros_like(params)))[2]
        return np.array([states[:, 0] + z * np.sqrt(abs(states[:, 1])) for z in (-1.96, 0.0, 1.96)])

    def _fly(self, law: Law, costs: Sequence[Cost], gradient: Law) -> tuple[Chain, float, Array]:
        """The chain holds the state x and its features f, followed by whatever is being worked out."""
        dynamics, commands = self.dynamics, self.dynamics.commands
        size, both = len(self.start), len(self.start) + len(dynamics.features.names)
        processes, outputs = (
            KernelSums(dynamics.kernels, dynamics.inverse, dynamics.noise),
            len(dynamics.noise),
        )
        # From (x, f, u): to (x, u, the processes' inputs). Then from (x, u, g): to x′.
        eye = np.eye(both + commands)
        to_inputs = np.vstack([eye[:size], eye[both:], dynamics.reads @ eye[size:]])
        to_next = np.hstack([dynamics.carry, dynamics.push, dynamics.mix])
        # The slopes by the outputs' means are known only at the end, and are filled in then.
        means, by_means = np.zeros((2, self.horizon, size + commands + outputs))
        chain, total = Chain(self.start, np.diag(self.spread**2)), 0.0
        states = [(self.start, self.spread**2)]
        self._add_features(chain)
        for step in range(self.horizon):
            self._add_command(chain, law, gradient, step)
            chain.linear(to_inputs)
            chain.replace_last(len(dynamics.reads), processes)
            means[step] = chain.mean
            chain.charge(by_means[step], np.zeros((size + commands + outputs,) * 2))
            chain.linear(to_next, dynamics.drift)
            states.append((chain.mean, np.diag(chain.covariance)))
            self._add_features(chain)
            by_mean, by_covariance = np.zeros(both), np.zeros((both, both))
            for cost in costs:
                value, slope, curve = cost.expected(chain.mean[size:], chain.covariance[size:, size:])
                total += value
                by_mean[size:] += slope
                by_covariance[size:, size:] += curve
            chain.charge(by_mean, by_covariance)
        earned, slopes = self.earned(means[:, None, -outputs:])
        by_means[:, -outputs:] = -slopes[:, 0]
        return chain, total - float(earned[0]), np.array(states)

    def _add_features(self, chain: Chain) -> None:
        features, eye = self.dynamics.features, np.eye(len(chain.mean))
        angles = eye[features.angles]
        rows = np.vstack([eye, eye[features.plain], angles, angles])
        chain.linear(rows, np.repeat([0.0, np.pi / 2], [len(rows) - len(angles), len(angles)]))
        chain.replace_last(2 * len(angles), sines)

    def _add_command(self, chain: Chain, law: Law, gradient: Law, step: int = 0) -> None:
        size, both, commands = len(self.dynamics.carry), len(chain.mean), len(law.bias)
        if len(law.sharpness):

            def learn_sharpness(by_rows: Array, _: Array) -> None:
                gradient.sharpness[:] += np.diag(by_rows[both:, size:])

            def learn_bumps(by_points: Array, by_beta: Array) -> None:
                gradient.centres[:] += by_points * law.sharpness
                gradient.sharpness[:] += (by_points * law.centres).sum(axis=0)
                gradient.weights[:] += by_beta

            eye = np.eye(both)
            chain.linear(np.vstack([eye, law.sharpness[:, None] * eye[size:]]), 0.0, learn_sharpness)
            bumps = Kernels(
                law.centres * law.sharpness, np.ones_like(law.gains), np.ones(commands), law.weights
            )
            chain.replace_last(both - size, KernelSums(bumps), learn_bumps)

        def learn_gains(by_rows: Array, by_shift: Array) -> None:
            gradient.gains[:] += by_rows[both:, size:both]
            gradient.bias[:] += by_shift[both:]

        rows = np.eye(both + commands, len(chain.mean))
        rows[both:, size:both] = law.gains
        chain.linear(rows, np.concatenate([np.zeros(both), law.bias]), learn_gains)
        eye = np.eye(both + commands)
        chain.linear(np.vstack([eye, 3 * eye[both:]]))
        chain.replace_last(2 * commands, sines)
        eye = np.eye(both + 2 * commands)
        squashed = (9 * eye[both:-commands] + eye[-commands:]) / 8
        shift = np.pad(self.ramped(step, np.zeros(commands)), (both, 0))
        chain.linear(np.vstack([eye[:both], self.grown[step] * squashed]), shift)
