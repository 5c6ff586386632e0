"""From executions of skills to symbols, and to operators over them (Konidaris, Kaelbling and Lozano-Pérez 2018).

Variables that always change together form a factor. A symbol is a density over one factor: an outcome's ends, or the
trials' starts. An operator is a skill's outcomes, for states drawn from one combination of symbols.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import KernelDensity

from robotrl.errors import InputError
from robotrl.learn.hierarchy.partitions import Partitioned, clusters, partition
from robotrl.policies.skills.goals import conditions
from robotrl.policies.skills.workspace import Workspace
from robotrl.store.skills import Domain, Effect, Execution, Operator, Symbol
from robotrl.types import Array

BANDWIDTH = 0.05  # this and other distances are in units of resolution
_SAME, _NEAR = 0.6, 2.5
_KEPT, _DRAWN = 60, 200  # samples of each symbol
_SLIGHT = 0.02  # a smaller chance is the kernels' blur
_MAX_STATES = 20_000

Key = tuple[tuple[int, int], ...]  # some factors, each with one of its symbols


@dataclass
class _Factor:
    groups: list[int]
    columns: list[int]
    symbols: list[Array] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)

    def symbol(self, states: Array, origin: str) -> int:
        """A new one, unless one that is known is nearly the same. A lone state goes to the nearest."""
        samples = states[:, self.columns]
        near = [cdist(samples, known).min() for known in self.symbols if len(samples) == 1]
        if min(near, default=np.inf) < _NEAR:
            return int(np.argmin(near))
        for number, known in enumerate(self.symbols):
            spread = np.sqrt(known.var(axis=0).sum())
            if np.linalg.norm(known.mean(axis=0) - samples.mean(axis=0)) < max(_SAME, min(spread, 1.0)):
                self.symbols[number] = np.vstack([known, samples])
                return number
        self.symbols.append(samples)
        self.origins.append(origin)
        return len(self.symbols) - 1


def drawn(samples: Array, count: int = _DRAWN) -> Array:
    return np.asarray(KernelDensity(bandwidth=BANDWIDTH).fit(samples).sample(count, random_state=0))


def learn_domain(space: Workspace, executions: Sequence[Execution]) -> Domain:
    names, scales = space.state_names, space.scales(space.state_names)
    groups = [[names.index(name) for name in own] for own in space.groups.values()]
    firsts = np.array([next(own).before for _, own in groupby(executions, lambda each: each.trial)]) / scales
    executions = [each for each in executions if not each.outdated]
    before = np.array([each.before for each in executions]) / scales
    after = np.array([each.after or np.full(len(names), np.nan) for each in executions]) / scales
    ran, skills = np.array([each.skill for each in executions]), dict[str, Partitioned]()
    for skill in dict.fromkeys(ran.tolist()):
        could = np.array([skill in each.could_begin for each in executions])
        skills[skill] = partition(before[ran == skill], after[ran == skill], groups, before, could)
    factors = _factors(groups, skills)
    start = tuple(_start(factor, firsts) for factor in factors)
    effects: dict[str, list[tuple[Key | None, float, float]]] = {
        skill: [(None, 0.0, 0.0)] * len(own.outcomes) for skill, own in skills.items()
    }
    # The common outcomes found the symbols, and the rare ones join them where they can.
    every = [(skill, at, outcome) for skill, own in skills.items() for at, outcome in enumerate(own.outcomes)]
    for skill, at, outcome in sorted(every, key=lambda entry: -len(entry[2].members)):
        if outcome.mask is not None:
            rows = np.flatnonzero(ran == skill)[outcome.members]
            changed = [number for number, factor in enumerate(factors) if factor.groups[0] in outcome.mask]
            adds = tuple(
                (number, factors[number].symbol(after[rows], f"after_{skill}")) for number in changed
            )
            reward, seconds = np.mean(
                [(executions[row].reward, executions[row].seconds) for row in rows], axis=0
            )
            effects[skill][at] = adds, reward, seconds
    symbols = _named(space, factors)
    operators = _Operators(factors, symbols, skills, effects).reachable_from(start)
    return Domain(
        symbols=tuple(symbol for own in symbols for symbol in own),
        start=tuple(own[number].name for own, number in zip(symbols, start, strict=True)),
        operators=tuple(operators),
    )


def _factors(groups: list[list[int]], skills: dict[str, Partitioned]) -> list[_Factor]:
    masks = [outcome.mask or () for own in skills.values() for outcome in own.outcomes]
    together = defaultdict[object, list[int]](list)
    for group in range(len(groups)):
        together[tuple(at for at, mask in enumerate(masks) if group in mask) or group].append(group)
    return [_Factor(own, [at for group in own for at in groups[group]]) for own in together.values()]


def _start(factor: _Factor, firsts: Array) -> int:
    """A real room is not always put back alike. The usual start is the commonest."""
    labels = clusters(firsts[:, factor.columns], 1.5)
    starts = [factor.symbol(firsts[labels == label], "start") for label, _ in Counter(labels).most_common()]
    return starts[0]


def _named(space: Workspace, factors: list[_Factor]) -> list[list[Symbol]]:
    """After the word of a goal that it meets, or else after where it was first seen. PDDL takes only plain names."""
    named, seen = [], Counter[str]()
    for factor in factors:
        variables = [space.state_names[at] for at in factor.columns]
        owner, own = "_".join(list(space.groups)[group] for group in factor.groups), []
        worded = [each for each in conditions(space) if list(each.variables) == variables]
        for samples, origin in zip(factor.symbols, factor.origins, strict=True):
            kept = samples[:: -(-len(samples) // _KEPT)] * space.scales(variables)
            known = dict(zip(variables, kept.T, strict=True))
            words = [
                each.text.partition("=")[2] for each in worded if each.holds(known, space.usual_poses).all()
            ]
            seen[name := plain(f"{owner}_{(*words, origin)[0]}")] += 1
            name += f"-{seen[name]}" * (seen[name] > 1)
            own.append(
                Symbol(name=name, factor=owner, variables=tuple(variables), samples=kept.round(5).tolist())
            )
        named.append(own)
    return named


def plain(name: str) -> str:
    text = "".join(c if c.isascii() and c.isalnum() else "_" for c in name.lower())
    return text if text[:1].isalpha() else f"s{text}"


class _Operators:
    def __init__(
        self,
        factors: list[_Factor],
        symbols: list[list[Symbol]],
        skills: dict[str, Partitioned],
        effects: dict[str, list[tuple[Key | None, float, float]]],
    ) -> None:
        self._factors, self._symbols, self._skills, self._effects = factors, symbols, skills, effects
        rng = np.random.default_rng(0)
        self._drawn = [[rng.permutation(drawn(samples)) for samples in factor.symbols] for factor in factors]
        self._found: dict[str, dict[Key, tuple[tuple[float, ...], float]]] = {skill: {} for skill in skills}

    def reachable_from(self, start: tuple[int, ...]) -> Iterator[Operator]:
        """Only for the combinations of symbols that the skills can bring about."""
        read = {
            skill: [at for at, factor in enumerate(self._factors) if own.columns & set(factor.columns)]
            for skill, own in self._skills.items()
        }
        states, met = [start], {start}
        for state in states:
            if len(states) > _MAX_STATES:
                raise InputError(
                    f"the symbols make over {_MAX_STATES} states; use fewer objects", "task.objects"
                )
            for skill, found in self._found.items():
                if (key := tuple((at, state[at]) for at in read[skill])) not in found:
                    found[key] = self._chances(skill, key)
                for chance, (adds, _, _) in zip(found[key][0], self._effects[skill], strict=False):
                    if (
                        chance
                        and (then := tuple((dict(enumerate(state)) | dict(adds or ())).values())) not in met
                    ):
                        met.add(then)
                        states.append(then)
        seen = Counter[str]()
        for skill, found in self._found.items():
            for key, (chances, tried) in _general(found).items():
                if effects := self._merged(skill, key, chances):
                    seen[name := plain(skill)] += 1
                    yield Operator(
                        name=f"{name}-{seen[name]}",
                        skill=skill,
                        needs=self._names(key),
                        effects=effects,
                        executions=round(tried, 1),
                    )

    def _chances(self, skill: str, key: Key) -> tuple[tuple[float, ...], float]:
        """Of each outcome, and last of not being able to begin. There are none if that is the likelier."""
        states = np.zeros((_DRAWN, sum(len(factor.columns) for factor in self._factors)))
        for at, symbol in key:
            states[:, self._factors[at].columns] = self._drawn[at][symbol]
        begins, shares, tried = self._skills[skill].chances(states)
        chances = np.append(begins * shares, 1 - begins)
        chances[chances < min(_SLIGHT, 0.5 / tried)] = 0.0
        return (tuple((chances / chances.sum()).round(3).tolist()), tried) if begins > 0.5 else ((), 0.0)

    def _merged(self, skill: str, key: Key, chances: tuple[float, ...]) -> tuple[Effect, ...]:
        """Outcomes that come to the same symbols are one effect. There are none if it never changes anything."""
        parts = defaultdict[Key, list[tuple[float, float, float]]](list)
        for chance, (adds, reward, seconds) in zip(
            chances, [*self._effects[skill], ((), 0.0, 0.0)], strict=False
        ):
            if chance and adds is not None:
                parts[tuple(pair for pair in adds if pair not in key)].append((chance, reward, seconds))
        effects = []
        # Rounding must not bring the sum over one.
        whole = max(sum(chances), 1.0) * (1 + 1e-9)
        for adds, own in parts.items():
            shares, *rest = np.transpose(own)
            reward, seconds = np.average(rest, axis=1, weights=shares).round(3)
            chance = min(np.floor(1e6 * shares.sum() / whole + 0.01) / 1e6, 1.0)
            effects.append(Effect(chance=chance, adds=self._names(adds), reward=reward, seconds=seconds))
        return tuple(sorted(effects, key=lambda each: -each.chance)) if any(parts) else ()

    def _names(self, key: Key) -> tuple[str, ...]:
        return tuple(self._symbols[at][symbol].name for at, symbol in key)


def _general(found: dict[Key, tuple[tuple[float, ...], float]]) -> dict[Key, tuple[tuple[float, ...], float]]:
    """Leave a factor out of each precondition where its symbol makes no difference."""
    for factor in sorted({at for key in found for at, _ in key}, reverse=True):
        alike = defaultdict[Key, list[Key]](list)
        for key in found:
            alike[tuple(pair for pair in key if pair[0] != factor)].append(key)
        for shorter, keys in alike.items():
            # It must not come to overlap an operator that has been shortened in another way.
            others = (key for key in found if key not in keys and _compatible(key, shorter))
            if len({found[key][0] for key in keys}) == 1 and not any(True for _ in others):
                found[shorter] = min([found.pop(key) for key in keys], key=lambda entry: entry[1])
    return found


def _compatible(first: Key, second: Key) -> bool:
    known = dict(first)
    return all(known.get(at, symbol) == symbol for at, symbol in second)
