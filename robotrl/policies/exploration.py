"""Noise on commands that is smooth enough for a servo: white noise through two first-order lags."""

import math

import numpy as np

from robotrl.episode import Proposal
from robotrl.types import Array, Rng


def _filter(smooth_s: float, period_s: float) -> tuple[float, float]:
    """Each lag's pole, and the gain that gives the noise a steady variance of one."""
    pole = math.exp(-period_s / smooth_s) if smooth_s else 0.0
    return pole, math.sqrt((1 - pole**2) ** 3 / (1 + pole**2))


def smoothed(white: Array, smooth_s: float, period_s: float) -> Array:
    """Along the first axis. It starts from zero, so the first command does not jump."""
    pole, gain = _filter(smooth_s, period_s)
    noise = np.concatenate([np.zeros((2, *white.shape[1:])), gain * white])
    for step in range(2, len(noise) if pole else 0):
        noise[step] += 2 * pole * noise[step - 1] - pole**2 * noise[step - 2]
    return noise[2:]


def whitened(noise: Array, smooth_s: float, period_s: float) -> Array:
    """The inverse of `smoothed`."""
    pole, gain = _filter(smooth_s, period_s)
    padded = np.concatenate([np.zeros((2, *noise.shape[1:])), noise])
    return np.asarray((padded[2:] - 2 * pole * padded[1:-1] + pole**2 * padded[:-2]) / gain)


def exploration(proposal: Proposal, steps: int, commands: int, period_s: float, rng: Rng) -> Array:
    return smoothed(proposal.noise_std * rng.standard_normal((steps, commands)), proposal.smooth_s, period_s)
