"""The simulator that stands beside a robot: it runs the same task and policy under the same limits."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from robotrl.env.simulated import SimulatedRobots
from robotrl.episode import Ending, Episode, Proposal
from robotrl.operator import Operator
from robotrl.policies.base import Policy
from robotrl.robot.sections import SimulationSection, Spreads
from robotrl.robot.spec import RobotSpec
from robotrl.rollout.executors import portions
from robotrl.rollout.loop import RobotRollout, Rollout
from robotrl.safety.limits import Limits
from robotrl.safety.robot import SafeRobot
from robotrl.sysid.evidence import says_something, signals
from robotrl.sysid.gauss_newton import Fit
from robotrl.sysid.posterior import Posterior
from robotrl.sysid.trial_fit import TrialFitter
from robotrl.sysid.unknowns import MOST_DELAY_S, Unknowns
from robotrl.tasks.base import Task
from robotrl.types import Array, Json, Rng
from robotrl_sim.backend import SimBackend, SimBatch
from robotrl_sim.plant import engine_class
from robotrl_sim.scene.sensors import full_layout
from robotrl_sim.variation import Variation

_WEAK = 0.62  # of the other servos' strength
_REPLAYS = 1.7  # for each unknown
_MOST_ROUNDS = 4
_SETTLED = 0.8  # a fit that moves by no more prior standard deviations needs no further round


@dataclass
class DigitalTwin:
    """The task, the policy and the limits are made for the simulator's sensors. It runs in MuJoCo, for its batches."""

    task: Task
    policy: Policy
    limits: Limits
    settings: SimulationSection
    operator: Operator
    _rollouts: dict[tuple[bool, bool], Rollout] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.unknowns = Unknowns(self.task.spec.model, self.settings)
        self.posterior = Posterior.prior(len(self.unknowns))
        self._weak, self._suspects, self._points = set[str](), set[str](), np.zeros((0, len(self.unknowns)))

    def run(self, proposal: Proposal, rng: Rng) -> Episode:
        return self._scored(self._rollout(varied=False, limited=True).run(proposal, rng))

    def batch(
        self, proposals: Sequence[Proposal], robots: Sequence[int], seed: int, spread: float
    ) -> list[Episode]:
        # Pairs lie on either side of the mean, so that their average has little chance in it.
        normals = [
            (-1) ** robot * np.random.default_rng((seed, robot // 2)).standard_normal(len(self.unknowns))
            for robot in robots
        ]
        seeds = [(seed, robot) for robot in robots]
        return list(
            map(self._scored, self._at(self.posterior.at(spread * np.array(normals)), proposals, seeds, True))
        )

    def fit(self, trial: Episode, rng: Rng) -> Json:
        before = now = self.posterior.faded()
        count, seed = round(_REPLAYS * len(self.unknowns)), int(rng.integers(2**32))
        for _ in range(_MOST_ROUNDS * says_something(trial.trace)):
            points = now.design(count, rng)
            # No limit ends a replay: one that is cut short would say nothing about the rest of the trial.
            replays = self._at(points, [trial.proposal] * count, [(seed,)] * count, False)
            sound = [row for row, replay in enumerate(replays) if says_something(replay.trace)]
            if len(sound) < 1.2 * len(self.unknowns):
                break
            evidence = signals(self.task.spec.model, trial, [replays[row] for row in sound])
            was, now = now, before.given(points[sound], evidence)
            if abs(now.mean - was.mean).max() < _SETTLED:
                break
        return now.as_json()

    def adopt(self, fitted: Json) -> None:
        self.posterior = Posterior.of(fitted)
        joints = self.unknowns.settings(self.posterior.mean).joints
        others = np.median([joint.strength for joint in joints.values()])
        weak = {name for name, joint in joints.items() if joint.strength < _WEAK * max(others, 0.9)}
        # One trial's fit may blame the wrong servo.
        for name in sorted(weak & self._suspects - self._weak):
            self.operator.say(f"{name} acts as if it had {joints[name].strength:.0%} of its strength.")
        self._weak, self._suspects = self._weak | (weak & self._suspects), weak

    def replay(self, settings: SimulationSection, proposals: Sequence[Proposal]) -> list[Episode]:
        """In the settings' own engine, and with no limit."""
        limits = replace(self.limits, watched=frozenset())
        with closing(SimBackend(self._spec, settings)) as backend:
            # A SafeRobot latches a fault, so each trial has its own.
            return [
                RobotRollout(SafeRobot(backend, limits), self.task, self.policy).run(
                    each, np.random.default_rng(0)
                )
                for each in proposals
            ]

    def match(self, episodes: Sequence[Episode], rounds: int) -> Fit:
        proposals = [episode.proposal for episode in episodes]
        fitter = TrialFitter(self.task.spec.model, self.settings, lambda s: self.replay(s, proposals))
        return fitter.fit(episodes, rounds)

    @property
    def _spec(self) -> RobotSpec:
        return replace(self.task.spec, layout=full_layout(self.task.spec.model))

    def _scored(self, episode: Episode) -> Episode:
        """A trial that the simulator could not score counts as one that it would not let through."""
        if episode.score is None:
            return replace(episode, ending=Ending.STOPPED, score=self.task.stopped_score(0))
        return with_overlap(episode, self.limits)

    def _at(
        self, points: Array, proposals: Sequence[Proposal], seeds: Sequence[tuple[int, ...]], limited: bool
    ) -> list[Episode]:
        rollout, episodes = self._rollout(True, limited), []
        for rows in portions(range(len(points)), 1, rollout.capacity):
            self._points = points[rows]
            rngs = [np.random.default_rng(seeds[row]) for row in rows]
            episodes += rollout.batch([proposals[row] for row in rows], rngs)
        return episodes

    def _rollout(self, varied: bool, limited: bool) -> Rollout:
        """Loading a world costs as much as several trials in it."""
        if (varied, limited) not in self._rollouts:
            spec, settings = self._spec, self.settings.model_copy(update={"engine": "mujoco"})
            limits = self.limits if limited else replace(self.limits, watched=frozenset())
            vary: Callable[[int, Variation], Variation] = lambda _, drawn: drawn  # noqa: E731
            if varied:
                # A replay is of the floor that the robot was on, whatever ground the policy is trained for.
                spreads = (settings.randomise if limited else None) or Spreads()
                spreads = spreads.model_copy(update={"delay_s": MOST_DELAY_S})
                settings, vary = settings.model_copy(update={"randomise": spreads}), self._varied

            def robots(size: int) -> SimulatedRobots:
                return SimulatedRobots(SimBatch(spec, settings, size, vary), limits, settings.read_turns)

            rollout = Rollout(robots, self.task, self.policy, engine_class(settings).MOST_ROBOTS)
            self._rollouts[varied, limited] = rollout
        return self._rollouts[varied, limited]

    def _varied(self, row: int, drawn: Variation) -> Variation:
        return self.unknowns.varied(self._points[row], drawn)


def with_overlap(episode: Episode, limits: Limits) -> Episode:
    """A simulated trial, with a measure of how near its links came to the limit on touching."""
    share = float(episode.trace["overlap"][:, 0].max()) / limits.overlap_m if episode.trace else 0.0
    return replace(episode, measures=episode.measures | {"overlap_share": share})
