"""A ball on a string, tied under a robot's cup. In MuJoCo the string is a tendon.

PyBullet has no rope. There, in each step, the string pulls just hard enough for its next length to be at most its own,
and it never pushes. That keeps a pendulum's energy, which moving the ball back onto the string's length would not.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from robotrl.robot.ball_and_cup import BallAndCup
from robotrl.robot.spec import RobotModel
from robotrl.types import GRAVITY_M_S2, Array, Rng

_WIDEST_SWING_M = 0.012  # a real trial waits until the ball hangs this still


@dataclass(frozen=True)
class Ball:
    model: RobotModel
    toy: BallAndCup
    spread_m: tuple[float, float]  # of its start, along and across the swing
    channel = "ball"

    @property
    def settles_s(self) -> float:
        """How long it is watched before a trial."""
        return self.toy.swing_s

    def start(self, angles: dict[str, float], noise: float, rng: Rng) -> Array:
        """Hanging from the robot in this pose, from the base's origin."""
        aside = np.clip(rng.normal(0, noise * np.array(self.spread_m)), -_WIDEST_SWING_M, _WIDEST_SWING_M)
        string = (*aside, -math.sqrt(self.toy.string_m**2 - aside @ aside))
        return np.asarray(self.toy.carried(self.model.body, angles)[0] + string)

    def in_bullet(
        self, bullet: Any, world: int, robot: int, links: dict[int, int], dt: float
    ) -> "BulletBall":
        return BulletBall(bullet, world, robot, links[self.toy.link], self.toy, dt)

    def in_mujoco(self, mujoco: Any, spec: Any, bodies: list[Any], origins: list[Array], dt: float) -> None:
        toy, ball = self.toy, spec.worldbody.add_body(pos=(0, 0, 1))
        ball.add_freejoint(name=self.channel).damping[0] = toy.drag_per_s * toy.ball_kg
        ball.add_geom(
            size=(toy.ball_radius_m, 0, 0), mass=toy.ball_kg, conaffinity=1, priority=1, friction=(0.4, 0, 0)
        )
        ends = (
            bodies[toy.link].add_site(name="tie", pos=toy.anchor - origins[toy.link]),
            ball.add_site(name="ball"),
        )
        string = spec.add_tendon(
            range=(0, toy.string_m), solref_limit=(2 * dt, 1), solimp_limit=(0.99, 0.999, 0.001, 0.5, 2)
        )
        for end in ends:
            string.wrap_site(end.name)


class BulletBall:
    def __init__(self, bullet: Any, world: int, robot: int, link: int, toy: BallAndCup, dt: float) -> None:
        """The robot must stand at the origin with all joints at zero."""
        self._bullet, self._world, self._robot, self._link, self._toy, self._dt = (
            bullet,
            world,
            robot,
            link,
            toy,
            dt,
        )
        here = {"physicsClientId": world}
        shape = bullet.createCollisionShape(bullet.GEOM_SPHERE, radius=toy.ball_radius_m, **here)
        self._ball = bullet.createMultiBody(toy.ball_kg, shape, useMaximalCoordinates=True, **here)
        # The restitution of a contact is the product of both sides'.
        bullet.changeDynamics(self._ball, -1, linearDamping=0, restitution=1.0, lateralFriction=0.5, **here)
        bullet.changeDynamics(
            self._ball, -1, activationState=bullet.ACTIVATION_STATE_DISABLE_SLEEPING, **here
        )
        bullet.changeDynamics(robot, link, restitution=toy.restitution, **here)
        to_link = bullet.invertTransform(*bullet.getLinkState(robot, link, 0, 1, world)[:2])
        self._tie = bullet.multiplyTransforms(*to_link, toy.anchor, (0, 0, 0, 1))[0]

    def place(self, position: Array) -> None:
        self._bullet.resetBasePositionAndOrientation(self._ball, position.tolist(), (0, 0, 0, 1), self._world)
        self._bullet.resetBaseVelocity(self._ball, (0, 0, 0), (0, 0, 0), self._world)

    @property
    def position(self) -> tuple[float, float, float]:
        x, y, z = self._bullet.getBasePositionAndOrientation(self._ball, self._world)[0]
        return x, y, z

    def pull(self) -> None:
        """Apply the string's and the air's forces for the coming step."""
        bullet, world, toy, dt = self._bullet, self._world, self._toy, self._dt
        centre, turn, _, _, _, _, (ux, uy, uz), (wx, wy, wz) = bullet.getLinkState(
            self._robot, self._link, 1, 1, world
        )
        anchor = ax, ay, az = bullet.multiplyTransforms(centre, turn, self._tie, turn)[0]
        rx, ry, rz = ax - centre[0], ay - centre[1], az - centre[2]
        ball = bx, by, bz = self.position
        vx, vy, vz = bullet.getBaseVelocity(self._ball, world)[0]
        fx, fy, fz = -toy.drag_per_s * vx, -toy.drag_per_s * vy, -toy.drag_per_s * vz  # for each kg
        # The string now, and as it would be after this step with no tension.
        sx, sy, sz = bx - ax, by - ay, bz - az
        px = sx + dt * (vx + dt * fx - ux - wy * rz + wz * ry)
        py = sy + dt * (vy + dt * fy - uy - wz * rx + wx * rz)
        pz = sz + dt * (vz + dt * (fz - GRAVITY_M_S2) - uz - wx * ry + wy * rx)
        if (excess := px * px + py * py + pz * pz - toy.string_m**2) > 0:
            length2, along = sx * sx + sy * sy + sz * sz, sx * px + sy * py + sz * pz
            share = (along - math.sqrt(max(along * along - length2 * excess, 0.0))) / length2 / dt**2
            tension = (share * toy.ball_kg * sx, share * toy.ball_kg * sy, share * toy.ball_kg * sz)
            bullet.applyExternalForce(self._robot, self._link, tension, anchor, bullet.WORLD_FRAME, world)
            fx, fy, fz = fx - share * sx, fy - share * sy, fz - share * sz
        force = (toy.ball_kg * fx, toy.ball_kg * fy, toy.ball_kg * fz)
        bullet.applyExternalForce(self._ball, -1, force, ball, bullet.WORLD_FRAME, world)
