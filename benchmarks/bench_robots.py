"""The crawler, and two quadrupeds from `pybullet_data` taken through `init --urdf`, in 100 trials.

Name rows to run only those.
"""

import sys
import tempfile
from pathlib import Path

import pybullet_data

import robotrl
from common import FIVE_SEEDS, each, spread, table, trained

SETTINGS = {"search.trials": 100, "search.verdict_trials": 10}
ROBOTS = {
    "crawler, `cma-es`": "cma-es",
    "crawler, `bayes`": "bayes",
    "A1, servos as in its URDF": ("a1/a1.urdf", None),
    "Mini Cheetah, 17 N·m and 40 rad/s": (
        "mini_cheetah/mini_cheetah.urdf",
        {"stall_torque_nm": 17, "free_speed_rad_s": 40},
    ),
    "Mini Cheetah, XM430": ("mini_cheetah/mini_cheetah.urdf", "xm430"),
}


def row(name):
    with tempfile.TemporaryDirectory() as folder:
        config, searcher, seeds = "crawler", ROBOTS[name], FIVE_SEEDS
        if not isinstance(searcher, str):
            searcher, seeds = None, FIVE_SEEDS[:4]
            urdf, servo = ROBOTS[name]
            config = f"{folder}/own.yaml"
            robotrl.init("quadruped-gait", config, urdf=Path(pybullet_data.getDataPath()) / urdf, servo=servo)
        runs = spread(trained, [(config, searcher, seed, SETTINGS) for seed in seeds])
    return (
        name,
        each(run.verdict.baseline.mean for run in runs),
        each(run.verdict.recommended.mean for run in runs),
        f"{sum(run.verdict.outcome == 'gain' for run in runs)} of {len(runs)}",
        each((run.safety_stops for run in runs), 0),
    )


if __name__ == "__main__":
    table(
        ("Robot", "Start, m/s", "Result, m/s", "Clear gains", "Safety stops"),
        map(row, sys.argv[1:] or ROBOTS),
    )
