"""Learn a drivable gait in stages: its trot, its envelope and trims, its crawl, and when to call itself stuck.

The trot and the crawl are searched by CMA-ES. All candidates of a round meet the same robots and ground, so a few
short trials rank them.
"""

import itertools
import math
from collections.abc import Callable, Generator, Sequence
from typing import Annotated, Any

import numpy as np
from cmaes import CMA
from pydantic import Field

from robotrl.episode import Episode, Proposal, Scenario
from robotrl.errors import InputError
from robotrl.learn.base import MAX_BATCH, Problem, Searcher, Step
from robotrl.learn.driving.calibration import way, with_trims, with_true_envelope
from robotrl.learn.driving.objective import Objective, asked
from robotrl.options import Options
from robotrl.policies.drivable.policy import Drivable
from robotrl.policies.drivable.start import CAUTION
from robotrl.robot.terrain import PITCH_M, Pushes, Terrain
from robotrl.types import GRAVITY_M_S2, Array, Rng, vec3

# A stage yields proposals, and is sent their episodes.
Stage = Generator[list[Proposal], Sequence[Episode], None]
Trials = Callable[[Array, int], list[Scenario]]  # from a candidate and the round's number
Worth = Callable[[Array, Sequence[Episode]], float]

LEVEL, CALM = Terrain(), Pushes(speed_m_s=0)
_CRAWL, _FIT = 0.1, 0.03  # shares of the trials. The rounds that fit come to five times the second
_LEAST_FIT, _MOST_FIT = 18, 192
_REFLEXES = (
    "slope_lean",
    "roll_gain",
    "pitch_gain",
    "roll_damping_s",
    "pitch_damping_s",
    "catch_x_s",
    "catch_y_s",
)
_STUCK = (0.5, 0.7, 1.0, 1.4, 2.0)  # times the first guess
_SHOVE = 0.75  # a Froude number: 1 m/s for legs of 0.18 m
_SILL = 1 / 18  # of a leg's length


class DriveSearchOptions(Options):
    step: Step = 0.07
    population: Annotated[int, Field(ge=4, le=MAX_BATCH // 8)] = 10


class DriveSearch(Searcher):
    Options = DriveSearchOptions
    policies = ("drivable",)
    stages_trials = True

    def __init__(self, problem: Problem, options: Any) -> None:
        super().__init__(problem, options)
        if not isinstance(problem.policy, Drivable) or problem.objective is None:
            raise InputError("this searcher is for the task `drive`", "search.method")
        self._policy, self._reach = problem.policy, problem.spec.model.reach_m
        self._objective = Objective(
            problem.current_ratio, problem.least_reward, self._reach, problem.objective == "energy"
        )
        self._best, self._usual = self.parameters.start, self.parameters.start[:4] / CAUTION
        self._rounds = self._stages()
        self._spent = 0

    def ask(self, rng: Rng) -> list[Proposal]:
        self._rng = rng
        if not self._spent:
            self._asked = next(self._rounds)
        return self._asked

    def tell(self, episodes: Sequence[Episode]) -> None:
        self._spent += len(episodes)
        if len(episodes) == len(self._asked):
            self._asked = self._rounds.send(episodes)

    def recommend(self) -> Array:
        return self._best

    def _stages(self) -> Stage:
        total, walks = self.problem.trials, len(self._policy.strides.arms) > 2
        fit = min(int(_FIT * total), _MOST_FIT) if _FIT * total >= _LEAST_FIT else 0
        crawl = int(_CRAWL * total) * walks
        yield from self._trot(total - crawl - 5 * fit)
        for _ in range(2 * bool(fit)):
            yield from self._trims(5 * fit // 3)
        yield from self._crawl(crawl)
        if walks and fit and "position" in self._policy.needs:
            yield from self._stuck(fit // 2)
        while True:
            yield from self._envelope(min(max(total - self._spent, 1), MAX_BATCH))

    def _trot(self, budget: int) -> Stage:
        def trials(params: Array, number: int) -> list[Scenario]:
            seconds, envelope = self._seconds(params, "trot"), self._policy.envelope(params)
            corners = envelope.corners()
            mixed = envelope.drawn(2, np.random.default_rng(number))
            mixed = envelope.commands(envelope.shares(1e3 * mixed))
            ways = [corners[0], corners[1], *corners[2 + number % 2 :: 2]]
            shove = Pushes(speed_m_s=self._shove_m_s(), every_s=seconds / 2.5)
            return [
                Scenario(0, vec3(corners[0] if number % 2 else mixed[0]), seconds, None, CALM),
                Scenario(1, vec3(mixed[1]), seconds, None, shove),
                *(Scenario(2 + n, vec3(way), seconds, LEVEL, CALM) for n, way in enumerate(ways)),
            ]

        def worth(params: Array, episodes: Sequence[Episode]) -> float:
            (rough, pushed, *level), envelope, objective = (
                episodes,
                self._policy.envelope(params),
                self._objective,
            )
            each = [objective.level(e, envelope, self._usual[way(asked(e))]) for e in level]
            return objective.rough(rough, envelope) + objective.pushed(pushed) + sum(each) + each[0]

        names = [
            *self.parameters.names[:4],
            *self._shape("trot"),
            *_REFLEXES * ("gravity" in self._policy.needs),
        ]
        if len(self._policy.strides.arms) == 4:  # a trot's diagonal legs cancel each other's sway
            names = [name for name in names if "sway" not in name]
        bold = self._with(self._best, dict(zip(names[:4], self._usual, strict=True)))
        yield from self._search(bold, names, {"stuck_m": math.inf}, trials, worth, budget)

    def _crawl(self, budget: int) -> Stage:
        def trials(params: Array, number: int) -> list[Scenario]:
            corners = self._policy.envelope(params).corners()
            other = corners[1 + number % (len(corners) - 1)]
            return [
                Scenario(0, vec3(corners[0]), self._over_sills_s(), self._sills(), CALM),
                Scenario(1, vec3(other), self._seconds(params, "crawl"), None, CALM),
            ]

        def worth(params: Array, episodes: Sequence[Episode]) -> float:
            share, envelope = self.parameters.named(params)["crawl_share"], self._policy.envelope(params)
            ahead, other = (self._objective.sills(episode, envelope, share) for episode in episodes)
            return ahead + 0.5 * other

        yield from self._search(
            self._best, ["crawl_share", *self._shape("crawl")], {"stuck_m": 0.0}, trials, worth, budget
        )

    def _envelope(self, count: int) -> Stage:
        episodes = yield self._level(self._corners(count))
        self._best = with_true_envelope(self._policy, self._best, episodes, self.problem.current_ratio)

    def _trims(self, count: int) -> Stage:
        """Half of the trials are at the corners, and fit the envelope too."""
        corners, policy = self._corners(count // 2), self._policy
        episodes = yield self._level([*corners, *policy.envelope(self._best).drawn(count // 2, self._rng)])
        fitted = with_true_envelope(policy, self._best, episodes[: len(corners)], self.problem.current_ratio)
        self._best = with_trims(policy, fitted, episodes)

    def _corners(self, count: int) -> list[Array]:
        """Each of the four speeds gets as many robots."""
        corners = self._policy.envelope(self._best).corners()
        return list(itertools.islice(itertools.cycle([*corners[:2], *corners]), count))

    def _stuck(self, count: int) -> Stage:
        """Too ready, and it crawls over mere bumps. Too slow, and it strains at an edge."""
        envelope, guess = self._policy.envelope(self._best), self.parameters.named(self._best)["stuck_m"]
        ahead, worlds = envelope.corners()[0], range(max(count // (2 * len(_STUCK)), 1))
        seconds = self._over_sills_s()
        scenarios = [
            *(Scenario(2 * n, vec3(ahead), seconds, None, None) for n in worlds),
            *(Scenario(2 * n + 1, vec3(ahead / (1 + n % 2)), seconds, self._sills(), CALM) for n in worlds),
        ]
        candidates = [self._with(self._best, {"stuck_m": guess * factor}) for factor in _STUCK]
        episodes = yield [Proposal(each, scenario=own) for each in candidates for own in scenarios]
        worths = [
            self._objective.sills(e, envelope, 1.0)
            if e.proposal.scenario and e.proposal.scenario.terrain
            else 2 * self._objective.rough(e, envelope)
            for e in episodes
        ]
        # The first guess has a head start, since these few trials are noisy.
        means = np.reshape(worths, (len(_STUCK), -1)).mean(axis=1) - 0.05 * abs(np.log(_STUCK))
        self._best = candidates[int(means.argmax())]

    def _search(
        self,
        first: Array,
        names: list[str],
        fixed: dict[str, float],
        trials: Trials,
        worth: Worth,
        budget: int,
    ) -> Stage:
        """CMA-ES over some of the parameters. Others are `fixed` meanwhile."""
        parameters, population = self.parameters, self.options.population
        chosen, cube = [parameters.names.index(name) for name in names], parameters.to_cube(first)
        bounds = np.tile([0.0, 1.0], (len(chosen), 1))
        cma = CMA(cube[chosen], self.options.step, bounds, population_size=population)

        def whole(point: Array) -> Array:
            cube[chosen] = point
            return parameters.from_cube(cube)

        rounds, mean = budget // (population * len(trials(first, 0))), cube[chosen]
        for number in range(rounds):
            cma.reseed_rng(int(self._rng.integers(2**32)))
            points = [cma.ask() for _ in range(population)]
            candidates = [self._with(whole(point), fixed) for point in points]
            episodes = yield [
                Proposal(each, scenario=own) for each in candidates for own in trials(each, number)
            ]
            size = len(episodes) // population
            worths = [worth(each, episodes[n * size : (n + 1) * size]) for n, each in enumerate(candidates)]
            cma.tell([(point, -value) for point, value in zip(points, worths, strict=True)])
            # Each round's few robots pull the mean their own way, so the last rounds are averaged.
            mean += (np.clip(cma.mean, 0, 1) - mean) / max(number + 1 - int(0.8 * rounds), 1)
            self._best = whole(mean)

    def _level(self, commands: Sequence[Array]) -> list[Proposal]:
        params, seconds = (
            self._with(self._best, {"stuck_m": math.inf}),
            1.2 * self._seconds(self._best, "trot"),
        )
        return [
            Proposal(params, scenario=Scenario(n, vec3(own), seconds, LEVEL, CALM))
            for n, own in enumerate(commands)
        ]

    def _seconds(self, params: Array, gait: str) -> float:
        """Time to settle, and then more than one cycle."""
        named = self.parameters.named(params)
        return round(0.2 + 2.3 / min(named[f"{gait}_step_hz"], named[f"{gait}_forward_hz"]), 1)

    def _over_sills_s(self) -> float:
        return round(1 + 1.5 * PITCH_M / (0.5 * float(self._best[0])), 1)

    def _sills(self) -> Terrain:
        return Terrain(sills_m=round(min(_SILL * self._reach, 0.05), 4))

    def _shove_m_s(self) -> float:
        """A biped has no other foot down to catch it."""
        return round(
            _SHOVE
            * math.sqrt(GRAVITY_M_S2 * self._reach)
            * (1 if len(self._policy.strides.arms) > 2 else 0.08),
            2,
        )

    def _shape(self, gait: str) -> list[str]:
        return [
            name for name in self.parameters.names if name.startswith(f"{gait}_") and name != "crawl_share"
        ]

    def _with(self, params: Array, values: dict[str, float]) -> Array:
        changed = params.copy()
        changed[list(map(self.parameters.names.index, values))] = list(values.values())
        return np.clip(changed, self.parameters.low, self.parameters.high)
