"""The servo model on BAM's logs of a real XL330. Each fold holds out one log for each gain. Give their folder."""

import json
import statistics
import sys
from pathlib import Path

import robotrl
from common import spread, table
from pendulum_rig import disagreement_rad

FOLDER = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[2] / "shared/servo-logs"


def fold(paths, held):
    found = robotrl.identify_servo([path for path in paths if path not in held], held)
    return found, [disagreement_rad(path, found) for path in held]


def cell(values):
    return f"**{statistics.mean(values):.4f}** ({', '.join(f'{value:.3f}' for value in values)})"


if __name__ == "__main__":
    paths, by_gain = sorted(FOLDER.glob("*.json")), {}
    for path in paths:
        by_gain.setdefault(json.loads(path.read_text())["kp"], []).append(path)
    found, gaps = zip(
        *spread(fold, [(paths, held) for held in zip(*by_gain.values(), strict=True)]), strict=True
    )
    rows = [
        ("Fitted logs, each fold", cell([fit["train_mae_rad"] for fit in found])),
        ("Held-out logs, each log", cell([error for fit in found for error in fit["test_logs_mae_rad"]])),
        (
            "PyBullet against the fit, each held-out log",
            cell([gap for each_fold in gaps for gap in each_fold]),
        ),
    ]
    table(("Mean absolute error, rad", "Mean (each)"), rows)
