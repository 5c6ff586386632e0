"""`bayes` in 100 trials beside pycma in 300, how much of that gait MuJoCo keeps, and the time of a proposal."""

import tempfile
import time

import cma
import numpy as np

import robotrl
from common import SIM_TO_SIM_SEEDS, each, simulated, spread, table, trained
from robotrl.config.source import Source
from robotrl.experiment.preparation import prepare

VERDICT = {"search.verdict_trials": 10}


class Pycma(robotrl.Searcher):
    """With the step of robotrl's own `cma-es`."""

    def ask(self, rng):
        if not hasattr(self, "strategy"):
            options = {"bounds": [0, 1], "seed": int(rng.integers(1, 2**31)), "verbose": -9}
            self.strategy = cma.CMAEvolutionStrategy(self.centre, 0.15, options)
        self.asked = self.strategy.ask()
        return self.propose(self.asked)

    def tell(self, episodes):
        if len(episodes) == len(self.asked):
            self.strategy.tell(self.asked, [-episode.score for episode in episodes])
            self.centre = np.array(self.strategy.result.xfavorite)


def pycma(seed):
    run = trained("quadruped-gait", "bench_bayes:Pycma", seed, VERDICT)
    return run.verdict.recommended.mean, run.safety_stops


def bayes(seed):
    with tempfile.TemporaryDirectory() as folder:
        run = robotrl.open_run(simulated("quadruped-gait", seed, folder))
        kept = robotrl.evaluate(run.folder, engine="mujoco").mean / run.verdict.recommended.mean
    return run.verdict.recommended.mean, run.safety_stops, 100 * kept


def proposal_s(seed):
    """The slowest of ten rounds, for each proposal, once 1,000 trials of a made-up score have been told."""
    searcher = prepare(
        Source.open("quadruped-gait"), {"search.method": "bayes", "search.trials": 2000}
    ).searcher()
    rng, times = np.random.default_rng(seed), []

    def tell(proposals):
        scores = [
            rng.normal(-np.sum((searcher.parameters.to_cube(p.params) - 0.6) ** 2), 0.02) for p in proposals
        ]
        searcher.tell(
            [robotrl.Episode(p, robotrl.Ending.FINISHED, s) for p, s in zip(proposals, scores, strict=True)]
        )

    tell(searcher.propose(rng.normal(searcher.centre, 0.1, (1000, 12))))
    for _ in range(10):
        began = time.process_time()
        tell(proposals := searcher.ask(rng))
        times.append((time.process_time() - began) / len(proposals))
    return max(times)


if __name__ == "__main__":
    seeds = [(seed,) for seed in SIM_TO_SIM_SEEDS]
    speeds, stops, kept = zip(*spread(bayes, seeds), strict=True)
    theirs, their_stops = zip(*spread(pycma, seeds), strict=True)
    rows = [
        ("`bayes`, 100 trials, m/s", each(speeds)),
        ("pycma, 300 trials, m/s", each(theirs)),
        ("`bayes`, safety stops", each(stops, 0)),
        ("pycma, safety stops", each(their_stops, 0)),
        ("Speed of the `bayes` gait in MuJoCo, %", each(kept, 0)),
        ("CPU time of a proposal at 1,000 trials, s", each(spread(proposal_s, seeds))),
    ]
    table(("Result", "Value"), rows)
