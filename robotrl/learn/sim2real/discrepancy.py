"""How the robot's trials differ from the fitted simulator's, and simulated trials corrected by that.

No fit has a parameter for every flaw. What is left is a Gaussian process for each measure, over the place where a trial
was run: its policy's parameters, or a steered gait's command (after Kennedy and O'Hagan 2001).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from robotrl.episode import Ending, Episode, Proposal
from robotrl.learn.sim2real.stance import stalled_standing
from robotrl.robot.spec import RobotModel
from robotrl.safety.estimates import best
from robotrl.tasks.drive import MEASURES
from robotrl.tasks.walk import pace, straightened
from robotrl.types import Array


class Spread(NamedTuple):
    """Standard deviations of a difference's parts."""

    everywhere: float
    slope: float  # over a unit of distance
    nearby: float
    noise: float


_LENGTH = 0.5
_CURRENT = Spread(0.05, 0.0, 0.05, 0.025)  # of each servo's logarithm
_SCORE = Spread(0.08, 0.0, 0.1, 0.06)  # as shares of the largest
_OTHERS = {"veer_rad_s": Spread(0.01, 0.0, 0.04, 0.008), "strain": Spread(0.05, 0.0, 0.1, 0.04)}
_SPEED, _TURN = (
    Spread(0.03, 0.05, 0.03, 0.04),
    Spread(0.015, 0.03, 0.015, 0.015),
)  # as shares of the top speeds
_STEADY_SHARE = 0.7  # of a trial
_LEAST_RATIO = 0.1


class Discrepancy:
    def __init__(
        self,
        model: RobotModel,
        place: Callable[[Proposal], Array],
        trials: Sequence[tuple[Episode, Sequence[Episode]]],
        top_speeds: Array | None = None,
    ) -> None:
        """`trials` are the robot's, each with its simulated ones. A steered gait has `top_speeds`."""
        self._rating_a, self._place = model.figure("continuous_current_a"), place
        self._spreads = {"current": _CURRENT, "strain": _OTHERS["strain"]}
        if top_speeds is None:
            scores = [abs(pace(each)) for real, sims in trials for each in (real, *sims) if _finished(each)]
            self._spreads |= _OTHERS | {
                "score": Spread(*np.multiply(_SCORE, max(scores, default=1.0) + 1e-9))
            }
        else:
            for name, spread, top in zip(MEASURES, (_SPEED, _SPEED, _TURN), top_speeds, strict=True):
                self._spreads[name] = Spread(*np.multiply(spread, top))
            # Such a stop says nothing of the command.
            trials = [each for each in trials if not stalled_standing(each[0])]
        found: dict[str, list[tuple[Array, Array]]] = {}
        for real, simulated in trials:
            others = [self._measured(each) for each in simulated if _finished(each)]
            for name, value in self._measured(real).items():
                if own := [other[name] for other in others if name in other]:
                    found.setdefault(name, []).append((place(real.proposal), value - np.mean(own, axis=0)))
        self._weights = {}
        for name, rows in found.items():
            places, gaps = map(np.array, zip(*rows, strict=True))
            spread = self._spreads[name]
            covariance = _kernel(spread, places, places) + spread.noise**2 * np.eye(len(places))
            self._weights[name] = places, np.linalg.solve(covariance, gaps)

    def corrected(self, episode: Episode) -> Episode:
        """What the robot would do, where the simulator did this."""
        if not _finished(episode):
            return episode
        gaps, measures = self._gaps(episode), dict(episode.measures)
        for name in gaps.keys() & measures.keys():
            measures[name] += float(gaps[name])
        if "current" in gaps:
            logs = self._measured(episode)["current"]
            factor = float(np.exp((logs + gaps["current"]).max() - logs.max()))
            measures |= {
                name: factor * value for name, value in measures.items() if name.endswith("current_ratio")
            }
        score = pace(episode) + float(gaps.get("score", 0.0))
        if "speed_m_s" in measures:
            measures["speed_m_s"], score = score, straightened(score, measures["veer_rad_s"])
        return replace(episode, score=score, measures=measures)

    def currents(self, corrected: Episode, ratio: str) -> Array:
        """The logarithm of each servo's part in a measure of current, which is the highest of them."""
        logs = self._measured(corrected)["current"] + self._gaps(corrected).get("current", 0.0)
        return np.asarray(logs - logs.max() + np.log(corrected.measures[ratio] + 1e-3))

    def _gaps(self, episode: Episode) -> dict[str, Array]:
        here = self._place(episode.proposal)[None]
        return {
            name: (_kernel(self._spreads[name], here, places) @ weights)[0]
            for name, (places, weights) in self._weights.items()
        }

    def _measured(self, episode: Episode) -> dict[str, Array]:
        if not _finished(episode):
            # A stop says that a place is unsafe, and nothing else.
            return {"strain": np.array(1.1)} if episode.limit not in (None, "travel") else {}
        values = {
            name: np.array(value) for name, value in (episode.measures | {"score": pace(episode)}).items()
        }
        if (trace := episode.trace) and (channel := best(trace.layout, "current")):
            steady = trace.resampled(channel, trace.times)[-round(_STEADY_SHARE * len(trace.times)) :]
            values["current"] = np.log((steady**2).mean(axis=0) / self._rating_a**2 + _LEAST_RATIO**2) / 2
        return {name: value for name, value in values.items() if name in self._spreads}


def _finished(episode: Episode) -> bool:
    return episode.ending is Ending.FINISHED


def _kernel(spread: Spread, one: Array, other: Array) -> Array:
    near = np.exp(-scipy.spatial.distance.cdist(one, other) / _LENGTH)
    return np.asarray(spread.everywhere**2 + spread.slope**2 * one @ other.T + spread.nearby**2 * near)
