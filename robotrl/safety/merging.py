"""Join a run's stored limits with those that its config and the data sheet give today."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from robotrl.robot.spec import RobotModel
from robotrl.safety.limits import Limits, LimitsSection
from robotrl.types import Json

ANY_SUPPLY = {"min_voltage_v": None, "max_voltage_v": None}  # `limits` for where no supply is watched


def chosen(stored: Json, model: RobotModel, overridden: Collection[str]) -> LimitsSection:
    """The stored limits, less those that only repeat the data sheet as it was then."""
    usual = LimitsSection().resolved(model, []).model_dump(mode="json", exclude_defaults=True)
    return LimitsSection.model_validate(
        {
            name: value
            for name, value in stored.items()
            if value != usual.get(name) or f"limits.{name}" in overridden
        }
    )


def merged(
    present: LimitsSection, past: LimitsSection, model: RobotModel, overridden: Collection[str]
) -> Json:
    """A limit that was set for the run still holds if it is the stricter. One loosened for simulation must not."""
    limits = present.resolved(model, []).model_dump(mode="json")
    for name, value in past.resolved(model, []).model_dump(mode="json").items():
        if any(key.split(".")[:2] in (["limits"], ["limits", name]) for key in overridden):
            limits[name] = _stricter(name, limits[name], value)
    return limits


def no_faster_than(limits: Limits, learnt_on: RobotModel) -> Limits:
    """The speed limit shapes the motion that was learnt, so no correction of a data sheet raises it."""
    return replace(limits, speed_rad_s=limits.speed_rad_s.clip(max=learnt_on.figure("free_speed_rad_s")))


def as_section(limits: Limits, model: RobotModel) -> Json:
    """Settings that hold a simulated robot to these limits, measured ranges included."""
    ends = zip(model.names, limits.low_rad.tolist(), limits.high_rad.tolist(), strict=True)
    ranges = {name: [low, high] for name, low, high in ends if high - low < math.inf}
    return limits.settings.model_dump(mode="json") | {"position_rad": ranges}


def _stricter(name: str, one: Any, other: Any) -> Any:
    if name == "position_rad":
        both = {
            j: [max(one[j][0], other[j][0]), min(one[j][1], other[j][1])] for j in one.keys() & other.keys()
        }
        return one | other | both
    return max(one, other) if name.startswith("min") else min(one, other)
