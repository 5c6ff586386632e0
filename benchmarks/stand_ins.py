"""Stand-ins for real robots: MuJoCo behind the serial driver, with differences that the learner is not told."""

import numpy as np

from robotrl import Proposal
from robotrl.config.source import Source
from robotrl.episode import tempered
from robotrl.experiment.preparation import prepare

NOISE = "noise=0.05"


def built(config, **more):
    """Ordinary build errors: heavier than drawn, servos of uneven strength, horns a little out, a slower link."""
    rng, names = np.random.default_rng(2024), prepare(Source.open(config), None).model.names
    joints = {
        name: {"strength": round(rng.uniform(0.8, 1.05), 3), "offset_rad": round(rng.normal(0, 0.03), 3)}
        for name in names
    }
    for name, changes in more.pop("joints", {}).items():
        joints[name] |= changes
    usual = {
        "engine": "mujoco",
        "joints": joints,
        "mass_scale": 1.1,
        "centre_shift_m": [0.008, -0.004, 0],
        "delay_s": 0.02,
    }
    return config, {f"simulation.{key}": value for key, value in (usual | more).items()}


CASES = {
    "build errors": built("quadruped-gait", floor_friction=0.85),
    "load, slippery floor": built(
        "quadruped-gait", payload_kg=0.4, payload_at_m=[-0.1, 0.05, 0.06], floor_friction=0.15
    ),
    "weak knee": built("quadruped-gait", joints={"rl_knee": {"strength": 0.3}}),
    "crawler": built("crawler", floor_friction=0.5, payload_kg=0.1),
    "ball in cup": built("ball-in-cup", supply_v=6.8),
}


def true_score(case, params, repeats=6):
    """On the stand-in, with no measurement noise. A safety stop counts as zero."""
    config, differences = CASES[case]
    rollout = prepare(Source.open(config), differences | {"simulation.sensor_noise": 0}).rollout()
    with rollout:
        episodes = [rollout.run(Proposal(params), np.random.default_rng([9, n])) for n in range(repeats)]
    return float(tempered(episodes, rollout.task.least_reward).mean())
