"""Set-ups that several test files share."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import forked
import robotrl
from robotrl import Progress, Proposal
from robotrl.config.source import Source
from robotrl.errors import RobotFault
from robotrl.experiment.preparation import prepare
from robotrl.operator import NobodyThere
from robotrl.robot.state import State
from robotrl.rollout.loop import RobotRollout
from robotrl.safety.robot import SafeRobot
from robotrl_sim.backend import SimBackend

ROOT = Path(__file__).parents[1]
QUICK = {"task.duration_s": 2, "search.method": "cma-es", "search.verdict_trials": 2, "search.long_run_s": 0}
PROGRAM = [sys.executable, "-m", "robotrl"]


def experiment(name="crawler", overrides=None, on_port=False):
    """On the nominal robot, unless the overrides say."""
    said = any(key.startswith("simulation.randomise") for key in overrides or {})
    return prepare(
        Source.open(name), ({} if said else {"simulation.randomise": False}) | (overrides or {}), on_port
    )


def trial(made, seed=0, **params):
    parameters = made.policy.parameters
    values = np.array(list((parameters.named(parameters.start) | params).values()))
    rollout = made.rollout()
    with rollout:
        return rollout.run(Proposal(values), np.random.default_rng(seed))


def behind_saferobot(made):
    """The simulated robot as a real one is run: homed, and parked."""
    return RobotRollout(
        SafeRobot(SimBackend(made.spec, made.config.simulation), made.limits), made.task, made.policy
    )


def flags(overrides):
    return [word for key, value in overrides.items() for word in ("--set", f"{key}={value}")]


def cli(*args, expect=0, input="", fresh=False, ulimit=None, **options):
    """Run a command with --json. Returns the object and standard error.

    It gets a new interpreter if it is `fresh`, or has a `ulimit` or options for `subprocess.run`.
    """
    words, usual = [*map(str, args), "--json"], {"input": input, "timeout": 240}
    if fresh or ulimit or options:
        # A `preexec_fn` could deadlock, once JAX has threads in this process.
        shell = ["bash", "-c", f'ulimit {ulimit} && exec "$@"', "-"] if ulimit else []
        done = subprocess.run([*shell, *PROGRAM, *words], capture_output=True, text=True, **usual, **options)
    else:
        done = forked.run(words, **usual)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == expect, done.stderr
    return json.loads(done.stdout), done.stderr


def journal(folder):
    lines = (Path(folder) / "journal.jsonl").read_bytes().split(b"\n")[:-1]
    return [json.loads(line) for line in lines]


def results(folder, phase="search"):
    return [r for r in journal(folder) if r["type"] == "result" and r["phase"] == phase]


def wait_for(condition, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def wait_for_results(folder, count):
    wait_for(lambda: (Path(folder) / "journal.jsonl").exists() and len(results(folder)) >= count)


class Script(Progress):
    """An operator. Each answer is text, or a function of the question that may also handle the robot."""

    def __init__(self, *answers, then=None):
        self.answers, self.then, self.asked, self.told = list(answers), then, [], []

    def say(self, message):
        self.told.append(message)

    def ask(self, question):
        self.asked.append(question)
        assert len(self.asked) < 500
        if not self.answers and self.then is None:
            raise NobodyThere(question)
        answer = self.answers.pop(0) if self.answers else self.then
        return (answer(question) or "") if callable(answer) else answer


class BreakAfter(Progress):
    def __init__(self, trials):
        self.left = trials

    def trial(self, result):
        self.left -= 1
        if not self.left:
            raise KeyboardInterrupt


class FakeBackend:
    """Joints that follow commands exactly. `meddle(backend, state)` may alter each armed reading."""

    def __init__(self, spec, meddle=None):
        self.spec, self.meddle = spec, meddle
        self.position = spec.model.home
        self.readings = {"voltage": spec.model.joints[0].servo.nominal_v, "temperature": 25.0}
        self.commands, self.armings, self.armed, self.time_s = [], 0, False, 0.0

    def state(self):
        state = State(self.time_s, np.zeros(self.spec.layout.size), self.spec.layout)
        for channel, value in ({"position": self.position} | self.readings).items():
            if channel in state.layout:
                state[channel][:] = value
        return state

    def reset(self, rng):
        pass

    def idle(self, duration_s):
        assert not self.armed
        self.time_s += duration_s
        return self.state()

    def arm(self, caps):
        self.armed, self.armings = True, self.armings + 1
        return self.state()

    def step(self, command):
        if not self.armed:
            raise RobotFault("not armed")
        self.commands.append(command.copy())
        self.time_s += self.spec.period_s
        if self.spec.model.command.sets_pose:
            self.position = command.copy()
        state = self.state()
        if self.meddle:
            self.meddle(self, state)
        return state

    def release(self):
        self.armed = False

    def measure(self):
        return {}

    close = release


BUSES = {"feetech": "sts3215", "dynamixel": "xl430", "bridge": "mg996r"}
IN_TURN = {"dynamixel1": "ax12a", "scs": "scs0009", "hiwonder": "lx16a"}  # these servos are read one by one
SECOND_PORT = {"port": "anywhere", "joints": ["*[we]"]}  # an elbow, or knees
# Each other way to wire a robot, as overrides.
WIRINGS = {bus: {"robot.servo": servo} for bus, servo in IN_TURN.items()} | {
    "pca9685": {"robot.servo": "mg996r", "hardware.bus": "pca9685", "hardware.sensors": ["imu"]},
    "maestro": {"robot.servo": "20 kg·cm, 0.16 s/60°, 6 V", "hardware.bus": "maestro"},
    "opencat": {"robot.servo": "p1s", "hardware.bus": "opencat"},
    "opencat-nyboard": {"robot.servo": "p1s", "hardware.bus": "opencat-nyboard"},
    "two ports": {"robot.servo": "lx16a", "hardware.ports": [SECOND_PORT]},
}
EVERY_WIRING = {bus: {"robot.servo": servo} for bus, servo in BUSES.items()} | WIRINGS


def for_a_quadruped(wiring):
    """The shipped one is too heavy for the smallest servos, so they are made stronger."""
    weak = (servo := wiring["robot.servo"]) in ("scs0009", "p1s", "mg996r")
    return wiring | ({"robot.servo": {"name": servo, "stall_torque_nm": 1.8}} if weak else {})


@contextmanager
def virtual(bus="feetech", *faults, config="crawler", quirks=(), **overrides):
    """A virtual robot in this process. By default it is the crawler, whose two servos keep tests quick."""
    overrides = (
        QUICK
        | {
            "robot.servo": BUSES.get(bus, bus),
            "task.duration_s": 2 + (config == "ball-in-cup" or "drive" in config),
        }
        | WIRINGS.get(bus, {})
        | overrides
    )
    with robotrl.emulate(
        config, faults=faults, quirks=quirks, overrides=overrides, folder="virtual", in_process=True
    ) as robot:
        yield robot


@contextmanager
def connected(robot, operator=None, **overrides):
    """A rollout on a virtual robot."""
    rollout = experiment(robot.config, overrides, on_port=True).on_robot(robot.port, operator or Script())
    with rollout:
        yield rollout


def start_trial(rollout):
    return rollout.run(Proposal(rollout.policy.parameters.start), np.random.default_rng(0))


@contextmanager
def served(config="crawler", *args):
    """`robotrl emulate` in a process of its own. Gives its first line, with the `process`."""
    command = [*PROGRAM, "emulate", config, "--json", "--out", "served", *map(str, args)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield SimpleNamespace(**json.loads(process.stdout.readline()), process=process)
        finally:
            process.kill()
