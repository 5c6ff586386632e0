"""One stroke from wherever the robot is to a goal: of the hand in an object's frame, or of some joints.

At phase τ it is at start + progress(τ)·(goal − start) + shape(τ). Both curves come from demonstrations, so the same
stroke serves any start, and any place of its object. It gives way where a servo's load would pass `max_load`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from robotrl.errors import InputError
from robotrl.policies.base import Controller, Policy, PolicyOptions, require_within
from robotrl.policies.parameters import Parameter
from robotrl.policies.primitives import between
from robotrl.policies.skills.workspace import HAND, PITCH, Workspace
from robotrl.robot.body import rotation
from robotrl.robot.objects import from_frame
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.types import Array, clip

KNOTS = 31
SETTLE_S = 0.25
_SPEED = 0.6  # of a servo's free speed
_RISE = 0.3  # of a stroke: how long it takes to gain its clearance, and to lose it
_SEARCHED = 2.5  # how far a search may move the goal or the path's middle, in units of resolution
_AIMED_S = 0.06  # between solutions of the inverse kinematics
_YIELD, _RECOVERY_S = 0.4, 0.3
_ASIDE_RAD = 0.1  # how far a joint may give way beyond the angles of its stroke so far


def ease(share: Array) -> Array:
    share = clip(share, 0.0, 1.0)
    return share * share * (3 - 2 * share)


def joining(start: Array, goal: Array, progress: Array) -> Array:
    """Places of the hand from one to another: straight if they are near, and else round the robot's base."""
    straight = start + progress[:, None] * (goal - start)
    first, last = complex(*start[:2]), complex(*goal[:2])
    turn = np.angle(last) - np.angle(first)
    arc = (abs(first) + progress * (abs(last) - abs(first))) * np.exp(
        1j * (np.angle(first) + progress * turn)
    )
    straight[:, :2] += ease(np.asarray(abs(turn) / 0.5 - 1)) * (
        np.column_stack([arc.real, arc.imag]) - straight[:, :2]
    )
    return straight


@dataclass(frozen=True, kw_only=True)
class Stroke(Controller):
    """A controller that comes to an end."""

    lasts_s: Callable[[], float]  # known from its first step on


class MovementOptions(PolicyOptions):
    frame: str | None = None
    variables: tuple[str, ...]  # the hand's four, or joints
    goal: tuple[float, ...]
    duration_s: Annotated[float, Field(ge=0.05, le=120)]
    progress: Annotated[tuple[float, ...], Field(min_length=KNOTS, max_length=KNOTS)]
    shape: Annotated[tuple[tuple[float, ...], ...], Field(min_length=KNOTS, max_length=KNOTS)]
    clearance_m: float | None = None  # in its frame: the hand crosses no lower than this
    max_load: Annotated[float, Field(gt=0, le=1)] = 0.3


class Movement(Policy):
    Options = MovementOptions
    side_by_side = True

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        self._space, self._by_hand = Workspace(spec.model, spec.layout), options.variables == (*HAND, PITCH)
        self.needs = self._space.needs(options.variables, options.frame, "policy.skills")
        sizes = {len(options.variables), len(options.goal), *map(len, options.shape)}
        if len(sizes) > 1 or not (self._by_hand or set(options.variables) <= set(spec.model.names)):
            raise InputError("a movement's variables, goal and shape do not fit together", "policy.skills")
        self._searched = HAND if self._by_hand else options.variables
        self._speeds, self._gains = (
            _SPEED * spec.model.figure("free_speed_rad_s"),
            spec.model.figure("gain_per_rad"),
        )
        super().__init__(spec, options)
        require_within(self.parameters, "duration_s", 0, np.inf)

    def declare(self) -> Iterator[Parameter]:
        usual_s, unit = self.options.duration_s, "m" if self._by_hand else "rad"
        yield Parameter("duration_s", "s", usual_s, 0.7 * usual_s, 1.3 * usual_s)
        for part in ("goal", "middle"):
            for name, most in zip(
                self._searched, _SEARCHED * self._space.scales(self._searched), strict=True
            ):
                yield Parameter(f"{part}_{name.removeprefix('hand.')}_{unit}", unit, 0.0, -most, most)

    def path(self, params: Array, state: State) -> tuple[Array, float]:
        """From this state: the hand's places or the joints' angles at the knots, and the seconds that they take."""
        options, count, phase = self.options, len(self._searched), np.linspace(0, 1, KNOTS)
        goal, shape, progress = (np.array(part) for part in (options.goal, options.shape, options.progress))
        goal[:count] += params[1 : 1 + count]
        shape[:, :count] += np.outer(np.sin(np.pi * phase) ** 2, params[1 + count : 1 + 2 * count])
        if self._by_hand:
            path = self._hand_path(state, goal, shape, progress)
            rates = abs(np.diff(np.unwrap(np.arctan2(path[:, 1], path[:, 0])))).max() / self._speeds.min()
        else:
            joints = [self.spec.model.names.index(name) for name in options.variables]
            path = np.tile(state["position"], (KNOTS, 1))
            path[:, joints] += np.outer(progress, goal - path[0, joints]) + shape
            rates = (abs(np.diff(path, axis=0)) / self._speeds).max()
        return path, max(float(params[0]), float(rates) * (KNOTS - 1))

    def _hand_path(self, state: State, goal: Array, shape: Array, progress: Array) -> Array:
        pose, phase = self._space.pose(self.options.frame, state.values), np.linspace(0, 1, KNOTS)
        (start,) = self._space.hand.places(state["position"][None])
        goal[:3], shape[:, :3] = from_frame(pose, goal[:3]), shape[:, :3] @ rotation((0, 0, 1), pose[3]).T
        if self.options.clearance_m is None:
            return joining(start, goal, progress) + shape
        # Demonstrations that began in the clear say nothing of getting out from among the objects.
        height_m, free = pose[2] + self.options.clearance_m, ease((phase - _RISE / 2) / (1 - 1.2 * _RISE))
        path = joining(start, goal, free) + shape * (4 * free * (1 - free))[:, None]
        rising = start[2] + (height_m - start[2]) * ease(phase / _RISE)
        falling = goal[2] + (height_m - goal[2]) * ease((1 - phase) / _RISE)
        path[:, 2] = np.maximum(path[:, 2], np.minimum(np.minimum(rising, falling), height_m))
        return path

    def controller(self, params: Array) -> Stroke:
        path, duration_s, period_s = np.zeros(0), 0.0, self.spec.period_s
        pose, aim, given, low, high = np.zeros((5, len(self._gains)))
        keeps, stride, left = 1 - period_s / _RECOVERY_S, max(round(_AIMED_S / period_s), 1), 0

        def act(time_s: float, state: State) -> Array:
            nonlocal path, duration_s, pose, aim, given, left, low, high
            if not duration_s:
                (path, duration_s), pose = self.path(params, state), state["position"]
                low = high = pose
            if not left:
                wanted, left = between(path, (KNOTS - 1) * (time_s + stride * period_s) / duration_s), stride
                aim = self._space.hand.toward(pose, wanted) if self._by_hand else wanted
            pose, left = pose + (aim - pose) / left, left - 1
            if "load" in state.layout:
                load, most = state["load"], self.options.max_load
                excess = load - clip(load, -most, most)
                given = np.where(excess, given + _YIELD * excess / self._gains, given * keeps)
                # It backs off only the way that it came. A load that is the arm's own weight would never ease.
                low, high = np.minimum(low, pose), np.maximum(high, pose)
                given = clip(given, pose - high - _ASIDE_RAD, pose - low + _ASIDE_RAD)
            return np.asarray(pose - given)

        return Stroke(self.spec.model.home, act, lasts_s=lambda: duration_s + SETTLE_S)
