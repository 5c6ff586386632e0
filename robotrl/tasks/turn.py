"""Turn fast, on the spot. The score is the rate of turning between like poses, less any wandering that is seen."""

from typing import Any, Literal

import numpy as np

from robotrl.episode import Trace
from robotrl.robot.spec import RobotSpec
from robotrl.tasks.base import Outcome
from robotrl.tasks.gait import GaitTask, PaceOptions
from robotrl.tasks.pace import Strides, longest_cycle_s
from robotrl.tasks.places import headings, without_jumps
from robotrl.tasks.terms import gait_terms, striding_s


class TurnOptions(PaceOptions):
    direction: Literal["left", "right"] = "left"


class Turn(GaitTask):
    Options = TurnOptions
    unit = "rad/s"
    needs = frozenset({"heading"})
    below_zero_is_nothing = True

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        super().__init__(spec, options)
        self._sign = 1 if options.direction == "left" else -1
        self.longest_cycle_s = longest_cycle_s(options.duration_s)
        self.worst = -np.pi / spec.period_s - spec.model.top_speed_m_s / spec.model.reach_m
        self.offer(gait_terms(self), {"turn_left": self._sign * options.duration_s / striding_s(options)})

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        trace = without_jumps(trace, self.spec.model)
        # A joint can twist the body by about its own angle, with no step taken.
        rate = self._sign * Strides(trace, self.options.duration_s).pace("heading", *headings(trace), 1.0)
        if "location" not in trace.layout:
            return Outcome(rate)
        place = trace.resampled("location", trace.times)
        # A limb's length of wandering costs as much as a radian.
        wander = np.linalg.norm(place - place[0], axis=1).max() / self.spec.model.reach_m / trace.times[-1]
        # It can only cancel turning, or standing still would be a gain over a gait that walks off.
        return Outcome(float(min(rate, max(rate - wander, 0.0))))
