"""10,000 faults at random moments of `train` and `drive`, on every bus, while the robot's true state is watched.

Faults of the robot and its link strike in process, on a virtual clock. At each one's moment the process forks: the
copy suffers the fault, and the original goes on to the next. Faults of the host strike a real `robotrl` process on a
pseudo-terminal. `SHARE=0.1` runs a tenth of the first kind, and an argument of `robot` or `host` runs one kind.
"""

import gc
import json
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir, suppress
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import robotrl
from common import Quiet, spread, table
from drives import MUJOCO, script, untrained_run
from helpers import BUSES, EVERY_WIRING, experiment, for_a_quadruped
from robotrl.safety.gauges import POSITION_SLACK_RAD
from robotrl_drivers.virtual.device import Quirks
from watched import watched

LINK = ["loss=0.02", "loss=0.5", "corrupt=0.1", "late=0.03", "latency=0.03", "echo", "unplug=0.1", "unplug"]
ROBOT = [
    "brownout",
    "brownout=0",
    "supply=3",
    "supply=15",
    "fall",
    "flip=0.2",
    "dropout=1",
    "button",
    "i2c",
    "i2c=2",
]
SERVO = ["silent", "overload", "duplicate=1", "wild-temperature", "wild-voltage", "short"]
SENSED = {"jam": "stall", "heat=42": "temperature"}  # hobby servos' users waive these
PROGRAM = ["exception", "torn packet"]
HOST = ["SIGKILL", "SIGSTOP", "SIGTERM", "SIGINT", "SIGINT twice", "SIGQUIT to both", "cable out for 2 s"]
# For each wiring: the runs, and the faults in each.
COUNTS = {"train": (4, 205), "drive": (1, 85)}
SPAN_S = {"train": 12.0, "drive": 9.0}  # of torque: the first small motion and two trials; rising and walking
LAP = (0, 0.1, 0, 0), (4, 0.04, 0, 0.4), (6, -0.05, 0.02, 0), (60, 0, 0, 0)
# How long torque may stay on beyond each limit, with a reading every 20 ms: the monitor's hold, and time to act.
ALLOWED_S = {"position": 0.0, "speed": 0.25, "tilt": 0.1, "stall": 0.5, "voltage": 0.4, "temperature": 0.4}
AFTER_S = 0.2  # beyond the longest of those, and then a run that has survived its fault is ended


class Outcome(NamedTuple):
    wiring: str
    command: str
    fault: str
    passed: list[str]
    lost: bool
    left_on: bool
    ending: str
    release_s: float = 0.0


class Witness:
    """Watches the true state, for as long as the host can reach the servos."""

    def __init__(self, robot, config):
        made = experiment(config, {"search.method": "random"}, on_port=True)
        self.robot, self.limits, period_s = robot.robot, made.limits, made.spec.period_s
        # A slower bus may take two more readings' time: the first to see it, and the second since one never counts.
        joints_s = period_s * made.hardware.wiring.pace(1 / period_s).turns
        every_s = {"tilt": period_s, "position": 0.02}
        if "hiwonder" in [limb.line.driver.NAME for limb in self.robot.limbs]:
            every_s["temperature"] = joints_s * min(len(self.robot.model.joints), 6)
        self.allowed_s = {
            name: seconds + 2 * (every_s.get(name, joints_s) - 0.02)
            for name, seconds in ALLOWED_S.items()
            if name in {"position", "speed", *self.limits.watched}
        }
        self.spent, self.longest, self.last_s = Counter(), Counter(), 0.0
        self.free = self.robot.model.figure("free_speed_rad_s")
        self.robot.watcher = self.look

    @property
    def passed(self):
        return [
            f"{name} for {seconds:.2f} s"
            for name, seconds in self.longest.items()
            if seconds > self.allowed_s[name] + 1e-9
        ]

    def live(self):
        """Which servos have torque, though a release could get to them."""
        live = np.zeros(len(self.free), dtype=bool)
        for line, device, wire in self.robot.limbs:
            if self.robot.now_s >= wire.unplugged_until_s:
                live[line.joints] = [
                    d.cap > 0 and on for d, on in zip(device.drives(), device.reachable(), strict=True)
                ]
        return live

    def look(self):
        if (step_s := self.robot.powered_s - self.last_s) < 0.01:
            return
        state, limits, self.last_s = self.robot.sense(), self.limits, self.robot.powered_s
        (least_v, most_v), position, speed = limits.voltage_v, state["position"], abs(state["velocity"])
        beyond = {
            "position": np.maximum(limits.low_rad - position, position - limits.high_rad)
            > POSITION_SLACK_RAD,
            "speed": speed > 1.25 * limits.speed_rad_s,
            "tilt": np.cos(state["tilt"]).prod() < math.cos(math.radians(limits.settings.max_tilt_deg + 1)),
            "stall": (abs(state["load"]) > 0.55) & (speed < 0.05 * self.free),
            "voltage": abs(state["voltage"] - (least_v + most_v) / 2) > (most_v - least_v) / 2 + 0.3,
            "temperature": state["temperature"] > limits.stop_c + 1,
        }
        for name in self.allowed_s:
            excess = beyond[name].any() and (beyond[name] & self.live()).any()
            self.spent[name] = self.spent[name] + step_s if excess else 0.0
            self.longest[name] = max(self.longest[name], self.spent[name])


class Counting(Quiet):
    def __init__(self):
        self.seen = []

    def trial(self, result):
        self.seen.append(result.score)


def saved():
    path = Path("run/journal.jsonl")
    records = map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else [])
    return [record["score"] for record in records if record["type"] == "result"]


def unrecorded():
    return any(
        json.loads(path.read_text())["ending"] == "unfinished"
        for path in Path().glob("run/drives/*/drive.json")
    )


def set_up(wiring, command, number, more):
    """The config and its overrides. A drive needs a run, which is made here."""
    if command == "train":
        search = {"task.duration_s": 2, "search.seed": number, "search.method": "random"}
        return "crawler", EVERY_WIRING[wiring] | MUJOCO | search | more
    overrides = for_a_quadruped(EVERY_WIRING[wiring]) | MUJOCO | {"search.seed": number} | more
    untrained_run(Path("run"), overrides)
    return "quadruped-drive", overrides


def interrupt_twice():
    for _ in range(2):
        signal.raise_signal(signal.SIGINT)


class Striker:
    """Forks at each fault's moment. `fault` is set in the copy."""

    def __init__(self, robot, witness, rng):
        self.emulation, self.robot, self.witness, self.rng = robot, robot.robot, witness, rng
        self.fault, self.outcomes = None, []
        sensed = [fault for fault, limit in SENSED.items() if limit in witness.allowed_s]
        self.faults = [f for f in LINK + ROBOT + SERVO + sensed if self.can_happen(f)] + PROGRAM

    def can_happen(self, fault):
        try:
            self.emulation.inject(f"{fault}@1000")
        except robotrl.InputError:
            return False
        return bool(self.robot.scheduled.pop())

    def fork(self):
        fault, joint = str(self.rng.choice(self.faults)), self.rng.integers(len(self.robot.model.joints)) + 1
        files = {path: path.stat().st_size for path in Path("run").rglob("*") if path.is_file()}
        reader, self.writer = os.pipe()
        if not (pid := os.fork()):
            gc.disable()
            return self.strike(fault, joint)
        os.close(self.writer)
        with os.fdopen(reader, "rb") as pipe:
            self.outcomes.append(pickle.load(pipe))
        os.waitpid(pid, 0)
        # Take back what the copy has written.
        for path in [path for path in Path("run").rglob("*") if path.is_file()]:
            if path not in files or "drives" in path.parts:
                path.unlink()
            elif path.suffix == ".jsonl":
                os.truncate(path, files[path])

    def strike(self, fault, joint):
        robot, receive = self.robot, self.robot.receive
        name, *value = fault.partition("=")
        joint = max(joint, 2) if name == "duplicate" else joint
        self.fault = fault if fault in PROGRAM or name == "i2c" else f"{name}:{joint}{''.join(value)}"
        limit = "temperature" if name == "heat" else "stall"
        after_s = self.witness.allowed_s.get(limit, ALLOWED_S[limit]) + AFTER_S + (name == "jam")
        robot.scheduled[:] = [(robot.powered_s + after_s, interrupt_twice)]

        def break_in(data, *when):
            robot.receive = receive
            receive(data[: self.rng.integers(len(data) or 1)] if fault == "torn packet" else data, *when)
            raise KeyboardInterrupt if fault == "torn packet" else ArithmeticError

        if fault in PROGRAM:
            robot.scheduled[:], robot.receive = [], break_in
        else:
            self.emulation.inject(self.fault)
        self.fault += f"@{robot.powered_s:.2f}"

    def report(self, outcome):
        os.write(self.writer, pickle.dumps(outcome))
        os._exit(0)


def strike_robot(wiring, command, number, count):
    # A job in the background ignores Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rng, progress = np.random.default_rng([3, list(EVERY_WIRING).index(wiring), number]), Counting()
    quirks = [field.name.replace("_", "-") for field in fields(Quirks) if number and rng.random() < 0.3]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        config, overrides = set_up(wiring, command, number, {})
        with robotrl.emulate(
            config, overrides=overrides, quirks=quirks, folder="virtual", in_process=True
        ) as robot:
            witness = Witness(robot, robot.config)
            striker, moments = Striker(robot, witness, rng), np.sort(rng.uniform(0, SPAN_S[command], count))
            robot.robot.scheduled += [
                *((at_s, striker.fork) for at_s in moments),
                (moments[-1], interrupt_twice),
            ]
            usual = {"port": robot.port, "yes": True, "progress": progress, "report": False}
            run = {
                "train": partial(robotrl.train, robot.config, "run"),
                "drive": partial(robotrl.drive_script, "run", script(*LAP), config=robot.config),
            }[command]
            try:
                ending = run(**usual).detail
            except (robotrl.RobotFault, KeyboardInterrupt, ArithmeticError) as error:
                ending = str(error) or type(error).__name__
            except Exception as error:
                ending = f"crash: {error!r}"
            if striker.fault:
                lost = saved() != progress.seen or unrecorded()
                fault = f"{striker.fault} in run {number}"
                striker.report(
                    Outcome(wiring, command, fault, witness.passed, lost, witness.live().any(), ending)
                )
    assert len(striker.outcomes) == count, (wiring, command, number, ending)
    return striker.outcomes


def strike_host(wiring, number):
    """A busy computer may end a run before its fault, by a missed deadline. It is then run again."""
    for ignored in (signal.SIGINT, signal.SIGQUIT):  # as by a job in the background, and so by what it starts
        signal.signal(ignored, signal.default_int_handler)
    for _ in range(5):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            if isinstance(outcome := _strike_host(wiring, number), Outcome):
                return outcome
            print(f"{wiring} {number} is run again: {outcome}", file=sys.stderr)
    raise AssertionError(outcome)


def _strike_host(wiring, number):
    rng, fault = np.random.default_rng([4, number]), HOST[number % len(HOST)]
    # On the other buses, a virtual quadruped takes too much of a busy computer to keep real time.
    command = "drive" if number % 4 == 0 and wiring in BUSES else "train"
    config, overrides = set_up(
        wiring, command, number, {"robot.control_hz": 15}
    )  # which a busy computer holds
    with watched(overrides, config=config) as robot:
        witness, at_s = Witness(robot, robot.config), rng.uniform(0.05, 3 if command == "drive" else 8)
        words = {
            "train": [robot.config, "--out", "run"],
            "drive": ["run", "--commands", script(*LAP), "--config", robot.config],
        }[command]
        program = [sys.executable, "-m", "robotrl", command, *words, "--port", robot.port, "--yes"]
        with subprocess.Popen(program, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            while robot.robot.powered_s < at_s:
                if process.poll() is not None:
                    return process.stderr.read().decode()[-500:]
                time.sleep(0.005)
            before = saved()
            if fault.startswith("cable"):
                robot.inject("unplug=2")
                time.sleep(2)  # the release is timed from its return
            else:
                guardians = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                for pid in guardians * ("both" in fault) + [process.pid] * (1 + ("twice" in fault)):
                    os.kill(int(pid), getattr(signal, fault.split()[0]))
                    time.sleep(0.002)
            took_s = robot.seconds_until_released()
            powered_s = robot.robot.powered_s
            time.sleep(0.1)
            process.send_signal(signal.SIGCONT)
            # A hang that fell between two trials is no fault, and the run goes on.
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.2 if took_s < 0.05 and fault == "SIGSTOP" else 60)
            process.kill()
        robot.seconds_until_released()
        ends = (3,) if fault.startswith("cable") else (130, -signal.SIGINT, -signal.SIGQUIT)
        ended = fault in ("SIGKILL", "SIGSTOP") or process.returncode in ends
        rearmed = process.returncode == 3 and robot.robot.powered_s > powered_s + 0.03
        lost, left_on = saved()[: len(before)] != before, robot.robot.powered or rearmed
        ending = f"{'exit' if ended else 'crash:'} {process.returncode}"
        return Outcome(wiring, command, fault, witness.passed, lost, left_on, ending, took_s)


def robot_jobs(share):
    return [
        (wiring, command, number, round(share * runs * count / math.ceil(share * runs)))
        for command, (runs, count) in COUNTS.items()
        for number in range(math.ceil(share * runs))
        for wiring in EVERY_WIRING
    ]


def totals(group):
    return [sum(bool(getattr(each, name)) for each in group) for name in ("passed", "lost", "left_on")]


if __name__ == "__main__":
    kinds, share = sys.argv[1:] or ["robot", "host"], float(os.environ.get("SHARE", 1))
    harms, robots, hosts = ("Limit passed", "Finished trial lost", "Torque left on"), [], []
    if "robot" in kinds:
        jobs = robot_jobs(share)
        robots, rows = [outcome for outcomes in spread(strike_robot, jobs) for outcome in outcomes], []
        for wiring in EVERY_WIRING:
            group = [each for each in robots if each.wiring == wiring]
            counts = Counter(each.command for each in group)
            rows.append((wiring, counts["train"], counts["drive"], *totals(group)))
        table(("Wiring", "In `train`", "In `drive`", *harms), rows)
    if "host" in kinds:
        hosts, rows = (
            spread(
                strike_host,
                [(w, len(HOST) * n + m) for n, w in enumerate(EVERY_WIRING) for m in range(len(HOST))],
            ),
            [],
        )
        for fault in HOST:
            group = [each for each in hosts if each.fault == fault]
            slowest = max(group, key=lambda each: each.release_s)
            rows.append((fault, len(group), *totals(group), f"{slowest.release_s:.2f} ({slowest.wiring})"))
        table(("Fault", "Runs", *harms, "Slowest release, s"), rows)
    for each in robots + hosts:
        if any(totals([each])) or each.ending.startswith("crash"):
            print(each)
