"""A rhythmic movement primitive: the demonstration's cycle, over and over.

The phase φ turns at a steady rate, and f = r · Σψᵢ(φ)·wᵢ / Σψᵢ(φ) with von Mises functions. The spring is taken in
its steady state, and the amplitude r rises from 0 over the ramp.
"""

import math
from collections.abc import Iterator

import numpy as np
from pydantic import PositiveFloat

from robotrl.errors import InputError
from robotrl.policies.base import Controller, ramp
from robotrl.policies.demonstration import KEY, Demonstration
from robotrl.policies.parameters import Parameter
from robotrl.policies.primitives import OMEGA, Primitive, PrimitiveOptions, between, fitted, normalised
from robotrl.robot.state import State
from robotrl.types import Array

_ROWS = 200
_NARROW = 25
_REPEATS = 0.2  # a cycle later, the motion differs by at most this share of what unrelated motion would


class RhythmicOptions(PrimitiveOptions):
    cycle_s: PositiveFloat | None = None  # in the file; found from the motion if not given


class RhythmicDmp(Primitive):
    Options = RhythmicOptions

    def declare(self) -> Iterator[Parameter]:
        shown, count, reach = self.shown, self.options.weights, self.options.reach_rad
        cycle_s = self.options.slow_down * self.options.cycle_s if self.options.cycle_s else _cycle_s(shown)
        if not (cycles := int(shown.times[-1] / cycle_s + 0.02)):
            raise InputError("this is longer than the demonstration", "policy.cycle_s")
        poses = shown.at(np.arange(cycles * _ROWS) * cycle_s / _ROWS).reshape(cycles, _ROWS, -1).mean(axis=0)
        self._swing = fitted(_responses(_NARROW), poses - poses.mean(axis=0))
        broad = _responses(count)
        self._broad = broad / broad.max(axis=0)
        yield Parameter("period_s", "s", *(round(cycle_s * share, 4) for share in (1.0, 0.6, 1.4)))
        for name, centre in zip(self.spec.model.names, poses.mean(axis=0).tolist(), strict=True):
            yield Parameter(f"{name}_centre_rad", "rad", centre, centre - reach, centre + reach)
            yield from (Parameter(f"{name}_w{n}_rad", "rad", 0.0, -reach, reach) for n in range(1, count + 1))

    def controller(self, params: Array) -> Controller:
        rows = params[1:].reshape(self._swing.shape[1], -1)
        cycle = self._swing + self._broad @ rows[:, 1:].T
        centre, table = rows[:, 0], np.vstack([cycle, cycle[:1]])

        def act(time_s: float, state: State) -> Array:
            return np.asarray(centre + ramp(time_s) * between(table, time_s / params[0] % 1.0 * _ROWS))

        return Controller(centre, act)


def _responses(count: int) -> Array:
    """The spring's steady answer to each basis function, over one cycle, with τ the period over 2π."""
    phase = math.tau * (np.arange(_ROWS)[:, None] / _ROWS - np.arange(count) / count)
    forcing = normalised(np.exp(3 * (count / math.tau) ** 2 * (np.cos(phase) - 1)))
    spring = 1 / (OMEGA + 1j * np.arange(_ROWS // 2 + 1)) ** 2
    return np.fft.irfft(np.fft.rfft(forcing, axis=0) * spring[:, None], _ROWS, axis=0)


def _cycle_s(shown: Demonstration) -> float:
    """The shortest lag after which the motion repeats itself."""
    times = np.linspace(0, shown.times[-1], 1500)
    poses = shown.at(times)
    lags = np.arange(1, 1000)
    mismatch = np.array([np.mean((poses[lag:] - poses[:-lag]) ** 2) for lag in lags]) / (
        2 * poses.var(axis=0).mean()
    )
    apart = np.maximum.accumulate(mismatch) > 0.8
    good = apart & (mismatch < min(mismatch[apart].min(initial=1.0) + 0.03, _REPEATS))
    if not good.any():
        raise InputError("it does not repeat. Record two cycles or more, or give policy.cycle_s", KEY)
    first = int(good.argmax())
    return float(times[lags[first + mismatch[first : first + first // 2 + 1].argmin()]])
