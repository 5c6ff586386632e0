"""Carry a policy from the simulator to the robot in a few trials.

Before each trial, the next motion is run on robots from a posterior over the simulator, and made gentler until none
of them comes near a limit. After it, the posterior takes in the trial's whole trace, the difference that is left is
modelled, and the policy is searched on in that corrected simulator.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from robotrl.episode import Episode, Proposal
from robotrl.learn.base import Problem, Searcher, Step
from robotrl.learn.sim2real.adaptation import Adaptation
from robotrl.learn.sim2real.episodic import Episodic
from robotrl.learn.sim2real.steered import Steered
from robotrl.options import Options
from robotrl.policies.drivable.policy import Drivable
from robotrl.types import Array, Json, Rng

_KEPT_VERSION = 2


class TransferOptions(Options):
    rehearsals: Annotated[int, Field(ge=6, le=100_000)] | None = None
    screens: Annotated[int, Field(ge=1, le=10_000)] | None = None
    step: Step = 0.12


def adaptation_for(problem: Problem, options: TransferOptions) -> Adaptation:
    kind = Steered if isinstance(problem.policy, Drivable) else Episodic
    return kind(problem, options.step)


class Transfer(Searcher):
    Options = TransferOptions
    keeps_traces = True
    simulates = True

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        self._adaptation, self._compared = adaptation_for(problem, options), 0
        self._best = self.parameters.start

    def ask(self, rng: Rng) -> list[Proposal]:
        own, self._rng = rng.spawn(2)
        if proposed := self.problem.desk.proposed("search", len(self._adaptation.trials)):
            return proposed
        self.problem.desk.thinking("Choosing a safe motion", 0.0)
        safe = self._current().next_trial(self._best, own)
        self.problem.desk.thinking("Choosing a safe motion", 1.0)
        return [safe]

    def tell(self, episodes: Sequence[Episode]) -> None:
        adaptation, desk, (fitting, searching) = self._adaptation, self.problem.desk, self._rng.spawn(2)
        adaptation.trials += episodes
        count = len(adaptation.trials)

        def fit() -> Json:
            desk.thinking("Fitting the simulator", 0.0)
            fitted = adaptation.simulator.fit(episodes[0], fitting)
            desk.thinking("Fitting the simulator", 1.0)
            return fitted

        def search() -> Json:
            steps = adaptation.steps(self.options.rehearsals, self.options.screens)
            return {"params": self._current().improved(self._best, steps, searching).tolist()}

        adaptation.simulator.adopt(desk.kept(f"posterior {count}", _KEPT_VERSION, fit))
        self._best = np.array(desk.kept(f"policy {count}", _KEPT_VERSION, search)["params"])

    def recommend(self) -> Array:
        return self._best

    def gentler_start(self) -> Array | None:
        begun = self.problem.desk.proposed("verdict", 0)
        start = begun[0].params if begun else self._current().baseline(np.random.default_rng(0))
        return None if np.array_equal(start, self.parameters.start) else start

    def _current(self) -> Adaptation:
        """Its comparison with the robot is not in the journal, so a resumed run makes it when it is first needed."""
        if self._compared < (count := len(self._adaptation.trials)):
            self._adaptation.compare(np.random.default_rng(count))
            self._compared = count
        return self._adaptation
