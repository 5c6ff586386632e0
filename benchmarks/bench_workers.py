"""How a drivable gait's search scales with workers, and a model of it beyond two. Run it on an idle machine."""

import math
import tempfile
import time
from contextlib import chdir, closing
from itertools import pairwise

import numpy as np

import robotrl
from common import Quiet, each, table
from dask_cluster import cluster
from helpers import experiment, results
from robotrl.experiment.workers import simulated_executor
from robotrl.rollout.executors import Job

SEEDS, ROUNDS, TRIALS_EACH = (1, 2, 3), 6, 6  # a candidate has six trials
POPULATIONS, WORKERS = (10, 40), (2, 4, 8, 16, 32, 64, 128, 256)


class Rounds(Quiet):
    """Times the first rounds, and then breaks the run off."""

    def __init__(self):
        self.began_s = []

    def trial(self, result):
        if not result.slot:
            self.began_s.append(time.perf_counter())
        if result.round > ROUNDS:
            raise KeyboardInterrupt


def round_s(seed, population, **where):
    """Wall time from one round to the next, once the workers have started; and the scores."""
    with tempfile.TemporaryDirectory() as folder:
        changes, timer = {"search.population": population, "search.trials": 300 * population}, Rounds()
        try:
            robotrl.train("quadruped-drive", folder, seed=seed, overrides=changes, progress=timer, **where)
        except KeyboardInterrupt:
            return np.median([b - a for a, b in pairwise(timer.began_s[1:])]), [
                r["score"] for r in results(folder)
            ]


def measured(population, address):
    for seed in SEEDS:
        runs = [round_s(seed, population, **where) for where in ({}, {"workers": 2}, {"scheduler": address})]
        assert runs[0][1] == runs[1][1] == runs[2][1]
        yield [seconds for seconds, _ in runs]


def costs(address):
    """The seconds that a batch takes for each size, and those that Dask adds to one."""
    made, sizes, seconds = experiment("quadruped-drive"), (1, 2, 4, 8, 15, 30, 60), []
    jobs = [Job(each, (n,), False) for n, each in enumerate(made.searcher().ask(np.random.default_rng(0)))]
    for scheduler, counts in ((None, sizes), (address, sizes[:1])):
        with closing(simulated_executor(made, 1, scheduler, Quiet())) as executor:
            for count in counts:
                began_s = [(list(executor.run(jobs[:count])), time.perf_counter())[1] for _ in range(6)]
                seconds.append(np.median(np.diff(began_s)))
    return sizes, seconds[:-1], seconds[-1] - seconds[0]


def modelled(trials, workers, alone_s, sizes, batch_s, message_s):
    """What is not simulation stays serial, and so does a message for each batch."""

    def simulating_s(count):
        batches = math.ceil(count / 64)
        return batches * np.interp(count / batches, sizes, batch_s)

    serial_s, busy = max(alone_s - simulating_s(trials), 0.0), min(workers, trials)
    return alone_s / (serial_s + simulating_s(math.ceil(trials / busy)) + busy * message_s)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), cluster(2) as (scheduler, _):
        times = {size: np.array(list(measured(size, scheduler))).T for size in POPULATIONS}
        found = costs(scheduler)
    table(
        ("Population", "A round in one process, s", "Two local workers", "Two Dask workers"),
        [(n, each(one, 2), each(one / two, 2), each(one / dask, 2)) for n, (one, two, dask) in times.items()],
    )
    print(f"\nBatches of {found[0]} take {np.round(found[1], 3)} s, and a message {1000 * found[2]:.1f} ms.")
    table(
        ("Population", *map(str, WORKERS)),
        [
            (n, *(f"{modelled(TRIALS_EACH * n, w, np.median(own[0]), *found):.1f}" for w in WORKERS))
            for n, own in times.items()
        ],
    )
