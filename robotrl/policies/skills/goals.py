"""What is wanted of a room, such as `drawer=shut, block=in drawer`."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from robotrl.errors import InputError, suggest
from robotrl.policies.skills.workspace import Workspace, own_variables
from robotrl.robot.objects import SceneObject, to_frame
from robotrl.types import Array

MAX_CONDITIONS = 20
_NEAR_AN_END = 0.25  # of a drawer's stroke
_COMPARISON = re.compile(r"([\w.]+) ?([<>]) ?([-+]?(?:\d+\.?\d*|\.\d+))")
_ALSO = {"closed": "shut"}

# From variables by name, and each object's pose, to where it holds.
Test = Callable[[Mapping[str, Array], Mapping[str, Array]], np.ndarray]


@dataclass(frozen=True)
class Condition:
    text: str
    variables: tuple[str, ...]
    holds: Test


def conditions(space: Workspace) -> Iterator[Condition]:
    """All that have a word."""
    for name, each in space.objects.items():
        if variable := each.state_channel:
            drawer, full = each.kind == "drawer", 1.0 if each.spring_n else each.stroke
            margin = _NEAR_AN_END if drawer else 0.5
            yield _compared(f"{name}={'shut' if drawer else 'off'}", variable, "<", margin * full)
            yield _compared(f"{name}={'open' if drawer else 'on'}", variable, ">", (1 - margin) * full)
        for other in space.objects.values() if each.loose else ():
            if other.kind in ("drawer", "socket"):
                yield _placed(each, "in", other)
            if other.kind in ("drawer", "box"):
                yield _placed(each, "on", other)


def parse_goal(text: str, space: Workspace, key: str = "") -> list[Condition]:
    known, goal = {each.text: each for each in conditions(space)}, []
    if not 0 < len(parts := [part for part in re.split("[,;]", text) if part.strip()]) <= MAX_CONDITIONS:
        raise InputError(
            f"give from 1 to {MAX_CONDITIONS} conditions, such as {', '.join(list(known)[:2])}", key
        )
    for part in parts:
        words = " ".join(part.lower().split())[:100]
        name, _, value = re.sub(" ?[=:] ?| ", "=", words, count=1).partition("=")
        compared = _COMPARISON.fullmatch(words)
        if condition := known.get(f"{name}={_ALSO.get(value, value)}"):
            goal.append(condition)
        elif compared and compared[1] in space.state_names:
            goal.append(_compared(words, compared[1], compared[2], float(compared[3])))
        elif compared:
            raise InputError(f"{words}: no such variable; {suggest(compared[1], space.state_names)}", key)
        else:
            raise InputError(f"{words} is no goal in this room; {suggest(words, known)}", key)
    return goal


def variables_of(goal: list[Condition]) -> list[str]:
    return list(dict.fromkeys(name for condition in goal for name in condition.variables))


def met(goal: list[Condition], space: Workspace, values: Array) -> bool:
    """In one reading."""
    names = variables_of(goal)
    known = dict(zip(names, space.read(names, values[None]).T, strict=True))
    poses = {name: space.pose(name, values) for name in space.objects}
    return all(condition.holds(known, poses).item() for condition in goal)


def _compared(text: str, variable: str, sign: str, value: float) -> Condition:
    compare = np.less if sign == "<" else np.greater
    return Condition(text, (variable,), lambda known, _: compare(known[variable], value))


def _placed(block: SceneObject, word: str, other: SceneObject) -> Condition:
    """Its centre is over the other's floor, below the rim; or over its top."""
    travel = other.state_channel if word == "in" else None
    floor, wall = (other.moving or other.fixed)[:2] if word == "in" else other.fixed[:1] * 2
    (low, high), top_m = np.sort(floor.points(), axis=0)[[0, -1]], wall.points()[:, 2].max()
    low[2], high[2] = (low[2], top_m) if word == "in" else (top_m, top_m + max(block.moving[0].size))

    def holds(known: Mapping[str, Array], poses: Mapping[str, Array]) -> np.ndarray:
        places = to_frame(poses[other.name], np.column_stack([known[name] for name in own_variables(block)]))
        places[:, 0] -= known[travel] if travel else 0.0
        return np.asarray(((low < places) & (places < high)).all(axis=1))

    return Condition(
        f"{block.name}={word} {other.name}", (*own_variables(block), *filter(None, [travel])), holds
    )
