"""Keep a drivable gait to a stance that the robot can stand up into.

A simulated trial sets its robot down in its stance. A real one rises from rest, and feet that the floor holds short of
their place keep pushing against each other. A fitted simulator predicts little of that load, so it is measured.
"""

from collections.abc import Sequence

import numpy as np

from robotrl.episode import Episode
from robotrl.types import Array

STANCE = ("trot_crouch_m", "trot_pitch_m", "trot_shift_m")  # those that transfer moves
_HARD, _AIM = 0.8, 0.7  # of the load of a stall
_RISEN_S = 0.5  # a stall before this began as the robot stood up


def stalled_standing(trial: Episode) -> bool:
    return trial.limit == "stall" and trial.seconds < _RISEN_S


def easier_stance(trials: Sequence[Episode], stall_load: float) -> Array | None:
    """Parameters whose stance to hold from now on, once a change of stance has come near a stall."""
    shares = np.array([_standing_share(trial, stall_load) for trial in trials])
    params = [trial.proposal.params for trial in trials]
    if not (hard := np.flatnonzero(shares > _HARD)).size:
        return None
    if not (easy := np.flatnonzero(shares[: hard[-1]] <= _HARD)).size:
        return params[0]
    # Each further hard trial goes back further. The load is taken to grow evenly on the way between the two.
    before, after = easy[0], hard[-1]
    way = max(_AIM - shares[before], 0.0) / (shares[after] - shares[before])
    return np.asarray(params[before] + way * (params[after] - params[before]))


def _standing_share(trial: Episode, stall_load: float) -> float:
    if stalled_standing(trial):
        return 1.0
    if not trial.trace or "load" not in trial.trace.layout:
        return np.nan
    return float(np.fmax.reduce(abs(trial.trace["load"][0]))) / stall_load
