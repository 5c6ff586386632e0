"""The tutorial's own commands, in order, with fewer and shorter trials.

They go through the real command line, in this process. The virtual robot is on a clock that never sleeps, so a busy
machine changes nothing.
"""

import json
import re
import shlex
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

import robotrl
from helpers import PROGRAM, ROOT, flags
from robotrl.cli import output
from robotrl.cli.main import app
from robotrl.experiment.emulation import Emulation
from robotrl.teleop.page import Page
from robotrl.teleop.pilot import Orders

TEXT = (ROOT / "docs/tutorial.md").read_text()
SHORT = {"task.duration_s": 3, "search.verdict_trials": 2}
SHRUNK = {
    "train": ["--trials", "12", "--workers", "1", *flags(SHORT | {"search.long_run_s": 0})],
    "identify": ["--standing", *flags({"limits.max_trial_s": 3, "task.duration_s": 3})],
    "transfer": ["--trials", "1", *flags(SHORT | {"search.rehearsals": 6, "search.screens": 1})],
}


class Reader:
    """Types each command, answers its questions, and keeps what it printed."""

    def __init__(self, monkeypatch):
        blocks = re.findall(r"```sh\n(.*?)```", TEXT, re.S)
        self.commands = iter("".join(blocks).replace("\\\n", "").splitlines())
        self.hands = iter(re.findall(r"^hand:.*", TEXT, re.M))
        self.data, self.text, self.robot = {}, {}, None
        monkeypatch.setattr(sys, "stdin", None)
        monkeypatch.setattr(output.Output, "__init__", lambda own, _: vars(own).update(as_json=False))
        monkeypatch.setattr(output.Output, "give", self.see)
        monkeypatch.setattr(robotrl.Operator, "ask", self.answer)
        monkeypatch.setattr(robotrl, "emulate", partial(robotrl.emulate, in_process=True))
        monkeypatch.setattr(Emulation, "serve", lambda robot, *_: self.go_on(robot))
        monkeypatch.setattr(
            Page, "orders", lambda _, time_s: Orders((0.08, 0, 0), time.monotonic(), ended=time_s > 2)
        )
        for name in ("scan", "setup", "calibrate", "identify", "transfer", "drive_page"):
            monkeypatch.setattr(robotrl, name, partial(self.plugged_in, getattr(robotrl, name)))

    def go_on(self, robot=None):
        """`emulate` serves for as long as the commands after it take."""
        self.robot = robot
        for command in self.commands:
            program, self.name, *words = shlex.split(command)
            assert program == "robotrl"
            assert not app([self.name, *words, *SHRUNK.get(self.name, [])], standalone_mode=False), command

    def plugged_in(self, function, *arguments, **options):
        def real(value):
            return self.robot.port if value == "$PORT" else value

        return function(*map(real, arguments), **{key: real(value) for key, value in options.items()})

    def answer(self, question):
        if "hold it there" in question:
            self.robot.inject(next(self.hands))
        return "y"

    def see(self, data, *lines):
        self.data.setdefault(self.name, []).append(data)
        self.text[self.name] = "\n".join(lines)


@pytest.fixture
def reader(monkeypatch):
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGTTIN)}
    yield Reader(monkeypatch)
    for number, handler in handlers.items():
        signal.signal(number, handler)


def test_the_tutorial(reader):
    Path("lap.csv").write_text(re.search(r"```csv\n(.*?)```", TEXT, re.S)[1])
    reader.go_on()
    last, text = {name: data[-1] for name, data in reader.data.items()}, reader.text

    assert Path("dog.yaml").exists() and "Drive it: robotrl drive sim" in text["train"]
    drives = [each for each in reader.data["drive"] if "ending" in each]
    assert [each["ending"] for each in drives] == ["finished"] * 3
    assert min(each["distance_m"] for each in drives) > 0.05
    assert len(last["scan"]["servos"]) == 12

    truth = reader.robot.robot.calibration.joints["fl_knee"]
    found = json.loads(Path("bench/virtual.calibration.json").read_text())["joints"]
    assert next(reader.hands, None) is None and len(found) == 12
    assert found["fl_knee"]["direction"] == truth.direction
    assert found["fl_knee"]["zero"] == pytest.approx(truth.zero, abs=60)

    assert last["identify"]["test_mae_rad"] < min(0.02, last["identify"]["unfitted_mae_rad"])
    assert last["transfer"]["ran_on"].endswith("over serial") and "Zero-shot" in text["transfer"]
    assert all(Path(last["export"][file]).exists() for file in ("csv", "header", "source"))
    assert text["init"] in TEXT
    # Further lines warn that so short a run is no clear gain.
    assert "\n".join(text["export"].splitlines()[:4]) in TEXT


# These two are for tests that run a manual's commands as processes.
def start(words, stack):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = stack.enter_context(subprocess.Popen([*PROGRAM, *words, "--json"], text=True, **pipes))
    stack.callback(process.kill)
    return process


def read_until(stream, words):
    text = ""
    while not text.endswith(words):
        text += (letter := stream.read(1))
        assert letter, text
