"""Demonstrations in the shipped room, with their true cuts."""

from pathlib import Path

import numpy as np

from helpers import experiment
from robotrl.policies.demonstration import Demonstration
from robotrl.robot.backend import Caps
from robotrl.robot.state import States
from robotrl_sim.backend import SimBackend
from robotrl_sim.demonstrator import Demonstrator

# Between them they show every skill.
TASKS = ("button drawer block", "lever lever home", "button drawer drawer", "lever button home")
BARE = {"policy.name": "point-to-point", "search.method": "random"}


def demonstrate(seed, tasks=TASKS, folder=".", overrides=None):
    """A CSV for each task, as `teach` writes it, with the strokes that the simulated person really made."""
    made = experiment("arm-room", BARE | (overrides or {}))
    backend, shown = SimBackend(made.spec, made.config.simulation), {}
    for number, (words, rng) in enumerate(
        zip(tasks, np.random.default_rng(seed).spawn(len(tasks)), strict=True)
    ):
        backend.reset(rng)
        states, person = (
            [backend.arm(Caps(made.limits.speed_rad_s, 1.0))],
            Demonstrator(made.model, words.split(), rng),
        )
        for pose in person.poses(lambda states=states: states[-1]):
            states.append(backend.step(pose))
        times, values = np.array([each.time_s for each in states]), np.array([each.values for each in states])
        path = Path(folder) / f"demo-{number}.csv"
        path.write_bytes(
            Demonstration.of(States(times, values, made.spec.layout), made.model).csv(made.model.names)
        )
        shown[path] = person.strokes
    backend.close()
    return shown


def agreement(shown, cuts_s, frames):
    """Shares: of true cuts found within 0.2 s, of found cuts that are true, and of strokes in the right frame."""
    recalled, precise, right = [], [], []
    for strokes, cuts, own in zip(shown.values(), cuts_s, frames, strict=True):
        starts = np.array([stroke.time_s for stroke in strokes])
        near = abs(starts[1:, None] - cuts) <= 0.2
        recalled += near.any(axis=1).tolist()
        precise += near.any(axis=0).tolist()
        middles = (starts + np.append(starts[1:], starts[-1] + 1)) / 2
        right += [
            own[at] == each.frame for at, each in zip(np.searchsorted(cuts, middles), strokes, strict=True)
        ]
    return np.mean(recalled), np.mean(precise), np.mean(right)


def joint_strokes(rng, timing, noise_rad, strokes=6, joints=4):
    """Times, angles and true cuts of some point-to-point moves of a few joints each, with white noise."""
    pose, rows, cuts = np.zeros(joints), [], []
    for _ in range(strokes):
        moved = rng.permutation(joints) < rng.integers(1, 3)
        steps = rng.uniform(0.3, 0.8, joints) * np.where(pose + rng.normal(0, 0.2, joints) > 0, -1, 1) * moved
        cuts.append(0.02 * len(rows))
        rows += list(pose + np.outer(TIMINGS[timing](np.linspace(0, 1, rng.integers(40, 110))), steps))
        pose = rows[-1]
    return (
        0.02 * np.arange(len(rows)),
        rows + rng.normal(0, noise_rad, (len(rows), joints)),
        np.array(cuts[1:]),
    )


TIMINGS = {
    "cosine": lambda s: (1 - np.cos(np.pi * s)) / 2,
    "trapezoid": lambda s: np.minimum(np.minimum(s, 1 - s), 0.25).cumsum() / (0.1875 * (len(s) - 1)),
    "steady": lambda s: s,
    "step response": lambda s: 1 - (1 + 7 * s) * np.exp(-7 * s),
}
