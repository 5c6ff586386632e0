"""From simulation to the robot: identify it, carry a run over to it, and export the result."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import yaml

from robotrl.api.runs import finish, new_folder
from robotrl.config.source import Source
from robotrl.errors import InputError
from robotrl.experiment.exporting import exported, flash_command
from robotrl.experiment.hardware import Port, connect
from robotrl.experiment.identification import identify_logs, identify_robot
from robotrl.experiment.preparation import Overrides, prepare, with_a_robot
from robotrl.experiment.robot_experiment import ANY_SUPPLY
from robotrl.experiment.target import ExecutionTarget
from robotrl.files import write_whole
from robotrl.operator import Operator
from robotrl.rollout.hardware_executor import Consent
from robotrl.rollout.progress import Progress
from robotrl.store.folder import RunFolder, create_run
from robotrl.store.records import Origin
from robotrl.store.summary import Summary, describe_files, summarise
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
    """Start a new run on the robot from a simulated run's policy, with the simulator as a guide."""
    target, old = ExecutionTarget(progress, 1, port, yes, config), RunFolder(Path(folder))
    before = summarise(old)
    if old.header.on_port:
        raise InputError(f"{folder} ran on {old.header.ran_on}; `transfer` starts from a simulated run")
    if not before.verdict:
        raise InputError(f"{folder} is unfinished; finish it with `robotrl resume` first")
    # A learner of models or values goes on in its own way, and its policy has too many parameters for `transfer`.
    own = old.header.config["search"]
    if own["method"] != "pilco" and old.header.config["policy"]["name"] not in ("rbf", "values"):
        own = {"method": "transfer"}
    search = (own if searcher is None else {"method": searcher}) | {
        "verdict_trials": None,
        "trials": trials,
        "seed": old.header.config["search"]["seed"] if seed is None else seed,
    }
    sections = {"search": search, "policy": old.header.config["policy"] | {"start": before.params}}
    given = Source.open(config).config() if config else None
    if given and "simulation" in given.model_fields_set:
        sections["simulation"] = given.simulation.model_dump(mode="json")  # such as `identify` wrote
    experiment = target.rebuild(old, overrides, sections)
    experiment.searcher()
    path = new_folder(out, f"{old.header.name}-transfer")
    target.warn_of(before)
    with closing(target.executor(experiment, before.values, old.header.supply_v)) as executor:
        kept = [key for key in old.header.overridden if not config or key.split(".")[0] == "limits"]
        header = experiment.header(
            (experiment.config_file or old.config_file).resolve(),
            [*kept, *(overrides or {})],
            executor.supply_v,
        )
        origin = Origin(folder=str(folder), ran_on=old.header.ran_on, simulated=before.verdict.result)
        with create_run(path, header.model_copy(update={"origin": origin})) as run:
            experiment.supply_v = run.header.supply_v
            return finish(run, experiment, executor, progress)


def export(
    folder: str | Path,
    out: str | Path | None = None,
    *,
    seconds: float | None = None,
    config: str | Path | None = None,
) -> Json:
    """Write an open-loop policy's limited commands as gait.csv, and as gait.h for the bridge to play."""
    run, target, home = (
        RunFolder(Path(folder)),
        ExecutionTarget(_TERMINAL, config=config, exports=True),
        Path(out or folder),
    )
    if not run.header.model.joints:
        raise InputError(
            f"{folder} ran on {run.header.ran_on} with no robot, so there are no commands to export"
        )
    summary, changes = summarise(run), None if seconds is None else {"task.duration_s": seconds}
    sections = target.place(run)
    sections["limits"] |= ANY_SUPPLY
    if seconds and seconds > (most_s := sections["limits"]["max_trial_s"]):
        raise InputError(
            f"--seconds is over {most_s:g}; raise limits.max_trial_s in {config or run.config_file}"
        )
    experiment = with_a_robot(target.rebuild(run, changes, sections))
    table, header, notes = exported(experiment, summary.values)
    if not summary.verdict or summary.verdict.outcome != "gain":
        notes.append(f"{summary.headline()}.")
    notes += summary.warnings()
    for path in (home / "gait.csv", home / "gait.h"):
        if path.exists() and home.resolve() != run.path.resolve():
            raise InputError(f"{path} already exists and is never overwritten; choose another --out")
    home.mkdir(parents=True, exist_ok=True)
    if not header and (home / "gait.h").exists():
        notes.append(f"{home / 'gait.h'} is from an earlier export, and was left as it is.")
    write_whole(home / "gait.csv", table.encode())
    if header:
        write_whole(home / "gait.h", header.encode())
    return {
        "csv": str(home / "gait.csv"),
        "header": header and str(home / "gait.h"),
        "flash": header and flash_command(f"GAIT={home.resolve() / 'gait.h'}"),
        "read": experiment.files_read(),
        "notes": notes,
    }
