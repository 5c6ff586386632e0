"""What `transfer` needs for one kind of policy, and the corrected simulator that they all work in."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from robotrl.episode import Ending, Episode, Proposal
from robotrl.errors import RobotFault
from robotrl.learn.base import Problem
from robotrl.learn.sim2real.discrepancy import Discrepancy
from robotrl.learn.sim2real.response_surface import BATCH, searched
from robotrl.types import Array, Rng

EASY_STRAIN = 0.6
_EASY_OVERLAP = 0.85  # of its limit
_CLOSING_TRIALS = 3  # after these, the policy is only fitted to the limits
_BESIDE = 4  # simulated trials beside each of the robot's
_COMPARED = 16  # the newest trials, so that a long run waits no longer than a short one
_ROBOTS = 32  # on which a motion must be safe
_DOUBT = 1.5  # a posterior is too sure of itself, since no fit has a parameter for every flaw
SAFE_STRAIN = 0.8  # on nine in ten of them
MOST_RISK = 5.0


class Adaptation(ABC):
    """It holds nothing but the robot's trials, so all else can come from the journal."""

    opening_trials = 1  # before the first search
    long_searches = 2
    rehearsals, screens = 512, 256  # policies in a long search and a later one: as many as the wait allows

    def __init__(self, problem: Problem, step: float) -> None:
        assert problem.simulator
        self.problem, self.parameters, self.step = problem, problem.policy.parameters, step
        self.simulator = problem.simulator
        self.trials: list[Episode] = []
        self.predicted: list[list[Episode]] = []  # for each of the recent ones
        self.discrepancy = Discrepancy(problem.spec.model, self.place, [], self.top_speeds)

    @property
    def top_speeds(self) -> Array | None:
        return None

    @abstractmethod
    def place(self, proposal: Proposal) -> Array:
        """Trials at nearby places differ from their simulations alike."""

    @abstractmethod
    def ladder(self, params: Array) -> list[Proposal]:
        """The next trial of these parameters, and then ever gentler ones."""

    @abstractmethod
    def improved(self, params: Array, steps: Array, rng: Rng) -> Array:
        """After a batch of simulated trials for each of the steps. With none, it is only fitted to the limits."""

    @abstractmethod
    def baseline(self, rng: Rng) -> Array:
        """The simulated policy, unless that is too much for this robot."""

    def steps(self, first: int | None, later: int | None) -> Array:
        """For the search after the latest trial, given how many policies a long one and a later one try."""
        count = len(self.trials) - self.opening_trials
        first, later = first or self.rehearsals, later or self.screens
        if count < self.long_searches:
            return np.geomspace(self.step, self.step / 2.5, math.ceil(first / BATCH) * (count >= 0))
        closing = len(self.trials) > self.problem.trials - _CLOSING_TRIALS
        return np.geomspace(self.step / 2.5, self.step / 4, math.ceil(later / BATCH) * (not closing))

    def searched(
        self,
        measure: Callable[[Array], Array],
        worth: Callable[[Array], Array],
        centre: Array,
        steps: Array,
        rng: Rng,
    ) -> Array:
        done = itertools.count(1)

        def shown(points: Array) -> Array:
            rows = measure(points)
            self.problem.desk.thinking("Searching in the simulator", next(done) / len(steps))
            return rows

        return searched(shown, worth, centre, steps, rng)

    def compare(self, rng: Rng) -> None:
        """Find how the simulator, as it is now, differs from the robot."""
        recent = self.recent
        proposals = [trial.proposal for trial in recent for _ in range(_BESIDE)]
        episodes = self.simulator.batch(proposals, list(range(_BESIDE)) * len(recent), seed_from(rng), 0.0)
        beside = [episodes[first : first + _BESIDE] for first in range(0, len(episodes), _BESIDE)]
        pairs = list(zip(recent, beside, strict=True))
        self.discrepancy = Discrepancy(self.problem.spec.model, self.place, pairs, self.top_speeds)
        self.predicted = [list(map(self.discrepancy.corrected, own)) for own in beside]

    def simulated(
        self, proposals: Sequence[Proposal], robots: Sequence[int], seed: int, spread: float = 0.0
    ) -> list[Episode]:
        return list(map(self.discrepancy.corrected, self.simulator.batch(proposals, robots, seed, spread)))

    def boldest_safe(self, ladder: Sequence[Proposal], rng: Rng) -> Proposal:
        """A bolder motion shows more of the robot, and of the policy's own flaws. If none is safe, the safest."""
        risks, seed, proven = [], seed_from(rng), None
        stopped = [_key(trial.proposal) for trial in self.trials if trial.ending is Ending.STOPPED]
        # What is bolder than a motion that stopped the robot is no safer.
        first = max((n + 1 for n, each in enumerate(ladder) if _key(each) in stopped), default=0)
        ladder = ladder[first:] or ladder[-1:]
        for proposal in ladder:
            risks.append(self.risk(proposal, seed))
            if risks[-1] >= SAFE_STRAIN and proven is None:
                # A wide posterior may doubt even what the robot has done with ease.
                proven = min(self.risk(self.easy[-1].proposal, seed), MOST_RISK) if self.easy else 0.0
            if risks[-1] < SAFE_STRAIN or risks[-1] <= (proven or 0.0):
                return proposal
        return ladder[-1 - int(np.argmin(risks[::-1]))]

    def next_trial(self, params: Array, rng: Rng) -> Proposal:
        """A robot that has only ever stopped gets the gentlest motion, and after two stops at that, no more."""
        ladder, stops = self.ladder(params), sum(trial.ending is Ending.STOPPED for trial in self.trials)
        if stops == len(self.trials) > 2:
            raise RobotFault(
                f"even the gentlest motion reaches a limit ({self.trials[-1].detail}). Look for damage"
            )
        return self.boldest_safe(ladder[-1:] if stops == len(self.trials) > 0 else ladder, rng)

    @property
    def recent(self) -> list[Episode]:
        return self.trials[-_COMPARED:]

    @property
    def easy(self) -> list[Episode]:
        """The trials that came nowhere near a limit."""
        done = (trial for trial in self.trials if trial.ending is Ending.FINISHED)
        return [trial for trial in done if trial.measures.get("strain", 0.0) < EASY_STRAIN]

    def risk(self, proposal: Proposal, seed: int) -> float:
        """How many robots it stops, plus the strain, below 1, that nine in ten keep within."""
        # A port refuses a trial in which the robot as it was drawn would hit itself.
        if self.simulator.run(proposal, np.random.default_rng(seed)).limit == "self_contact":
            return _ROBOTS + 1.0
        episodes = self.simulated([proposal] * _ROBOTS, range(_ROBOTS), seed, _DOUBT if self.trials else 1.0)
        # Links that only just touch on a few of these robots do no harm.
        touches = sum(episode.limit == "self_contact" for episode in episodes)
        stops = sum(e.ending is not Ending.FINISHED for e in episodes) - touches * (touches < _ROBOTS / 4)
        strain = np.quantile([episode.measures.get("strain", 0.0) for episode in episodes], 0.9)
        return stops + float(np.clip(strain, 0.0, 0.99))


def clear_of_itself(overlap_share: Array) -> Array:
    """The share of a score that counts. No fit knows a link's shape to a millimetre."""
    return np.asarray(np.exp(-3 * np.maximum(overlap_share - _EASY_OVERLAP, 0.0)))


def within_rating(logs: Array, aim: float) -> Array:
    """The share of a gait's speed that counts, from the logarithms of its servos' current ratios on the last axis."""
    return np.asarray(np.exp(-6 * np.maximum(logs.max(axis=-1) - math.log(aim), 0.0)))


def seed_from(rng: Rng) -> int:
    return int(rng.integers(2**32))


def _key(proposal: Proposal) -> object:
    return proposal.scenario, proposal.params.tolist()
