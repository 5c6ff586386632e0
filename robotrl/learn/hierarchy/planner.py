"""Plan for a goal over learnt symbols, say how that will go, and follow the plan on a robot.

jupyddl searches the determinised domain. Where a skill ends otherwise than planned, it searches again from there.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import jupyddl
import numpy as np

from robotrl.errors import InputError
from robotrl.learn.hierarchy.pddl import Action, cost, determinised, replaced
from robotrl.learn.hierarchy.sequencing import Situation
from robotrl.policies.skills.goals import Condition, met, variables_of
from robotrl.policies.skills.workspace import Workspace
from robotrl.store.skills import Domain, Symbol
from robotrl.types import Array

MAX_REPLANS = 4
_MEETS = 0.5  # symbols meet a goal if more of their samples do
_NEAR = 0.8  # of a state to a symbol's nearest sample, in units of resolution
_DRAWN = 100
_DONE = "goal met"

Symbols = frozenset[str]


class Plan(NamedTuple):
    actions: tuple[Action, ...]
    last: Symbols  # those of its last state that the goal speaks of
    meets: float  # the chance that they meet it

    @property
    def chance(self) -> float:
        return self.meets * float(np.prod([action.effect.chance for action in self.actions]))


class Planner:
    def __init__(self, domain: Domain, space: Workspace, goal: list[Condition]) -> None:
        self.domain, self.space, self.goal, self.start = domain, space, goal, frozenset(domain.start)
        self._factors: dict[str, list[Symbol]] = {}
        for symbol in domain.symbols:
            self._factors.setdefault(symbol.factor, []).append(symbol)
        self._samples = {each.name: np.array(each.samples) for each in domain.symbols}
        self._actions = {action.name: action for action in determinised(domain)}
        self._goals = dict(self._meeting(goal))
        self._ids = {name: number for number, name in enumerate([*self._samples, _DONE])}
        operators = [
            self._operator(name, operator.needs, effect.adds, price)
            for name, operator, effect, price in self._actions.values()
        ]
        operators += [
            self._operator(_DONE, last, [_DONE], cost(chance)) for last, chance in self._goals.items()
        ]
        self._task = jupyddl.Task(
            "goal",
            tuple(self._ids),
            frozenset(),
            frozenset([self._ids[_DONE]]),
            tuple(operators),
            metric_cost=True,
        )
        self.plan = cache(self._plan)
        self.prospect = cache(self._prospect)

    def _plan(self, state: Symbols) -> Plan | None:
        found = jupyddl.solve_task(replace(self._task, init=frozenset(map(self._ids.get, state))), "dijkstra")
        if not found.solved:
            return None
        *steps, ending = found.plan
        last = frozenset(self._task.facts[fact] for fact in ending.precond)
        return Plan(tuple(self._actions[step.name] for step in steps), last, self._goals[last])

    def _prospect(self, state: Symbols, replans: int = MAX_REPLANS) -> tuple[float, float]:
        """The chance of meeting the goal from here, and the expected reward, with so many new plans allowed."""
        if replans < 0 or not (plan := self.plan(state)):
            return 0.0, 0.0
        on_course, chance, reward = 1.0, 0.0, 0.0
        for action in plan.actions:
            planned, kept = self.after(state, action.effect.adds), 0.0
            for effect in action.operator.effects:
                share, then = on_course * effect.chance, self.after(state, effect.adds)
                later = (0.0, 0.0) if then == planned else self.prospect(then, replans - 1)
                kept += share * (then == planned)
                chance, reward = chance + share * later[0], reward + share * (effect.reward + later[1])
            state, on_course = planned, kept
        return min(chance + on_course * plan.meets, 1.0), reward

    def after(self, state: Symbols, adds: Sequence[str]) -> Symbols:
        return state.difference(replaced(self.domain, adds)).union(adds)

    def recognise(self, state: Array, expected: Symbols) -> Symbols:
        """Of each factor, the symbol that was expected if it fits, since symbols may overlap. Else the nearest."""
        values, found = dict(zip(self.space.state_names, state, strict=True)), []
        for symbols in self._factors.values():
            here, scales = (
                [values[name] for name in symbols[0].variables],
                self.space.scales(symbols[0].variables),
            )
            away = {
                s.name: np.linalg.norm((self._samples[s.name] - here) / scales, axis=1).min() for s in symbols
            }
            found.append(
                min(away, key=lambda name: 0 if name in expected and away[name] < _NEAR else away[name])
            )
        return frozenset(found)

    def refusal(self, frames: dict[str, str | None]) -> InputError:
        """Why there is no plan from the start. `frames` are the skills' objects."""
        lacks = []
        for condition in self.goal:
            if Planner(self.domain, self.space, [condition]).plan(self.start):
                continue
            name = condition.variables[0].partition(".")[0]
            own = [skill for skill, frame in frames.items() if frame == name]
            cure = f"{', '.join(own)} never did" if own else f"none works {name}; demonstrate one"
            if name in self.space.objects and (keys := self.space.objects[name].unlocked_by) and own:
                idle = [key for key in keys if key not in frames.values()]
                cure += f", and none works {' or '.join(idle)}, which unlocks it" * bool(idle)
            lacks.append(f"no skill was seen to bring about {condition.text} ({cure})")
        for pair in () if lacks else itertools.combinations(self.goal, 2):
            if not Planner(self.domain, self.space, list(pair)).plan(self.start):
                lacks.append(f"no order of skills leaves both {pair[0].text} and {pair[1].text}")
        why = "; ".join(lacks[:5]) or "no order of skills leaves all its conditions true at once"
        return InputError(f"the goal is out of reach, so nothing has moved: {why}")

    def _meeting(self, goal: list[Condition]) -> Iterator[tuple[Symbols, float]]:
        """Each combination of symbols whose states meet the goal, with the chance that they do."""
        rng, wanted = np.random.default_rng(0), set(variables_of(goal))
        drawn = {name: rng.choice(samples, _DRAWN) for name, samples in self._samples.items()}
        partial: list[tuple[list[str], dict[str, Array], float]] = [([], {}, 1.0)]
        for symbols in self._factors.values():
            if wanted.isdisjoint(symbols[0].variables):
                continue
            longer = []
            for (names, known, _), symbol in itertools.product(partial, symbols):
                known = known | dict(zip(symbol.variables, drawn[symbol.name].T, strict=True))
                held = [
                    each.holds(known, self.space.usual_poses)
                    for each in goal
                    if known.keys() >= set(each.variables)
                ]
                if (chance := float(np.mean(np.all(held, axis=0)))) > _MEETS:
                    longer.append(([*names, symbol.name], known, chance))
            partial = longer
        return ((frozenset(names), chance) for names, _, chance in partial)

    def _operator(self, name: str, needs: Symbols | Sequence[str], adds: Sequence[str], price: int) -> object:
        parts = (needs, adds, replaced(self.domain, adds))
        return jupyddl.Operator(
            name, *(frozenset(self._ids[each] for each in part) for part in parts), cost=price
        )


class Follower:
    """The agent that carries a plan out."""

    def __init__(self, planner: Planner, skills: Sequence[str]) -> None:
        self._planner, self._skills = planner, skills
        self._expected, self._left = planner.start, list[Action]()
        self.replans, self.success, self.detail = -1, False, "the trial's time ran out"

    def choose(self, now: Situation) -> int | None:
        planner = self._planner
        if met(planner.goal, planner.space, now.reading):
            self.replans, self.success, self.detail = max(self.replans, 0), True, ""
            return None
        state = planner.recognise(now.state, self._expected)
        if state != self._expected or not self._begins(now):
            if self.replans == MAX_REPLANS:
                self.detail = f"it had planned again {MAX_REPLANS} times"
                return None
            self.replans += 1
            self._left = self._new_plan(state, now)
            if not self._left:
                self.detail = f"no plan leads on from {', '.join(sorted(state))}"
                return None
        action = self._left.pop(0)
        self._expected = planner.after(state, action.effect.adds)
        return self._skills.index(action.operator.skill)

    def _begins(self, now: Situation) -> bool:
        return bool(self._left and now.may_begin[self._skills.index(self._left[0].operator.skill)])

    def _new_plan(self, state: Symbols, now: Situation) -> list[Action]:
        """If its first skill may not begin after all, the best plan that opens with one that may."""
        planner = self._planner
        self._left = list(plan.actions) if (plan := planner.plan(state)) else []
        if not self._left or self._begins(now):
            return self._left
        detours = [
            [action, *rest.actions]
            for action in determinised(planner.domain)
            if state.issuperset(action.operator.needs)
            and now.may_begin[self._skills.index(action.operator.skill)]
            and (rest := planner.plan(planner.after(state, action.effect.adds)))
        ]
        return min(detours, key=lambda actions: sum(each.cost for each in actions), default=[])
