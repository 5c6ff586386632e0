"""The README's table of results: `make bench-quick`."""

import os
import statistics
import tempfile
import time

import bench_transfer
import robotrl
from bench_drive import Judge, stops
from common import FIVE_SEEDS, each, spread, table
from robotrl.episode import Scenario
from robotrl.robot.terrain import Pushes, Terrain
from stand_ins import FRESH

SEEDS, DRIVES = FIVE_SEEDS[:3], 50


def drivable(seed):
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        robotrl.train("quadruped-drive", folder, seed=seed)
        cpu_s, judge, rough = (
            time.process_time() - began,
            Judge(folder),
            Terrain(roughness_m=0.02, slope_deg=10),
        )
        shoved = ([Scenario(0, terrain=rough, pushes=Pushes(speed_m_s=push))] * DRIVES for push in (0.5, 1.0))
        return cpu_s, *judge.envelope, *(len(stops(judge.trials(drives))) for drives in shoved)


def rows(folder):
    cpu_s, forward, backward, sideways, turn, *stopped = zip(
        *spread(drivable, [(s,) for s in SEEDS]), strict=True
    )
    yield "Training a drivable gait, CPU s", each(cpu_s, 0)
    yield "Its top speed forward, m/s", each(forward, 2)
    yield "Backward, m/s", each(backward, 2)
    yield "Sideways, m/s", each(sideways, 2)
    yield "Turning, rad/s", each(turn, 2)
    for push, counts in zip((0.5, 1.0), stopped, strict=True):
        yield (
            f"Safety stops on rough ground with pushes of {push:g} m/s",
            f"{sum(counts)} in {DRIVES * len(SEEDS)} drives",
        )
    robots, totals = [robot for robot in FRESH if robot.config == "quadruped-gait"], {}
    list(bench_transfer.rows(robots, ["transfer"], folder, totals))
    shares, stopped, *_ = zip(*totals["transfer"], strict=True)
    yield (
        "A sprint after ten trials, % of a long search's speed",
        f"**{statistics.median(shares):.0f}** ({min(shares):.0f} to {max(shares):.0f})",
    )
    yield (
        "Safety stops in those, and their verdicts",
        f"{sum(map(sum, stopped))} in {sum(map(len, stopped))} trials",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        table(("Result", "Value"), rows(os.environ.get("RUNS", scratch)))
