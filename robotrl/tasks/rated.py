"""Whatever the operator likes: the score is their rating of the trial."""

import numpy as np

from robotrl.episode import Trace
from robotrl.tasks.base import Outcome, Task
from robotrl.types import Array


class Rated(Task):
    unit = "points"
    needs = frozenset({"rating"})
    worst = 0.0
    rewards_each_step = False

    def rewards(self, trace: Trace) -> Array:
        return np.zeros(len(trace.applied))

    def outcome(self, trace: Trace, measures: dict[str, float]) -> Outcome:
        return Outcome(measures["rating"])
