"""An exported gait, compiled here, against the gait that it came from, in PyBullet on the same randomised robots.

python benchmarks/bench_drive_export.py [RUN...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import robotrl
from bench_drive import Judge
from common import table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from compiled import Compiled, differences, held, library

BIAS_RAD_S, NOISE_RAD_S = 0.02, 0.01


def row(run, scratch):
    robotrl.export(run, out := Path(tempfile.mkdtemp(dir=scratch)))
    judge, loaded, rng = Judge(run), library(out), np.random.default_rng(0)
    # Neither has time to learn a bias in so short a trial.
    experiment, envelope = judge.rebuilt({"simulation.randomise.gyro_bias_rad_s": 0}), judge.envelope
    commands = np.vstack([envelope.corners(), envelope.drawn(24, rng)])
    original = held(experiment, experiment.policy, judge.params, commands, 6.0)
    exported = held(
        experiment, Compiled(experiment.policy.spec, loaded, envelope), np.zeros(0), commands, 6.0
    )
    apart = differences(envelope, original, exported)
    ratios = [np.mean([e.measures["current_ratio"] for e in side]) for side in (original, exported)]
    long = {"task.duration_s": 60, "limits.max_trial_s": 61, "limits.max_travel_m": 100}
    biased = {"simulation.randomise.gyro_bias_rad_s": 0, "simulation.gyro_bias_rad_s": BIAS_RAD_S}
    board = Compiled(experiment.policy.spec, loaded, envelope, lambda: rng.normal(BIAS_RAD_S, NOISE_RAD_S))
    ahead = held(judge.rebuilt(long | biased), board, np.zeros(0), [(0.15, 0, 0)] * 3, 60.0)
    drifts = [np.degrees(e.trace["heading"][-50:].mean() - e.trace["heading"][0, 0]) for e in ahead]
    return (
        Path(run).name,
        f"{np.median(apart):.1%}, {apart.max():.1%}",
        f"{(apart <= 0.1).sum()} of {len(apart)}",
        "{:.2f}, {:.2f}".format(*ratios),
        ", ".join(f"{drift:.1f}" for drift in drifts),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        runs = sys.argv[1:] or [robotrl.train("quadruped-drive", Path(scratch, "run"), seed=1).folder]
        header = (
            "Difference: median, most",
            "Within 10 %",
            "Current ratio: original, table",
            "Drift in 60 s, °",
        )
        table(["Run", *header], (row(run, scratch) for run in runs))
