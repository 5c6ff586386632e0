"""`identify --log` on SAGE's logs of a real SO-101. Each of three folds holds out two logs. Give their folder."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import robotrl
from bench_servo_logs import cell
from common import spread, table
from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.sections import RobotSection, SimulationSection
from robotrl.sysid.log_fit import replay
from robotrl.sysid.recordings import read_table
from robotrl_sim.models import load_model

FOLDER = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[2] / "shared/arm-logs"
URDF = FOLDER / "so101.urdf"
ENGINES = ("pybullet", "mujoco")


def fold(paths, held):
    with tempfile.TemporaryDirectory() as folder:
        config, began = Path(folder) / "arm.yaml", time.process_time()
        robotrl.init("arm", config, urdf=URDF, servo="sts3215")
        found = robotrl.identify(config, logs=[path for path in paths if path not in held], test=held)
        return found | {"cpu_s": time.process_time() - began}


if __name__ == "__main__":
    paths = sorted(FOLDER.glob("*.csv"))
    servo = {"name": "sts3215", "gain_per_rad": 16 * CATALOGUE["sts3215"].duty_per_gain}
    model = load_model(RobotSection(urdf=str(URDF), servo=servo, base="fixed"), [])
    logs = [read_table(path, model) for path in paths]
    rows = [("The goal itself, each log", cell([log.error_rad(log.goals) for log in logs]))]
    for engine in ENGINES:
        predicted = replay(model, SimulationSection(engine=engine), logs)
        errors = [log.error_rad(path) for log, path in zip(logs, predicted, strict=True)]
        rows.append((f"The catalogue's STS3215 at P 16, {engine}, each log", cell(errors)))
    found = spread(fold, [(paths, paths[first::3]) for first in range(3)])
    rows += [
        (
            f"Held out from the fit, {engine}, each fold",
            cell([fit["engines_mae_rad"][engine] for fit in found]),
        )
        for engine in ENGINES
    ]
    table(("Mean absolute error, rad", "Mean (each)"), rows)
    print(f"\nA fold takes {statistics.mean(fit['cpu_s'] for fit in found):.0f} s of CPU time.")
    print(*(fit["test_logs_mae_rad"] for fit in found), sep="\n")
