"""Reward weights from demonstrations, by Abbeel and Ng's (2004) maximum margin."""

import numpy as np
import scipy

from robotrl.types import Array


def favouring(shown: Array, rivals: Array) -> tuple[Array, float]:
    """The weights of length one under which the demonstrated features beat every rival's by most, and that margin.

    They point at the demonstrations from the nearest mixture of rivals.
    """
    gaps = shown - rivals
    size = float(abs(gaps).max()) or 1.0
    shares = scipy.optimize.nnls(np.vstack([gaps.T / size, np.ones(len(gaps))]), np.append(0 * shown, 1.0))[0]
    nearest = shares @ gaps / shares.sum()
    margin = float(np.linalg.norm(nearest))
    return nearest / (margin or 1.0), margin
