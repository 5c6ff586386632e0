"""Take the choice of highest value. The parameters are the weights, then a scale for each unbounded signal."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, TypeAdapter

from robotrl.errors import InputError, suggest
from robotrl.options import Interval
from robotrl.policies.base import MAX_PARAMETERS, Controller, GaitOptions, Policy
from robotrl.policies.parameters import Parameter
from robotrl.policies.values.bases import Basis, Fourier, Polynomial, Table
from robotrl.policies.values.choices import Choices
from robotrl.robot.command import Command
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.types import Array, Json, Rng

MOST_WEIGHT = 1e12
CUT_SHORT = -2
_USUAL_BINS, _USUAL_CELLS = 6, 5000
_USUAL_ORDERS, _USUAL_FEATURES = (5, 4, 3, 2, 1), 200
_PICTURE_POINTS = 24
_Count = Annotated[int, Field(ge=1, le=10**9)]


def _one_or_named(value: Any) -> Any:
    # Choosing the form here keeps the union's other half out of error messages.
    return value if isinstance(value, str) else TypeAdapter(dict[str, str]).validate_python(value)


class ValueOptions(GaitOptions):
    features: Literal["table", "polynomial", "fourier"] | None = None
    bins: _Count | dict[str, _Count] | None = None
    order: _Count | None = None
    coupling: _Count = 2
    levels: Annotated[int, Field(ge=2, le=10**9)] = 4
    move_s: PositiveFloat | None = None
    ranges: dict[str, Interval] = Field(default_factory=dict)
    skills: Annotated[dict[str, str] | str, BeforeValidator(_one_or_named)] = Field(default_factory=dict)
    subgoals: Annotated[int, Field(ge=0, le=50)] = 0
    explored_in: str | None = None


class Values(Policy):
    Options = ValueOptions
    commands = tuple(Command)

    def __init__(self, spec: RobotSpec, options: Any, choices: Choices) -> None:
        self.choices, self.needs, signals = choices, choices.view.needs, choices.signals
        self.basis = _basis(options, choices)
        self.shape = self.basis.size, len(choices.names)
        refuse_beyond_memory(options.features, *self.shape)
        # Each level lies in the middle of a bin.
        ends = [
            (-math.pi, math.pi) if s.angle else (-0.5, s.levels - 0.5) if s.levels else (s.low, s.high)
            for s in signals
        ]
        self.unbounded = np.flatnonzero([high - low == math.inf for low, high in ends])
        self._low, self._high = np.array(
            [(-1.0, 1.0) if high - low == math.inf else (low, high) for low, high in ends]
        ).T
        self._angles = np.flatnonzero([signal.angle for signal in signals])
        super().__init__(spec, options)

    def declare(self) -> Iterator[Parameter]:
        for feature in range(self.basis.size):
            yield from (
                Parameter(f"{name}_{feature}", "", 0.0, -MOST_WEIGHT, MOST_WEIGHT)
                for name in self.choices.names
            )
        for signal in (self.choices.signals[index] for index in self.unbounded.tolist()):
            yield Parameter(f"{signal.name}_centre", signal.unit, signal.centre, -MOST_WEIGHT, MOST_WEIGHT)
            yield Parameter(
                f"{signal.name}_scale", signal.unit, 2 * signal.scale, 1 / MOST_WEIGHT, MOST_WEIGHT
            )

    def split(self, params: Array) -> tuple[Array, Array]:
        """The weights (features, choices), and a centre and a scale for each unbounded signal."""
        weights, scaling = np.split(params, [math.prod(self.shape)])
        return weights.reshape(self.shape), scaling.reshape(-1, 2)

    def points(self, states: Array, scaling: Array) -> Array:
        """States with each signal brought between 0 and 1."""
        if len(scaling) or len(self._angles):
            states = states.copy()
            states[:, self.unbounded] = np.tanh((states[:, self.unbounded] - scaling[:, 0]) / scaling[:, 1])
            states[:, self._angles] = (states[:, self._angles] + math.pi) % math.tau - math.pi
        return np.asarray(np.minimum(np.maximum((states - self._low) / (self._high - self._low), 0.0), 1.0))

    def worth(self, weights: Array, scaling: Array, states: Array) -> Array:
        """(states, choices), with −∞ for a choice that cannot begin there."""
        return np.where(
            self.choices.allowed(states), self.basis.values(weights, self.points(states, scaling)), -np.inf
        )

    def controller(self, params: Array) -> Controller:
        return self.explorer(params, 0.0, np.random.default_rng(0))

    def explorer(self, params: Array, amount: float, rng: Rng) -> Controller:
        return epsilon_greedy(self.choices, partial(self.worth, *self.split(params)), amount, rng)

    def picture(self, params: Array) -> Json:
        signals, (weights, scaling) = self.choices.signals, self.split(params)
        if len(signals) != 2:
            return {}
        low, high = self._low.copy(), self._high.copy()
        low[self.unbounded], high[self.unbounded] = (
            scaling[:, 0] - scaling[:, 1],
            scaling[:, 0] + scaling[:, 1],
        )
        counts = [signal.levels or _PICTURE_POINTS for signal in signals]
        axes = [a + (b - a) * (np.arange(n) + 0.5) / n for a, b, n in zip(low, high, counts, strict=True)]
        worth = self.worth(
            weights, scaling, np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2).round(9)
        ).reshape(*counts[::-1], -1)
        # Where all choices are worth the same, nothing has been learnt.
        known = worth.max(axis=2) > np.where(worth > -np.inf, worth, np.inf).min(axis=2)
        return {
            "axes": [
                {"name": f"{s.name}, {s.unit}".rstrip(", "), "at": at.tolist()}
                for s, at in zip(signals, axes, strict=True)
            ],
            "choices": self.choices.names,
            "values": worth.max(axis=2).tolist(),
            "greedy": np.where(known, worth.argmax(axis=2), -1).tolist(),
        }


def epsilon_greedy(choices: Choices, values: Callable[[Array], Array], amount: float, rng: Rng) -> Controller:
    """`amount` is the chance of a random choice. Ties are broken at random too."""
    made, firsts = list[list[float]](), list[State]()

    def act(time_s: float, state: State) -> Array:
        step = round(time_s / choices.spec.period_s)
        if step == 0:
            choices.rewind()
            made[:], firsts[:] = [], [state]
        if step == 0 or choices.over(step, state):
            seen = choices.see(firsts[0], state)
            (worth,) = values(seen[None])
            best = np.flatnonzero(worth > -np.inf if rng.random() < amount else worth == worth.max())
            choices.begin(int(best[rng.integers(len(best))]), step)
            made.append([step, choices.choice, *seen])
        return choices.command(step, state)

    def decisions(steps: int, state: State) -> Array:
        if not (taken := [row for row in made if row[0] < steps]):
            return np.zeros((0, 2))
        return np.array(
            [
                *taken,
                [steps, -1 if choices.over(steps, state) else CUT_SHORT, *choices.see(firsts[0], state)],
            ]
        )

    return Controller(choices.start, act, decisions)


def refuse_beyond_memory(kind: str, features: int, choices: int) -> None:
    if (count := features * choices) > MAX_PARAMETERS:
        size = (
            f"{count:,} weights ({8 * count / 1e6:,.1f} MB a copy)"
            if count < 10**18
            else f"10^{len(str(count)) - 1} weights"
        )
        cure = (
            "fewer policy.bins or policy.levels"
            if kind == "table"
            else "a lower policy.order or policy.coupling"
        )
        raise InputError(
            f"this {kind} is too large: it has {size}, and the most is {MAX_PARAMETERS:,}. Use {cure}",
            "policy.features",
        )


def _basis(options: Any, choices: Choices) -> Basis:
    names = [signal.name for signal in choices.signals]
    if options.features != "table":
        kind = Fourier if options.features == "fourier" else Polynomial
        bases = [
            kind(len(names), order, options.coupling)
            for order in ([options.order] if options.order else _USUAL_ORDERS)
        ]
        return next((basis for basis in bases if basis.size <= _USUAL_FEATURES), bases[-1])
    bins = options.bins if isinstance(options.bins, dict) else {}
    for name in bins.keys() - set(names):
        raise InputError(f"no such signal; {suggest(name, names)}", f"policy.bins.{name}")
    counts = [options.bins] if isinstance(options.bins, int) else range(_USUAL_BINS, 1, -1)
    tables = [Table([s.levels or bins.get(s.name, count) for s in choices.signals]) for count in counts]
    return next((table for table in tables if table.size <= _USUAL_CELLS), tables[-1])
