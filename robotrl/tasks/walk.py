"""Go straight, and fast. The score is speed along the starting heading, between like poses, after the ramp.

A gait that veers would soon be going another way. So its speed is scaled to the mean that it would have along that
heading over VEER_S, which for a steady turn is sin(θ)/θ.
"""

import cmath
import math
from typing import Any, Literal

import numpy as np

from robotrl.episode import Episode, Trace
from robotrl.errors import MeasurementFailed
from robotrl.policies.base import RAMP_S
from robotrl.robot.spec import RobotSpec
from robotrl.tasks.base import Outcome
from robotrl.tasks.gait import GaitTask, PaceOptions
from robotrl.tasks.pace import MIN_SEEN_S, Strides, longest_cycle_s
from robotrl.tasks.places import headings, taken_at, without_jumps
from robotrl.tasks.terms import gait_terms
from robotrl.types import Array

VEER_S = 20.0


def straight_share(veer_rad_s: Array | float) -> Array:
    return np.asarray(np.sinc(np.minimum(np.abs(veer_rad_s) * VEER_S / math.pi, 1.0)))


def straightened(speed_m_s: float, veer_rad_s: float) -> float:
    return min(speed_m_s, speed_m_s * float(straight_share(veer_rad_s)))


def pace(episode: Episode) -> float:
    """The score, before anything was taken from it for veering or for current."""
    return episode.measures.get("speed_m_s", episode.measures.get("undiscounted", episode.score or 0.0))


class WalkOptions(PaceOptions):
    direction: Literal["forward", "backward"] = "forward"


class Walk(GaitTask):
    Options = WalkOptions
    unit = "m/s"
    below_zero_is_nothing = True

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        super().__init__(spec, options)
        self._taped = "distance_m" in spec.measures
        self.needs = frozenset({"distance_m" if self._taped else "location"})
        self.longest_cycle_s = math.inf if self._taped else longest_cycle_s(options.duration_s)
        self.rewards_each_step = "location" in spec.layout
        self._top_speed = spec.model.top_speed_m_s
        self.worst = -self._top_speed
        self._sign = 1.0 if options.direction == "forward" else -1.0
        self.offer(gait_terms(self), {"forward": self._sign})

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        trace = without_jumps(trace, self.spec.model)
        strides = Strides(trace, self.options.duration_s)
        speed = self._sign * self._speed(trace, strides, measures)
        if "heading" not in trace.layout:
            return Outcome(speed)
        # A joint can twist the body by about its own angle, with no step taken.
        veer = strides.pace("heading", *headings(trace), 1.0)
        measured = {"veer_rad_s": round(veer, 5)} | (
            {} if self.options.reward else {"speed_m_s": round(speed, 5)}
        )
        return Outcome(straightened(speed, veer), measures=measured)

    def _speed(self, trace: Trace, strides: Strides, measures: dict[str, float]) -> float:
        if self._taped:
            # The tape runs from rest pose to rest pose. The ramp covers half the ground of a full stride.
            speed = measures["distance_m"] / (float(trace.times[-1]) - RAMP_S / 2)
            if trace.times[-1] < RAMP_S + MIN_SEEN_S or abs(speed) > self._top_speed:
                raise MeasurementFailed(
                    f"{measures['distance_m']:g} m in {trace.times[-1]:.1f} s is impossible"
                )
            return speed
        return strides.pace("location", *self._along(trace), self.spec.model.reach_m)

    def _along(self, trace: Trace) -> tuple[Array, Array]:
        """The times of the sound locations, and the distance along the starting heading."""
        bearing_rad = 0.0
        if self.spec.layout.has_pose:
            heading = trace["heading"][:, 0]
            bearing_rad = cmath.phase(np.exp(1j * heading[np.isfinite(heading)][:5]).sum())
        along = trace["location"] @ (math.cos(bearing_rad), math.sin(bearing_rad))
        seen = np.isfinite(along)
        return taken_at(trace, "location")[seen], along[seen]
