"""The commands that go from demonstrations to plans."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import robotrl
from robotrl.cli.arguments import AsJson, Config, Engine, MaybePort, Settings, Workers, Yes, overrides
from robotrl.cli.output import command
from robotrl.errors import InputError

Folder = Annotated[Path, Argument(metavar="DIR", help="A folder that `robotrl skills` wrote.")]
Room = Annotated[
    str | None, Option("--config", help="Take the robot and its room from this config, not the folder's own.")
]
Seed = Annotated[int | None, Option(help="Of the simulated rooms and the choices.")]


def skills(
    config: Config,
    demonstrations: Annotated[
        list[Path] | None,
        Argument(metavar="DEMO...", help="CSVs from `teach`, run folders, or trajectory files."),
    ] = None,
    policies: Annotated[
        list[str] | None, Option("--policy", metavar="NAME=DIR", help="Add a run's policy. May be repeated.")
    ] = None,
    out: Annotated[Path | None, Option(help="A new folder for the skills. Default: one under runs/.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Cut demonstrations into skills."""
    with command(as_json) as output:
        named = {name: path for name, _, path in (each.partition("=") for each in policies or ())}
        if len(named) < len(policies or ()) or not all([*named, *named.values()]):
            raise InputError("write --policy NAME=DIR, with a new name for each")
        found = robotrl.learn_skills(
            config, demonstrations or (), out, policies=named, overrides=overrides(settings)
        )
        cuts = zip(found["demonstrations"], found["cuts_s"], strict=True)
        output.give(
            found,
            *(
                f"{name}: " + (f"cut at {', '.join(map(str, at))} s" if at else "one segment")
                for name, at in cuts
            ),
            f"Skills: {', '.join(found['skills'])}",
            f"Report: {found['report']}",
            *[f"Next: robotrl symbols {shlex.quote(found['folder'])}"]
            * any(s["frame"] for s in found["skills"].values()),
        )


def practise(
    folder: Folder,
    skill: Annotated[str, Argument(metavar="SKILL", help="One of its skills.")],
    searcher: Annotated[str | None, Option(help="Default: cma-es.")] = None,
    trials: Annotated[int | None, Option(help="Rollouts for the search. Default: 60.")] = None,
    seed: Seed = None,
    out: Annotated[Path | None, Option(help="A new folder for the run. Default: one under runs/.")] = None,
    workers: Workers = 1,
    port: MaybePort = None,
    yes: Yes = False,
    config: Room = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Improve one skill with any searcher, and keep a clear gain."""
    from robotrl.experiment.skills import is_kept

    with command(as_json) as output:
        with output.progress() as bar:
            run = robotrl.practise(
                folder,
                skill,
                out,
                searcher=searcher,
                trials=trials,
                seed=seed,
                overrides=overrides(settings),
                workers=workers,
                port=port,
                yes=yes,
                config=config,
                progress=bar,
            )
        kept = is_kept(run)
        fate = f"{skill} has the new parameters in {folder}" if kept else f"{skill} stays as it was"
        output.give(
            run.as_json() | {"kept": kept}, run.headline(), fate, f"Report: {run.folder / 'report.html'}"
        )


def symbols(
    folder: Folder,
    executions: Annotated[int, Option(help="Of skills, in all. The folder's earlier ones count.")] = 600,
    seed: Seed = None,
    out: Annotated[Path | None, Option(help="A new folder, such as for another room. Default: DIR.")] = None,
    engine: Engine = None,
    port: MaybePort = None,
    yes: Yes = False,
    config: Room = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Try the skills, learn what each needs and does, and write that as a PPDDL domain."""
    with command(as_json) as output:
        with output.progress() as bar:
            found = robotrl.learn_symbols(
                folder,
                out,
                executions=executions,
                seed=seed,
                engine=engine,
                overrides=overrides(settings),
                port=port,
                yes=yes,
                config=config,
                progress=bar,
            )
        output.give(
            found,
            f"{len(found['symbols'])} symbols and {len(found['operators'])} operators, from {found['executions']} "
            f"executions ({found['robot_time_s']:.0f} s, {found['safety_stops']} safety stops): {found['ppddl']}",
            *[f"These could never begin: {', '.join(found['untried'])}"] * bool(found["untried"]),
            f"Report: {found['report']}",
            f"Next: robotrl plan {shlex.quote(found['folder'])} --goal GOAL",
        )


def plan(
    folder: Folder,
    goal: Annotated[
        list[str] | None, Option(help="Such as 'drawer=shut, block=in drawer'. Default: the task's.")
    ] = None,
    trials: Annotated[int, Option(help="How often to carry it out. With 0, nothing moves.")] = 1,
    seed: Seed = None,
    out: Annotated[Path | None, Option(help="Draw the last trial as this GIF.")] = None,
    engine: Engine = None,
    port: MaybePort = None,
    yes: Yes = False,
    config: Room = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Plan for a goal, and carry the plan out."""
    from robotrl.store.skills import Planned

    with command(as_json) as output:
        with output.progress() as bar:
            found = robotrl.plan(
                folder,
                ",".join(goal or ()),
                trials=trials,
                seed=seed,
                animation=out,
                engine=engine,
                overrides=overrides(settings),
                port=port,
                yes=yes,
                config=config,
                progress=bar,
            )
        planned = Planned.model_validate(found)
        lines = [planned.describe(found["unit"]), *[planned.outcome()] * bool(trials)]
        output.give(
            found, *lines, *dict.fromkeys(f"Failed: {a.detail}" for a in planned.attempts if not a.success)
        )
