"""True online Sarsa(λ) (van Seijen and Sutton 2014), run over each trial once it has ended.

Trials are expensive, so some earlier ones are then run over again. There the next choice is the one that the policy
would make now, and the trace is cut where the trial chose another.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from robotrl.learn.values.base import LearnerOptions, Share, ValueLearner
from robotrl.learn.values.moves import Moves
from robotrl.policies.values.bases import Table
from robotrl.types import Array

_RATE, _TABLE_RATE = 0.03, 0.2
_SHARED = 0.8
_CHUNK = 500  # moves whose features are held at once


class SarsaOptions(LearnerOptions):
    epsilon: Share = 0.3
    rate: Annotated[float, Field(gt=0)] | None = None  # the share of a state's error that one update removes
    trace: Share = 0.95
    replays: Annotated[int, Field(ge=0, le=1000)] = 3


class Sarsa(ValueLearner):
    Options = SarsaOptions

    def improved(self, weights: Array, moves: Moves, new: int, acting: bool) -> Array:
        weights, old = weights.T.copy(), len(moves.choice) - new
        self._run_over(weights, moves.rows(slice(old, None)), True)
        if old and self.options.replays:
            # Stretches as long as the new trial, wherever they begin.
            begins = self.rng.integers(old, size=self.options.replays)
            for begin in begins.tolist():
                self._run_over(weights, moves.rows(slice(begin, begin + min(new, _CHUNK))), False)
        return weights.T

    def _run_over(self, weights: Array, moves: Moves, fresh: bool) -> None:
        rates, count = self.basis.rates, len(moves.choice)
        # The rate falls over the run, so that the last trials settle the policy and do not upset it.
        usual = _TABLE_RATE if isinstance(self.basis, Table) else _RATE
        rate = (self.options.rate or usual) * max(self.left, 0.05)
        eligible, barred = (
            np.zeros_like(weights),
            np.where(self.policy.choices.allowed(moves.after), 0.0, -np.inf),
        )
        # Where a trial was capped no choice followed.
        following = np.append(np.where(moves.continues, moves.choice, -1)[1:], -1)
        columns = (moves.choice.tolist(), moves.reward.tolist(), moves.discount.tolist(), following.tolist())
        # Smooth features cannot tell choices apart finely, so each choice's weights go most of the way with the one
        # that was made. Otherwise the greedy policy follows whichever is stale.
        shared = 0.0 if isinstance(self.basis, Table) else _SHARED
        shares, q_old = (shared + (1 - shared) * np.eye(len(weights)))[..., None], 0.0
        for row, choice, reward, discount, then in zip(range(count), *columns, strict=True):
            if row % _CHUNK == 0:
                before, after = (
                    self.basis(self.placed(states[row : row + _CHUNK]))
                    for states in (moves.before, moves.after)
                )
                steps = before * rates * (rate / (before**2 @ rates))[:, None]
            features, step = before[row % _CHUNK], shares[choice] * steps[row % _CHUNK]
            value, onward = weights[choice] @ features, weights @ after[row % _CHUNK] + barred[row]
            taken = then if fresh and then >= 0 else onward.argmax()
            eligible += (1 - eligible[choice] @ features) * step
            weights += (reward + discount * onward[taken] - q_old) * eligible
            weights -= (value - q_old) * step
            eligible *= discount * self.options.trace * (taken == then)
            q_old = onward[taken]
