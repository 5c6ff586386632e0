"""The gait at work: it smooths the command, keeps the phase, holds the heading and balances."""

from typing import NamedTuple

import numpy as np

from robotrl.policies.drivable.kinematics import Kinematics, Posed
from robotrl.policies.drivable.senses import Gyro, Legs, heading_rate
from robotrl.policies.drivable.stride import Shape, Strides, features
from robotrl.policies.steerable import Driver
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import States
from robotrl.robot.steering import CommandEnvelope
from robotrl.types import Array, clip

# Times are in cycles of the gait, so that they suit a robot of any size.
_SMOOTH = 0.14  # twice over, for the command
_START = 0.4  # from standing to full lift
_SETTLE = 0.4  # from the last step until the gyro can be trusted to be still
_BLEND = 0.8  # between the trot and the crawl
_SLOPE = 0.7
_HEADING = 0.25
_CRAWLS, _MOST_CRAWLS = 5.0, 40.0  # cycles, after it was stuck: long enough for the rear legs to cross
_MOST_ERROR_RAD = 0.5  # of heading, that is made up for
_MOST_STEER = 0.5  # of the top turning speed
_STANDS_BELOW = 0.01  # of the envelope


class Reflexes(NamedTuple):
    """Gains. Each is a column, with a row for each robot."""

    heading_gain: Array
    slope_lean: Array
    roll_gain: Array
    pitch_gain: Array
    roll_damping_s: Array
    pitch_damping_s: Array
    catch_x_s: Array
    catch_y_s: Array
    support_gain: Array
    crawl_share: Array
    stuck_m: Array


class Gait(NamedTuple):
    """Rows of parameters, by their part."""

    envelope: CommandEnvelope
    trot: Array  # (Shape, robots, 1)
    crawl: Array
    reflexes: Reflexes
    trims: Array  # (robots, FEATURES, 3)
    gains: CommandEnvelope  # how many times as fast as the body the feet go, each way

    def shape(self, crawl: Array) -> Shape:
        return Shape(*self.trot + crawl * (self.crawl - self.trot))

    def speeds(self, shares: Array, stepping: Array) -> Array:
        """Of the feet, for the body to go as it is told."""
        trimmed = (features(shares)[:, None] @ self.trims)[:, 0]
        return self.gains.commands(self.envelope.commands(shares)) + stepping * trimmed


class GaitDriver(Driver):
    def __init__(
        self, spec: RobotSpec, kinematics: Kinematics, strides: Strides, gait: Gait, senses: frozenset[str]
    ) -> None:
        self._kinematics, self._strides, self._gait, self._senses = kinematics, strides, gait, senses
        self._dt, rows = spec.period_s, gait.trims.shape[0]
        self._height = strides.height_m
        self._asked, self._shares, self._rates = np.zeros((3, rows, 3))
        self._phase, self._stepping, self._stood, self._crawl, self._error, self._steer = np.zeros(
            (6, rows, 1)
        )
        self._phase += 0.25
        self._stood += _SETTLE
        self._slope, self._tilt = np.zeros((2, rows, 2))
        self._gyro, self._shape = Gyro(rows, spec.period_s), gait.shape(self._crawl)
        phases = strides.phases(self._shape, self._shares, self._phase)
        self._angles = kinematics.solved(
            *strides.feet(self._shape, self._shares, self._shares, phases, self._stepping)[:2]
        )
        self._legs = Legs(spec.model, self._angles, spec.period_s)
        self._crawl_left, self._crawl_span = np.zeros((rows, 1)) - np.inf, np.zeros((rows, 1))
        super().__init__(kinematics.poses(self._angles))
        self.ready &= "gyro" not in senses
        self.crawls |= gait.reflexes.stuck_m[:, 0] == 0

    def act(self, states: States) -> Array:
        gait, strides, kinematics = self._gait, self._strides, self._kinematics
        cycles = self._dt * strides.rate_hz(self._shape, self._shares)
        self._pass_between_gaits(cycles)
        stepping = self._follow(states["command"], cycles)
        speeds = gait.speeds(self._shares, stepping)
        gravity = states["gravity"] if "gravity" in self._senses else None
        if "gyro" in self._senses:
            rates = self._gyro.rates(states["gyro"], self._stood >= _SETTLE)
            self._rates += np.minimum(cycles / 0.05, 1) * (rates - self._rates)
            turning = heading_rate(rates, gravity)
            speeds[:, 2] += gait.gains.turn_rad_s * (stepping * self._steering(turning, cycles))[:, 0]
            self.velocity[:, 2:] = (
                np.nan_to_num(self.velocity[:, 2:]) * (1 - 2 * cycles) + 2 * cycles * turning
            )
            if not self.ready.all():
                self.ready |= self._gyro.ready
        phases = strides.phases(self._shape, self._shares, self._phase)
        feet, tilts, lifted = strides.feet(self._shape, self._shares, speeds, phases, stepping)
        if gravity is not None:
            self._balance(feet, tilts, lifted, gravity, stepping, cycles)
        posed = kinematics.posed(self._angles)
        if "position" in self._senses:
            self._feel(kinematics.angles(states["position"]), posed, speeds, phases, cycles)
        angles = kinematics.stepped(self._angles, posed, feet, tilts)
        self._angles, goals = kinematics.limited(np.array([angles, angles + self._support(posed, lifted)]))
        return kinematics.poses(goals)

    def follow(self, gait: Gait) -> None:
        """Go on with other parameters."""
        self._gait, self._shape = gait, gait.shape(_eased(self._crawl))

    def _support(self, posed: Posed, lifted: Array) -> Array:
        """A servo gives way under load, so a leg that takes over the weight is told to push that much further."""
        down = 1.001 - lifted
        taken = down / down.sum(axis=1, keepdims=True) - 1 / down.shape[1]
        return np.asarray((self._gait.reflexes.support_gain * taken)[..., None] * self._kinematics.sag(posed))

    def _pass_between_gaits(self, cycles: Array) -> None:
        self._crawling = wanted = self.crawls[:, None] | (self._crawl_left > 0)
        if np.count_nonzero(wanted != self._crawl):
            self._crawl = self._crawl + clip(wanted - self._crawl, -cycles / _BLEND, cycles / _BLEND)
            self._shape, self.crawl = self._gait.shape(_eased(self._crawl)), self._crawl[:, 0]

    def _follow(self, command: Array, cycles: Array) -> Array:
        """Advance the smoothed command and the phase. Returns how far it is stepping, from 0 to 1."""
        wanted = self._gait.envelope.shares(command)
        effort = abs(wanted).sum(axis=1, keepdims=True)
        most = np.where(self._crawling | (self._crawl > 0.5), self._gait.reflexes.crawl_share, 1.0)
        self.most = most[:, 0]
        wanted *= most / np.maximum(effort, most)
        share = np.minimum(cycles / _SMOOTH, 1.0)
        self._asked += share * (wanted - self._asked)
        self._shares += share * (self._asked - self._shares)
        moving = effort + abs(self._shares).sum(axis=1, keepdims=True) > _STANDS_BELOW
        self._stepping = clip(self._stepping + (2 * moving - 1) * cycles / _START, 0.0, 1.0)
        still = self._stepping == 0
        self._stood, self.standing = (self._stood + cycles) * still, still[:, 0]
        self._phase = np.where(still, 0.25, self._phase + cycles)
        return _eased(self._stepping)

    def _steering(self, turning: Array, cycles: Array) -> Array:
        """The turning speed to add, in rad/s. Standing, it forgets any error, so it may be carried or turned."""
        top = np.reshape(self._gait.envelope.turn_rad_s, (-1, 1))
        error = self._error + self._dt * (top * self._shares[:, 2:] - turning)
        self._error = clip(error, -_MOST_ERROR_RAD, _MOST_ERROR_RAD) * (self._stepping > 0)
        self._steer += np.minimum(cycles / _HEADING, 1) * (self._error - self._steer)
        return clip(
            self._gait.reflexes.heading_gain * cycles / self._dt * self._steer,
            -_MOST_STEER * top,
            _MOST_STEER * top,
        )

    def _feel(self, read: Array, posed: Posed, speeds: Array, phases: Array, cycles: Array) -> None:
        """Crawl once the feet are caught. Where that happens again soon after, crawl for twice as long."""
        swinging, moving = abs(phases) < 0.4 * self._shape.swing_share, self._stepping > 0
        snag_m = self._legs.snag_m(
            self._angles, read, posed, self._strides.ways(speeds), swinging & moving, cycles
        )
        effort = abs(self._shares).sum(axis=1, keepdims=True)
        stuck = moving & (snag_m > self._gait.reflexes.stuck_m * (0.6 + 0.4 * effort))
        self._crawl_left -= cycles * moving
        if np.count_nonzero(stuck):
            left, span = self._crawl_left, self._crawl_span
            again = np.where(left > 0, span, np.minimum(2 * span, _MOST_CRAWLS))
            self._crawl_span = np.where(stuck, np.where(left > -_CRAWLS, again, _CRAWLS), span)
            self._crawl_left = np.where(stuck, self._crawl_span, left)
        if len(read) == 1:  # only somebody who drives one robot looks at this
            self.velocity[:, :2] = self._legs.velocity(self._kinematics.posed(read).feet, phases, cycles)

    def _balance(
        self, feet: Array, tilts: Array, lifted: Array, gravity: Array, stepping: Array, cycles: Array
    ) -> None:
        """On a slope, keep the feet under the weight. Resist rocking, and step toward a fall."""
        reflexes, arms = self._gait.reflexes, self._strides.arms
        self._slope += cycles / _SLOPE * (gravity[:, :2] - self._slope)
        self._tilt += np.minimum(cycles / 0.05, 1) * (gravity[:, :2] - self._tilt)
        feet[..., :2] += (reflexes.slope_lean * self._height * self._slope)[:, None]
        rocking = self._tilt - self._slope
        pitch = stepping * (
            reflexes.pitch_gain * rocking[:, :1] + reflexes.pitch_damping_s * self._rates[:, 1:2]
        )
        roll = stepping * (reflexes.roll_damping_s * self._rates[:, :1] - reflexes.roll_gain * rocking[:, 1:])
        feet[..., 2] += roll * arms[:, 1] - pitch * arms[:, 0]
        tilts[..., 0], tilts[..., 1] = roll, pitch
        feet[..., 0] += self._height * reflexes.catch_x_s * self._rates[:, 1:2] * lifted
        feet[..., 1] -= self._height * reflexes.catch_y_s * self._rates[:, :1] * lifted


def _eased(share: Array) -> Array:
    return share * share * (3 - 2 * share)
