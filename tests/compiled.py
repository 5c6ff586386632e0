"""An exported gait, compiled here, as a policy."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np

from robotrl.episode import Proposal, Scenario
from robotrl.experiment.proving import simulated
from robotrl.learn.driving.objective import achieved
from robotrl.policies.base import PolicyOptions
from robotrl.policies.steerable import Driver, Steerable
from robotrl.robot.terrain import Pushes, Terrain
from robotrl.rollout.executors import Job, run_jobs
from robotrl.types import vec3

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wdouble-promotion"]


def library(folder):
    path = Path(folder, "drive.so").resolve()
    subprocess.run(
        ["cc", *STRICT, "-O2", "-shared", "-fPIC", "-o", path, Path(folder, "drive.c")], check=True
    )
    loaded = ctypes.CDLL(path)
    loaded.drive_step.argtypes = [ctypes.c_void_p, *[ctypes.c_float] * 4]
    return loaded


class Board:
    def __init__(self, loaded, joints):
        class Drive(ctypes.Structure):
            _fields_ = (
                ("angles", ctypes.c_float * joints),
                *((name, ctypes.c_uint8) for name in ("sit", "resting", "ready")),
                ("own", ctypes.c_float * 64),
            )

        self.loaded, self.drive = loaded, Drive()
        loaded.drive_begin(ctypes.byref(self.drive))

    def step(self, command=(0, 0, 0), gyro=0.0):
        self.loaded.drive_step(ctypes.byref(self.drive), *command, gyro)
        return np.array(self.drive.angles)

    def stand(self, gyro=lambda: 0.0):
        """Its pose, once it is ready."""
        for _ in range(2000):
            angles = self.step(gyro=gyro())
            if self.drive.ready:
                return angles
        raise AssertionError("it never became ready")


class Compiled(Steerable):
    """Each board has stood on `gyro()` before its trial."""

    searched = False

    def __init__(self, spec, loaded, envelope, gyro=lambda: 0.0):
        super().__init__(spec, PolicyOptions())
        self.loaded, self.tops, self.gyro = loaded, envelope, gyro

    def declare(self):
        return ()

    def envelope(self, params):
        return self.tops

    def driver(self, params):
        return Boards([Board(self.loaded, len(self.spec.model.joints)) for _ in params], self.gyro)


class Boards(Driver):
    def __init__(self, boards, gyro):
        super().__init__(np.array([board.stand(gyro) for board in boards]))
        self.boards = boards

    def act(self, states):
        readings = zip(self.boards, states["command"], states["gyro"][:, 2], strict=True)
        return np.array([board.step(command, gyro) for board, command, gyro in readings])


def held(experiment, policy, params, commands, seconds):
    """A trial of each command, on a level floor. The robots are the same for any policy."""
    calm = Terrain(), Pushes(speed_m_s=0)
    jobs = [
        Job(Proposal(params, scenario=Scenario(0, vec3(command), seconds, *calm)), (902, n))
        for n, command in enumerate(commands)
    ]
    parts = experiment.spec, experiment.config.simulation, experiment.limits, experiment.task
    with simulated(*parts, policy) as rollout:
        return list(run_jobs(rollout, jobs))


def differences(envelope, original, exported):
    """For each command, the largest difference of the three velocities, as a share of the top speed."""
    asked = np.array([episode.proposal.scenario.command for episode in original])
    first, second = (np.array(list(map(achieved, side))) for side in (original, exported))
    return abs(envelope.errors(asked, second) - envelope.errors(asked, first)).max(axis=1)
