"""How the simulated robot differs from its model: as the config says, and at random from trial to trial.

Limits and policies never see these differences. They are the simulator's stand-in for reality.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from robotrl.errors import InputError, suggest
from robotrl.robot.body import Body, Link
from robotrl.robot.sections import SimulatedJoint, SimulationSection
from robotrl.robot.spec import RobotModel
from robotrl.types import Array, Rng, mat3, vec3
from robotrl_sim.solids import box_inertia, weld

_PAYLOAD_M = 0.04


def as_built(model: RobotModel, settings: SimulationSection) -> tuple[RobotModel, Array]:
    """The model with the settings' differences, and each joint's true angle where its servo reads zero."""
    for name in settings.joints.keys() - set(model.names):
        raise InputError(f"no such joint; {suggest(name, model.names)}", f"simulation.joints.{name}")
    owns = [settings.joints.get(name, SimulatedJoint()) for name in model.names]
    joints = []
    for joint, own in zip(model.joints, owns, strict=True):
        servo = joint.servo.given(settings.servo.figures() | own.figures())
        joints.append(
            replace(joint, servo=replace(servo, stall_torque_nm=own.strength * servo.stall_torque_nm))
        )
    trunk, *limbs = (
        replace(
            link,
            mass_kg=link.mass_kg * settings.mass_scale,
            inertia=mat3(np.multiply(link.inertia, settings.mass_scale)),
        )
        for link in model.body.links
    )
    trunk = replace(trunk, com=vec3(np.add(trunk.com, settings.centre_shift_m)))
    if kg := settings.payload_kg:
        trunk = weld(
            [
                trunk,
                Link("", None, kg, settings.payload_at_m, mat3(box_inertia(kg, np.full(3, _PAYLOAD_M))), ()),
            ]
        )
    built = replace(model, body=Body((trunk, *limbs)), joints=tuple(joints))
    return built, np.array([own.offset_rad for own in owns])


@dataclass(frozen=True)
class Variation:
    """How one trial's robot differs from the built one. An engine sets these in the model that it has loaded."""

    supply_v: float
    delay_s: float
    strength: Array | float = 1.0  # of each servo
    offset_rad: Array | float = 0.0
    mass_scale: float = 1.0
    friction: float = 1.0  # of the floor, as a factor
    centre_shift_m: Array = field(default_factory=lambda: np.zeros(3))  # of the trunk

    @property
    def nominal(self) -> bool:
        """Whether the body and the floor are as built."""
        return self.mass_scale == self.friction == 1 and not self.centre_shift_m.any()


def usual(model: RobotModel, settings: SimulationSection) -> Variation:
    return Variation(settings.supply_v or model.supply_v, settings.delay_s)


def drawn(model: RobotModel, settings: SimulationSection, rng: Rng) -> Variation:
    """Each figure is drawn evenly within its spread, if there are spreads."""
    base, spread = usual(model, settings), settings.randomise
    if spread is None:
        return base
    strength, offset = rng.uniform(-1, 1, (2, len(model.joints)))
    voltage, delay, mass, friction, *centre = rng.uniform(-1, 1, 7).tolist()
    # No robot may be run outside its rating, and none in simulation is. A supply sags under load.
    least_v = min(model.figure("min_v").max() / (1 - settings.supply_sag), base.supply_v)
    return Variation(
        min(max(base.supply_v * (1 + spread.voltage * voltage), least_v), model.figure("max_v").min()),
        max(base.delay_s + spread.delay_s * delay, 0.0),
        1 + spread.strength * strength,
        spread.offset_rad * offset,
        1 + spread.mass * mass,
        math.exp(math.log1p(spread.friction) * friction),
        spread.centre_m * np.array(centre),
    )
