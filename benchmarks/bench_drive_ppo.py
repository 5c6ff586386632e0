"""Stable-Baselines3's PPO against robotrl's own search, by CPU time. Both learn in MuJoCo and are judged in PyBullet.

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
from bench_drive import CALM, LEVEL, ratios, stops
from common import spread, table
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
TASK = {"task.envelope": [0.2, 0.1, 0.1, 0.8]}  # the environment's own
GROUNDS = {
    "level": Scenario(0, terrain=LEVEL, pushes=CALM),
    "rough": Scenario(0, terrain=Terrain(roughness_m=0.02, slope_deg=10), pushes=Pushes(speed_m_s=0.5)),
}
DRIVES = 20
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


def own_after(folder, due_s):
    """The search's estimate by then. For None, the run's result, with the time of its verdict too."""
    run, times = RunFolder(folder / "own"), json.loads((folder / "own.json").read_text())
    experiment = ExecutionTarget(robotrl.Progress()).rebuild(run, TASK)
    if due_s is None:
        return round(times["cpu_s"]), experiment, robotrl.open_run(run.path).values
    params = experiment.policy.parameters.start
    for record in run.records():
        if isinstance(record, Estimate) and times["rounds"][str(record.round)] <= due_s:
            params = np.array(record.params)
    return due_s, experiment, params


def ppo_after(folder, due_s):
    note = json.loads((folder / f"ppo-{due_s}.json").read_text())
    policy = {"name": "onnx", "file": str(folder / f"ppo-{due_s}.onnx")}
    changes = TASK | {"policy": policy, "task.clock_hz": note["clock_hz"]}
    return due_s, prepare(Source.open("quadruped-drive"), changes), np.zeros(0)


def judged(name, folder, due_s, ground):
    """Every learner meets the same robots, ground and commands."""
    cpu_s, experiment, params = {"robotrl": own_after, "PPO": ppo_after}[name](folder, due_s)
    with experiment.rollout(staged=False) as rollout:
        jobs = [Job(Proposal(params, scenario=GROUNDS[ground]), (FRESH, n)) for n in range(DRIVES)]
        episodes = list(run_jobs(rollout, jobs))
    task, done = experiment.task, [episode for episode in episodes if episode.ending is Ending.FINISHED]
    if not done:
        return name, cpu_s, ground, "", "", "", DRIVES
    asked, got = np.swapaxes([each[:2] for episode in done for each in task.followed(episode.trace)], 0, 1)
    errors = 100 * abs(task.envelope.errors(asked, got)).max(axis=1)
    return (
        *(name, cpu_s, ground),
        f"**{np.median(errors):.1f}**, {np.percentile(errors, 95):.1f}",
        f"{(errors <= 5).sum()} of {len(errors)}",
        f"{ratios(done).mean():.2f}, {ratios(done).max():.2f}",
        len(stops(episodes)),
    )


def judge(folder):
    curves = {
        "robotrl": [*OWN_S, None] * (folder / "own.json").exists(),
        "PPO": [due_s for due_s in PPO_S if (folder / f"ppo-{due_s}.json").exists()],
    }
    jobs = [(name, folder, due_s, "level") for name, times in curves.items() for due_s in times]
    jobs += [(name, folder, times[-1], "rough") for name, times in curves.items() if times]
    figures = (
        "Error: median, 95th centile, %",
        "Within 5 %",
        "Current ratio: mean, most",
        f"Stops in {DRIVES}",
    )
    table(["Learner", "CPU s", "Ground", *figures], spread(judged, jobs))


if __name__ == "__main__":
    stages = {"ppo": ppo, "own": own, "judge": judge}
    chosen = sys.argv[1:] or list(stages)
    if "ppo" in chosen and not importlib.util.find_spec("stable_baselines3"):
        print("Skipped: this needs stable-baselines3.")
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        for stage in chosen:
            stages[stage](Path(os.environ.get("RUNS", scratch)))
