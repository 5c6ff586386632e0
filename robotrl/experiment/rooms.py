"""A folder's skills on a robot among its objects, and trials in which an agent chooses among them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from robotrl.config.source import Source
from robotrl.episode import Ending, Episode, Proposal
from robotrl.errors import InputError, RobotFault
from robotrl.experiment.base import require_sensors
from robotrl.experiment.building import watching
from robotrl.experiment.choices import load_skills
from robotrl.experiment.preparation import Overrides, prepare, with_a_robot
from robotrl.experiment.robot_experiment import RobotExperiment
from robotrl.experiment.sameness import difference
from robotrl.experiment.target import ExecutionTarget, with_installed_engine
from robotrl.learn.hierarchy.sequencing import Agent, Sequenced, Sequencer
from robotrl.policies.skills.format import SkillSet
from robotrl.policies.values.skills import Skills
from robotrl.robot.observation import ObservationSpec
from robotrl.rollout.executors import Job
from robotrl.store.skills import Origin, SkillFolder
from robotrl.types import Rng

_TICK_S = 0.5
_UNSEEN = ObservationSpec((), lambda _, now: now[..., :0])

Trials = Callable[[Sequence[tuple[int, ...]]], Iterator[tuple[Episode, Agent]]]


@dataclass(frozen=True)
class Setting:
    """A config's robot and task. Its own policy and searcher play no part."""

    source: Source
    experiment: RobotExperiment
    origin: Origin  # as it would be stored, but for its folder

    @classmethod
    def of(cls, source: Source, overrides: Overrides, on_port: bool = False) -> "Setting":
        source.update(overrides)
        config = source.config()
        source.set("policy", {})
        source.set("search", {"method": "random", "seed": config.search.seed})
        experiment = with_a_robot(prepare(source, None, on_port))
        origin = Origin(
            config_file=str(source.file),
            config_from_run="",
            overrides=_plain(overrides),
            config=config.model_dump(mode="json", exclude_unset=True),
            model=experiment.model,
        )
        return cls(source, experiment, origin)

    def origin_for(self, folder: Path, **more: object) -> Origin:
        from_run = os.path.relpath(self.origin.config_file, folder.resolve())
        return self.origin.model_copy(update={"config_from_run": from_run, **more})

    def skills(self, known: SkillSet) -> Skills:
        made = self.experiment
        spec = replace(made.spec, commands=made.limits.commands(made.model), view=made.task.view)
        with self.source.blamed():
            loaded = load_skills(spec, known, "", made.config.folder)
            return Skills(spec, _UNSEEN, loaded, max(round(_TICK_S / spec.period_s), 1))

    @contextmanager
    def trials(
        self, skills: Skills, new_agent: Callable[[Rng], Agent], target: ExecutionTarget
    ) -> Iterator[tuple[Sequencer, Trials]]:
        """The policy, and a function that runs a trial for each seed."""
        made, longest_s = self.experiment, self.experiment.limits.settings.max_trial_s
        with self.source.blamed():
            policy = Sequencer(skills, new_agent, longest_s)
            require_sensors(policy.needs, made.task, made.on_port, "hardware.sensors")
        task, params = Sequenced(made.task, policy, longest_s), np.zeros(0)
        sequenced = replace(made, task=task, policy=policy, limits=watching(made.limits, policy))
        size = 1 if made.on_port else sequenced.rollout().capacity
        with closing(target.executor(sequenced, params)) as executor:

            def run(seeds: Sequence[tuple[int, ...]]) -> Iterator[tuple[Episode, Agent]]:
                for first in range(0, len(seeds), size):
                    jobs = [Job(Proposal(params), seed) for seed in seeds[first : first + size]]
                    for row, episode in enumerate(executor.run(jobs)):
                        if episode.ending in (Ending.FAULT, Ending.UNMEASURED):
                            raise RobotFault(episode.detail)
                        yield episode, policy.agents[row - len(jobs)]

            yield policy, run


def reopened(folder: SkillFolder, config: str | Path | None, overrides: Overrides, on_port: bool) -> Setting:
    source, earlier = own_source(folder, config, on_port)
    setting = Setting.of(source, earlier | dict(overrides or {}), on_port)
    if found := difference(folder.origin().model, setting.experiment.model):
        raise InputError(f"{folder.path} was learnt {found}. Learn the skills again with this config")
    return setting


def own_source(
    folder: SkillFolder, config: str | Path | None, on_port: bool
) -> tuple[Source, dict[str, object]]:
    """The folder's config as its file is now, unless another is given; and what was set on top of it."""
    origin = folder.origin()
    if config:
        return Source.open(config), {}
    # Limits that were set for simulation must not reach a robot.
    earlier = {
        key: value for key, value in origin.overrides.items() if not (on_port and key.startswith("limits"))
    }
    for file in (folder.path.resolve() / origin.config_from_run, Path(origin.config_file)):
        if file.is_file():
            return Source.open(os.path.normpath(file)), earlier
    if on_port:
        raise InputError(
            f"{origin.config_file} is gone, and with it the robot's wiring and limits. Give --config"
        )
    return Source(str(folder.path), with_installed_engine(origin.config), Path(origin.config_file)), {}


def _plain(overrides: Overrides) -> dict[str, object]:
    """A robot's file stays the same one from any folder."""
    files = ("robot.urdf", "robot.mjcf", "hardware.calibration", "imports")
    kept = {
        key: value for key, value in (overrides or {}).items() if not key.startswith(("policy", "search"))
    }
    return {
        key: str(Path(value).resolve()) if key in files and value else value for key, value in kept.items()
    }
