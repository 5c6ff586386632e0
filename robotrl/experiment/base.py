"""A config turned into objects that are known to fit together. Building one moves nothing."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from robotrl.config.schema import Config, SearchSection, validate
from robotrl.env.external import OneExternalEnv
from robotrl.errors import InputError
from robotrl.experiment.registry import SEARCHERS, find_class
from robotrl.learn.audition import ProvingGround
from robotrl.learn.base import Checkpoints, Problem, Searcher
from robotrl.learn.neural.base import NeuralLearner, OnlineLearner
from robotrl.operator import Operator
from robotrl.policies.base import Policy
from robotrl.policies.neural.base import Actor, NetworkIO
from robotrl.robot.engines import EngineName, installed_engines
from robotrl.robot.spec import RobotSpec
from robotrl.rollout.loop import Rollout
from robotrl.rollout.streams import ExternalStream, Stream
from robotrl.store.records import Driving, Header
from robotrl.tasks.base import Task
from robotrl.tasks.external import ExternalEnv
from robotrl.types import Array, Json

_PACKAGES = {"sklearn": "scikit-learn"}  # where a module's name is not its package's
_VERDICT_TRIALS = {False: 20, True: 5}  # in simulation, and on a port


@dataclass(frozen=True, kw_only=True)
class Experiment(ABC):
    config: Config
    spec: RobotSpec
    task: Task
    policy: Policy
    policy_files: Any  # what the policy read from demonstrations or skills
    ran_on: str
    notes: tuple[str, ...]
    on_port: bool = False
    config_file: Path | None = None  # where `hardware` and `limits` were read, if not in a run
    supply_v: float | None = None
    twin_limits: Json = field(default_factory=dict)
    engines: tuple[EngineName, ...] = field(default_factory=installed_engines)  # for a gait's audition

    @property
    def verdict_trials(self) -> int:
        return self.config.search.verdict_trials or _VERDICT_TRIALS[self.on_port]

    @abstractmethod
    def rollout(self) -> Rollout:
        """In simulation. The caller closes it."""

    def stream(self, size: int) -> Stream:
        """So many simulated trials side by side, for an online learner. The caller closes it."""
        raise NotImplementedError

    def proving_ground(self) -> ProvingGround | None:
        return None

    def driving(self, params: Array) -> Driving | None:
        """What a gait that can be driven claims, and in simulation a check of that."""
        return None

    def searcher(self, operator: Operator | None = None, checkpoints: Checkpoints | None = None) -> Searcher:
        """A new searcher that has been told nothing."""
        kind = searcher_class(self.config)
        options = validate(
            kind.Options, self.config.search.model_extra, "search", tuple(SearchSection.model_fields)
        )
        problem = replace(self._problem(operator or Operator()), desk=checkpoints or Checkpoints())
        if self.policy.weight_count and not issubclass(kind, NeuralLearner):
            raise InputError("this searcher cannot train a network; use dqn, ppo or guided", "search.method")
        if (view := self.task.view) and view.image and not (view.signals or self.policy.weight_count):
            raise InputError("this task shows only an image; use dqn or ppo", "search.method")
        searcher = kind(problem, options)
        online = isinstance(searcher, OnlineLearner) and searcher.online
        if online and self.config.search.trials != SearchSection().trials:
            raise InputError("this searcher counts steps; remove this, and set search.steps", "search.trials")
        require_sensors(searcher.needs, self.task, self.on_port, "search.method")
        return searcher

    def resolved(self) -> Json:
        """The config with every default written out."""
        data = self.config.model_dump(mode="json")
        for section, part in (("task", self.task), ("policy", self.policy), ("search", self.searcher())):
            data[section] |= part.options.model_dump(mode="json")
        return data

    def files_read(self) -> Json:
        return files_read(self.config_file, self.config.hardware.calibration)

    def audit(self) -> Json:
        return {
            "config": self.resolved(),
            "robot": None,
            "joints": [],
            "parameters": [asdict(item) for item in self.policy.parameters],
            "notes": list(self.notes),
        }

    def header(self, file: Path, overridden: Sequence[str], supply_v: float | None) -> Header:
        libraries = (
            "robotrl",
            "numpy",
            "scipy",
            "cmaes",
            self.config.simulation.engine if self.spec.model.joints else "gymnasium",
            *getattr(searcher_class(self.config), "libraries", ()),
        )
        return Header(
            name=file.stem,
            config=self.resolved(),
            config_file=str(file),
            overridden=tuple(overridden),
            model=self.spec.model,
            policy_files=self.policy_files,
            twin_limits=self.twin_limits,
            parameters=tuple(self.policy.parameters),
            weights=self.policy.weight_count,
            unit=self.task.unit,
            ran_on=self.ran_on,
            on_port=self.on_port,
            supply_v=supply_v or self.supply_v,
            notes=self.notes,
            engines=self.engines,
            versions={name: version(_PACKAGES.get(name, name)) for name in libraries if find_spec(name)},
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
            objective=getattr(task.options, "objective", None),
        )


@dataclass(frozen=True, kw_only=True)
class ExternalExperiment(Experiment):
    task: ExternalEnv

    def rollout(self) -> Rollout:
        return Rollout(lambda _: OneExternalEnv(self.task), self.task, self.policy)

    def stream(self, size: int) -> Stream:
        def io(size: int) -> NetworkIO:
            """A learner that plays by itself only counts on its stream, and never asks for this."""
            assert isinstance(self.policy, Actor)
            return self.policy.batch_io(size)

        return ExternalStream(self.task, io, size)


def files_read(config: Path | None, calibration: str | None) -> Json:
    """The files that say how the real robot is wired and limited."""
    found = calibration if calibration and Path(calibration).exists() else None
    return {"config": str(config) if config else None, "calibration": found}


def require_sensors(needs: frozenset[str], task: Task, on_port: bool, key: str) -> None:
    if missing := sorted(set(needs) - task.spec.sensors):
        cure = "add a sensor under hardware.sensors" if on_port else "only a real robot can; give --port"
        raise InputError(f"this needs {', '.join(missing)}, which is not measured: {cure}", key)


def searcher_class(config: Config) -> type[Searcher]:
    kind: type[Searcher] = find_class(
        config.search.method, SEARCHERS, Searcher, "search.method", config.folder
    )
    return kind
