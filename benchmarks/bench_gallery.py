"""From other people's model files to drivable robots: `init`, `train`, and a judgement on fresh randomised robots.

    python benchmarks/bench_gallery.py FOLDER [NAME...]

FOLDER/models.yaml lists each model as {name, file, servo}; docs/gallery.md says where to get those that it shows.
With no FOLDER, it takes the shipped hexapod and biped. RUNS=folder keeps the runs, and SEED sets the seed.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

import robotrl
from bench_drive import CALM, LEVEL, Judge, ratios, some, stops
from robotrl.episode import Scenario
from robotrl.learn.driving.objective import achieved

SHIPPED = [{"name": "hexapod"}, {"name": "biped"}]


def configured(model, folder, scratch):
    if "file" not in model:
        return f"{model['name']}-drive"
    file, config = folder / model["file"], scratch / f"{model['name']}.yaml"
    given = {"mjcf" if file.suffix == ".xml" else "urdf": file, "servo": model.get("servo")}
    config.unlink(missing_ok=True)
    robotrl.init("biped-drive" if model.get("biped") else "quadruped-drive", config, **given)
    return config


def judged(run):
    bullet, mujoco = Judge(run), Judge(run, "mujoco")
    envelope, task = bullet.envelope, bullet.experiment.task.options
    corners = bullet.trials([Scenario(0, tuple(way), 5.0, LEVEL, CALM) for way in envelope.corners()])
    level = bullet.trials([Scenario(0, terrain=LEVEL, pushes=CALM) for _ in some(6)])
    errors = bullet.errors(level)
    figures = {
        "envelope": np.round(envelope, 3).tolist(),
        "reached": [
            round(float(achieved(episode) @ np.sign(way)), 3)
            for episode, way in zip(corners, envelope.corners(), strict=True)
        ],
        "error: mean, most": [round(float(errors.mean()), 3), round(float(errors.max()), 3)]
        if len(errors)
        else None,
        "current": round(float(max(*ratios(level), *ratios(corners, "stride_current_ratio"))), 2),
        "endurance_s": task.endurance_s,
    }
    # On the bumps, slopes and pushes of its training.
    for name, judge, count in (("pybullet", bullet, 20), ("mujoco", mujoco, 100)):
        figures[f"stops in {len(some(count))}, {name}"] = stops(
            judge.trials([Scenario(0) for _ in some(count)])
        )
    if task.endurance_s or figures["current"] > 1:
        ahead = Scenario(0, tuple(envelope.corners()[0]), None, LEVEL, CALM)
        (lasted,) = mujoco.trials([ahead], **{"task.duration_s": 300, "simulation.randomise": False})
        figures["lasted five minutes"] = lasted.detail or True
    return figures


def main(folder=None, *names):
    models = yaml.safe_load(Path(folder, "models.yaml").read_text()) if folder else SHIPPED
    with tempfile.TemporaryDirectory() as scratch:
        runs = Path(os.environ.get("RUNS", scratch))
        for model in (model for model in models if model["name"] in names or not names):
            run, figures = runs / model["name"], {"name": model["name"], "servo": model.get("servo")}
            if not run.exists():
                began = time.process_time()
                config = configured(model, Path(folder or "."), runs)
                summary = robotrl.train(config, run, seed=int(os.environ.get("SEED", 1)))
                figures |= {"cpu_s": round(time.process_time() - began), "rejected": summary.verdict.rejected}
            print(json.dumps(figures | judged(run)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
