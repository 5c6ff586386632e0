"""Learn a drivable gait in stages: its trot, its envelope and trims, its crawl, and when to call itself stuck.

The trot and the crawl are searched by CMA-ES. All candidates of a round meet the same robots and ground, so a few
short trials rank them.
"""

import math
from collections.abc import Callable, Generator, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from robotrl.episode import Episode, Proposal, Scenario
from robotrl.errors import InputError
from robotrl.learn.base import MAX_BATCH, Problem, Searcher, Step
from robotrl.learn.driving.calibration import CALM, LEVEL, calibrated, level_trials, settled_s, way
from robotrl.learn.driving.objective import Objective, asked, followed
from robotrl.options import Options
from robotrl.policies.drivable.policy import Drivable
from robotrl.policies.drivable.start import CAUTION
from robotrl.policies.drivable.stride import Shape
from robotrl.robot.terrain import PITCH_M, Pushes, Terrain
from robotrl.types import GRAVITY_M_S2, Array, Rng, vec3

# A stage yields proposals, and is sent their episodes.
Stage = Generator[list[Proposal], Sequence[Episode], None]
Trials = Callable[[Array, int], list[Scenario]]  # from a candidate and the round's number
Worth = Callable[[Array, Sequence[Episode]], list[float]]  # for each block of parameters

SLOPE_DEG = 10.0  # the steepest that a wide stance is trained for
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
# What only one way's trials feel. Each is searched apart, so that the others' luck does not blur its ranking.
_OWN = (
    ("forward_m_s", "trot_forward_hz", "trot_forward_shift_m"),
    ("backward_m_s", "trot_backward_hz", "trot_backward_shift_m"),
    ("sideways_m_s", "trot_side_hz", "trot_side_shift_m", "trot_side_lean_m"),
    ("turn_rad_s", "trot_step_hz", "trot_shift_m"),
)
_RESTART = 40  # rounds. Noise shrinks CMA's steps, and only wide ones keep a gait away from falls
_TRUST = 60.0  # what straying over a parameter's whole range costs, summed over all rounds
_ROBOTS = 4  # on which each way must never crawl
_STUCK = (0.65, 0.85, 1.1, 1.4, 1.9, 2.8)  # times the first guess
_SHOVE = 0.75  # a Froude number: 1 m/s for legs of 0.18 m
_SILL = 1 / 18  # of a leg's length


class DriveSearchOptions(Options):
    step: Step = 0.08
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
            problem.one_robots_ratio,
            problem.least_reward,
            self._reach,
            problem.objective == "energy",
            len(problem.policy.strides.arms) == 2,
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
        yield from self._trot(total - crawl - 5 * fit - 4 * _ROBOTS * len(_STUCK) * bool(fit))
        for _ in range(2 * bool(fit)):
            yield from self._calibration(5 * fit // 6, 5 * fit // 6)
        yield from self._crawl(crawl)
        if walks and fit and "position" in self._policy.needs:
            yield from self._stuck(fit // 2)
        while True:
            yield from self._calibration(min(max(total - self._spent, 1), MAX_BATCH), 0)

    def _trot(self, budget: int) -> Stage:
        def trials(params: Array, number: int) -> list[Scenario]:
            seconds, envelope = settled_s(self._policy, params, "trot"), self._policy.envelope(params)
            corners = envelope.corners()
            mixed = envelope.drawn(2, np.random.default_rng(number))
            mixed = envelope.commands(envelope.shares(1e3 * mixed))
            ways = [corners[0], corners[1], *corners[2 + number % 2 :: 2]]
            hillside = Terrain(slope_deg=SLOPE_DEG * self._policy.sturdiness)
            shove = Pushes(speed_m_s=shove_m_s(self._policy), every_s=seconds / 2.5)
            return [
                Scenario(0, vec3(corners[0] if number % 2 else mixed[0]), seconds, None, CALM),
                Scenario(1, vec3(mixed[1]), seconds, hillside, shove),
                *(Scenario(2 + n, vec3(way), seconds, LEVEL, CALM) for n, way in enumerate(ways)),
            ]

        def worth(params: Array, episodes: Sequence[Episode]) -> list[float]:
            envelope, objective = self._policy.envelope(params), self._objective
            own = [objective.level(e, envelope, self._usual[way(asked(e))]) for e in episodes[2:]]
            shared = (
                objective.rough(episodes[0], envelope)
                + 2.5 * objective.pushed(episodes[1])
                + sum(own)
                + 2 * own[0]
            )
            return [shared, *own]

        blocks = [own for own in _OWN if self._policy.steps_sideways or "sideways_m_s" not in own]
        shared = [name for name in self._shape("trot") if not any(name in own for own in _OWN)]
        shared += ["support_gain"]
        shared += _REFLEXES * ("gravity" in self._policy.needs)
        bold = self._with(self._best, dict(zip(self.parameters.names[:4], self._usual, strict=True)))
        yield from self._search(bold, [shared, *blocks], {"stuck_m": math.inf}, trials, worth, budget)

    def _crawl(self, budget: int) -> Stage:
        def trials(params: Array, number: int) -> list[Scenario]:
            corners = self._policy.envelope(params).corners()
            other = corners[1 + number % (len(corners) - 1)]
            return [
                Scenario(0, vec3(corners[0]), self._over_sills_s(), self._sills(), CALM),
                Scenario(1, vec3(other), settled_s(self._policy, params, "crawl"), None, CALM),
            ]

        def worth(params: Array, episodes: Sequence[Episode]) -> list[float]:
            share, envelope = self.parameters.named(params)["crawl_share"], self._policy.envelope(params)
            ahead, other = (self._objective.sills(episode, envelope, share) for episode in episodes)
            return [ahead + 0.5 * other]

        yield from self._search(
            self._best, [["crawl_share", *self._shape("crawl")]], {"stuck_m": 0.0}, trials, worth, budget
        )

    def _calibration(self, corners: int, mixed: int) -> Stage:
        episodes = yield level_trials(self._policy, self._best, corners, mixed, self._rng)
        self._best = calibrated(
            self._policy, self._best, episodes[:corners], episodes[corners:], self.problem.one_robots_ratio
        )

    def _stuck(self, count: int) -> Stage:
        """Too ready, and it crawls over mere bumps. Too slow, and it strains at an edge."""
        envelope, guess = self._policy.envelope(self._best), self.parameters.named(self._best)["stuck_m"]
        ahead, worlds = envelope.corners()[0], range(max(count // (2 * len(_STUCK)), 1))
        seconds, objective = self._over_sills_s(), self._objective
        rough = [Scenario(2 * n, vec3(ahead), seconds) for n in worlds]
        sills = [Scenario(2 * n + 1, vec3(ahead / (1 + n % 2)), seconds, self._sills(), CALM) for n in worlds]
        ways, brief_s = np.tile(envelope.ways(), (_ROBOTS, 1)), settled_s(self._policy, self._best, "trot")
        level = [Scenario(n, vec3(way), brief_s, LEVEL, CALM) for n, way in enumerate(ways)]
        candidates = [self._with(self._best, {"stuck_m": guess * factor}) for factor in _STUCK]
        episodes = iter(
            (yield [Proposal(each, scenario=own) for each in candidates for own in rough + sills + level])
        )
        worths, kept = [], []
        for _ in candidates:
            worths.append(sum(2 * objective.rough(next(episodes), envelope) for _ in rough))
            worths[-1] += sum(objective.sills(next(episodes), envelope, 1.0) for _ in sills)
            kept.append(np.array([followed(next(episodes), envelope) for _ in level]))
        # It must never crawl on a level floor, so it keeps a step clear of any threshold at which it did.
        crawled = np.flatnonzero((np.array(kept) < kept[-1] - 0.1).any(axis=1))
        least = min(int(crawled.max(initial=-1)) + 2, len(_STUCK) - 1)
        self._best = candidates[least + int(np.argmax(worths[least:]))]

    def _search(
        self,
        first: Array,
        blocks: Sequence[Sequence[str]],
        fixed: dict[str, float],
        trials: Trials,
        worth: Worth,
        budget: int,
    ) -> Stage:
        """One CMA-ES for each block of parameters. A candidate takes a sample of each; others are `fixed` meanwhile."""
        parameters, population = self.parameters, self.options.population
        chosen = [[parameters.names.index(name) for name in names] for names in blocks]
        mean = parameters.to_cube(first)
        rounds = budget // (population * len(trials(first, 0)))
        # What the trials hardly feel would drift, so the first guess counts as evidence too.
        trust = np.zeros(len(mean))
        trust[chosen[0]] = [_TRUST * (1 + 3 * (name in _REFLEXES)) for name in blocks[0]]
        for number in range(rounds):
            if number % _RESTART == 0:
                step = self.options.step * (1 - 0.5 * number / rounds)
                searches = [_cma(mean[own], step, population) for own in chosen]
            points = np.tile(mean, (population, 1))
            for own, cma in zip(chosen, searches, strict=True):
                cma.reseed_rng(int(self._rng.integers(2**32)))
                points[:, own] = [cma.ask() for _ in points]
            candidates = [self._with(parameters.from_cube(point), fixed) for point in points]
            episodes = yield [
                Proposal(each, scenario=own) for each in candidates for own in trials(each, number)
            ]
            size = len(episodes) // population
            worths = np.array([worth(each, episodes[n * size :][:size]) for n, each in enumerate(candidates)])
            doubts = trust / max(rounds, 30) * (points - parameters.to_cube(first)) ** 2
            for own, cma, values in zip(chosen, searches, worths.T, strict=True):
                cma.tell(list(zip(points[:, own], doubts[:, own].sum(axis=1) - values, strict=True)))
                # Each round's few robots pull the mean their own way, so the last rounds are averaged.
                mean[own] += (np.clip(cma.mean, 0, 1) - mean[own]) / max(number + 1 - int(0.75 * rounds), 1)
            self._best = parameters.from_cube(mean)

    def _over_sills_s(self) -> float:
        return round(1 + 1.5 * PITCH_M / (0.5 * float(self._best[0])), 1)

    def _sills(self) -> Terrain:
        return Terrain(sills_m=round(min(_SILL * self._reach, 0.05), 4))

    def _shape(self, gait: str) -> list[str]:
        """Those figures of a gait that this body feels."""
        legs, idle = len(self._policy.strides.arms), set[str]()
        if legs == 2:
            idle = {"stagger", "spread_m", "sway_x_m", "rear_lift_m"}
        elif gait == "trot" and not self._policy.tall:  # the legs that lift together cancel each other's sway
            idle = {"sway_x_m", "sway_y_m", "sway_lead"}
        if not self._policy.steps_sideways:
            idle |= {"width_m", "sway_y_m", *(name for name in Shape._fields if name.startswith("side"))}
        return [f"{gait}_{name}" for name in Shape._fields if name not in idle]

    def _with(self, params: Array, values: dict[str, float]) -> Array:
        changed = params.copy()
        changed[list(map(self.parameters.names.index, values))] = list(values.values())
        return np.clip(changed, self.parameters.low, self.parameters.high)


def shove_m_s(policy: Drivable) -> float:
    """Twice the usual push for a wide stance. A narrow one cannot learn to bear so much more."""
    share = policy.sturdiness
    return round(_SHOVE * math.sqrt(GRAVITY_M_S2 * policy.spec.model.reach_m) * share * (1 + share) / 2, 2)


def _cma(mean: Array, step: float, population: int) -> Any:
    from cmaes import CMA  # slow to import, and most commands need only this file's constants

    return CMA(mean.copy(), step, np.tile([0.0, 1.0], (len(mean), 1)), population_size=population)
