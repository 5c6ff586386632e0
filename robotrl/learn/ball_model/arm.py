"""How the joints follow their commands, as a linear filter for each that is fitted to the trials."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import toeplitz

from robotrl.types import Array

_MEMORY_S = 0.4
_RIDGE = 1e-4


class ArmResponse:
    """angle − command = Σₖ hₖ·(the command's change k steps before), plus what that leaves of a nearby trial.

    Arrays are (steps, joints), or (steps, motions, joints).
    """

    def __init__(self, commands: Sequence[Array], angles: Sequence[Array], period_s: float) -> None:
        """The last trial is the nearby one."""
        steps, joints = commands[0].shape
        taps = min(round(_MEMORY_S / period_s), steps)
        self._filters = np.zeros((joints, steps, steps))
        for joint in range(joints):
            changes = np.vstack([toeplitz(_changes(each)[:, joint], np.zeros(taps)) for each in commands])
            lags = (np.vstack(angles) - np.vstack(commands))[:, joint]
            response = np.linalg.solve(changes.T @ changes + _RIDGE * np.eye(taps), changes.T @ lags)
            self._filters[joint] = toeplitz(np.pad(response, (0, steps - taps)), np.zeros(steps))
        # Friction, sag and the coupling of the joints change little between like motions.
        self._rest = angles[-1][:, None] - self._filtered(commands[-1][:, None])

    def angles(self, commands: Array) -> Array:
        return np.asarray(self._filtered(commands) + self._rest)

    def _filtered(self, commands: Array) -> Array:
        return np.asarray(
            commands + (self._filters @ _changes(commands).transpose(2, 0, 1)).transpose(1, 2, 0)
        )


def _changes(commands: Array) -> Array:
    return np.diff(commands, axis=0, prepend=commands[:1])
