"""Turn a quadruped that was drawn y-up or sideways, as CAD exports often are, to face x with z up."""

from dataclasses import replace

import numpy as np

from robotrl.robot.body import Body, Link
from robotrl.robot.legs import Leg
from robotrl.types import Array, mat3, vec3


def upright(body: Body, legs: list[Leg], notes: list[str]) -> Body:
    """The result's origin is midway between the hips."""
    hips = np.array([leg.pivots[0] for leg in legs])
    # Four hips lie in the horizontal plane.
    vertical = int(np.argmin(np.ptp(hips, axis=0) + np.array([1e-6, 1e-6, 0])))
    rise = np.mean([leg.foot[vertical] - leg.pivots[0, vertical] for leg in legs]) / max(
        legs[0].reach_m, 1e-9
    )
    up = np.eye(3)[vertical] * (-1 if rise > 0.5 else 1)
    first, second = np.delete(np.eye(3), vertical, axis=0)
    sprawls = abs(legs[0].axes[0] @ up) > 0.7
    # A knee under the body bends about the sideways axis.
    forward = second if not sprawls and abs(legs[0].axes[-1] @ first) > 0.7 else first
    notes.append(f"forward is the file's {_name(forward)}, and up is its {_name(up)}")
    turn = np.array([forward, np.cross(up, forward), up])
    return Body(tuple(_moved(link, turn, hips.mean(axis=0)) for link in body.links))


def _name(axis: Array) -> str:
    return f"{'+' if axis.sum() > 0 else '-'}{'xyz'[int(np.argmax(abs(axis)))]}"


def _moved(link: Link, turn: Array, origin: Array) -> Link:
    hinge = link.hinge
    return replace(
        link,
        hinge=hinge
        and replace(hinge, pivot=vec3(turn @ (hinge.pivot - origin)), axis=vec3(turn @ hinge.axis)),
        com=vec3(turn @ (link.com - origin)),
        inertia=mat3(turn @ link.inertia @ turn.T),
        shapes=tuple(
            replace(shape, centre=vec3(turn @ (shape.centre - origin)), turn=mat3(turn @ shape.turn))
            for shape in link.shapes
        ),
    )
