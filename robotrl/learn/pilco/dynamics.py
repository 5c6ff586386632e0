"""What one decision does to the state, as Gaussian processes. All is in the policy's typical units.

A state x holds the signals, then the last command. With u the next command and g the processes' outputs,

    x′ = carry·x + push·u + mix·g + drift

A position changes by the mean of its two speeds, so its process has only the small remainder to learn.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from robotrl.learn.gaussian_process import Belief, most_probable, squared_exponential
from robotrl.robot.observation import Features
from robotrl.types import Array

_BELIEF = Belief(3.0, noise=0.04, length_spread=1.0, kernel=squared_exponential, noise_spread=1.5)
# What remains of a position's change is mostly the sensor's noise, which short lengths would fit.
_REMAINDER = replace(_BELIEF, length=2.0, noise=0.5, length_spread=0.2)
_FIT_STEPS = 60
_LEAST_SPREAD = 1e-4
_DELAY_EVIDENCE = 3.0  # nats for each output


@dataclass(frozen=True)
class Steps:
    """A row for each decision."""

    before: Array
    after: Array  # ends with the command that was applied
    rewards: Array | None  # if they are to be learnt


@dataclass(frozen=True)
class Kernels:
    """Output e has the mean Σᵢ beta[e, i]·signal[e]·exp(−|(x − points[i]) / lengths[e]|² / 2)."""

    points: Array
    lengths: Array
    signal: Array  # a variance
    beta: Array


class Dynamics:
    def __init__(self, features: Features, commands: int, step_s: float, steps: Steps, most: int) -> None:
        """It keeps the `most` steps that say most."""
        self.features, self.commands = features, commands
        targets = self._targets(step_s, steps)
        seen = np.hstack([features.of(steps.before), steps.after[:, -commands:]])
        idle = {signal.name for signal in features.signals if signal.idle}
        last = {signal.name for signal in features.signals[-commands:]}
        integrated = {signal.rate_of for signal in features.signals}
        # With a reward to learn, the first command's place is the reward's.
        beliefs = [
            _REMAINDER if s.name in integrated else _BELIEF for s in features.signals[: targets.shape[1]]
        ]
        fits: list[tuple[Any, ...]] = []
        for left_out in (idle | last, idle):
            # `columns` are of the features followed by the command.
            columns = np.flatnonzero([name not in left_out for name in features.names] + [True] * commands)
            rows = informative(seen[:, columns] / _BELIEF.length, most)
            x, y = seen[rows][:, columns], targets[rows]
            logs, costs = zip(
                *(most_probable(x, *pair, _FIT_STEPS) for pair in zip(y.T, beliefs, strict=True)), strict=True
            )
            fits.append((sum(costs) + _DELAY_EVIDENCE * len(fits), columns, x, y, np.array(logs)))
        # The last command is an input only if the data show that it still acts.
        self.delayed = fits[1][0] < fits[0][0]
        _, self.columns, x, self.targets, logs_by_output = fits[self.delayed]
        lengths, (signal, self.noise) = np.exp(logs_by_output[:, :-2]), np.exp(2 * logs_by_output[:, -2:].T)
        eye = np.eye(len(x))
        self.inverse = np.array(
            [
                cho_solve(cho_factor(s * squared_exponential(cdist(x / ls, x / ls))[0] + n * eye), eye)
                for ls, s, n in zip(lengths, signal, self.noise, strict=True)
            ]
        )
        self.kernels = Kernels(x, lengths, signal, np.einsum("eij,je->ei", self.inverse, self.targets))

    def inputs(self, features: Array, commands: Array) -> Array:
        return np.concatenate([features, commands], axis=1)[:, self.columns]

    def following(self, states: Array, commands: Array, outputs: Array) -> Array:
        return np.asarray(states @ self.carry.T + commands @ self.push.T + outputs @ self.mix.T + self.drift)

    def likeliest(self, states: Array, commands: Array) -> Array:
        """The next states by the processes' means."""
        inputs, kernels = self.inputs(self.features.of(states), commands), self.kernels
        outputs = [
            np.exp(-cdist(inputs / lengths, kernels.points / lengths, "sqeuclidean") / 2) @ beta
            for lengths, beta in zip(kernels.lengths, kernels.beta, strict=True)
        ]
        return self.following(states, commands, np.transpose(outputs) * kernels.signal)

    def _targets(self, step_s: float, steps: Steps) -> Array:
        """Set the matrices above, and give the outputs that explain the steps, each with a spread of one."""
        features, size = self.features, len(self.features.signals)
        moving, names = size - self.commands, [signal.name for signal in features.signals]
        self.carry, self.push = np.diag(np.arange(size) < moving).astype(float), np.eye(size)[:, moving:]
        mix = np.eye(size)[:, :moving]
        for rate, signal in enumerate(features.signals):
            if signal.rate_of in names:
                position = names.index(signal.rate_of)
                self.carry[position, rate] = step_s * features.scale[rate] / features.scale[position]
                mix[position, rate] = self.carry[position, rate] / 2
        changes = (steps.after - steps.before @ self.carry.T)[:, :moving]
        targets = np.linalg.solve(mix[:moving], changes.T).T
        reward = np.zeros(moving)
        if steps.rewards is not None:
            targets, mix = np.column_stack([targets, steps.rewards]), np.column_stack([mix, np.zeros(size)])
            reward = np.append(reward, 1.0)
        self.reward = reward  # reward·g is the step's learnt reward, in its own spreads
        # A sensor that never changes must not be scaled up to noise.
        spread = np.maximum(targets.std(axis=0), _LEAST_SPREAD)
        self.mix, self.drift = mix * spread, mix @ targets.mean(axis=0)
        return np.asarray((targets - targets.mean(axis=0)) / spread)


def informative(points: Array, most: int) -> list[int]:
    """Rows chosen one by one, each the least known given those before: a pivoted Cholesky factorisation."""
    if len(points) <= most:
        return list(range(len(points)))
    factor, unknown, chosen = np.zeros((most, len(points))), np.ones(len(points)), []
    for row in range(most):
        best = int(unknown.argmax())
        column = np.exp(-((points - points[best]) ** 2).sum(axis=1) / 2) - factor[:row, best] @ factor[:row]
        factor[row] = column / np.sqrt(unknown[best] + _BELIEF.noise**2)
        unknown -= factor[row] ** 2
        unknown[best] = -np.inf
        chosen.append(best)
    return sorted(chosen)
