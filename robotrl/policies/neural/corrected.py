"""A drivable gait whose own parameters a network moves, several times in each stride. With zero weights it is the gait.

Corrections to the stride are smooth by nature, where corrections to the joints would spend current on jitter.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from robotrl.policies.drivable.driver import Gait, GaitDriver
from robotrl.policies.drivable.policy import Drivable, DrivableOptions
from robotrl.policies.neural.base import Actor, NetworkIO, NetworkOptions
from robotrl.policies.neural.network import Activation, Network
from robotrl.policies.parameters import Parameter
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import States
from robotrl.types import Array, Json, clip

_ALONE = (
    *("swing_share", "lift_share", "lift_lead", "front_lift_m", "rear_lift_m", "stagger"),
    *("crouch_m", "pitch_m", "spread_m", "side_lean_m", "sway_x_m", "sway_y_m"),
)
# Each output, and the parameters that it moves.
OUTPUTS = {
    "cadence": [f"trot_{way}_hz" for way in ("step", "forward", "backward", "side")],
    "width": ["trot_width_m", "trot_side_width_m"],
    "shift": [f"trot_{way}shift_m" for way in ("", "forward_", "backward_", "side_")],
    **{name: [f"trot_{name}"] for name in _ALONE},
    "support_gain": ["support_gain"],
    **{axis: [f"trim_{axis}_still"] for axis in ("vx", "vy", "yaw")},
}
INPUTS = (
    *(
        "feet_vx",
        "feet_vy",
        "feet_yaw",
        "feet_aside",
        "feet_about",
        "to_come_vx",
        "to_come_vy",
        "to_come_yaw",
    ),
    *("phase_sin", "phase_cos", "double_phase_sin", "double_phase_cos", "slope_x", "slope_y"),
    *("rocking_x", "rocking_y", "rate_x", "rate_y", "rate_z", "heading_error", "crawl"),
)
_TRIM_REACH = 0.15  # of the others' reach, since a trim's range is four times a top speed
_HOLD, _SMOOTH = 0.1, 0.1  # cycles of the gait: between decisions, and twice over for the correction
_FULL_FROM = 0.3  # the share of the envelope from which the whole correction acts. Standing, none does
_ROOM = 1.6  # for the envelope, over the gait's own range
_TILT_RAD = 0.15


class CorrectedOptions(NetworkOptions, DrivableOptions):
    gait: str | None = None  # a finished run of the drivable gait. None corrects its first guess
    activation: Activation = "tanh"
    reach: Annotated[float, Field(gt=0, le=1)] = 0.3  # the largest correction, as a share of each range


class Corrected(Drivable, Actor):
    Options = CorrectedOptions
    discrete = False

    def __init__(self, spec: RobotSpec, options: Any, clearances: Json | None = None) -> None:
        shape = (len(INPUTS),), len(OUTPUTS), options.hidden, options.convolutions, options.activation
        self.networks = {"policy": Network(*shape)}
        super().__init__(spec, options, clearances)
        parameters, count = self.parameters, len(self.parameters)
        self.hold = max(round(_HOLD / parameters.named(parameters.start)["trot_step_hz"] / spec.period_s), 1)
        self.effects = np.zeros((len(OUTPUTS), count))  # of each output on each parameter
        for row, names in zip(self.effects, OUTPUTS.values(), strict=True):
            own = list(map(parameters.names.index, names))
            reach = options.reach * (_TRIM_REACH if names[0].startswith("trim") else 1.0)
            row[own] = reach * (parameters.high - parameters.low)[own].min()

    def declare(self) -> Iterator[Parameter]:
        for number, item in enumerate(super().declare()):
            yield replace(item, high=_ROOM * item.high) if number < 4 else item

    def gait(self, params: Array) -> Gait:
        return super().gait(params[:, : len(self.parameters)])

    def driver(self, params: Array) -> "CorrectedDriver":
        networks = [self.network.bound(self.weights(row)["policy"]) for row in params]
        return CorrectedDriver(self, params[:, : len(self.parameters)], networks)

    def io(self, params: Array) -> "CorrectedDriver":
        return CorrectedDriver(self, params, ())

    def about(self) -> Json:
        return {"inputs": INPUTS, "outputs": OUTPUTS, "every_s": self.hold * self.spec.period_s}


class CorrectedDriver(GaitDriver, NetworkIO):
    def __init__(self, policy: Corrected, params: Array, networks: Sequence[Callable[..., Any]]) -> None:
        senses = policy.needs - {"command"}
        super().__init__(policy.spec, policy.kinematics, policy.strides, policy.gait(params), senses)
        self._policy, self._params, self._networks, self._steps = policy, params, networks, 0
        self._low, self._high = (
            ends[: params.shape[1]] for ends in (policy.parameters.low, policy.parameters.high)
        )
        self._usual = policy.parameters.start[[0, 2, 3]]
        self._actions, self._nearing, self.correction = np.zeros((3, len(params), len(OUTPUTS)))
        self._first = [
            (part, name, value.copy())
            for part in (self, self._gyro, self._legs)
            for name, value in vars(part).items()
            if isinstance(value, np.ndarray)
            and value.ndim + (value.dtype == bool) > 1
            and len(value) == len(params)
        ]

    @property
    def following(self) -> Array:
        """The command as the gait has smoothed it."""
        return self._gait.envelope.commands(self._shares)

    def restart(self, rows: list[int]) -> None:
        for part, name, first in self._first:
            value = getattr(part, name).copy()
            value[rows] = first[rows]
            setattr(part, name, value)

    def act(self, states: States) -> Array:
        if self._steps % self._policy.hold == 0:
            pairs = zip(self._networks, self.observe(states), strict=True)
            self._actions = np.concatenate([network(seen[None]) for network, seen in pairs])
        self._steps += 1
        return self.commands(states, self._actions)

    def observe(self, states: States) -> NDArray[Any]:
        gait, angles = self._gait, math.tau * self._phase * (1, 2)
        # The feet's speeds keep their meaning when the envelope and the gains are fitted afterwards.
        feet = gait.gains.commands(self.following) / self._usual
        return np.column_stack(
            [
                feet,
                abs(feet[:, 1:]),
                gait.envelope.shares(states["command"]) - self._shares,
                np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(-1, 4),
                self._slope / _TILT_RAD,
                (self._tilt - self._slope) / _TILT_RAD,
                self._rates,
                self._error / _TILT_RAD,
                self._crawl,
            ]
        )

    def commands(self, states: States, actions: NDArray[Any]) -> Array:
        share = np.minimum(self._dt * self._strides.rate_hz(self._shape, self._shares) / _SMOOTH, 1.0)
        acts = np.minimum(abs(self._shares).sum(axis=1, keepdims=True) / _FULL_FROM, 1.0) * (1 - self._crawl)
        self._nearing = self._nearing + share * (acts * clip(actions, -1.0, 1.0) - self._nearing)
        self.correction = self.correction + share * (self._nearing - self.correction)
        moved = np.einsum("ro,op->rp", self.correction, self._policy.effects)
        self.follow(self._policy.gait(clip(self._params + moved, self._low, self._high)))
        return super().act(states)
