"""Ball in cup from the shipped demonstration, in 75 trials. Name searchers to run only those."""

import statistics
import sys
import tempfile

import numpy as np

import robotrl
from common import each, spread, table
from robotrl.config.source import Source
from robotrl.experiment.preparation import prepare
from robotrl.store.folder import RunFolder
from robotrl.store.records import Estimate

SEARCHERS = ("power", "pi2", "cma-es", "random")
EVERY = 5
SEEDS = range(11, 21)  # the reward was revised after a run on 1 to 10


def trials_needed(folder, seed):
    """The first multiple of five trials after which the estimate catches nine of ten fresh starts."""
    rollout, due = prepare(Source.open("ball-in-cup"), None).rollout(), EVERY
    with rollout:
        for record in RunFolder(folder).records():
            if isinstance(record, Estimate) and record.trials >= due:
                due, misses = (record.trials // EVERY + 1) * EVERY, 0
                for start in range(10):
                    rng = np.random.default_rng([7, seed, record.trials, start])
                    misses += not rollout.run(robotrl.Proposal(np.array(record.params)), rng).success
                    if misses > 1:
                        break
                else:
                    return record.trials
    return float("inf")


def learn(searcher, seed):
    with tempfile.TemporaryDirectory() as folder:
        run = robotrl.train("ball-in-cup", f"{folder}/run", searcher=searcher, seed=seed)
        others = ({"simulation.substeps": 2}, {"simulation.ball_noise_m": [0.005, 0.005]}) * (
            searcher == "power"
        )
        again = [
            robotrl.evaluate(run.folder, repeats=20, overrides=changes).success_rate for changes in others
        ]
        return (
            run.verdict.recommended.success_rate,
            trials_needed(run.folder, seed),
            run.verdict.baseline.success_rate,
            *again,
        )


def learn_over_serial(seed):
    with (
        tempfile.TemporaryDirectory() as folder,
        robotrl.emulate(
            "ball-in-cup", overrides={"search.seed": seed}, folder=folder, in_process=True
        ) as robot,
    ):
        changes = {"search.verdict_trials": 10}
        run = robotrl.train(robot.config, f"{folder}/run", port=robot.port, yes=True, overrides=changes)
        return run.verdict.recommended.success_rate


def row(name, rates, needed=None):
    passed = f"{sum(rate >= 0.9 for rate in rates)} of {len(rates)}"
    return (
        name,
        each((100 * rate for rate in rates), 0),
        passed,
        each(needed, 0).replace("inf", "never") if needed else "",
    )


def rows(searchers):
    for searcher in searchers:
        rates, needed, starts, *again = zip(*spread(learn, [(searcher, seed) for seed in SEEDS]), strict=True)
        yield row(f"`{searcher}`", rates, needed)
        if again:
            yield row("its result at half the physics step", again[0])
            yield row("its result with 5 mm of noise across the swing too", again[1])
            yield row(
                "`power` through the serial driver",
                spread(learn_over_serial, [(seed,) for seed in SEEDS]),
            )
            yield "the demonstration", f"{100 * statistics.mean(starts):.0f}", "", ""


if __name__ == "__main__":
    header = ("Searcher", "Catches after 75 trials, %", "Seeds at 90 % or more", "Trials to nine in ten")
    table(header, rows(sys.argv[1:] or SEARCHERS))
