"""What discrete and rhythmic movement primitives share (Ijspeert et al. 2013).

Each joint is a critically damped spring that a forcing term drives: τ²·y″ = α·(β·(g − y) − τ·y′) + f. The
motion is linear in f's weights. So f has two parts: many narrow basis functions, fitted to the demonstration,
and a few broad ones, which the search moves. A searched weight is scaled to the most that it shifts its joint.
"""

import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from robotrl.policies.base import Policy, PolicyOptions, require_within
from robotrl.policies.demonstration import Demonstration, read_demonstration
from robotrl.robot.spec import RobotSpec
from robotrl.types import Array, Json

ALPHA = 25.0
OMEGA = ALPHA / 2  # with β = α/4, the spring's natural frequency at τ = 1


class PrimitiveOptions(PolicyOptions):
    demonstration: str
    weights: Annotated[int, Field(ge=2, le=100)] = 8
    reach_rad: PositiveFloat = 0.4
    slow_down: Annotated[float, Field(ge=0.1, le=100)] = 1.0


class Primitive(Policy):
    side_by_side = True

    def __init__(self, spec: RobotSpec, options: Any, stored: Json) -> None:
        self.shown = Demonstration(options.slow_down * np.array(stored["times"]), np.array(stored["angles"]))
        super().__init__(spec, options)
        require_within(self.parameters, self.parameters.names[0], 0, math.inf)

    @classmethod
    def read_files(cls, spec: RobotSpec, options: Any) -> Json:
        shown = read_demonstration(Path(options.demonstration), spec.model)
        # No more rows than commands are kept.
        times = np.linspace(
            0, shown.times[-1], min(len(shown.times), math.ceil(shown.times[-1] / spec.period_s) + 5)
        )
        times = shown.times if len(times) == len(shown.times) else times
        return {"times": times.round(6).tolist(), "angles": shown.at(times).round(6).tolist()}

    def refuse_beyond(self, low_rad: Array, high_rad: Array, speed_rad_s: Array) -> None:
        self.shown.refuse_beyond(self.spec.model.names, low_rad, high_rad, speed_rad_s)


def normalised(activations: Array) -> Array:
    return np.asarray(activations / activations.sum(axis=1, keepdims=True))


def fitted(responses: Array, wanted: Array) -> Array:
    """The nearest motion that these basis functions can make. The ridge keeps a hand's tremor out of it."""
    scaled = responses / abs(responses).max(axis=0)
    normal = scaled.T @ scaled
    ridge = 1e-6 * np.trace(normal) / len(normal) * np.eye(len(normal))
    return np.asarray(scaled @ np.linalg.solve(normal + ridge, scaled.T @ wanted))


def between(table: Array, row: float | Array) -> Array:
    row = np.minimum(row, len(table) - 1.000001)
    whole = row.astype(int)
    return np.asarray(table[whole] + (row - whole)[..., None] * (table[whole + 1] - table[whole]))
