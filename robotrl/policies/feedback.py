"""Feedback that is squashed into the limits, as PILCO's is.

    command = middle + half range · squash(bias + gains·f + Σ weight·exp(−|sharpness·(f − centre)|² / 2))

f are the Features of the state, of a clock's phase if that is an input, and of the last command, which lets a
controller allow for a delay. Among discrete actions the highest wins, so there is neither squash nor last command.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from robotrl.errors import InputError
from robotrl.options import Interval
from robotrl.policies.base import MAX_PARAMETERS, Controller, Policy, PolicyOptions, ramp
from robotrl.policies.parameters import Parameter
from robotrl.robot.command import Command
from robotrl.robot.joint_signals import joint_signals
from robotrl.robot.observation import Features, ObservationSpec, Signal
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.types import Array, Rng

_MOST_GAIN, _MOST_CENTRE, _MOST_SHARPNESS = 5.0, 4.0, 4.0
_POSITION_HOLD_S = 0.1
PHASE = "phase"  # of a clock, which gives a gait its rhythm


class FeedbackOptions(PolicyOptions):
    # What is left out is filled in from the robot and its limits, and stored with the run.
    inputs: (
        Annotated[tuple[Literal["position", "velocity", "tilt", "phase"], ...], Field(min_length=1)] | None
    ) = None
    hold_s: PositiveFloat | None = None
    ranges: dict[str, Interval] | None = None
    cycle_s: PositiveFloat = 1.5  # of the phase


class RbfOptions(FeedbackOptions):
    bases: Annotated[int, Field(ge=1, le=500)] = 50


@dataclass(frozen=True)
class Law:
    """Views of one vector of parameters."""

    bias: Array  # (commands)
    gains: Array  # (commands, features)
    weights: Array  # (commands, bases)
    centres: Array  # (bases, features)
    sharpness: Array  # (features), or empty with no bases

    def bumps(self, features: Array) -> Array:
        if not len(self.centres):
            return np.zeros((*features.shape[:-1], 0))
        at, centres = features * self.sharpness, self.centres * self.sharpness
        square = (at * at).sum(axis=-1, keepdims=True) + (centres * centres).sum(axis=1)
        return np.asarray(np.exp(at @ centres.T - square / 2))

    def inputs(self, features: Array) -> Array:
        """A row for each sample, of what the bias, the gains and the weights multiply."""
        return np.column_stack([np.ones(len(features)), features, self.bumps(features)])

    def command(self, features: Array) -> Array:
        """Within ±1."""
        return squash(self.drive(features, self.bumps(features)))

    def drive(self, features: Array, bumps: Array) -> Array:
        return np.asarray(self.bias + features @ self.gains.T + bumps @ self.weights.T)


def squash(drive: Array) -> Array:
    """Within ±1, flat at the ends, and with moments in closed form (Deisenroth, Fox and Rasmussen 2015)."""
    return np.asarray((9 * np.sin(drive) + np.sin(3 * drive)) / 8)


def _indicators(view: ObservationSpec) -> ObservationSpec:
    """A signal with levels has no order, so each level becomes a signal of its own."""
    if not any(signal.levels for signal in view.signals):
        return view
    sources = [(n, s, level) for n, s in enumerate(view.signals) for level in range(s.levels or 1)]
    signals = tuple(Signal(f"{s.name}_is_{level}") if s.levels else s for _, s, level in sources)
    columns, counted, levels = np.transpose([(n, s.levels, level) for n, s, level in sources])

    def read(first: Array, now: Array) -> Array:
        values = view.read(first, now)[..., columns]
        return np.where(counted > 0, values == levels, values)

    return ObservationSpec(signals, read, view.needs)


class SquashedLinear(Policy):
    Options = FeedbackOptions
    side_by_side = True
    commands = tuple(Command)

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        usual = {
            "inputs": ("position", "velocity", *["tilt"] * ("tilt" in spec.layout)),
            "hold_s": max(spec.period_s, _POSITION_HOLD_S * (spec.model.command.sets_pose)),
            "ranges": dict(spec.commands),
        }
        options = options.model_copy(update=usual | options.model_dump(exclude_none=True))
        if options.ranges.keys() != spec.commands.keys():
            raise InputError(f"give a range for each of {', '.join(spec.commands)}", "policy.ranges")
        self.view = _indicators(spec.view or joint_signals(spec, options.inputs))
        self.needs = self.view.needs
        self.hold = max(round(options.hold_s / spec.period_s), 1)  # control periods for each decision
        low, high = np.array([options.ranges[name] for name in spec.commands]).T
        if len(self.view.signals) * (len(low) + getattr(options, "bases", 0)) > MAX_PARAMETERS:
            raise InputError(
                f"this would have over {MAX_PARAMETERS} parameters; use a smaller policy", "policy.name"
            )
        self.middle, self.half = (low + high) / 2, (high - low) / 2
        last = [
            Signal(f"{name}_command", "", middle, half)
            for name, middle, half in zip(spec.commands, self.middle, self.half, strict=True)
        ]
        self._choosing = spec.model.command.discrete
        self.timed = PHASE in options.inputs
        # A gait goes on and on, and steps in its goals would treble the servos' current.
        self._glides = self.timed and spec.model.command.sets_pose
        self.step_s = self.hold * spec.period_s
        clock = [Signal(PHASE, "rad", angle=True, idle=True)] * self.timed
        self.features = Features([*self.view.signals, *clock, *last * (not self._choosing)])
        # The command in force before the first decision.
        self.resting = spec.model.home if spec.model.command.sets_pose else np.zeros(len(last))
        self.bases: int = getattr(options, "bases", 0)
        super().__init__(spec, options)

    def declare(self) -> Iterator[Parameter]:
        commands, features, bases = list(self.spec.commands), self.features.names, range(1, self.bases + 1)

        def free(name: str, start: float = 0.0, most: float = _MOST_GAIN) -> Parameter:
            return Parameter(name, "", round(float(start), 4), -most, most)

        # The squash is all but straight near its middle, with a slope of 1.5.
        still = np.clip((self.resting - self.middle) / self.half, -1, 1) / 1.5
        yield from (free(f"{name}_bias", bias) for name, bias in zip(commands, still, strict=True))
        yield from (free(f"{name}_from_{feature}") for name in commands for feature in features)
        yield from (free(f"{name}_from_basis_{n}") for name in commands for n in bases)
        spread = self.scattered(np.random.Generator(np.random.PCG64(0)))
        for n, centre in zip(bases, spread, strict=True):
            yield from (
                free(f"basis_{n}_{f}", at, _MOST_CENTRE) for f, at in zip(features, centre, strict=True)
            )
        for feature in features if self.bases else ():
            start = 0.1 if feature.endswith("_command") else 1.0
            yield Parameter(f"sharpness_{feature}", "", start, 0.0, _MOST_SHARPNESS)

    def scattered(self, rng: Rng) -> Array:
        """Centres spread over the typical states."""
        spans = np.where([signal.angle for signal in self.features.signals], np.pi, 1.2)
        return self.features.of(rng.uniform(-spans, spans, (self.bases, len(spans))))

    def law(self, params: Array) -> Law:
        commands, features, bases = len(self.half), len(self.features.names), self.bases
        bias, gains, weights, centres, sharpness = np.split(
            params, np.cumsum([commands, commands * features, commands * bases, bases * features])
        )
        shapes = (commands, features), (commands, bases), (bases, features)
        return Law(
            bias, gains.reshape(shapes[0]), weights.reshape(shapes[1]), centres.reshape(shapes[2]), sharpness
        )

    def linear_part(self) -> np.ndarray:
        """A row for each command, of where its bias, gains and weights lie among the parameters."""
        places = self.law(np.arange(float(len(self.parameters))))
        return np.column_stack([places.bias, places.gains, places.weights]).astype(int)

    def phase(self, times: Array) -> Array:
        """A column, or none for a policy with no clock."""
        return np.asarray(math.tau * times / self.options.cycle_s)[..., None][..., : int(self.timed)]

    def grown(self, decision: int) -> float:
        """The share of a decision's way from the resting pose that is commanded, while a gait ramps up."""
        return float(ramp((decision + 1) * self.step_s)) if self._glides else 1.0

    def controller(self, params: Array) -> Controller:
        return self.explorer(params, 0.0, np.random.default_rng(0))

    def explorer(self, params: Array, amount: float, rng: Rng) -> Controller:
        """`amount` is the spread of noise that is added to each decision before the squash."""
        law, first, command, last = self.law(params), np.zeros(0), self.resting, self.resting

        def act(time_s: float, state: State) -> Array:
            nonlocal first, command, last
            step = round(time_s / self.spec.period_s)
            if step == 0:
                first, command = state.values, self.resting
            if step % self.hold == 0:
                seen = np.concatenate(
                    [
                        self.view.read(first, state.values),
                        self.phase(np.asarray(time_s)),
                        [] if self._choosing else command,
                    ]
                )
                features = self.features.of(self.features.scaled(seen))
                drive = law.drive(features, law.bumps(features))
                if amount:
                    drive = np.clip(rng.normal(drive, amount), -np.pi / 2, np.pi / 2)
                last, command = command, drive if self._choosing else self.middle + self.half * squash(drive)
                if self._glides:
                    command = self.resting + self.grown(step // self.hold) * (command - self.resting)
            if self._glides:
                return np.asarray(last + (command - last) * (step % self.hold + 1) / self.hold)
            return command

        return Controller(self.spec.model.home, act)


class Rbf(SquashedLinear):
    Options = RbfOptions
