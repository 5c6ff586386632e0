"""The tutorial's own commands, in order and in real time, with fewer and shorter trials."""

import json
import re
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

from helpers import PROGRAM, ROOT, cli, flags

TEXT = (ROOT / "docs/tutorial.md").read_text()
SHORT = {"task.duration_s": 2, "search.verdict_trials": 2}
PATIENT = {"limits.max_stale_s": 0.5}  # a busy machine can starve the virtual robot
SHRUNK = {
    "train": ["--trials", 14, *flags(SHORT | {"search.long_run_s": 0})],
    "identify": ["--yes", *flags(PATIENT | {"limits.max_trial_s": 2, "task.duration_s": 2})],
    "transfer": ["--yes", "--trials", 2, *flags(SHORT | {"search.rehearsals": 6, "search.screens": 1})],
    "play": ["--yes"],
}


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


def test_the_afternoon():
    commands = [line for block in re.findall(r"```sh\n(.*?)```", TEXT, re.S) for line in block.splitlines()]
    done, port = {}, None
    with ExitStack() as stack:
        for command in commands:
            _, name, *words = shlex.split(command.replace("$PORT", str(port)))
            if name == "emulate":
                robot = start([name, *words], stack)
                port = json.loads(robot.stdout.readline())["port"]
                truth = json.loads(Path("bench/virtual.calibration.json").read_text())["joints"]
            elif name == "calibrate":
                guide = start([name, *words], stack)
                for hand in re.findall(r"^hand:.*", TEXT, re.M):
                    read_until(guide.stderr, "hold it there, and press Enter.")
                    print(hand, file=robot.stdin, flush=True)
                    read_until(robot.stderr, f"Done: {hand}")
                    print(file=guide.stdin, flush=True)
                assert guide.wait(20) == 0
            else:
                done[name], _ = cli(name, *words, *SHRUNK.get(name, []))
    for joint, found in json.loads(Path("bench/virtual.calibration.json").read_text())["joints"].items():
        assert (
            found["direction"] == truth[joint]["direction"] and abs(found["zero"] - truth[joint]["zero"]) < 60
        )
    assert Path("sim/report.html").exists() and Path("robot/report.html").exists()
    assert len(done["scan"]["servos"]) == 2 and done["identify"]["test_mae_rad"] < 0.02
    assert done["transfer"]["ran_on"].endswith("over serial") and done["play"]["ending"] == "finished"
    assert "Zero-shot" in Path(done["report"]["report"]).read_text() and Path(done["export"]["csv"]).exists()


def test_every_link_in_the_docs_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                    page.name,
                    anchor,
                )
