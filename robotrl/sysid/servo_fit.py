"""Fit the servo model to bench logs, by the mean error of replaying each whole log from its goals alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from robotrl.robot.servo import Servo
from robotrl.sysid.bench_logs import STEP_S, BenchLog
from robotrl.types import ALL, GRAVITY_M_S2, Array, Rows, clip
from robotrl_sim.actuator import Actuators, MotorDrive
from robotrl_sim.servos import TICK_S, Servos

_POPULATION = 32
_GENERATIONS = 90
_OFFSET_RAD = 0.03  # the spread of a horn's error
_PRIOR_RAD = 0.003  # the error that one prior deviation must save


class _Pendulums:
    """Each log's weight on a rigid gearbox: an engine of one joint, which steps a whole population at once."""

    dt = STEP_S

    def __init__(
        self, weight_kg_m: Array, inertia: Array, armature: Array, angles: Array, offset_rad: Array
    ) -> None:
        self._offset_rad = offset_rad
        self._weight_nm, self._link, self._momentum = (
            weight_kg_m * GRAVITY_M_S2,
            inertia,
            (inertia + armature) / STEP_S,
        )
        self.angles, self.rotor_speeds, self.gear_nm = angles, 0 * angles, 0 * angles
        self.path: list[Array] = []

    def advance(self, rows: Rows, drive: MotorDrive) -> tuple[Array, Array]:
        angle, speed, (pushes, speeds) = self.angles, self.rotor_speeds, np.empty((2, *drive.demand_nm.shape))
        yielding, least = 1 / (self._momentum + drive.damping), -drive.most_nm
        grip = drive.friction_nm * yielding
        for step in range(pushes.shape[1]):
            self.path.append(angle)
            pushes[:, step] = push = clip(
                drive.demand_nm[:, step] - drive.stiffness * angle, least, drive.most_nm
            )
            gravity, before = self._weight_nm * np.sin(angle + self._offset_rad), speed
            free = (self._momentum * speed + push - gravity) * yielding
            speeds[:, step] = speed = free - clip(free, -grip, grip)
            angle = angle + STEP_S * speed
        self.angles, self.rotor_speeds = angle, speed
        self.gear_nm = gravity + self._link * (speed - before) / STEP_S
        return pushes, speeds


def replay(logs: Sequence[BenchLog], figures: Mapping[str, Array], servo: Servo) -> Array:
    """Angles (steps, candidates, logs), for figures that each hold a value for every candidate."""
    count, tick = len(figures["delay_s"]), round(TICK_S / STEP_S)
    steps = tick * math.ceil(max(len(log.goals) for log in logs) / tick)
    # A robot for each candidate and log.
    own = {name: np.repeat(values, len(logs))[:, None] for name, values in figures.items()}
    weight, inertia, gain, supply = (
        np.tile([getattr(log, name) for log in logs], count)[:, None]
        for name in ("weight_kg_m", "inertia_kg_m2", "firmware_gain", "supply_v")
    )
    start, goals, powered = (
        np.tile([np.pad(row, (0, steps + 1 - len(row)), "edge") for row in rows], (count, 1))[..., None]
        for rows in zip(*((log.positions, log.goals, log.powered) for log in logs), strict=True)
    )
    delay_s, offset_rad = own.pop("delay_s")[:, 0], own.pop("offset_rad", 0 * gain)
    actuators = replace(Actuators.of([servo.given(dict.fromkeys(own, 0.0))], len(gain)), **own)
    engine = _Pendulums(weight, inertia, actuators.armature_kg_m2, start[:, 0], offset_rad)
    servos = Servos(engine, actuators, True, 0.0, float(delay_s.max()))
    servos.gain, servos.delay_s, servos.supply_v, servos.volts = (
        gain * servo.duty_per_gain,
        delay_s,
        supply,
        supply,
    )
    servos.speed_rad_s += math.inf
    servos.hold(ALL, goals[:, 0])
    for step in range(0, steps, tick):
        servos.cap = powered[:, step + tick // 2]
        servos.advance(ALL, goals[:, step + 1 : step + 1 + tick], tick)
    return np.reshape(engine.path, (steps, count, len(logs)))


def errors(logs: Sequence[BenchLog], figures: Mapping[str, Array], servo: Servo) -> Array:
    """The mean absolute error (candidates, logs), in rad."""
    with np.errstate(all="ignore"):
        angles = replay(logs, figures, servo)
        each = [
            abs(angles[: len(g.goals), :, n] - g.positions[:, None]).mean(axis=0) for n, g in enumerate(logs)
        ]
    return np.asarray(np.nan_to_num(np.column_stack(each), nan=math.tau, posinf=math.tau))


def fit(logs: Sequence[BenchLog], servo: Servo) -> dict[str, float]:
    """The figures at the servo's nominal supply, the delay, and the weight's true angle where the servo reads zero."""
    stall = servo.stall_torque_nm
    # Each figure's first guess, and the spread of its logarithm.
    guesses = {
        "stall_torque_nm": (stall, 0.3),
        "free_speed_rad_s": (servo.free_speed_rad_s, 0.08),  # a bench log says less of it than a data sheet
        "armature_kg_m2": (servo.armature_kg_m2, 0.6),
        "coulomb_nm": (servo.coulomb_nm / 2, 0.8),
        "viscous_nm_s": (1.5 * servo.viscous_nm_s, 0.8),
        "motor_friction": (0.15, 0.4),
        "load_friction": (0.15, 0.4),
        "stiction_nm": (servo.coulomb_nm / 2, 1.0),
        "motor_stiction": (0.12, 0.5),
        "load_stiction": (0.12, 0.5),
        "stiction_rad_s": (0.7, 0.4),
        "droop": (0.25, 0.7),
        "delay_s": (0.01, 0.5),
    }
    first, spread = np.array(list(guesses.values())).T

    def named(points: Array) -> dict[str, Array]:
        figures = dict(zip(guesses, (first * np.exp(points[:, :-1] * spread)).T, strict=True))
        return figures | {"offset_rad": _OFFSET_RAD * points[:, -1]}

    from cmaes import CMA  # slow to import, and no other command needs it here

    search = CMA(
        np.zeros(len(first) + 1),
        0.8,
        np.tile([-5.0, 5.0], (len(first) + 1, 1)),
        seed=0,
        population_size=_POPULATION,
    )
    for _ in range(_GENERATIONS):
        points = np.array([search.ask() for _ in range(_POPULATION)])
        costs = errors(logs, named(points), servo).mean(axis=1) + _PRIOR_RAD * (points**2).mean(axis=1)
        search.tell(list(zip(points, costs, strict=True)))
    return {name: float(f"{values[0]:.4g}") for name, values in named(search.mean[None]).items()}


def error_rad(logs: Sequence[BenchLog], figures: Mapping[str, float], servo: Servo) -> list[float]:
    """Each log's mean absolute error."""
    return list(
        map(float, errors(logs, {name: np.array([value]) for name, value in figures.items()}, servo)[0])
    )
