"""The simulator that stands beside a robot: it runs the same task and policy under the same limits."""

import weakref
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robotrl.episode import Ending, Episode, Proposal
from robotrl.operator import Operator
from robotrl.policies.base import Policy
from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotSpec
from robotrl.rollout.loop import RobotRollout
from robotrl.safety.limits import Limits
from robotrl.safety.robot import SafeRobot
from robotrl.sysid.first_fit import first_fit
from robotrl.sysid.gauss_newton import Fit
from robotrl.sysid.trial_fit import TrialFitter
from robotrl.tasks.base import Task
from robotrl.types import Json, Rng
from robotrl_sim.backend import SimBackend
from robotrl_sim.scene.sensors import full_layout

_WEAK = 0.6


@dataclass(frozen=True)
class DigitalTwin:
    """The task, the policy and the limits are made for the simulator's sensors."""

    task: Task
    policy: Policy
    limits: Limits
    settings: SimulationSection
    operator: Operator

    def run(self, proposal: Proposal, rng: Rng) -> Episode:
        """A trial that the simulator could not score counts as one that it would not let through."""
        episode = self._rollout(self._backend, self.limits).run(proposal, rng)
        if episode.score is None:
            return replace(episode, ending=Ending.STOPPED, score=self.task.stopped_score(0))
        return episode

    def replay(self, settings: SimulationSection, proposals: Sequence[Proposal]) -> list[Episode]:
        """No limit ends a replay: one that is cut short would say nothing about the rest of the trial."""
        limits = replace(self.limits, watched=frozenset())
        with closing(SimBackend(self._spec, settings)) as backend:
            return [self._rollout(backend, limits).run(each, np.random.default_rng(0)) for each in proposals]

    def match(self, episodes: Sequence[Episode], figures: Sequence[str], rounds: int) -> Fit:
        proposals = [episode.proposal for episode in episodes]
        fitter = TrialFitter(
            self.task.spec.model, self.settings, figures, lambda s: self.replay(s, proposals)
        )
        return fitter.fit(episodes, rounds)

    def fit(self, episode: Episode) -> Json:
        self.operator.say(
            "Fitting the simulator to that trial, and rehearsing in it. The robot moves again afterwards."
        )
        model = self.task.spec.model
        fitted = first_fit(model, self.settings, episode, lambda s: self.replay(s, [episode.proposal]))
        return fitted.model_dump(mode="json", exclude_none=True)

    def given(self, settings: Json) -> "DigitalTwin":
        fitted = SimulationSection.model_validate(settings)
        for name, joint in fitted.joints.items():
            if joint.strength < _WEAK:
                self.operator.say(f"{name} acts as if it had {joint.strength:.0%} of its strength.")
        return replace(self, settings=fitted)

    @property
    def _spec(self) -> RobotSpec:
        return replace(self.task.spec, layout=full_layout(self.task.spec.model))

    @cached_property
    def _backend(self) -> SimBackend:
        """Loading a world costs half as much as a trial in it."""
        backend = SimBackend(self._spec, self.settings)
        weakref.finalize(self, backend.close)
        return backend

    def _rollout(self, backend: SimBackend, limits: Limits) -> RobotRollout:
        # A SafeRobot latches a fault, so each trial has its own.
        return RobotRollout(SafeRobot(backend, limits), self.task, self.policy)
