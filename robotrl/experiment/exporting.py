"""An open-loop policy as files that need no robotrl."""

import csv
import io
from pathlib import Path

import numpy as np

from robotrl.errors import InputError, SafetyStop
from robotrl.experiment.hardware import wiring
from robotrl.experiment.preparation import with_a_robot
from robotrl.experiment.robot_experiment import RobotExperiment
from robotrl.experiment.target import ExecutionTarget
from robotrl.files import as_text, write_whole
from robotrl.rollout.hardware_executor import refuse_self_contact
from robotrl.rollout.recording import record
from robotrl.safety.limits import SENSORS, derive_limits
from robotrl.safety.merging import ANY_SUPPLY
from robotrl.store.folder import RunFolder
from robotrl.store.summary import summarise
from robotrl.types import Array, Json
from robotrl_drivers.buses.bridge.driver import BridgeServos
from robotrl_drivers.buses.bridge.firmware import flash_command, gait_header
from robotrl_drivers.buses.registry import BUSES
from robotrl_drivers.calibration import Scale, load_calibration


def export_run(
    folder: str | Path, out: str | Path | None, seconds: float | None, target: ExecutionTarget
) -> Json:
    run, home = RunFolder(Path(folder)), Path(out or folder)
    if not run.header.model.joints:
        raise InputError(
            f"{folder} ran on {run.header.ran_on} with no robot, so there are no commands to export"
        )
    summary, changes = summarise(run), None if seconds is None else {"task.duration_s": seconds}
    sections = target.place(run)
    sections["limits"] |= ANY_SUPPLY
    if seconds and seconds > (most_s := sections["limits"]["max_trial_s"]):
        raise InputError(
            f"--seconds is over {most_s:g}; raise limits.max_trial_s in {target.config or run.config_file}"
        )
    experiment = with_a_robot(target.rebuild(run, changes, sections))
    table, header, notes = _tables(experiment, summary.values)
    if (verdict := summary.verdict) and (verdict.outcome != "gain" or verdict.rejected):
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


def _tables(experiment: RobotExperiment, params: Array) -> tuple[str, str | None, list[str]]:
    """The CSV, the C header if there can be one, and what the user should know."""
    model, spec, settings = experiment.model, experiment.spec, experiment.config.hardware
    if needs := sorted(experiment.policy.needs):
        raise InputError(
            f"this is a feedback policy: it reads {', '.join(needs)}, so no table can stand for it"
        )
    if not model.command.sets_pose:
        raise InputError("this robot is driven by effort, which is not safe without feedback")
    if screen := experiment.screen():
        with screen:
            refuse_self_contact(screen, params)
    scale, limits, notes = None, experiment.limits, []
    if settings.calibration and Path(settings.calibration).exists():
        scale = Scale(load_calibration(settings.calibration, model, wiring(settings, model)[2]), model)
        limits = derive_limits(limits.settings, spec, SENSORS, scale.ranges)
    else:
        notes.append(
            f"The robot has no calibration in {settings.calibration or 'its config'}, so there are only angles. "
            "Run `robotrl calibrate` for the rest."
        )
    try:
        pause_s = 2 * model.toy.swing_s if model.toy else 0.0
        angles = record(spec, limits, experiment.policy.controller(params), experiment.task.steps, pause_s)
    except SafetyStop as stop:
        raise InputError(f"the policy cannot be played ({stop})") from None
    times = spec.period_s * np.arange(len(angles), dtype=np.float64)
    bus = BUSES.get(model.bus)
    hobby = bus and bus.driver is BridgeServos
    units = ["rad", bus.driver.UNIT] if bus and scale else ["rad"]
    counts = scale.counts(angles).astype(int).tolist() if scale else [[]] * len(angles)
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["time_s", *(as_text(f"{name}_{unit}") for unit in units for name in model.names)])
    table.writerows(
        [*row, *more]
        for row, more in zip(np.column_stack([times, angles]).round(5).tolist(), counts, strict=True)
    )
    if not hobby:
        notes.append("The bridge plays only hobby servos, so there is no C header.")
    header = gait_header(model.names, times, angles, scale, limits.speed_rad_s) if scale and hobby else None
    return text.getvalue(), header, notes
