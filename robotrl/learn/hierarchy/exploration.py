"""Try the skills in a room that is not known yet: go, by the transitions seen so far, to whatever has been tried least.

States are told apart by cells. A skill that may begin with the hand anywhere is counted by the objects' cell alone.
"""

from collections import Counter, deque
from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from robotrl.learn.hierarchy.sequencing import Situation
from robotrl.policies.skills.workspace import HAND
from robotrl.policies.values.skills import Skills
from robotrl.store.skills import Execution
from robotrl.types import Array, Rng

_CELL = 1.8  # a cell's radius, in units of resolution
_DETOUR = 0.3  # what each skill on the way costs, in tries
_SIMPLE, _STOPPED = 4, 20  # the tries that a reach counts for, and one that met a limit

Cell = tuple[int, ...]  # of each group of variables, the hand's first


class Explorer:
    def __init__(self, skills: Skills) -> None:
        space, self._names = skills.space, skills.names
        self._scales = space.scales(space.state_names)
        self._cuts = np.cumsum([len(names) for names in space.groups.values()])[:-1]
        self._centres: list[list[Array]] = [[] for _ in space.groups]
        regions = [each.skill.initiation for each in skills.loaded]
        self._placed = [bool(region and HAND[0] in region.variables) for region in regions]
        self._tries, self._leads = Counter[tuple[Cell, int]](), dict[tuple[Cell, int], Cell]()
        self._may: dict[Cell, list[int]] = {}
        self._count, self._budget, self._rng = 0, np.inf, np.random.default_rng(0)
        self._begun: tuple[Cell, int] | None = None

    def for_a_trial(self, rng: Rng, budget: float = np.inf) -> "Explorer":
        """A copy, which learns as it goes, until there have been so many executions in all.

        This one learns from the trial's executions afterwards.
        """
        copy = deepcopy(self)
        copy._rng, copy._budget = rng, budget
        return copy

    def learn(self, executions: Sequence[Execution]) -> None:
        for each in executions:
            cell = self._cell(np.array(each.before))
            self._may[cell] = [self._names.index(name) for name in each.could_begin if name in self._names]
            after = self._cell(np.array(each.after)) if each.after else None
            self._tried(cell, self._names.index(each.skill), after)

    def choose(self, now: Situation) -> int | None:
        here = self._cell(now.state)
        if self._begun:
            self._tried(*self._begun, here)
        if self._count >= self._budget:
            return None
        self._may[here] = np.flatnonzero(now.may_begin).tolist()
        best, choice = np.inf, None
        queue, met = deque[tuple[Cell, int, int | None]]([(here, 0, None)]), {here}
        while queue and queue[0][1] * _DETOUR < best:
            cell, steps, first = queue.popleft()
            for skill in self._rng.permutation(self._may.get(cell, [])).tolist():
                key, opening = self._key(cell, skill), skill if first is None else first
                if (cost := self._tries[key] + steps * _DETOUR) < best:
                    best, choice = cost, opening
                if (after := self._leads.get(key)) and after not in met:
                    met.add(after)
                    queue.append((after, steps + 1, opening))
        self._begun = None if choice is None else (here, choice)
        return choice

    def _tried(self, cell: Cell, skill: int, after: Cell | None) -> None:
        key = self._key(cell, skill)
        self._count += 1
        self._tries[key] += (1 if self._placed[skill] else _SIMPLE) if after else _STOPPED
        self._leads[key] = after or ()

    def _key(self, cell: Cell, skill: int) -> tuple[Cell, int]:
        return cell if self._placed[skill] else cell[1:], skill

    def _cell(self, state: Array) -> Cell:
        cell = []
        for centres, part in zip(self._centres, np.split(state / self._scales, self._cuts), strict=True):
            away = np.linalg.norm(np.reshape(centres, (-1, len(part))) - part, axis=1)
            if away.min(initial=np.inf) > _CELL:
                centres.append(part)
                away = np.append(away, 0.0)
            cell.append(int(away.argmin()))
        return tuple(cell)
