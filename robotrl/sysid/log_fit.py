"""Fit a whole robot to recordings, by the mean error of replaying them from their goals alone."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from robotrl.errors import InputError
from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotModel
from robotrl.sysid.gauss_newton import Fit, Fitter, noiseless
from robotrl.sysid.recordings import Recording
from robotrl.types import ALL, Array
from robotrl_sim.plant import BLOWN_UP, Plant, engine_class, physics_step_s
from robotrl_sim.variation import as_built

_PERIOD_S = 0.02
_NO_CAP_RAD_S = 1e9
_SETTLE_S = 0.2
_PIECE_S, _MOST_PIECES = 6.0, 60  # a batch of short pieces is replayed much sooner than one long log
_ALIKE = 0.9
_ERROR_RAD, _READINGS_HZ = 0.006, 0.2  # what a good fit still errs by, and how often it does so afresh
_KNEE = 2.0  # errors beyond this many are a knock or a collision, which no figure explains
_LEAST_MOTION_RAD = 0.05
_FLAT_OUT_ROWS = 25


def replay(model: RobotModel, settings: SimulationSection, logs: Sequence[Recording]) -> list[Array]:
    """The simulated positions at each log's own times, from its first position and its goals."""
    settings, size = noiseless(settings), engine_class(settings).MOST_ROBOTS
    return [
        path
        for first in range(0, len(logs), size)
        for path in _batch(model, settings, logs[first : first + size])
    ]


def _batch(model: RobotModel, settings: SimulationSection, logs: Sequence[Recording]) -> list[Array]:
    period_s = _PERIOD_S / max(round(_PERIOD_S * len(logs[0].times) / logs[0].times[-1]), 1)
    ends = np.array([math.ceil(log.times[-1] / period_s) for log in logs])
    times = period_s * np.arange(ends.max() + 1)
    starts = np.array([_start(model, log) for log in logs])
    goals = np.stack([_goals(model, log, times) for log in logs], axis=1)
    angles = np.tile(starts, (len(times), 1, 1))
    with closing(Plant(model, settings, physics_step_s(model, settings, period_s), len(logs))) as plant:
        _place(plant, logs, starts, goals[0] if model.command == "position" else None)
        steps, position = round(period_s / plant.dt), plant.layout.slices["position"]
        for step, goal in enumerate(goals):
            plant.advance(goal, steps, ALL if step < ends.min() else np.flatnonzero(step < ends).tolist())
            angles[step + 1] = plant.read()[:, position]
            if plant.blown[step < ends].any():
                raise InputError(BLOWN_UP)
    return [
        np.column_stack([np.interp(log.times, times, joint) for joint in angles[:, row].T])
        for row, log in enumerate(logs)
    ]


def _place(plant: Plant, logs: Sequence[Recording], starts: Array, goals: Array | None) -> None:
    """A log begins with its gears under load. They sag on held rotors, and then again from that much higher."""
    poses = starts
    for _ in range(2):
        plant.place(range(len(logs)), poses, [np.random.default_rng(0)] * len(logs))
        for row, log in enumerate(logs):
            plant.switch(
                [row], *((log.caps.drive, log.caps.speed_rad_s) if log.caps else (1.0, _NO_CAP_RAD_S))
            )
        if goals is not None:
            plant.servos.jammed[:] = 1
            plant.settle(ALL, goals, _SETTLE_S)
            plant.servos.jammed[:] = 0
        poses = poses + starts - plant.read()[:, plant.layout.slices["position"]]


def _start(model: RobotModel, log: Recording) -> Array:
    first = log.positions[np.isfinite(log.positions).argmax(axis=0), np.arange(len(model.joints))]
    return np.where(np.isfinite(first), first, model.home)


def _goals(model: RobotModel, log: Recording, times: Array) -> Array:
    """The mean goal between each two times, which neither hastens nor delays a log of any rate."""
    known = np.append(log.times, max(times[-1], log.times[-1]) + 1)
    held = np.where(np.isfinite(log.goals), log.goals, model.home * (model.command == "position"))
    areas = np.vstack([0 * held[0], np.cumsum(held * np.diff(known)[:, None], axis=0)])
    at = np.column_stack([np.interp(times, known, area) for area in areas.T])
    return np.asarray(np.diff(at, axis=0) / np.diff(times)[:, None])


def fit(
    model: RobotModel,
    base: SimulationSection,
    logs: Sequence[Recording],
    rounds: int,
    start: Fit | None = None,
) -> Fit:
    pieces = _pieces(logs)
    seen = np.vstack([np.isfinite(piece.positions) for piece in pieces])
    measured, joints = (
        np.vstack([piece.positions for piece in pieces])[seen],
        np.nonzero(seen)[1].astype(float),
    )
    weight = math.sqrt(_READINGS_HZ * sum(piece.times[-1] for piece in pieces) / len(seen))
    # The encoder's steps would drown a small change's effect.
    smooth = replace(
        model, joints=tuple(replace(j, servo=j.servo.given({"step_rad": 1e-9})) for j in model.joints)
    )

    def misfit(settings: SimulationSection) -> tuple[Array, Array]:
        # MuJoCo steps the whole batch at once.
        angles = np.vstack(replay(smooth, settings.model_copy(update={"engine": "mujoco"}), pieces))
        return (angles[seen] - measured) * (weight / _ERROR_RAD), joints

    stall_nm = float(model.figure("stall_torque_nm").min())
    spreads = {
        "delay_s": 0.015,
        "strength": 0.2,
        "free_speed_rad_s": 0.2,
        "gain_per_rad": 0.4,
        "armature_kg_m2": 0.4,
        "coulomb_nm": 0.5,
        "gear_friction": 0.3,
        "stiction_nm": 0.03 * stall_nm,
    }
    found = Fitter(model, base, spreads, _ALIKE, _KNEE * weight, central=True).solve(misfit, rounds, start)
    if model.command != "position":
        return found
    # Until it is driven flat out, a strong, fast servo with a low gain acts as a weak, slow one with a high gain.
    gains = as_built(model, found.settings)[0].figure("gain_per_rad")
    duties = np.vstack([abs(piece.goals - piece.positions) * gains for piece in pieces])
    never = (duties >= 1).sum(axis=0) < _FLAT_OUT_ROWS
    doubts = {name: np.maximum(found.doubt[name], never) for name in ("strength", "free_speed_rad_s")}
    return replace(found, doubt=found.doubt | doubts)


def _pieces(logs: Sequence[Recording]) -> list[Recording]:
    """Of those in which something moves, as many as can be fitted soon, spread evenly."""
    pieces: list[Recording] = []
    for log in logs:
        cuts = np.linspace(0, log.times[-1] + 1e-9, math.ceil(log.times[-1] / _PIECE_S) + 1)
        pieces += map(log.between, cuts[:-1], cuts[1:])
    pieces = [
        p
        for p in pieces
        if (np.fmax.reduce(p.positions) - np.fmin.reduce(p.positions) > _LEAST_MOTION_RAD).any()
    ]
    if not pieces:
        raise InputError(f"the logs are too still to fit: no joint moves by {_LEAST_MOTION_RAD:g} rad")
    return [pieces[round(at)] for at in np.linspace(0, len(pieces) - 1, min(len(pieces), _MOST_PIECES))]
