"""What the value learners share: their record of moves, their exploration, and the scaling of unbounded signals.

Each keeps two sets of weights. One is what it recommends. The other drives the trials, and may favour the untried.
On features other than a table the greedy policy wavers from trial to trial, so a long run ends with a race
among its earlier selves.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat
from threadpoolctl import threadpool_limits

from robotrl.episode import Episode, Proposal, scores
from robotrl.errors import InputError
from robotrl.learn.base import Problem, Searcher
from robotrl.learn.values.moves import Moves, moves_of, relabelled
from robotrl.learn.values.successive_halving import SuccessiveHalving
from robotrl.options import Options
from robotrl.policies.values.bases import Table
from robotrl.policies.values.policy import MOST_WEIGHT, Values
from robotrl.types import Array, Rng

Share = Annotated[float, Field(ge=0, le=1)]
_RESCALED_AFTER = (1, 2, 4, 8)  # trials. Then the scales stay, so that the weights keep their meaning
_SCALE_SPREADS = 2.5
_COUNTED_BINS = 8
_RACE_SHARE, _RACE_FROM_TRIALS, _ENTRANTS = 0.2, 80, 8
_DIVERGED = 1000.0  # times the most that the rewards could add up to


class LearnerOptions(Options):
    discount: Share = 0.99
    epsilon: Share = 0.2  # falls evenly to zero over the run
    bonus: NonNegativeFloat = 0.0  # k in k/N, in typical rewards


class ValueLearner(Searcher):
    Options = LearnerOptions
    keeps_traces = True
    needs_step_rewards = True
    policies = ("values",)
    features: ClassVar[str] = "fourier"  # unless the policy says, or all of its signals have levels
    memory: ClassVar[int] = 20_000  # the newest moves
    explores_apart: ClassVar[bool] = False  # whether the two sets of weights differ even with no bonus

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        assert isinstance(problem.policy, Values)
        self.policy, self.basis = problem.policy, problem.policy.basis
        self.prior, self._scaling = self.policy.split(self.parameters.start)
        self._greedy = self._acting = self.prior
        self._recorded: list[Moves] = []
        self.told = 0
        races = problem.trials >= _RACE_FROM_TRIALS and not isinstance(self.basis, Table)
        self._learning = problem.trials - round(_RACE_SHARE * problem.trials) * races
        self._entries = np.linspace(0.4 * self._learning, self._learning, _ENTRANTS * races).round().tolist()
        self._entrants: list[Array] = []
        self._race: SuccessiveHalving | None = None

    @property
    def left(self) -> float:
        """The share of the learning that is still to come."""
        return max(1 - self.told / self._learning, 0.0)

    @abstractmethod
    def improved(self, weights: Array, moves: Moves, new: int, acting: bool) -> Array:
        """From all that is recorded, whose last `new` rows are new."""

    def ask(self, rng: Rng) -> list[Proposal]:
        self.rng = rng
        if self._race:
            return [Proposal(self._race.next())]
        return [Proposal(self._params(self._acting), explore=self.options.epsilon * self.left)]

    def tell(self, episodes: Sequence[Episode]) -> None:
        self.told += len(episodes)
        if self._race:
            self._race.tell(float(scores(episodes).mean()))
            return
        self._learn(episodes)
        if self.told in self._entries:
            self._entrants.append(self.recommend())
        if self._entrants and not self.left:
            self._race = SuccessiveHalving(self._entrants, self.problem.trials - self._learning)

    def _learn(self, episodes: Sequence[Episode]) -> None:
        if not (
            new := [
                part for e in episodes for part in moves_of(e, self.policy.choices, self.options.discount)
            ]
        ):
            return
        if self.problem.relabel:
            copies = max(self.memory // (5 * len(new[0].choice)), 1)
            new.insert(0, relabelled(new[0], self.problem.relabel, min(copies, self.basis.size), self.rng))
        moves = Moves.joined([*self._recorded, *new]).rows(slice(-self.memory, None))
        self._recorded, count = [moves], min(sum(len(part.choice) for part in new), len(moves.choice))
        if len(self._scaling) and self.told in _RESCALED_AFTER and not self.prior.any():
            seen = moves.after[:, self.policy.unbounded]
            self._scaling = np.column_stack(
                [seen.mean(axis=0), np.maximum(_SCALE_SPREADS * seen.std(axis=0), 1e-6)]
            )
            self._greedy, self._acting, count = self.prior, self.prior, len(moves.choice)
        sizes = abs(moves.reward[moves.reward != 0])
        self.typical = float(np.median(sizes)) if len(sizes) else 1.0
        self.horizon = min(
            1 / max(1 - self.options.discount, 1e-12), self.problem.steps / self.policy.choices.tick
        )
        # A safety stop is worse than any way of going on.
        self.worst = min(moves.reward.min(), 0.0) * self.horizon - self.typical
        moves = moves._replace(reward=moves.reward + self.worst * moves.stopped)
        with threadpool_limits(1), np.errstate(over="ignore", invalid="ignore"):
            greedy = self._checked(self.improved(self._greedy, moves, count, False), moves)
            if self.options.bonus:
                moves = moves._replace(
                    reward=moves.reward + self.options.bonus * self.typical / self._counts(moves)
                )
            apart = self.options.bonus or self.explores_apart
            self._greedy, self._acting = (
                greedy,
                self._checked(self.improved(self._acting, moves, count, True), moves) if apart else greedy,
            )

    def recommend(self) -> Array:
        return self._race.leader() if self._race else self._params(self._greedy)

    def placed(self, states: Array) -> Array:
        return self.policy.points(states, self._scaling)

    def _params(self, weights: Array) -> Array:
        values = np.concatenate([weights.ravel(), self._scaling.ravel()])
        # Six figures keep the journal small, and the same on any processor.
        return np.clip(
            [float(f"{value:.6g}") for value in values.tolist()], self.parameters.low, self.parameters.high
        )

    def _counts(self, moves: Moves) -> np.ndarray:
        """How often each move's choice has been made in its cell."""
        bins = self.basis.bins if isinstance(self.basis, Table) else _COUNTED_BINS
        cells = np.column_stack([(self.placed(moves.before) * bins * (1 - 1e-9)).astype(int), moves.choice])
        _, which, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        return np.asarray(counts[which.ravel()])

    def _checked(self, weights: Array, moves: Moves) -> Array:
        possible = (abs(moves.reward).max() + self.typical) * self.problem.steps + abs(self.prior).max()
        if not (largest := abs(weights).max()) < min(_DIVERGED * possible, MOST_WEIGHT):
            cure = (
                "Lower search.rate or search.trace"
                if hasattr(self.options, "rate")
                else "Lower search.discount"
            )
            raise InputError(
                f"the weights diverged after trial {self.told}: one is {largest:.3g}, though no return can pass "
                f"{possible:.3g}. {cure}, or use fewer features"
            )
        return weights
