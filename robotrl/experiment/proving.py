"""A gait's simulated trials outside its search: for choosing its start, for its audition, and its long run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robotrl.env.simulated import SimulatedRobots
from robotrl.episode import Ending, Episode, Proposal
from robotrl.policies.base import Policy
from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotSpec
from robotrl.rollout.executors import Job, run_jobs
from robotrl.rollout.loop import Rollout
from robotrl.safety.heat import endurance_s
from robotrl.safety.limits import Limits
from robotrl.store.records import LongRun
from robotrl.tasks.base import Task
from robotrl.tasks.gait import GaitTask
from robotrl.types import Array
from robotrl_sim.backend import SimBatch
from robotrl_sim.plant import engine_class

_ROBOTS = {"mujoco": 2.0, "pybullet": 0.6}  # for each trial of a verdict: MuJoCo's are ten times cheaper
_SEED = 7  # keeps these robots apart from the search's and the verdict's


def simulated(
    spec: RobotSpec, settings: SimulationSection, limits: Limits, task: Task, policy: Policy
) -> Rollout:
    """The caller closes it."""

    def robots(size: int) -> SimulatedRobots:
        return SimulatedRobots(SimBatch(spec, settings, size), limits, settings.read_turns)

    return Rollout(robots, task, policy, engine_class(settings).MOST_ROBOTS)


@dataclass(frozen=True)
class SimulatedGround:
    spec: RobotSpec
    settings: SimulationSection
    limits: Limits
    task: GaitTask
    policy: Policy
    seed: int
    verdict_trials: int
    long_run_s: float
    engines: Sequence[str]

    def trials(self, engine: str, params: Array, number: int) -> list[Episode]:
        count = max(round(_ROBOTS[engine] * self.verdict_trials), 2)
        jobs = [Job(Proposal(params), (_SEED, number, slot, self.seed)) for slot in range(count)]
        settings = self.settings.model_copy(update={"engine": engine})
        with simulated(self.spec, settings, self.limits, self.task, self.policy) as rollout:
            return list(run_jobs(rollout, jobs))

    def long_run(self, engine: str, params: Array, pace: float, current_ratio: float) -> LongRun | None:
        """On the nominal robot, free of the limits on a trial's time and travel. A burst runs only while it lasts."""
        task, limits = self.task, replace(self.limits, watched=self.limits.watched - {"travel"})
        seconds = min(
            self.long_run_s,
            math.floor(0.9 * min(endurance_s(task.spec.model, limits.stop_c, current_ratio), 1e9)),
        )
        if task.travel is None or task.options.reward or seconds <= task.options.duration_s:
            return None
        task = type(task)(task.spec, task.options.model_copy(update={"duration_s": seconds}))
        settings = self.settings.model_copy(update={"engine": engine, "randomise": None})
        with simulated(self.spec, settings, limits, task, self.policy) as rollout:
            episode = rollout.run(Proposal(params), np.random.default_rng((_SEED, self.seed)))
        rate = float(episode.trace.rewards.sum()) if episode.trace else 0.0
        return LongRun(
            seconds=seconds,
            rate=rate,
            kept=rate / pace if pace > 0 else None,
            detail="" if episode.ending is Ending.FINISHED else episode.detail,
        )
