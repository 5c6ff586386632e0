"""A robot as its file has it, whatever the format; and the Body that its parts weld into."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from robotrl.errors import InputError
from robotrl.robot.body import Body, Link, Shape
from robotrl.robot.linkage import Linkage
from robotrl.types import Array, mat3, vec3
from robotrl_sim.importers.meshes import fewer_hulls
from robotrl_sim.solids import box_inertia, moved, weld

MAX_LINKS = 500
MAX_HINGES = 64
MAX_SHAPES = 1000
MAX_SIZE_M = 5.0
# A CAD assembly has a mesh for every part. One may be missing from a link that has this many more, and is no foot.
ENOUGH_SHAPES = 3
LEFT_OUT = "collision meshes not found, and left out of links that have others"


@dataclass
class Part:
    """A link of the file, placed in the root's frame with every joint at zero. Without a hinge it is fixed."""

    link: Link
    parent: int  # an earlier part
    origin: Array
    visuals: Callable[[], tuple[Shape, ...]] = tuple  # read only if they must stand in for collision shapes


class Closure(NamedTuple):
    """Two points that a pin joins, each on its part."""

    parts: tuple[int, int]
    points: Array


class Tie(NamedTuple):
    """A joint's angle as a polynomial of its leader's."""

    leader: str
    curve: np.polynomial.Polynomial


@dataclass
class Drawing:
    name: str
    parts: list[Part] = field(default_factory=list)
    ratings: dict[str, tuple[float, float]] = field(default_factory=dict)  # effort and speed; 0 if not given
    pins: set[str] = field(default_factory=set)  # joints with no motor
    unrated: set[str] = field(default_factory=set)  # joints that are pins if they prove to be in a linkage
    stiff: set[str] = field(default_factory=set)  # pins to lock if they are in none: springs, or backlash
    ties: dict[str, Tie] = field(default_factory=dict)
    closures: list[Closure] = field(default_factory=list)
    linkages: dict[str, Linkage] = field(default_factory=dict)
    assembled: dict[str, float] = field(
        default_factory=dict
    )  # a pose in which the loops close, if zero is none
    keyframes: dict[str, dict[str, float]] = field(default_factory=dict)
    bolted: bool = False  # its root is fixed to the world
    findings: dict[str, list[str]] = field(
        default_factory=lambda: defaultdict(list)
    )  # what was assumed, and where


def assemble(drawing: Drawing, masses_kg: Mapping[str, float]) -> tuple[Body, list[int]]:
    """The body, and the link of it that each part is in. `masses_kg` replace those of the named parts."""
    parts, owners, groups = drawing.parts, list[int](), list[list[Part]]()
    for index, part in enumerate(parts):
        children = [other.origin for other in parts[1:] if other.parent == index]
        link = _believable(part, masses_kg.get(part.link.name), children, drawing.findings)
        if link.hinge:
            link = replace(link, hinge=replace(link.hinge, parent=owners[part.parent]))
        if link.hinge or not index:
            groups.append([])
        owners.append(len(groups) - 1 if link.hinge or not index else owners[part.parent])
        groups[owners[-1]].append(replace(part, link=link))
    if not 1 < len(groups) <= MAX_HINGES + 1:
        raise InputError(f"a robot needs from 1 to {MAX_HINGES} moving joints")
    links = [weld([part.link for part in group]) for group in groups]
    if not (total_kg := sum(link.mass_kg for link in links)):
        raise InputError("no link has a mass; add <inertial> with <mass> in kg")
    parents = {link.hinge.parent for link in links if link.hinge}
    for index, (link, group) in enumerate(zip(links, groups, strict=True)):
        shapes, is_end = link.shapes, index not in parents
        if not shapes and (is_end or not index):
            shapes = tuple(shape for part in group for shape in part.visuals())
            drawing.findings[
                f"no collision shape, so {'the visual one' if shapes else 'a ball'} is used"
            ].append(link.name)
        if not shapes and (is_end or not index):
            shapes = (_ball(link, group),)
        fewer = fewer_hulls(shapes, link.hinge.pivot if link.hinge and is_end else None)
        if len(fewer) < len(shapes):
            drawing.findings["many meshes, so merged into a few convex hulls"].append(link.name)
        links[index] = replace(link, shapes=fewer)
        if link.mass_kg < 1e-6 * total_kg:
            # An engine holds a link of no mass fixed in space.
            inertia = mat3(box_inertia(1e-6 * total_kg, np.full(3, 0.02)))
            links[index] = replace(links[index], mass_kg=1e-6 * total_kg, inertia=inertia)
    return Body(tuple(links)), owners


def locked(body: Body, angles: Mapping[str, float], shapeless: Collection[str] = ()) -> Body:
    """The body with these hinges welded at these angles. The links of the `shapeless` ones leave only their mass."""
    if not angles:
        return body
    links, owners = list[Link](), list[int]()
    for drawn, frame in zip(body.links, body.frames(dict(angles)), strict=True):
        link = moved(drawn, *frame)
        if (hinge := link.hinge) and hinge.name in angles:
            owners.append(owners[hinge.parent])
            links[owners[-1]] = weld(
                [links[owners[-1]], replace(link, shapes=link.shapes * (hinge.name not in shapeless))]
            )
        else:
            owners.append(len(links))
            links.append(replace(link, hinge=hinge and replace(hinge, parent=owners[hinge.parent])))
    return Body(tuple(links))


def extent(points: list[Array]) -> Array:
    return np.asarray(np.maximum(np.ptp(np.vstack(points), axis=0), 0.02))


def _believable(
    part: Part, mass_kg: float | None, children: list[Array], findings: dict[str, list[str]]
) -> Link:
    """It keeps an inertia that a solid could have, near that of a box of the same mass and size."""
    link = part.link
    marks = [shape.points() for shape in link.shapes] or [part.origin, np.array(link.com), *children]
    if mass_kg is not None:
        # Where the mass was a placeholder, so was its centre.
        points = np.vstack(marks)
        weightless = link.mass_kg < 0.01 * mass_kg
        com = vec3((points.min(axis=0) + points.max(axis=0)) / 2) if weightless else link.com
        inertia = (
            box_inertia(mass_kg, extent(marks))
            if weightless
            else np.multiply(link.inertia, mass_kg / link.mass_kg)
        )
        link = replace(link, mass_kg=mass_kg, com=com, inertia=mat3(inertia))
    estimate = box_inertia(link.mass_kg, extent(marks))
    small, middle, large = moments = np.linalg.eigvalsh(link.inertia)
    typical = np.trace(estimate)
    if small > 0 and large <= 1.1 * (small + middle) and typical / 50 < moments.sum() < 20 * typical:
        return link
    if link.mass_kg > 1e-6:
        findings["inertia is a placeholder or impossible, so taken from the shape"].append(link.name)
    return replace(link, inertia=mat3(estimate))


def _ball(link: Link, group: list[Part]) -> Shape:
    """A ball at the link's furthest frame, or failing that as far again past its centre of mass."""
    if link.hinge is None:
        return Shape("sphere", (0.02, 0.02, 0.02), link.com)
    pivot = np.array(link.hinge.pivot)
    end = max((part.origin for part in group), key=lambda point: np.linalg.norm(point - pivot))
    end = end if np.linalg.norm(end - pivot) > 1e-3 else 2 * np.array(link.com) - pivot
    return Shape("sphere", vec3([max(0.2 * float(np.linalg.norm(end - pivot)), 0.005)] * 3), vec3(end))
