"""PILCO on the cart-pole, the pendulum and the crawler. Name parts to run only those."""

import itertools
import json
import resource
import subprocess
import sys
import tempfile

import numpy as np

import robotrl
from common import TEN_SEEDS, Quiet, each, spread, table, trained
from helpers import experiment
from robotrl.store.folder import RunFolder
from robotrl.store.records import Estimate, Tried

CMA_TRIALS, CMA_CHECK_TRIALS = 1200, 100
CRAWLER = {"search.trials": 6, "search.verdict_trials": 10}


def succeeds(rollout, params, seed):
    """In 9 of 10 fresh starts."""
    failures = (
        not rollout.run(robotrl.Proposal(params), np.random.default_rng([7, n, seed])).success
        for n in range(10)
    )
    return len(list(itertools.islice(filter(None, failures), 2))) < 2


def experience_needed(config, folder, seed):
    """The seconds after which the recommendation succeeded, and went on doing so."""
    rollout, seconds, needed = experiment(config).rollout(), 0.0, np.inf
    for record in RunFolder(folder).records():
        if isinstance(record, Tried) and record.phase == "search":
            seconds += record.seconds
        elif isinstance(record, Estimate):
            needed = min(needed, seconds) if succeeds(rollout, np.array(record.params), seed) else np.inf
    rollout.close()
    return needed


def cart_pole(inference, seed):
    """The whole command, in a process of its own, for its time and memory."""
    with tempfile.TemporaryDirectory() as folder:
        command = [
            "train",
            "cart-pole",
            "--seed",
            str(seed),
            "--out",
            f"{folder}/run",
            "--json",
            "--set",
            f"search.inference={inference}",
        ]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        run = json.loads(
            subprocess.run(
                [sys.executable, "-m", "robotrl", *command], capture_output=True, check=True
            ).stdout
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        needed = experience_needed("cart-pole", robotrl.open_run(run["folder"]).folder, seed)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return (
        100 * run["result"]["success_rate"],
        run["experience_s"],
        needed,
        run["safety_stops"],
        cpu_s,
        after.ru_maxrss / 1024,
    )


def cma_es(seed):
    """With few bases, which suits it. Its mean is checked every so many trials."""
    made = experiment("cart-pole", {"search.method": "cma-es", "policy.bases": 5, "search.step": 0.05})
    searcher, rollout, rng, seconds, trials = (
        made.searcher(),
        made.rollout(),
        np.random.default_rng(seed),
        0.0,
        0,
    )
    while trials < CMA_TRIALS:
        searcher.tell(episodes := [rollout.run(proposal, rng) for proposal in searcher.ask(rng)])
        seconds, trials = (
            seconds + sum(episode.trace.times[-1] for episode in episodes),
            trials + len(episodes),
        )
        if trials % CMA_CHECK_TRIALS < len(episodes) and succeeds(rollout, searcher.recommend(), seed):
            return True, seconds
    return False, seconds


def pendulum(seed):
    with (
        tempfile.TemporaryDirectory() as folder,
        robotrl.emulate("pendulum", overrides={"search.seed": seed}, folder=folder, in_process=True) as robot,
    ):
        options = {"overrides": {"search.verdict_trials": 10}, "progress": Quiet(), "report": False}
        run = robotrl.train(robot.config, f"{folder}/run", port=robot.port, yes=True, **options)
    return 100 * run.verdict.recommended.success_rate, run.experience_s, run.safety_stops


def crawler(seed):
    run = trained("crawler", "pilco", seed, CRAWLER)
    return run.verdict.recommended.mean, run.experience_s, run.safety_stops


def columns(work, digits, *first):
    results = spread(work, [(*first, seed) for seed in TEN_SEEDS])
    return [each(values, places) for values, places in zip(zip(*results, strict=True), digits, strict=True)]


if __name__ == "__main__":
    parts = sys.argv[1:] or ["particles", "moment-matching", "pendulum", "crawler", "cma-es"]
    for inference in sorted({"particles", "moment-matching"} & set(parts), reverse=True):
        figures = (
            "Success in 20 fresh starts, %",
            "Experience, s",
            "Experience needed for 9 in 10, s",
            "Safety stops",
            "CPU time, s",
            "Peak memory, MB",
        )
        table(
            (f"Cart-pole, `{inference}`", "Value"),
            zip(figures, columns(cart_pole, (0, 1, 1, 0, 0, 0), inference), strict=True),
        )
    if "pendulum" in parts:
        figures = ("Success in 10 fresh starts, %", "Experience, s", "Safety stops")
        table(
            ("Pendulum, virtual robot over serial", "Value"),
            zip(figures, columns(pendulum, (0, 1, 0)), strict=True),
        )
    if "crawler" in parts:
        table(
            ("Crawler", "Value"),
            zip(("Speed, m/s", "Experience, s", "Safety stops"), columns(crawler, (3, 0, 0)), strict=True),
        )
    if "cma-es" in parts:
        results = spread(cma_es, [(seed,) for seed in TEN_SEEDS])
        needed = ", ".join(f"{seconds:.0f}" if done else f"over {seconds:.0f}" for done, seconds in results)
        table(("Cart-pole, `cma-es`", "Value"), [("Experience needed for 9 in 10, s", needed)])
