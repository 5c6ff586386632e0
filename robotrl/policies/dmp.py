"""A discrete movement primitive: the demonstration once, from its first pose to a goal, which it then holds.

The phase x falls from 1 as exp(−α_x·t/τ), and f = x · Σψᵢ(x)·wᵢ / Σψᵢ(x) with Gaussians evenly spaced in time.
"""

from collections.abc import Iterator

import numpy as np

from robotrl.policies.base import Controller
from robotrl.policies.parameters import Parameter
from robotrl.policies.primitives import OMEGA, Primitive, PrimitiveOptions, between, fitted, normalised
from robotrl.robot.state import State
from robotrl.types import Array

_ALPHA_X = 3.0
_SPAN = 1.6  # in units of τ; by then the spring has come to rest
_ROWS_PER_S = 200
_NARROW_PER_S = 12


class Dmp(Primitive):
    Options = PrimitiveOptions

    def declare(self) -> Iterator[Parameter]:
        shown, count, reach = self.shown, self.options.weights, self.options.reach_rad
        self.lasts_s = duration = float(shown.times[-1])
        self._s = s = np.linspace(0, _SPAN, int(min(max(_ROWS_PER_S * duration, 400), 4000)))
        self._arrival = 1 - (1 + OMEGA * s) * np.exp(-OMEGA * s)
        self._first, self._goal = shown.angles[0], shown.angles[-1]
        unforced = self._first + self._arrival[:, None] * (self._goal - self._first)
        narrow = self._responses(int(min(max(_NARROW_PER_S * duration, 20), 300)))
        self._base = unforced + fitted(narrow, shown.at(s * duration) - unforced)
        broad = self._responses(count)
        self._broad = broad / broad.max(axis=0)
        yield Parameter("duration_s", "s", *(round(duration * share, 4) for share in (1.0, 0.85, 1.15)))
        for name, goal in zip(self.spec.model.names, self._goal.tolist(), strict=True):
            yield Parameter(f"{name}_goal_rad", "rad", goal, goal - reach, goal + reach)
            yield from (Parameter(f"{name}_w{n}_rad", "rad", 0.0, -reach, reach) for n in range(1, count + 1))

    def controller(self, params: Array) -> Controller:
        table, rate = self._table(params)

        def act(time_s: float, state: State) -> Array:
            return between(table, time_s * rate)

        return Controller(self._first, act)

    def played(self, params: Array, times: Array) -> Array:
        """(times, rows, joints): what the controller of each row of parameters gives."""
        return np.stack([between(table, times * rate) for table, rate in map(self._table, params)], axis=1)

    def influence(self, times: Array) -> Array:
        shares = normalised(self._activations(self.options.weights, times / self.parameters.start[0]))
        always = np.ones((len(times), 1))
        return np.hstack([always, *[np.hstack([always, shares])] * len(self._goal)])

    def _table(self, params: Array) -> tuple[Array, float]:
        """Rows of angles, and how many of them pass in a second."""
        rows = params[1:].reshape(len(self._goal), -1)
        table = self._base + np.outer(self._arrival, rows[:, 0] - self._goal) + self._broad @ rows[:, 1:].T
        return table, 1 / (params[0] * self._s[1])

    def _activations(self, count: int, s: Array) -> Array:
        distance = np.minimum(s, 1.0)[:, None] * (count - 1) - np.arange(count)
        return np.asarray(np.exp(-1.5 * distance**2) + 1e-300)

    def _responses(self, count: int) -> Array:
        """The spring's answer to each basis function. Forcing ends with the demonstration."""
        s = self._s
        forcing = normalised(self._activations(count, s)) * (np.exp(-_ALPHA_X * s) * (s <= 1))[:, None]
        impulse = s * np.exp(-OMEGA * s) * s[1]
        return np.column_stack([np.convolve(column, impulse)[: len(s)] for column in forcing.T])
