"""Time-varying linear dynamics from a few trials, with a Gaussian mixture over all steps as the prior.

One step's samples are too few to fit a linear model. The mixture learns the kinds of motion that the robot has, such
as free and in contact, and each step borrows from the kinds that its own samples belong to (Levine and Abbeel 2014).
"""

import warnings

import numpy as np

from robotrl.learn.guided.lqr import LinearDynamics
from robotrl.types import Array

_MOST_CLUSTERS, _SAMPLES_A_CLUSTER = 4, 200
_PRIOR_SAMPLES = 20.0  # the prior weighs as much as so many
_RIDGE = 1e-7


def fit_dynamics(transitions: Array, states: int, recent: int, seed: int) -> LinearDynamics:
    """`transitions` is (trials, steps, x and u and x′), with NaN for a step that is not known.

    All of them shape the prior, and the `recent` trials each step's fit.
    """
    from sklearn.mixture import GaussianMixture  # slow to import

    known = np.asarray(np.isfinite(transitions).all(axis=2))
    clusters = int(np.clip(known.sum() // _SAMPLES_A_CLUSTER, 1, _MOST_CLUSTERS))
    mixture = GaussianMixture(clusters, reg_covar=_RIDGE, max_iter=20, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # a prior need not have converged
        mixture.fit(transitions[known])
    shares = np.zeros((*known.shape, clusters))
    shares[known] = mixture.predict_proba(transitions[known])
    size, fits = transitions.shape[2] - states, []
    for step, seen in enumerate(known[-recent:].T):
        samples = transitions[-recent:, step][seen]
        weights = shares[-recent:, step][seen].mean(axis=0) if seen.any() else mixture.weights_
        weights = _PRIOR_SAMPLES * weights
        points, counts = np.vstack([samples, mixture.means_]), np.append(np.ones(len(samples)), weights)
        mean = counts @ points / counts.sum()
        scatter = (counts * (points - mean).T) @ (points - mean)
        covariance = (scatter + np.tensordot(weights, mixture.covariances_, 1)) / counts.sum()
        F = np.linalg.solve(covariance[:size, :size], covariance[:size, size:]).T
        noise = covariance[size:, size:] - F @ covariance[:size, size:]
        fits.append((F, mean[size:] - F @ mean[:size], (noise + noise.T) / 2))
    return LinearDynamics(*map(np.array, zip(*fits, strict=True)))
