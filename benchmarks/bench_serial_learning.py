"""Gaits through the serial drivers, on virtual robots in this process, beside direct simulation."""

import statistics
import tempfile

import robotrl
from common import FIVE_SEEDS, Quiet, each, spread, table, trained

ROBOTS = {
    "quadruped, Feetech STS3215": ("quadruped-gait", "sts3215"),
    "quadruped, Dynamixel XL430": ("quadruped-gait", "xl430"),
    "crawler, bridge": ("crawler", "mg996r"),
}
TRIALS = 60
FIXED_TRIALS = 5


def run(config, servo, seed):
    """Learn through the driver. Then give the starting gait to direct simulation, with the wire's delay added."""
    settings = {
        "robot.servo": servo,
        "search.method": "cma-es",
        "search.seed": seed,
        "search.verdict_trials": FIXED_TRIALS,
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        robotrl.emulate(config, overrides=settings, folder=folder, in_process=True) as robot,
    ):
        wire_s = robotrl.scan(robot.port)["links"][0]["cycle_s"]
        serial = robotrl.train(
            robot.config, f"{folder}/run", trials=TRIALS, port=robot.port, yes=True, progress=Quiet()
        )
    delay = {"simulation.delay_s": serial.header.config["simulation"]["delay_s"] + wire_s, "search.trials": 1}
    return serial.verdict, trained(config, None, seed, settings | delay).verdict.baseline.mean


def row(name):
    verdicts, direct = zip(*spread(run, [(*ROBOTS[name], seed) for seed in FIVE_SEEDS]), strict=True)
    starts = [verdict.baseline.mean for verdict in verdicts]
    return (
        name,
        each(direct, 4),
        each(starts, 4),
        f"{100 * (statistics.mean(starts) / statistics.mean(direct) - 1):+.1f} %",
        each(verdict.recommended.mean for verdict in verdicts),
        f"{sum(verdict.outcome == 'gain' for verdict in verdicts)} of {len(verdicts)}",
    )


if __name__ == "__main__":
    header = (
        "Virtual robot",
        "Start, direct",
        "Start, serial",
        "Difference",
        f"After {TRIALS} trials",
        "Clear gains",
    )
    table(header, map(row, ROBOTS))
