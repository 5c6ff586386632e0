"""From simulation to the robot: identify it, carry a run over to it, and export the result."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from robotrl.config.source import Source
from robotrl.errors import InputError
from robotrl.experiment.exporting import export_run
from robotrl.experiment.hardware import Port, connect
from robotrl.experiment.identification import identify_logs, identify_robot
from robotrl.experiment.preparation import Overrides, prepare, with_a_robot
from robotrl.experiment.sim2real import carry_over
from robotrl.experiment.target import ExecutionTarget
from robotrl.files import write_whole
from robotrl.operator import Operator
from robotrl.rollout.hardware_executor import Consent
from robotrl.rollout.progress import Progress
from robotrl.store.summary import Summary, describe_files
from robotrl.types import Json

TRANSFER_TRIALS = 30
_TERMINAL = Progress()


def identify(
    config: str | Path,
    port: Port,
    out: str | Path | None = None,
    *,
    yes: bool = False,
    overrides: Overrides = None,
    operator: Operator = _TERMINAL,
) -> Json:
    """Move the robot gently, fit the simulator to it, and write the config again with that fit."""
    connect(port)
    source = Source.open(config)
    path = Path(out) if out else source.file.with_name(f"{source.file.stem}.identified.yaml")
    experiment = with_a_robot(prepare(source, overrides, on_port=True))
    if path.exists() or not path.parent.is_dir():
        raise InputError(f"{path}: name a new file with --out, in a folder that exists; none is overwritten")
    operator.say(describe_files(read := experiment.files_read()))
    with source.blamed():
        found = identify_robot(experiment, port, Consent(operator, yes))
    data = source.moved_to(path.resolve().parent) | {"simulation": found["simulation"]}
    comment = f"# `simulation` was fitted to the robot, within {found['test_mae_rad']:.4f} rad on held-out motion.\n"
    write_whole(path, (comment + yaml.safe_dump(data, sort_keys=False, allow_unicode=True)).encode())
    return {"config": str(path), "read": read, **found}


def identify_servo(logs: Sequence[str | Path], test: Sequence[str | Path] = ()) -> Json:
    """Fit the servo model to bench logs in BAM's format. `simulation` is a config section that uses the fit."""
    if not logs:
        raise InputError("name at least one log to fit")
    return identify_logs(list(map(Path, logs)), list(map(Path, test)))


def transfer(
    folder: str | Path,
    port: Port,
    out: str | Path | None = None,
    *,
    trials: int = TRANSFER_TRIALS,
    searcher: str | None = None,
    seed: int | None = None,
    yes: bool = False,
    config: str | Path | None = None,
    overrides: Overrides = None,
    progress: Progress = _TERMINAL,
) -> Summary:
    """Start a new run on the robot from a simulated run's policy, with the simulator as a prior."""
    target = ExecutionTarget(progress, 1, port, yes, config)
    return carry_over(folder, out, trials, searcher, seed, overrides, target)


def export(
    folder: str | Path,
    out: str | Path | None = None,
    *,
    seconds: float | None = None,
    config: str | Path | None = None,
) -> Json:
    """Write an open-loop policy's limited commands as gait.csv, and as gait.h for the bridge to play."""
    return export_run(folder, out, seconds, ExecutionTarget(_TERMINAL, config=config, exports=True))
