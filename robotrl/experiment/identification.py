"""Fit the simulator to an assembled robot or to recordings of it, or the servo model to bench logs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from robotrl.episode import Ending, Episode, Proposal
from robotrl.errors import InputError, RobotFault
from robotrl.experiment.hardware import Port
from robotrl.experiment.robot_experiment import RobotExperiment
from robotrl.experiment.stepping import Steps, can_step
from robotrl.policies.excitation import SWEEP_S, Excitation
from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.engines import installed_engines, require_engine
from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotModel
from robotrl.rollout.executors import Job
from robotrl.rollout.hardware_executor import Consent, HardwareExecutor
from robotrl.rollout.loop import RobotRollout
from robotrl.sysid import log_fit
from robotrl.sysid.bench_logs import read_log
from robotrl.sysid.gauss_newton import Fit, noiseless
from robotrl.sysid.lerobot import INFO, read_dataset
from robotrl.sysid.recordings import Recording, read_run, read_table
from robotrl.sysid.servo_fit import error_rad, fit
from robotrl.sysid.trial_fit import difference
from robotrl.tasks.base import TaskOptions, Unscored
from robotrl.types import Array, Json
from robotrl_sim.variation import as_built

_SWEEPS = 4  # the last is held out
_MOST_SWEEPS = 8  # with homing and parking, under two minutes of motion
_FIRST_ROUNDS, _ROUNDS = 2, 5
_STEPS = "Next it takes a few gentle steps. Is it on its usual floor, with a clear metre all round?"
_FIGURES = ("armature_kg_m2", "backlash_rad", "offset_rad", "mass_scale", "centre_shift_m", "floor_friction")
_LOG_ROUNDS, _LAST_ROUNDS = 6, 2
_MOST_TESTED_S = 400.0  # of the logs that we leave out ourselves
_SAME_GAIN = 1.25
_MAX_LOGS = 500


def _refuse_overlap(paths: Sequence[Path], tests: Sequence[Path]) -> None:
    if not paths:
        raise InputError("name at least one log to fit")
    if len(paths) + len(tests) > _MAX_LOGS:
        raise InputError(f"give at most {_MAX_LOGS} logs")
    if both := {path.resolve() for path in paths} & {path.resolve() for path in tests}:
        raise InputError(f"{both.pop()} is both fitted and tested; a test log must be left out of the fit")


def identify_logs(paths: Sequence[Path], tests: Sequence[Path]) -> Json:
    """With no test logs, the error comes from a second fit that leaves every fourth log out."""
    _refuse_overlap(paths, tests)
    logs, held = [read_log(path) for path in paths], [read_log(path) for path in tests]
    motors = sorted({log.motor for log in logs + held})
    servo = CATALOGUE.get(motors[0])
    if len(motors) > 1 or not servo or not servo.duty_per_gain:
        known = ", ".join(name for name, servo in CATALOGUE.items() if servo.duty_per_gain)
        raise InputError(
            f"the logs' `motor` is {' and '.join(motors)}; it must be the same in all, and one of {known}"
        )
    figures = fit(logs, servo)
    tested = error_rad(held, figures, servo) if held else None
    if not held and len(logs) > 1:
        out = range(1, len(logs), 4)
        rest = fit([log for index, log in enumerate(logs) if index not in out], servo)
        tested = error_rad([logs[index] for index in out], rest, servo)
    train = error_rad(logs, figures, servo)
    delay_s, offset_rad = figures.pop("delay_s"), figures.pop("offset_rad")
    return {
        "servo": servo.name,
        "train_mae_rad": float(np.mean(train)),
        "test_mae_rad": tested and float(np.mean(tested)),
        "test_logs_mae_rad": tested,
        "unidentified": ["backlash_rad"] + ["viscous_nm_s"] * all(log.powered.all() for log in logs),
        "offset_rad": offset_rad,  # of the bench, and so of no robot
        "notes": [log.note for log in logs + held if log.note],
        "simulation": {"delay_s": delay_s, "servo": figures},
    }


def identify_recorded(
    experiment: RobotExperiment, paths: Sequence[Path], tests: Sequence[Path], calibration: Path | None
) -> tuple[Json, bytes]:
    """What was found, and a plot of the held-out logs."""
    from robotrl.reporting.fit_plots import measured_and_predicted  # matplotlib is slow to import

    _refuse_overlap(paths, tests)
    model, base = experiment.model, experiment.config.simulation
    require_engine(base.engine)
    logs, held = (
        [log for path in some for log in _read(path, model, calibration)] for some in (paths, tests)
    )
    for log, test in ((log, test) for log in logs for test in held if len(log.times) == len(test.times)):
        if np.array_equal(log.positions, test.positions, equal_nan=True):
            raise InputError(f"{test.name} is a copy of {log.name}; a test log must be left out of the fit")
    if volts := [log.supply_v for log in logs if log.supply_v]:
        supply_v = np.clip(np.median(volts), *experiment.limits.voltage_v)
        base = base.model_copy(update={"supply_v": round(float(supply_v), 2)})
    fitted, held = (logs, held) if held else _split(logs)
    match = log_fit.fit(model, base, fitted, _LOG_ROUNDS)
    predicted: dict[str, list[Array]] = {
        engine: log_fit.replay(model, match.settings.model_copy(update={"engine": engine}), held)
        for engine in installed_engines()
    }
    errors = {engine: list(map(Recording.error_rad, held, paths)) for engine, paths in predicted.items()}
    unfitted = map(Recording.error_rad, held, log_fit.replay(model, base, held))
    if not tests:
        match = log_fit.fit(model, base, logs, _LAST_ROUNDS, match)
    seen = np.any([np.isfinite(log.positions).any(axis=0) for log in logs], axis=0)
    still = [name for name, measured in zip(model.names, seen, strict=True) if not measured]
    vague = [
        *still,
        *(each for each in _unidentified(match, model.names) if each.rpartition(".")[0] not in still),
    ]
    found = {
        "test_mae_rad": float(np.mean(errors[base.engine])),
        "test_logs_mae_rad": dict(zip((log.name for log in held), errors[base.engine], strict=True)),
        "engines_mae_rad": {engine: float(np.mean(each)) for engine, each in errors.items()},
        "unfitted_mae_rad": float(np.mean(list(unfitted))),
        "unidentified": vague,
        "notes": [f"{name} has no columns, and was held still" for name in still] + _other_gain(model, match),
        "simulation": _section(match.narrowed(model), experiment),
    }
    return found, measured_and_predicted(model.names, held, predicted[base.engine])


def _section(fitted: SimulationSection, experiment: RobotExperiment) -> Json:
    """An engine that the config named stays named, even if it is this machine's default."""
    named = experiment.config.simulation.model_dump(include={"engine"}, exclude_unset=True)
    return fitted.model_dump(mode="json", exclude_defaults=True) | named


def _read(path: Path, model: RobotModel, calibration: Path | None) -> list[Recording]:
    if (path / INFO).is_file():
        return read_dataset(path, calibration, model)
    return read_run(path, model) if path.is_dir() else [read_table(path, model)]


def _split(logs: list[Recording]) -> tuple[list[Recording], list[Recording]]:
    """Those to fit first, and those to test that fit on: every fourth, or the last quarter of the only one."""
    if len(logs) == 1:
        return [logs[0].between(0, cut_s := 0.75 * logs[0].times[-1])], [logs[0].between(cut_s, np.inf)]
    every = max(4, round(sum(log.times[-1] for log in logs) / _MOST_TESTED_S))
    return [log for index, log in enumerate(logs) if index % every != 1], logs[1::every]


def _other_gain(model: RobotModel, match: Fit) -> list[str]:
    """Other software may have set a P gain that arming would not."""
    gains, count = (
        as_built(model, match.settings)[0].figure("gain_per_rad"),
        model.joints[0].servo.duty_per_gain,
    )
    found, own = float(np.median(gains)), float(np.median(model.figure("gain_per_rad")))
    if not count or 1 / _SAME_GAIN < found / own < _SAME_GAIN:
        return []
    return [
        f"the servos act as if their P gain were {found / count:.0f}, and robotrl arms them with {own / count:.0f}. "
        f"To drive them as they were recorded, set robot.servo.gain_per_rad to {count:.4g} times that recording's P"
    ]


def identify_robot(experiment: RobotExperiment, port: Port, consent: Consent, standing: bool) -> Json:
    if "position" not in experiment.spec.layout:
        raise InputError("these servos report no position, so there is nothing to fit them to", "robot.servo")
    require_engine(experiment.config.simulation.engine)  # before the robot has moved for nothing
    sweep = TaskOptions(duration_s=min(SWEEP_S, experiment.limits.settings.max_trial_s))
    task, policy = Unscored(experiment.spec, sweep), Excitation(experiment.spec, Excitation.Options())
    # Nobody is asked how far a robot walked that swayed on the spot.
    with experiment.on_robot(port, consent.operator, scored=False) as own:
        executor = HardwareExecutor(
            RobotRollout(own.robot, task, policy), consent, policy.parameters.start, None
        )
        episodes, steps = _sweeps(executor), None
        supply_v = executor.supply_v and float(np.clip(executor.supply_v, *experiment.limits.voltage_v))
        experiment = replace(experiment, supply_v=supply_v)
        if not standing and can_step(experiment) and consent.agrees(_STEPS):
            steps = Steps(experiment, consent.operator)
            steps.take(own.robot)
    consent.operator.say("Fitting the simulator. The robot may be switched off.")
    twin = experiment.twin(consent.operator, task)
    spec, settings = twin.task.spec, twin.settings
    twin, known = replace(twin, policy=Excitation(spec, Excitation.Options())), list[str]()
    *fitted, held = episodes
    if steps:
        # What the servos carry comes before their last fit, or its error would be taken for their friction.
        body, known = steps.fitted(twin.match(fitted, _FIRST_ROUNDS).settings)
        twin = replace(twin, settings=body)
    match = twin.match(fitted, _ROUNDS)

    def error(settings: SimulationSection) -> float:
        assert held.trace
        replayed = twin.replay(noiseless(settings), [held.proposal])[0]
        return float(abs(difference(held.trace, replayed.trace, "position")).mean())

    return {
        "test_mae_rad": error(match.settings),
        "unfitted_mae_rad": error(settings),
        "unidentified": [name for name in _unidentified(match, spec.model.names) if name not in known],
        "simulation": _section(match.narrowed(spec.model, voltage=0.03), experiment),
    }


def _sweeps(executor: HardwareExecutor) -> list[Episode]:
    episodes, size, detail = [], 1.0, ""
    for pattern in range(_MOST_SWEEPS):
        (episode,) = executor.run([Job(Proposal(np.array([pattern, size])), (pattern,))])
        if episode.ending is Ending.FAULT:
            raise RobotFault(episode.detail)
        if episode.ending is Ending.FINISHED and episode.trace:
            if np.ptp(episode.trace.resampled("position", episode.trace.times), axis=0).max() < 0.02:
                raise RobotFault("the robot is too still to fit: no joint followed its commands")
            episodes.append(episode)
        else:
            size, detail = size / 2, episode.detail
        if len(episodes) == _SWEEPS:
            return episodes
    raise RobotFault(f"even small motions reach a limit: {detail}")


def _unidentified(match: Fit, names: list[str]) -> list[str]:
    """Figures that the motion said little about, and those that it was not asked about."""
    return [*match.vague(names), *(figure for figure in _FIGURES if figure not in match.doubt)]
