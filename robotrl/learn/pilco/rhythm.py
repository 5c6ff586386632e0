"""A first guess at a gait: each command a sine wave of the policy's clock, by the cross-entropy method.

A gait has no goal to be guided to, and descent from random parameters finds only a lean or a single pull.
"""

from collections.abc import Sequence

import numpy as np

from robotrl.learn.pilco.costs import Cost
from robotrl.learn.pilco.inference import Inference
from robotrl.policies.feedback import PHASE, SquashedLinear, squash
from robotrl.types import Array, Rng

_WAVES, _ELITE, _GENERATIONS = 80, 10, 10
_SPREAD, _GENTLE = 0.25, 0.2


def rhythm(inference: Inference, costs: Sequence[Cost], effort: float, rng: Rng) -> Array:
    """The parameters of the wave that earns most in the model's mean, giving the benefit of its doubt."""
    policy, dynamics = inference.policy, inference.dynamics
    features, clock = dynamics.features, _clock(policy)
    # A row for each of the bias and the two gains.
    mean, spread = np.zeros((3, dynamics.commands)), np.full((3, dynamics.commands), _SPREAD)
    for _ in range(max(round(effort * _GENERATIONS), 1)):
        waves = rng.normal(mean, spread, (_WAVES, *mean.shape))
        states, totals, outputs = np.tile(inference.start, (_WAVES, 1)), np.zeros(_WAVES), []
        for step in range(inference.horizon):
            seen = features.of(states)
            drive = waves[:, 0] + np.einsum("wc,wcj->wj", seen[:, clock], waves[:, 1:])
            commands = inference.limited(inference.ramped(step, squash(drive)), states)[1]
            steady = inference.grown[step] == inference.grown[-1]
            outputs.append(dynamics.optimistic(seen, commands) if steady else dynamics.means(seen, commands))
            states = dynamics.following(states, commands, outputs[-1])
            totals += sum(cost.sampled(seen)[0] for cost in costs)
        totals -= inference.earned(np.array(outputs))[0]
        elite = waves[totals.argsort()[:_ELITE]]
        mean, spread = elite.mean(axis=0), 0.3 * spread + 0.8 * elite.std(axis=0)
    return wave(policy, elite[0])


def wave(policy: SquashedLinear, rows: Array) -> Array:
    """The parameters whose drives have these rows as their bias, and their gains on the phase's sine and cosine."""
    params = policy.untrained.copy()
    law = policy.law(params)
    law.bias[:], law.gains[:, _clock(policy)] = rows[0], rows[1:].T
    return np.asarray(np.clip(params, policy.parameters.low, policy.parameters.high))


def gentle_wave(policy: SquashedLinear, rng: Rng) -> Array:
    """About the resting pose, with a random phase for each command."""
    lags = rng.uniform(0, 2 * np.pi, len(policy.half))
    return wave(
        policy, np.array([policy.law(policy.untrained).bias, _GENTLE * np.sin(lags), _GENTLE * np.cos(lags)])
    )


def _clock(policy: SquashedLinear) -> list[int]:
    return [policy.features.names.index(f"{PHASE}_{part}") for part in ("sin", "cos")]
