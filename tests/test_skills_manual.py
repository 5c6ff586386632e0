"""The commands of docs/skills.md, in order and in real time, with less recording and exploring."""

import json
import re
import shlex
from contextlib import ExitStack
from pathlib import Path

from helpers import ROOT, cli
from test_tutorial import read_until, start

TEXT = (ROOT / "docs/skills.md").read_text()
PATIENT = ["--set", "limits.max_stale_s=1"]  # a busy machine can starve the virtual robot
SHRUNK = {
    "teach": ["--seconds", "14", *PATIENT],
    "symbols": ["--executions", 50],
    "plan": ["--yes", *PATIENT],
}


def test_from_teach_to_plan():
    commands = [line for block in re.findall(r"```sh\n(.*?)```", TEXT, re.S) for line in block.splitlines()]
    done, port = [], None
    with ExitStack() as stack:
        for command in commands:
            _, name, *words = shlex.split(
                command.replace("$PORT", str(port)).replace("--trials 10", "--trials 2")
            )
            words += SHRUNK.get(name, [])
            if name == "emulate":
                robot = start([name, *words], stack)
                port = json.loads(robot.stdout.readline())["port"]
            elif name == "teach":
                teacher = start([name, *words], stack)
                read_until(teacher.stderr, "and move it within")
                print(file=teacher.stdin, flush=True)
                print(re.search(r"^show .*", TEXT, re.M)[0], file=robot.stdin, flush=True)
                assert teacher.wait(60) == 0, teacher.stderr.read()
            else:
                done.append(cli(name, *words)[0])
    skills, _, simulated, real = done
    assert f"Skills: {', '.join(skills['skills'])}\n" in TEXT and len(skills["cuts_s"][0]) == 5
    assert f"Plan: {', '.join(real['plan'])}\n" in TEXT
    assert simulated["success_rate"] == real["success_rate"] == 1 and real["ran_on"].endswith("over serial")
    assert "drawer_open" in Path(real["report"]).read_text()
