"""The variables of a state, as feedback policies and the learners of models and values see it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from robotrl.types import Array, Rng


@dataclass(frozen=True)
class Signal:
    name: str
    unit: str = ""
    centre: float = 0.0
    scale: float = 1.0  # a typical distance from the centre
    low: float = -math.inf
    high: float = math.inf
    angle: bool = False  # whether a whole turn changes nothing
    levels: int = 0  # if it takes only the values 0, 1, …: how many
    rate_of: str | None = None  # the signal whose rate of change it is
    idle: bool = False  # whether the motion is the same whatever its value


@dataclass(frozen=True)
class ObservationSpec:
    signals: tuple[Signal, ...]
    # From a trial's first observation, and any number of later ones, to their signals.
    read: Callable[[Array, Array], Array]
    needs: frozenset[str] = frozenset()
    # Rows, columns and channels, if what is read is an image's pixels. A large one has no `signals`.
    image: tuple[int, int, int] | None = None
    pixel_scale: float = 1.0  # brings a pixel between 0 and 1

    @classmethod
    def of_columns(
        cls, columns: Mapping[Signal, int], needs: frozenset[str] = frozenset()
    ) -> "ObservationSpec":
        chosen = list(columns.values())
        return cls(tuple(columns), lambda _, now: now[..., chosen], needs)


@dataclass(frozen=True)
class Goal:
    """Where a task wants the robot. A step costs 1 − exp(−|miss|² / 2 width²)."""

    miss: Callable[[Mapping[str, Array]], Array]  # from signals by name, to a vector for each sample
    width: float


# For a task whose motion is the same wherever its goal lies. From moves (the signals before and after, and the
# seconds between), to the same moves about goals drawn at random: before, after, the reward, and whether it arrived.
GoalRelabeller = Callable[[Array, Array, Array, Rng], tuple[Array, Array, Array, np.ndarray]]


class Features:
    """Signals in typical units, with each angle as its sine and cosine, which come last."""

    def __init__(self, signals: Sequence[Signal]) -> None:
        self.signals = tuple(signals)
        self.centre = np.array([0.0 if s.angle else s.centre for s in signals])
        self.scale = np.array([1.0 if s.angle else s.scale for s in signals])
        self.angles = np.flatnonzero([s.angle for s in signals])
        self.plain = np.flatnonzero([not s.angle for s in signals])
        self.names = [s.name for s in signals if not s.angle] + [
            f"{s.name}_{part}" for part in ("sin", "cos") for s in signals if s.angle
        ]

    def scaled(self, values: Array) -> Array:
        return np.asarray((values - self.centre) / self.scale)

    def of(self, scaled: Array) -> Array:
        angles = scaled[..., self.angles]
        return np.concatenate([scaled[..., self.plain], np.sin(angles), np.cos(angles)], axis=-1)

    def back(self, features: Array, slopes: Array) -> Array:
        """From slopes by the features, to slopes by the scaled signals. A row is a sample."""
        sines, cosines = len(self.plain), len(self.plain) + len(self.angles)
        out = np.empty((len(slopes), len(self.signals)))
        out[:, self.plain] = slopes[:, :sines]
        out[:, self.angles] = (
            slopes[:, sines:cosines] * features[:, cosines:]
            - slopes[:, cosines:] * features[:, sines:cosines]
        )
        return out
