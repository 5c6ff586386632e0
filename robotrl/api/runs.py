"""Start, resume, measure and show runs."""

import itertools
import secrets
import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from robotrl.config.source import Source
from robotrl.episode import Ending, Episode, Proposal
from robotrl.errors import InputError, RobotFault
from robotrl.experiment.base import Experiment
from robotrl.experiment.hardware import Port
from robotrl.experiment.preparation import Overrides, prepare, with_a_robot
from robotrl.experiment.sameness import refuse_another_unit
from robotrl.experiment.target import ExecutionTarget
from robotrl.files import write_whole
from robotrl.learn.checkpoints import JournalCheckpoints
from robotrl.learn.training import complete
from robotrl.learn.verdict import measure
from robotrl.operator import NobodyThere
from robotrl.rollout.executors import Executor, Job
from robotrl.rollout.progress import Progress
from robotrl.rollout.scheduler import TrialScheduler
from robotrl.store.folder import RunFolder, RunWriter, create_run, refuse_if_taken, reopen_run
from robotrl.store.records import Evaluation, Measurement
from robotrl.store.summary import Summary, summarise
from robotrl.types import Json

_SILENT = Progress()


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
    config: str | Path,
    out: str | Path | None = None,
    *,
    searcher: str | None = None,
    trials: int | None = None,
    seed: int | None = None,
    engine: str | None = None,
    overrides: Overrides = None,
    workers: int = 1,
    scheduler: str | None = None,
    port: Port | None = None,
    yes: bool = False,
    progress: Progress = _SILENT,
    report: bool = True,
) -> Summary:
    """Search, then measure the start and the result on fresh trials. Writes a new run folder."""
    target = ExecutionTarget(progress, workers, port, yes, scheduler=scheduler)
    named = {"search.method": searcher, "search.trials": trials, "search.seed": seed} | _engine(engine, port)
    source = Source.open(config)
    changes = {**(overrides or {}), **{key: value for key, value in named.items() if value is not None}}
    experiment = prepare(source, changes, port is not None)
    folder = new_folder(out, source.file.stem)
    with (
        source.blamed(),
        closing(target.executor(experiment, experiment.policy.parameters.start)) as executor,
        create_run(folder, experiment.header(source.file, source.changed, executor.supply_v)) as run,
    ):
        experiment.supply_v = run.header.supply_v
        return finish(run, experiment, executor, progress, report)


def resume(
    folder: str | Path,
    *,
    workers: int = 1,
    scheduler: str | None = None,
    port: Port | None = None,
    yes: bool = False,
    config: str | Path | None = None,
    progress: Progress = _SILENT,
) -> Summary:
    """Go on from the last finished trial. For a finished run, write its report again."""
    with reopen_run(Path(folder)) as run:
        header, summary = run.header, summarise(run)
        if summary.verdict:
            run.save_policy(summary.values)
            report(run.path)
            return summary
        if header.on_port != (port is not None):
            cure = (
                "give --port" if header.on_port else "leave out --port, or try its policy with `eval --port`"
            )
            raise InputError(
                f"{folder} ran on {header.ran_on}, and its scores cannot be mixed with others; {cure}"
            )
        target = ExecutionTarget(progress, workers, port, yes, config, scheduler)
        experiment = target.rebuild(run, None)
        if port is not None:
            refuse_another_unit(run, with_a_robot(experiment))
        with closing(
            target.executor(experiment, experiment.policy.parameters.start, header.supply_v, ask_now=False)
        ) as executor:
            return finish(run, experiment, executor, progress)


def open_run(folder: str | Path) -> Summary:
    """Read a run, finished or not."""
    return summarise(RunFolder(Path(folder)))


def evaluate(
    folder: str | Path,
    *,
    repeats: int | None = None,
    engine: str | None = None,
    overrides: Overrides = None,
    workers: int = 1,
    scheduler: str | None = None,
    port: Port | None = None,
    yes: bool = False,
    config: str | Path | None = None,
    progress: Progress = _SILENT,
) -> Evaluated:
    """Measure a run's policy on fresh trials, and add them to its journal."""
    if repeats is not None and not 2 <= repeats <= 10_000:
        raise InputError("--repeats must be from 2, the fewest that give an interval, to 10000")
    target, changes = (
        ExecutionTarget(progress, workers, port, yes, config, scheduler),
        {**(overrides or {}), **_engine(engine, port)},
    )
    with reopen_run(Path(folder)) as run:
        experiment, summary = target.rebuild(run, changes), summarise(run)
        number, repeats = summary.evaluation_rounds, repeats or experiment.verdict_trials
        target.warn_of(summary)
        with closing(target.executor(experiment, summary.values, run.header.supply_v)) as executor:
            progress.begin("eval", repeats)
            trials = TrialScheduler(run, "eval", executor, progress.trial)
            result = measure(trials, number, summary.values, repeats, experiment.task.least_reward)
        shown = {key: str(value) for key, value in changes.items()}
        unit, ran_on = experiment.task.unit, experiment.ran_on
        run.append(Evaluation(round=number, ran_on=ran_on, changes=shown, unit=unit, result=result))
    notes = (
        []
        if summary.searched
        else [f"The run is unfinished: this is its policy after {summary.trials} trials."]
    )
    return Evaluated(
        **result.model_dump(), unit=unit, ran_on=ran_on, read=target.files_read(experiment), notes=notes
    )


def play(
    folder: str | Path,
    animation: str | Path | None = None,
    *,
    overrides: Overrides = None,
    port: Port | None = None,
    yes: bool = False,
    config: str | Path | None = None,
    progress: Progress = _SILENT,
) -> Played:
    """Run a run's policy once, and draw it as a GIF if `animation` names a file."""
    from robotrl.reporting.animation import animate

    if animation:
        _require_suffix(Path(animation), ".gif")
    run, target = RunFolder(Path(folder)), ExecutionTarget(progress, 1, port, yes, config)
    experiment, summary = target.rebuild(run, overrides), summarise(run)
    target.warn_of(summary)
    with closing(target.executor(experiment, summary.values, run.header.supply_v)) as executor:
        (episode,) = executor.run([Job(Proposal(summary.values), (secrets.randbits(32),))])
    if episode.ending is Ending.FAULT:
        raise RobotFault(episode.detail)
    if animation and episode.trace and experiment.spec.model.joints:
        write_whole(Path(animation), animate(experiment.spec.model, episode.trace))
    return Played(**vars(episode), unit=experiment.task.unit, read=target.files_read(experiment))


def report(*folders: str | Path, out: str | Path | None = None) -> Path:
    """Write one run's report into its folder, or a comparison of several to comparison.html."""
    # Matplotlib is slow to import, and workers never need it.
    from robotrl.reporting.page import render

    if not folders:
        raise InputError("name at least one run folder")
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


def _engine(engine: str | None, port: Port | None) -> dict[str, str]:
    if engine and port:
        raise InputError("--engine is for simulation and --port for a robot; give one of them")
    return {"simulation.engine": engine} if engine else {}


def _require_suffix(path: Path, suffix: str) -> None:
    # This also keeps a slip of the hand from overwriting a journal or a config.
    if path.suffix.lower() != suffix or not path.parent.is_dir():
        raise InputError(f"--out {path}: name a {suffix} file in a folder that exists")


def finish(
    run: RunWriter, experiment: Experiment, executor: Executor, progress: Progress, reported: bool = True
) -> Summary:
    with _resumable(run):
        searcher = experiment.searcher(progress, JournalCheckpoints(run, progress))
        summary = complete(run, searcher, executor, experiment.verdict_trials, progress)
        if reported:
            report(run.path)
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
