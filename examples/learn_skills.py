"""Learn the three gaits that `quadruped-navigate` chooses among. Give a number of trials, or it takes 30 each."""

import sys

import robotrl

# Gaits that share a stance and a beat can be switched in mid-stride, so only the feet's paths are searched.
SEARCHED = ("front_lift_m", "rear_lift_m", "stride_m", "skew")
WALK = robotrl.check("quadruped-gait")
SHARED = {
    "policy.slowness": WALK["config"]["policy"]["slowness"],
    "policy.bounds": {
        p["name"]: [p["start"], p["start"] + 1e-5] for p in WALK["parameters"] if p["name"] not in SEARCHED
    },
    "simulation.engine": "mujoco",
    "search.verdict_trials": 5,
    "search.long_run_s": 0,
}
SKILLS = {
    "forward": {"task.name": "walk"},
    "left": {"task.name": "turn", "task.direction": "left"},
    "right": {"task.name": "turn", "task.direction": "right"},
}

for name, task in SKILLS.items():
    trials = int(sys.argv[1]) if sys.argv[1:] else 30
    run = robotrl.train(
        "quadruped-gait", f"skills/{name}", trials=trials, overrides=SHARED | task, report=False
    )
    print(f"{run.folder}: {run.headline()}")
