"""Follow a command of velocity that keeps changing.

The score is the useful speed: the speed that was asked for, less the error of the velocity over a stride. A turn counts
by the speed that it gives the feet. With `objective: energy` it is divided by the power that the servos draw.
"""

import itertools
import math
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat

from robotrl.episode import Scenario, Trace
from robotrl.errors import InputError
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import Transition
from robotrl.robot.steering import CommandEnvelope
from robotrl.tasks.base import Outcome
from robotrl.tasks.gait import GaitOptions, GaitTask
from robotrl.tasks.pace import like_lag
from robotrl.tasks.places import bridged
from robotrl.types import GRAVITY_M_S2, Array, Rng

SETTLE_S = 1.5  # after a change of command, before the velocity counts
MEASURES = ("vx_m_s", "vy_m_s", "yaw_rad_s")
_WAKE_S = 0.2  # a trial begins standing
_WINDOW_S = (
    0.5  # over which a step's reward takes the velocity, since a camera's single steps are mostly noise
)
_LEAST_W = 0.1


class DriveOptions(GaitOptions):
    duration_s: Annotated[float, Field(ge=3)] = 10.0
    objective: Literal["speed", "energy"] = "speed"
    hold_s: Annotated[float, Field(ge=3)] = 3.3  # about so long between commands
    # Forward, backward, sideways and turning. None: the gait's own.
    envelope: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] | None = None
    clock_hz: Annotated[float, Field(gt=0, le=10)] = 1.0  # of the clock that a network observes


class Held(NamedTuple):
    """One command, and what came of it once the gait had settled."""

    command: Array
    velocity: Array
    steps: slice  # a whole number of strides


class Drive(GaitTask):
    Options = DriveOptions
    steered = True
    needs = frozenset({"location", "heading"})

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        super().__init__(spec, options)
        if options.reward:
            raise InputError("this task has no terms to weigh; see `objective`", "task.reward")
        model, per_joule = spec.model, options.objective == "energy"
        self.unit = "m/J" if per_joule else "m/s"
        self.needs |= {"current"} if per_joule else set()
        self.worst = -2 * model.top_speed_m_s / (_LEAST_W if per_joule else 1.0)
        self.scales = np.array([1.0, 1.0, model.reach_m])  # from a command to m/s
        # For a policy with no envelope of its own: a Froude number of 0.15.
        usual = 0.15 * math.sqrt(GRAVITY_M_S2 * model.reach_m)
        tops = usual, usual / 2, usual / 2, 0.72 * usual / model.reach_m
        self.envelope = CommandEnvelope(*options.envelope or (float(f"{top:.2g}") for top in tops))
        self.looks_back = max(round(_WINDOW_S / spec.period_s), 1)

    def commands(self, rng: Rng) -> Array:
        return self.steer(Scenario(0), rng)

    def steer(self, scenario: Scenario, rng: Rng) -> Array:
        if scenario.command:
            commands = np.array([scenario.command])
        else:
            envelope = self.envelope if self.options.envelope else scenario.envelope or self.envelope
            commands = envelope.drawn(max(round(self.options.duration_s / self.options.hold_s), 1), rng)
        waking = round(_WAKE_S / self.spec.period_s)
        turns = np.arange(self.steps + 1 - waking) * len(commands) // (self.steps + 1 - waking)
        return np.concatenate([np.zeros((waking, 3)), commands[turns]])

    def step_rewards(self, steps: Transition) -> Array:
        then, now = steps.earlier, steps.after
        turned = (now["heading"] - then["heading"] + math.pi)[:, 0] % math.tau - math.pi
        chord = (now["location"] - then["location"]) @ (1, 1j)
        # A chord points the way that the body did half-way, and is a little shorter than its arc.
        moved = chord * np.exp(-1j * (then["heading"][:, 0] + turned / 2)) / np.sinc(turned / math.tau)
        seconds = np.maximum(now.times_s - then.times_s, self.spec.period_s)
        velocity = np.column_stack([moved.real, moved.imag, turned]) / seconds[:, None]
        return self._useful_m_s(steps.before["command"], velocity) / self.steps

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        held = self.followed(trace)
        asked, achieved = np.array([each[:2] for each in held]).swapaxes(0, 1)
        score = float(self._useful_m_s(asked, achieved).mean())
        more = dict(zip(MEASURES, achieved[-1].tolist(), strict=True))
        if "current" in trace.layout:
            amperes = trace.resampled("current", trace.times)[held[-1].steps]
            ratios = np.sqrt((amperes**2).mean(axis=0)) / self.spec.model.figure("continuous_current_a")
            more["stride_current_ratio"] = float(ratios.max())
        if "overlap" in trace.layout:
            more["overlap_m"] = float(trace["overlap"][:, 0].max())
        if self.options.objective == "energy":
            score /= max(measures["power_w"], _LEAST_W)
        return Outcome(
            max(score, self.worst), measures={name: round(value, 5) for name, value in more.items()}
        )

    def followed(self, trace: Trace) -> list[Held]:
        """The velocity is taken between like poses, so that rocking adds nothing."""
        commands, path, held = trace["command"], travelled(trace, self.spec), []
        changes = (np.flatnonzero((commands[1:] != commands[:-1]).any(axis=1)) + 1).tolist() or [0]
        for first, end in itertools.pairwise([*changes, len(commands)]):
            first += min(round(SETTLE_S / self.spec.period_s), (end - first) // 2)
            lag, _ = like_lag(trace.applied[first - 1 : end - 1])
            moved, times = path[first:end], trace.times[first:end]
            velocity = (moved[lag:] - moved[:-lag]).sum(axis=0) / (times[lag:] - times[:-lag]).sum()
            held.append(Held(commands[first], velocity, slice(end - lag, end)))
        return held

    def _useful_m_s(self, asked: Array, achieved: Array) -> Array:
        lengths = np.linalg.norm(np.array([asked, achieved - asked]) * self.scales, axis=-1)
        return np.asarray(lengths[0] - lengths[1])


def travelled(trace: Trace, spec: RobotSpec) -> Array:
    """(steps + 1, 3): the velocity in the body's frame, summed from the start."""
    values, slices = bridged(trace, spec.model), trace.layout.slices
    heading = np.unwrap(values[:, slices["heading"].start])
    moves = np.diff(values[:, slices["location"]] @ (1, 1j)) * np.exp(-0.5j * (heading[1:] + heading[:-1]))
    path = np.append(0, moves.cumsum())
    return np.column_stack([path.real, path.imag, heading - heading[0]])
