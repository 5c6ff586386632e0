"""A drivable gait as joint angles over command and phase.

Commands whose shares of the envelope have the same signs fill a tetrahedron. Its corners and the middles of its
edges fix one quadratic, so 25 commands stand for the whole envelope. drive.c blends them as `weights` does.
"""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from robotrl.policies.base import OpenLoop, PolicyOptions, ramp
from robotrl.policies.drivable.policy import Drivable
from robotrl.policies.parameters import Parameter
from robotrl.robot.spec import RobotSpec
from robotrl.robot.steering import CommandEnvelope
from robotrl.types import Array

FRAMES = 24  # in a cycle
HALVES = [each for each in itertools.product(range(-2, 3), repeat=3) if sum(map(abs, each)) <= 2]
SHARES = np.array(HALVES) / 2
MOST_STEER = 0.25  # of the top turning speed, that holding the heading may add


@dataclass(frozen=True)
class GaitTable:
    envelope: CommandEnvelope
    standing: Array
    rates_hz: Array  # (SHARES)
    angles: Array  # (SHARES, FRAMES, joints)

    @classmethod
    def of(cls, policy: Drivable, params: Array) -> "GaitTable":
        driver, strides, kinematics = policy.driver(params[None]), policy.strides, policy.kinematics
        shares, phase = np.repeat(SHARES, FRAMES, axis=0), np.tile(np.arange(FRAMES) / FRAMES, len(SHARES))
        gait, stepping = policy.gait(np.tile(params, (len(shares), 1))), np.ones((len(shares), 1))
        crawls = bool(driver.crawls[0])
        most = gait.reflexes.crawl_share.item(0) if crawls else 1.0
        shape, shares = gait.shape(crawls * stepping), most * shares
        phases = strides.phases(shape, shares, phase[:, None])
        feet, tilts, _ = strides.feet(shape, shares, gait.speeds(shares, stepping), phases, stepping)
        return cls(
            CommandEnvelope(*(most * top for top in policy.envelope(params))),
            driver.starts[0],
            strides.rate_hz(shape, shares)[::FRAMES, 0],
            kinematics.poses(kinematics.solved(feet, tilts)).reshape(len(SHARES), FRAMES, -1),
        )

    def cycle(self, shares: Array, times: Array) -> Array:
        """(times, joints) for one command."""
        each = weights(shares)
        frames, places = np.tensordot(each, self.angles, 1), FRAMES * (each @ self.rates_hz) * times
        return np.column_stack([np.interp(places, range(FRAMES), own, period=FRAMES) for own in frames.T])


def weights(shares: Array) -> Array:
    """Of each row of the table: the shape functions of a ten-node tetrahedron."""
    corners = np.vstack([np.diag(np.where(shares < 0, -1, 1)), np.zeros(3, int)])
    parts, found = np.append(abs(shares), 1 - abs(shares).sum()), np.zeros(len(HALVES))
    for a, b in itertools.combinations_with_replacement(range(4), 2):
        weight = parts[a] * (2 * parts[a] - 1) if a == b else 4 * parts[a] * parts[b]
        found[HALVES.index(tuple(corners[a] + corners[b]))] = weight
    return found


class Looped(OpenLoop):
    """The table from standing, at the shares of the envelope that are its parameters."""

    def __init__(self, spec: RobotSpec, table: GaitTable) -> None:
        self._table = table
        super().__init__(spec, PolicyOptions())

    def declare(self) -> Iterable[Parameter]:
        return (Parameter(name, "", 0.0, -2.0, 2.0) for name in ("ahead", "left", "turn"))

    def motions(self, params: Array) -> tuple[Array, Callable[[Array], Array]]:
        standing = self._table.standing

        def at(times: Array) -> Array:
            cycles = np.stack([self._table.cycle(shares, times) for shares in params], axis=1)
            return np.asarray(standing + ramp(times)[:, None, None] * (cycles - standing))

        return np.tile(standing, (len(params), 1)), at
