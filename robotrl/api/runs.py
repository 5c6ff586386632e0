"""Start, resume, measure and show runs."""

from pathlib import Path

from robotrl.config.source import Source
from robotrl.errors import InputError
from robotrl.experiment import runs
from robotrl.experiment.hardware import Port
from robotrl.experiment.preparation import Overrides
from robotrl.experiment.runs import Evaluated, Played, write_report
from robotrl.experiment.target import ExecutionTarget
from robotrl.rollout.progress import Progress
from robotrl.store.folder import RunFolder, reopen_run
from robotrl.store.summary import Summary, summarise

_SILENT = Progress()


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
    named = {"search.method": searcher, "search.trials": trials, "search.seed": seed} | engine_setting(
        engine, port
    )
    changes = {**(overrides or {}), **{key: value for key, value in named.items() if value is not None}}
    return runs.train(Source.open(config), changes, out, target, report)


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
        return runs.rewrite(run) or runs.resume(
            run, ExecutionTarget(progress, workers, port, yes, config, scheduler)
        )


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
    target = ExecutionTarget(progress, workers, port, yes, config, scheduler)
    folder, changes = runs.as_run(folder, {**(overrides or {}), **engine_setting(engine, port)}, progress)
    return runs.evaluate(folder, repeats, changes, target)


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
    return runs.play(Path(folder), animation, overrides, ExecutionTarget(progress, 1, port, yes, config))


def report(*folders: str | Path, out: str | Path | None = None) -> Path:
    """Write one run's report into its folder, or a comparison of several to comparison.html."""
    return write_report(folders, out)


def engine_setting(engine: str | None, port: Port | None) -> dict[str, str]:
    if engine and port:
        raise InputError("--engine is for simulation and --port for a robot; give one of them")
    return {"simulation.engine": engine} if engine else {}
