"""Fit the simulator to an assembled robot, or the servo model to bench logs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from robotrl.episode import Ending, Episode, Proposal
from robotrl.errors import InputError, RobotFault
from robotrl.experiment.hardware import Port
from robotrl.experiment.robot_experiment import RobotExperiment
from robotrl.policies.excitation import SWEEP_S, Excitation
from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.sections import SimulationSection, Spreads
from robotrl.rollout.executors import Job
from robotrl.rollout.hardware_executor import Consent, HardwareExecutor
from robotrl.rollout.loop import RobotRollout
from robotrl.sysid.bench_logs import read_log
from robotrl.sysid.servo_fit import error_rad, fit
from robotrl.sysid.trial_fit import OF_A_SERVO, OF_THE_ROBOT, Fit, difference, noiseless
from robotrl.tasks.base import TaskOptions, Unscored
from robotrl.types import Json

_SWEEPS = 4  # the last is held out
_MOST_SWEEPS = 8  # with homing and parking, under two minutes of motion
_ROUNDS = 5
_UNLEARNT = 0.6
_MAX_LOGS = 500


def identify_logs(paths: Sequence[Path], tests: Sequence[Path]) -> Json:
    """With no test logs, the error comes from a second fit that leaves every fourth log out."""
    if len(paths) + len(tests) > _MAX_LOGS:
        raise InputError(f"give at most {_MAX_LOGS} logs")
    if both := {path.resolve() for path in paths} & {path.resolve() for path in tests}:
        raise InputError(f"{both.pop()} is both fitted and tested; a test log must be left out of the fit")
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
    delay_s = figures.pop("delay_s")
    return {
        "servo": servo.name,
        "train_mae_rad": float(np.mean(train)),
        "test_mae_rad": tested and float(np.mean(tested)),
        "test_logs_mae_rad": tested,
        "unidentified": ["backlash_rad"] + ["viscous_nm_s"] * all(log.powered.all() for log in logs),
        "simulation": {"delay_s": delay_s, "servo": figures},
    }


def identify_robot(experiment: RobotExperiment, port: Port, consent: Consent) -> Json:
    if "position" not in experiment.spec.layout:
        raise InputError("these servos report no position, so there is nothing to fit them to", "robot.servo")
    sweep = TaskOptions(duration_s=min(SWEEP_S, experiment.limits.settings.max_trial_s))
    task, policy = Unscored(experiment.spec, sweep), Excitation(experiment.spec, Excitation.Options())
    # Nobody is asked how far a robot walked that swayed on the spot.
    with experiment.on_robot(port, consent.operator, scored=False) as own:
        executor = HardwareExecutor(
            RobotRollout(own.robot, task, policy), consent, policy.parameters.start, None
        )
        episodes = _sweeps(executor)
    consent.operator.say("Fitting the simulator. The robot may be switched off.")
    supply_v = executor.supply_v and float(np.clip(executor.supply_v, *experiment.limits.voltage_v))
    twin = replace(experiment, supply_v=supply_v).twin(consent.operator, task)
    spec, settings = twin.task.spec, twin.settings
    twin = replace(twin, policy=Excitation(spec, Excitation.Options()))
    *fitted, held = episodes
    match = twin.match(fitted, [*OF_A_SERVO, "delay_s"], _ROUNDS)

    def error(settings: SimulationSection) -> float:
        assert held.trace
        replayed = twin.replay(noiseless(settings), [held.proposal])[0]
        return float(abs(difference(held.trace, replayed.trace, "position")).mean())

    return {
        "test_mae_rad": error(match.settings),
        "unfitted_mae_rad": error(settings),
        "unidentified": _unidentified(match, spec.model.names),
        "simulation": _narrowed(match).model_dump(mode="json", exclude_defaults=True),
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
    vague = [
        f"{name}.{figure}" if figure in OF_A_SERVO else figure
        for figure, doubts in match.doubt.items()
        for name, doubt in zip(names, doubts, strict=False)
        if doubt > _UNLEARNT
    ]
    return [
        *vague,
        "armature_kg_m2",
        "backlash_rad",
        "offset_rad",
        "mass_scale",
        "centre_shift_m",
        "floor_friction",
    ]


def _narrowed(match: Fit) -> SimulationSection:
    """Randomise what was measured over twice its remaining spread, and the rest as widely as before."""
    before = match.settings.randomise or Spreads()
    doubts = {"strength": OF_A_SERVO["strength"], "delay_s": OF_THE_ROBOT["delay_s"]}
    spreads = {
        name: min(round(2 * spread * float(np.median(match.doubt[name])), 4), getattr(before, name))
        for name, spread in doubts.items()
    }
    narrowed = before.model_copy(update=spreads | {"voltage": min(before.voltage, 0.03)})
    return match.settings.model_copy(update={"randomise": narrowed})
