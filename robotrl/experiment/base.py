"""A config turned into objects that are known to fit together. Building one moves nothing."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from robotrl.config.schema import Config, SearchSection, validate
from robotrl.env.external import OneExternalEnv
from robotrl.errors import InputError
from robotrl.experiment.choices import read_choices, value_policy
from robotrl.experiment.registry import POLICIES, SEARCHERS, TASKS, find_class, find_part
from robotrl.learn.base import Checkpoints, Problem, Searcher
from robotrl.operator import Operator
from robotrl.policies.base import Policy
from robotrl.policies.values.policy import Values
from robotrl.robot.spec import RobotSpec
from robotrl.rollout.loop import Rollout
from robotrl.store.records import Header
from robotrl.tasks.base import Task
from robotrl.tasks.external import ExternalEnv
from robotrl.types import Json

_VERDICT_TRIALS = {False: 20, True: 5}  # in simulation, and on a port


class Experiment(ABC):
    """A subclass sets these, then calls `_choose_policy`."""

    spec: RobotSpec
    task: Task
    ran_on: str

    def __init__(self, config: Config, on_port: bool) -> None:
        self.config, self.folder, self.on_port = config, Path(config.imports or "."), on_port
        self.notes: list[str] = []
        self.config_file: Path | None = None  # where `hardware` and `limits` were read, if not in a run
        self.supply_v: float | None = None
        self.twin_limits: Json = {}
        self.verdict_trials = config.search.verdict_trials or _VERDICT_TRIALS[on_port]
        self._searcher = searcher_class(config)

    @abstractmethod
    def rollout(self) -> Rollout:
        """In simulation. The caller closes it."""

    def searcher(self, operator: Operator | None = None, desk: Checkpoints | None = None) -> Searcher:
        """A new searcher that has been told nothing."""
        options = validate(
            self._searcher.Options,
            self.config.search.model_extra,
            "search",
            tuple(SearchSection.model_fields),
        )
        searcher = self._searcher(
            replace(self._problem(operator or Operator()), desk=desk or Checkpoints()), options
        )
        self._require_sensors(searcher.needs, "search.method")
        return searcher

    def resolved(self) -> Json:
        """The config with every default written out."""
        data = self.config.model_dump(mode="json")
        for section, part in (("task", self.task), ("policy", self.policy), ("search", self.searcher())):
            data[section] |= part.options.model_dump(mode="json")
        return data

    def files_read(self) -> dict[str, str | None]:
        """The files that say how the real robot is wired and limited."""
        calibration = self.config.hardware.calibration
        return {
            "config": str(self.config_file) if self.config_file else None,
            "calibration": calibration if calibration and Path(calibration).exists() else None,
        }

    def audit(self) -> Json:
        return {
            "config": self.resolved(),
            "robot": None,
            "joints": [],
            "parameters": [asdict(item) for item in self.policy.parameters],
            "notes": self.notes,
        }

    def header(self, file: Path, overridden: Sequence[str], supply_v: float | None) -> Header:
        libraries = (
            "robotrl",
            "numpy",
            "scipy",
            "cmaes",
            self.config.simulation.engine if self.spec.model.joints else "gymnasium",
        )
        return Header(
            name=file.stem,
            config=self.resolved(),
            config_file=str(file),
            overridden=tuple(overridden),
            model=self.spec.model,
            policy_files=self._files,
            twin_limits=self.twin_limits,
            parameters=tuple(self.policy.parameters),
            unit=self.task.unit,
            ran_on=self.ran_on,
            on_port=self.on_port,
            supply_v=supply_v or self.supply_v,
            notes=tuple(self.notes),
            versions={name: version(name) for name in libraries if find_spec(name)},
        )

    def _problem(self, operator: Operator) -> Problem:
        task = self.task
        return Problem(
            self.spec,
            self.policy,
            self.config.search.trials,
            task.steps,
            task.least_reward,
            goal=task.goal,
            relabel=task.relabel,
        )

    def _choose_policy(self, offered: RobotSpec, stored: Header | None) -> None:
        """A run passes its header, so that no demonstration or skill is read again."""
        if self._searcher.needs_step_rewards and not self.task.rewards_each_step:
            raise InputError(
                "this searcher learns from the state and the reward at every step, and this set-up measures only a "
                "score. Add a sensor that follows the robot, or use `bayes`",
                "search.method",
            )
        command, suited = offered.model.command, self._searcher.policies
        name = (
            self.config.policy.name
            or (*suited, "periodic" if command == "position" else "squashed-linear")[0]
        )
        self.config = self.config.model_copy(
            update={"policy": self.config.policy.model_copy(update={"name": name})}
        )
        if suited and name not in suited:
            raise InputError(
                f"{self.config.search.method} cannot train {name}; use {' or '.join(suited)}", "policy.name"
            )
        kind, options = find_part("policy", self.config.policy, POLICIES, Policy, self.folder)
        if command not in kind.commands:
            raise InputError(f"this policy cannot give the {command} commands needed", "policy.name")
        self._files: Any = stored.policy_files if stored else None
        self.policy: Policy
        if issubclass(kind, Values):
            self._files = self._files or read_choices(self.task, offered, options)
            self.policy = value_policy(
                offered, options, self._files, getattr(self._searcher, "features", "table"), self.folder
            )
        else:
            self._files = self._files if stored else kind.read_files(offered, options)
            files = [self._files] * (self._files is not None)
            self.policy = kind(offered, options, *files)
            if not stored and (bounds := self._periods_that_fit()):
                self.policy = kind(
                    offered, options.model_copy(update={"bounds": options.bounds | bounds}), *files
                )
        self._require_sensors(self.policy.needs, "policy.name")

    def _periods_that_fit(self) -> dict[str, tuple[float, float]]:
        """Bounds that keep the search to gaits which a trial can score, unless they do already."""
        longest_s = self.task.longest_cycle_s
        period = next((item for item in self.policy.parameters if item.name == "period_s"), None)
        if period is None or period.high <= longest_s:
            return {}
        if period.start > longest_s or period.low >= longest_s or "period_s" in self.policy.options.bounds:
            needed_s = self.task.options.duration_s + period.high - longest_s
            raise InputError(
                f"this trial can score a gait's period of up to {longest_s:g} s, and the policy's goes up to "
                f"{period.high:g} s. Raise this to {needed_s:g}, or lower period_s in policy.start and policy.bounds",
                "task.duration_s",
            )
        self.notes.append(
            f"period_s is searched only up to {longest_s:g} s, the longest that this trial can score"
        )
        return {"period_s": (period.low, longest_s)}

    def _require_sensors(self, needs: frozenset[str], key: str) -> None:
        if missing := sorted(set(needs) - self.task.spec.sensors):
            cure = (
                "add a sensor under hardware.sensors"
                if self.on_port
                else "only a real robot can; give --port"
            )
            raise InputError(f"this needs {', '.join(missing)}, which is not measured: {cure}", key)


class ExternalExperiment(Experiment):
    def __init__(self, config: Config, stored: Header | None = None, on_port: bool = False) -> None:
        super().__init__(config, on_port)
        if config.robot.model or config.robot.urdf or config.simulation.engine != "pybullet" or on_port:
            raise InputError("this task has no robot; leave out `robot`, --engine and --port", "task.name")
        if self._searcher.simulates:
            raise InputError("this searcher is for robots", "search.method")
        kind, options = task_class(config)
        self.task = self._game = kind(options).weighed()
        self.spec, self.ran_on = self.task.spec, f"simulation ({config.task.name})"
        self._choose_policy(self.spec, stored)

    def rollout(self) -> Rollout:
        return Rollout(lambda _: OneExternalEnv(self._game), self.task, self.policy)


def searcher_class(config: Config) -> type[Searcher]:
    kind: type[Searcher] = find_class(
        config.search.method, SEARCHERS, Searcher, "search.method", Path(config.imports or ".")
    )
    return kind


def task_class(config: Config) -> tuple[Any, Any]:
    return find_part("task", config.task, TASKS, Task, Path(config.imports or "."))


def is_external(config: Config) -> bool:
    return issubclass(task_class(config)[0], ExternalEnv)
