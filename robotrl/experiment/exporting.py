"""An open-loop policy, a drivable gait or a network, as files that need no robotrl."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from robotrl.errors import InputError, SafetyStop
from robotrl.experiment.hardware import wiring
from robotrl.experiment.microcontroller.files import screen_table, table_files
from robotrl.experiment.microcontroller.table import GaitTable
from robotrl.experiment.preparation import with_a_robot
from robotrl.experiment.robot_experiment import RobotExperiment
from robotrl.experiment.target import ExecutionTarget
from robotrl.files import as_text, write_whole
from robotrl.policies.drivable.policy import Drivable
from robotrl.policies.neural.base import NetworkPolicy
from robotrl.policies.neural.onnx_export import to_onnx
from robotrl.rollout.hardware_executor import refuse_self_contact
from robotrl.rollout.recording import record
from robotrl.safety.limits import SENSORS, Limits, derive_limits
from robotrl.safety.merging import ANY_SUPPLY
from robotrl.store.folder import RunFolder
from robotrl.store.summary import Summary, summarise
from robotrl.types import Array, Json
from robotrl_drivers.buses.bridge.driver import BridgeServos
from robotrl_drivers.buses.bridge.firmware import flash_command, gait_header
from robotrl_drivers.calibration import Scale, load_calibration
from robotrl_drivers.wiring import Wiring

Files = dict[str, str]  # each one's text, by its name


def export_run(
    folder: str | Path, out: str | Path | None, seconds: float | None, target: ExecutionTarget
) -> Json:
    run, home = RunFolder(Path(folder)), Path(out or folder)
    if run.header.weights:
        return _export_networks(run, home, seconds, target)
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
    if isinstance(experiment.policy, Drivable):
        if seconds is not None:
            raise InputError("a drivable gait loops for as long as it is driven; leave out --seconds")
        files, notes = _drive_files(experiment, experiment.policy, summary.values)
    else:
        files, notes = _motion_files(experiment, summary.values)
    notes += _doubts(summary)
    _make_room(run, home, files if "drive.c" in files else ("gait.csv", "gait.h"))
    if "gait.h" not in files and (home / "gait.h").exists():
        notes.append(f"{home / 'gait.h'} is from an earlier export, and was left as it is.")
    for name, text in files.items():
        write_whole(home / name, text.encode())
    written = {Path(name).suffix: str(home / name) for name in files}
    gait = f"GAIT={home.resolve() / 'gait.h'}"
    return {
        "csv": written[".csv"],
        "header": written.get(".h"),
        "source": written.get(".c"),
        "flash": flash_command(gait, *_bridge(experiment) or ()) if "gait.h" in files else None,
        "read": experiment.files_read(),
        "notes": notes,
    }


def _export_networks(run: RunFolder, home: Path, seconds: float | None, target: ExecutionTarget) -> Json:
    if seconds is not None:
        raise InputError("a network runs for as long as it is called; leave out --seconds")
    summary, policy = summarise(run), target.rebuild(run, None).policy
    assert isinstance(policy, NetworkPolicy)
    files = {
        f"{name}.onnx": to_onnx(policy.networks[name], weights, policy.about())
        for name, weights in policy.weights(summary.values).items()
    }
    _make_room(run, home, files)
    for name, data in files.items():
        write_whole(home / name, data)
    alone = ["It is the network alone: nothing in it limits or watches the robot."] * bool(
        run.header.model.joints
    )
    return dict.fromkeys(("csv", "header", "source", "flash")) | {
        "onnx": [str(home / name) for name in files],
        "notes": alone + _doubts(summary),
    }


def _doubts(summary: Summary) -> list[str]:
    doubted = (verdict := summary.verdict) and (verdict.outcome != "gain" or verdict.rejected)
    return [f"{summary.headline()}."] * bool(doubted) + summary.warnings()


def _make_room(run: RunFolder, home: Path, names: Iterable[str]) -> None:
    for path in (home / name for name in names):
        if path.exists() and home.resolve() != run.path.resolve():
            raise InputError(f"{path} already exists and is never overwritten; choose another --out")
    home.mkdir(parents=True, exist_ok=True)


def _calibrated(experiment: RobotExperiment) -> tuple[Scale | None, Limits, list[str]]:
    """The calibration, the limits within its ranges, and what the user should know."""
    model, settings, limits = experiment.model, experiment.config.hardware, experiment.limits
    if settings.calibration and Path(settings.calibration).exists():
        scale = Scale(load_calibration(settings.calibration, model, wiring(settings, model).ids), model)
        return scale, derive_limits(limits.settings, experiment.spec, SENSORS, scale.ranges), []
    note = (
        f"The robot has no calibration in {settings.calibration or 'its config'}, so there are only angles. "
        "Run `robotrl calibrate` for the rest."
    )
    return None, limits, [note]


def _units(experiment: RobotExperiment) -> list[str]:
    """Of each joint's counts."""
    lines = Wiring(experiment.config.hardware, experiment.model).lines
    return [unit for _, unit in sorted((joint, line.driver.UNIT) for line in lines for joint in line.joints)]


def _bridge(experiment: RobotExperiment) -> list[str] | None:
    """If the bridge drives every joint, the settings that its firmware needs."""
    if experiment.model.bus != "pwm":
        return None
    settings = experiment.config.hardware
    line, *others = Wiring(settings, experiment.model).lines
    if others or not issubclass(line.driver, BridgeServos):
        return None
    return line.driver.settings(line.ids, any(sensor.name == "imu" for sensor in settings.sensors))


def _drive_files(experiment: RobotExperiment, policy: Drivable, params: Array) -> tuple[Files, list[str]]:
    (scale, limits, notes), table = _calibrated(experiment), GaitTable.of(policy, params)
    screen_table(experiment, table, limits)
    pulsed = experiment.model.bus == "pwm" and set(_units(experiment)) == {"us"}
    files, needs = table_files(experiment, table, limits, scale, pulsed)
    alone = "It neither balances nor crawls when stuck, and nothing watches tilt, load or heat."
    return files, [*notes, needs, alone]


def _motion_files(experiment: RobotExperiment, params: Array) -> tuple[Files, list[str]]:
    """The CSV, the C header if there can be one, and what the user should know."""
    model, spec = experiment.model, experiment.spec
    if needs := sorted(experiment.policy.needs):
        raise InputError(
            f"this is a feedback policy: it reads {', '.join(needs)}, so no table can stand for it"
        )
    if not model.command.sets_pose:
        raise InputError("this robot is driven by effort, which is not safe without feedback")
    if screen := experiment.screen():
        with screen:
            refuse_self_contact(screen, params)
    scale, limits, notes = _calibrated(experiment)
    try:
        pause_s = 2 * model.toy.swing_s if model.toy else 0.0
        angles = record(spec, limits, experiment.policy.controller(params), experiment.task.steps, pause_s)
    except SafetyStop as stop:
        raise InputError(f"the policy cannot be played ({stop})") from None
    times = spec.period_s * np.arange(len(angles), dtype=np.float64)
    units = ["rad"] * len(model.names) + (_units(experiment) if scale else [])
    counts = scale.counts(angles).astype(int).tolist() if scale else [[]] * len(angles)
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(
        ["time_s", *(as_text(f"{name}_{unit}") for name, unit in zip(2 * model.names, units, strict=False))]
    )
    table.writerows(
        [*row, *more]
        for row, more in zip(np.column_stack([times, angles]).round(5).tolist(), counts, strict=True)
    )
    files = {"gait.csv": text.getvalue()}
    if _bridge(experiment) is None:
        notes.append("The bridge plays only its own hobby servos, so there is no C header.")
    elif scale:
        files["gait.h"] = gait_header(model.names, times, angles, scale, limits.speed_rad_s)
    return files, notes
