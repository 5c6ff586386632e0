"""How near a trial came to a safety stop, so that a searcher can turn back before it meets one."""

import math
from collections.abc import Sequence

import numpy as np
import scipy

from robotrl.episode import Episode, Trace
from robotrl.safety.limits import Limits

_LOAD_WINDOW_S = 0.6
_EASY_LOAD = 0.6  # of the load limit


def upper_strain(episodes: Sequence[Episode]) -> float:
    """What the trials that finished suggest that one in twenty would come to."""
    strains = np.array([each.measures["strain"] for each in episodes if "strain" in each.measures] or [0.0])
    return float(strains.mean() + 2 * strains.std())


def strain(trace: Trace, limits: Limits) -> float:
    """0 for a trial that stayed level and lightly loaded, and about 1 at the tilt or load limit."""
    shares = [0.0]
    if len(trace.times) > 1 and "tilt" in limits.watched:
        # The median drops one wild sample.
        upright = (
            np.cos(scipy.ndimage.median_filter(trace.resampled("tilt", trace.times), (3, 1)))
            .prod(axis=1)
            .min()
        )
        shares.append(math.degrees(math.acos(upright)) / limits.settings.max_tilt_deg)
    if len(trace.times) > 1 and "load" in limits.watched:
        steps = max(round(_LOAD_WINDOW_S * (len(trace.times) - 1) / trace.times[-1]), 1)
        loads = abs(trace.resampled("load", trace.times))
        # The limit also trips, in the end, on a load that is beyond it for a third of the time.
        often = np.sort(loads, axis=0)[round(2 / 3 * (len(loads) - 1))]
        load = max(scipy.ndimage.uniform_filter1d(loads, steps, axis=0).max(), often.max())
        shares.append((load / limits.settings.max_load - _EASY_LOAD) / (1 - _EASY_LOAD))
    return round(float(max(shares)), 4)
