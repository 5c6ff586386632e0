"""The demonstration first; then, after each trial, fit the model and plan the next swing in it.

A catch says little about the next one: a swing may magnify the ball's start sevenfold, across the plane in which the
arm moves. The model shows that from one trial. Where there can be no model, as with a typed miss, this is PoWER.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from robotrl.episode import Ending, Episode, Proposal
from robotrl.errors import InputError
from robotrl.learn.ball_model.model import Swing, SwingModel
from robotrl.learn.ball_model.planner import Planner, planned_steps
from robotrl.learn.base import Problem, Searcher
from robotrl.learn.policy_search.power import Power, PowerOptions
from robotrl.policies.dmp import Dmp
from robotrl.types import Array, Json, Rng

PLAN_VERSION = 1
_MOST_PARAMETERS, _LONGEST_S = 100, 12.0
_REMEMBERED = 5
_WIDE, _NARROW = (0.15, 50), (0.03, 20)  # a search's first step, and its generations
_FIRST_RESTARTS = 3
_SURE = 4  # recent catches, after which it looks for no other kind of swing
_SETTLED = 8  # catches in a row, after which the motion stays as it is
_TRUST = 1.0  # the cost of moving a whole range from the last trial, which each recent catch raises by half
# The cost of trying such a point again, and how far that reaches.
_MISSED, _STOPPED = (1.0, 0.1), (100.0, 0.3)


class BallModel(Searcher):
    Options = PowerOptions
    keeps_traces = True

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        if problem.spec.model.toy is None:
            raise InputError("ball-model is for the ball-in-cup robot; use `power`", "search.method")
        self._power = Power(problem, options)
        self._steps = planned_steps(problem.policy, problem.steps) if isinstance(problem.policy, Dmp) else 0
        self._modelled = (
            problem.spec.layout.sizes.keys() >= {"ball", "position"}
            and 0 < self._steps * problem.spec.period_s <= _LONGEST_S
            and len(self.centre) <= _MOST_PARAMETERS
        )
        self._swings: deque[Swing] = deque(maxlen=_REMEMBERED)
        self._failures: list[tuple[Array, float, float]] = []
        self._caught: deque[bool] = deque(maxlen=_SETTLED)
        self._plans = 0

    def ask(self, rng: Rng) -> list[Proposal]:
        self._rng = rng
        return self.propose([self.centre]) if self._swings else self._power.ask(rng)

    def tell(self, episodes: Sequence[Episode]) -> None:
        for point, episode in zip(self.points(episodes), episodes, strict=True):
            finished = episode.ending is Ending.FINISHED
            if finished and episode.trace and self._modelled:
                self._swings.append(Swing.of(point, episode.trace, self._steps, self.problem.spec))
            self._caught.append(bool(episode.success))
            if not episode.success:
                self._failures.append((point, *(_MISSED if finished else _STOPPED)))
        if not self._swings:
            self._power.tell(episodes)
            self.centre = self._power.centre
        elif sum(self._caught) < _SETTLED:
            self._plans += 1
            plan = self.problem.desk.kept(f"swing {self._plans}", PLAN_VERSION, self._plan)
            self.centre = np.array(plan["point"])

    def _plan(self) -> Json:
        assert self.problem.envelope and isinstance(self.problem.policy, Dmp)
        last, catches, label, found = self._swings[-1].point, sum(self._caught), f"plan {self._plans}", []

        def doubt(points: Array) -> Array:
            """Of the model: far from the last trial, and where a trial failed."""
            cost = _TRUST * 1.5**catches * ((points - last) ** 2).sum(axis=1)
            for point, height, width in self._failures:
                cost += height * np.exp(-cdist(points, point[None], "sqeuclidean")[:, 0] / width**2 / 2)
            return np.asarray(cost)

        searches = [_WIDE] * _FIRST_RESTARTS if self._plans == 1 else [_NARROW, *[_WIDE] * (catches < _SURE)]
        self.problem.desk.thinking(label, 0.0)
        # The matrices are small, and threads would only wait for each other.
        with threadpool_limits(1):
            planner = Planner(
                self.problem.policy, self.problem.envelope, SwingModel(self.problem.spec, self._swings)
            )
            for step, generations in searches:
                found.append(planner.improve(last, doubt, step, generations, self._rng))
                self.problem.desk.thinking(label, len(found) / len(searches))
        point, cost = min(found, key=lambda pair: pair[1])
        return {"point": point.tolist(), "cost": cost}
