"""Adapt a policy that has one score: search the corrected simulator, and then slow and trim the result."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from robotrl.episode import Ending, Episode, Proposal
from robotrl.learn.sim2real.adaptation import (
    EASY_STRAIN,
    Adaptation,
    clear_of_itself,
    seed_from,
    within_rating,
)
from robotrl.safety.heat import AIM
from robotrl.tasks.walk import straight_share
from robotrl.types import Array, Rng

_REPEATS = 8
_TRIM_STEPS = np.array([0.09, 0.05, 0.03])
_CALM_STRAIN = 0.2
# How many times the veer counts. At first it would hide the way to a faster gait, and later it is never exact.
_EARLY_VEER, _LATE_VEER = 0.45, 1.2
_SHARES = (1.0, 0.7, 0.4, 0.0)  # of the way from a gentle policy


class Episodic(Adaptation):
    def place(self, proposal: Proposal) -> Array:
        return self.parameters.to_cube(proposal.params) - self.parameters.to_cube(self.parameters.start)

    def ladder(self, params: Array) -> list[Proposal]:
        known = self._known_safe()
        gentlest = self._gentlest()
        rungs = [known + share * (params - known) for share in _SHARES[1:]]
        return [Proposal(each) for each in (params, *rungs, (known + gentlest) / 2, gentlest)]

    def improved(self, params: Array, steps: Array, rng: Rng) -> Array:
        parameters, count = self.parameters, len(self.trials)
        # While there are trials left to trim it, a gait's veer is no reason to leave its hill.
        trimmed = _EARLY_VEER if len(steps) else _LATE_VEER
        worths = np.array([self._worth(self._rows(own), trimmed).mean() for own in self.predicted])
        worths[[trial.ending is not Ending.FINISHED for trial in self.recent]] = np.nan
        if count != self.long_searches and np.isfinite(worths).any():
            # Where it has been tried, the robot has said how wrong the simulator is.
            params = self.recent[np.nanargmax(worths)].proposal.params
        # A first search, in a simulator that one trial has fitted, may have climbed the wrong hill.
        starts = [params, parameters.start] if count == self.long_searches else [params]
        veer = _LATE_VEER if count > self.long_searches else _EARLY_VEER
        found = [self._search(each, list(range(len(params))), steps, veer, rng) for each in starts]
        best = self._best_of(found, veer, rng)
        if trims := [at for at, name in enumerate(parameters.names) if name in ("period_s", "skew")]:
            best = self._best_of(
                [best, self._search(best, trims, _TRIM_STEPS, _LATE_VEER, rng)], _LATE_VEER, rng
            )
        # The verdict may come next, and screens nothing.
        closing = count > min(self.long_searches, self.problem.trials - 3)
        if closing and not any(np.array_equal(best, trial.proposal.params) for trial in self.easy):
            return self.boldest_safe(
                [Proposal(best), Proposal(params), *self.ladder(params)[-3:]], rng
            ).params
        return best

    def _search(self, params: Array, searched: list[int], steps: Array, veer: float, rng: Rng) -> Array:
        centre = self.parameters.to_cube(params)

        def whole(point: Array) -> Array:
            moved = centre.copy()
            moved[searched] = point
            return self.parameters.from_cube(moved)

        def measure(points: Array) -> Array:
            return self._measured(list(map(whole, points)), rng)

        if not len(steps):
            return params
        return whole(
            self.searched(measure, partial(self._worth, veer_share=veer), centre[searched], steps, rng)
        )

    def _best_of(self, candidates: list[Array], veer: float, rng: Rng) -> Array:
        if len(candidates) == 1:
            return candidates[0]
        worths = (
            self._worth(self._measured(candidates * _REPEATS, rng), veer).reshape(_REPEATS, -1).mean(axis=0)
        )
        return candidates[int(np.nan_to_num(worths, nan=-np.inf).argmax())]

    def _measured(self, candidates: list[Array], rng: Rng) -> Array:
        return self._rows(
            self.simulated(list(map(Proposal, candidates)), range(len(candidates)), seed_from(rng))
        )

    def baseline(self, rng: Rng) -> Array:
        first = next(
            (t.proposal for t in self.trials if t.ending is Ending.FINISHED), Proposal(self._gentlest())
        )
        return self.boldest_safe([Proposal(self.parameters.start), first], rng).params

    def _rows(self, episodes: Sequence[Episode]) -> Array:
        """The score as if it went straight, the veer, the strain, the overlap, and each servo's current."""
        rows = np.full((len(episodes), 4 + len(self.problem.spec.model.joints)), np.nan)
        for row, episode in zip(rows, episodes, strict=True):
            if episode.ending is Ending.FINISHED:
                known = episode.measures
                row[:4] = known.get("speed_m_s", episode.score), 0.0, known["strain"], known["overlap_share"]
                row[1] = known["veer_rad_s"] if "speed_m_s" in known else 0.0
                row[4:] = self.discrepancy.currents(episode, "current_ratio")
        return rows

    def _worth(self, rows: Array, veer_share: float) -> Array:
        score, veer, strain, overlap = rows.T[:4]
        kept = within_rating(rows[:, 4:], AIM * self.problem.current_ratio) * straight_share(
            veer_share * veer
        )
        kept *= clear_of_itself(overlap)
        # A gait that rocks differs most between a simulator and a robot.
        risk = 0.5 * np.maximum(strain - _CALM_STRAIN, 0) + 3 * np.maximum(strain - EASY_STRAIN, 0)
        return np.asarray(np.minimum(score, kept * score) - risk * abs(score))

    def _known_safe(self) -> Array:
        """The latest policy that the robot ran with ease, or else the untrained one."""
        untrained = np.clip(self.problem.policy.untrained, self.parameters.low, self.parameters.high)
        return self.easy[-1].proposal.params if self.easy else untrained

    def _gentlest(self) -> Array:
        """The untrained policy, with two fifths of any stride or swing."""
        parameters, strides = self.parameters, ("stride_m", "spin_rad", "_swing_rad")
        shares = [0.4 if name.endswith(strides) else 1.0 for name in parameters.names]
        return np.asarray(np.clip(self.problem.policy.untrained * shares, parameters.low, parameters.high))
