"""Cuts, transfer, abstraction and plans in arm-room. Name parts to run only those. $SEEDS replaces their seeds."""

import os
import sys
import tempfile
from contextlib import contextmanager
from itertools import count, product
from pathlib import Path

import numpy as np

import robotrl
from common import FIVE_SEEDS, TEN_SEEDS, Quiet, each, spread, table
from helpers import ROOT, experiment
from robotrl.config.source import Source
from robotrl.experiment.rooms import Setting
from robotrl.experiment.target import ExecutionTarget
from robotrl.learn.hierarchy.exploration import Explorer
from robotrl.policies.demonstration import Demonstration
from robotrl.policies.skills.format import Abstraction, Region, Skill, read_skills
from robotrl.policies.skills.goals import met, parse_goal
from robotrl.policies.skills.movement import KNOTS, Movement, MovementOptions, ease
from robotrl.policies.skills.workspace import HAND, PITCH
from robotrl.policies.values.skills import Loaded, Skills
from robotrl.store.folder import RunFolder
from robotrl.store.records import Estimate
from rooms import TASKS, TIMINGS, agreement, demonstrate, joint_strokes

QUIET = {"progress": Quiet(), "report": False}
# No demonstration passes through a state that meets any of these.
GOALS = (
    "block.z<0.03, drawer=shut, button=off",
    "block.z<0.03, lever=on, button=off",
    "drawer=open, button=off",
    "drawer=open, lever=on",
    "drawer=open, lever=on, button=off",
    "block=in drawer, drawer=shut",
    "block=in drawer, lever=on",
    "block=in drawer, drawer=open, button=off",
    "block=in drawer, drawer=shut, button=off",
    "block=in drawer, drawer=shut, button=off, lever=on",
)
STEP_M, MOST_S, MOST_TRIALS = 0.03, 295, 400


def seeds(usual):
    return [int(seed) for seed in os.environ["SEEDS"].split()] if "SEEDS" in os.environ else usual


@contextmanager
def taught(seed, repeats=2):
    """A folder of skills from the first room, what `skills` said, and the true strokes."""
    with tempfile.TemporaryDirectory() as folder:
        shown = demonstrate(seed, TASKS * repeats, folder)
        yield (
            (out := Path(folder, "skills")),
            robotrl.learn_skills("arm-room", list(shown), out, **QUIET),
            shown,
        )


def cut_room(seed):
    with taught(seed, 5) as (_, found, shown):
        frames = [[segment["frame"] for segment in own] for own in found["segments"]]
        return *agreement(shown, found["cuts_s"], frames), len(found["skills"])


def cut_joints(seed, timing):
    rng, near, right = np.random.default_rng(seed), [], []
    names = ["pan", "shoulder", "elbow", "wrist"]
    with tempfile.TemporaryDirectory() as folder:
        for number in range(20):
            times, angles, true = joint_strokes(rng, timing, 0.01)
            (path := Path(folder, f"{number}.csv")).write_bytes(Demonstration(times, angles).csv(names))
            found = robotrl.learn_skills("arm", [path], Path(folder, str(number)), **QUIET)
            near.append(abs(true[:, None] - found["cuts_s"][0]) <= 0.2)
            ends = np.array([0, *true, times[-1]])
            steps = np.diff(angles[np.searchsorted(times, ends)], axis=0)
            for step, at in zip(
                steps, np.searchsorted(found["cuts_s"][0], (ends[1:] + ends[:-1]) / 2), strict=True
            ):
                right.append(
                    found["segments"][0][at]["variables"] == np.compress(abs(step) > 0.15, names).tolist()
                )
    return *(np.concatenate([own.any(axis=axis) for own in near]).mean() for axis in (1, 0)), np.mean(right)


def cuts():
    *shares, counts = zip(*spread(cut_room, [(seed,) for seed in seeds([1, 2])]), strict=True)
    rows = [("arm-room", *(each(own, 2) for own in shares), each(counts, 0))]
    joints = spread(cut_joints, [(seeds([1])[0], timing) for timing in TIMINGS])
    rows += [
        (f"joints, {name}", *(f"{v:.2f}" for v in own), "") for name, own in zip(TIMINGS, joints, strict=True)
    ]
    table(
        ("Demonstrations", "True cuts found", "Found cuts that are true", "Abstractions right", "Skills"),
        rows,
    )
    if (logs := ROOT.parent / "shared/arm-logs").is_dir():
        log = np.loadtxt(file := logs / "staircase_motion.csv", delimiter=",", skiprows=1)
        moving = abs(np.diff(log[:, 1:6], axis=0)).max(axis=1) > 0
        onsets = log[1:-1, 0][moving[1:] & ~moving[:-1]][1:]
        with tempfile.TemporaryDirectory() as folder:
            robot = {"robot.urdf": logs / "so101.urdf"}
            (found,) = robotrl.learn_skills("arm", [file], Path(folder, "s"), overrides=robot, **QUIET)[
                "cuts_s"
            ]
        print("\nThe real arm's goals step at", onsets.round(2).tolist(), "and its cuts are at", found)


class Step(Movement):
    """To the next point of a lattice about an object's handle. Its `goal` is the step."""

    def _hand_path(self, state, goal, shape, progress):
        frame = self.options.frame
        (hand,), handle = self._space.read(HAND, state.values[None], frame), self._space.objects[frame].handle
        goal[:3] += handle + STEP_M * np.round((hand - handle) / STEP_M)
        return super()._hand_path(state, goal, shape, progress)


def innate(like):
    """What a robot has that was shown nothing: it goes above any object, and there steps along that object's axes."""
    loaded, straight = {}, {"progress": ease(np.linspace(0, 1, KNOTS)).tolist(), "shape": [[0] * 4] * KNOTS}

    def add(name, kind, frame, goal, initiation, **more):
        options = MovementOptions(
            frame=frame, variables=(*HAND, PITCH), goal=(*goal, 1.4), **straight, **more
        )
        skill = Skill(policy=name, abstraction=Abstraction(frame=frame), initiation=initiation)
        loaded[name] = Loaded(skill, policy := kind(like.spec, options), policy.parameters.start)

    for name, thing in like.space.objects.items():
        above = np.add(thing.handle, (0, 0, STEP_M))
        add(
            f"above {name}",
            Movement,
            name,
            above,
            None,
            duration_s=1.2,
            clearance_m=0.11 - 0.056 * thing.loose,
        )
        near = Region(
            variables=HAND, centre=(above - (0, 0, STEP_M / 2)).tolist(), radius=(0.05, 0.05, 0.045)
        )
        for axis, sign in product(range(3), (1, -1)):
            add(
                f"{name} {sign * (axis + 1)}",
                Step,
                name,
                sign * STEP_M * np.eye(3)[axis],
                near,
                duration_s=0.35,
            )
    return Skills(like.spec, like.view, loaded, like.tick)


class UntilSolved:
    def __init__(self, explorer, goal, space):
        self.explorer, self.goal, self.space, self.solved = explorer, goal, space, False

    def choose(self, now):
        self.solved = met(self.goal, self.space, now.reading)
        return None if self.solved else self.explorer.choose(now)


def solve_second_room(some, with_skills):
    """For each seed, the seconds of motion until the drawer is first open. The room is put back every five minutes."""
    setting = Setting.of(Source.open("arm-room-2"), {"limits.max_trial_s": 300})
    skills = setting.skills(read_skills(ROOT / "configs/arm-room.skills.json"))
    skills = skills if with_skills else innate(skills)
    goal, spent_s = parse_goal("drawer=open", skills.space), dict.fromkeys(some, 0.0)
    explorers, waiting = {seed: Explorer(skills) for seed in some}, []

    def agent(rng):
        return UntilSolved(waiting.pop(0).for_a_trial(rng), goal, skills.space)

    with setting.trials(skills, agent, ExecutionTarget(Quiet())) as (policy, run):
        for trial in count():
            if not (left := list(explorers)):
                return [min(seconds, MOST_S) for seconds in spent_s.values()]
            waiting += explorers.values()
            for seed, (episode, own) in zip(left, run([(seed, trial) for seed in left]), strict=True):
                explorers[seed].learn(executions := policy.executions(episode, trial))
                spent_s[seed] += sum(execution.seconds for execution in executions)
                if own.solved or spent_s[seed] >= MOST_S:
                    del explorers[seed]


def transfer():
    some = list(seeds(TEN_SEEDS))
    shown, bare = spread(solve_second_room, [(some, True), (some, False)])
    rows = [("the first room's skills", each(shown, 0)), ("innate moves alone", each(bare, 0))]
    table(("With", f"Robot seconds until solved, at most {MOST_S}"), rows)


class Unlearnt(robotrl.PolicyOptions):
    miss_m: tuple[float, float, float]
    whole: bool


class LearntReach(robotrl.Policy):
    """The shipped reach for the button, with its goal unlearnt. The goal is an offset in the button's frame, or else
    in the base's, plus a linear function of every joint and every object's readings."""

    Options = Unlearnt
    side_by_side = True

    def declare(self):
        stored = dict(read_skills(ROOT / "configs/arm-room.skills.json").policies["reach_button"].policy)
        del stored["name"]
        model, whole = self.spec.model, self.options.whole
        at = next(thing.at_m for thing in model.objects if thing.name == "button")
        stored["goal"] = (
            np.add(stored["goal"], (*np.add(self.options.miss_m, np.multiply(at, whole)), 0))
        ).tolist()
        self._reach = Movement(self.spec, MovementOptions(**stored | {"frame": None if whole else "button"}))
        slices = [self.spec.layout.slices[name] for name in ("position", *model.object_channels)]
        self._columns = np.r_[*slices] if whole else np.zeros(0, dtype=int)
        self._usual = (
            Demonstration(np.zeros(1), model.home[None]).states(model).values[0, : len(self._columns)]
        )
        # Lengths and angles are each scaled by the most that any varies.
        units = ["rad"] * len(model.joints) + [
            own[2] for thing in model.objects for own in thing.readings.values()
        ]
        self._scales = np.array([0.03 if unit == "m" else 0.1 for unit in units])[: len(self._columns)]
        yield from (robotrl.Parameter(f"offset_{axis}", "m", 0.0, -0.06, 0.06) for axis in "xyz")
        for axis, column in product("xyz", range(len(self._columns))):
            yield robotrl.Parameter(f"{axis}_by_{column}", "m", 0.0, -0.04, 0.04)

    def controller(self, params):
        own = self._reach.parameters.start.copy()
        stroke = self._reach.controller(own)

        def act(time_s, state):
            if not time_s:
                seen = (state.values[self._columns] - self._usual) / self._scales
                own[1:4] = params[:3] + params[3:].reshape(3, -1) @ seen
            return stroke.act(time_s, state)

        return robotrl.Controller(stroke.start, act)


def trials_to_learn(seed, whole):
    """Until the searcher's estimate ends in the termination set in 18 of 20 fresh trials."""
    skill = read_skills(ROOT / "configs/arm-room.skills.json").skills["reach_button"]
    objects = robotrl.check("arm-room")["config"]["task"]["objects"]
    objects["button"]["spread_m"] = [0.03, 0.03, 0]
    bearing = np.random.default_rng(seed).uniform(0, 2 * np.pi)
    task = {
        "name": "practise",
        "duration_s": 2.2,
        "frame": "button",
        "termination": skill.termination.model_dump(),
    }
    settings = {
        "task": task | {"objects": objects},
        "policy": {"name": "bench_skills:LearntReach", "whole": whole},
        "policy.miss_m": [0.035 * np.cos(bearing), 0.035 * np.sin(bearing), 0.02],
        "search": {
            "method": "cma-es",
            "trials": MOST_TRIALS if whole else MOST_TRIALS // 3,
            "seed": seed,
            "verdict_trials": 2,
        },
    }
    with tempfile.TemporaryDirectory() as folder:
        run = robotrl.train("arm-room", Path(folder, "run"), overrides=settings, **QUIET)
        estimates, due = [r for r in RunFolder(run.folder).records() if isinstance(r, Estimate)], 0
    with experiment("arm-room", settings).rollout() as rollout:
        for estimate in estimates:
            if estimate.trials >= due or estimate is estimates[-1]:
                due, rngs = 1.2 * estimate.trials, np.random.default_rng([seed, estimate.trials]).spawn(20)
                tried = rollout.batch([robotrl.Proposal(np.array(estimate.params))] * 20, rngs)
                if (successes := sum(bool(episode.success) for episode in tried)) >= 18:
                    return estimate.trials, successes
    return np.inf, successes


def abstraction():
    rows = []
    for name, whole in (("its abstraction", False), ("the whole state", True)):
        trials, successes = zip(
            *spread(trials_to_learn, [(s, whole) for s in seeds(FIVE_SEEDS)]),
            strict=True,
        )
        most = MOST_TRIALS if whole else MOST_TRIALS // 3
        rows.append((name, each(trials, 0).replace("inf", f"over {most}"), ", ".join(map(str, successes))))
    table(("Learnt on", "Trials", "Successes then, of 20"), rows)


def planned(seed, noise, elsewhere):
    """For each goal: the plan's length, its chance and reward, those as measured, and successes elsewhere."""
    rows, noisy = [], {"simulation.sensor_noise": noise}
    with taught(seed) as (folder, _, _):
        learnt = robotrl.learn_symbols(folder, seed=seed, overrides=noisy, **QUIET)
        for number, goal in enumerate(GOALS):
            try:
                found = robotrl.plan(folder, goal, trials=20, seed=100 * seed + number, **QUIET)
            except robotrl.InputError:
                rows.append((0, 0.0, np.nan, np.nan, np.nan, 0, 0))
                continue
            reward, others = np.mean([attempt["reward"] for attempt in found["attempts"]]), [np.nan] * 2
            if elsewhere:
                others[0] = robotrl.plan(folder, goal, seed=number, engine="pybullet", **QUIET)[
                    "success_rate"
                ]
                with robotrl.emulate(
                    "arm-room", overrides={"search.seed": 100 * seed + number}, in_process=True
                ) as robot:
                    wired = {"port": robot.port, "config": robot.config, "yes": True}
                    others[1] = robotrl.plan(folder, goal, **wired, **QUIET)["success_rate"]
            chances = found["success_chance"], found["success_rate"]
            rows.append((len(found["plan"]), *chances, found["expected_reward"], reward, *others))
    print(seed, noise, np.round(rows, 2).tolist(), file=sys.stderr, flush=True)
    return {key: learnt[key] for key in ("robot_time_s", "safety_stops", "symbols", "operators")}, np.array(
        rows
    )


def plans():
    some = seeds([3, 4, 5])  # 1 and 2 have shaped the method
    jobs, rows = [(seed, noise, (seed, noise) == (some[0], 1)) for seed in some for noise in (1, 4)], []
    for (seed, noise, _), (learnt, found) in zip(jobs, spread(planned, jobs), strict=True):
        lengths, chance, rate, expected, reward, bullet, virtual = found.T
        error = abs(chance - rate)
        rows.append(
            (
                f"{noise}×, {seed}",
                f"{len(learnt['symbols'])}, {len(learnt['operators'])}",
                f"{lengths.min():.0f} to {lengths.max():.0f}",
                (rate > 0.5).sum(),
                *("" if np.isnan(own).any() else f"{own.sum():.0f}" for own in (bullet, virtual)),
                f"{chance.mean():.2f}, {np.nanmean(rate):.2f}",
                f"{np.nanmax(error):.2f}; {(error <= 0.1).sum()}",
                f"{np.nanmean(expected):.1f}, {np.nanmean(reward):.1f}",
            )
        )
    header = "Sensor noise, seed", "Symbols, operators", "Skills in a plan", "Goals reached", "In PyBullet"
    chances = "Success: predicted, measured", "Worst error; goals within 0.1", "Reward: expected, measured"
    table((*header, "On the virtual robot", *chances), rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("cuts", "transfer", "abstraction", "plans"):
        globals()[part]()
