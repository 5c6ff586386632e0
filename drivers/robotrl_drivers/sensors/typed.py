"""Figures that the operator types after each trial."""

import re
from collections.abc import Mapping
from typing import Literal

from pydantic import PositiveFloat

from robotrl.errors import MeasurementFailed, SafetyStop
from robotrl.operator import Operator
from robotrl.options import Options
from robotrl.robot.sensor import Sensor

_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, '"': 0.0254, "ft": 0.3048}
_FIGURE = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+))\s*(\S*)", re.ASCII)
MAX_RATING = 10


def ask_figure(
    operator: Operator, question: str, units: Mapping[str, float], low: float, high: float, span: str
) -> float:
    """Ask until the answer is a number, in one of the units, from low to high. `r` repeats the trial."""
    while (
        answer := operator.ask(f"{question} (f if it fell, r to repeat):").lower().replace("−", "-")
    ) != "r":
        if answer == "f":
            raise SafetyStop("tilt", "the operator saw it fall")
        match = _FIGURE.fullmatch(answer)
        if not match or match[2] not in units:
            operator.say(f"Type a number {span}.")
        elif re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", match[1]):
            operator.say(f"{match[1]} could be read in two ways. Type it with no comma.")
        elif low <= (value := float(match[1].replace(",", ".")) * units[match[2]]) <= high:
            return value
        else:
            operator.say(f"That is not {span}. Check the unit.")
    raise MeasurementFailed("the operator asked for a repeat")


class TapeOptions(Options):
    unit: Literal["m", "cm", "mm", "in"] = "m"
    max_m: PositiveFloat | None = None


class Tape(Sensor):
    Options = TapeOptions
    measures = frozenset({"distance_m"})

    def measure(self) -> Mapping[str, float]:
        unit, most = self.options.unit, self.options.max_m or self.model.usual_travel_m
        question = f"Distance moved forward, in {unit} or as in `42 cm`"
        units = _METRES | {"": _METRES[unit]}
        return {
            "distance_m": ask_figure(self.site.operator, question, units, -most, most, f"within {most:.3g} m")
        }


class Miss(Sensor):
    measures = frozenset({"miss_m", "caught"})

    def measure(self) -> Mapping[str, float]:
        operator = self.site.operator
        answer = ""
        while answer not in ("y", "yes", "n", "no"):
            answer = operator.ask("Did the ball stay in the cup? y or n:").lower()
        if answer[0] == "y":
            return {"miss_m": 0.0, "caught": 1.0}
        question = (
            "How far from the cup's middle did it fall past the rim, in cm? If it never got that high, 25"
        )
        miss_m = ask_figure(operator, question, _METRES | {"": 0.01}, 0, 1, "from 0 to 100 cm")
        return {"miss_m": miss_m, "caught": 0.0}


class Rating(Sensor):
    measures = frozenset({"rating"})

    def measure(self) -> Mapping[str, float]:
        span = f"from 0 to {MAX_RATING}"
        units = {"": 1.0, f"/{MAX_RATING}": 1.0}
        return {"rating": ask_figure(self.site.operator, f"Your rating, {span}", units, 0, MAX_RATING, span)}
