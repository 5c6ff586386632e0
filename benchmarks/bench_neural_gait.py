"""`ppo`'s correction of a drivable gait, beside that gait. Both are judged in PyBullet on the same fresh robots.

    python benchmarks/bench_neural_gait.py [quadruped|biped] [SEED...]

RUNS=folder keeps the runs, and SHARE=0.5 judges on half as many robots.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import robotrl
from bench_drive import CALM, LEVEL, Judge, ratios, some, stops
from common import FIVE_SEEDS, spread
from robotrl.episode import Scenario
from robotrl.learn.driving.objective import achieved
from robotrl.learn.driving.searcher import SLOPE_DEG, shove_m_s
from robotrl.learn.neural.gait_correction import fitted, widened
from robotrl.robot.terrain import Pushes, Terrain
from robotrl.rollout.executors import Job, run_jobs


def judged(judge):
    envelope, policy = judge.envelope, judge.experiment.policy
    spreads = judge.experiment.config.simulation.randomise
    corners = [
        judge.trials([Scenario(0, tuple(way), 4.4, LEVEL, CALM) for _ in some(10)]) for way in envelope.ways()
    ]
    level = judge.trials([Scenario(0, terrain=LEVEL, pushes=CALM) for _ in some(10)])
    figures = {
        "envelope": np.round(envelope, 3).tolist(),
        "corners reached": [
            round(abs(np.nanmean(list(map(achieved, own)), axis=0)).max(), 3) for own in corners
        ],
        "corners within the rating": [
            int((ratios(own, "stride_current_ratio") <= 1).sum()) for own in corners
        ],
        "level error: median, most": np.round(np.percentile(judge.errors(level), (50, 100)), 3).tolist(),
        "level stops": stops(level),
    }
    rough = Terrain(roughness_m=spreads.roughness_m, slope_deg=SLOPE_DEG * policy.sturdiness)
    for speed in (spreads.push_m_s, shove_m_s(policy)):
        drives = judge.trials([Scenario(0, terrain=rough, pushes=Pushes(speed_m_s=speed)) for _ in some(20)])
        figures[f"rough, {speed} m/s"] = {"stops": stops(drives), "kept": round(judge.kept(drives), 3)}
    return figures


def refitted(judge):
    """The control: the envelope that the gait alone gets, when it is widened and then fitted in the same way."""
    experiment, rng = judge.experiment, np.random.default_rng(0)
    searcher = experiment.searcher()
    with experiment.rollout() as rollout:

        def run(proposals):
            return list(run_jobs(rollout, [Job(each, (int(rng.integers(2**31)),)) for each in proposals]))

        params = fitted(searcher.problem, widened(experiment.policy, searcher.options.widen), run, rng)
    return np.round(params[:4], 3).tolist()


def corrected(robot, seed):
    with tempfile.TemporaryDirectory() as scratch:
        gait, folder = (
            Path(os.environ.get("RUNS", scratch)) / f"{robot}-{kind}-{seed}" for kind in ("drive", "ppo")
        )
        if not gait.exists():
            robotrl.train(f"{robot}-drive", gait, seed=seed, report=False)
        began, changes = time.process_time(), {"robot.model": robot, "policy.gait": str(gait)}
        if folder.exists():
            run = robotrl.resume(folder)
        else:
            run = robotrl.train("quadruped-ppo", folder, seed=seed, overrides=changes, report=False)
        figures = {"seed": seed, "CPU s": round(time.process_time() - began), "verdict": run.headline()}
        judge = Judge(folder)
        if run.verdict.rejected:  # it is judged all the same
            judge.params = np.append(run.verdict.params, np.load(folder / "rejected.npz")["weights"])
            judge.envelope = judge.experiment.policy.envelope(judge.params)
        return figures | {"gait": judged(Judge(gait)), "corrected": judged(judge), "control": refitted(judge)}


if __name__ == "__main__":
    seeds = [int(word) for word in sys.argv[1:] if word.isdigit()] or FIVE_SEEDS
    for name in [word for word in sys.argv[1:] if not word.isdigit()] or ("quadruped", "biped"):
        for found in spread(corrected, [(name, seed) for seed in seeds]):
            print(name, json.dumps(found), flush=True)
