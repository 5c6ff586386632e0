"""Servos that drive their hinges through linkages. Within a tick each linkage is taken to be a fixed ratio."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robotrl.robot.body import Body, Link, Mimic
from robotrl.robot.spec import RobotModel
from robotrl.types import Array, mat3
from robotrl_sim.engines.base import Placement

_NUDGE_S = 1e-6


class Gearing(NamedTuple):
    """servo angles = ratios @ hinge angles + offsets. Arrays may have a leading dimension of robots."""

    ratios: Array
    offsets: Array

    @classmethod
    def about(cls, model: RobotModel, hinges: Array) -> "Gearing":
        ratios = model.ratios(hinges)
        servos = model.servo_angles(dict(zip(model.driven, hinges.T, strict=True)))
        return cls(ratios, servos - (ratios @ hinges[..., None])[..., 0])

    def of(self, hinges: Array) -> Array:
        """The servos' share of the hinges' speeds, or of their twists."""
        return np.asarray((self.ratios @ hinges[..., None])[..., 0])


def placed_hinges(model: RobotModel, placement: Placement) -> dict[str, tuple[float, float]]:
    """The angle and speed of each hinge that is driven, passive or a mimic."""
    count, (angles, speeds) = len(model.joints), placement[:2]
    moving = zip(angles.tolist(), speeds.tolist(), strict=True)
    placed = dict(zip((*model.driven, *model.passive), moving, strict=True))
    if not model.direct:
        now, soon = model.angles(angles[:count]), model.angles((angles + _NUDGE_S * speeds)[:count])
        placed |= {name: (now[name], (soon[name] - now[name]) / _NUDGE_S) for name in now}
    return placed


def with_pinions(model: RobotModel) -> RobotModel:
    """Each slide that a turning servo drives now mimics a pinion, which can hold a share of the rotor's inertia."""
    links, joints = list(model.body.links), list(model.joints)
    for column, linkage in model.linkages:
        slide = model.body.hinges[model.body.index(linkage.hinge)]
        if not slide.slides:
            continue
        radius_m, name = float(np.ptp(linkage.hinge_rad) / np.ptp(linkage.servo_rad)), f"{slide.name}\0pinion"
        for index, link in enumerate(links):
            if link.hinge and (mimic := link.hinge.mimic or Mimic(link.hinge.name)).leader == slide.name:
                links[index] = replace(
                    link, hinge=replace(link.hinge, mimic=Mimic(name, mimic.ratio * radius_m, mimic.offset))
                )
        pinion = replace(slide, name=name, range_rad=None, slides=False)
        links.append(Link(name, pinion, 1e-6 * model.body.mass_kg, slide.pivot, mat3(1e-9 * np.eye(3)), ()))
        own = joints[column].linkage or linkage
        joints[column] = replace(
            joints[column],
            linkage=replace(own, hinge=name, hinge_rad=tuple(at / radius_m for at in own.hinge_rad)),
        )
        for other, joint in enumerate(joints):
            if joint.linkage and joint.linkage.above == slide.name:
                across = replace(joint.linkage, above=name, coupling=joint.linkage.coupling * radius_m)
                joints[other] = replace(joint, linkage=across)
    return replace(model, body=Body(tuple(links)), joints=tuple(joints)) if model.linkages else model
