"""The servo's law, as pure functions of arrays. Both engines and every fit use these, and hold no law of their own.

    duty  = clip(gain·(goal − angle), ±cap)
    motor = ((stall·(1 + gear friction) + coulomb)·duty·V/V₀ − back EMF·speed) / (1 + droop·duty²)

Arrays are (robots, joints), or (robots, physics steps, joints). No result depends on another robot's row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from robotrl.robot.servo import ROOM_C, Servo, back_emf_nm_s
from robotrl.types import Array, clip


@dataclass(frozen=True)
class Actuators:
    """The figures of `Servo` that the law reads."""

    stall_torque_nm: Array
    free_speed_rad_s: Array
    stall_current_a: Array
    continuous_current_a: Array
    nominal_v: Array
    armature_kg_m2: Array
    coulomb_nm: Array
    viscous_nm_s: Array
    heat_rise_c: Array
    heat_time_s: Array
    gear_friction: Array
    motor_friction: Array
    load_friction: Array
    stiction_nm: Array
    motor_stiction: Array
    load_stiction: Array
    stiction_rad_s: Array
    droop: Array

    @classmethod
    def of(cls, servos: Sequence[Servo], robots: int) -> Self:
        return cls(*(np.tile([float(getattr(s, f.name)) for s in servos], (robots, 1)) for f in fields(cls)))

    @cached_property
    def lifting_nm(self) -> Array:
        """What the motor spends on the stall torque, and on the gears' friction under it."""
        return self.stall_torque_nm * (1 + self.gear_friction)

    @cached_property
    def full_drive_nm(self) -> Array:
        """The torque of full duty at a standstill, before friction. It draws the stall current."""
        return self.lifting_nm + self.coulomb_nm

    @cached_property
    def back_emf(self) -> Array:
        return back_emf_nm_s(self.lifting_nm / self.free_speed_rad_s, self.viscous_nm_s, self.geared)

    @cached_property
    def viscous(self) -> Array:
        """With the back EMF, this makes up the torque-speed line."""
        line = self.lifting_nm / self.free_speed_rad_s
        return np.where(self.geared, line - self.back_emf, self.viscous_nm_s)

    @cached_property
    def geared(self) -> np.ndarray:
        return self.armature_kg_m2 > 0

    @cached_property
    def plain(self) -> bool:
        """Whether friction is Coulomb's alone, with no droop."""
        growing = self.motor_friction, self.load_friction, self.motor_stiction, self.load_stiction
        return not np.any([*growing, self.gear_friction, self.stiction_nm, self.droop])

    @cached_property
    def rise_c(self) -> Array:
        """The steady rise in temperature at the stall current."""
        return self.heat_rise_c * (self.stall_current_a / self.continuous_current_a) ** 2


class MotorDrive(NamedTuple):
    """The law over one tick, which an engine integrates by itself.

    In each physics step the rotor feels clip(demand − stiffness·angle, ±most) − damping·speed, and friction.
    """

    demand_nm: Array
    stiffness: Array
    most_nm: Array
    damping: Array
    friction_nm: Array


def profile(
    goal: Array, rate: Array, target: Array, speed: Array, acceleration: Array | None, dt: float, steps: int
) -> tuple[Array, Array]:
    """The firmware's inner goal after each step on its way to the target, and its last rate."""
    if acceleration is None:
        reach = speed[:, None] * (dt * np.arange(1.0, steps + 1)[:, None])
        return goal[:, None] + clip(target - goal[:, None], -reach, reach), rate
    goals, most = np.empty((len(goal), steps, goal.shape[1])), acceleration * dt
    for step, towards in enumerate(np.broadcast_to(target, goals.shape).swapaxes(0, 1)):
        left = towards - goal
        # The speed from which it can just stop at the target, in whole steps.
        braking = np.sqrt(most * most / 4 + 2 * acceleration * abs(left)) - most / 2
        top = np.minimum(speed, braking)
        rate = clip(clip(left / dt, -top, top), rate - most, rate + most)
        goals[:, step] = goal = goal + dt * rate
    return goals, rate


def delayed(timeline: Array, lag: Array, steps: int) -> Array:
    """The last steps of each robot's goals, as they were `lag` steps before. That need not be a whole number."""
    whole = lag.astype(int)
    rows = np.arange(timeline.shape[1] - steps - 1, timeline.shape[1]) - whole[:, None]
    window = timeline[np.arange(len(lag))[:, None], rows]
    later = window[:, 1:]
    return np.asarray(later + (lag - whole)[:, None, None] * (window[:, :-1] - later))


def droop(figures: Actuators, duty: Array) -> Array:
    """The share of the motor's torque that its own lead and driver leave."""
    return 1 / (1 + figures.droop * duty * duty)


def friction_nm(figures: Actuators, motor_nm: Array, load_nm: Array, speed: Array) -> Array:
    """The most that the gears resist. They bind harder the more they carry, and hardest at rest."""
    of_load = figures.gear_friction + figures.load_friction
    sliding = figures.coulomb_nm + abs(figures.motor_friction * motor_nm + of_load * load_nm)
    sticking = figures.stiction_nm + abs(figures.motor_stiction * motor_nm + figures.load_stiction * load_nm)
    return np.asarray(sliding + sticking * np.exp(-abs(speed) / figures.stiction_rad_s))


def sagged(figures: Actuators, supply_v: Array, sag: float, drawn: Array) -> Array:
    """`drawn` is each servo's supply current over its stall current. With all at 1, the share `sag` is lost."""
    stall_a = figures.stall_current_a
    share = (drawn * stall_a).sum(axis=1, keepdims=True) / stall_a.sum(axis=1, keepdims=True)
    return np.asarray(supply_v * (1 - clip(sag * share, 0.0, 1.0)))


def warmed(figures: Actuators, temperature_c: Array, square_load: Array | float, duration_s: float) -> Array:
    steady_c = ROOM_C + figures.rise_c * square_load
    return np.asarray(steady_c + (temperature_c - steady_c) * np.exp(-duration_s / figures.heat_time_s))
