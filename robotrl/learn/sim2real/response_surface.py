"""Search a simulator through a response surface (after Regis and Shoemaker 2013).

A gait's worth has sharp ridges, where one servo reaches its rating or the gait just goes straight. Each measure by
itself is smooth. So the measures are interpolated, and the worth is maximised on those.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from robotrl.types import Array, Rng

BATCH = 32
_NEAREST = 320
_SMOOTHING = 0.3  # with distances in radii of a batch
_REACH = 0.8  # of one move, likewise
_SAMPLES, _ELITES, _REFINEMENTS = 200, 20, 8


def searched(
    measure: Callable[[Array], Array],
    worth: Callable[[Array], Array],
    centre: Array,
    steps: Array,
    rng: Rng,
) -> Array:
    """In the unit cube, with a batch for each of the steps. `measure` gives a row for each point, or NaN for a stop."""
    size, tried, rows = len(centre), np.zeros((0, len(centre))), list[Array]()
    before = centre
    for step in steps:
        points = np.clip(rng.normal(centre, step, (BATCH, size)), 0, 1)
        points[0] = centre
        tried, rows = np.vstack([tried, points]), [*rows, *measure(points)]
        radius = step * np.sqrt(size)
        near = np.argsort(np.linalg.norm(tried - centre, axis=1), kind="stable")[: max(_NEAREST, 2 * size)]
        x, values = tried[near] / radius, np.array(rows)[near]
        done = np.isfinite(values).all(axis=1)
        if done.sum() < 3:
            centre = tried[near][done][0] if done.any() else centre
            continue
        measures, stops = _surface(x[done], values[done]), _surface(x, 1.0 - done)
        stake, mean, spread = 3 * np.ptp(worth(values[done])), centre, np.full(size, step / 2)
        for _ in range(_REFINEMENTS):
            moves = rng.normal(mean - centre, spread, (_SAMPLES, size))
            moves /= np.maximum(np.linalg.norm(moves, axis=1, keepdims=True) / (_REACH * radius), 1.0)
            points = np.clip(centre + moves, 0, 1)
            worths = worth(measures(points / radius)) - stake * np.maximum(stops(points / radius) - 0.1, 0.0)
            elites = points[np.argsort(-worths, kind="stable")[:_ELITES]]
            mean, spread = elites.mean(axis=0), 1.2 * elites.std(axis=0)
        before, centre = centre, mean
    # The last move has not been tried.
    return (before + centre) / 2


def _surface(x: Array, values: Any) -> Any:
    if len(x) > 1.5 * x.shape[1] + 2:
        return scipy.interpolate.RBFInterpolator(x, values, smoothing=_SMOOTHING, kernel="cubic", degree=1)
    # Too few points for a plane still give a level.
    return scipy.interpolate.RBFInterpolator(x, values, smoothing=_SMOOTHING, kernel="linear", degree=0)
