"""Q-learning that sweeps over every recorded move until the table settles, since robot time is expensive."""

from typing import Any

import numpy as np
from pydantic import NonNegativeFloat

from robotrl.errors import InputError
from robotrl.learn.base import Problem
from robotrl.learn.values.base import LearnerOptions, ValueLearner
from robotrl.learn.values.moves import Moves
from robotrl.policies.values.bases import Table
from robotrl.policies.values.tabular import Tabular
from robotrl.types import Array


class QOptions(LearnerOptions):
    bonus: NonNegativeFloat = 1.0


class QLearning(ValueLearner):
    Options = QOptions
    features = "table"
    memory = 500_000
    explores_apart = True

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        if not isinstance(self.basis, Table):
            raise InputError("q-learning needs a table; for these features use `fitted-q`", "policy.features")
        self._table = self.basis

    def improved(self, weights: Array, moves: Moves, new: int, acting: bool) -> Array:
        before, after = (self._table.cells(self.placed(states)) for states in (moves.before, moves.after))
        # What has never been tried is hoped for with a bonus, nothing without one, and never recommended.
        hope = (moves.reward.max(initial=0.0) * self.horizon + self.typical) * (self.options.bonus > 0)
        untried = (
            self.prior.copy() if self.prior.any() else np.full(weights.shape, hope if acting else self.worst)
        )
        for cells, states in ((before, moves.before), (after, moves.after)):
            untried[cells] = np.where(self.policy.choices.allowed(states), untried[cells], -np.inf)
        pairs = before * weights.shape[1] + moves.choice
        model = Tabular.from_samples(self.policy.shape, pairs, moves.reward, moves.discount, after, untried)
        return np.nan_to_num(model.solve(weights.max(axis=1)), neginf=self.worst)
