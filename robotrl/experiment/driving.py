"""Make a stored run ready to be driven, in simulation or on a port, and see the drive to its end."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from robotrl.errors import InputError, RobotFault
from robotrl.experiment.preparation import with_a_robot
from robotrl.experiment.target import ExecutionTarget
from robotrl.files import write_whole
from robotrl.policies.steerable import Steerable
from robotrl.robot.sections import SimulationSection
from robotrl.rollout.hardware_executor import Consent, inspected_supply_v
from robotrl.safety.estimates import estimated
from robotrl.safety.governor import Governor
from robotrl.safety.robot import SafeRobot
from robotrl.store.drives import DriveFolder, DriveSummary, read_trims
from robotrl.store.folder import RunFolder
from robotrl.store.summary import describe_files, summarise
from robotrl.teleop.page import served_page
from robotrl.teleop.pilot import Pilot
from robotrl.teleop.recorder import Driven, DriveRecorder
from robotrl.teleop.remote import Remote, checked_trim
from robotrl.teleop.script import Script
from robotrl.teleop.session import Session, Vehicle
from robotrl.types import Json
from robotrl_sim.driven import DrivenSim

_SWITCH_S = (
    0.0002  # Python's own 5 ms, at each of a cycle's system calls, would overrun it beside a busy thread
)


class Drive:
    """One drive of a run. Making it checks all that can be checked, and moves nothing."""

    def __init__(
        self,
        folder: Path,
        changes: Json,
        target: ExecutionTarget,
        seed: int,
        trim: float | None,
        report: bool,
    ) -> None:
        if seed < 0:
            raise InputError("--seed must be 0 or more")
        self._run = run = RunFolder(folder)
        self._target, self._changes, self._seed, self._reported = target, changes, seed, report
        self._experiment = experiment = with_a_robot(
            target.rebuild(run, _nominal(run, changes), scored=False)
        )
        if not isinstance(experiment.policy, Steerable):
            raise InputError(
                f"{folder} has the policy {experiment.config.policy.name}, which follows no command. "
                "Train one that does: robotrl train quadruped-drive"
            )
        self._policy, self._summary = experiment.policy, summarise(run)
        self._envelope = self._policy.envelope(self._summary.values)
        self._trims = "gyro" not in self._policy.needs
        self._kept_trim = read_trims(folder).get(experiment.ran_on, 0.0) if self._trims else None
        self._trim = None if trim is None else checked_trim(trim, self._trims)
        battery, learnt_at_v = experiment.config.hardware.battery, run.header.supply_v
        if battery and "voltage" not in experiment.spec.layout:
            raise InputError("nothing measures the voltage; add a sensor that does", "hardware.battery")
        if battery and battery.empty_v >= (most_v := experiment.limits.voltage_v[1]):
            raise InputError(
                f"even when flat it gives {battery.empty_v:.1f} V, and the servos take {most_v:g} V at most. "
                "They cannot see a battery that is behind a regulator, so leave it out",
                "hardware.battery",
            )
        self._governor = Governor(
            experiment.spec, experiment.limits, battery, learnt_at_v or experiment.model.supply_v
        )

    def by_script(self, script: Script) -> Driven:
        if lines := script.beyond(self._envelope):
            self._target.progress.say(
                f"The script asks for more than the gait can do in {len(lines)} of its rows, first on line {lines[0]}. "
                "Those commands are scaled down to its envelope."
            )
        return self.by(script)

    def by(self, pilot: Pilot) -> Driven:
        with self._opened(pilot):
            error = self._attempt()
        return self._finish(error)

    def by_page(self, host: str, port: int, announce: Callable[[Json], None]) -> Driven:
        experiment, envelope = self._experiment, self._envelope.as_json()
        about = {
            "name": experiment.model.name,
            "ran_on": experiment.ran_on,
            "simulated": self._target.port is None,
            "envelope": envelope,
            "servos": experiment.model.names,
            "slow_c": self._governor.slow_c.tolist(),
            "sit_c": self._governor.sit_c.tolist(),
            "trims": self._trims,
            "lost": [f"{sentence}." for sentence in self._policy.lost],
            "estimated": estimated(experiment.spec.layout),
        }
        with served_page(host, port, experiment.model, about) as page, self._opened(page), _punctual():
            recording = str(self._recorder.folder.path)
            announce({"url": page.urls[0], "urls": page.urls, "envelope": envelope, "recording": recording})
            error = self._attempt()
        return self._finish(error)

    @contextmanager
    def by_program(self) -> Iterator[Remote]:
        remote, over = Remote(self._envelope, self._trims), threading.Event()
        mishap: BaseException | None = None

        def loop() -> None:
            remote.error = self._attempt()
            remote.begun.set()
            over.set()

        with self._opened(remote), _punctual():
            threading.Thread(target=loop, name="robotrl drive", daemon=True).start()
            try:
                remote.begun.wait()
                if not remote.error:
                    yield remote
            except BaseException as error:
                mishap = error
            remote.end()
            while not over.is_set():
                try:
                    over.wait()
                except KeyboardInterrupt as interrupt:
                    self._session.aborted, mishap = isinstance(mishap, KeyboardInterrupt), interrupt
        remote.result = self._finish(remote.error or mishap)

    @contextmanager
    def _opened(self, pilot: Pilot) -> Iterator[None]:
        experiment, target, world = self._experiment, self._target, None
        config, progress = experiment.config, target.progress
        for sentence in self._policy.lost:
            progress.say(sentence)
        if experiment.hardware and target.port:
            progress.say(describe_files(experiment.files_read()))
            target.warn_of(self._summary)
            backend = experiment.hardware.open(target.port, progress, scored=False)
        else:
            rng = np.random.default_rng(self._seed)
            world = DrivenSim(experiment.spec, config.simulation, config.hardware.battery, rng)
        with closing(world or backend) as opened:
            if not world:
                inspected_supply_v(SafeRobot(opened, experiment.limits), self._run.header.supply_v, progress)
                Consent(progress, target.yes).require(
                    "The robot will stand up, and walk as it is told. Is it clear, and its power switch at hand?"
                )
            summary = DriveSummary(
                began=datetime.now().astimezone().isoformat(timespec="seconds"),
                ran_on=experiment.ran_on,
                pilot=pilot.name,
                estimated=estimated(experiment.spec.layout),
                changes={key: str(value) for key, value in self._changes.items()},
            )
            folder = DriveFolder.new(self._run.path)
            self._recorder = DriveRecorder(experiment.spec, folder, summary, progress.say)
            parts = opened, experiment.limits, self._policy, self._summary.values, self._governor
            vehicle = Vehicle(*parts, isinstance(target.port, str | Path), world)
            self._session = Session(vehicle, pilot, self._recorder, progress, self._kept_trim)
            if self._trim is not None:
                self._session.trim(self._trim)
            yield

    def _attempt(self) -> BaseException | None:
        """Whatever went wrong waits until the recording is saved."""
        try:
            self._session.run()
        except BaseException as error:
            return error
        return None

    def _finish(self, error: BaseException | None) -> Driven:
        session, folder, odometer = self._session, self._recorder.folder, self._session.odometer
        detail = (str(error) or "interrupted") if error else session.halted
        try:
            summary = self._recorder.close(
                ending="fault" if isinstance(error, RobotFault) else "stopped" if detail else "finished",
                detail=detail,
                distance_m=odometer and round(odometer.distance_m, 2),
            )
            report = write_drive_report(folder) if self._reported else None
        except OSError as unsaved:
            if error is None:
                raise
            error.add_note(f"The drive's recording could not be saved: {unsaved}")
            raise error from None
        if error:
            error.add_note(f"Report: {report}" if report else f"Recording: {folder.path}")
            raise error
        return Driven(
            **{name: getattr(summary, name) for name in Driven.SUMMARISED},
            track=list(odometer.track) if odometer else None,
            recording=folder.path,
            report=report,
            read=self._target.files_read(self._experiment),
        )


def write_drive_report(folder: DriveFolder, out: Path | None = None) -> Path:
    from robotrl.reporting.drive_page import render  # Matplotlib is slow to import

    write_whole(path := out or folder.path / "report.html", render(folder).encode(errors="replace"))
    return path


def _nominal(run: RunFolder, changes: Json) -> Json:
    """The nominal robot, unless the changes randomise it. Merely switching that on gives the run's own spreads."""
    key, spreads = "simulation.randomise", run.header.config["simulation"].get("randomise")
    if not any(each.startswith(key) for each in changes):
        return {key: False} | changes
    if key in changes and spreads and not isinstance(changes[key], dict):
        with suppress(ValidationError):  # the rebuild names the key
            if SimulationSection.model_validate({"randomise": changes[key]}).randomise:
                return changes | {key: spreads}
    return changes


@contextmanager
def _punctual() -> Iterator[None]:
    """Keep other threads, and collections of all that is imported, from holding up the control loop."""
    usual_s = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_S)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(usual_s)
