"""Cut a motion where one simple stroke stops explaining it.

A segment costs the length of its shortest description: its residuals under the best of a few curves in time, and that
curve's coefficients. Most curves begin and end at rest, so cuts fall where a hand slows between two aims. Dynamic
programming finds the cheapest cuts.
"""

from functools import cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d
from scipy.signal import savgol_filter
from scipy.special import betainc

from robotrl.types import Array

PERIOD_S = 0.04
_SHORTEST, _LONGEST = 6, 200  # samples
_SAMPLE, _COEFFICIENT, _HASTE = 0.7, 4.0, 12.0  # what each costs; the last is for a cut made at speed
_FLOOR = 0.1  # no residual counts as smaller


def changepoints(signal: Array) -> list[tuple[int, int]]:
    """Each segment's first and last sample. The signal is (samples, variables), in units of resolution."""
    if len(signal) <= 2 * _SHORTEST:
        return [(0, len(signal) - 1)]
    costs = _costs(signal[:-1])
    least, starts = np.zeros(len(signal)), [0] * len(signal)
    for end in range(1, len(signal)):
        options = np.arange(max(end - _LONGEST, 0), end)
        totals = least[options] + costs[options, end - options]
        least[end], starts[end] = totals.min(), int(options[totals.argmin()])
    cuts = [len(signal) - 1]
    while cuts[-1]:
        cuts.append(starts[cuts[-1]])
    return list(pairwise(reversed(cuts)))


def _costs(signal: Array) -> Array:
    """Of each segment, by its first sample and its length."""
    costs = np.full((len(signal), _LONGEST + 1), np.inf)
    jitter = signal - savgol_filter(signal, 13, 3, axis=0, mode="nearest")
    noise = 1.4 * np.median((jitter**2).sum(axis=1))  # the filter itself follows some of it
    for length in range(_SHORTEST, min(_LONGEST, len(signal)) + 1):
        windows = sliding_window_view(signal, length, axis=0)
        windows = windows - windows.mean(axis=2, keepdims=True)
        curves, members = _curves(length)
        explained = ((windows.reshape(-1, length) @ curves) ** 2).reshape(len(windows), -1, len(members))
        left = (windows**2).sum(axis=(1, 2))[:, None] - explained.sum(axis=1) @ members
        fits = _SAMPLE * length * np.log1p(np.maximum(left / length - noise, 0) / (_FLOOR**2 + noise / 10))
        costs[: len(windows), length] = (fits + _COEFFICIENT * members.sum(axis=0)).min(axis=1)
    speeds = np.linalg.norm(gaussian_filter1d(signal, 1.5, axis=0, order=1, mode="nearest"), axis=1)
    return np.asarray(costs + _HASTE * np.log1p(speeds / _FLOOR)[:, None] + _COEFFICIENT / 4)


@cache
def _curves(length: int) -> tuple[Array, Array]:
    """Orthonormal curves of zero mean (samples, curves), and which of them make each family (curves, families)."""
    phase = np.arange(length) / length
    families = [
        [phase],
        [betainc(2, 2, phase)],
        [betainc(3, 3, phase)],
        *([np.exp(-rate * phase)] for rate in (3, 6)),
        *([(1 + rate * phase) * np.exp(-rate * phase)] for rate in (5, 8)),  # a servo's answer to a step
        [betainc(3, 4, phase), betainc(4, 3, phase)],
        *([betainc(3, 3, phase) ** (n + 1) for n in range(count)] for count in (2, 3, 5)),  # a curved path
        [phase, phase**2, phase**3],
    ]
    bases = [np.linalg.qr(np.transpose(family) - np.mean(family, axis=1))[0] for family in families]
    owners = np.repeat(np.arange(len(bases)), [basis.shape[1] for basis in bases])
    # The last family has no curve: it stands still.
    return np.hstack(bases), (owners[:, None] == np.arange(len(bases) + 1)).astype(float)
