"""Turn fast, on the spot. The score is the rate of turning between like poses, less any wandering that is seen."""

from typing import Any, Literal

import numpy as np

from robotrl.core.episode import Trace
from robotrl.core.spec import RobotSpec
from robotrl.core.types import Array
from robotrl.policies.base import RAMP_S
from robotrl.tasks.base import Outcome, Task
from robotrl.tasks.pace import longest_cycle_s, pace
from robotrl.tasks.places import at_each_step, headings, without_jumps
from robotrl.tasks.walk import WalkOptions


class TurnOptions(WalkOptions):
    direction: Literal["left", "right"] = "left"


class Turn(Task):
    Options = TurnOptions
    unit = "rad/s"
    needs = frozenset({"heading"})
    below_zero_is_nothing = True

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        super().__init__(spec, options)
        self._sign = 1 if options.direction == "left" else -1
        self.longest_cycle_s = longest_cycle_s(options.duration_s)
        self.worst = -np.pi / spec.period_s - spec.model.top_speed_m_s / spec.model.reach_m

    def rewards(self, trace: Trace) -> Array:
        turned = at_each_step(trace, *headings(without_jumps(trace, self.spec.model)))
        return self._sign * np.diff(turned) / float(self.options.duration_s - RAMP_S / 2)

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        trace = without_jumps(trace, self.spec.model)
        # A joint can twist the body by about its own angle, with no step taken.
        rate = self._sign * pace(trace, "heading", *headings(trace), 1.0, self.options.duration_s)
        if "location" not in trace.layout:
            return Outcome(rate)
        place = trace.resampled("location", trace.times)
        # A limb's length of wandering costs as much as a radian.
        wander = np.linalg.norm(place - place[0], axis=1).max() / self.spec.model.reach_m / trace.times[-1]
        return Outcome(float(rate - wander))
