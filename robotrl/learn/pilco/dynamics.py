"""What one decision does to the state, as Gaussian processes. All is in the policy's typical units.

A state x holds the signals, then the last command. With u the next command and g the processes' outputs,

    x′ = carry·x + push·u + mix·g + drift

A position changes by the mean of its two speeds, so its process has only the small remainder to learn.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from robotrl.learn.gaussian_process import Belief, most_probable, squared_exponential
from robotrl.learn.pilco.sparse import informative, regression, unit_kernel
from robotrl.policies.feedback import PHASE
from robotrl.robot.observation import Features
from robotrl.types import Array

# Its sines and exponentials are several times faster, and its error is far below the noise.
FAST: Any = np.float32
_BELIEF = Belief(3.0, noise=0.04, length_spread=1.0, kernel=squared_exponential, noise_spread=1.5)
# What remains of a position's change is mostly the sensor's noise, which short lengths would fit.
_REMAINDER = replace(_BELIEF, length=2.0, noise=0.5, length_spread=0.2)
# Rewards and currents change abruptly as a foot meets the floor, and are noisy.
_ROUGH = replace(_BELIEF, length=1.0, noise=0.4, length_spread=0.4, noise_spread=0.7)
_FIT_STEPS, _SHAPING_STEPS = 30, 120
_PRIOR_ERROR = 0.1  # what is expected of a prior mean, in an output's spreads
_HEAT_COST = 16.0  # for each step, in the reward's spreads, at about twice the heat aimed at
_DIFFERENCE = 4.0  # spreads of a difference to its typical unit
_OPTIMISM, _CAUTION = 0.5, 0.5  # standard deviations
_LEAST_SPREAD = 1e-4
_DELAY_EVIDENCE = 3.0  # nats for each output


@dataclass(frozen=True)
class Steps:
    """A row for each decision."""

    before: Array
    after: Array  # ends with the command that was applied
    # If they are to be learnt: the reward, then for a gait each servo's RMS current as a share of the aim.
    rewards: Array | None


@dataclass(frozen=True)
class Kernels:
    """Output e has the mean Σᵢ beta[e, i]·signal[e]·exp(−|(x − points[i]) / lengths[e]|² / 2)."""

    points: Array
    lengths: Array
    signal: Array  # a variance
    beta: Array

    def at(self, inputs: Array) -> Array:
        """(outputs, samples, points): the exponentials."""
        powers = np.concatenate([inputs, inputs * inputs, inputs[:, :1] ** 0], axis=1, dtype=FAST)
        terms = powers @ self._exponent
        return np.asarray(np.exp(terms, out=terms))

    @cached_property
    def _exponent(self) -> Array:
        """With this, one product gives every exponent."""
        precision = self.lengths[:, None] ** -2.0
        own = -(self.points**2 * precision).sum(axis=2, keepdims=True) / 2
        halves = np.broadcast_to(-precision / 2, (len(own), *self.points.shape))
        return np.concatenate([self.points * precision, halves, own], axis=2, dtype=FAST).mT.copy()


class Dynamics:
    def __init__(
        self,
        features: Features,
        commands: int,
        step_s: float,
        steps: Steps,
        most: int,
        prior: Steps | None = None,
        goals: bool = False,
    ) -> None:
        """Every step counts, through the `most` points that say most (a projected process).

        Steps that were imagined give the processes their `prior` mean. The real ones then correct it.
        The commands are `goals` if they are positions.
        """
        self.features, self.commands = features, commands
        # The processes' shapes are learnt from the steps that cover more.
        shaping = prior or steps
        targets = self._targets(step_s, shaping)
        shaped, real = (np.hstack([features.of(s.before), s.after[:, -commands:]]) for s in (shaping, steps))
        logs = self._shapes(shaped, targets(shaping), goals)
        shaped, real = shaped @ self.reads.T, real @ self.reads.T
        lengths = np.exp(logs[:, :-2])
        offered = np.vstack([real, shaped]) if prior else real
        points = offered[informative(offered / np.quantile(lengths, 0.25, axis=0), most)]
        fits = []
        for own, imagined, measured in zip(logs, targets(shaping).T, targets(steps).T, strict=True):
            at, x, usual = points / np.exp(own[:-2]), real / np.exp(own[:-2]), own[-2:]
            mean = np.zeros(len(points))
            if prior:
                mean = regression(at, shaped / np.exp(own[:-2]), imagined, usual).beta
                measured = measured - unit_kernel(x, at) @ mean
                usual = np.log([_PRIOR_ERROR, np.hypot(measured.std(), _BELIEF.noise / 4)])
            fit = regression(at, x, measured, usual)
            fits.append(fit._replace(beta=fit.beta + mean))
        beta, signal, self.noise, self.inverse, self.doubt = map(np.array, zip(*fits, strict=True))
        self.kernels = Kernels(points, lengths, signal, beta / signal[:, None])

    def _shapes(self, seen: Array, targets: Array, goals: bool) -> Array:
        """Choose the inputs, and give each output's logs of its length scales, its signal and its noise."""
        signals, commands = self.features.signals, self.commands
        idle = {s.name + part for s in signals if s.idle for part in ("", "_sin", "_cos")}
        last, integrated = {s.name for s in signals[-commands:]}, {s.rate_of for s in signals}
        beliefs = [_REMAINDER if signals[n].name in integrated else _BELIEF for n in self._learnt]
        beliefs += [_ROUGH if goals else _BELIEF] * (targets.shape[1] - len(beliefs))
        rows = np.unique(np.linspace(0, len(seen) - 1, _SHAPING_STEPS).round().astype(int))
        every = self._differences(seen) if goals else np.eye(seen.shape[1])
        fits: list[tuple[Any, ...]] = []
        for left_out in (idle | last, idle):
            reads = every[[name not in left_out for name in self.features.names] + [True] * commands]
            x, y = seen[rows] @ reads.T, targets[rows]
            logs, costs = zip(
                *(most_probable(x, *pair, _FIT_STEPS) for pair in zip(y.T, beliefs, strict=True)), strict=True
            )
            fits.append((sum(costs) + _DELAY_EVIDENCE * len(fits), reads, np.array(logs)))
        # The last command is an input only if the data show that it still acts.
        self.delayed = fits[1][0] < fits[0][0]
        # `reads` has a row for each input, by the features and then the command.
        _, self.reads, found = fits[self.delayed]
        return np.asarray(found)

    def _differences(self, seen: Array) -> Array:
        """A goal acts by its change, and the last by its lead over the joint. Both are small beside the goals."""
        features, eye = self.features, np.eye(seen.shape[1])
        rows, signals = eye.copy(), {signal.name: signal for signal in features.signals}
        for new, goal in enumerate(features.signals[-self.commands :], len(features.names)):
            last, joint = features.names.index(goal.name), goal.name.replace("_command", "_position")
            rows[new] -= eye[last]
            if joint in features.names:
                rows[last] -= signals[joint].scale / goal.scale * eye[features.names.index(joint)]
            spreads = (seen @ rows[[new, last]].T).std(axis=0)
            rows[[new, last]] /= np.maximum(_DIFFERENCE * spreads, 0.01)[:, None]
        return rows

    def inputs(self, features: Array, commands: Array) -> Array:
        return np.asarray(np.concatenate([features, commands], axis=1) @ self.reads.T)

    def following(self, states: Array, commands: Array, outputs: Array) -> Array:
        return np.asarray(states @ self.carry.T + commands @ self.push.T + outputs @ self.mix.T + self.drift)

    def means(self, features: Array, commands: Array) -> Array:
        """(samples, outputs)."""
        kernels = self.kernels
        sums = kernels.at(self.inputs(features, commands)) @ kernels.beta[..., None].astype(FAST)
        return np.asarray(sums[..., 0].T * kernels.signal)

    def optimistic(self, features: Array, commands: Array) -> Array:
        """The means; but the learnt reward and the currents are higher where they are in doubt."""
        outputs, inputs = self.means(features, commands), self.inputs(features, commands)
        kernels = self.kernels
        for output in range(len(self._learnt), len(self.noise)):
            lengths, signal = kernels.lengths[output], kernels.signal[output]
            cross = signal * unit_kernel(inputs / lengths, kernels.points / lengths)
            doubt = np.sqrt(np.maximum(signal - np.vecdot(cross @ self.inverse[output], cross), 0))
            outputs[:, output] += (_OPTIMISM if output == len(self._learnt) else _CAUTION) * doubt
        return outputs

    def earned(self, outputs: Array) -> tuple[Array, Array]:
        """For (steps, samples, outputs): each sample's sum of learnt rewards, in their own spreads, and its slopes.

        It loses for each servo whose mean square current over those steps is above the aim.
        """
        first, slopes, (mean, spread) = len(self._learnt), np.zeros_like(outputs), self._currents
        currents = mean + spread * outputs[..., first + 1 :]
        excess = np.maximum((currents**2).mean(axis=0) - 1, 0)
        slopes[..., first : first + 1] = 1.0
        slopes[..., first + 1 :] = -_HEAT_COST * 2 * excess / np.hypot(1, excess) * currents * spread
        loss = _HEAT_COST * len(outputs) * (np.hypot(1, excess) - 1).sum(axis=1)
        return outputs[..., first : first + 1].sum(axis=(0, 2)) - loss, slopes

    def likeliest(self, states: Array, commands: Array) -> Array:
        """The next states by the processes' means."""
        return self.following(states, commands, self.means(self.features.of(states), commands))

    def _targets(self, step_s: float, steps: Steps) -> Callable[[Steps], Array]:
        """Set the matrices above, and give the outputs that explain any steps. For these, each has a spread of one."""
        features, size = self.features, len(self.features.signals)
        moving, names = size - self.commands, [signal.name for signal in features.signals]
        self.carry, self.push = np.diag(np.arange(size) < moving).astype(float), np.eye(size)[:, moving:]
        mix = np.eye(size)[:, :moving]
        for rate, signal in enumerate(features.signals):
            if signal.rate_of in names:
                position = names.index(signal.rate_of)
                self.carry[position, rate] = step_s * features.scale[rate] / features.scale[position]
                mix[position, rate] = self.carry[position, rate] / 2
        unmix = np.linalg.inv(mix[:moving])
        # A clock's step is known, so it needs no process.
        self._learnt = [n for n in range(moving) if names[n] != PHASE]
        extra = 0 if steps.rewards is None else steps.rewards[:1].size
        learnt = [*self._learnt, *range(moving, moving + extra)]

        def changes(some: Steps) -> Array:
            found = (some.after - some.before @ self.carry.T)[:, :moving] @ unmix.T
            return found if some.rewards is None else np.column_stack([found, some.rewards])

        mix = np.pad(mix, [(0, 0), (0, extra)])
        # A sensor that never changes must not be scaled up to noise.
        mean, spread = changes(steps).mean(axis=0), np.maximum(changes(steps).std(axis=0), _LEAST_SPREAD)
        self.mix, self.drift = (mix * spread)[:, learnt], mix @ mean
        self._currents = mean[moving + 1 :], spread[moving + 1 :]
        return lambda some: ((changes(some) - mean) / spread)[:, learnt]
