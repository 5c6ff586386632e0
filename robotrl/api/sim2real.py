"""From simulation to the robot: identify it, carry a run over to it, and export the result."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from robotrl.config.defaults import TRANSFER_TRIALS
from robotrl.config.source import Source, shipped_configs
from robotrl.errors import InputError
from robotrl.experiment.exporting import export_run
from robotrl.experiment.hardware import Port, connect
from robotrl.experiment.identification import identify_logs, identify_recorded, identify_robot
from robotrl.experiment.preparation import Overrides, prepare, with_a_robot
from robotrl.experiment.sim2real import carry_over
from robotrl.experiment.target import ExecutionTarget
from robotrl.files import write_whole
from robotrl.operator import Operator
from robotrl.rollout.hardware_executor import Consent
from robotrl.rollout.progress import Progress
from robotrl.store.summary import Summary, describe_files
from robotrl.types import Json

_TERMINAL = Progress()


def identify(
    config: str | Path,
    port: Port | None = None,
    out: str | Path | None = None,
    *,
    logs: Sequence[str | Path] = (),
    test: Sequence[str | Path] = (),
    calibration: str | Path | None = None,
    standing: bool = False,
    yes: bool = False,
    overrides: Overrides = None,
    operator: Operator = _TERMINAL,
) -> Json:
    """Fit the simulator to the robot, and write the config again with that fit.

    On a port, it sways the robot and, unless `standing`, has it take a few steps.

    Or `logs` and `test` name recordings: CSV files, runs on a port, and LeRobot
    datasets, whose `calibration` file is then needed.
    """
    if (port is None) != bool(logs) or (port is not None and (test or calibration)):
        raise InputError("give either --port, or --log with any --test and --calibration")
    if port is not None:
        connect(port)
    source = Source.open(config)
    # A shipped config's folder is not the user's.
    folder = Path() if source.file in shipped_configs().values() else source.file.parent
    path = Path(out) if out else folder / f"{source.file.stem}.identified.yaml"
    plot = path.with_name(f"{path.stem}.svg")
    experiment = with_a_robot(prepare(source, overrides, on_port=port is not None))
    for taken in [path, plot] if logs else [path]:
        if taken.exists() or path == plot or not path.parent.is_dir():
            raise InputError(
                f"{taken}: name a new file with --out, in a folder that exists; none is overwritten"
            )
    with source.blamed():
        if port is None:
            fitted, tested = ([Path(log) for log in some] for some in (logs, test))
            found, picture = identify_recorded(
                experiment, fitted, tested, Path(calibration) if calibration else None
            )
            write_whole(plot, picture)
            found["plot"] = str(plot)
        else:
            operator.say(describe_files(read := experiment.files_read()))
            found = {"read": read} | identify_robot(experiment, port, Consent(operator, yes), standing)
    data = source.moved_to(path.resolve().parent) | {"simulation": found["simulation"]}
    comment = f"# `simulation` was fitted to the robot, within {found['test_mae_rad']:.4f} rad on held-out motion.\n"
    write_whole(path, (comment + yaml.safe_dump(data, sort_keys=False, allow_unicode=True)).encode())
    return {"config": str(path), **found}


def identify_servo(logs: Sequence[str | Path], test: Sequence[str | Path] = ()) -> Json:
    """Fit the servo model to bench logs in BAM's format. `simulation` is a config section that uses the fit."""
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
    """Write a drivable gait as drive.csv, .h and .c, an open-loop policy as gait.csv and .h, a network as ONNX."""
    return export_run(folder, out, seconds, ExecutionTarget(_TERMINAL, config=config, exports=True))
