"""Kohl and Stone's trot (ICRA 2004): each foot follows a half-ellipse, diagonal legs in phase.

Lengths scale with the leg, and time with its pendulum period or the servos' speed, whichever is slower.
Legs of two joints cannot move sideways, so they have no `front_y_m` or `rear_y_m`.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from robotrl.errors import InputError
from robotrl.policies.base import OpenLoop, ramp, require_within
from robotrl.policies.parameters import Parameter
from robotrl.robot.legs import find_legs
from robotrl.robot.spec import RobotSpec
from robotrl.types import GRAVITY_M_S2, Array

_SAMPLES = 64  # poses solved for each cycle


class HalfEllipse(OpenLoop):
    def __init__(self, spec: RobotSpec, options: Any) -> None:
        model = spec.model
        try:
            self._legs = find_legs(model.body)
            if len(self._legs) < 4:
                raise InputError("it needs four legs or more")
        except InputError as error:
            raise InputError(f"half-ellipse does not suit {model.name}: {error}", "policy.name") from None
        self._joints = [[model.names.index(name) for name in leg.names] for leg in self._legs]
        self._home = model.home
        self._feet = [
            leg.locate(self._home[None, joints])[0][0]
            for leg, joints in zip(self._legs, self._joints, strict=True)
        ]
        super().__init__(spec, options)
        require_within(self.parameters, "period_s", 0, math.inf)
        require_within(self.parameters, "ground_share", 0, 1)

    def declare(self) -> Iterator[Parameter]:
        model = self.spec.model
        reach = model.reach_m
        slowest, weakest = (
            model.figure(name)[np.concatenate(self._joints)].min()
            for name in ("free_speed_rad_s", "stall_torque_nm")
        )
        # Servos that are weak for the weight would stall with a foot far from its hip, or in a long stance.
        strength = min(2.4 * weakest / (model.body.mass_kg * GRAVITY_M_S2 * reach), 1.0)
        topple_s = math.sqrt(reach / GRAVITY_M_S2)
        beat = max(1.7 * topple_s, 1.1 * (1 + strength) / slowest)
        # Long strides at a quick beat are a run, which no open-loop trot survives.
        longest = min(0.28 * beat / topple_s, 1.0)
        self._height = float(np.mean([leg.pivots[0, 2] for leg in self._legs]) - np.mean(self._feet, 0)[2])
        # Feet a little behind the centre of mass let the rear pair lift clear.
        balance = (
            float(model.body.com(model.angles(self._home))[0] - np.mean(self._feet, 0)[0]) - 0.04 * reach
        )

        def length(name: str, *shares: float, base: float = 0.0, scale: float = 1.0) -> Parameter:
            return Parameter(name, "m", *(round(float(base + scale * reach * share), 4) for share in shares))

        for end in ("front", "rear"):
            yield length(f"{end}_lift_m", 0.1, 0.02, 0.3)
            yield length(f"{end}_x_m", 0.0, -0.25, 0.25, base=balance, scale=strength)
            if all(len(leg.links) == 3 for leg in self._legs):
                yield length(f"{end}_y_m", 0.05, -0.1, 0.25, scale=strength)
        yield length("stride_m", min(0.4 * longest, 0.3), 0.05, longest)
        yield Parameter("skew", "", 0.0, -0.2, 0.2)
        for end in ("front", "rear"):
            yield length(f"{end}_height_m", 0.0, -0.2, 0.15, base=self._height, scale=strength)
        yield Parameter("period_s", "s", *(round(beat * share, 3) for share in (1.0, 0.4, 1.6)))
        yield Parameter("ground_share", "", 0.55, 0.35, 0.75)

    def motions(self, params: Array) -> tuple[Array, Callable[[Array], Array]]:
        p, rows = dict(zip(self.parameters.names, params.T[..., None], strict=True)), np.arange(len(params))
        # Pose 0 is the standing one; the rest are one cycle, with its first pose again at the end.
        table = np.tile(self._home, (len(params), _SAMPLES + 2, 1))
        ranges, phases = self.spec.model.ranges, np.linspace(0, 1, _SAMPLES + 1)
        for leg, joints, foot in zip(self._legs, self._joints, self._feet, strict=True):
            # Each leg is half a cycle from its neighbours: a trot on four legs, a tripod on six.
            end, side, phase = leg.end, leg.side, (leg.rank + (leg.side < 0)) % 2 / 2
            shift = (p[f"{end}_x_m"], side * p.get(f"{end}_y_m", 0.0), self._height - p[f"{end}_height_m"])
            stride = p["stride_m"] * (1 - side * p["skew"])
            targets = np.repeat(foot + np.stack(np.broadcast_arrays(*shift), axis=-1), _SAMPLES + 2, axis=1)
            targets[:, 1:] += locus(phases + phase, stride, p[f"{end}_lift_m"], p["ground_share"])
            poses = leg.solve(targets.reshape(-1, 3), self._home[joints], ranges[:, joints], rounds=8)
            table[..., joints] = poses.reshape(len(params), -1, len(joints))
        stand = table[:, 0]
        swing, slope = table[:, 1:] - table[:, :1], np.diff(table[:, 1:], axis=1)
        rate = _SAMPLES / p["period_s"][:, 0]

        def at(times: Array) -> Array:
            whole, part = np.divmod(times[:, None] * rate % _SAMPLES, 1.0)
            sample = rows, whole.astype(int)
            return np.asarray(
                stand + ramp(times)[:, None, None] * (swing[sample] + part[..., None] * slope[sample])
            )

        return stand, at


def locus(phase: Array, stride_m: Array | float, lift_m: Array | float, ground_share: Array | float) -> Array:
    """A foot's path (…, 3) about its centre: back along the ground, then forward over half an ellipse."""
    phase = phase % 1.0
    grounded = phase < ground_share
    angle = math.pi * (phase - ground_share) / (1 - ground_share)
    x = stride_m * np.where(grounded, 0.5 - phase / ground_share, -0.5 * np.cos(angle))
    return np.stack([x, np.zeros_like(x), np.where(grounded, 0.0, lift_m * np.sin(angle))], axis=-1)
