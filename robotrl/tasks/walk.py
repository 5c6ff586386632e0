"""Go forward fast. The score is speed along the starting heading, between like poses, after the ramp."""

import cmath
import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from robotrl.episode import Trace
from robotrl.errors import MeasurementFailed
from robotrl.policies.base import RAMP_S
from robotrl.robot.spec import RobotSpec
from robotrl.tasks.base import Outcome, TaskOptions
from robotrl.tasks.pace import MIN_SEEN_S, longest_cycle_s, pace
from robotrl.tasks.places import taken_at, without_jumps
from robotrl.tasks.terms import TermTask, gait_terms
from robotrl.types import Array


class WalkOptions(TaskOptions):
    duration_s: Annotated[float, Field(ge=RAMP_S + 1)] = 4.0


class Walk(TermTask):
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
        self.offer(gait_terms(self), {"forward": 1.0})

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        if self._taped:
            # The tape runs from rest pose to rest pose. The ramp covers half the ground of a full stride.
            speed = measures["distance_m"] / (float(trace.times[-1]) - RAMP_S / 2)
            if trace.times[-1] < RAMP_S + MIN_SEEN_S or abs(speed) > self._top_speed:
                raise MeasurementFailed(
                    f"{measures['distance_m']:g} m in {trace.times[-1]:.1f} s is impossible"
                )
            return Outcome(speed)
        reach_m = self.spec.model.reach_m
        return Outcome(pace(trace, "location", *self._along(trace), reach_m, self.options.duration_s))

    def _along(self, trace: Trace) -> tuple[Array, Array]:
        """The times of the sound locations, and the distance along the starting heading."""
        trace, bearing_rad = without_jumps(trace, self.spec.model), 0.0
        if self.spec.layout.has_pose:
            heading = trace["heading"][:, 0]
            bearing_rad = cmath.phase(np.exp(1j * heading[np.isfinite(heading)][:5]).sum())
        along = trace["location"] @ (math.cos(bearing_rad), math.sin(bearing_rad))
        seen = np.isfinite(along)
        return taken_at(trace, "location")[seen], along[seen]
