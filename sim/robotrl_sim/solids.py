"""Masses and inertias of simple solids, and of several joined together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robotrl.robot.body import Hinge, Link, Shape
from robotrl.types import Array, mat3, vec3


def box_inertia(mass_kg: float, size: Array) -> Array:
    return np.diag(mass_kg * (np.sum(size**2) - size**2) / 12)


def solid(name: str, hinge: Hinge | None, mass_kg: float, *shapes: Shape, friction: float = 0.8) -> Link:
    """A link whose mass fills the box around its shapes."""
    points = np.vstack([shape.points() for shape in shapes])
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    inertia = box_inertia(mass_kg, np.ptp(points, axis=0))
    return Link(name, hinge, mass_kg, vec3(centre), mat3(inertia), shapes, friction)


def weld(parts: Sequence[Link]) -> Link:
    """One rigid link, with the first part's name and hinge, by the parallel-axis theorem."""
    first = parts[0]
    masses = np.array([part.mass_kg for part in parts])
    centres = np.array([part.com for part in parts])
    com = masses @ centres / masses.sum() if masses.any() else centres[0]
    inertia = sum(
        np.array(part.inertia) + part.mass_kg * (arm @ arm * np.eye(3) - np.outer(arm, arm))
        for part, arm in zip(parts, centres - com, strict=True)
    )
    shapes = tuple(shape for part in parts for shape in part.shapes)
    return Link(
        first.name, first.hinge, float(masses.sum()), vec3(com), mat3(inertia), shapes, first.friction
    )


def moved(link: Link, turn: Array, shift: Array) -> Link:
    """Its point p goes to turn·p + shift."""
    hinge = link.hinge
    return replace(
        link,
        hinge=hinge and replace(hinge, pivot=vec3(turn @ hinge.pivot + shift), axis=vec3(turn @ hinge.axis)),
        com=vec3(turn @ link.com + shift),
        inertia=mat3(turn @ link.inertia @ turn.T),
        shapes=tuple(
            replace(shape, centre=vec3(turn @ shape.centre + shift), turn=mat3(turn @ shape.turn))
            for shape in link.shapes
        ),
    )
