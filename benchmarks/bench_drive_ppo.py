"""Stable-Baselines3's PPO against robotrl's own search, on `robotrl/quadruped-drive-v0`, by CPU time.

    python benchmarks/bench_drive_ppo.py [ppo] [own] [judge]

PPO is set up in examples/sb3_to_robot.py, and needs `stable-baselines3`. RUNS=folder keeps the checkpoints.
"""

import importlib.util
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import robotrl
from common import table
from robotrl.config.source import Source
from robotrl.episode import Ending, Proposal, Scenario
from robotrl.experiment.preparation import prepare
from robotrl.experiment.target import ExecutionTarget
from robotrl.robot.terrain import Pushes, Terrain
from robotrl.rollout.executors import Job, run_jobs
from robotrl.store.folder import RunFolder
from robotrl.store.records import Estimate

SEED = 1
PPO_S = (30, 60, 120, 240, 480, 720, 960, 1200)
OWN_S = (0, 30, 60)
ENVELOPE = [0.2, 0.1, 0.1, 0.8]
GROUNDS = {"level": Scenario(0, terrain=Terrain(), pushes=Pushes(speed_m_s=0)), "rough": Scenario(0)}
DRIVES = 30
FRESH = 901  # keeps these robots apart from those of any training


def ppo(folder):
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    from sb3_to_robot import Settings, learner, write_onnx

    settings, began = Settings(), time.process_time()
    model = learner(settings, SEED)

    def spent():
        return time.process_time() - began

    # The usual linear decay, by time and not by steps.
    model.lr_schedule = lambda _: settings.rate * max(1 - spent() / PPO_S[-1], 0.05)
    for due_s in PPO_S:
        while spent() < due_s:
            model.learn(settings.robots * settings.steps, reset_num_timesteps=False)
        write_onnx(model, folder / f"ppo-{due_s}.onnx")
        note = {"cpu_s": round(spent()), "steps": model.num_timesteps, "clock_hz": settings.clock_hz}
        (folder / f"ppo-{due_s}.json").write_text(json.dumps(note))
        print(note, flush=True)


def own(folder):
    class Timed(robotrl.Progress):
        def trial(self, result):
            if result.phase == "search":
                rounds[result.round] = time.process_time() - began

    rounds, began = {}, time.process_time()
    robotrl.train("quadruped-drive", folder / "own", seed=SEED, progress=Timed(), report=False)
    (folder / "own.json").write_text(json.dumps({"rounds": rounds, "cpu_s": time.process_time() - began}))


def checkpoints(folder):
    """Each learner's name, CPU seconds, a function from an engine to its experiment, and its parameters."""
    task = {"task.envelope": ENVELOPE}
    run, times = RunFolder(folder / "own"), json.loads((folder / "own.json").read_text())

    def rebuilt(engine):
        return ExecutionTarget(robotrl.Progress()).rebuild(run, task | {"simulation.engine": engine})

    estimates = [(0.0, [item.start for item in run.header.parameters])]
    estimates += [(times["rounds"][str(r.round)], r.params) for r in run.records() if isinstance(r, Estimate)]
    rows = [next(params for cpu_s, params in estimates[::-1] if cpu_s <= due_s) for due_s in OWN_S]
    rows.append(robotrl.open_run(run.path).values)
    yield (
        "robotrl",
        [(s, rebuilt, np.array(row)) for s, row in zip((*OWN_S, times["cpu_s"]), rows, strict=True)],
    )

    def network(file):
        note = json.loads(file.with_suffix(".json").read_text())
        changes = task | {"policy": {"name": "onnx", "file": str(file)}, "task.clock_hz": note["clock_hz"]}

        def prepared(engine):
            return prepare(Source.open("quadruped-drive"), changes | {"simulation.engine": engine})

        return note["cpu_s"], prepared, np.zeros(0)

    yield "PPO", [network(file) for s in PPO_S if (file := folder / f"ppo-{s}.onnx").exists()]


def judged(experiment, params, ground):
    """Every learner meets the same robots, ground and commands."""
    task = experiment.task
    with experiment.rollout(staged=False) as rollout:
        jobs = [Job(Proposal(params, scenario=GROUNDS[ground]), (FRESH, n)) for n in range(DRIVES)]
        episodes = list(run_jobs(rollout, jobs))
    stops = [episode.limit for episode in episodes if episode.ending is not Ending.FINISHED]
    stopped = ", ".join(f"{stops.count(limit)} {limit}" for limit in sorted(set(stops))) or "0"
    if not (done := [episode for episode in episodes if episode.ending is Ending.FINISHED]):
        return "", "", "", stopped
    asked, got = np.swapaxes([each[:2] for episode in done for each in task.followed(episode.trace)], 0, 1)
    errors = abs(task.envelope.errors(asked, got)).max(axis=1)
    ratios = [episode.measures["current_ratio"] for episode in done]
    return (
        f"{np.median(errors):.0%}, {np.percentile(errors, 95):.0%}",
        f"{np.mean([episode.score for episode in done]):.3f}",
        f"{np.mean(ratios):.2f}, {max(ratios):.2f}",
        stopped,
    )


def judge(folder):
    def rows():
        for name, points in checkpoints(folder):
            cases = [(point, "mujoco", "rough") for point in points]
            cases += [(points[-1], "pybullet", ground) for ground in GROUNDS]
            for (cpu_s, experiment, params), engine, ground in cases:
                yield name, round(cpu_s), engine, ground, *judged(experiment(engine), params, ground)

    figures = "Error: median, 95 %", "Useful speed, m/s", "Current ratio: mean, most", f"Stops in {DRIVES}"
    table(["Learner", "CPU s", "Engine", "Ground", *figures], rows())


if __name__ == "__main__":
    stages = {"ppo": ppo, "own": own, "judge": judge}
    chosen = sys.argv[1:] or list(stages)
    if "ppo" in chosen and not importlib.util.find_spec("stable_baselines3"):
        print("Skipped: this needs stable-baselines3.")
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        for stage in chosen:
            stages[stage](Path(os.environ.get("RUNS", scratch)))
