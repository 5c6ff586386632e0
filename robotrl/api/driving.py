"""Drive a run's gait: from a program, a script or a page."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypedDict, Unpack

from robotrl.api.runs import engine_setting
from robotrl.experiment.driving import Drive
from robotrl.experiment.hardware import Port
from robotrl.experiment.preparation import Overrides
from robotrl.experiment.runs import as_run
from robotrl.experiment.target import ExecutionTarget
from robotrl.rollout.progress import Progress
from robotrl.store.summary import Summary
from robotrl.teleop.page import LOOPBACK
from robotrl.teleop.recorder import Driven
from robotrl.teleop.remote import Remote
from robotrl.teleop.script import Script
from robotrl.types import Json

Run = str | Path | Summary


class DriveOptions(TypedDict, total=False):
    engine: str | None
    overrides: Overrides
    seed: int
    port: Port | None
    yes: bool
    config: str | Path | None
    trim: float | None
    progress: Progress
    report: bool


def drive(run: Run, **options: Unpack[DriveOptions]) -> AbstractContextManager[Remote]:
    """`with drive(run) as robot: robot.command(vx, vy, yaw)`, in real time. It sits down when the block ends."""
    return _prepared(run, **options).by_program()


def drive_script(run: Run, commands: str | Path, **options: Unpack[DriveOptions]) -> Driven:
    """Follow a CSV file of commands; in simulation, as fast as it can be computed."""
    script = Script(Path(commands))
    return _prepared(run, **options).by_script(script)


def drive_page(
    run: Run,
    *,
    host: str = LOOPBACK,
    http_port: int = 0,
    announce: Callable[[Json], None] = lambda served: print(served["url"], flush=True),
    **options: Unpack[DriveOptions],
) -> Driven:
    """Serve the page until the drive is ended there, or interrupted. `announce` is given its `url`."""
    return _prepared(run, **options).by_page(host, http_port, announce)


def _prepared(
    run: Run,
    *,
    engine: str | None = None,
    overrides: Overrides = None,
    seed: int = 0,
    port: Port | None = None,
    yes: bool = False,
    config: str | Path | None = None,
    trim: float | None = None,
    progress: Progress | None = None,
    report: bool = True,
) -> Drive:
    given = run.folder if isinstance(run, Summary) else run
    target = ExecutionTarget(progress or Progress(), 1, port, yes, config)
    folder, changes = as_run(given, {**(overrides or {}), **engine_setting(engine, port)}, target.progress)
    return Drive(folder, changes, target, seed, trim, report)
