"""The task's goal as a cost on the visuomotor policy's state and action, expanded about trajectories."""

from collections.abc import Callable

import numpy as np

from robotrl.learn.guided.lqr import QuadraticCost, times
from robotrl.types import Array

_NUDGE_RAD = 1e-4
# A miss of one width costs about a half.
_ACTION_COST = 2.0
_LEAD_COST = 100.0  # for each rad² between a goal and its joint, which is how hard the servo pushes


def expanded(miss: Callable[[Array], Array], states: Array) -> QuadraticCost:
    """`miss` is from joint angles to the task's miss, in widths. `states` are angles and then goals.

    A step costs √(1 + |miss|²), which pulls evenly from afar and is quadratic at the goal. Gauss–Newton on that,
    with its weight held, is always convex.
    """
    count = states.shape[-1] // 2
    angles, eye = states[..., :count], np.eye(count)
    here = miss(angles)
    slopes = np.stack([miss(angles + _NUDGE_RAD * each) - here for each in eye], axis=-1) / _NUDGE_RAD
    weighted = slopes.mT / np.sqrt(1 + (here**2).sum(axis=-1))[..., None, None]
    fixed = np.kron([[_LEAD_COST, -_LEAD_COST, 0], [-_LEAD_COST, _LEAD_COST, 0], [0, 0, _ACTION_COST]], eye)
    C, c = np.tile(fixed, (*states.shape[:-1], 1, 1)), np.zeros((*states.shape[:-1], 3 * count))
    C[..., :count, :count] += weighted @ slopes
    c[..., :count] = times(weighted, here - times(slopes, angles))
    return QuadraticCost(C, c)
