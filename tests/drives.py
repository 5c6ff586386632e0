"""A drivable run for tests, and a pilot that is written as a generator."""

import shutil
from pathlib import Path

import pytest

import robotrl
from helpers import Script
from robotrl.config.source import Source
from robotrl.experiment.driving import Drive
from robotrl.experiment.preparation import prepare
from robotrl.experiment.target import ExecutionTarget
from robotrl.store.folder import create_run
from robotrl.teleop import session
from robotrl.teleop.pilot import Orders, Pilot

MUJOCO = {"simulation.engine": "mujoco", "simulation.sensor_noise": 0.1}  # a quiet gyro is soon learnt
_MADE = []


def untrained_run(folder, overrides):
    """A run with no trial yet, so its gait is the start."""
    source = Source.open("quadruped-drive")
    with create_run(folder, prepare(source, overrides).header(source.file, tuple(overrides), None)):
        return folder


def drivable_run(tmp_path_factory):
    """An untrained run, which is made only once."""
    if not _MADE:
        _MADE.append(untrained_run(tmp_path_factory.mktemp("drivable") / "run", {}))
    return Path(shutil.copytree(_MADE[0], "run"))


def script(*rows, name="script.csv"):
    lines = ["time_s,vx_m_s,vy_m_s,yaw_rad_s", *(",".join(map(str, row)) for row in rows)]
    Path(name).write_text("\n".join(lines) + "\n")
    return name


def follow(run, *rows, **options):
    overrides = ({} if "port" in options else MUJOCO) | options.pop("overrides", {})
    usual = {"report": False, "progress": Script(), "overrides": overrides}
    return robotrl.drive_script(run, script(*rows), **usual | options)


class Person(Pilot):
    """Drives live, on a clock that jumps. `story(person)` is a generator that yields once in each period."""

    name = "a test"

    def __init__(self, story):
        self.now_s, self.wish, self.status, self.seen = 0.0, Orders(), None, []
        self._story = story(self)

    def monotonic(self):
        return self.now_s

    def sleep(self, duration_s):
        self.now_s += duration_s

    def orders(self, time_s):
        if time_s >= 0 and self.status and next(self._story, "over") == "over":
            self.order(ended=True)
        return self.wish

    def show(self, status):
        self.status = status
        self.seen.append(status)

    def order(self, **changes):
        self.wish = self.wish._replace(**changes)

    def resume(self):
        self.wish = self.wish.resumed()

    def wait(self, seconds, command=None):
        """Keeps giving the command, if there is one."""
        for _ in range(round(50 * seconds)):
            if command:
                self.order(command=command, given_s=self.now_s)
            yield

    def until(self, phase, command=None, within_s=20):
        for _ in self.wait(within_s, command):
            if self.status.phase == phase:
                return
            yield
        raise AssertionError(f"it is {self.status.phase}, not {phase}: {self.status.halted}")


def live(run, story, robot=None, changes=MUJOCO):
    """In simulation, or on a virtual robot in this process."""
    person = Person(story)
    target = ExecutionTarget(Script(), 1, robot and robot.port, True, robot and robot.config)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(session, "time", person)
        return Drive(run, {} if robot else changes, target, 0, None, False).by(person)


def virtual_quadruped(*faults, **overrides):
    return robotrl.emulate(
        "quadruped-drive", faults=faults, overrides=MUJOCO | overrides, folder="virtual", in_process=True
    )
