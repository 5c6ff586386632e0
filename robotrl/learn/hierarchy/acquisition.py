"""Merge like segments of demonstrations into skills: a movement, an initiation set and a termination set for each."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import AgglomerativeClustering
from sklearn.naive_bayes import GaussianNB

from robotrl.errors import InputError
from robotrl.learn.hierarchy.segments import Segment
from robotrl.policies.skills.format import MAX_SKILLS, Abstraction, Region, Skill, SkillSet, StoredPolicy
from robotrl.policies.skills.movement import KNOTS, Movement, MovementOptions, ease, joining
from robotrl.policies.skills.workspace import HAND, PITCH, Workspace
from robotrl.robot.body import rotation
from robotrl.robot.objects import from_frame
from robotrl.robot.spec import RobotSpec
from robotrl.types import Array

_ALIKE = 2.2  # the mean distance between like segments, in units of resolution
_RARE = 0.1  # of the demonstrations: a segment that fewer have is taken for a slip
_NARROWEST, _LEAST_LOG_ODDS = 1 / 3, 4.5
_VERBS = {"button": ("press", "press"), "drawer": ("shut", "open"), "lever": ("reset", "throw")}


def acquire(spec: RobotSpec, chains: Sequence[Sequence[Segment]]) -> tuple[SkillSet, list[list[str | None]]]:
    """The skills, and each segment's skill."""
    space, every = Workspace(spec.model, spec.layout), [segment for chain in chains for segment in chain]
    merged = [_without_strays(space, group) for group in _merged(space, every)]
    groups = [group for group in merged if len(group) >= _RARE * len(chains)]
    if not groups:
        raise InputError("no motion in these demonstrations is large enough, or comes in a tenth of them")
    if len(groups) > MAX_SKILLS:
        raise InputError(
            f"these demonstrations hold {len(groups)} skills, and the most is {MAX_SKILLS}; give fewer"
        )
    seen, named = Counter[str](), dict[str, list[Segment]]()
    for group in groups:
        seen[name := _name(space, group)] += 1
        named[f"{name}_{seen[name]}" if seen[name] > 1 else name] = group
    name_of = {id(segment): name for name, group in named.items() for segment in group}
    labels = [[name_of.get(id(segment)) for segment in chain] for chain in chains]
    # A demonstration's state at each cut is where one skill began, and the others did not.
    cuts = np.array([each.values[0] for each in every] + [each.settled for each in every])
    skills, policies = {}, {}
    for name, group in named.items():
        options = _movement(space, group)
        parameters = Movement(spec, options).parameters
        policy = {"name": "movement"} | options.model_dump(mode="json", exclude={"start", "bounds"})
        policies[name] = StoredPolicy(policy=policy, params=parameters.named(parameters.start))
        initiation, termination = _conditions(space, group, cuts)
        before = min((chain[: chain.index(name)] for chain in labels if name in chain), key=len)
        skills[name] = Skill(
            policy=name,
            abstraction=group[0].abstraction,
            initiation=initiation,
            termination=termination,
            lead_in=tuple(filter(None, before)),
        )
    return SkillSet(joints=tuple(spec.model.names), policies=policies, skills=skills), labels


def _ends(space: Workspace, segment: Segment, names: Sequence[str]) -> Array:
    """The variables at its start and its end. The robot's are taken before the objects have settled."""
    readings = np.array([segment.values[0], segment.settled])
    readings[1, space.layout.slices["position"]] = segment.values[-1, space.layout.slices["position"]]
    return space.read(names, readings, segment.abstraction.frame)


def _outcome(segment: Segment) -> list[str]:
    """The variables that say whether it got where it was going."""
    own = [name for name in segment.abstraction.variables if name != PITCH]
    return own if segment.works or HAND[0] not in own else list(HAND)


def _merged(space: Workspace, every: list[Segment]) -> list[list[Segment]]:
    """Segments of one abstraction are alike if they end alike. They come in the order of their first showing."""
    kinds, groups = defaultdict[tuple[Abstraction, bool], list[int]](list), list[list[int]]()
    for index, segment in enumerate(every):
        kinds[segment.abstraction, segment.works].append(index)
    for members in kinds.values():
        names = _outcome(every[members[0]])
        ends = np.array([_ends(space, every[index], names)[1] for index in members]) / space.scales(names)
        clustering = AgglomerativeClustering(None, distance_threshold=_ALIKE, linkage="average")
        labels = clustering.fit_predict(ends) if members[1:] else np.zeros(1)
        groups += [np.array(members)[labels == label].tolist() for label in np.unique(labels)]
    return [[every[index] for index in group] for group in sorted(groups)]


def _without_strays(space: Workspace, group: list[Segment]) -> list[Segment]:
    """A missed cut joins a reach to the stroke after it. If most began in one place, the rest are left out."""
    if not group[0].works:
        return group
    starts = np.array([_ends(space, each, HAND)[0] for each in group]) / space.scales(HAND)
    near = np.linalg.norm(starts - np.median(starts, axis=0), axis=1) < _ALIKE
    return list(itertools.compress(group, near)) if near.mean() > 0.5 else group


def _name(space: Workspace, group: list[Segment]) -> str:
    first, frame = group[0], group[0].abstraction.frame
    if not frame:
        moved = first.abstraction.variables
        return "move_hand" if HAND[0] in moved else f"move_{moved[0]}" if len(moved) == 1 else "move"
    if not first.works:
        return f"reach_{frame}"
    start, end = _ends(space, first, first.abstraction.variables[-1:])[:, 0]
    return f"{_VERBS.get(space.objects[frame].kind, ('push', 'push'))[int(end > start)]}_{frame}"


def _movement(space: Workspace, group: list[Segment]) -> MovementOptions:
    """The mean progress along the way from start to goal, and the mean departure from that way."""
    frame, by_hand = group[0].abstraction.frame, HAND[0] in group[0].abstraction.variables
    names = (*HAND, PITCH) if by_hand else group[0].abstraction.variables
    paths = np.array([_at_knots(space.read(names, each.values, frame)) for each in group])
    scaled = ((paths - paths[:, :1]) / space.scales(names))[..., : len(HAND) if by_hand else None]
    # A stroke that comes back to its start has no direction, and gets a smooth progress instead.
    usual, weight = ease(np.linspace(0, 1, KNOTS)), 2.0 * len(group)
    progress = (np.einsum("dkv,dv->k", scaled, scaled[:, -1]) + weight * usual) / (
        (scaled[:, -1] ** 2).sum() + weight
    )
    shapes = []
    for each, path in zip(group, paths.copy(), strict=True):
        if by_hand:
            pose = space.pose(frame, each.values[0])
            path[:, :3] = from_frame(pose, path[:, :3])
            path -= joining(path[0], path[-1], progress)
            path[:, :3] = path[:, :3] @ rotation((0, 0, 1), pose[3])
        else:
            path -= path[0] + np.outer(progress, path[-1] - path[0])
        shapes.append(path)
    crosses = by_hand and not group[0].works
    return MovementOptions(
        frame=frame,
        variables=names,
        goal=np.median(paths[:, -1], axis=0).round(5).tolist(),
        duration_s=round(float(np.median([each.duration_s for each in group])), 3),
        progress=progress.round(4).tolist(),
        shape=np.mean(shapes, axis=0).round(5).tolist(),
        clearance_m=round(float(paths[:, KNOTS // 2, 2].min()), 4) if crosses else None,
    )


def _at_knots(path: Array) -> Array:
    at = np.linspace(0, len(path) - 1, KNOTS)
    return np.column_stack([np.interp(at, np.arange(len(path)), column) for column in path.T])


def _conditions(space: Workspace, group: list[Segment], cuts: Array) -> tuple[Region | None, Region | None]:
    """A reach may begin with the hand anywhere, so long as its object is as it was shown."""
    first, frame = group[0], group[0].abstraction.frame
    ending = _outcome(first)
    # In its own frame, a loose object always begins at x = y = 0, and no button has been switched yet.
    given = {PITCH, f"{frame}.switched", f"{frame}.x", f"{frame}.y", *(() if first.works else HAND)}
    beginning = [name for name in first.abstraction.variables if name not in given]
    regions = []
    for end, names in enumerate((beginning, ending)):
        inside = np.array([_ends(space, each, names)[end] for each in group])
        outside = np.array([space.read(names, cut[None], frame)[0] for cut in cuts[:: len(cuts) // 100 + 1]])
        regions.append(_classified(names, inside, outside, space.scales(names)) if names else None)
    return regions[0], regions[1]


def _classified(names: list[str], inside: Array, outside: Array, scales: Array) -> Region:
    """Where naive Bayes favours `inside`. The other class is made the broader in every way, so that is an ellipsoid."""
    classifier = GaussianNB(priors=(0.5, 0.5)).fit(
        np.vstack([inside, outside]) / scales, np.repeat([0, 1], [len(inside), len(outside)])
    )
    (mean, other_mean), (narrow, broad) = classifier.theta_, classifier.var_
    narrow = np.maximum(narrow, _NARROWEST**2)
    broad = np.maximum(broad, 9 * np.maximum(narrow, 1.0))
    weights = (1 / narrow - 1 / broad) / 2
    centre = (mean / narrow - other_mean / broad) / (2 * weights)
    odds = (
        weights * centre**2 + (other_mean**2 / broad - mean**2 / narrow + np.log(broad / narrow)) / 2
    ).sum()
    radius = np.sqrt(max(odds, _LEAST_LOG_ODDS) / weights)
    return Region(
        variables=tuple(names),
        centre=(centre * scales).round(5).tolist(),
        radius=(radius * scales).round(5).tolist(),
    )
