"""Split a skill into subgoal options, whose ends do not depend on their starts (Konidaris et al. 2018).

Executions are grouped into outcomes by which variables they change, and then by clusters of where those end. A decision
tree predicts the outcome from the start. Each of its leaves is a subgoal option: its path is the precondition, and its
shares are the outcomes' chances. States here are in units of resolution.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import AgglomerativeClustering
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier

from robotrl.types import Array

_LINK = 0.9  # ends that are this near belong to one cluster
_PRUNINGS = (0.8, 1.6, 3.0)  # the impurity, in executions, that a split must remove
_FAMILIAR = 2.0  # an outcome moves an object only from this near to where it was seen to
_FOLDS, _COPIES, _BLUR = 4, 8, 0.25


@dataclass
class Outcome:
    mask: tuple[int, ...] | None  # the groups of variables that it changes. None: a safety stop
    members: list[int]  # the executions that had it


@dataclass(frozen=True)
class Partitioned:
    outcomes: list[Outcome]
    initiation: DecisionTreeClassifier  # from a state, to whether the skill may begin
    which: DecisionTreeClassifier  # from a start, to the outcome
    starts: Array  # of the executions
    objects: dict[int, list[int]]  # the variables of each group but the hand's

    def chances(self, states: Array) -> tuple[float, Array, float]:
        """Over these states: the chance that it may begin, each outcome's if so, and the executions behind that."""
        begins = self.initiation.predict_proba(states) @ self.initiation.classes_
        weights = begins + 1e-9
        tried = self.which.tree_.n_node_samples[self.which.apply(states)] / _COPIES
        # The tree cannot tell where a rare outcome belongs, and would let it move a block from anywhere.
        shares = self.which.predict_proba(states)
        shares = shares * (np.transpose([self._familiar(each, states) for each in self.outcomes]) + 1e-9)
        shares = np.average(shares / shares.sum(axis=1, keepdims=True), axis=0, weights=weights)
        return float(begins.mean()), shares, float(np.average(tried, weights=weights))

    @property
    def columns(self) -> set[int]:
        """The variables that its preconditions read."""
        split = {
            at for tree in (self.initiation, self.which) for at in tree.tree_.feature.tolist() if at >= 0
        }
        return split.union(*(own for each in self.outcomes for own in self._moved(each)))

    def _moved(self, outcome: Outcome) -> list[list[int]]:
        return [own for group, own in self.objects.items() if group in (outcome.mask or ())]

    def _familiar(self, outcome: Outcome, states: Array) -> np.ndarray:
        near, starts = np.ones(len(states), bool), self.starts[outcome.members]
        for own in self._moved(outcome):
            near &= cdist(states[:, own], starts[:, own]).min(axis=1) < _FAMILIAR
        return near


def partition(
    before: Array, after: Array, groups: list[list[int]], states: Array, could: np.ndarray
) -> Partitioned:
    """`after` is NaN where a limit stopped it. `could` says in which of all the `states` it might have begun."""
    outcomes, labels = _outcomes(before, after, groups), np.zeros(len(before), dtype=int)
    for label, outcome in enumerate(outcomes):
        labels[outcome.members] = label
    trees = _tree(states, could.astype(int)), _tree(before, labels)
    return Partitioned(outcomes, *trees, before, dict(enumerate(groups[1:], 1)))


def clusters(points: Array, link: float) -> np.ndarray:
    """Single linkage, numbered in the order of first members. DBSCAN would hold every pair of neighbours."""
    if len(points) == 1:
        return np.zeros(1, dtype=int)
    labels = AgglomerativeClustering(None, distance_threshold=link, linkage="single").fit_predict(points)
    return np.asarray(np.unique(labels, return_index=True)[1][labels])


def _outcomes(before: Array, after: Array, groups: list[list[int]]) -> list[Outcome]:
    by_mask, found = defaultdict[tuple[int, ...], list[int]](list), list[Outcome]()
    stopped = np.isnan(after).any(axis=1)
    for index in np.flatnonzero(~stopped).tolist():
        moved = after[index] - before[index]
        by_mask[tuple(n for n, own in enumerate(groups) if np.linalg.norm(moved[own]) > 1)].append(index)
    for mask in sorted(by_mask, key=len, reverse=True):
        # One that found part of an effect true already is still that outcome.
        members = [index for index in by_mask[mask] if not _joins(index, mask, found, after, groups)]
        labels = np.zeros(len(members))
        if mask and members:
            ends = after[members][:, [at for group in mask for at in groups[group]]]
            labels = clusters(ends, _LINK * np.sqrt(len(mask)))
        found += [Outcome(mask, np.array(members)[labels == label].tolist()) for label in np.unique(labels)]
    return found + [Outcome(None, np.flatnonzero(stopped).tolist())] * bool(stopped.any())


def _joins(
    index: int, mask: tuple[int, ...], found: list[Outcome], after: Array, groups: list[list[int]]
) -> bool:
    for outcome in sorted(found, key=lambda each: -len(each.members)):
        wider = outcome.mask and set(mask) < set(outcome.mask) and outcome.members[1:]
        if wider and all(
            cdist(after[None, index, groups[group]], after[outcome.members][:, groups[group]]).min()
            < _LINK / 2
            for group in outcome.mask or ()
        ):
            outcome.members.append(index)
            return True
    return False


def _tree(states: Array, labels: np.ndarray) -> DecisionTreeClassifier:
    """Pruned as far as cross-validation allows, so that a chance failure is not blamed on some bystander.

    It is fitted to blurred copies of the states, which makes it prefer the split with the widest margin.
    """
    copies = states[:, None] + np.random.default_rng(0).normal(
        0, _BLUR, (len(states), _COPIES, states.shape[1])
    )

    def fitted(pruning: float, rows: np.ndarray | slice) -> DecisionTreeClassifier:
        least = pruning / len(labels[rows])
        tree = DecisionTreeClassifier(min_samples_leaf=_COPIES * 3 // 4, ccp_alpha=least, random_state=0)
        return tree.fit(np.concatenate(copies[rows]), labels[rows].repeat(_COPIES))

    def brier(pruning: float) -> float:
        total = 0.0
        for known, held in KFold(min(_FOLDS, len(labels)), shuffle=True, random_state=0).split(states):
            tree = fitted(pruning, known)
            chances = tree.predict_proba(states[held])
            total += (chances**2 - 2 * chances * (labels[held, None] == tree.classes_)).sum()
        return total

    return fitted(min(_PRUNINGS, key=brier) if np.ptp(labels) else 0.0, slice(None))
