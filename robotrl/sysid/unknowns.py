"""The ways in which a built robot may differ from its simulator. A point has each in prior standard deviations."""

import math
from dataclasses import replace

import numpy as np

from robotrl.robot.sections import SimulatedJoint, SimulationSection
from robotrl.robot.spec import RobotModel
from robotrl.types import Array
from robotrl_sim.variation import Variation, usual

MOST_DELAY_S = 0.08  # beyond the simulator's own
_MOST_LOG = 2.0


class Unknowns:
    def __init__(self, model: RobotModel, settings: SimulationSection) -> None:
        """Spreads with no unit are of logarithms."""
        self._model, self._settings, self._usual = model, settings, usual(model, settings)
        each = np.ones(len(model.joints))
        spreads: dict[str, list[float] | Array] = {
            "all_strengths": [0.12],
            "strength": 0.1 * each,
            "offset_rad": 0.025 * each * model.command.sets_pose,
            "supply_v": [0.05],  # it also stands for the free speed and the gain
            "delay_s": [0.012],
            "mass_scale": [0.15],
        }
        if model.mount_m is None:
            spreads |= {
                "centre_shift_m": model.reach_m * np.array([0.07, 0.05, 0.15]),
                "floor_friction": [0.5],
                "imu_tilt_rad": [0.015, 0.015],
            }
        ends = np.cumsum([len(own) for own in spreads.values()])
        self.places = {
            name: slice(end - len(spreads[name]), end) for name, end in zip(spreads, ends, strict=True)
        }
        self._spreads = np.concatenate(list(spreads.values()))

    def __len__(self) -> int:
        return len(self._spreads)

    def varied(self, point: Array, drawn: Variation) -> Variation:
        """The robot at this point, on the ground that was drawn."""
        shifts = np.clip(point * self._spreads, -_MOST_LOG, _MOST_LOG)
        own, base = {name: shifts[place] for name, place in self.places.items()}, self._usual
        robot = replace(
            drawn,
            strength=np.exp(own["all_strengths"] + own["strength"]),
            offset_rad=np.clip(own["offset_rad"], -0.3, 0.3),
            supply_v=base.supply_v * math.exp(own["supply_v"][0]),
            delay_s=max(base.delay_s + min(own["delay_s"][0], MOST_DELAY_S), 0.0),
            mass_scale=math.exp(own["mass_scale"][0]),
            backlash=1.0,
            friction=1.0,
            centre_shift_m=np.zeros(3),
        )
        if self._model.mount_m is not None:
            return robot
        return replace(
            robot,
            centre_shift_m=own["centre_shift_m"],
            friction=math.exp(own["floor_friction"][0]),
            imu_tilt_rad=own["imu_tilt_rad"],
        )

    def robot(self, point: Array) -> Variation:
        """On the simulator's own ground."""
        return self.varied(point, self._usual)

    def settings(self, point: Array) -> SimulationSection:
        """The simulator's, with this point's servos, mass, balance and grip."""
        base, robot, joints = self._settings, self.robot(point), {}
        for name, strength in zip(self._model.names, np.asarray(robot.strength), strict=True):
            own = base.joints.get(name, SimulatedJoint())
            joints[name] = own.model_copy(update={"strength": round(float(own.strength * strength), 3)})
        return base.model_copy(
            update={
                "joints": joints,
                "mass_scale": round(base.mass_scale * robot.mass_scale, 3),
                "centre_shift_m": tuple((base.centre_shift_m + robot.centre_shift_m).round(4).tolist()),
                "floor_friction": round(base.floor_friction * robot.friction, 3),
            }
        )
