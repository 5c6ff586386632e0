"""Hill climbing under noise: sample near the incumbent, and move only to a sample that wins twice.

The incumbent is measured again in every round, so one lucky trial cannot hold the search in place.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from robotrl.episode import Episode, Proposal, scores
from robotrl.learn.base import MAX_BATCH, Problem, Searcher, Step
from robotrl.learn.policy_search.candidate import Candidate
from robotrl.options import Options
from robotrl.types import Rng


class HillClimbOptions(Options):
    step: Step = 0.1
    samples: Annotated[int, Field(ge=1, le=MAX_BATCH)] = 6


class HillClimb(Searcher):
    Options = HillClimbOptions

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        self._incumbent = Candidate(self.centre)
        self._challenger: Candidate | None = None
        self._step: float = options.step

    def ask(self, rng: Rng) -> list[Proposal]:
        # Sampling about the challenger at once saves the round that its second trial would cost.
        known = [self._incumbent, *([self._challenger] if self._challenger else [])]
        near = rng.normal(known[-1].point, self._step, (self.options.samples, len(self.centre)))
        self._round = known + [Candidate(point) for point in np.clip(near, 0, 1)]
        return self.propose(candidate.point for candidate in self._round)

    def tell(self, episodes: Sequence[Episode]) -> None:
        for candidate, score in zip(self._round, scores(episodes), strict=False):
            candidate.add(score)
        challenger = self._challenger
        if challenger and challenger.count > 1 and challenger.mean > self._incumbent.mean:
            self._incumbent, self.centre = challenger, challenger.point
        samples = [c for c in self._round[-self.options.samples :] if c.count]
        self._challenger = max(samples, key=lambda c: c.mean, default=None)
        if self._challenger and self._challenger.mean > self._incumbent.mean:
            self._step = min(self._step * 1.1, self.options.step)
        else:
            self._challenger = None
            self._step = max(self._step * 0.85, self.options.step / 5)
