"""A few gentle steps, which show what a standing robot cannot: its mass, its balance and its grip."""

from dataclasses import replace

import numpy as np

from robotrl.episode import Ending, Scenario
from robotrl.errors import RobotFault
from robotrl.experiment.robot_experiment import RobotExperiment, steered
from robotrl.learn.base import Problem
from robotrl.learn.sim2real.adaptation import MOST_RISK
from robotrl.learn.sim2real.transfer import TransferOptions, adaptation_for
from robotrl.operator import Operator
from robotrl.policies.drivable.policy import Drivable
from robotrl.policies.half_ellipse import HalfEllipse
from robotrl.policies.periodic import Periodic
from robotrl.robot.sections import SimulatedJoint, SimulationSection
from robotrl.rollout.executors import Job, LocalExecutor
from robotrl.rollout.loop import RobotRollout
from robotrl.safety.robot import SafeRobot
from robotrl.tasks.base import TaskOptions, Unscored
from robotrl.types import Array, Rng

_WALKS, _WALK_S = 3, 3.0
_UNLEARNT = 0.6  # of the prior's spread
_SWEPT = 0.15  # likewise. It fades as older trials do, to 0.26 by the last walk


class _Commanded(Unscored):
    steered = True

    def steer(self, scenario: Scenario, rng: Rng) -> Array:
        return np.tile(scenario.command or (0.0, 0.0, 0.0), (self.steps + 1, 1))


def can_step(experiment: RobotExperiment) -> bool:
    return experiment.model.mount_m is None and isinstance(
        experiment.policy, HalfEllipse | Periodic | Drivable
    )


class Steps:
    def __init__(self, experiment: RobotExperiment, operator: Operator) -> None:
        kind = _Commanded if experiment.task.steered else Unscored
        seconds = min(_WALK_S, experiment.limits.settings.max_trial_s)
        self._task = kind(steered(experiment.spec, kind), TaskOptions(duration_s=seconds))
        self._twin = experiment.twin(operator, self._task)
        problem = Problem(experiment.spec, experiment.policy, _WALKS, simulator=self._twin)
        self._adaptation = adaptation_for(problem, TransferOptions())

    def take(self, robot: SafeRobot) -> None:
        """Each is safe on the simulated robots that this one might be, and gentler after a stop."""
        adaptation, rng = self._adaptation, np.random.default_rng(0)
        executor = LocalExecutor(RobotRollout(robot, self._task, self._twin.policy))
        for number in range(_WALKS):
            stops = sum(trial.ending is Ending.STOPPED for trial in adaptation.trials)
            ladder = adaptation.ladder(adaptation.parameters.start)
            proposal = adaptation.boldest_safe(ladder[-1:] if stops else ladder[-2:], rng)
            if stops > 1 or adaptation.risk(proposal, 0) > MOST_RISK:
                break
            (episode,) = executor.run([Job(proposal, (number,))])
            if episode.ending is Ending.FAULT:
                raise RobotFault(episode.detail)
            adaptation.trials.append(episode)

    def fitted(self, swept: SimulationSection) -> tuple[SimulationSection, list[str]]:
        """The simulator's settings with what the steps showed, and the names of those."""
        # A heavy robot steps as a weak one does, so the servos' strengths are held to what the sweeps found.
        settings, rng = self._twin.settings, np.random.default_rng(0)
        joints = settings.joints | {
            name: settings.joints.get(name, SimulatedJoint()).model_copy(update={"strength": own.strength})
            for name, own in swept.joints.items()
        }
        twin = replace(
            self._twin, settings=settings.model_copy(update={"joints": joints}), operator=Operator()
        )
        for name in ("all_strengths", "strength", "supply_v"):
            np.fill_diagonal(twin.posterior.information[(at := twin.unknowns.places[name]), at], _SWEPT**-2)
        for trial in self._adaptation.trials:
            twin.adopt(twin.fit(trial, rng))
        doubt, unknowns = np.sqrt(np.diag(twin.posterior.covariance)), twin.unknowns
        found = unknowns.settings(np.where(doubt < _UNLEARNT, twin.posterior.mean, 0.0))
        # Feet that do not slip show only that the grip is enough, and any higher one fits as well.
        slipped = found.floor_friction < settings.floor_friction
        names = ["mass_scale", "centre_shift_m"] + ["floor_friction"] * slipped
        known = [name for name in names if doubt[unknowns.places[name]].min() < _UNLEARNT]
        return settings.model_copy(update={name: getattr(found, name) for name in known}), known
