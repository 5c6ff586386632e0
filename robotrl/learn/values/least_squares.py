"""The learners that solve for their weights: LSPI (Lagoudakis and Parr 2003) and fitted Q-iteration."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.linalg import spsolve_triangular

from robotrl.errors import InputError
from robotrl.learn.base import Problem
from robotrl.learn.values.base import LearnerOptions, Share, ValueLearner
from robotrl.learn.values.moves import Moves
from robotrl.types import Array

_MOST_WEIGHTS = 3000
_MOST_ENTRIES = 5_000_000  # in the features of all the moves that are used
_RIDGE = 1e-5  # of the mean diagonal
_POLICY_ROUNDS, _FITTED_ROUNDS = 4, 100


def lstd(features: Array, onward: Array, rewards: Array, fading: Array, ridge: float = 0.0) -> Array:
    """LSTD(λ) (Boyan 2002). `onward` are the next features times the discount.

    `fading` is the share of the eligibility that each row takes over from the one before: γλ, or zero.
    Where the system is singular, this is its shortest solution.
    """
    eligible = features
    if fading.any():
        chain = csr_array(eye_array(len(fading)) - diags_array(fading[1:], offsets=-1))
        eligible = np.asarray(spsolve_triangular(chain, features))
    system = eligible.T @ (features - onward)
    system += ridge * abs(np.trace(system)) / len(system) * np.eye(len(system))
    return np.asarray(np.linalg.lstsq(system, eligible.T @ rewards, rcond=1e-12)[0])


class _Solver(ValueLearner):
    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        if (count := self.prior.size) > _MOST_WEIGHTS:
            raise InputError(
                f"this is too large to solve for: {count:,} weights make a system of {8 * count**2 / 1e6:,.0f} MB, and "
                f"the most is {_MOST_WEIGHTS:,}. Use fewer features, or `sarsa` or `q-learning`",
                "policy.features",
            )

    def featured(self, moves: Moves, width: int) -> tuple[Moves, Array, Array, Array]:
        """The newest moves that fit in memory, their features before and after, and −∞ for what may not follow."""
        moves = moves.rows(slice(-(_MOST_ENTRIES // width), None))
        barred = np.where(self.policy.choices.allowed(moves.after), 0.0, -np.inf)
        return moves, self.basis(self.placed(moves.before)), self.basis(self.placed(moves.after)), barred


class LspiOptions(LearnerOptions):
    trace: Share = 0.0


class Lspi(_Solver):
    Options = LspiOptions

    def improved(self, weights: Array, moves: Moves, new: int, acting: bool) -> Array:
        moves, before, after, barred = self.featured(moves, weights.size)
        eye, last = np.eye(weights.shape[1]), None

        def paired(features: Array, choices: np.ndarray) -> Array:
            return np.asarray((features[:, :, None] * eye[choices][:, None]).reshape(len(choices), -1))

        for _ in range(_POLICY_ROUNDS):
            greedy = (after @ weights + barred).argmax(axis=1)
            if np.array_equal(greedy, last if last is not None else []):
                break
            # The trace is cut wherever the trial left the policy that is being valued.
            kept = moves.continues & (moves.choice == np.roll(greedy, 1))
            fading, onward = (
                self.options.trace * np.roll(moves.discount, 1) * kept,
                paired(after * moves.discount[:, None], greedy),
            )
            weights, last = (
                lstd(paired(before, moves.choice), onward, moves.reward, fading, _RIDGE).reshape(
                    weights.shape
                ),
                greedy,
            )
        return weights


class FittedQ(_Solver):
    def improved(self, weights: Array, moves: Moves, new: int, acting: bool) -> Array:
        moves, before, after, barred = self.featured(moves, len(weights))
        groups = [moves.choice == choice for choice in range(weights.shape[1])]
        ridge = _RIDGE * np.mean(before**2) * len(before) * np.eye(len(weights))
        fitters = [np.linalg.solve(before[rows].T @ before[rows] + ridge, before[rows].T) for rows in groups]
        # Regression overshoots, and the backup would feed on that. No true value lies outside these.
        least, most = self.worst, moves.reward.max(initial=0.0) * self.horizon
        for _ in range(_FITTED_ROUNDS):
            targets = moves.reward + moves.discount * np.clip(
                (after @ weights + barred).max(axis=1), least, most
            )
            weights, old = (
                np.column_stack([fit @ targets[rows] for fit, rows in zip(fitters, groups, strict=True)]),
                weights,
            )
            if abs(weights - old).max() <= 1e-4 * abs(weights).max():
                break
        return weights
