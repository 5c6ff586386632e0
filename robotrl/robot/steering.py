"""The velocities that a robot can be asked for. A command is (forward m/s, leftward m/s, anticlockwise rad/s)."""

from typing import NamedTuple

import numpy as np

from robotrl.types import Array, Json, Rng


class CommandEnvelope(NamedTuple):
    """The top speed each way, as magnitudes. A command lies within it if its shares of these sum to 1 or less.

    For a batch, each figure is an array with a value for each row of the commands.
    """

    forward_m_s: float
    backward_m_s: float
    sideways_m_s: float  # 0 for legs that cannot step sideways
    turn_rad_s: float

    def shares(self, commands: Array) -> Array:
        """Signed, of the nearest command within the envelope that points the same way."""
        tops = self._tops(commands)
        shares = np.divide(commands, tops, out=np.zeros_like(tops), where=tops > 0)
        return np.asarray(shares / np.maximum(abs(shares).sum(axis=-1, keepdims=True), 1.0))

    def commands(self, shares: Array) -> Array:
        return shares * self._tops(shares)

    def limited(self, commands: Array) -> Array:
        return self.commands(self.shares(commands))

    def drawn(self, count: int, rng: Rng) -> Array:
        """Commands that span it. A third go one way only, and two thirds are at its edge."""
        shares = rng.dirichlet(np.ones(3), count) * (self.commands(np.ones(3)) > 0) + 1e-12
        alone = rng.random((count, 1)) < 1 / 3
        shares = np.where(alone, shares == shares.max(axis=1, keepdims=True), shares)
        sizes = np.minimum(3 * rng.random((count, 1)), 1.0) * rng.choice((-1, 1), (count, 3))
        return self.commands(sizes * shares / shares.sum(axis=1, keepdims=True))

    def corners(self) -> Array:
        """Each top speed by itself: forward, backward, left, right, anticlockwise and clockwise, if it has them."""
        corners = self.commands(np.repeat(np.eye(3), 2, axis=0) * np.tile([[1], [-1]], (3, 1))) + 0.0
        return np.asarray(corners[corners.any(axis=1)])

    def ways(self) -> Array:
        """The same, without their mirror images."""
        corners = self.corners()
        return np.concatenate([corners[:2], corners[2::2]])

    def errors(self, asked: Array, achieved: Array) -> Array:
        """Signed shares of the top speeds. With no sideways one, the forward one stands in."""
        tops = self._tops(asked)
        return np.asarray((achieved - asked) / np.where(tops > 0, tops, self.forward_m_s))

    def as_json(self) -> Json:
        return {
            "vx_m_s": [-self.backward_m_s, self.forward_m_s],
            "vy_m_s": [0.0 - self.sideways_m_s, self.sideways_m_s],
            "yaw_rad_s": [-self.turn_rad_s, self.turn_rad_s],
        }

    def _tops(self, signs: Array) -> Array:
        tops = np.empty(signs.shape)
        tops[..., 0] = np.where(signs[..., 0] < 0, self.backward_m_s, self.forward_m_s)
        tops[..., 1], tops[..., 2] = self.sideways_m_s, self.turn_rad_s
        return tops
