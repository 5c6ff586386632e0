"""Where a command's trials run, and a stored run rebuilt for that place."""

from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from robotrl.config.source import Source, change_paths
from robotrl.errors import InputError
from robotrl.experiment.base import Experiment, searcher_class
from robotrl.experiment.building import build
from robotrl.experiment.hardware import Port, connect
from robotrl.experiment.preparation import Overrides, with_a_robot
from robotrl.experiment.sameness import difference
from robotrl.experiment.workers import simulated_executor
from robotrl.robot.engines import installed_engines
from robotrl.robot.sections import RobotSection
from robotrl.rollout.executors import Executor
from robotrl.rollout.hardware_executor import Consent, HardwareExecutor
from robotrl.rollout.progress import Progress
from robotrl.safety.merging import chosen, merged
from robotrl.store.folder import RunFolder
from robotrl.store.summary import Summary, describe_files
from robotrl.types import Array, Json
from robotrl_sim.models import corrected, load_model

_CHANGEABLE = ("hardware", "limits", "simulation", "task", "imports")


@dataclass(frozen=True)
class ExecutionTarget:
    progress: Progress
    workers: int = 1
    port: Port | None = None
    yes: bool = False
    config: str | Path | None = None  # describes the robot on the port, in place of the run's own file
    scheduler: str | None = None
    exports: bool = False  # for a real robot, though it is on no port

    def __post_init__(self) -> None:
        if self.scheduler and (self.port or self.workers != 1):
            raise InputError(
                "--scheduler runs simulated trials on the cluster's workers; leave out --port and --workers"
            )
        if self.port is None:
            if self.config and not self.exports:
                raise InputError("--config describes a real robot; give --port too")
            return
        if self.workers != 1:
            raise InputError("a robot runs one trial at a time; leave out --workers")
        connect(self.port)

    def executor(
        self, experiment: Experiment, first: Array, learnt_at_v: float | None = None, ask_now: bool = True
    ) -> Executor:
        """Unless `ask_now`, the operator is asked just before the first motion."""
        if self.port is None:
            return simulated_executor(experiment, self.workers, self.scheduler, self.progress)
        self.progress.say(describe_files(experiment.files_read()))
        with ExitStack() as stack:
            rollout = stack.enter_context(with_a_robot(experiment).on_robot(self.port, self.progress))
            executor = HardwareExecutor(
                rollout,
                Consent(self.progress, self.yes),
                first,
                learnt_at_v,
                with_a_robot(experiment).screen(),
                searcher_class(experiment.config).simulates,
            )
            if ask_now:
                executor.confirm()
            stack.pop_all()
        return executor

    def files_read(self, experiment: Experiment) -> Json | None:
        """Simulation needs neither a config file nor a calibration."""
        return experiment.files_read() if self.port else None

    def warn_of(self, summary: Summary) -> None:
        """Before a real robot runs its policy."""
        for warning in summary.warnings() if self.port else ():
            self.progress.say(f"Warning: {warning}")

    def rebuild(
        self, run: RunFolder, overrides: Overrides, sections: Json | None = None, scored: bool = True
    ) -> Experiment:
        """`sections` replace the run's own. Unless it is `scored`, the robot may lack what its task measures."""
        header, sections = run.header, sections or {}
        data = _located(run) | (self.place(run) if self.port else {}) | sections
        if not Path(data["imports"]).is_dir():
            # The project has moved.
            data["imports"] = str(run.config_file.parent if run.config_file.is_file() else Path.cwd())
        # On a port, what is wrong with the wiring or the limits is mended in the config, and not in the run.
        blamed = self.config or (self.port and self.config_file(run)) or run.path
        source = Source(str(blamed), with_installed_engine(data), run.config_file)
        with source.blamed():
            for key in overrides or {}:
                if not (changeable(key) or key.split(".")[0] in sections.keys() & {"search"}):
                    raise InputError(
                        f"a run's robot and policy are fixed; set keys of {', '.join(_CHANGEABLE)}", key
                    )
            source.update(overrides)
            experiment = build(
                source.config(), header, self.port is not None, self.config_file(run), scored=scored
            )
            if experiment.policy.parameters.names != [item.name for item in header.parameters]:
                raise InputError(
                    "the policy's parameters have changed since this run; restore it", "policy.name"
                )
        simulated = header.model.joints and not (self.port or self.exports)
        if simulated and data["simulation"].get("engine") not in installed_engines():
            self.progress.say("This run was made with PyBullet, which is not installed. MuJoCo stands in.")
        return experiment

    def config_file(self, run: RunFolder) -> Path | None:
        """The file that describes the real robot, unless it is gone."""
        if self.config:
            return Source.open(self.config).file
        return run.config_file if run.config_file.is_file() else None

    def place(self, run: RunFolder) -> Json:
        """The wiring and limits as the config gives them now: users fill those in after simulating."""
        header, stored, file = run.header, _located(run), self.config
        robot = RobotSection.model_validate(stored["robot"])
        model = corrected(header.model, robot)
        limits = chosen(header.config["limits"], header.model, header.overridden)
        overridden = [key for key in header.overridden if key.split(".")[0] == "limits"]
        if not file and not run.config_file.is_file():
            if overridden and not header.on_port:
                raise InputError(
                    f"{run.config_file} is gone, and the limits stored in the run were set for simulation. "
                    "Give --config"
                )
            self.progress.say(
                f"{run.config_file} is gone, so the wiring and limits stored in the run apply. "
                "Give --config to use others."
            )
            if robot.file and Path(robot.file).is_file():
                _refuse_another_design(run, robot)
            return {"limits": limits.resolved(model, []).model_dump(mode="json")}
        source = Source.open(file or run.config_file)
        for key in header.overridden:
            if not file and key.split(".")[0] in ("robot", "policy", "hardware"):
                source.set(key, reduce(_inside, key.split("."), stored))
        config = source.config()
        with source.blamed():
            _refuse_another_design(run, config.robot)
            if config.policy.name not in ("", learnt := header.config["policy"]["name"]):
                raise InputError(
                    f"{run.path} has another policy: {learnt}, not {config.policy.name}", "policy.name"
                )
        limited = merged(config.limits, limits, model, overridden)
        return {"hardware": config.hardware.model_dump(mode="json"), "limits": limited}


def changeable(key: str) -> bool:
    """Whether a stored run may be tried with another value for it."""
    return key.split(".")[0] in _CHANGEABLE


def with_installed_engine(stored: Json) -> Json:
    """A stored config, for a machine that may lack the engine which it was made with."""
    simulation = stored.get("simulation", {})
    if simulation.get("engine", "mujoco") in installed_engines():
        return stored
    return stored | {"simulation": simulation | {"engine": "auto"}}


def _located(run: RunFolder) -> Json:
    data = deepcopy(run.header.config)
    change_paths(data, lambda path: str(run.locate(str(path))))
    return data


def _refuse_another_design(run: RunFolder, robot: RobotSection) -> None:
    if found := difference(run.header.model, load_model(robot, [])):
        raise InputError(f"{run.path} was learnt {found}. Train again with this config", "robot")


def _inside(node: Any, key: str) -> Any:
    return node.get(key) if isinstance(node, dict) else None
