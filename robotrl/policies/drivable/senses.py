"""What a walking robot can make out from a gyro, the direction of gravity and its joints' angles."""

import numpy as np

from robotrl.policies.drivable.kinematics import Posed
from robotrl.robot.spec import RobotModel
from robotrl.types import Array, clip

_BIAS_RAD_S = 0.0005  # the error of the gyro's bias that is good enough: 1.7° a minute
_LEAST_S, _MOST_S = 0.5, 10.0  # of standing, to find it
_MEMORY_S = 60.0  # a bias drifts as the gyro warms
_MOST_BIAS_RAD_S = 0.5
_STILL_RAD_S = 0.1  # from the bias. Any more, and somebody is turning the robot
_DOUBT_S = 3.0
_SNAG = 0.3  # cycles of the gait, over which the legs' readings are smoothed
_SPREAD_RAD_S = 0.02  # of biases, before one is measured


class Gyro:
    """It learns its own bias whenever the robot stands."""

    def __init__(self, robots: int, period_s: float) -> None:
        self._period_s, (self._mean, self._bias) = period_s, np.zeros((2, robots, 3))
        self._samples, self._square, self._doubts = np.zeros((3, robots, 1))

    @property
    def ready(self) -> np.ndarray:
        samples = self._samples[:, 0]
        known = self._square[:, 0] <= _BIAS_RAD_S**2 * samples
        return np.asarray(
            (samples * self._period_s >= _LEAST_S) & known | (samples * self._period_s >= _MOST_S)
        )

    def rates(self, reading: Array, still: np.ndarray) -> Array:
        """The reading, less the bias."""
        if np.count_nonzero(still):
            # What it took for a bias may have been a turn. The longer run of readings wins.
            trusted = self._doubts <= np.maximum(self._samples, _DOUBT_S / self._period_s)
            self._samples, self._mean = self._samples * trusted, self._mean * trusted
            off, known = reading - self._mean, self._samples * self._period_s >= _LEAST_S
            taken = still & (
                abs(off).max(axis=1, keepdims=True) < np.where(known, _STILL_RAD_S, _MOST_BIAS_RAD_S)
            )
            self._samples = np.minimum(self._samples + taken, _MEMORY_S / self._period_s)
            self._doubts = (self._doubts + still) * (trusted & ~taken)
            weight = taken / np.maximum(self._samples, 1)
            self._mean = self._mean + weight * off
            self._square = self._square + weight * ((off * (reading - self._mean))[:, 2:] - self._square)
            # A few samples of a body that still rings say less than that biases are small.
            trust = self._samples * _SPREAD_RAD_S**2 + 1e-12
            self._bias = self._mean * trust / (trust + self._square * ~known)
        return reading - self._bias


def heading_rate(rates: Array, gravity: Array | None) -> Array:
    """A body that rolls and pitches in turn shows a steady rate about its own z, though its heading holds."""
    if gravity is None:
        return rates[:, 2:]
    across = gravity[:, 1:]
    return np.asarray(
        -(across * rates[:, 1:]).sum(axis=1, keepdims=True)
        / clip((across * across).sum(axis=1, keepdims=True), 0.1, 2)
    )


class Legs:
    """What the joints' readings tell: whether feet are caught in their swing, and how fast the body goes."""

    def __init__(self, model: RobotModel, angles: Array, period_s: float) -> None:
        # A free joint trails its goal by its own time constant, and by about a period for the wire.
        stiffness = model.figure("stall_torque_nm") * model.figure("gain_per_rad")
        slope = model.figure("stall_torque_nm") / model.figure("free_speed_rad_s")
        self._follow = period_s / (float((slope / stiffness).mean()) + 0.01 + period_s)
        self._period_s, self._expected = period_s, angles
        self._held_back, self._feet = np.zeros(angles.shape[:2]), np.zeros((*angles.shape[:2], 2))
        self._velocity = np.zeros((2, len(angles), 2))

    def snag_m(
        self, goals: Array, read: Array, posed: Posed, ways: Array, swinging: np.ndarray, cycles: Array
    ) -> Array:
        """How far the two worst feet fall behind. A bump catches one foot, and an edge catches a pair.

        `posed` is at the last goals, and `ways` are the directions in which the feet swing.
        """
        self._expected = self._expected + self._follow * (goals - self._expected)
        behind = ((self._expected - read)[..., None, :] @ posed.jacobians[..., :2])[..., 0, :]
        along = (behind * ways).sum(axis=-1) / np.maximum(np.hypot(ways[..., 0], ways[..., 1]), 1e-9)
        self._held_back += swinging * cycles / _SNAG * (along - self._held_back)
        return np.asarray(np.sort(self._held_back, axis=1)[:, -2:].mean(axis=1, keepdims=True))

    def velocity(self, feet: Array, phases: Array, cycles: Array) -> Array:
        """Forward and leftward, if the planted feet do not slip."""
        planted = abs((phases - cycles / self._follow) % 1.0 - 0.5) <= 0.25
        moved, self._feet = (self._feet - feet[..., :2]) * self._feet.any(), feet[..., :2]
        now = (moved * planted[..., None]).sum(axis=1) / np.maximum(planted.sum(axis=1, keepdims=True), 1)
        self._velocity += (
            cycles / _SNAG * (np.array([now / self._period_s, self._velocity[0]]) - self._velocity)
        )
        return np.asarray(self._velocity[1])
