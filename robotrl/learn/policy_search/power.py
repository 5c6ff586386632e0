"""PoWER (Kober and Peters 2009): θ′ = θ + Σ εᵢQᵢ / Σ Qᵢ over the best episodes, with εᵢ taken from the present θ.

Exploration is one ε for a whole episode, so the motion stays smooth, and Q is the episode's return. Only recent
episodes compete, so old luck fades, and each success narrows the exploration.
"""

from collections import deque
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from robotrl.episode import Ending, Episode, Proposal
from robotrl.errors import InputError
from robotrl.learn.base import MAX_BATCH, Problem, Searcher, Step
from robotrl.options import Options
from robotrl.types import Array, Rng

_FADE = 0.9
_LEAST_STEP = 0.25


class PowerOptions(Options):
    step: Step = 0.08
    best: Annotated[int, Field(ge=1, le=1000)] = 5
    recent: Annotated[int, Field(ge=1, le=1000)] = 40
    batch: Annotated[int, Field(ge=1, le=MAX_BATCH)] = 1


class Power(Searcher):
    Options = PowerOptions

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        if problem.least_reward < 0:
            raise InputError(
                f"PoWER weighs trials by their rewards, and this task's can be negative (down to "
                f"{problem.least_reward:g}). Use pi2, or make the rewards non-negative",
                "search.method",
            )
        self._recent: deque[tuple[Array, float]] = deque(maxlen=options.recent)
        self._step: float = options.step

    def ask(self, rng: Rng) -> list[Proposal]:
        noise = self._step * rng.standard_normal((self.options.batch, len(self.centre)))
        noise[0] *= bool(self._recent)  # the demonstration itself comes first
        return self.propose(np.clip(self.centre + noise, 0, 1))

    def tell(self, episodes: Sequence[Episode]) -> None:
        for point, episode in zip(self.points(episodes), episodes, strict=True):
            finished = episode.ending is Ending.FINISHED
            self._recent.append((point, max(episode.score or 0.0, 0.0) if finished else 0.0))
            if episode.success:
                self._step = max(self._step * _FADE, _LEAST_STEP * self.options.step)
        best = sorted(self._recent, key=lambda pair: -pair[1])[: self.options.best]
        points, returns = (
            np.array([point for point, _ in best]),
            np.array([value for _, value in best]),
        )
        if returns.sum() > 0:
            self.centre = self.centre + returns @ (points - self.centre) / returns.sum()
