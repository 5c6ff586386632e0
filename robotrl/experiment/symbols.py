"""Explore a room with a folder's skills, learn symbols from that, and plan with them."""

import secrets
import time
from pathlib import Path

import numpy as np

from robotrl.episode import Episode
from robotrl.errors import InputError
from robotrl.experiment import runs
from robotrl.experiment.preparation import Overrides
from robotrl.experiment.rooms import Setting, reopened
from robotrl.experiment.target import ExecutionTarget
from robotrl.files import write_whole
from robotrl.learn.hierarchy import pddl
from robotrl.learn.hierarchy.exploration import Explorer
from robotrl.learn.hierarchy.planner import Follower, Planner
from robotrl.learn.hierarchy.sequencing import Agent, Sequencer, last_start_s
from robotrl.policies.skills.format import FILE
from robotrl.policies.skills.goals import parse_goal
from robotrl.policies.values.skills import Skills
from robotrl.store.skills import Attempt, Domain, Executions, Planned, SkillFolder
from robotrl.types import Json

MAX_EXECUTIONS, MAX_TRIALS = 20_000, 1000
_EXPLORING, _PLANNED = 11, 12  # keep these trials' seeds apart
_SAVE_EVERY_S = 2.0
_MOST_REFUSED = 10  # trials in a row


def learn_symbols(
    folder: SkillFolder,
    executions: int,
    seed: int | None,
    out: str | Path | None,
    overrides: Overrides,
    config: str | Path | None,
    target: ExecutionTarget,
    reported: bool,
) -> Json:
    """Executions are saved as it goes, so the same command goes on from where it was broken off."""
    from robotrl.learn.hierarchy.symbols import learn_domain  # scikit-learn is slow to import

    if not 1 <= executions <= MAX_EXECUTIONS or (seed or 0) < 0:
        raise InputError(f"--executions must be from 1 to {MAX_EXECUTIONS}, and --seed 0 or more")
    setting, known, origin = (
        reopened(folder, config, overrides, target.port is not None),
        folder.skills(),
        folder.origin(),
    )
    skills, made = _in_a_room(setting, folder), setting.experiment
    if (
        out
        and (folder := SkillFolder(Path(out))).exists()
        and folder.executions()
        and folder.skills() == known
    ):
        origin = folder.origin()
    elif out:
        runs.new_folder(out, "")
    log = folder.executions() or Executions(
        ran_on=made.ran_on, variables=tuple(skills.space.state_names), executions=()
    )
    if log.executions and (origin.model.objects != made.model.objects or log.ran_on != made.ran_on):
        raise InputError(
            f"{folder.path} has executions in another room, or on {log.ran_on}; give --out for these"
        )
    if any(
        each.skill not in skills.names or len(each.before) != len(log.variables) for each in log.executions
    ):
        raise InputError(f"{folder.path} has executions of other skills; give --out to start afresh")
    explorer, seed = Explorer(skills), made.config.search.seed if seed is None else seed
    explorer.learn(log.current)
    if len(log.current) < executions:
        with setting.trials(skills, lambda rng: explorer.for_a_trial(rng, executions), target) as (
            policy,
            run,
        ):
            folder.save(FILE, known)
            kept = {"demonstrations": origin.demonstrations, "notes": origin.notes}
            folder.save("origin.json", setting.origin_for(folder.path, **kept))
            trial, refused, saved_s = log.executions[-1].trial if log.executions else -1, 0, -np.inf
            while len(log.current) < executions:
                episode, _ = next(trials := run([(_EXPLORING, seed, trial := trial + 1)]))
                if not (new := policy.executions(episode, trial)):
                    # A port refuses a trial that meets a limit in simulation. The next one makes other choices.
                    if (refused := refused + 1) < _MOST_REFUSED and episode.limit and not episode.trace:
                        continue
                    raise InputError(
                        episode.detail or "no skill may begin at the room's start; demonstrate one that does"
                    )
                refused = 0
                explorer.learn(new)
                log = log.model_copy(update={"executions": (*log.executions, *new)})
                # A simulated trial costs less than writing a long log again.
                if (
                    made.on_port
                    or len(log.current) >= executions
                    or time.monotonic() > saved_s + _SAVE_EVERY_S
                ):
                    folder.save("executions.json", log)
                    saved_s = time.monotonic()
                next(trials, None)  # a fault in parking is raised only now that the trial is saved
                target.progress.thinking("trying the skills", min(len(log.current) / executions, 1.0))
    domain = learn_domain(skills.space, log.executions)
    folder.save("symbols.json", domain)
    files = {"ppddl": folder.path / "domain.ppddl", "pddl": folder.path / "domain.pddl"}
    write_whole(files["ppddl"], pddl.ppddl(domain).encode())
    write_whole(files["pddl"], pddl.pddl(domain).encode())
    return {
        "folder": str(folder.path),
        "ran_on": log.ran_on,
        "executions": len(log.current),
        "robot_time_s": round(sum(each.seconds for each in log.executions), 1),
        "safety_stops": sum(each.after is None for each in log.executions),
        "untried": [name for name in skills.names if all(each.skill != name for each in log.current)],
        "symbols": [each.name for each in domain.symbols],
        "operators": [each.model_dump(mode="json") for each in domain.operators],
        **{name: str(path) for name, path in files.items()},
        "report": str(runs.write_report([folder.path])) if reported else None,
        "read": target.files_read(made),
    }


def plan(
    folder: SkillFolder,
    goal: str | None,
    trials: int,
    seed: int | None,
    animation: str | Path | None,
    overrides: Overrides,
    config: str | Path | None,
    target: ExecutionTarget,
    reported: bool,
) -> Json:
    if not 0 <= trials <= MAX_TRIALS or (seed or 0) < 0:
        raise InputError(f"--trials must be from 0 to {MAX_TRIALS}, and --seed 0 or more")
    if animation and not (
        trials and Path(animation).suffix.lower() == ".gif" and Path(animation).parent.is_dir()
    ):
        raise InputError(
            f"--out {animation}: name a .gif file in a folder that exists, and run at least one trial"
        )
    domain, setting = folder.domain(), reopened(folder, config, overrides, target.port is not None)
    skills, made = _in_a_room(setting, folder), setting.experiment
    _refuse_another_room(folder, domain, setting, skills)
    wanted = parse_goal(goal or getattr(made.task.options, "goal", ""), skills.space)
    planner = Planner(domain, skills.space, wanted)
    if not (found := planner.plan(planner.start)):
        frames = (each.skill.abstraction.frame for each in skills.loaded)
        raise planner.refusal(dict(zip(skills.names, frames, strict=True)))
    seconds = [action.effect.seconds for action in found.actions]
    if sum(seconds[:-1]) >= last_start_s(most_s := made.limits.settings.max_trial_s):
        raise InputError(
            f"the plan takes about {sum(seconds):.0f} s, which {most_s:g} s leaves no room for. Nothing has moved",
            "limits.max_trial_s",
        )
    chance, reward = planner.prospect(planner.start)
    planned = Planned(
        goal=", ".join(each.text for each in wanted),
        plan=tuple(action.operator.skill for action in found.actions),
        success_chance=round(chance, 3),
        straight_chance=round(found.chance, 3),
        expected_reward=round(reward, 3),
    )
    write_whole(folder.path / "problem.pddl", pddl.problem(domain, sorted(found.last)).encode())
    if target.port is not None:
        target.progress.say(planned.describe(made.task.unit))
    seed = secrets.randbits(32) if seed is None else seed
    try:
        if trials:
            with setting.trials(skills, lambda _: Follower(planner, skills.names), target) as (policy, run):
                for episode, follower in run([(_PLANNED, seed, trial) for trial in range(trials)]):
                    attempts = (*planned.attempts, _attempt(policy, episode, follower))
                    planned = planned.model_copy(update={"attempts": attempts, "ran_on": made.ran_on})
    finally:
        folder.add_plan(planned)
    if animation and episode.trace:
        from robotrl.reporting.animation import animate

        write_whole(Path(animation), animate(made.model, episode.trace))
    return planned.model_dump(mode="json", exclude={"format"}) | {
        "unit": made.task.unit,
        "success_rate": float(np.mean([each.success for each in planned.attempts])) if trials else None,
        "report": str(runs.write_report([folder.path])) if reported else None,
        "read": target.files_read(made),
    }


def _attempt(policy: Sequencer, episode: Episode, follower: Agent) -> Attempt:
    done = policy.executions(episode, 0)
    assert isinstance(follower, Follower)
    return Attempt(
        success=follower.success and not episode.limit,
        skills=tuple(each.skill for each in done),
        replans=max(follower.replans, 0),
        reward=round(sum(each.reward for each in done), 3),
        detail=f"{episode.limit}: {episode.detail}" if episode.limit else follower.detail,
    )


def _in_a_room(setting: Setting, folder: SkillFolder) -> Skills:
    if not setting.experiment.model.objects or setting.experiment.model.mount_m is None:
        raise InputError("symbols stand for the states of objects round an arm; list some under task.objects")
    return setting.skills(folder.skills())


def _refuse_another_room(folder: SkillFolder, domain: Domain, setting: Setting, skills: Skills) -> None:
    if folder.origin().model.objects != setting.experiment.model.objects:
        raise InputError(
            f"the symbols in {folder.path} are of other objects, places or wiring. "
            "Learn this room's with `robotrl symbols DIR --config CONFIG --out NEW`"
        )
    variables = {name for each in domain.symbols for name in each.variables}
    if variables != set(skills.space.state_names) or {each.skill for each in domain.operators} - set(
        skills.names
    ):
        raise InputError(f"the symbols in {folder.path} are of other skills; run `robotrl symbols` again")
