"""CPU time and memory of each command and its function, at a usual size and at ten times that.

Name commands to run only those, or `usual` to leave the large size out.
"""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import trimesh

import robotrl
from common import Quiet, table
from helpers import ROOT, BreakAfter
from rooms import TASKS, demonstrate
from urdfs import quadruped

SEED = 77  # which nothing was tuned on


def trained(config, trials=None, out="run"):
    """Runs are kept for the next command that needs one, which gets a copy."""
    if not (kept := Path(f"../{config}-{trials}")).exists():
        searcher = "cma-es" if config == "crawler" else None
        robotrl.train(config, kept, searcher=searcher, trials=trials, seed=SEED, report=False)
    return shutil.copytree(kept, out)


def broken_off(trials):
    with suppress(KeyboardInterrupt):
        robotrl.train("crawler", "run", searcher="cma-es", trials=trials, progress=BreakAfter(trials - 1))
    return "run"


def legged(joints):
    """With two joints a leg."""
    Path("dog.urdf").write_text(quadruped(2, SEED, hips_x=np.linspace(-0.03, 0.03, joints // 4) * joints / 2))
    return "dog.urdf"


def meshed(triangles):
    side = round((triangles / 4) ** 0.5)
    trimesh.creation.uv_sphere(0.5, [side, side]).apply_scale([0.26, 0.1, 0.04]).export("trunk.stl")
    text = quadruped(3, SEED).replace('<box size="0.26 0.1 0.04"/>', '<mesh filename="trunk.stl"/>')
    Path("dog.urdf").write_text(text)
    return "dog.urdf"


def configured(urdf, name="quadruped-drive"):
    robotrl.init(name, "dog.yaml", urdf=urdf, servo="sts3215")
    return "dog.yaml"


def script(seconds):
    times = np.arange(0, seconds + 1, 5)
    commands = np.random.default_rng(SEED).uniform(-1, 1, (len(times), 3)) * (0.08, 0.03, 0.3)
    np.savetxt(
        "script.csv",
        np.c_[times, commands],
        delimiter=",",
        header="time_s,vx_m_s,vy_m_s,yaw_rad_s",
        comments="",
    )
    return "script.csv"


def log(seconds):
    """The crawler's servos, as a first-order lag behind their goals."""
    times = np.arange(0, seconds, 0.02)
    waves = [0.3 * np.sin(np.outer(times - lag, (1.3, 2.1))) for lag in (0.0, 0.06)]
    names = [f"{joint}.{part}_rad" for part in ("goal", "position") for joint in ("shoulder", "elbow")]
    np.savetxt(
        "log.csv", np.c_[times, *waves], delimiter=",", header=",".join(["time_s", *names]), comments=""
    )
    return "log.csv"


def shown(count):
    return " ".join(map(str, demonstrate(SEED, TASKS * (count // len(TASKS)))))


def room(symbols=False):
    if not (kept := Path(f"../room-{symbols}")).exists():
        robotrl.learn_skills("arm-room", shown(4).split(), kept, progress=Quiet(), report=False)
        if symbols:
            robotrl.learn_symbols(kept, progress=Quiet(), report=False)
    return shutil.copytree(kept, "room")


def on(config):
    return f"--port virtual:{config}"


WIRED, SERVO = "virtual/virtual.yaml", "--servo sts3215"
DRIVE = "quadruped-drive", 300
# The function, what grows, its usual size, and the command for a size.
CASES = [
    ("doctor", "", 0, lambda _: "--version"),
    ("doctor", "", 0, lambda _: "doctor"),
    ("catalogue", "", 0, lambda _: "list"),
    ("markers", "", 0, lambda _: "markers m.pdf"),
    ("init", "triangles", 100_000, lambda n: f"init quadruped-drive dog.yaml --urdf {meshed(n)} {SERVO}"),
    ("check", "triangles", 100_000, lambda n: f"check {configured(meshed(n))}"),
    ("init", "joints", (8, 64), lambda n: f"init quadruped-drive dog.yaml --urdf {legged(n)} {SERVO}"),
    ("check", "joints", (8, 64), lambda n: f"check {configured(legged(n))}"),
    ("train", "joints, in 200 trials", (8, 64), lambda n: f"train {configured(legged(n))} --trials 200"),
    ("train", "trials of `bayes`", 100, lambda n: f"train crawler --trials {n}"),
    ("train", "trials of `cma-es`", 100, lambda n: f"train crawler --searcher cma-es --trials {n}"),
    ("train", "trials of `drive-search`", 300, lambda n: f"train quadruped-drive --trials {n}"),
    ("train", "steps of `dqn`", 100_000, lambda n: f"train cartpole-dqn --set search.steps={n}"),
    ("resume", "trials", 100, lambda n: f"resume {broken_off(n)}"),
    ("evaluate", "trials", 20, lambda n: f"eval {trained('crawler', 100)} --repeats {n}"),
    ("play", "s", 3, lambda n: f"play {trained('crawler', 100)} --no-show --set task.duration_s={n}"),
    ("report", "trials", 100, lambda n: f"report {trained('crawler', n)}"),
    ("compare", "trials", 20, lambda n: f"compare crawler --searchers random,cma-es --seeds 2 --trials {n}"),
    (
        "learn_reward",
        "trials a round",
        20,
        lambda n: (
            f"reward crawler {trained('crawler', 100)} --rounds 2 --set search.method=cma-es --set search.trials={n}"
        ),
    ),
    ("drive_script", "s", 60, lambda n: f"drive {trained(*DRIVE)} --commands {script(n)}"),
    ("export", "s", 3, lambda n: f"export {trained('crawler', 100)} --seconds {n}"),
    ("export", "", 0, lambda _: f"export {trained(*DRIVE)} --out table"),
    ("identify", "s of log", 30, lambda n: f"identify crawler --log {log(n)}"),
    ("learn_skills", "demonstrations", 4, lambda n: f"skills arm-room {shown(n)}"),
    ("practise", "trials", 30, lambda n: f"practise {room()} reach_button --trials {n}"),
    ("learn_symbols", "executions", 300, lambda n: f"symbols {room()} --executions {n}"),
    ("plan", "trials", 5, lambda n: f"plan {room(True)} --goal drawer=open --trials {n}"),
    ("scan", "servos", (2, 18), lambda n: f"scan {on('crawler' if n == 2 else 'hexapod-drive')}"),
    ("setup", "servos", (2, 18), lambda n: f"setup {WIRED} {on('crawler' if n == 2 else 'hexapod-drive')}"),
    ("calibrate", "", 0, lambda _: f"calibrate {WIRED} --yes {on('crawler')}"),
    ("stop", "servos", (2, 18), lambda n: f"stop {on('crawler' if n == 2 else 'hexapod-drive')}"),
    (
        "identify",
        "servos",
        (2, 18),
        lambda n: f"identify {WIRED} --yes {on('crawler' if n == 2 else 'hexapod-drive')}",
    ),
    ("teach", "s", 12, lambda n: f"teach {WIRED} {on('arm-room')} --seconds {n}"),
    (
        "transfer",
        "trials",
        10,
        lambda n: f"transfer {trained('crawler', 100)} --yes --config {WIRED} {on('crawler')} --trials {n}",
    ),
    ("gym", "steps", 1000, lambda n: f"make {n}"),
    ("gym", "steps of 64 robots", 100, lambda n: f"make_vec {n}"),
]


def cost(function, command, size):
    """The command's name; and its CPU seconds, its function's, and its peak memory in MB."""
    with tempfile.TemporaryDirectory(dir=".") as folder, chdir(folder):
        words = shlex.split(command(size))
        program = [sys.executable, ROOT / "benchmarks/one_command.py", function, *words]
        done = subprocess.run(program, input="", capture_output=True, text=True)
        assert not done.returncode, done.stderr[-1500:]
        return words[0] + " --port" * ("--port" in words), json.loads(Path("cost.json").read_text())


def rows(chosen):
    for function, grows, usual, command in CASES:
        if chosen and function not in chosen:
            continue
        sizes = usual if isinstance(usual, tuple) else (usual, 10 * usual)
        sizes = sizes[: 1 if "usual" in sys.argv or not usual else 2]
        names, costs = zip(*(cost(function, command, size) for size in sizes), strict=True)
        whole, own, megabytes = np.transpose(costs)
        yield (
            f"`{names[0]}`",
            f"{', '.join(f'{size:,}' for size in sizes)} {grows}" if usual else "",
            *(", ".join(f"{value:.{2 if value < 1 else 1}f}" for value in part) for part in (whole, own)),
            ", ".join(f"{value:.0f}" for value in megabytes),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        header = "Command", "Sizes", "CPU s", "In its function", "Peak MB"
        table(header, rows(set(sys.argv[1:]) - {"usual"}))
