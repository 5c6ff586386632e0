"""Fit a simulator to one trial of a robot that may be far from its model.

A walker's replay changes abruptly whenever a foot lands a moment sooner, so Gauss-Newton steps stall far from the
truth. Strengths come instead from a figure that ignores timing, and the rest from a search with no derivatives.
"""

import numpy as np
from cmaes import CMA
from scipy.ndimage import gaussian_filter1d

from robotrl.episode import Episode, Trace
from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotModel
from robotrl.sysid.gauss_newton import noiseless
from robotrl.sysid.trial_fit import OF_A_SERVO, OF_THE_ROBOT, Replay, TrialFitter
from robotrl.types import Array

_STRENGTH_ROUNDS = 4  # friction that grows with load hides part of a weakness from each
_SMOOTHING_STEPS = 1.5
_EDGE_STEPS = 5  # which the smoothing distorts
_LOAD_ERROR = 0.025  # a load that varies by less than this says little of a servo
_NEWTON_ROUNDS = 4
_GENERATIONS, _POPULATION, _AVERAGED = 7, 8, 4
_READINGS = 50  # how many independent ones a trial is worth, against the prior


def first_fit(
    model: RobotModel, base: SimulationSection, episode: Episode, replay: Replay
) -> SimulationSection:
    settings = _strengths(TrialFitter(model, base, ["strength"], replay), len(model.joints), episode, replay)
    if model.mount_m is not None:
        fitter = TrialFitter(model, settings, ["strength", "delay_s", "mass_scale"], replay)
        return fitter.fit([episode], _NEWTON_ROUNDS).settings
    return _whole_robot(TrialFitter(model, settings, list(OF_THE_ROBOT), replay), episode)


def _strengths(fitter: TrialFitter, joints: int, episode: Episode, replay: Replay) -> SimulationSection:
    """A servo of half the strength needs twice the share of its stall torque for the same acceleration."""
    trace, point, spread = episode.trace, np.zeros(joints), OF_A_SERVO["strength"]
    if trace and len(trace.times) > 4 * _EDGE_STEPS and "position" in trace.layout and "load" in trace.layout:
        moved, loaded = _response(trace, trace.times)
        belief = 1 / (1 + (_LOAD_ERROR / loaded / spread) ** 2)
        for _ in range(_STRENGTH_ROUNDS):
            (simulated,) = replay(noiseless(fitter.settings(point)))
            if not simulated.trace:
                break
            would_move, would_load = _response(simulated.trace, trace.times)
            point = belief * (point + np.log(moved / loaded * would_load / would_move) / spread)
    return fitter.settings(point)


def _response(trace: Trace, times: Array) -> tuple[Array, Array]:
    """How much each joint's acceleration varies, and how much its load does."""
    angles, loads = (
        gaussian_filter1d(trace.resampled(channel, times), _SMOOTHING_STEPS, axis=0)[_EDGE_STEPS:-_EDGE_STEPS]
        for channel in ("position", "load")
    )
    return np.diff(angles, 2, axis=0).std(axis=0) + 1e-9, loads.std(axis=0) + 1e-9


def _whole_robot(fitter: TrialFitter, episode: Episode) -> SimulationSection:
    def cost(point: Array) -> float:
        residual = fitter.residual([episode], point)
        # The misfit's own size stands for the unknown error of a reading.
        return float((1 + residual @ residual) * (1 + point @ point / _READINGS))

    start = np.zeros(len(OF_THE_ROBOT))
    search, seen = CMA(start.copy(), 1.0, seed=0, population_size=_POPULATION), [(start, cost(start))]
    for _ in range(_GENERATIONS):
        points = [search.ask() for _ in range(_POPULATION)]
        seen += (scored := [(point, cost(point)) for point in points])
        search.tell(scored)
    # The very best replay was lucky in its footfalls.
    best = sorted(seen, key=lambda pair: pair[1])[:_AVERAGED]
    return fitter.settings(np.mean([point for point, _ in best], axis=0))
