"""Kohl and Stone's trot (ICRA 2004): each foot follows a half-ellipse, diagonal legs in phase.

Lengths scale with the leg, and time with its pendulum period or the servos' speed, whichever is slower.
Legs of two joints cannot move sideways, so they have no `front_y_m` or `rear_y_m`.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from robotrl.errors import InputError
from robotrl.policies.base import GaitOptions, OpenLoop, Travel, ramp, require_within
from robotrl.policies.parameters import Parameter
from robotrl.robot.legs import find_legs
from robotrl.robot.spec import RobotSpec
from robotrl.types import GRAVITY_M_S2, Array

_SAMPLES = 64  # poses solved for each cycle


class HalfEllipseOptions(GaitOptions):
    travel: Travel | None = (
        None  # which way it starts out, and so what is searched. A new run takes its task's
    )


class HalfEllipse(OpenLoop):
    Options = HalfEllipseOptions

    def __init__(self, spec: RobotSpec, options: Any) -> None:
        model = spec.model
        try:
            self._legs = find_legs(model.body)
            if len(self._legs) < 4:
                raise InputError("it needs four legs or more")
        except InputError as error:
            raise InputError(f"half-ellipse does not suit {model.name}: {error}", "policy.name") from None
        self._home = model.angles(model.home)
        self._stances = [np.array([self._home[name] for name in leg.names]) for leg in self._legs]
        self._feet = [
            leg.locate(stance[None])[0][0] for leg, stance in zip(self._legs, self._stances, strict=True)
        ]
        self._arms = self._feet - np.mean(self._feet, axis=0)
        super().__init__(spec, options)
        require_within(self.parameters, "period_s", 0, math.inf)
        require_within(self.parameters, "ground_share", 0, 1)

    def declare(self) -> Iterator[Parameter]:
        model = self.spec.model
        reach = model.reach_m
        walking = [any(name in leg.names for leg in self._legs) for name in model.driven]
        slowest, weakest = (
            model.figure(name)[walking].min() for name in ("free_speed_rad_s", "stall_torque_nm")
        )
        # Servos that are weak for the weight would stall with a foot far from its hip, or in a long stance.
        strength = min(2.4 * weakest / (model.body.mass_kg * GRAVITY_M_S2 * reach), 1.0)
        topple_s = math.sqrt(reach / GRAVITY_M_S2)
        quick = max(1.7 * topple_s, 1.1 * (1 + strength) / slowest)
        # A rotor's acceleration draws most of the current. A slower trot spares it, and must be lower and wider.
        slowness, travel = self.options.slowness or 1.0, self.options.travel or "forward"
        beat, ease = slowness * quick, min((slowness - 1) / 0.7, 1.0)
        # Long strides at a quick beat are a run, which no open-loop trot survives.
        longest = min(0.28 * beat / topple_s, 1.0)
        stride, ahead = min(0.4 * longest, 0.3 + 0.1 * ease), {"forward": 1, "backward": -1}.get(travel, 0)
        self._height = float(np.mean([leg.pivots[0, 2] for leg in self._legs]) - np.mean(self._feet, 0)[2])
        # Feet a little behind the centre of mass let the rear pair lift clear.
        centre = model.body.com(self._home)
        balance = float(centre[0] - np.mean(self._feet, 0)[0]) - (0.04 + 0.06 * ease) * reach * ahead

        def length(name: str, *shares: float, base: float = 0.0, scale: float = 1.0) -> Parameter:
            return Parameter(name, "m", *(round(float(base + scale * reach * share), 4) for share in shares))

        for end in ("front", "rear"):
            yield length(f"{end}_lift_m", 0.1, 0.02, 0.3)
            yield length(f"{end}_x_m", 0.0, -0.25, 0.25, base=balance, scale=strength)
            if all(leg.freedoms >= 3 for leg in self._legs):
                yield length(f"{end}_y_m", 0.05 + 0.1 * ease, -0.1, 0.25, scale=strength)
        if ahead:
            yield length("stride_m", ahead * stride, *sorted((ahead * 0.05, ahead * longest)))
        else:
            yield length("stride_m", 0.0, -0.15 * longest, 0.15 * longest)
            # A foot's stride about the body's middle, as an angle.
            per_reach = (1 if travel == "left" else -1) * reach / float(np.hypot(*self._arms.T[:2]).max())
            spins = 0.75 * stride, *sorted((0.05, 0.8 * longest), key=lambda share: share * per_reach)
            yield Parameter("spin_rad", "rad", *(round(per_reach * share, 4) for share in spins))
        yield Parameter("skew", "", 0.0, -0.2, 0.2)
        for end in ("front", "rear"):
            yield length(
                f"{end}_height_m", -0.12 * ease, -0.2 - 0.05 * ease, 0.15, base=self._height, scale=strength
            )
        yield Parameter("period_s", "s", round(beat, 3), round(0.4 * quick, 3), round(1.6 * beat, 3))
        yield Parameter("ground_share", "", round(0.55 - 0.05 * ease, 3), 0.35, 0.75)

    def motions(self, params: Array) -> tuple[Array, Callable[[Array], Array]]:
        p, rows = dict(zip(self.parameters.names, params.T[..., None], strict=True)), np.arange(len(params))
        # Pose 0 is the standing one; the rest are one cycle, with its first pose again at the end.
        model, angles, phases = self.spec.model, dict[str, Array](), np.linspace(0, 1, _SAMPLES + 1)
        for leg, stance, foot, arm in zip(self._legs, self._stances, self._feet, self._arms, strict=True):
            # Each leg is half a cycle from its neighbours: a trot on four legs, a tripod on six.
            end, side, phase = leg.end, leg.side, (leg.rank + (leg.side < 0)) % 2 / 2
            shift = (p[f"{end}_x_m"], side * p.get(f"{end}_y_m", 0.0), self._height - p[f"{end}_height_m"])
            place, spin = np.stack(np.broadcast_arrays(*shift), axis=-1), p.get("spin_rad", 0.0)
            ahead = p["stride_m"] * (1 - side * p["skew"]) - spin * (arm[1] + place[..., 1])
            aside = spin * (arm[0] + place[..., 0])
            along, up = locus(phases + phase, p["ground_share"])
            targets = np.repeat(foot + place, _SAMPLES + 2, axis=1)
            targets[:, 1:] += np.stack([ahead * along, aside * along, p[f"{end}_lift_m"] * up], axis=-1)
            poses = leg.solve(targets.reshape(-1, 3), stance, model.hinge_ranges(leg.names), rounds=8)
            angles |= zip(leg.names, poses.T.reshape(len(stance), len(params), -1), strict=True)
        table = model.servo_angles(angles)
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


def locus(phase: Array, ground_share: Array) -> tuple[Array, Array]:
    """A foot's place in strides and in lifts: back along the ground, then forward over half an ellipse."""
    phase = phase % 1.0
    grounded = phase < ground_share
    angle = math.pi * (phase - ground_share) / (1 - ground_share)
    return np.where(grounded, 0.5 - phase / ground_share, -0.5 * np.cos(angle)), np.where(
        grounded, 0.0, np.sin(angle)
    )
