"""Random search, the baseline: independent draws about the start, with the leaders measured again."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robotrl.episode import Episode, Proposal, scores
from robotrl.learn.base import Problem, Searcher, Step
from robotrl.learn.policy_search.candidate import Candidate
from robotrl.options import Options
from robotrl.types import Rng

_DRAWS = 8
_LEADERS = 8


class RandomOptions(Options):
    step: Step = 0.15


class RandomSearch(Searcher):
    Options = RandomOptions

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        self._start = self.centre
        self._leaders: list[Candidate] = []

    def ask(self, rng: Rng) -> list[Proposal]:
        draws = np.clip(rng.normal(self._start, self.options.step, (_DRAWS, len(self._start))), 0, 1)
        again = [leader for leader in self._leaders[:2] if leader.count < 4]
        first = again if self._leaders else [Candidate(self._start)] * 2
        self._round = first + [Candidate(point) for point in draws]
        return self.propose(candidate.point for candidate in self._round)

    def tell(self, episodes: Sequence[Episode]) -> None:
        for candidate, score in zip(self._round, scores(episodes), strict=False):
            if not candidate.count:
                self._leaders.append(candidate)
            candidate.add(score)
        self._leaders.sort(key=lambda leader: -leader.mean)
        proven = [leader for leader in self._leaders if leader.count > 1][:1]
        if proven:
            self.centre = proven[0].point
        self._leaders[_LEADERS:] = [p for p in proven if not any(p is q for q in self._leaders[:_LEADERS])]
