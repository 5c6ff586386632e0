"""From commands to the ball's flight, fitted to the last few trials. It owes nothing to the simulator."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import least_squares
from scipy.signal import savgol_filter

from robotrl.episode import Trace
from robotrl.learn.ball_model.arm import ArmResponse
from robotrl.learn.ball_model.flight import Cup, Pass, Places, cup_path, passing, swing
from robotrl.robot.spec import RobotSpec
from robotrl.tasks.ball_in_cup import sightings
from robotrl.types import Array

STEP_S = 0.01
_SMOOTHING_S = 0.14
_RECENT = 3  # trials whose errors correct the prediction
_UNTOUCHED_M = 0.025  # so far above the rim, no reading of the ball is yet one after a bounce
# How far each parameter may be from what the robot's description says.
_SPREADS = {"string_m": 0.01, "drag_per_s": 0.1, "zero_x_m": 0.02, "zero_z_m": 0.02, "lag_s": 0.02}
_OFFSET_RAD, _START_M = 0.04, 0.01  # the same, for each joint and each trial
_READING_M = 0.01  # and how far a reading may be from the fitted path


@dataclass(frozen=True)
class Swing:
    """The first steps of a finished trial."""

    point: Array
    commands: Array
    angles: Array
    times: Array  # of the ball's readings
    ball: Places

    @classmethod
    def of(cls, point: Array, trace: Trace, steps: int, spec: RobotSpec) -> "Swing":
        assert spec.model.toy
        times, ball = sightings(trace, spec.model.toy.string_m)
        angles = trace.resampled("position", spec.period_s * np.arange(steps, dtype=np.float64))
        return cls(point, trace.applied[:steps], angles, times, np.asarray(ball @ (1, 0, 1j), complex))


class SwingModel:
    def __init__(self, spec: RobotSpec, swings: Sequence[Swing]) -> None:
        assert spec.model.toy
        self._robot, self.toy, self._swings = spec.model, spec.model.toy, swings
        self.times: Array = spec.period_s * np.arange(len(swings[0].commands), dtype=np.float64)
        self._fine = np.arange(0, self.times[-1], STEP_S)
        # An encoder's noise would shake the string slack.
        window = max(round(_SMOOTHING_S / spec.period_s) | 1, 5)
        smoothing = savgol_filter(np.eye(len(self.times)), window, 4, axis=0, mode="nearest")
        self._refined = CubicSpline(self.times, smoothing)(self._fine)
        self._arm = ArmResponse([s.commands for s in swings], [s.angles for s in swings], spec.period_s)
        self._angles = np.tensordot(self._refined, np.stack([s.angles for s in swings], axis=1), 1)
        self._fit()

    def predict(self, commands: Array, starts_m: Places) -> tuple[Cup, Places, Places, Pass]:
        """For (steps, motions, joints): the cup, and for each start the ball, its drift and its pass."""
        angles = np.tensordot(self._refined, self._arm.angles(commands), 1) + self.offsets_rad
        cup = cup_path(self._robot, self.toy, angles[:, :, None])
        ball, drift = swing(cup.anchor, self._start_m + starts_m, self.string_m, self.drag_per_s, STEP_S)
        passed = passing(cup, ball, self.toy.ball_radius_m, STEP_S)
        passed = passed._replace(miss_m=passed.miss_m + self._miss_m, toss_m=passed.toss_m + self._toss_m)
        return cup, ball, drift, passed

    def _fit(self) -> None:
        """By the ball's path up to its highest point, before it can have touched the cup."""
        toy, joints, count = self.toy, len(self._robot.joints), len(self._swings)
        spreads = np.array([*_SPREADS.values(), *[_OFFSET_RAD] * joints, *[_START_M] * 2 * count])
        usual = np.pad([toy.string_m, toy.drag_per_s], (0, len(spreads) - 2))
        cup, _, seen = self._replayed(usual[None])
        rising = np.arange(len(seen))[:, None] <= (seen - cup.rim)[:, 0].imag.argmax(axis=0)

        def errors(strays: Array) -> Array:
            _, modelled, seen = self._replayed(usual + spreads * strays)
            apart = (modelled - seen).transpose(1, 0, 2)[:, rising] / _READING_M
            return np.hstack([apart.real, apart.imag, strays])

        def error(stray: Array) -> Array:
            return np.asarray(errors(stray[None])[0])

        def slopes(stray: Array) -> Array:
            nudged = errors(stray + 0.01 * np.eye(len(stray) + 1, len(stray)))
            return np.asarray((nudged[:-1] - nudged[-1]).T / 0.01)

        stray = least_squares(error, 0 * usual, slopes, (-5, 5), loss="soft_l1", ftol=1e-3, max_nfev=12).x
        found = usual + spreads * stray
        self.string_m, self.drag_per_s, self.offsets_rad = found[0], found[1], found[5 : 5 + joints]
        # The arm's settling gives every start the same push. A mean of few is mostly their own noise.
        self._start_m = found[5 + joints :].view(complex).sum() / (count + 2)
        cup, *paths = self._replayed(found[None])
        modelled, measured = (passing(cup, path, toy.ball_radius_m + _UNTOUCHED_M, STEP_S) for path in paths)
        self._miss_m = float(np.median((measured.miss_m - modelled.miss_m)[0, -_RECENT:]))
        self._toss_m = float(np.median((measured.toss_m - modelled.toss_m)[0, -_RECENT:]))

    def _replayed(self, rows: Array) -> tuple[Cup, Places, Places]:
        """(steps, rows of parameters, trials): the cup, the model's ball, and the ball as it was seen."""
        string_m, drag_per_s, x, z, lag_s = rows.T[:5, :, None]
        offsets, starts = np.hsplit(rows[:, 5:], [len(self._robot.joints)])
        cup = cup_path(self._robot, self.toy, self._angles[:, None] + offsets[:, None])
        modelled = swing(cup.anchor, starts[:, ::2] + 1j * starts[:, 1::2], string_m, drag_per_s, STEP_S)[0]
        seen = np.dstack([np.interp(self._fine[:, None] + lag_s.T, s.times, s.ball) for s in self._swings])
        return cup, modelled, seen - (x + 1j * z)
