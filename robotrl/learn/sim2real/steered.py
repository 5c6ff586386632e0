"""Adapt a drivable gait: each trial holds one command, and the search sets its speeds, rates and balance.

Its width, lift and reflexes stay as they were trained, since a level floor would find no use for them.
"""

import math

import numpy as np

from robotrl.episode import Ending, Episode, Proposal, Scenario
from robotrl.learn.base import Problem
from robotrl.learn.driving.calibration import CALM, LEVEL, calibrated, level_trials, scaled, settled_s, way
from robotrl.learn.driving.objective import achieved, asked, followed
from robotrl.learn.driving.searcher import SLOPE_DEG, shove_m_s
from robotrl.learn.sim2real.adaptation import (
    EASY_STRAIN,
    SAFE_STRAIN,
    Adaptation,
    clear_of_itself,
    seed_from,
    within_rating,
)
from robotrl.learn.sim2real.stance import STANCE, easier_stance
from robotrl.policies.drivable.policy import Drivable
from robotrl.robot.terrain import Pushes, Terrain
from robotrl.types import Array, Rng, vec3

# Shares of the envelope, for each trial in turn: forward, leftward and anticlockwise.
_COMMANDS = np.array(
    [
        *((0.7, 0, 0.3), (-0.5, 0.5, 0), (0, 0, -1), (0, -1, 0), (1, 0, 0)),
        *((-1, 0, 0), (0, 0, 1), (0, 1, 0), (0.4, -0.3, -0.3), (1, 0, 0)),
    ]
)
_SHARES = (1.0, 0.7, 0.4, 0.15)
_TRIAL_S = 4.4
_SHAPE = (
    *("step_hz", "forward_hz", "backward_hz", "side_hz", "swing_share", "crouch_m", "pitch_m"),
    *("shift_m", "forward_shift_m", "backward_shift_m", "side_shift_m", "side_lean_m"),
)
_AIM, _MOST = 0.95, 0.97  # of the current allowed
_CORNERS, _MIXED, _ROBOTS = 16, 32, 4
_STUCK = (1.0, 1.3, 1.7, 2.2, 3.0, 5.0)  # times the trained threshold
_RATIO = "stride_current_ratio"


class Steered(Adaptation):
    opening_trials, long_searches = 3, 1
    rehearsals, screens = 384, 160

    def __init__(self, problem: Problem, step: float) -> None:
        assert isinstance(problem.policy, Drivable)
        self._policy = policy = problem.policy
        super().__init__(problem, 0.6 * step)
        names = [*self.parameters.names[:4], *(f"trot_{name}" for name in _SHAPE)]
        self._searched = [
            self.parameters.names.index(n) for n in names if policy.steps_sideways or "side" not in n
        ]
        self._stuck, self._scales = self.parameters.names.index("stuck_m"), (1, 1, problem.spec.model.reach_m)

    @property
    def top_speeds(self) -> Array:
        forward, _, _, turn = self._policy.envelope(self.parameters.start)
        return np.array([forward, forward, turn])

    def place(self, proposal: Proposal) -> Array:
        assert proposal.scenario
        return self._policy.envelope(proposal.params).shares(np.array(proposal.scenario.command))

    def ladder(self, params: Array) -> list[Proposal]:
        shares = _COMMANDS[len(self.trials) % len(_COMMANDS)]
        if not self._policy.steps_sideways:
            shares = shares * (1, 0, 1) + shares[1] * np.array([0.5, 0, 0.5])
        command = self._policy.envelope(params).commands(shares)
        return [self._holding(params, share * command, _TRIAL_S) for share in _SHARES]

    def improved(self, params: Array, steps: Array, rng: Rng) -> Array:
        if len(self.trials) < min(self.opening_trials, self.problem.trials - 2):
            return params
        if self.easy and self.trials[-1].ending is Ending.STOPPED:
            # The last search may be to blame, as much as the command.
            params = self.easy[-1].proposal.params
        assert self.problem.envelope
        searched, stance = self._searched, easier_stance(self.trials, self.problem.envelope.stall_load)
        if stance is not None:
            held = np.isin(self.parameters.names, STANCE)
            params, searched = np.where(held, stance, params), [at for at in searched if not held[at]]
        if len(steps):
            params = self._search(params, searched, steps, rng)
        return self._never_stuck(self._calibrated(params, rng))

    def baseline(self, rng: Rng) -> Array:
        return self._restrained(self.parameters.start, rng)

    def _restrained(self, params: Array, rng: Rng, most: float = 1.0) -> Array:
        """With an envelope that the robot can keep up."""
        for _ in range(3):
            if ((ratios := self._ratios(params, rng)) <= most).all():
                break
            cuts = np.where(ratios > most, np.maximum((_AIM / ratios) ** 2, 0.7), 1.0)
            params = self._clipped(scaled(self._policy, params, cuts))
        return params

    def _eased(self, params: Array, rng: Rng) -> Array:
        """Back toward the trained envelope, where there is current to spare. Else each chance cut would stay."""
        trained = self.parameters.start[:4] / np.maximum(params[:4], 1e-9)
        gains = np.clip(np.minimum((_AIM / self._ratios(params, rng)) ** 2, trained), 1.0, 1.25)
        return self._clipped(scaled(self._policy, params, gains))

    def _search(self, params: Array, searched: list[int], steps: Array, rng: Rng) -> Array:
        policy, parameters, centre = self._policy, self.parameters, self.parameters.to_cube(params)
        ways, joints = len(policy.envelope(params).corners()), len(self.problem.spec.model.joints)

        def whole(point: Array) -> Array:
            moved = centre.copy()
            moved[searched] = point
            changed = parameters.from_cube(moved)
            cuts, changed[:4] = changed[:4] / params[:4], params[:4]
            return self._clipped(scaled(policy, changed, cuts))

        def measure(points: Array) -> Array:
            proposals = [
                own for each in map(whole, points) for own in (*self._corners(each), self._shoved(each))
            ]
            episodes = self.simulated(proposals, list(range(ways + 1)) * len(points), seed_from(rng))
            return np.array(
                [self._row(episodes[n : n + ways + 1]) for n in range(0, len(episodes), ways + 1)]
            )

        def worth(rows: Array) -> Array:
            shoved, level = rows[:, 0], rows[:, 2:].reshape(len(rows), ways, 2 + joints)
            kept = within_rating(level[..., 2:], _AIM * self.problem.one_robots_ratio)
            kept *= 1 - 3 * np.maximum(level[..., 1] - EASY_STRAIN, 0.0)
            # By their roots, no way is given up for a little more of another.
            speed = np.sqrt(np.maximum(level[..., 0] * kept, 0.0)).mean(axis=1) ** 2
            return np.asarray(
                speed * clear_of_itself(rows[:, 1]) * (1 - 0.5 * np.maximum(shoved - EASY_STRAIN, 0.0))
            )

        return whole(self.searched(measure, worth, centre[searched], steps, rng))

    def _row(self, episodes: list[Episode]) -> Array:
        """A shove's strain, the overlap, and for each corner its useful speed, strain and servos' currents."""
        *level, shoved = episodes
        if any(episode.ending is not Ending.FINISHED for episode in level):
            return np.full(2 + len(level) * (2 + len(self.problem.spec.model.joints)), np.nan)
        row = [
            shoved.measures.get("strain", 1.2),
            max(episode.measures["overlap_share"] for episode in level),
        ]
        for episode in level:
            command, velocity = asked(episode) * self._scales, achieved(episode) * self._scales
            # Trims will cure most of an error, at some cost in current.
            speed = min(command @ velocity / np.linalg.norm(command), np.linalg.norm(command))
            useful = speed - 0.3 * np.linalg.norm(velocity - command)
            if self.problem.objective == "energy":
                useful /= episode.measures["power_w"] + 0.01
            row += [useful, episode.measures["strain"], *self.discrepancy.currents(episode, _RATIO)]
        return np.array(row)

    def _calibrated(self, params: Array, rng: Rng) -> Array:
        params = self._eased(params, rng)
        episodes = self._simulated(level_trials(self._policy, params, _CORNERS, _MIXED, rng), rng)
        params = calibrated(self._policy, params, episodes[:_CORNERS], episodes[_CORNERS:], np.inf)
        return self._restrained(params, rng, _MOST)

    def _ratios(self, params: Array, rng: Rng) -> Array:
        """The share of the current allowed at each top speed. One robot's sides differ, so the worse one counts."""
        corners, ratios = self._corners(params, _TRIAL_S), np.full(4, 1e-3)
        episodes = self._simulated([each for each in corners for _ in range(_ROBOTS)], rng)
        for first in range(0, len(episodes), _ROBOTS):
            own = [episode.measures for episode in episodes[first : first + _ROBOTS]]
            safe = all(each.get("strain", math.inf) < SAFE_STRAIN for each in own)
            ratio = np.mean([each.get(_RATIO, math.inf) for each in own]) / self.problem.one_robots_ratio
            at = way(asked(episodes[first]))
            ratios[at] = max(ratios[at], ratio if safe else math.inf)
        return ratios

    def _never_stuck(self, params: Array) -> Array:
        """A weak or bent leg lags as a caught one does, and the gait must not crawl on a level floor for that."""
        envelope, corners, candidates = self._policy.envelope(params), self._corners(params, _TRIAL_S), []
        for factor in _STUCK:
            candidates.append(params.copy())
            candidates[-1][self._stuck] = factor * self.parameters.start[self._stuck]
        proposals = [
            Proposal(self._clipped(each), scenario=own.scenario) for each in candidates for own in corners
        ]
        episodes = self.simulated(proposals, [0] * len(proposals), 0)
        kept = np.reshape([followed(episode, envelope) for episode in episodes], (len(_STUCK), -1))
        crawled = np.flatnonzero((kept < kept[-1] - 0.1).any(axis=1))
        return self._clipped(candidates[min(int(crawled.max(initial=-2)) + 2, len(_STUCK) - 1)])

    def _simulated(self, proposals: list[Proposal], rng: Rng) -> list[Episode]:
        return self.simulated(proposals, range(len(proposals)), seed_from(rng))

    def _corners(self, params: Array, seconds: float | None = None) -> list[Proposal]:
        seconds = seconds or settled_s(self._policy, params, "trot")
        return [self._holding(params, each, seconds) for each in self._policy.envelope(params).corners()]

    def _holding(self, params: Array, command: Array, seconds: float) -> Proposal:
        # A crawl that began at another moment would spoil a replay.
        trotting = params.copy()
        trotting[self._stuck] = self.parameters.high[self._stuck]
        return Proposal(trotting, scenario=Scenario(0, vec3(command), seconds, LEVEL, CALM))

    def _shoved(self, params: Array) -> Proposal:
        """On a slope, as in training."""
        policy, seconds = self._policy, settled_s(self._policy, params, "trot")
        command = vec3(policy.envelope(params).commands(np.array([0.7, 0.0, 0.3])))
        shove = Pushes(speed_m_s=0.7 * shove_m_s(policy), every_s=seconds / 2.5)
        slope = Terrain(slope_deg=SLOPE_DEG * policy.sturdiness)
        return Proposal(params, scenario=Scenario(0, command, seconds, slope, shove))

    def _clipped(self, params: Array) -> Array:
        return np.clip(params, self.parameters.low, self.parameters.high)
