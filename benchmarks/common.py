"""What the benchmarks share: their seeds, a pool of processes, and Markdown tables."""

import hashlib
import multiprocessing
import os
import pickle
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import robotrl
from robotrl.store.summary import Summary

# Some benchmarks share a set-up with the tests.
sys.path.append(str(Path(__file__).parents[1] / "tests"))

# Defaults were tuned on seeds from 100 up, so none of these has been tuned on.
FIVE_SEEDS = range(1, 6)
TEN_SEEDS = range(1, 11)
SIM_TO_SIM_SEEDS = range(21, 31)  # there, results on lower seeds have shaped the design


class Quiet(robotrl.Progress):
    def say(self, message):
        pass

    def ask(self, question):
        return ""


def spread(work: Callable[..., Any], jobs: Iterable[Sequence[Any]]) -> list[Any]:
    """Run `work(*job)` for each job, on as many processes as there are cores, or on $JOBS."""
    os.environ["OMP_NUM_THREADS"] = "1"
    workers = int(os.environ.get("JOBS", os.cpu_count() or 1))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(partial(_kept, work), jobs))


def _kept(work: Callable[..., Any], job: Sequence[Any]) -> Any:
    """If $RUNS names a folder, results are kept there, so that a long benchmark can be broken off."""
    if "RUNS" not in os.environ:
        return work(*job)
    name = f"{work.__name__}-{hashlib.sha256(repr(job).encode()).hexdigest()[:16]}"
    path = Path(os.environ["RUNS"]) / f"{name}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(work(*job)))
    return pickle.loads(path.read_bytes())


def trained(config: str, searcher: str | None, seed: int, overrides: dict[str, Any] | None = None) -> Summary:
    with tempfile.TemporaryDirectory() as folder:
        return robotrl.train(
            config, Path(folder) / "run", searcher=searcher, seed=seed, overrides=overrides, report=False
        )


def simulated(config: str, seed: int, folder: str) -> Path:
    """A run of the config's own searcher, of at most 100 trials. It is kept for reuse in $RUNS, if that is set."""
    path = Path(os.environ.get("RUNS", folder)) / f"{config}-{seed}"
    if not path.exists():
        trials = min(robotrl.check(config)["config"]["search"]["trials"], 100)
        robotrl.train(
            config, path, trials=trials, seed=seed, overrides={"search.verdict_trials": 10}, report=False
        )
    return path


def each(values: Iterable[float], digits: int = 3) -> str:
    """The median, then every value."""
    values = list(values)
    return f"**{statistics.median(values):.{digits}f}** ({', '.join(f'{v:.{digits}f}' for v in values)})"


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
