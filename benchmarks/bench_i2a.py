"""I2A beside its controls, at equal real steps. About 2 CPU minutes a seed. An argument takes fewer seeds."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import robotrl
from common import FIVE_SEEDS, each, spread, table
from robotrl.learn.verdict import interval
from robotrl.store.folder import RunFolder
from robotrl.store.records import Round

AGENTS = {
    "I2A": {},
    "I2A, with a poor model": {"policy.model_hidden": [4]},
    "A model that copies": {"policy.model": "copy"},
    "Model-free": {"policy.model": "none"},
    "Model-free, with 4 times the steps": {"policy.model": "none", "search.steps": 200_000},
}


def one(name, seed):
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        run = robotrl.train(
            "pacman-i2a", Path(folder) / "run", seed=seed, overrides=AGENTS[name], report=False
        )
        *_, last = (record for record in RunFolder(run.folder).records() if isinstance(record, Round))
    errors = (last.figures.get(name, np.nan) for name in ("frame_error", "reward_error"))
    return run.verdict.result.mean, run.verdict.baseline.mean, time.process_time() - began, *errors


if __name__ == "__main__":
    seeds = FIVE_SEEDS[: int(sys.argv[1])] if sys.argv[1:] else FIVE_SEEDS
    # The longer control comes last, so that a benchmark that is broken off has whole seeds of the others.
    jobs = sorted(
        ((name, seed) for seed in seeds for name in AGENTS), key=lambda job: "search.steps" in AGENTS[job[0]]
    )
    runs = dict(zip(jobs, spread(one, jobs), strict=True))
    scores, starts, seconds, pixels, rewards = np.array(
        [[runs[name, seed] for name in AGENTS] for seed in seeds]
    ).T
    gains = scores.mean(axis=1) - starts.mean()
    table(
        ("Agent", "Points", "Mean, 95 % interval", "Gain, of I2A's", "Wrong pixels", "Reward error", "CPU s"),
        [
            (
                name,
                each(scores[n], 1),
                "{mean:.1f} ({low:.1f} to {high:.1f})".format(**interval(scores[n])),
                f"{gains[n] / gains[0]:.0%}",
                *(f"{errors[n].mean():.1f}".replace("nan", "") for errors in (pixels, rewards)),
                f"{np.median(seconds[n]):.0f}",
            )
            for n, name in enumerate(AGENTS)
        ],
    )
    print(f"\nRandom play, the verdicts' start: {starts.mean():.1f} points")
