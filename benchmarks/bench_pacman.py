"""Q-learning on features of Pacman, beside a table, and its weights on the larger map. About 2 CPU minutes."""

import tempfile
import time
from pathlib import Path

import robotrl
from common import TEN_SEEDS, each, spread, table
from robotrl.store.folder import RunFolder
from robotrl.store.records import Checkpoint


def one(seed):
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        run = robotrl.train("pacman", Path(folder) / "run", seed=seed, report=False)
        seconds = time.process_time() - began
        (tabular,) = (r.data for r in RunFolder(run.folder).records() if isinstance(r, Checkpoint))
        large = robotrl.evaluate(run.folder, repeats=50, overrides={"task.map": "large"})
    return {
        "Features: won, % of 100": 100 * run.verdict.result.success_rate,
        "Features: points": run.verdict.result.mean,
        "Table: won, % of 100": tabular["wins"],
        "Table: points": sum(tabular["scores"]) / len(tabular["scores"]),
        "The same weights on `large`: won, % of 50": 100 * large.success_rate,
        "CPU s to train, with the table and the verdict": seconds,
    }


if __name__ == "__main__":
    runs = spread(one, [(seed,) for seed in TEN_SEEDS])
    table(
        ("After 100 games", "Median (each seed)"),
        [(name, each([r[name] for r in runs], 0)) for name in runs[0]],
    )
