"""What the tasks share in which a robot moves about the floor: it must be able to keep its gait up."""

from typing import Annotated, Any

from pydantic import Field

from robotrl.policies.base import RAMP_S, Travel
from robotrl.robot.spec import RobotSpec
from robotrl.tasks.base import TaskOptions
from robotrl.tasks.terms import TermTask


class GaitOptions(TaskOptions):
    endurance_s: Annotated[float, Field(ge=1, le=1e6)] | None = None  # None: within the servos' rating


class PaceOptions(GaitOptions):
    duration_s: Annotated[float, Field(ge=RAMP_S + 1)] = 4.0


class GaitTask(TermTask):
    steady_after_s = RAMP_S
    travel: Travel | None = None  # the way that it goes at a steady rate, which its rewards add up to

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        super().__init__(spec, options)
        self.travel = getattr(options, "direction", None)
