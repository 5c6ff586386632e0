"""Carry a policy from the simulator to the robot in a few trials.

1. The policy is tried on the robot as it is.
2. The simulator is fitted to that trial, and a search is rehearsed in it.
3. The robot's score is modelled as trust × the simulator's + a Gaussian process for where that is wrong; so is
   its strain. Each proposal maximises the expected improvement of that model, among points that the simulator
   has run without coming near a limit.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from robotrl.episode import Ending, Episode, Proposal
from robotrl.errors import RobotFault
from robotrl.learn.base import Problem, Step
from robotrl.learn.gaussian_process import GaussianProcess
from robotrl.learn.policy_search.safe_search import SAFE_STRAIN, STOPPED_STRAIN, SafeSearch, same
from robotrl.learn.sim2real.rehearsal import Rehearsal
from robotrl.options import Options
from robotrl.safety.heat import discounted
from robotrl.types import Array, Json, Rng

_TRUST_SPREAD = 0.5
_LEAST_ERROR = 0.1  # as a share of the simulator's best score
_RECOMMENDED_STRAIN = 0.9
_RETREAT_TRIALS = 10
_KEPT_VERSION = 1


class TransferOptions(Options):
    rehearsals: Annotated[int, Field(ge=6, le=100_000)] = 320
    screens: Annotated[int, Field(ge=1, le=1000)] = 5
    step: Step = 0.08


class Transfer(SafeSearch):
    Options = TransferOptions
    keeps_traces = True
    simulates = True
    caution, closing_trials = 3, 3
    unmeasured_strain = STOPPED_STRAIN + 0.2

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        assert problem.simulator is not None
        self._simulator = problem.simulator
        self._prior = Rehearsal(replace(problem, trials=10**9), Rehearsal.Options())
        self._first: list[Episode] = []
        self.trust = 1.0

    def ask(self, rng: Rng) -> list[Proposal]:
        prior = self._prior
        if not len(self.tried):
            return self.propose([self.centre])
        if not len(prior.tried):
            self._rehearse(rng)
        for _ in range(self.options.screens):
            self._fit()
            near = np.vstack(
                [prior.candidates(rng, at, self.options.step) for at in (self.centre, prior.centre)]
            )
            self._simulate(self.propose([self.best_of(near)]), rng)
        self._fit()
        stopped = np.vstack([prior.tried[prior.stopped], self.tried[self.stopped]])
        screened = prior.tried[~same(prior.tried, stopped)]
        if not len(screened):
            raise RobotFault(
                "every policy that was rehearsed reached a safety limit. Look for a damaged servo"
            )
        return self.propose([self.best_of(screened)])

    def tell(self, episodes: Sequence[Episode]) -> None:
        super().tell(episodes)
        self._first = self._first or list(episodes)
        if len(self._prior.tried):
            self._fit()

    def hope(self, points: Array) -> tuple[Array, Array]:
        mean, spread = self._predict(points)
        return mean, spread * (0.4 if self.closing else 1.0)

    def strain(self, points: Array) -> tuple[Array, Array]:
        (simulated, unsure), (error, doubt) = self._prior.strain(points), self._strain_error.predict(points)
        return simulated + error, np.hypot(unsure, doubt)

    def _rehearse(self, rng: Rng) -> None:
        prior, desk, wanted = self._prior, self.problem.desk, self.options.rehearsals
        first = replace(
            self._first[0], score=self._first[0].measures.get("undiscounted", self._first[0].score)
        )
        fitted = desk.kept("fit", _KEPT_VERSION, lambda: self._simulator.fit(first))
        self._simulator = self._simulator.given(fitted)
        if self.stopped[0] or self.strains[0] > SAFE_STRAIN:
            # Around a policy that is too much for this robot, nearly all stop. The untrained one is gentler.
            untrained = np.clip(self.parameters.to_cube(self.problem.policy.untrained), 0, 1)
            self._simulate(self.propose(np.linspace(self.centre, untrained, _RETREAT_TRIALS)), rng)
        while len(prior.tried) < wanted:
            self._simulate(prior.ask(rng), rng)
            desk.thinking("Rehearsing", min(len(prior.tried) / wanted, 1.0))

    def _simulate(self, proposals: Sequence[Proposal], rng: Rng) -> None:
        """Tell the prior how these fare in the simulator. A resumed run finds that in its journal."""
        (own,) = rng.spawn(1)

        def work() -> Json:
            episodes = [
                discounted(self._simulator.run(each, own), self.problem.current_ratio) for each in proposals
            ]
            rows = [
                [e.proposal.params.tolist(), e.ending.value, e.score, e.measures.get("strain", 0.0)]
                for e in episodes
            ]
            return {"trials": rows}

        kept = self.problem.desk.kept(f"simulated {len(self._prior.tried)}", _KEPT_VERSION, work)
        self._prior.tell(
            [
                Episode(Proposal(np.array(params)), Ending(ending), score, measures={"strain": strain})
                for params, ending, score, strain in kept["trials"]
            ]
        )

    def _fit(self) -> None:
        prior = self._prior
        x, scores, strains, stopped = self.nearest()
        simulated = prior.score_model.predict(x)[0]
        error = _LEAST_ERROR * max(abs(float(prior.score_model.predict(prior.centre[None])[0][0])), 1e-9)
        # A stop says that a point is unsafe, and nothing about its score.
        known = ~stopped if not stopped.all() else stopped
        values = np.where(stopped, simulated, scores)[known]
        spread, found = simulated[known] - simulated[known].mean(), values - values.mean()
        doubt = (error / _TRUST_SPREAD) ** 2
        self.trust = float(np.clip((spread @ found + doubt) / (spread @ spread + doubt), 0.0, 1.5))
        belief = replace(prior.belief, noise=0.4)
        self._score_error = GaussianProcess(x[known], values - self.trust * simulated[known], belief, error)
        self._strain_error = GaussianProcess(x, strains - prior.strain_model.predict(x)[0], belief, 0.1)
        mean, spread = self._predict(x)
        # A point that only just kept within the limits is worth little, however it scored.
        risk = 1 - self.safety(x, _RECOMMENDED_STRAIN)
        worth = np.where(same(x, x[stopped]), -np.inf, mean - risk * (np.ptp(mean) + error))
        self.centre = x[worth.argmax()] if np.isfinite(worth).any() else prior.centre
        self._target = float(self._predict(self.centre[None])[0][0])
        if np.isfinite(worth).any():
            self._best = x[(worth - 0.5 * spread).argmax()]

    def _predict(self, points: Array) -> tuple[Array, Array]:
        (simulated, unsure), (error, doubt) = (
            self._prior.score_model.predict(points),
            self._score_error.predict(points),
        )
        return self.trust * simulated + error, np.hypot(0.5 * self.trust * unsure, doubt)
