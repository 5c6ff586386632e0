"""How the simulated robot differs from its model: as the config says, and at random from trial to trial.

Limits and policies never see these differences. They are the simulator's stand-in for reality.
"""

import cmath
import math
from dataclasses import dataclass, field, replace

import numpy as np

from robotrl.errors import InputError, suggest
from robotrl.robot.body import Body, Link, from_rpy
from robotrl.robot.sections import SimulatedJoint, SimulatedLink, SimulationSection, Spreads
from robotrl.robot.spec import RobotModel
from robotrl.robot.terrain import TILE_M, Ground, Pushes, Terrain
from robotrl.types import Array, Rng, Vec3, mat3, vec3
from robotrl_sim.scene.ground import ROUGHNESS_SHARES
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
    body, names = Body((trunk, *limbs)), [link.name for link in model.body.links]
    for name, changes in settings.links.items():
        if name not in names:
            raise InputError(f"no such link; {suggest(name, names)}", f"simulation.links.{name}")
        body = _worn(body, names.index(name), changes)
    return replace(model, body=body, joints=tuple(joints)), np.array([own.offset_rad for own in owns])


def _worn(body: Body, index: int, changes: SimulatedLink) -> Body:
    """A bend turns the link and all that it carries, and leaves its own joint as it was."""
    links, own = list(body.links), body.links[index]
    turn, pivot = from_rpy(*changes.bend_rad), np.array(own.hinge.pivot if own.hinge else (0, 0, 0))

    def moved(point: Vec3) -> Vec3:
        return vec3(pivot + turn @ (point - pivot))

    for at in body.carried(index):
        link, hinge = links[at], links[at].hinge
        if hinge and at != index:
            hinge = replace(hinge, pivot=moved(hinge.pivot), axis=vec3(turn @ hinge.axis))
        links[at] = replace(
            link,
            hinge=hinge,
            com=moved(link.com),
            inertia=mat3(turn @ link.inertia @ turn.T),
            shapes=tuple(replace(s, centre=moved(s.centre), turn=mat3(turn @ s.turn)) for s in link.shapes),
            friction=link.friction * (changes.friction if at == index else 1.0),
        )
    return Body(tuple(links))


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
    backlash: float = 1.0
    imu_noise: float = 1.0
    gyro_bias_rad_s: Array | float = 0.0
    imu_tilt_rad: Array | float = 0.0  # the roll and pitch by which its zero is out
    ground: Ground = field(default_factory=Ground)
    pushes: Pushes | None = None

    def among(self, terrain: Terrain | None, pushes: Pushes | None) -> "Variation":
        """The same robot, with whichever of these is given."""
        ground = replace(self.ground, terrain=terrain or self.ground.terrain)
        return replace(self, ground=ground, pushes=pushes or self.pushes) if terrain or pushes else self

    @property
    def nominal(self) -> bool:
        """Whether the body and the floor are as built."""
        return self.mass_scale == self.friction == 1 and not self.centre_shift_m.any()


def usual(model: RobotModel, settings: SimulationSection) -> Variation:
    return Variation(
        settings.supply_v or model.supply_v,
        settings.delay_s,
        imu_noise=settings.imu_noise,
        gyro_bias_rad_s=settings.gyro_bias_rad_s,
        ground=Ground(settings.terrain or Terrain()),
        pushes=settings.pushes,
    )


def drawn(model: RobotModel, settings: SimulationSection, rng: Rng) -> Variation:
    """Each figure is drawn evenly within its spread, if there are spreads."""
    base, spread = usual(model, settings), settings.randomise
    if spread is None:
        return base
    strength, offset = rng.uniform(-1, 1, (2, len(model.joints)))
    voltage, delay, mass, friction, *centre = rng.uniform(-1, 1, 7).tolist()
    # No robot may be run outside its rating, and none in simulation is. A supply sags under load.
    least_v = min(model.figure("min_v").max() / (1 - settings.supply_sag), base.supply_v)
    # A generator of their own leaves every other draw as it is without them.
    own = np.random.default_rng(np.array([voltage, delay]).view(np.uint64))
    backlash, noise, *imu = own.uniform(-1, 1, 7).tolist()
    return Variation(
        min(max(base.supply_v * (1 + spread.voltage * voltage), least_v), model.figure("max_v").min()),
        max(base.delay_s + spread.delay_s * delay, 0.0),
        1 + spread.strength * strength,
        spread.offset_rad * offset,
        1 + spread.mass * mass,
        math.exp(math.log1p(spread.friction) * friction),
        spread.centre_m * np.array(centre),
        1 + spread.backlash * backlash,
        base.imu_noise * (1 + spread.imu_noise * noise),
        base.gyro_bias_rad_s + spread.gyro_bias_rad_s * np.array(imu[:3]),
        spread.imu_tilt_rad * np.array(imu[3:]),
        *_surroundings(base, spread, own),
    )


def _surroundings(base: Variation, spread: Spreads, rng: Rng) -> tuple[Ground, Pushes | None]:
    terrain, pushes = base.ground.terrain, base.pushes
    steepness, bearing, kick, x, y = rng.random(5).tolist()
    rise = terrain.slope_deg + spread.slope_deg * steepness * cmath.exp(1j * math.tau * bearing)
    roughness_m = (
        terrain.roughness_m + ROUGHNESS_SHARES[rng.integers(len(ROUGHNESS_SHARES))] * spread.roughness_m
    )
    terrain = terrain.model_copy(update={"roughness_m": roughness_m, "slope_deg": abs(rise)})
    if spread.push_m_s:
        pushes = pushes or Pushes(speed_m_s=0)
        pushes = pushes.model_copy(update={"speed_m_s": pushes.speed_m_s + kick * spread.push_m_s})
    return Ground(terrain, cmath.phase(rise), (TILE_M * x, TILE_M * y)), pushes
