"""Start, resume, measure and play a run, wherever its trials take place."""

import itertools
import secrets
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from robotrl.config.source import Source
from robotrl.episode import Ending, Episode, Proposal
from robotrl.errors import InputError, RobotFault
from robotrl.experiment.base import Experiment, searcher_class
from robotrl.experiment.driving import write_drive_report
from robotrl.experiment.preparation import Overrides, prepare, with_a_robot
from robotrl.experiment.sameness import refuse_another_unit
from robotrl.experiment.target import ExecutionTarget, changeable
from robotrl.files import write_whole
from robotrl.learn.checkpoints import JournalCheckpoints
from robotrl.learn.neural.base import NeuralLearner
from robotrl.learn.training import complete
from robotrl.learn.verdict import measure
from robotrl.operator import NobodyThere
from robotrl.robot.engines import ADD_PYBULLET, installed_engines
from robotrl.rollout.executors import Executor, Job
from robotrl.rollout.progress import Progress
from robotrl.rollout.scheduler import TrialScheduler
from robotrl.store.drives import DriveFolder
from robotrl.store.folder import RunFolder, RunWriter, create_run, refuse_if_taken, reopen_run
from robotrl.store.records import Evaluation, Header, Measurement
from robotrl.store.skills import SkillFolder
from robotrl.store.summary import Summary, summarise
from robotrl.types import Json


class Evaluated(Measurement):
    unit: str  # of the task as it was run, which may not be the run's own
    ran_on: str
    read: Json | None  # on a port, the config and the calibration
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Played(Episode):
    unit: str
    read: Json | None


def train(
    source: Source, changes: Overrides, out: str | Path | None, target: ExecutionTarget, reported: bool
) -> Summary:
    experiment = prepare(source, changes, target.port is not None, paced=True)
    with source.blamed():
        _require_libraries(experiment)
        if experiment.on_port:
            _refuse_what_needs_simulation(experiment)
    folder = new_folder(out, source.file.stem)
    with (
        source.blamed(),
        closing(target.executor(experiment, experiment.policy.parameters.start)) as executor,
    ):
        header = experiment.header(source.file, source.changed, executor.supply_v)
        return start(folder, header, experiment, executor, target.progress, reported)


def as_run(given: str | Path, changes: Json, progress: Progress) -> tuple[Path, Json]:
    """A run's folder, and the changes to it. The config of an ONNX policy is first measured as a new, simulated run."""
    if not Path(given).is_file() or Path(given).suffix.lower() not in (".yaml", ".yml"):
        return Path(given), changes
    source = Source.open(given, changes)
    if source.config().policy.name != "onnx":
        raise InputError(
            f"{given} is a config, and holds no run; give the folder that `robotrl train` writes for it"
        )
    summary = train(source, None, None, ExecutionTarget(progress), True)
    progress.say(f"The network is kept in {summary.folder}. Give that folder from now on.")
    return summary.folder, {key: value for key, value in changes.items() if changeable(key)}


def start(
    folder: Path,
    header: Header,
    experiment: Experiment,
    executor: Executor,
    progress: Progress,
    reported: bool = True,
) -> Summary:
    """A searcher's simulator runs on the supply in the header, as it will when the run is resumed."""
    with create_run(folder, header) as run:
        return _finish(run, replace(experiment, supply_v=header.supply_v), executor, progress, reported)


def rewrite(run: RunWriter) -> Summary | None:
    """Write a finished run's policy and report again. None if it is unfinished."""
    summary = summarise(run)
    if not summary.verdict:
        return None
    run.save_policy(summary.values)
    write_report([run.path])
    return summary


def resume(run: RunWriter, target: ExecutionTarget) -> Summary:
    header = run.header
    if header.on_port != (target.port is not None):
        cure = "give --port" if header.on_port else "leave out --port, or try its policy with `eval --port`"
        raise InputError(
            f"{run.path} ran on {header.ran_on}, and its scores cannot be mixed with others; {cure}"
        )
    if header.model.joints and not header.on_port:
        _require_engines(run, [header.config["simulation"]["engine"]])
    experiment = replace(target.rebuild(run, None), engines=header.engines)
    _require_libraries(experiment)
    if experiment.proving_ground():
        _require_engines(run, header.engines)
    if header.on_port:
        refuse_another_unit(run, with_a_robot(experiment))
    first = experiment.policy.parameters.start
    with closing(target.executor(experiment, first, header.supply_v, ask_now=False)) as executor:
        return _finish(run, experiment, executor, target.progress)


def evaluate(folder: str | Path, repeats: int | None, changes: Json, target: ExecutionTarget) -> Evaluated:
    with reopen_run(Path(folder)) as run:
        experiment, summary = target.rebuild(run, changes), summarise(run)
        number, repeats = summary.evaluation_rounds, repeats or experiment.verdict_trials
        target.warn_of(summary)
        with closing(target.executor(experiment, summary.values, run.header.supply_v)) as executor:
            target.progress.begin("eval", repeats)
            trials = TrialScheduler(run, "eval", executor, target.progress.trial)
            result = measure(trials, number, summary.values, repeats, experiment.task.least_reward)
        shown = {key: str(value) for key, value in changes.items()}
        unit, ran_on = experiment.task.unit, experiment.ran_on
        run.append(Evaluation(round=number, ran_on=ran_on, changes=shown, unit=unit, result=result))
    notes = [] if summary.verdict else summary.warnings()
    return Evaluated(
        **result.model_dump(), unit=unit, ran_on=ran_on, read=target.files_read(experiment), notes=notes
    )


def play(folder: Path, animation: str | Path | None, overrides: Overrides, target: ExecutionTarget) -> Played:
    from robotrl.reporting.animation import animate

    if animation:
        _require_suffix(Path(animation), ".gif")
    run = RunFolder(folder)
    randomised = any(key.startswith("simulation.randomise") for key in overrides or {})
    nominal = {} if randomised else {"simulation.randomise": False}
    experiment, summary = target.rebuild(run, nominal | dict(overrides or {})), summarise(run)
    target.warn_of(summary)
    with closing(target.executor(experiment, summary.values, run.header.supply_v)) as executor:
        (episode,) = executor.run([Job(Proposal(summary.values), (secrets.randbits(32),))])
    if episode.ending is Ending.FAULT:
        raise RobotFault(episode.detail)
    if animation and episode.trace and experiment.spec.model.joints:
        write_whole(Path(animation), animate(experiment.spec.model, episode.trace))
    return Played(**vars(episode), unit=experiment.task.unit, read=target.files_read(experiment))


def write_report(folders: Sequence[str | Path], out: str | Path | None = None) -> Path:
    # Matplotlib is slow to import, and workers never need it.
    from robotrl.reporting.page import render

    if not folders:
        raise InputError("name at least one run folder")
    if len(folders) == 1 and (drive := DriveFolder(Path(folders[0]))).exists():
        _require_suffix(path := Path(out or drive.path / "report.html"), ".html")
        return write_drive_report(drive, path)
    if len(folders) == 1 and (skills := SkillFolder(Path(folders[0]))).exists():
        from robotrl.reporting import skill_page

        _require_suffix(path := Path(out or skills.path / "report.html"), ".html")
        write_whole(path, skill_page.render(skills).encode(errors="replace"))
        return path
    runs = [RunFolder(Path(folder)) for folder in folders]
    path = Path(out) if out else runs[0].path / "report.html" if len(runs) == 1 else Path("comparison.html")
    _require_suffix(path, ".html")
    try:
        page = render(runs)
    except Exception as error:
        if not isinstance(error, InputError | OSError):
            error.add_note(
                "This is an error in robotrl's report. The run is saved, and its other commands work."
            )
        raise
    write_whole(path, page.encode(errors="replace"))
    return path


def new_folder(out: str | Path | None, name: str) -> Path:
    numbered = (Path("runs") / f"{name}-{number}" for number in itertools.count(1))
    folder = Path(out) if out else next(path for path in numbered if not path.exists())
    refuse_if_taken(folder)
    return folder


def _require_libraries(experiment: Experiment) -> None:
    if issubclass(kind := searcher_class(experiment.config), NeuralLearner):
        kind.require_libraries()


def _require_engines(run: RunFolder, engines: Sequence[str]) -> None:
    """Two engines' scores cannot be mixed, and an audition must end as it would have."""
    if set(engines) - set(installed_engines()):
        raise InputError(
            f"{run.path} began with PyBullet, which is not installed here. "
            f"Train again, or add it with {ADD_PYBULLET}"
        )


def _refuse_what_needs_simulation(experiment: Experiment) -> None:
    cure = "Train without --port, then `drive DIR --port PORT`"
    if (searcher := experiment.searcher()).stages_trials or getattr(searcher, "online", False):
        raise InputError(f"this searcher takes thousands of simulated trials. {cure}", "search.method")
    if not experiment.policy.searched:
        raise InputError(
            f"a network is measured in simulation before it moves a robot. {cure}", "policy.name"
        )


def _require_suffix(path: Path, suffix: str) -> None:
    # This also keeps a slip of the hand from overwriting a journal or a config.
    if path.suffix.lower() != suffix or not path.parent.is_dir():
        raise InputError(f"--out {path}: name a {suffix} file in a folder that exists")


def _finish(
    run: RunWriter, experiment: Experiment, executor: Executor, progress: Progress, reported: bool = True
) -> Summary:
    with _resumable(run):
        searcher = experiment.searcher(progress, JournalCheckpoints(run, progress))
        summary = complete(
            run,
            searcher,
            executor,
            experiment.verdict_trials,
            progress,
            experiment.proving_ground(),
            experiment.driving,
            experiment.stream,
        )
        if reported:
            write_report([run.path])
    summary.read = experiment.files_read() if experiment.on_port else None
    return summary


@contextmanager
def _resumable(run: RunFolder) -> Iterator[None]:
    try:
        yield
    except (RobotFault, OSError, KeyboardInterrupt, NobodyThere) as error:
        words = ["robotrl", "resume", str(run.path), *["--port", "PORT"] * run.header.on_port]
        error.add_note(f"Finished trials are saved. Go on with: {shlex.join(words)}")
        raise
