"""CMA-ES, from the `cmaes` library. It recommends the mean of its distribution."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from cmaes import CMA
from pydantic import Field

from robotrl.episode import Episode, Proposal, scores
from robotrl.errors import InputError
from robotrl.learn.base import MAX_BATCH, Problem, Searcher, Step
from robotrl.options import Options
from robotrl.types import Rng

_MOST_PARAMETERS = 600


class CmaOptions(Options):
    step: Step = 0.15
    population: Annotated[int, Field(ge=4, le=MAX_BATCH)] | None = None


class CmaEs(Searcher):
    Options = CmaOptions

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        if len(self.centre) > _MOST_PARAMETERS:
            raise InputError(
                f"cma-es is too slow beyond {_MOST_PARAMETERS} parameters, and this policy has {len(self.centre)}. "
                "Use a smaller policy, or for discrete states `q-learning`",
                "search.method",
            )
        self._restart(options.step)

    def _restart(self, step: float) -> None:
        bounds = np.tile([0.0, 1.0], (len(self.centre), 1))
        self._cma = CMA(self.centre.copy(), step, bounds, population_size=self.options.population)

    def ask(self, rng: Rng) -> list[Proposal]:
        self._cma.reseed_rng(int(rng.integers(2**32)))
        self._asked = [self._cma.ask() for _ in range(self._cma.population_size)]
        return self.propose(self._asked)

    def tell(self, episodes: Sequence[Episode]) -> None:
        if len(episodes) < len(self._asked):
            return
        self._cma.tell(list(zip(self._asked, -scores(episodes), strict=True)))
        self.centre = np.clip(self._cma.mean, 0, 1)
        if self._cma.should_stop():
            # A collapsed distribution would spend the remaining trials on one point.
            self._restart(self.options.step / 5)
