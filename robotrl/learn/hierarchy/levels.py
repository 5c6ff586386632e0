"""Successive abstract models of a finite, deterministic world, each built from options on the last (Konidaris 2016).

States of a level from which every option ends alike are one state of the next, if some option ends among them. A query
is answered at the highest level whose states can express both its start and its goal.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from robotrl.errors import InputError

_NEVER = float("inf")


@dataclass(frozen=True)
class Subgoal:
    """An option: from wherever it can, it takes the cheapest way into these states of the world."""

    name: str
    states: Collection[int]
    using: Collection[str] | None = None  # the choices of the level below that it may make; by default all


class Step(NamedTuple):
    choice: str
    then: int
    cost: float


Policy = dict[int, Step]  # for the states that are not yet at the goal


@dataclass(frozen=True)
class Level:
    groundings: list[int]  # for each state, the world's states that it stands for, as bits
    steps: list[list[Step]]
    options: Mapping[str, tuple["Level", Policy]]  # how each choice that is no action of the world is made

    @cached_property
    def beyond(self) -> int:
        """The world's states that it cannot express."""
        return ~sum(self.groundings)

    def solve(self, goal: int, using: Collection[str] | None = None) -> Policy:
        """By value iteration: each state's best step toward those that lie wholly within the goal."""
        costs = [_NEVER if grounding & ~goal else 0.0 for grounding in self.groundings]
        policy: Policy = {}
        changed = True
        while changed:
            changed = False
            for state, steps in enumerate(self.steps):
                for step in steps:
                    if step.cost + costs[step.then] < costs[state] and (not using or step.choice in using):
                        costs[state], policy[state], changed = step.cost + costs[step.then], step, True
        return policy

    def state_of(self, world: int) -> int:
        return next(state for state, grounding in enumerate(self.groundings) if grounding >> world & 1)

    def actions(self, policy: Policy, observe: Callable[[], int]) -> Iterator[str]:
        """The world's own actions, until the policy has nothing more to do."""
        while step := policy.get(self.state_of(observe())):
            if step.choice in self.options:
                below, inner = self.options[step.choice]
                yield from below.actions(inner, observe)
            else:
                yield step.choice


class Answer(NamedTuple):
    number: int  # of the level that answered
    level: Level
    policy: Policy

    def actions(self, observe: Callable[[], int]) -> Iterator[str]:
        """Take each action before asking for the next. `observe` gives the world's state."""
        return self.level.actions(self.policy, observe)


class Bits(int):
    """A set of the world's states, as one number."""


def bits(states: Iterable[int] | int) -> Bits:
    """Of one state, or of many. A query that is asked often may be given so."""
    if isinstance(states, Bits):
        return states
    return Bits(sum(1 << int(state) for state in (set(states) if isinstance(states, Iterable) else [states])))


class Hierarchy:
    def __init__(self, moves: Sequence[Mapping[str, tuple[int, float]]]) -> None:
        """For each state of the world, where each action leads, and its cost."""
        steps = [[Step(action, *led) for action, led in own.items()] for own in moves]
        if any(not (step.cost > 0 and 0 <= step.then < len(moves)) for own in steps for step in own):
            raise InputError("every move must cost more than nothing, and lead to one of the states")
        self.levels = [Level([1 << state for state in range(len(moves))], steps, {})]

    def add_level(self, subgoals: Sequence[Subgoal]) -> None:
        below = self.levels[-1]
        options = {each.name: (below, below.solve(bits(each.states), each.using)) for each in subgoals}
        if idle := [name for name, (_, policy) in options.items() if not policy]:
            raise InputError(f"the option {idle[0]} can begin nowhere in level {len(self.levels) - 1}")
        steps = [
            [_followed(name, policy, state) for name, (_, policy) in options.items() if state in policy]
            for state in range(len(below.steps))
        ]
        alike, ends = defaultdict[object, list[int]](list), {step.then for own in steps for step in own}
        for state, own in enumerate(steps):
            alike[tuple(step[:2] for step in own)].append(state)
        blocks = [block for block in alike.values() if ends.intersection(block)]
        number = {state: at for at, block in enumerate(blocks) for state in block}
        self.levels.append(
            Level(
                [sum(below.groundings[state] for state in block) for block in blocks],
                [
                    [
                        Step(
                            same[0].choice, number[same[0].then], sum(step.cost for step in same) / len(same)
                        )
                        for same in zip(*(steps[state] for state in block), strict=True)
                    ]
                    for block in blocks
                ],
                options,
            )
        )

    def flattened(self) -> Level:
        """The world's own states, with every level's options among the choices, each where its level allows."""
        base, steps = self.levels[0], [list(own) for own in self.levels[0].steps]
        options: dict[str, tuple[Level, Policy]] = {}
        for level in self.levels[1:]:
            options |= level.options
            for world, own in enumerate(steps):
                own += [
                    self._grounded(level, name, world)
                    for name, (below, policy) in level.options.items()
                    if any(below.groundings[state] >> world & 1 for state in policy)
                ]
        return replace(base, steps=steps, options=options)

    def plan(self, starts: Iterable[int] | int, goals: Iterable[int] | int) -> Answer | None:
        """From each of these states to any of those. None if some start has no way there."""
        start, goal = bits(starts), bits(goals)
        for number in range(len(self.levels) - 1, -1, -1):
            level = self.levels[number]
            if not start & level.beyond:
                policy = level.solve(goal)
                for state, grounding in enumerate(level.groundings):
                    if grounding & start and grounding & ~goal and state not in policy:
                        break
                else:
                    return Answer(number, level, policy)
        return None

    def _grounded(self, level: Level, name: str, world: int) -> Step:
        (below, policy), reached = level.options[name], Step(name, world, 0.0)
        for action in below.actions(policy, lambda: reached.then):  # noqa: B023 (it is to see each new state)
            step = next(step for step in self.levels[0].steps[reached.then] if step.choice == action)
            reached = Step(name, step.then, reached.cost + step.cost)
        return reached


def _followed(name: str, policy: Policy, state: int) -> Step:
    cost = 0.0
    while step := policy.get(state):
        state, cost = step.then, cost + step.cost
    return Step(name, state, cost)
