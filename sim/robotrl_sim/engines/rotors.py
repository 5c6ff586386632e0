"""The servos' rotors in PyBullet, each joined to its link by a springy gearbox with backlash.

A geared rotor has far more inertia than a small leg, and PyBullet has no joint armature, so each rotor is
a state of its own here. For joint angle q and rotor angle r, in every physics step:

    gearbox = K·deadband(r − q) + K·dt/2·(r′ − q′)        applied to the joint
    I·r″    = the MotorDrive's torque − gearbox

A share of the armature, 2.5·K·dt², moves to the link to keep that stable.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robotrl.errors import InputError
from robotrl.robot.spec import RobotModel
from robotrl.types import Array
from robotrl_sim.engines.base import GEAR_STIFFNESS
from robotrl_sim.engines.gearing import Gearing, with_pinions

_LINK_SHARE = 2.5
_BASE_HZ = 500
_MAX_HZ = 10_000
_MOST_RATE = 1.85  # of (ω·dt)² for the gearboxes' fastest mode, which grows without bound from 2

JointState = tuple[float, float, Any, Any]  # as PyBullet gives it: the angle and the speed come first
# From one physics step's demands, and the joints' states, to their torques.
Torques = Callable[[list[float], Sequence[JointState]], list[float]]


def longest_step_s(model: RobotModel) -> float:
    """It leaves each rotor three quarters of its inertia, and no link or base is too light for its gearboxes."""
    if not model.figure("geared").all():
        return 1 / _BASE_HZ
    model = with_pinions(model)
    stiffness, armature = GEAR_STIFFNESS * model.figure("stall_torque_nm"), model.figure("armature_kg_m2")
    needed = np.maximum(np.sqrt(4 * _LINK_SHARE * stiffness / armature), _BASE_HZ)
    if needed.max() > _MAX_HZ:
        joint = model.joints[int(needed.argmax())]
        raise InputError(
            f"{joint.name} ({joint.servo.stall_torque_nm:g} N·m, {joint.servo.free_speed_rad_s:g} rad/s) has "
            "too light a rotor to simulate. If these are placeholders, name a servo or give its real "
            "free_speed_rad_s; otherwise give armature_kg_m2",
            "robot.servo",
        )
    for hertz in range(_BASE_HZ * math.ceil(float(needed.max()) / _BASE_HZ), _MAX_HZ + 1, _BASE_HZ):
        if _fastest_mode(model, stiffness / hertz**2) <= _MOST_RATE:
            return 1 / hertz
    raise InputError(
        "a link is too light to simulate with servos this strong. Check the links' masses, servos included",
        "robot.servo",
    )


def _fastest_mode(model: RobotModel, spring: Array) -> float:
    """(ω·dt)², for K·dt² at each joint, in the worst of some poses."""
    hinges = [hinge.name for hinge in model.body.hinges.values()]
    driven = [hinges.index(name) - len(hinges) for name in model.driven]
    of_rotors = np.diag(1 / (model.figure("armature_kg_m2") - _LINK_SHARE * spring))
    rates = []
    for pose in (model.home, model.rest, *np.clip(model.ranges, -math.pi / 2, math.pi / 2)):
        mass = model.body.mass_matrix(model.angles(pose), _on_hinges(model, _LINK_SHARE * spring))
        mass = mass if model.mount_m is None else mass[6:, 6:]
        ratios = model.ratios(model.driven_angles(pose))
        mobility = ratios @ np.linalg.inv(mass)[np.ix_(driven, driven)] @ ratios.T + of_rotors
        rates.append(np.linalg.eigvalsh(mobility * np.sqrt(np.outer(spring, spring)))[-1])
    return float(max(rates))


def link_inertia(model: RobotModel, dt: float) -> dict[str, float]:
    """What each driven hinge's link takes over from the rotors."""
    return _on_hinges(model, _shares(model, dt))


def _on_hinges(model: RobotModel, inertia: Array) -> dict[str, float]:
    felt = inertia @ model.ratios(model.driven_angles(model.home)) ** 2
    return dict(zip(model.driven, felt.tolist(), strict=True))


def _shares(model: RobotModel, dt: float) -> Array:
    return _LINK_SHARE * GEAR_STIFFNESS * model.figure("stall_torque_nm") * model.figure("geared") * dt**2


class Rotors:
    """One robot's. They are stepped as plain numbers: for a dozen joints that takes half of numpy's time."""

    def __init__(self, model: RobotModel, dt: float) -> None:
        self._dt, self._geared = dt, model.figure("geared").all()
        self._built = list(
            zip(
                (GEAR_STIFFNESS * model.figure("stall_torque_nm")).tolist(),
                (model.figure("backlash_rad") / 2).tolist(),
                ((model.figure("armature_kg_m2") - _shares(model, dt)) / dt).tolist(),
                strict=True,
            )
        )

    def place(self, angles: Array, speeds: Array, backlash: float) -> None:
        self._gears = [(spring, backlash * gap, momentum) for spring, gap, momentum in self._built]
        self._rotors: list[list[float]] = np.column_stack([angles, speeds]).tolist()

    def torques(self, drive: list[list[float]], taken: list[float]) -> Torques:
        """`drive` holds the robot's row of each part of a MotorDrive but its demand.

        Each step adds every joint's clipped torque, rotor speed and gearbox torque to `taken`.
        """
        dt, half = self._dt, self._dt / 2
        fixed = list(zip(self._rotors, *drive, *zip(*self._gears, strict=True), strict=True))

        def geared(demands: list[float], states: Sequence[JointState]) -> list[float]:
            gears = []
            for own, push, (angle, speed, _, _) in zip(fixed, demands, states):  # noqa: B905 (a keyword is expensive)
                rotor, feedback, most, damping, friction, spring, gap, momentum = own
                at, turning = rotor
                push -= feedback * angle
                push = most if push > most else -most if push < -most else push
                twist = at - angle
                twist = twist - gap if twist > gap else twist + gap if twist < -gap else 0.0
                gear = spring * (twist + half * (turning - speed))
                # Friction takes away speed up to its grip, so a rotor can stick without chatter.
                free = momentum * turning + push - gear
                free = free - friction if free > friction else free + friction if free < -friction else 0.0
                # Damping is taken implicitly, which is stable at any step.
                rotor[1] = turning = free / (momentum + damping)
                rotor[0] = at + dt * turning
                taken.extend((push, turning, gear))
                gears.append(gear)
            return gears

        def direct(demands: list[float], states: Sequence[JointState]) -> list[float]:
            forces = []
            for (_, _, most, damping, *_), push, (_, speed, _, _) in zip(fixed, demands, states, strict=True):
                push = min(max(push, -most), most)
                forces.append(push - damping * speed)
                taken.extend((push, speed, forces[-1]))
            return forces

        return geared if self._geared else direct


def through(gearing: Gearing, torques: Torques) -> Torques:
    """`torques` works on the servos' side of the linkages, and the result on the hinges'."""
    ratios, offsets = gearing

    def linked(demands: list[float], states: Sequence[JointState]) -> list[float]:
        moving = ratios @ [state[:2] for state in states]
        moving[:, 0] += offsets
        return list(
            torques(demands, [(angle, speed, None, None) for angle, speed in moving.tolist()]) @ ratios
        )

    return linked
