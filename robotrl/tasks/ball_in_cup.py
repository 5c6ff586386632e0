"""Swing the ball into the cup.

The score is exp(−100·d²), for a horizontal miss of d metres as the ball falls past the rim (Kober and Peters), and
one more point if the ball stays in the cup for half a second. That alone is success: a near miss is none. A high toss
loses a little of that point, since the longer the ball flies, the further it drifts where the arm cannot follow.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from robotrl.episode import Trace
from robotrl.errors import InputError, MeasurementFailed
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.tasks.base import Outcome, Task
from robotrl.tasks.places import taken_at
from robotrl.types import Array

CAUGHT_S = 0.5
_STILL_M = 0.012  # the widest swing, each way, that counts as hanging still
_LOSS_PER_M = 1.2  # of the toss above the rim
_HANGING_M = 0.05
_LONGEST_GAP_S = 0.15
_TOP_SPEED_M_S = 8.0


class Flight(NamedTuple):
    miss_m: float
    passed_s: float  # when the ball fell past the rim, or else was highest
    caught_s: float | None  # when it had been in the cup long enough
    toss_m: float

    @property
    def rewards(self) -> tuple[float, float]:
        """For the pass, and for the catch."""
        return _nearness(self.miss_m), (self.caught_s is not None) * (1 - _LOSS_PER_M * max(self.toss_m, 0.0))


class BallInCup(Task):
    unit = "points"
    worst = 0.0
    has_success = True
    judged_for_s = CAUGHT_S

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        super().__init__(spec, options)
        self.rewards_each_step = "ball" in spec.layout
        if spec.model.toy is None:
            raise InputError(f"{spec.model.name} has no ball or cup; use the ball-in-cup robot", "task.name")
        self._toy = spec.model.toy
        self._source = next((name for name in ("miss_m", "ball", "rating") if name in spec.sensors), "ball")
        self.needs = frozenset({self._source})
        self.has_success = self._source != "rating"

    def unready(self, states: Sequence[State]) -> str | None:
        toy, model = self._toy, self.spec.model
        count = math.ceil(toy.swing_s / self.spec.period_s)
        if "ball" not in self.spec.layout:
            # Unseen, the ball gets time to settle from the arm's rise. The operator has stilled it before that.
            return "the ball is settling" if len(states) < 2 * count else None
        seen = np.array([state["ball"] for state in states[-count:]])
        seen = seen[np.isfinite(seen).all(axis=1)]
        if len(states) < count or len(seen) < 5:
            return "the ball is not seen"
        least, most = np.quantile(seen, (0.05, 0.95), axis=0)
        pose = states[-1]["position"] if "position" in self.spec.layout else model.home
        if (
            np.isfinite(pose).all()
            and math.dist((least + most) / 2, toy.hanging(model.body, model.angles(pose))) > _HANGING_M
        ):
            return "the ball does not hang below the cup: take it out, or check its sensor's zero"
        return "the ball does not hang still" if (most - least).max() > 2 * _STILL_M else None

    def rewards(self, trace: Trace) -> Array:
        rewards = np.zeros(len(trace.applied))
        if self._source == "ball" and len(rewards) > 1 and np.isfinite(trace["ball"]).all(axis=1).sum() > 1:
            _, passed_s, caught_s, _ = flight = self.flight(trace)
            steps = np.clip(
                np.searchsorted(trace.times, (passed_s, caught_s or 0.0)) - 1, 0, len(rewards) - 1
            )
            np.add.at(rewards, steps, flight.rewards)
        return rewards

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        if self._source == "rating":
            return Outcome(measures["rating"] / 5)
        if self._source == "miss_m":
            return Outcome(_nearness(measures["miss_m"]) + measures["caught"], bool(measures["caught"]))
        seen = trace.times[np.isfinite(trace["ball"]).all(axis=1)]
        if len(seen) < 10:
            raise MeasurementFailed("the ball was hardly seen")
        miss_m, passed_s, caught_s, _ = flight = self.flight(trace)
        # Only the cup may hide it.
        gaps = np.diff([0.0, *seen[seen <= passed_s], *seen[seen > passed_s][:1]])
        if gaps.max() > _LONGEST_GAP_S or (caught_s is None and seen[-1] < trace.times[-1] - CAUGHT_S):
            raise MeasurementFailed("the ball was lost from sight in flight")
        return Outcome(sum(flight.rewards), caught_s is not None, {"miss_m": miss_m})

    def flight(self, trace: Trace) -> Flight:
        toy, model = self._toy, self.spec.model
        times, ball = sightings(trace, toy.string_m)
        joints = trace.resampled("position", times) if "position" in trace.layout else trace.commanded(times)
        _, rim, opening = toy.carried(model.body, dict(zip(model.names, joints.T, strict=True)))
        offset = ball - rim
        # Its underside meets the rim first, and could be knocked aside there.
        above = offset[:, 2] - toy.ball_radius_m
        passes = [(toy.string_m - float(above.max()), float(times[above.argmax()]))]
        if (falling := np.flatnonzero((above[:-1] > 0) & (above[1:] <= 0))).size:
            shares = above[falling] / (above[falling] - above[falling + 1])
            places = offset[falling] + shares[:, None] * (offset[falling + 1] - offset[falling])
            passes = list(zip(np.hypot(*places[:, :2].T).tolist(), times[falling + 1].tolist(), strict=True))
        depth = -np.sum(offset * opening, axis=1)
        over = np.linalg.norm(offset + depth[:, None] * opening, axis=1) < toy.cup_radius_m
        inside = over & (depth > 0) & (depth < toy.cup_depth_m)
        caught_s = _stay(times, inside)
        # A ball that was last seen dropping into the cup's mouth is hidden by the cup.
        entering = over[-1] and -2 * toy.ball_radius_m < depth[-1] < toy.cup_depth_m
        if caught_s is None and entering and trace.times[-1] - times[-1] >= CAUGHT_S:
            caught_s = float(times[-1]) + CAUGHT_S
            passes.append((float(np.hypot(*offset[-1, :2])), float(times[-1])))
        return Flight(*min(passes), caught_s, float(above.max()))


def _nearness(miss_m: float) -> float:
    return math.exp(-100 * miss_m**2)


def sightings(trace: Trace, string_m: float) -> tuple[Array, Array]:
    """The times and places of the ball's readings that arrived, without jumps that no ball could make."""
    times, ball = taken_at(trace, "ball"), trace["ball"]
    kept: list[int] = []
    for index in np.flatnonzero(np.isfinite(ball).all(axis=1)).tolist():
        reach = min(_TOP_SPEED_M_S * (times[index] - times[kept[-1]]), 3 * string_m) if kept else math.inf
        if not kept or math.dist(ball[index], ball[kept[-1]]) <= reach:
            kept.append(index)
    return times[kept], ball[kept]


def _stay(times: Array, inside: Array | np.ndarray) -> float | None:
    since_s = math.inf
    for time_s, there in zip(times.tolist(), inside.tolist(), strict=True):
        since_s = min(since_s, time_s) if there else math.inf
        if time_s - since_s >= CAUGHT_S - 1e-9:
            return float(time_s)
    return None
