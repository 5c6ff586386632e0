"""Whether the gaits that default runs hand back can be kept up. Name tables to run only those."""

import math
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

import robotrl
from common import FIVE_SEEDS, Quiet, each, spread, table

SEEDS = FIVE_SEEDS[:3]
ENGINES = ("pybullet", "mujoco")
MUJOCO = {"simulation.engine": "mujoco"}
QUADRUPED = {
    "default": {},
    "`endurance_s: 30`": {"task.endurance_s": 30},
}
OTHERS = {
    "quadruped, turning left, rad/s": ("quadruped-gait", MUJOCO | {"task.name": "turn"}),
    "turning right, rad/s": ("quadruped-gait", MUJOCO | {"task.name": "turn", "task.direction": "right"}),
    "backward, m/s": ("quadruped-gait", MUJOCO | {"task.direction": "backward"}),
    "crawler, `bayes`, m/s": ("crawler", {"search.method": "bayes"}),
    "crawler, `cma-es`, m/s": ("crawler", {"search.method": "cma-es"}),
}


class Trials(Quiet):
    def __init__(self):
        self.results = []

    def trial(self, result):
        self.results.append(result)


def tried(folder, repeats, **settings):
    trials = Trials()
    robotrl.evaluate(folder, repeats=repeats, overrides=settings, progress=trials)
    return trials.results


def figures(run):
    result, start = run.as_json()["result"], run.verdict.baseline
    return {
        "start": start.mean,
        "start_ratio": start.current_ratio,
        "result": result["mean"],
        "ratio": result["current_ratio"],
        "kept": 100 * (result.get("long_run", {}).get("kept") or math.nan),
        "stops": 100 * run.safety_stops / run.trials,
    }


def learnt(seed, settings, folder):
    """It is kept for reuse in $RUNS, if that is set."""
    path = Path(os.environ.get("RUNS", folder)) / f"gait-{settings.get('task.endurance_s')}-{seed}"
    if path.exists():
        return robotrl.open_run(path)
    return robotrl.train("quadruped-gait", path, seed=seed, overrides=settings, report=False)


def proven(seed, settings):
    with tempfile.TemporaryDirectory() as folder:
        run = learnt(seed, settings, folder)
        found = figures(run)
        for engine in ENGINES:
            results = tried(run.folder, 100, **{"simulation.engine": engine})
            found[engine] = sum(result.limit is not None for result in results)
        coarse, fine = (
            np.mean(
                [
                    (result.score, result.measures["current_ratio"])
                    for result in tried(
                        run.folder, 40, **{"simulation.engine": "mujoco", "simulation.substeps": substeps}
                    )
                    if result.limit is None
                ],
                axis=0,
            )
            for substeps in (1, 5)
        )
        found["fine_speed"], found["fine_current"] = 100 * (fine / coarse - 1)
        return found


def quadruped():
    runs = {name: spread(proven, [(seed, given) for seed in SEEDS]) for name, given in QUADRUPED.items()}
    rows = (
        ("Start, m/s", "start", 3),
        ("Its current ratio", "start_ratio", 2),
        ("Result, m/s", "result", 3),
        ("Its current ratio", "ratio", 2),
        ("Speed kept on the long run, %", "kept", 0),
        ("Safety stops per 100 in the search", "stops", 1),
        ("Stops in 100 fresh trials, PyBullet", "pybullet", 0),
        ("The same in MuJoCo", "mujoco", 0),
        ("Change in speed at a fifth of MuJoCo's step, %", "fine_speed", 1),
        ("Change in current, %", "fine_current", 1),
    )
    table(
        ("Result", *runs),
        (
            (
                title,
                *(each((run[key] for run in seeds), digits) for seeds in runs.values()),
            )
            for title, key, digits in rows
        ),
    )


def short(config, seed, settings):
    with tempfile.TemporaryDirectory() as folder:
        return figures(
            robotrl.train(
                config, Path(folder) / "run", trials=100, seed=seed, overrides=settings, report=False
            )
        )


def others():
    def row(name):
        runs = spread(short, [(OTHERS[name][0], seed, OTHERS[name][1]) for seed in SEEDS])
        columns = (("start", 3), ("result", 3), ("ratio", 2), ("kept", 0))
        return name, *(each((run[key] for run in runs), digits) for key, digits in columns)

    table(("Task", "Start", "Result", "Current ratio", "Kept on the long run, %"), map(row, OTHERS))


def ten_minutes(seed):
    settings = MUJOCO | {"task.endurance_s": 600}
    whole = {"task.duration_s": 600, "limits.max_trial_s": 600, "limits.max_travel_m": 1000}
    with tempfile.TemporaryDirectory() as folder:
        run = robotrl.train(
            "quadruped-gait", Path(folder) / "run", seed=seed, overrides=settings, report=False
        )
        results = tried(run.folder, 5, **whole)  # a servo that overheats ends the benchmark
        return figures(run) | {"lasted": min(result.seconds for result in results)}


def endurance():
    runs = spread(ten_minutes, [(seed,) for seed in SEEDS])
    columns = (("result", 3), ("ratio", 2), ("lasted", 0))
    table(
        ("Endurance", "Result, m/s", "Current ratio", "Shortest of five runs of 600 s, s"),
        [("600 s", *(each((run[key] for run in runs), digits) for key, digits in columns))],
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("quadruped", "others", "endurance"):
        globals()[name]()
