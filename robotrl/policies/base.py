"""What every policy offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from robotrl.episode import Proposal, Scenario
from robotrl.errors import InputError, suggest
from robotrl.options import Interval, Options
from robotrl.policies.parameters import Parameter, Parameters
from robotrl.robot.command import Command
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State, States
from robotrl.types import Array, Json, Rng

Travel = Literal["forward", "backward", "left", "right"]  # the last two are turns on the spot
MAX_PARAMETERS = 100_000  # each is written to the journal in every round
RAMP_S = 1.0  # gaits grow from standing to their full stride in this time
_BLOCK = 50  # steps whose commands are worked out at once


@dataclass(frozen=True)
class Controller:
    """A policy with its parameters set, for one trial."""

    start: Array  # the pose that the robot is homed to
    act: Callable[[float, State], Array]  # from seconds into the trial and readings, to a command
    decisions: Callable[[int, State], Array] | None = None  # from the steps taken and the last readings


@dataclass(frozen=True)
class Controllers:
    """A policy with a row of parameters for each robot of a batch."""

    starts: Array
    act: Callable[[int, States, list[int]], Array]  # from the step, readings and the rows that still run
    decisions: Sequence[Callable[[int, State], Array] | None] = ()

    @classmethod
    def of(cls, each: Sequence[Controller], period_s: float) -> "Controllers":
        def act(step: int, states: States, rows: list[int]) -> Array:
            given = np.array([each[row].act(step * period_s, states.row(row)) for row in rows], dtype=float)
            if len(rows) == len(each):
                return given
            commands = np.zeros((len(each), *given.shape[1:]))
            commands[rows] = given
            return commands

        return cls(np.array([c.start for c in each], dtype=float), act, [c.decisions for c in each])


class PolicyOptions(Options):
    start: dict[str, float] = Field(default_factory=dict)
    bounds: dict[str, Interval] = Field(default_factory=dict)


class GaitOptions(PolicyOptions):
    # How many times slower than the robot could step it begins. A new run chooses this, for the servos' heat.
    slowness: Annotated[float, Field(ge=1, le=10)] | None = None


class Policy(ABC):
    """Subclasses write `declare` and `controller`, and raise InputError for a robot that does not suit."""

    Options: ClassVar[type[PolicyOptions]] = PolicyOptions
    commands: ClassVar[tuple[Command, ...]] = (Command.POSITION,)
    needs: frozenset[str] = frozenset()  # the sensors that it reads
    side_by_side: ClassVar[bool] = False  # whether its controllers share no state, and so may run as a batch
    searched: ClassVar[bool] = True  # if not, it has no parameters, and `train` only measures it
    lasts_s: float = 0.0  # the length of a motion that must be played whole

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        self.spec = spec
        self.options = options
        declared = list(self.declare())
        self.parameters = Parameters(_adjusted(declared, options), self.weight_count)
        if self.searched and not (declared or self.weight_count):
            raise InputError("this policy has no parameters to search", "policy.name")
        self.untrained = np.array([item.start for item in declared])  # whatever `options.start` says

    @property
    def weight_count(self) -> int:
        """Of any networks. These follow the declared parameters in every vector."""
        return 0

    @classmethod
    def read_files(cls, spec: RobotSpec, options: Any) -> Json | None:
        """What it needs from the user's files. A run stores this, and passes it as a third argument to make one."""
        return None

    def refuse_beyond(self, low_rad: Array, high_rad: Array, speed_rad_s: Array) -> None:  # noqa: B027
        """Raise InputError if a motion that the user gave passes these limits."""

    def influence(self, times: Array) -> Array:
        """(times, parameters): how far each parameter acts at each time."""
        return np.ones((len(times), len(self.parameters)))

    def scenario(self, proposal: Proposal) -> Scenario | None:
        """The conditions of a proposal's trial."""
        return proposal.scenario

    def picture(self, params: Array) -> Json:
        """What a report can draw of these parameters, if anything."""
        return {}

    @abstractmethod
    def declare(self) -> Iterable[Parameter]:
        """The parameters, with defaults that suit `self.spec`."""

    @abstractmethod
    def controller(self, params: Array) -> Controller: ...

    def explorer(self, params: Array, amount: float, rng: Rng) -> Controller:
        """The controller for a proposal whose `explore` is this amount."""
        return self.controller(params)

    def controllers(self, proposals: Sequence[Proposal], rngs: Sequence[Rng]) -> Controllers:
        each = [self.explorer(p.params, p.explore, rng) for p, rng in zip(proposals, rngs, strict=True)]
        return Controllers.of(each, self.spec.period_s)


class OpenLoop(Policy):
    """A motion that reads nothing, so that many robots' commands at many times are one piece of arithmetic."""

    side_by_side = True

    @abstractmethod
    def motions(self, params: Array) -> tuple[Array, Callable[[Array], Array]]:
        """For rows of parameters: the starting poses, and a function from times to (times, rows, joints)."""

    def controller(self, params: Array) -> Controller:
        starts, at = self.motions(params[None])
        return Controller(starts[0], lambda time_s, _: at(np.array([time_s]))[0, 0])

    def controllers(self, proposals: Sequence[Proposal], rngs: Sequence[Rng]) -> Controllers:
        starts, at = self.motions(np.array([proposal.params for proposal in proposals]))

        @lru_cache(1)
        def block(number: int) -> Array:
            return at(
                self.spec.period_s * np.arange(number * _BLOCK, (number + 1) * _BLOCK, dtype=np.float64)
            )

        return Controllers(starts, lambda step, *_: block(step // _BLOCK)[step % _BLOCK])


def ramp(time_s: Array | float) -> Array:
    """Rises smoothly from 0 to 1 over RAMP_S."""
    share = np.minimum(time_s / RAMP_S, 1.0)
    return np.asarray(share * share * (3 - 2 * share))


def _adjusted(declared: list[Parameter], options: PolicyOptions) -> list[Parameter]:
    names = dict.fromkeys(item.name for item in declared)
    for section, given in (("start", options.start), ("bounds", options.bounds)):
        for name in given:
            if name not in names:
                raise InputError(f"no such parameter; {suggest(name, names)}", f"policy.{section}.{name}")
    items = []
    for item in declared:
        low, high = options.bounds.get(item.name, (item.low, item.high))
        start = options.start.get(item.name, min(max(item.start, low), high))
        if not low <= start <= high or low == high:
            raise InputError(
                f"{start:g} is outside {low:.4g} to {high:.4g}; change it, or set policy.bounds.{item.name}",
                f"policy.start.{item.name}",
            )
        items.append(replace(item, start=start, low=low, high=high))
    return items


def require_within(parameters: Parameters, name: str, low: float, high: float) -> None:
    """Refuse user's bounds that leave the open interval in which a parameter has a meaning."""
    index = parameters.names.index(name)
    if not (low < parameters.low[index] and parameters.high[index] < high):
        raise InputError(f"both ends must lie between {low:g} and {high:g}", f"policy.bounds.{name}")
