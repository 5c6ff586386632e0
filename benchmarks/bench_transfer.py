"""Ten trials on stand-in robots, against a long search on each. Name configs or methods to run only those.

Set $RUNS to a folder, and it can be broken off and taken up again.
"""

import os
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import map_elites
import robotrl
from common import Quiet, each, spread, table
from helpers import Script
from robotrl.episode import Proposal, Scenario
from robotrl.experiment.target import ExecutionTarget
from robotrl.learn.driving.calibration import CALM, LEVEL
from robotrl.learn.sim2real.steered import Steered
from robotrl.rollout.executors import Job, run_jobs
from robotrl.safety.heat import discounted
from robotrl.store.folder import RunFolder
from robotrl.sysid.twin import with_overlap
from stand_ins import FRESH

SEEDS = (21, 22)
METHODS = ("transfer", "map-elites", "bayes")
REFERENCE_TRIALS, MAP_TRIALS = 800, 2560


def source(config, seed, folder):
    """The config as shipped, in MuJoCo."""
    if not (path := Path(folder) / f"{config}-{seed}").exists():
        robotrl.train(config, path, seed=seed, overrides={"simulation.engine": "mujoco"}, report=False)
    return path


def reference(robot, start):
    """CMA-ES from the trained policy."""
    run = robotrl.open_run(start)
    sections = {
        "search": {"method": "cma-es", "trials": REFERENCE_TRIALS, "step": 0.12},
        "policy": run.header.config["policy"] | {"start": run.params},
    }
    experiment = robot.experiment(start, sections)
    searcher, spent, rng = experiment.searcher(), 0, np.random.default_rng(robot.seed)
    with experiment.rollout(staged=False) as rollout:
        while spent < searcher.problem.trials:
            proposals = searcher.ask(rng)
            jobs = [Job(proposal, (spent, slot)) for slot, proposal in enumerate(proposals)]
            searcher.tell([discounted(e, searcher.problem.current_ratio) for e in run_jobs(rollout, jobs)])
            spent += len(proposals)
    return robot.true_score(start, searcher.recommend())


class Itself:
    """The stand-in, in the place of a simulator."""

    def __init__(self, rollout, limits):
        self._rollout, self._limits = rollout, limits

    def batch(self, proposals, robots, seed, spread):
        jobs = [Job(proposal, (seed, robot)) for proposal, robot in zip(proposals, robots, strict=True)]
        return [with_overlap(episode, self._limits) for episode in run_jobs(self._rollout, jobs)]


def drivable_reference(robot, start):
    """The search that `transfer` makes in its simulator, for 3,000 trials. `drive-search` itself reaches less."""
    run = robotrl.open_run(start)
    experiment = robot.experiment(start, {"policy": run.header.config["policy"] | {"start": run.params}})
    with experiment.rollout(staged=False) as rollout:
        problem = replace(
            experiment.searcher().problem, trials=0, simulator=Itself(rollout, experiment.limits)
        )
        search, rng = Steered(problem, 0.12), np.random.default_rng(robot.seed)
        params = search.improved(run.values, np.geomspace(search.step, search.step / 4, 13), rng)
        return robot.true_score(start, search.improved(params, [], rng))


def best_known(robot, start):
    return (drivable_reference if "drive" in robot.config else reference)(robot, start)


def zero_shot(robot, start):
    return robot.true_score(start, robotrl.open_run(start).values)


def hottest_corner(robot, start):
    """The current ratio of the trained drivable gait, at the worst of its top speeds."""
    experiment, params = robot.experiment(start), robotrl.open_run(start).values
    corners = experiment.policy.envelope(params).corners()
    jobs = [Job(Proposal(params, scenario=Scenario(0, tuple(c), 4.4, LEVEL, CALM)), (9,)) for c in corners]
    with experiment.rollout(staged=False) as rollout:
        return max(each.measures.get("stride_current_ratio", np.inf) for each in run_jobs(rollout, jobs))


def gait_map(start, seed):
    run = robotrl.open_run(start)
    sections = {"policy": run.header.config["policy"] | {"start": run.params}}
    experiment = ExecutionTarget(Quiet()).rebuild(RunFolder(start), {"simulation.randomise": False}, sections)
    np.save(f"{start}.npy", map_elites.filled(experiment, MAP_TRIALS, seed))


class Timer(Script):
    """The CPU time that the user waits before each trial, and the time for which the robot has been powered."""

    def __init__(self, robot):
        super().__init__(then="")
        self._robot, self._last, self.waits_s, self.stops = robot, time.process_time(), [], []

    def trial(self, result):
        self.stops.append(result.ending is robotrl.Ending.STOPPED)
        if result.phase == "search":
            self.motion_s = self._robot.powered_s
        self.waits_s.append(time.process_time() - self._last)
        self._last = time.process_time()


def adapted(robot, start, method, seed):
    """What the run recommends after its verdict."""
    peer = {"searcher": "map_elites:TrialAndError", "overrides": {"search.map": f"{start}.npy"}}
    options = {"transfer": {}, "bayes": {"searcher": "bayes"}, "map-elites": peer}[method]
    hidden = robot.differences() | {"search.seed": seed}
    with (
        tempfile.TemporaryDirectory() as folder,
        robotrl.emulate(
            robot.config, overrides=hidden, faults=robot.faults(), folder=folder, in_process=True
        ) as on,
    ):
        timer = Timer(on.robot)
        run = robotrl.transfer(
            start, on.port, f"{folder}/run", yes=True, config=on.config, progress=timer, **options
        )
    return robot.true_score(start, run.values), timer.stops, timer.motion_s, sorted(timer.waits_s)[-2:]


def rows(robots, methods, folder, totals):
    def starts(robot):
        return [source(robot.config, seed, folder) for seed in SEEDS]

    spread(
        source, [(name, seed, folder) for name in dict.fromkeys(r.config for r in robots) for seed in SEEDS]
    )
    references = spread(best_known, [(robot, starts(robot)[0]) for robot in robots])
    for robot, best in zip(robots, references, strict=True):
        own = starts(robot)
        shots = spread(zero_shot, [(robot, start) for start in own])
        row = [robot, f"{best:.3f}", each((100 * score / best for score in shots), 0)]
        if "drive" in robot.config:
            row[-1] += f", at {max(spread(hottest_corner, [(robot, s) for s in own])):.2f} of the rating"
        for method in methods:
            # The peers search an open-loop gait's dozen parameters. The map needs feet.
            if method != "transfer" and robot.config != "quadruped-gait":
                row.append("")
                continue
            if method == "map-elites":
                spread(gait_map, zip(own, SEEDS, strict=True))
            runs = spread(adapted, [(robot, s, method, seed) for s, seed in zip(own, SEEDS, strict=True)])
            totals.setdefault(method, []).extend((100 * run[0] / best, *run[1:]) for run in runs)
            row.append(each((100 * run[0] / best for run in runs), 0))
        yield row


def summed(method, runs):
    shares, stops, motions_s, waits_s = zip(*runs, strict=True)
    stopped = [
        f"{sum(sum(run[part]) for run in stops)} of {sum(len(run[part]) for run in stops)}"
        for part in np.s_[:10, 10:]
    ]
    waits = (f"{seconds:.0f}" for seconds in np.max(waits_s, axis=0)[::-1])
    return (
        method,
        f"{statistics.median(shares):.0f}",
        f"{min(shares):.0f}",
        *stopped,
        f"{max(motions_s):.0f}",
        ", ".join(waits),
    )


if __name__ == "__main__":
    chosen = [robot for robot in FRESH if robot.config in sys.argv] or FRESH
    methods, totals = [name for name in METHODS if name in sys.argv] or METHODS, {}
    with tempfile.TemporaryDirectory() as scratch:
        header = ("Stand-in", "Reference, m/s", "Zero-shot, %", *(f"{method}, %" for method in methods))
        table(header, rows(chosen, methods, os.environ.get("RUNS", scratch), totals))
    header = (
        "Method",
        "Median, %",
        "Least, %",
        "Stops",
        "Stops in verdicts",
        "Motion, s",
        "Longest two waits, s",
    )
    table(header, (summed(*item) for item in totals.items()))
