"""The commands that start, resume, measure and show runs."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, launch

import robotrl
from robotrl.cli.arguments import (
    AsJson,
    Config,
    Engine,
    MaybePort,
    Run,
    RunOrNetwork,
    Scheduler,
    Settings,
    Wiring,
    Workers,
    Yes,
    overrides,
)
from robotrl.cli.output import Output, command

if TYPE_CHECKING:
    from robotrl.store.summary import Summary


def train(
    config: Config,
    out: Annotated[Path | None, Option(help="A new folder for the run. Default: runs/NAME-N.")] = None,
    searcher: Annotated[str | None, Option(help="A name from `robotrl list`, or module:Class.")] = None,
    trials: Annotated[int | None, Option(help="Rollouts for the search. The verdict's come on top.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same simulated run.")] = None,
    workers: Workers = 1,
    scheduler: Scheduler = None,
    engine: Engine = None,
    port: MaybePort = None,
    yes: Yes = False,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Search for a better policy, then measure start and result on fresh trials."""
    with command(as_json) as output:
        with output.progress() as bar:
            summary = robotrl.train(
                config,
                out,
                searcher=searcher,
                trials=trials,
                seed=seed,
                engine=engine,
                overrides=overrides(settings),
                workers=workers,
                scheduler=scheduler,
                port=port,
                yes=yes,
                progress=bar,
            )
        give_verdict(output, summary)


def resume(
    folder: Run,
    workers: Workers = 1,
    scheduler: Scheduler = None,
    port: MaybePort = None,
    yes: Yes = False,
    config: Wiring = None,
    as_json: AsJson = False,
) -> None:
    """Go on after any interruption."""
    with command(as_json) as output:
        with output.progress() as bar:
            summary = robotrl.resume(
                folder, workers=workers, scheduler=scheduler, port=port, yes=yes, config=config, progress=bar
            )
        give_verdict(output, summary)


def evaluate(
    folder: RunOrNetwork,
    repeats: Annotated[int | None, Option(help="Trials to run. Default: as many as in a verdict.")] = None,
    workers: Workers = 1,
    scheduler: Scheduler = None,
    engine: Engine = None,
    port: MaybePort = None,
    yes: Yes = False,
    config: Wiring = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Measure a run's policy again, on fresh trials."""
    with command(as_json) as output:
        with output.progress() as bar:
            result = robotrl.evaluate(
                folder,
                repeats=repeats,
                engine=engine,
                overrides=overrides(settings),
                workers=workers,
                scheduler=scheduler,
                port=port,
                yes=yes,
                config=config,
                progress=bar,
            )
        beside = {"unit", "ran_on", "read", "notes"}
        output.give(
            {"result": result.model_dump(exclude=beside, exclude_none=True)}
            | result.model_dump(include=beside, exclude_none=True),
            f"{result.describe(result.unit)}, on {result.ran_on}",
            *result.notes,
        )


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="One run, or several to compare.")],
    out: Annotated[Path | None, Option(help="Default: DIR/report.html, or comparison.html.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a report as one offline HTML file."""
    with command(as_json) as output:
        path = robotrl.report(*folders, out=out)
        output.give({"report": str(path)}, f"Report: {path}")


def play(
    folder: Run,
    out: Annotated[Path | None, Option(help="The animation's file. Default: DIR/play.gif.")] = None,
    show: Annotated[bool, Option(help="Open the animation in the desktop's viewer.")] = False,
    port: MaybePort = None,
    yes: Yes = False,
    config: Wiring = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Run a run's policy once, and save an animation of it."""
    with command(as_json) as output:
        path = out or folder / "play.gif"
        with output.progress() as bar:
            episode = robotrl.play(
                folder, path, overrides=overrides(settings), port=port, yes=yes, config=config, progress=bar
            )
        unit, drawn = episode.unit, bool(episode.trace and robotrl.open_run(folder).header.model.joints)
        score = episode.score if episode.ending is robotrl.Ending.FINISHED else None
        output.give(
            {
                "ending": episode.ending,
                "score": score,
                "unit": unit,
                "detail": episode.detail,
                "animation": str(path) if drawn else None,
                **({"read": episode.read} if episode.read else {}),
            },
            f"{episode.ending}: {episode.detail}" if score is None else f"{score:.3g} {unit}",
            *[f"Animation: {path}"] * drawn,
        )
        if show and drawn:
            launch(str(path))


def give_verdict(output: Output, summary: "Summary") -> None:
    steps = f"{summary.steps:,} steps in " * bool(summary.steps)
    stops = f"{summary.safety_stops} safety stop{'s' * (summary.safety_stops != 1)}"
    searched = f"{steps}{summary.trials} trials on {summary.where()}, with {stops}"
    drive = shlex.join(
        ["robotrl", "drive", str(summary.folder), *["--port", "PORT"] * summary.header.on_port]
    )
    output.give(
        summary.as_json(),
        searched if summary.header.searched else f"On {summary.where()}",
        *(f"{label + ':':10} {measured.describe(summary.unit)}" for label, measured in summary.sides()),
        summary.headline(),
        *summary.lasting(),
        *summary.warnings(),
        f"Report: {summary.report}",
        *[f"Drive it: {drive}"] * bool(summary.verdict and summary.verdict.driving),
    )
