"""Train `quadruped-drive` on several seeds, and judge each gait in PyBullet on fresh randomised robots.

    python benchmarks/bench_drive.py [SEED...]

RUNS=folder keeps the runs, and SHARE=0.2 judges on a fifth as many robots.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import robotrl
from robotrl.episode import Ending, Proposal, Scenario
from robotrl.experiment.target import ExecutionTarget
from robotrl.learn.driving.objective import achieved
from robotrl.robot.terrain import Pushes, Terrain
from robotrl.rollout.executors import Job, run_jobs
from robotrl.rollout.progress import Progress
from robotrl.store.folder import RunFolder

SHARE = float(os.environ.get("SHARE", 1))
LEVEL, CALM = Terrain(), Pushes(speed_m_s=0)
FRESH = 900  # keeps these robots apart from those of any training


class Judge:
    """A trained run, on robots that it has not met."""

    def __init__(self, folder, engine="pybullet"):
        self.run, self.engine = RunFolder(Path(folder)), engine
        self.params = robotrl.open_run(folder).values
        self.experiment = self.rebuilt({})
        self.envelope = self.experiment.policy.envelope(self.params)
        self._batches = 0

    def rebuilt(self, changes):
        return ExecutionTarget(Progress()).rebuild(self.run, {"simulation.engine": self.engine} | changes)

    def trials(self, scenarios, **changes):
        experiment = self.rebuilt({"limits.max_trial_s": 3600, "limits.max_travel_m": 1e4} | changes)
        self._batches += 1
        seed = FRESH, self._batches, self.run.header.config["search"]["seed"]
        jobs = [Job(Proposal(self.params, scenario=own), (*seed, n)) for n, own in enumerate(scenarios)]
        with experiment.rollout(staged=False) as rollout:
            return list(run_jobs(rollout, jobs))

    def held(self, episodes):
        """Each command that was held to its end, and the velocity from 1.5 s after it came."""
        done = [episode for episode in episodes if episode.ending is Ending.FINISHED]
        pairs = [each[:2] for episode in done for each in self.experiment.task.followed(episode.trace)]
        return np.reshape(pairs, (-1, 2, 3)).swapaxes(0, 1)

    def errors(self, episodes):
        """The largest of a command's three, as a share of the envelope."""
        return abs(self.envelope.errors(*self.held(episodes))).max(axis=1)

    def kept(self, episodes):
        asked, got = self.held(episodes)
        shares = self.envelope.shares(asked)
        return 1 + (self.envelope.errors(asked, got) * shares).sum() / (shares * shares).sum()


def some(count):
    return range(max(round(count * SHARE), 1))


def stops(episodes):
    return [episode.limit for episode in episodes if episode.ending is not Ending.FINISHED]


def ratios(episodes, measure="current_ratio"):
    return np.array([episode.measures.get(measure, np.inf) for episode in episodes])


def judged(folder):
    judge = Judge(folder)
    envelope, figures = judge.envelope, {"envelope": np.round(judge.envelope, 3).tolist()}
    corners = [
        judge.trials([Scenario(0, tuple(way), 4.4, LEVEL, CALM) for _ in some(10)]) for way in envelope.ways()
    ]
    figures["corners within the rating"] = [
        int((ratios(own, "stride_current_ratio") <= 1).sum()) for own in corners
    ]
    figures["corners reached"] = [
        round(float(abs(np.mean([achieved(e) for e in own], axis=0)).max()), 3) for own in corners
    ]
    level = judge.trials([Scenario(0, terrain=LEVEL, pushes=CALM) for _ in some(10)])
    errors = judge.errors(level)
    figures["level"] = {
        "within the rating": int((ratios(level) <= 1).sum()),
        "error: median, 95 %, most": np.round(np.percentile(errors, (50, 95, 100)), 3).tolist(),
        "within 5 %": f"{(errors <= 0.05).sum()} of {len(errors)}",
        "stops": stops(level),
    }
    worst = Terrain(roughness_m=0.02, slope_deg=10)  # it rises toward a bearing of its own in each trial
    for name, ground, speed, count in (
        ("0.5 m/s", worst, 0.5, 100),
        ("1 m/s", worst, 1.0, 20),
        ("1 m/s, level", LEVEL, 1.0, 10),
    ):
        rough = judge.trials(
            [Scenario(0, terrain=ground, pushes=Pushes(speed_m_s=speed)) for _ in some(count)]
        )
        figures[name] = {"drives": len(rough), "stops": stops(rough), "kept": round(judge.kept(rough), 3)}
    ahead = (envelope.forward_m_s, 0.0, 0.0)
    sills = judge.trials(
        [Scenario(0, ahead, None, Terrain(sills_m=0.01), CALM) for _ in some(2)], **{"task.duration_s": 20}
    )
    figures["sills"] = {
        "m/s": [round(float(e.trace["location"][-1, 0] / 20), 3) for e in sills],
        "current": ratios(sills).round(2).tolist(),
        "stops": stops(sills),
    }
    return figures


def drift_deg(folder, seed):
    """Through `robotrl drive`, which lets the gait stand until it knows its gyro."""
    with tempfile.TemporaryDirectory() as scratch:
        script = Path(scratch, "ahead.csv")
        script.write_text("time_s,vx_m_s,vy_m_s,yaw_rad_s\n0,0.15,0,0\n60,0,0,0\n")
        changes = {"simulation.gyro_bias_rad_s": 0.02, "simulation.randomise": True}
        changes |= {
            f"simulation.randomise.{key}": 0
            for key in ("gyro_bias_rad_s", "roughness_m", "slope_deg", "push_m_s")
        }
        track = np.array(
            robotrl.drive_script(folder, script, seed=seed, overrides=changes, report=False).track
        )
    return round(float(np.degrees(track[-10:, 3].mean())), 1)


def main(seeds):
    with tempfile.TemporaryDirectory() as scratch:
        for seed in seeds:
            folder, figures = Path(os.environ.get("RUNS", scratch), f"drive-{seed}"), {"seed": seed}
            if not folder.exists():
                began = time.process_time()
                summary = robotrl.train("quadruped-drive", folder, seed=seed)
                figures |= {"cpu_s": round(time.process_time() - began), "rejected": summary.verdict.rejected}
            figures |= judged(folder)
            figures["drift_deg"] = drift_deg(folder, seed)
            print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or range(1, 11))
