"""Stand-ins for real robots: PyBullet behind the serial driver, with differences that the learner is not told.

Policies are trained, and `transfer` simulates, in MuJoCo. Every stand-in has ordinary build errors, and four
differences that the fit has no parameter for: a bent link, a slipping foot, a late and noisy IMU, and a battery that
sags under load and drains. Most have one large difference besides.
"""

from dataclasses import dataclass, replace

import numpy as np

from robotrl import Ending, Proposal
from robotrl.config.source import Source
from robotrl.episode import Scenario, tempered
from robotrl.experiment.preparation import prepare
from robotrl.experiment.target import ExecutionTarget
from robotrl.learn.driving.searcher import CALM, LEVEL
from robotrl.rollout.executors import Job, run_jobs
from robotrl.rollout.progress import Progress
from robotrl.safety.heat import AIM, discounted
from robotrl.store.folder import RunFolder

NOISE = "noise=0.05"  # on each trial's distances
HORN_RAD = 0.065  # further off, a knee that rests on its stop reads out of range, and needs calibrating
DRAIN, DRAIN_S = 0.04, 120  # the share of its voltage that the battery loses, in so much motion


def nothing_more(rng, model):
    return {}


def load(rng, model):
    """A fifth of its mass, off centre."""
    at = model.reach_m * np.array([rng.choice((-0.4, 0.4)), rng.uniform(-0.2, 0.2), 0.3])
    return {"payload_kg": round(0.2 * model.body.mass_kg, 3), "payload_at_m": at.round(3).tolist()}


def top_heavy(rng, model):
    at = model.reach_m * np.array([*rng.uniform(-0.15, 0.15, 2), 1.0])
    return {"payload_kg": round(0.25 * model.body.mass_kg, 3), "payload_at_m": at.round(3).tolist()}


def slippery_floor(rng, model):
    return {"floor_friction": round(rng.uniform(0.2, 0.3), 2)}


def weak_knee(rng, model):
    knee = rng.choice([name for name in model.names if "knee" in name])
    return {f"joints.{knee}.strength": round(rng.uniform(0.4, 0.5), 2)}


@dataclass(frozen=True)
class StandIn:
    config: str
    large: object  # one of the functions above
    seed: int

    def __repr__(self):
        return f"{self.config}, {self.large.__name__.replace('_', ' ')} {self.seed}"

    def differences(self):
        """As overrides. The supply is at the middle of its drain."""
        rng, model = np.random.default_rng(self.seed), prepare(Source.open(self.config), None).model
        names = [link.name for link in model.body.links]
        own = {
            "engine": "pybullet",
            "randomise": False,
            "mass_scale": rng.uniform(1.0, 1.15),
            "centre_shift_m": (0.06 * model.reach_m * rng.uniform(-1, 1, 3)).round(4).tolist(),
            "floor_friction": rng.uniform(0.7, 1.2),
            "delay_s": rng.uniform(0.01, 0.03),
            "imu_delay_s": rng.uniform(0.03, 0.06),
            "imu_noise": 3,
            "gyro_bias_rad_s": rng.uniform(-0.02, 0.02),
            "supply_sag": 0.25,
            "supply_v": model.supply_v * (1 - DRAIN / 2),
            f"links.{rng.choice(names[1:])}.bend_rad": [float(rng.choice((-0.07, 0.07))), 0.04, 0.0],
            f"links.{names[rng.choice(model.feet or [len(names) - 1])]}.friction": 0.5,
        }
        for name in model.names:
            own[f"joints.{name}.strength"] = rng.uniform(0.8, 1.05)
            own[f"joints.{name}.offset_rad"] = float(np.clip(rng.normal(0, 0.03), -HORN_RAD, HORN_RAD))
        own |= self.large(rng, model)
        return {f"simulation.{k}": round(v, 3) if isinstance(v, float) else v for k, v in own.items()}

    def faults(self):
        """What the virtual robot adds: noisy distances, and the drain."""
        middle_v = self.differences()["simulation.supply_v"]
        drain = [
            f"supply={middle_v * (1 + DRAIN * (0.5 - s / DRAIN_S)):.3f}@{s}" for s in range(0, DRAIN_S, 10)
        ]
        return [NOISE, *drain]

    def experiment(self, source, sections=None, **more):
        """A simulated run's task, policy and limits, on this robot."""
        overrides = self.differences() | more
        return ExecutionTarget(Progress()).rebuild(RunFolder(source), overrides, sections)

    def true_score(self, source, params):
        """With no error in the distances. A safety stop counts as zero, and too much current as a search counts it."""
        experiment = self.experiment(source)
        allowed, proposals = experiment.searcher().problem.current_ratio, [Proposal(params)] * 8
        if experiment.task.steered:
            envelope = experiment.policy.envelope(params)
            commands = [*envelope.corners(), *envelope.drawn(14, np.random.default_rng(9))]
            proposals = [Proposal(params, scenario=Scenario(0, tuple(c), 4.4, LEVEL, CALM)) for c in commands]
        with experiment.rollout(staged=False) as rollout:
            episodes = list(run_jobs(rollout, [Job(each, (9, n)) for n, each in enumerate(proposals)]))
        episodes = [discounted(_settled(each), allowed / AIM) for each in episodes]
        return float(tempered(episodes, 0.0).mean())


def _settled(episode):
    """A command can be held for ever, so what counts is the current of its steady stride."""
    if episode.ending is not Ending.FINISHED or "stride_current_ratio" not in episode.measures:
        return episode
    return replace(episode, measures={"current_ratio": episode.measures["stride_current_ratio"]})


def stand_ins(first_seed):
    kinds = [
        *(("quadruped-gait", large) for large in (nothing_more, load, top_heavy, slippery_floor, weak_knee)),
        *(("quadruped-drive", large) for large in (load, weak_knee)),
        ("crawler", load),
    ]
    return [StandIn(*kind, seed) for seed, kind in enumerate(kinds, first_seed)]


# Those from 1, 11 and 100 have shaped the method.
FRESH = stand_ins(21)
