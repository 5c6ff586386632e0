"""Fit a simulator's settings by Gauss-Newton steps, from a prior about the settings as they are.

A joint's servo mostly moves that joint. So one replay, with a figure changed in every servo at once, gives that
figure's derivative for all of them: a step costs a replay for each kind of figure, not for each joint.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from robotrl.robot.sections import SimulatedJoint, SimulationSection, Spreads
from robotrl.robot.spec import RobotModel
from robotrl.types import Array

# From settings, to each difference in units of its expected error, and the joint that it belongs to, or −1.
Misfit = Callable[[SimulationSection], tuple[Array, Array]]

_OF_THE_ROBOT = ("delay_s",)
_MAY_BE_ZERO = ("gear_friction", "stiction_nm")
_NUDGE = 0.4
_LONGEST_STEP, _MOST = 2.0, 6.0  # in spreads
_LEAST_GAIN = 0.01  # of a round, for another to follow
_UNLEARNT = 0.6


@dataclass(frozen=True)
class Fit:
    settings: SimulationSection
    point: Array  # each figure's change, in spreads
    spreads: Mapping[str, float]
    # For each figure, its spread now over its spread before: near 1, nothing was learnt.
    doubt: dict[str, Array]

    def vague(self, joints: list[str]) -> list[str]:
        """The figures that the motion said little about."""
        return [
            figure if figure in _OF_THE_ROBOT else f"{joint}.{figure}"
            for figure, doubts in self.doubt.items()
            for joint, doubt in zip(joints, doubts, strict=False)
            if doubt > _UNLEARNT
        ]

    def narrowed(self, model: RobotModel, voltage: float = 1.0) -> SimulationSection:
        """Randomise what was measured over twice its remaining spread, and the rest as widely as before."""
        before = self.settings.randomise or Spreads()
        # Feet that stick and slip make a free robot's strengths seem far more certain than they are.
        measured = ["delay_s"] if model.mount_m is None else ["delay_s", "strength"]
        spreads = {
            name: min(
                round(2 * self.spreads[name] * float(np.median(self.doubt[name])), 4), getattr(before, name)
            )
            for name in measured
        }
        spreads["voltage"] = min(before.voltage, voltage)
        return self.settings.model_copy(update={"randomise": before.model_copy(update=spreads)})


class Fitter:
    def __init__(
        self,
        model: RobotModel,
        base: SimulationSection,
        spreads: Mapping[str, float],
        alike: float = 0.0,
        knee: float = math.inf,
        central: bool = False,
    ) -> None:
        """A spread is that of a figure's logarithm, unless the figure may be zero.

        `alike` is the correlation of one figure between servos. A difference beyond `knee` counts by its size, and not
        by its square. `central` differences cost twice as much, and do not drift along figures that cancel out.
        """
        self._model, self._base, self._spreads = model, base, spreads
        self._knee, self._central = knee, central
        sizes = [1 if name in _OF_THE_ROBOT else len(model.joints) for name in spreads]
        self._places = {
            name: slice(end - size, end)
            for name, size, end in zip(spreads, sizes, np.cumsum(sizes), strict=True)
        }
        self._prior = np.linalg.inv(
            scipy.linalg.block_diag(*(alike + (1 - alike) * np.eye(size) for size in sizes))
        )

    def solve(self, misfit: Misfit, rounds: int, start: Fit | None = None) -> Fit:
        knee = self._knee
        prior = normal = self._prior
        point = np.zeros(len(prior)) if start is None else start.point

        def cost(residual: Array, point: Array) -> float:
            squares = 2 * residual**2 / (1 + np.hypot(1, residual / knee))
            return float(1 + squares.sum() + point @ prior @ point)

        residual, joints = misfit(self._quiet(point))
        for _ in range(rounds if len(residual) else 0):
            slopes = self._slopes(misfit, point, residual, joints)
            weighted = slopes.T.multiply(1 / np.hypot(1, residual / knee))
            normal = (weighted @ slopes).toarray() + prior
            step = np.linalg.solve(normal, -(weighted @ residual) - prior @ point)
            step /= max(abs(step).max() / _LONGEST_STEP, 1)
            for share in (1.0, 0.4):
                moved = np.clip(point + share * step, -_MOST, _MOST)
                after = misfit(self._quiet(moved))[0]
                if (gain := 1 - cost(after, moved) / cost(residual, point)) > 0:
                    point, residual = moved, after
                    break
            if gain < _LEAST_GAIN:
                break
        doubt = np.sqrt(np.diag(np.linalg.inv(normal)))
        return Fit(
            self.settings(point), point, self._spreads, {k: doubt[at] for k, at in self._places.items()}
        )

    def settings(self, point: Array) -> SimulationSection:
        base, model = self._base, self._model
        # Rounded, a fit comes out the same on another processor.
        shifts = {
            name: (np.clip(point[at], -_MOST, _MOST) * self._spreads[name]).round(
                4 if name in _MAY_BE_ZERO else 3
            )
            for name, at in self._places.items()
        }
        joints = {}
        for index, joint in enumerate(model.joints):
            own = base.joints.get(joint.name, SimulatedJoint())
            servo = joint.servo.given(base.servo.figures() | own.figures())
            now = vars(servo) | {"strength": own.strength}
            changes = {
                name: _changed(name, now[name], shift[index])
                for name, shift in shifts.items()
                if name not in _OF_THE_ROBOT
            }
            joints[joint.name] = own.model_copy(update=changes)
        delay_s = base.delay_s + (float(shifts["delay_s"][0]) if "delay_s" in shifts else 0.0)
        return base.model_copy(update={"joints": joints, "delay_s": _short(max(delay_s, 0.0))})

    def _quiet(self, point: Array) -> SimulationSection:
        return noiseless(self.settings(point))

    def _slopes(self, misfit: Misfit, point: Array, residual: Array, joints: Array) -> Any:
        """Sparse, since a joint's residual depends on its own servo and on the robot's parameters alone."""
        owned, columns = scipy.sparse.csr_array(joints[:, None] == np.arange(len(self._model.joints))), []
        for name, place in self._places.items():
            nudge = np.zeros(len(point))
            nudge[place] = _NUDGE
            behind = misfit(self._quiet(point - nudge))[0] if self._central else residual
            slope = (misfit(self._quiet(point + nudge))[0] - behind) / (_NUDGE * (1 + self._central))
            column = slope[:, None]
            columns.append(
                scipy.sparse.csr_array(column) if name in _OF_THE_ROBOT else owned.multiply(column)
            )
        return scipy.sparse.hstack(columns, format="csr")


def noiseless(settings: SimulationSection) -> SimulationSection:
    return settings.model_copy(update={"start_noise": 0.0, "sensor_noise": 0.0, "randomise": None})


def _changed(name: str, value: float, shift: float) -> float:
    return _short(max(value + shift, 0.0) if name in _MAY_BE_ZERO else value * math.exp(shift))


def _short(value: float) -> float:
    return float(f"{value:.4g}")
