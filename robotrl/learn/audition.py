"""Before its verdict, a gait that was learnt in simulation must show that it holds.

A search ends near the edge of what its one engine allows. So its result is tried on many robots in both engines, and
on a long run. It is trimmed if it veers, slowed if it draws too much, and drawn back toward the start if it comes
near a limit. Nothing here looks at its score but the long run, so the audition is no further search.
"""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from robotrl.episode import Ending, Episode
from robotrl.policies.parameters import Parameters
from robotrl.safety.heat import AIM
from robotrl.safety.strain import upper_strain
from robotrl.store.records import LongRun
from robotrl.types import Array

_SHARES = (1.0, 0.85, 0.7, 0.5, 0.25, 0.0)  # of the way from the start to the search's result
_WHAT = "Trying the result on other robots"
_ADJUSTMENTS = 4
_MOST_STRAIN = 0.8
_KEPT = 0.85  # of its pace, on a long run
_STRAIGHT_RAD_S = 0.003
_TRIM = 0.02
_LEEWAY = 1.015
_JUDGED = 20  # robots, in a usual verdict


class ProvingGround(Protocol):
    @property
    def engines(self) -> Sequence[str]:
        """The quickest first."""

    def trials(self, engine: str, params: Array, number: int) -> list[Episode]:
        """On the robots that follow from this number."""

    def long_run(self, engine: str, params: Array, pace: float, current_ratio: float) -> LongRun | None:
        """None where the task has no steady pace."""


class Audition:
    def __init__(
        self,
        ground: ProvingGround,
        parameters: Parameters,
        allowed_ratio: float,
        show: Callable[[str, float], None],
    ) -> None:
        self._ground, self._parameters, self._allowed = ground, parameters, allowed_ratio
        self._show, self._number = show, 0

    def passed(self, result: Array) -> Array | None:
        """The first of the result's gentler forms to pass. None if only the start is to be trusted."""
        start = self._parameters.start
        if np.array_equal(start, result):
            return result
        # Halfway between two tables of values, or two networks, lies no gentler gait.
        params, shares = None, _SHARES if "period_s" in self._parameters.names else ()
        for done, share in enumerate(shares):
            self._show(_WHAT, done / len(shares))
            if (params := self._adjusted(start + share * (result - start))) is not None:
                break
        if params is None:
            # Where nothing is flawless, the result need only be as safe as the start.
            stops = self._stops(result)
            params = result if not stops or stops <= self._stops(start) else start
        self._show(_WHAT, 1.0)
        return None if np.array_equal(params, start) else params

    def _stops(self, params: Array) -> int:
        trials = (each for engine in self._ground.engines for each in self._ground.trials(engine, params, 0))
        return sum(each.ending is not Ending.FINISHED for each in trials)

    def _adjusted(self, params: Array) -> Array | None:
        ground = self._ground
        for _ in range(_ADJUSTMENTS):
            self._number += 1
            tried = {}
            for engine in ground.engines:
                tried[engine] = episodes = ground.trials(engine, params, self._number)
                if (
                    any(e.ending is not Ending.FINISHED for e in episodes)
                    or upper_strain(episodes) > _MOST_STRAIN
                ):
                    return None
                adjusted = self._slowed(params, episodes)
                adjusted = self._trimmed(adjusted, episodes) if engine == ground.engines[0] else adjusted
                if not np.array_equal(adjusted, params):
                    params = adjusted
                    break
                if _mean(episodes, "current_ratio") > self._allowed:
                    return None
            else:
                return params if all(self._lasts(engine, params, tried[engine]) for engine in tried) else None
        return None

    def _lasts(self, engine: str, params: Array, episodes: Sequence[Episode]) -> bool:
        pace = float(np.mean([episode.score or 0.0 for episode in episodes]))
        run = self._ground.long_run(engine, params, pace, _mean(episodes, "current_ratio"))
        return run is None or (run.detail == "" and (run.kept or 1.0) >= _KEPT)

    def _slowed(self, params: Array, episodes: Sequence[Episode]) -> Array:
        """Part of the current bears the weight and does not fall with the pace, so it slows by more than the excess."""
        ratios = np.array([episode.measures.get("current_ratio", 0.0) for episode in episodes])
        # The verdict measures other robots, and must not find it over the rating by chance.
        chance = 2 * ratios.std() * math.sqrt(1 / len(ratios) + 1 / _JUDGED)
        beyond = max(ratios.mean() / AIM, _LEEWAY * (ratios.mean() + chance)) / self._allowed
        return self._with(params, "period_s", 0.0, beyond**1.5 * 1.01) if beyond > _LEEWAY else params

    def _trimmed(self, params: Array, episodes: Sequence[Episode]) -> Array:
        veers = np.array([episode.measures.get("veer_rad_s", 0.0) for episode in episodes])
        noise = 2.5 * veers.std() / math.sqrt(len(veers))
        if "skew" not in self._parameters.names or abs(veers.mean()) < max(noise, _STRAIGHT_RAD_S):
            return params
        index = self._parameters.names.index("skew")
        nudge = math.copysign(_TRIM, self._parameters.start[index] - params[index])
        # The same robots again, so that their own veering cancels.
        nudged = self._ground.trials(self._ground.engines[0], self._with(params, "skew", nudge), self._number)
        slope = (_mean(nudged, "veer_rad_s") - veers.mean()) / nudge
        return self._with(params, "skew", -veers.mean() / slope) if abs(slope * nudge) > noise / 2 else params

    def _with(self, params: Array, name: str, plus: float, times: float = 1.0) -> Array:
        parameters, changed = self._parameters, params.copy()
        changed[parameters.names.index(name)] = params[parameters.names.index(name)] * times + plus
        return np.clip(changed, parameters.low, parameters.high)


def _mean(episodes: Sequence[Episode], measure: str) -> float:
    return float(np.mean([episode.measures.get(measure, 0.0) for episode in episodes]))
