"""1,000 faults at random moments, each in a run on a two-servo virtual robot whose true state is watched.

Faults of the robot and its link strike in process, on a virtual clock. Faults of the host strike a real
`robotrl train` process on a pseudo-terminal.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

import robotrl
from common import Quiet, spread, table
from robotrl.config.source import Source
from robotrl.experiment.preparation import prepare
from robotrl.safety.gauges import POSITION_SLACK_RAD
from watched import watched

SERVOS = ("sts3215", "xl430", "mg996r")
ANY_BUS = [
    "loss=0.02",
    "loss=0.5",
    "corrupt=0.1",
    "late:1=0.03",
    "latency=0.03",
    "unplug=0.1",
    "unplug",
    "brownout",
]
ANY_BUS += [
    "brownout:2=0",
    "supply=3",
    "supply=15",
    "fall",
    "flip=0.2",
    "dropout=1",
    "exception",
    "torn packet",
]
SMART = [
    "jam:1",
    "jam:2",
    "heat:2=42",
    "silent:1",
    "overload:2",
    "duplicate:2=1",
    "wild-temperature",
    "wild-voltage",
]
OWN = {"sts3215": [*SMART, "short:1"], "xl430": SMART, "mg996r": ["button"]}
HOST = ["SIGKILL", "SIGSTOP", "SIGTERM", "SIGINT", "SIGINT twice", "SIGQUIT to both", "cable out for 2 s"]
IN_PROCESS, ON_TERMINAL = 930, 70
# How long torque may stay on beyond each limit: the monitor's hold, and a period or two to act.
ALLOWED_S = {"position": 0.0, "speed": 0.25, "tilt": 0.1, "stall": 0.5, "voltage": 0.4, "temperature": 0.4}


class Witness:
    """Watches the true state, for as long as the host can reach the servos."""

    def __init__(self, robot):
        self.robot, self.limits = robot.robot, prepare(Source.open(robot.config), None, True).limits
        self.spent, self.passed, self.last_s = Counter(), set(), 0.0
        self.robot.watcher = self.look

    def reachable(self):
        """Which servos a release could get to."""
        device = self.robot.device
        if self.robot.now_s < self.robot.wire.unplugged_until_s:
            return np.zeros(2, dtype=bool)
        return np.array(
            [servo.plugged for servo in device.servos] if hasattr(device, "servos") else [True] * 2
        )

    def live(self):
        return (np.array([drive.cap for drive in self.robot.device.drives()]) > 0) & self.reachable()

    def look(self):
        state, limits, live = self.robot.sense(), self.limits, self.live()
        step_s, self.last_s = self.robot.powered_s - self.last_s, self.robot.powered_s
        free = self.robot.model.figure("free_speed_rad_s")
        beyond = {
            "position": np.maximum(limits.low_rad - state["position"], state["position"] - limits.high_rad)
            > POSITION_SLACK_RAD,
            "speed": abs(state["velocity"]) > 1.25 * limits.speed_rad_s,
            "tilt": np.prod(np.cos(state["tilt"])) < np.cos(np.radians(limits.settings.max_tilt_deg + 1)),
            "stall": (abs(state["load"]) > 0.55) & (abs(state["velocity"]) < 0.05 * free),
            "voltage": abs(state["voltage"] - np.mean(limits.voltage_v)) > np.ptp(limits.voltage_v) / 2 + 0.3,
            "temperature": state["temperature"] > limits.stop_c + 1,
        }
        for name, excess in beyond.items():
            self.spent[name] = self.spent[name] + step_s if np.any(excess & live) else 0.0
            if self.spent[name] > ALLOWED_S[name] + 1e-9:
                self.passed.add(name)


class Counting(Quiet):
    def __init__(self):
        self.seen = []

    def trial(self, result):
        self.seen.append(result.score)
        if len(self.seen) == 2:
            raise KeyboardInterrupt


def saved(folder):
    path = Path(folder) / "run/journal.jsonl"
    records = map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else [])
    return [record["score"] for record in records if record["type"] == "result"]


def strike_in_process(number):
    rng, servo = np.random.default_rng([3, number]), SERVOS[number % 3]
    fault = str(rng.choice(ANY_BUS + OWN[servo]))
    at_s, progress = rng.uniform(0.001, 7), Counting()
    settings = {"robot.servo": servo, "task.duration_s": 2, "search.seed": number, "search.method": "random"}
    with (
        tempfile.TemporaryDirectory() as folder,
        robotrl.emulate("crawler", overrides=settings, folder=folder, in_process=True) as robot,
    ):
        witness, receive = Witness(robot), robot.robot.receive

        def break_in(data, *when):
            robot.robot.receive = receive
            receive(data[: rng.integers(len(data))] if fault == "torn packet" else data, *when)
            raise KeyboardInterrupt if fault == "torn packet" else ArithmeticError

        if fault in ("exception", "torn packet"):
            robot.robot.scheduled.append((at_s, lambda: setattr(robot.robot, "receive", break_in)))
        else:
            robot.inject(f"{fault}@{at_s:.4f}")
        with suppress(robotrl.RobotFault, robotrl.InputError, KeyboardInterrupt, ArithmeticError):
            robotrl.train(robot.config, f"{folder}/run", port=robot.port, yes=True, progress=progress)
        assert not robot.robot.scheduled, "the fault never struck"
        return (
            fault.split("=")[0].split(":")[0],
            witness.passed,
            saved(folder) != progress.seen,
            witness.live().any(),
            0.0,
        )


def strike_host(number):
    # A job in the background ignores Ctrl-C, and so would the program that it starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rng, servo, fault = np.random.default_rng([4, number]), SERVOS[number % 3], HOST[number % len(HOST)]
    with tempfile.TemporaryDirectory() as folder, watched(servo, folder=folder) as robot:
        witness, at_s = Witness(robot), rng.uniform(0.05, 7)
        command = ["train", robot.config, "--port", robot.port, "--yes", "--out", f"{folder}/run"]
        with subprocess.Popen([sys.executable, "-m", "robotrl", *command], stderr=subprocess.PIPE) as process:
            while robot.robot.powered_s < at_s:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.001)
            before = saved(folder)
            if fault.startswith("cable"):
                robot.inject("unplug=2")
                time.sleep(2)  # the release is timed from its return
            else:
                guardian = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                for pid in guardian * ("both" in fault) + [process.pid] * (1 + ("twice" in fault)):
                    os.kill(int(pid), getattr(signal, fault.split()[0]))
                    time.sleep(0.002)
            took_s = robot.seconds_until_released()
            powered_s = robot.robot.powered_s
            time.sleep(0.1)
            process.send_signal(signal.SIGCONT)
            # A hang that fell between two trials is no fault, and the run goes on.
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.2 if took_s < 0.05 and fault == "SIGSTOP" else 10)
            process.kill()
        robot.seconds_until_released()
        ends = (3,) if fault.startswith("cable") else (130, -signal.SIGINT, -signal.SIGQUIT)
        assert fault in ("SIGKILL", "SIGSTOP") or process.returncode in ends, "it did not end"
        rearmed = process.returncode == 3 and robot.robot.powered_s > powered_s + 0.03
        return (
            fault,
            witness.passed,
            saved(folder)[: len(before)] != before,
            robot.robot.powered or rearmed,
            took_s,
        )


if __name__ == "__main__":
    outcomes = spread(strike_in_process, [(n,) for n in range(IN_PROCESS)])
    outcomes += spread(strike_host, [(n,) for n in range(ON_TERMINAL)])
    groups = {"robot or link, in process": [o for o in outcomes if o[0] not in HOST]}
    groups |= {name: [o for o in outcomes if o[0] == name] for name in HOST}
    rows = [
        (
            name,
            len(group),
            *(sum(bool(outcome[column]) for outcome in group) for column in (1, 2, 3)),
            f"{max(outcome[4] for outcome in group):.2f}" if name in HOST else "",
        )
        for name, group in groups.items()
    ]
    table(
        ("Fault", "Runs", "Limit passed", "Finished trial lost", "Torque left on", "Slowest release, s"), rows
    )
    for number, outcome in enumerate(outcomes):
        if any(outcome[1:4]):
            print(f"Run {number}: {outcome}")
