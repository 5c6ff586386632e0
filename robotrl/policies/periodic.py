"""Every joint follows a sine wave of one shared period. The first joint sets the phase."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from robotrl.policies.base import GaitOptions, OpenLoop, ramp, require_within
from robotrl.policies.parameters import Parameter
from robotrl.robot.spec import RobotSpec
from robotrl.types import Array


class Periodic(OpenLoop):
    Options = GaitOptions

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        super().__init__(spec, options)
        require_within(self.parameters, "period_s", 0, math.inf)

    def declare(self) -> Iterator[Parameter]:
        slowness = self.options.slowness or 1.0
        yield Parameter(
            "period_s", "s", round(1.2 * math.sqrt(slowness), 3), 0.4, round(2 * math.sqrt(slowness), 3)
        )
        for index, joint in enumerate(self.spec.model.joints):
            low, high = joint.range_rad or (-math.pi, math.pi)
            room = min((high - low) / 2, 1.0)
            centres = max(joint.home_rad - room / 2, low), min(joint.home_rad + room / 2, high)
            yield Parameter(f"{joint.name}_centre_rad", "rad", joint.home_rad, *centres)
            yield Parameter(f"{joint.name}_swing_rad", "rad", 0.3 * room / math.sqrt(slowness), 0.0, room)
            if index:
                yield Parameter(f"{joint.name}_lag", "cycles", 0.25, -0.25, 0.75)

    def motions(self, params: Array) -> tuple[Array, Callable[[Array], Array]]:
        p, none = dict(zip(self.parameters.names, params.T, strict=True)), np.zeros(len(params))
        centre, swing, lag = (
            np.column_stack([p.get(f"{name}_{part}", none) for name in self.spec.model.names])
            for part in ("centre_rad", "swing_rad", "lag")
        )

        def at(times: Array) -> Array:
            times = times[:, None, None]
            return np.asarray(
                centre + ramp(times) * swing * np.sin(math.tau * (times / p["period_s"][:, None] - lag))
            )

        return centre, at
