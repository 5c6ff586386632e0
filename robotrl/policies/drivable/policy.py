"""The drivable gait as a policy: one row of parameters holds its envelope, trot, crawl, reflexes and trims."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from robotrl.errors import InputError
from robotrl.policies.base import GaitOptions
from robotrl.policies.drivable.driver import Gait, GaitDriver, Reflexes
from robotrl.policies.drivable.kinematics import Kinematics
from robotrl.policies.drivable.start import ranges
from robotrl.policies.drivable.stride import FEATURES, TRIMS, Shape, Strides
from robotrl.policies.parameters import Parameter
from robotrl.policies.steerable import Steerable
from robotrl.robot.legs import find_legs
from robotrl.robot.spec import RobotSpec
from robotrl.robot.steering import CommandEnvelope
from robotrl.types import Array, Json

_SIDEWAYS = 0.3  # of a sideways step, that the feet must be able to follow
BIPED, _TALL, _NARROW = 0.15, 0.25, 0.5
_LOST = {
    "gyro": "With no gyro it cannot hold its heading: trim it while you drive, and expect turns to be off by a tenth",
    "gravity": "With no tilt sensor it cannot lean into a slope, or steady itself",
    "position": "With no joint angles it cannot tell that it is stuck: switch to the crawl yourself",
}
_UNITS = {"_m_s": "m/s", "_rad_s": "rad/s", "_m": "m", "_hz": "Hz", "_s": "s"}


class DrivableOptions(GaitOptions):
    # Each is read only where it is measured.
    reads: tuple[Literal["gyro", "gravity", "position"], ...] = ("gyro", "gravity", "position")
    # Low and wide is steadier, and tall bears more weight. A new run chooses, for the servos' heat.
    stance: Literal["wide", "tall"] | None = None


class Drivable(Steerable):
    Options = DrivableOptions

    def __init__(self, spec: RobotSpec, options: Any, clearances: Json | None = None) -> None:
        """`clearances` keep its links apart, as `Kinematics` describes them."""
        try:
            self._legs = find_legs(spec.model.body)
        except InputError as error:
            raise InputError(f"this gait does not suit {spec.model.name}: {error}", "policy.name") from None
        allowed = np.array(list(spec.commands.values())).T
        firsts = np.array(clearances["first_joints_rad"]) if clearances else None
        self.kinematics = Kinematics(
            spec.model, self._legs, np.array(clearances["ranges_rad"]).T if clearances else allowed, firsts
        )
        self.strides = Strides(
            self._legs, self.kinematics.feet, spec.model.body.com(spec.model.angles(spec.model.home))
        )
        self._senses = frozenset(options.reads & spec.layout.sizes.keys())
        self.needs = self._senses | {"command"}
        self.lost = [said for channel, said in _LOST.items() if channel not in self._senses]
        self.steps_sideways = bool(self.kinematics.freedom[1] > _SIDEWAYS)
        self.tall = options.stance == "tall" and self.strides.upright
        # The share of a wide quadruped's bumps, slopes and pushes that it is trained to bear.
        self.sturdiness = BIPED if len(self._legs) == 2 else _TALL if self.tall else 1.0
        if self.strides.upright and not self.steps_sideways:
            self.sturdiness = min(self.sturdiness, _NARROW)
        super().__init__(spec, options)

    def declare(self) -> Iterator[Parameter]:
        for name, figures in ranges(
            self.spec.model, self.kinematics, self.strides, self.options.slowness or 1.0, self.tall
        ).items():
            unit = next((unit for end, unit in _UNITS.items() if name.endswith(end)), "")
            yield Parameter(name, unit, *(float(f"{figure:.4g}") for figure in figures))

    def envelope(self, params: Array) -> CommandEnvelope:
        forward, backward, sideways, turn = params[:4].tolist()
        return CommandEnvelope(forward, backward, sideways * self.steps_sideways, turn)

    def gait(self, params: Array) -> Gait:
        """Rows of parameters, by their part."""
        sizes = np.cumsum([4, 4, len(Shape._fields), len(Shape._fields), len(Reflexes._fields)])
        envelope, gains, trot, crawl, reflexes, listed = np.split(params.T[..., None].copy(), sizes)
        envelope[2] *= self.steps_sideways
        trims = np.zeros((len(params), len(FEATURES), 3))
        places = [(FEATURES.index(name), axis) for axis, names in enumerate(TRIMS) for name in names]
        trims[:, *np.transpose(places)] = listed[..., 0].T
        return Gait(
            CommandEnvelope(*envelope[..., 0]),
            trot,
            crawl,
            Reflexes(*reflexes),
            trims,
            CommandEnvelope(*gains[..., 0]),
        )

    def driver(self, params: Array) -> GaitDriver:
        return GaitDriver(self.spec, self.kinematics, self.strides, self.gait(params), self._senses)
