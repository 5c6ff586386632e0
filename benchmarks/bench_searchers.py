"""Each searcher on the reference quadruped, in MuJoCo, with default limits. Name searchers to run only those."""

import sys

from common import FIVE_SEEDS, each, spread, table, trained

SEARCHERS = ("random", "hill-climb", "finite-difference", "kohl-stone", "cma-es", "bayes")
SETTINGS = {"simulation.engine": "mujoco"}


def row(searcher):
    runs = spread(trained, [("quadruped-gait", searcher, seed, SETTINGS) for seed in FIVE_SEEDS[:3]])
    return (
        f"`{searcher}`",
        each(run.verdict.recommended.mean for run in runs),
        each((100 * run.safety_stops / run.trials for run in runs), 1),
        each((run.verdict.recommended.current_ratio for run in runs), 2),
        f"{sum(run.verdict.baseline.mean for run in runs) / len(runs):.3f}",
    )


if __name__ == "__main__":
    header = ("Searcher", "Result, m/s", "Safety stops per 100", "RMS current / rating", "Start, m/s")
    table(header, map(row, sys.argv[1:] or SEARCHERS))
