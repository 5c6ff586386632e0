"""PILCO on the cart-pole, the pendulum and the crawler. Name parts to run only those; `PART:N` runs N seeds."""

import tempfile
import time

import numpy as np

import robotrl
from common import Quiet, each, spread, table, trained
from helpers import experiment
from robotrl.store.folder import RunFolder
from robotrl.store.records import Estimate, Tried
from seeds import chosen_parts, succeeds

CMA_TRIALS, CMA_CHECK_TRIALS = 1200, 100
CART_POLES = {
    "cart-pole": {},
    "no-prior": {"search.prior": "none"},
    "moment-matching": {"search.inference": "moment-matching"},
}
CRAWLERS = {"crawler": ("pilco", 10), "crawler-bayes": ("bayes", 100)}


def experience_needed(folder, seed):
    """The seconds after which the recommendation succeeded, and went on doing so."""
    seconds, needed = 0.0, np.inf
    with experiment("cart-pole").rollout() as rollout:
        for record in RunFolder(folder).records():
            if isinstance(record, Tried) and record.phase == "search":
                seconds += record.seconds
            elif isinstance(record, Estimate):
                good = succeeds(rollout, np.array(record.params), (seed, record.trials))
                needed = min(needed, seconds) if good else np.inf
    return needed


def cart_pole(part, seed):
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        run = robotrl.train("cart-pole", f"{folder}/run", seed=seed, overrides=CART_POLES[part], report=False)
        cpu_s = time.process_time() - began
        return {
            ("Success in 20 fresh starts, %", 0): 100 * run.verdict.recommended.success_rate,
            ("Experience needed, s", 1): experience_needed(run.folder, seed),
            ("Safety stops", 0): run.safety_stops,
            ("CPU time, s", 0): cpu_s,
        }


def cma_es(_, seed):
    """With few bases, which suits it. Its mean is checked every so many trials."""
    made = experiment("cart-pole", {"search.method": "cma-es", "policy.bases": 5, "search.step": 0.05})
    searcher, rng, seconds, trials, done = made.searcher(), np.random.default_rng(seed), 0.0, 0, False
    with made.rollout() as rollout:
        while trials < CMA_TRIALS and not done:
            searcher.tell(episodes := [rollout.run(proposal, rng) for proposal in searcher.ask(rng)])
            seconds += sum(episode.trace.times[-1] for episode in episodes)
            trials += len(episodes)
            done = trials % CMA_CHECK_TRIALS < len(episodes) and succeeds(
                rollout, searcher.recommend(), [seed]
            )
    return {("Reached nine in ten", 0): int(done), ("Experience, s", 0): seconds}


def pendulum(_, seed):
    with (
        tempfile.TemporaryDirectory() as folder,
        robotrl.emulate("pendulum", overrides={"search.seed": seed}, folder=folder, in_process=True) as robot,
    ):
        options = {"overrides": {"search.verdict_trials": 10}, "progress": Quiet(), "report": False}
        run = robotrl.train(robot.config, f"{folder}/run", port=robot.port, yes=True, **options)
    return {
        ("Success in 10 fresh starts, %", 0): 100 * run.verdict.recommended.success_rate,
        ("Safety stops", 0): run.safety_stops,
    }


def crawler(part, seed):
    searcher, trials = CRAWLERS[part]
    run = trained("crawler", searcher, seed, {"search.trials": trials, "search.verdict_trials": 10})
    return {
        ("Speed, m/s", 3): run.verdict.recommended.mean,
        ("Current ratio", 2): run.verdict.recommended.current_ratio,
        ("Experience, s", 0): run.experience_s,
        ("Safety stops", 0): run.safety_stops,
    }


PARTS = (
    dict.fromkeys(CART_POLES, cart_pole)
    | dict.fromkeys(CRAWLERS, crawler)
    | {"pendulum": pendulum, "cma-es": cma_es}
)

if __name__ == "__main__":
    for part, seeds in chosen_parts(PARTS):
        results = spread(PARTS[part], [(part, seed) for seed in seeds])
        rows = [(name, each((r[name, digits] for r in results), digits)) for name, digits in results[0]]
        table((part, "Value"), [(name, values.replace("inf", "never")) for name, values in rows])
