"""Ball in cup from the shipped demonstration. Name parts to run only those; `PART:N` runs the first N seeds."""

import tempfile

import numpy as np

import robotrl
from common import Quiet, each, spread, table
from helpers import experiment
from robotrl.store.folder import RunFolder
from robotrl.store.records import Estimate
from seeds import chosen_parts, succeeds

ACROSS = {"simulation.ball_noise_m": [0.005, 0.005]}
FINER = {"simulation.substeps": 2}
# The searcher is told none of this.
UNLIKE = {
    "simulation.engine": "mujoco",
    "simulation.delay_s": 0.03,
    "simulation.sensor_noise": 2,
    "simulation.mass_scale": 1.2,
    "simulation.joints": {"shoulder": {"offset_rad": -0.04}, "elbow": {"strength": 0.7, "offset_rad": 0.06}},
}
# Each part's changes, and the conditions under which its result is tried again.
PARTS = {
    "ball-model": (
        {},
        {
            "with 5 mm of noise across the swing": ACROSS,
            "with that noise, at half the physics step": ACROSS | FINER,
        },
    ),
    "unlike": (UNLIKE, {"with 5 mm of noise across the swing": ACROSS}),
    "power": (
        {"search.method": "power", "search.trials": 20},
        {"with 5 mm of noise across the swing": ACROSS},
    ),
}


def trials_needed(folder, changes, seed):
    """The first trial after which the estimate catches nine of ten fresh starts."""
    with experiment("ball-in-cup", changes).rollout() as rollout:
        estimates = (record for record in RunFolder(folder).records() if isinstance(record, Estimate))
        good = (e.trials for e in estimates if succeeds(rollout, np.array(e.params), (seed, e.trials)))
        return next(good, np.inf)


def learn(part, seed):
    changes, others = PARTS[part]
    with tempfile.TemporaryDirectory() as folder:
        run = robotrl.train("ball-in-cup", f"{folder}/run", seed=seed, overrides=changes, report=False)
        again = [robotrl.evaluate(run.folder, repeats=20, overrides=other) for other in others.values()]
        rates = [100 * measured.success_rate for measured in (run.verdict.recommended, *again)]
        return trials_needed(run.folder, changes, seed), run.safety_stops, *rates


def over_serial(seed):
    with (
        tempfile.TemporaryDirectory() as folder,
        robotrl.emulate(
            "ball-in-cup", overrides={"search.seed": seed}, folder=folder, in_process=True
        ) as robot,
    ):
        options = {"overrides": {"search.verdict_trials": 10}, "progress": Quiet(), "report": False}
        run = robotrl.train(robot.config, f"{folder}/run", port=robot.port, yes=True, **options)
        return 100 * run.verdict.recommended.success_rate


def catches(name, rates):
    return name, each(rates, 0), f"{sum(rate >= 90 for rate in rates)} of {len(rates)}"


def rows(part, seeds):
    if part == "serial":
        return [catches("Catches, %", spread(over_serial, [(seed,) for seed in seeds]))]
    needed, stops, *rates = zip(*spread(learn, [(part, seed) for seed in seeds]), strict=True)
    return [
        (
            "Trials to nine in ten",
            each(needed, 0).replace("inf", "never"),
            f"{np.isfinite(needed).sum()} of {len(seeds)}",
        ),
        *map(catches, ("Catches, %", *PARTS[part][1]), rates),
        ("Safety stops in all", sum(stops), ""),
    ]


if __name__ == "__main__":
    for part, seeds in chosen_parts([*PARTS, "serial"]):
        table((part, "Value", "Seeds that reach it"), rows(part, seeds))
