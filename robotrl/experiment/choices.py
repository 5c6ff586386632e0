"""A value policy, with the choices that its options ask for."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robotrl.config.schema import Part, validate
from robotrl.errors import InputError, suggest
from robotrl.experiment.registry import POLICIES, find_part
from robotrl.policies.base import Policy
from robotrl.policies.skills.format import SkillSet, StoredPolicy, read_skills, skill_file
from robotrl.policies.steerable import Steerable
from robotrl.policies.values.choices import Choices, Commands, JointMoves
from robotrl.policies.values.policy import Values, refuse_beyond_memory
from robotrl.policies.values.skills import Loaded, Skills
from robotrl.policies.values.subgoals import Subgoals, find_options
from robotrl.robot.joint_signals import joint_signals
from robotrl.robot.spec import RobotSpec
from robotrl.store.folder import RunFolder
from robotrl.store.records import Tried
from robotrl.tasks.base import Task
from robotrl.tasks.external import ExternalEnv
from robotrl.types import Array, Json, vec3

_MAX_SKILLS_BYTES = 100_000_000
_MOVEMENT = {"movement": "robotrl.policies.skills.movement:Movement"}
_PACE = 0.8  # of a drivable gait's top speeds
_WAYS = {
    "stand": (0, 0, 0),
    "forward": (1, 0, 0),
    "backward": (-1, 0, 0),
    "left": (0, 1, 0),
    "right": (0, -1, 0),
    "turn_left": (0, 0, 1),
    "turn_right": (0, 0, -1),
}
_SKILL_S, _EFFORT_S = 0.5, 0.1
_MOVE_SPEED = 0.5  # of the servo's free speed, on average


def read_choices(task: Task, spec: RobotSpec, options: Any) -> Json:
    """What a run must store, so that it needs neither the skills' files nor the explored run again."""
    for name, (low, high) in options.ranges.items():
        least, most = spec.commands.get(name, (low, high))
        if low < least or high > most:
            raise InputError(
                f"keep this within the limits, {least:.3g} to {most:.3g}", f"policy.ranges.{name}"
            )
    paths = {"": options.skills} if isinstance(options.skills, str) else options.skills
    files = {name: skill_file(path) for name, path in paths.items()}
    if sum(path.stat().st_size for path in files.values() if path.is_file()) > _MAX_SKILLS_BYTES:
        raise InputError(
            f"these files come to over {_MAX_SKILLS_BYTES / 1e6:g} MB; name fewer", "policy.skills"
        )
    return {
        "skills": {
            name: read_skills(path, _key(name)).model_dump(mode="json") for name, path in files.items()
        },
        "levels": _levels(spec),
        "options": _found_options(task, spec, options) if options.subgoals else [],
    }


def value_policy(spec: RobotSpec, options: Any, files: Json, features: str, folder: Path) -> Values:
    """`features` are the searcher's usual ones."""
    for name in options.ranges.keys() - spec.commands.keys():
        raise InputError(f"no such command; {suggest(name, spec.commands)}", f"policy.ranges.{name}")
    if files["levels"] != _levels(spec):
        raise InputError("this policy was learnt over other states; keep the task's size as it was", "task")
    model, ranges = spec.model, dict(spec.commands) | options.ranges
    moves_joints = model.command.sets_pose and not files["skills"]
    usual_s = _SKILL_S if files["skills"] else _EFFORT_S
    if moves_joints:
        refuse_beyond_memory("table", options.levels, 2 * len(ranges))
        strides = np.ptp(list(ranges.values()), axis=1) / (options.levels - 1)
        usual_s = float((strides / model.figure("free_speed_rad_s")).max()) / _MOVE_SPEED + 0.1
        usual_s *= options.slowness or 1.0
    tick = max(round((options.move_s or usual_s) / spec.period_s), 1)
    choices: Choices
    if moves_joints:
        choices = JointMoves(spec, ranges, options.levels, tick)
    else:
        view = spec.view or joint_signals(spec, ("position", "velocity"))
        if files["skills"]:
            skills: dict[str, Loaded] = {}
            for name, data in files["skills"].items():
                known = validate(SkillSet, data, _key(name))
                skills |= load_skills(spec, known.named(name) if name else known, _key(name), folder)
            choices = Skills(spec, view, skills, tick)
        else:
            choices = (
                Subgoals(spec, view, files["options"])
                if files["options"]
                else Commands(spec, view, ranges, tick)
            )
    features = options.features or ("table" if all(signal.levels for signal in choices.signals) else features)
    # These are stored, so that other limits do not change what the weights mean.
    return Values(
        spec,
        options.model_copy(update={"features": features, "ranges": ranges, "move_s": tick * spec.period_s}),
        choices,
    )


def _levels(spec: RobotSpec) -> list[int]:
    return [signal.levels for signal in spec.view.signals] if spec.view else []


def load_skills(spec: RobotSpec, known: SkillSet, key: str, folder: Path) -> dict[str, Loaded]:
    """A drivable gait that is given whole becomes a skill for each way that it can go, and one for standing."""
    if list(known.joints) != spec.model.names:
        raise InputError(f"this was learnt on another robot, whose joints are {', '.join(known.joints)}", key)
    policies = {name: _stored_policy(spec, each, key, folder) for name, each in known.policies.items()}
    loaded = {}
    for name, skill in known.skills.items():
        policy, params = policies[skill.policy]
        if not isinstance(policy, Steerable) or skill.command:
            loaded[name] = Loaded(skill, policy, params)
            continue
        for way, shares in _WAYS.items():
            command = policy.envelope(params).commands(_PACE * np.array(shares))
            if command.any() or not any(shares):
                told = skill.model_copy(update={"command": vec3(command.round(4))})
                loaded[f"{name}.{way}".lstrip(".")] = Loaded(told, policy, params)
    return loaded


def _stored_policy(spec: RobotSpec, stored: StoredPolicy, key: str, folder: Path) -> tuple[Policy, Array]:
    part = validate(Part, stored.policy, key)
    kind, options = find_part(key, part, POLICIES | _MOVEMENT, Policy, folder)
    if spec.model.command not in kind.commands:
        raise InputError(
            f"{part.name} cannot give the {spec.model.command} commands that this robot takes", key
        )
    if issubclass(kind, Steerable):
        spec = replace(spec, layout=spec.layout.extended({"command": 3}))
    if issubclass(kind, Values):
        policy: Policy = value_policy(spec, options, stored.files or {}, "table", folder)
    else:
        policy = kind(spec, options, *[stored.files] * (stored.files is not None))
    if policy.weight_count:
        raise InputError("a network cannot be a skill; name a policy with named parameters", key)
    if policy.parameters.names != list(stored.params):
        raise InputError("its parameters do not fit this robot and task; learn it again here", key)
    return policy, np.array(list(stored.params.values()))


def _key(name: str) -> str:
    return f"policy.skills.{name}".rstrip(".")


def _found_options(task: Task, spec: RobotSpec, options: Any) -> list[Json]:
    levels = _levels(spec)
    if not (isinstance(task, ExternalEnv) and all(levels) and spec.model.command.discrete):
        raise InputError(
            "subgoals need an environment whose states and actions are both discrete", "policy.subgoals"
        )
    shape = math.prod(levels), len(spec.commands)
    refuse_beyond_memory("table", *shape)
    seen = (
        _seen_in(RunFolder(Path(options.explored_in)), task, levels)
        if options.explored_in
        else task.chances()
    )
    if seen is None:
        raise InputError(
            "this environment's transitions are not known; name an earlier run of it in policy.explored_in",
            "policy.subgoals",
        )
    return find_options(shape, *seen, options.subgoals)


def _seen_in(run: RunFolder, task: ExternalEnv, levels: list[int]) -> tuple[np.ndarray, np.ndarray]:
    traces = [run.trace(record) for record in run.records() if isinstance(record, Tried) and record.traced]
    fits = run.header.model.name == task.spec.model.name and all(
        (trace.observations < levels).all() for trace in traces
    )
    if not (traces and fits):
        raise InputError(f"{run.path} holds no trials of this environment", "policy.explored_in")
    states = [np.ravel_multi_index(tuple(trace.observations.astype(int).T), levels) for trace in traces]
    pairs = [
        at[:-1] * len(task.spec.commands) + trace.applied.argmax(axis=1)
        for at, trace in zip(states, traces, strict=True)
    ]
    return np.concatenate(pairs), np.concatenate([at[1:] for at in states])
