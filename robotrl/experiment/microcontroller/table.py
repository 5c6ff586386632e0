"""A drivable gait as joint angles over command and phase.

Commands whose shares of the envelope have the same signs fill a tetrahedron. Its corners and the middles of its
edges fix one quadratic, so 25 commands stand for the whole envelope. drive.c blends them as `weights` does.
"""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from robotrl.errors import InputError
from robotrl.policies.base import OpenLoop, PolicyOptions, ramp
from robotrl.policies.drivable.driver import GaitDriver
from robotrl.policies.drivable.policy import Drivable
from robotrl.policies.parameters import Parameter
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import States
from robotrl.robot.steering import CommandEnvelope
from robotrl.types import Array

FRAMES = 24  # in a cycle
HALVES = [each for each in itertools.product(range(-2, 3), repeat=3) if sum(map(abs, each)) <= 2]
SHARES = np.array(HALVES) / 2
MOST_STEER = 0.25  # of the top turning speed, that holding the heading may add
_SETTLED, _RECORDED = 4, 3  # cycles
_SLIGHT, _MOST_S = 0.05, 200.0


@dataclass(frozen=True)
class GaitTable:
    envelope: CommandEnvelope
    standing: Array
    rates_hz: Array  # (SHARES)
    angles: Array  # (SHARES, FRAMES, joints)

    @classmethod
    def of(cls, policy: Drivable, params: Array) -> "GaitTable":
        driver = policy.driver(params[None])
        most = policy.gait(params[None]).reflexes.crawl_share.item(0) if driver.crawls[0] else 1.0
        envelope = CommandEnvelope(*(most * top for top in policy.envelope(params)))
        commands = envelope.commands(SHARES)
        # Told nothing, it stands. The table needs it stepping on the spot: the mean of two slight turns.
        slight = np.outer(~commands.any(axis=1), (0, 0, _SLIGHT * envelope.turn_rad_s))
        rates_hz, angles = _recorded(policy, params, np.vstack([commands + slight, commands - slight]))
        rates_hz, angles = (np.mean(np.split(each, 2), axis=0) for each in (rates_hz, angles))
        return cls(envelope, driver.starts[0], rates_hz, angles)

    def cycle(self, shares: Array, times: Array) -> Array:
        """(times, joints) for one command."""
        each = weights(shares)
        frames, places = np.tensordot(each, self.angles, 1), FRAMES * (each @ self.rates_hz) * times
        return np.column_stack([np.interp(places, range(FRAMES), own, period=FRAMES) for own in frames.T])


def _recorded(policy: Drivable, params: Array, commands: Array) -> tuple[Array, Array]:
    """For each command, the rate and the cycle that the gait settles into when it reads no sensor."""
    spec, gait = policy.spec, policy.gait(np.tile(params, (len(commands), 1)))
    driver = GaitDriver(spec, policy.kinematics, policy.strides, gait, frozenset())
    told = States(np.zeros(len(commands)), np.zeros((len(commands), spec.layout.size)), spec.layout)
    told["command"][:] = commands
    steps = []
    for _ in range(round(_MOST_S / spec.period_s)):
        goals = driver.act(told)
        if driver._phase.min() > _SETTLED:
            steps.append(np.hstack([driver._phase, goals]))
        if driver._phase.min() > _SETTLED + _RECORDED:
            break
    else:
        raise InputError("this gait does not step for every command, so no table can stand for it")
    rows, frames = np.transpose(steps, (1, 2, 0)), np.arange(FRAMES) / FRAMES
    cycles = [[np.interp(frames, phases, own, period=1) for own in joints] for phases, *joints in rows]
    return (rows[:, 0, -1] - rows[:, 0, -2]) / spec.period_s, np.transpose(cycles, (0, 2, 1))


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
