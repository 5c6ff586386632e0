"""Each simulated robot's camera. It takes frames at its own rate, and each arrives after the lag."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from robotrl.robot.body import Shape, rotation
from robotrl.robot.camera import SimulatedCamera
from robotrl.robot.spec import RobotModel
from robotrl.types import Array, Pixels, Rng, Vec3, vec3
from robotrl_sim.engines.base import Engine

Pose = tuple[Array, Array]  # (R, t): a solid's point p is at R·p + t
_ROBOT, _BALL = (0.25, 0.27, 0.3), (1.0, 0.5, 0.1)
_ROUNDING_S = 1e-9


class Solid(NamedTuple):
    shapes: Sequence[Shape]
    colour: Vec3  # red, green and blue, from 0 to 1


@dataclass
class _Feed:
    rng: Rng
    now_s: float = 0.0
    due_s: float = 0.0
    # When each was taken, and where everything was. The first has arrived, and the others are on their way.
    frames: deque[tuple[float, list[Pose]]] = field(default_factory=deque)
    appearance: Any = None
    image: Pixels | None = None  # of the first, once somebody has looked


class Cameras:
    def __init__(self, model: RobotModel, settings: SimulatedCamera, engine: Engine) -> None:
        assert model.camera
        links = model.body.links
        self._model, self._camera, self._settings, self._engine = model, model.camera, settings, engine
        self._solids = [Solid(link.shapes, _ROBOT) for link in links]
        self._solids += [
            Solid(part, each.colour) for each in model.objects for part in (each.fixed, each.moving)
        ]
        if model.toy:
            self._solids.append(
                Solid([Shape("sphere", vec3([2 * model.toy.ball_radius_m] * 3), (0, 0, 0))], _BALL)
            )
        self._mount = [link.name for link in links].index(model.camera.link) if model.camera.link else 0
        self._feeds: dict[int, _Feed] = {}

    def begin(self, row: int, rng: Rng) -> None:
        """As if the robot had long stood as it does now."""
        self._feeds[row] = feed = _Feed(rng)
        feed.frames.append((-self._settings.lag_s, self._poses(row)))

    def advance(self, rows: Iterable[int], duration_s: float) -> None:
        for row in filter(self._feeds.__contains__, rows):
            feed = self._feeds[row]
            feed.now_s += duration_s
            if feed.now_s + _ROUNDING_S >= feed.due_s:
                feed.frames.append((feed.now_s, self._poses(row)))
                period_s = 1 / self._settings.rate_hz
                feed.due_s += period_s * (1 + (feed.now_s + _ROUNDING_S - feed.due_s) // period_s)
            while (
                len(feed.frames) > 1 and feed.now_s + _ROUNDING_S >= feed.frames[1][0] + self._settings.lag_s
            ):
                feed.frames.popleft()
                feed.image = None

    def age_s(self, row: int) -> float:
        feed = self._feeds.get(row)
        return feed.now_s - feed.frames[0][0] if feed else 0.0

    def image(self, row: int) -> Pixels | None:
        """The newest to have arrived. None for a robot that has not been placed."""
        if (feed := self._feeds.get(row)) and feed.image is None:
            feed.appearance = feed.appearance or self._renderer.appearance(feed.rng)
            poses = feed.frames[0][1]
            feed.image = self._renderer.render(poses[self._mount], poses, feed.appearance, feed.rng)
        return feed.image if feed else None

    def _poses(self, row: int) -> list[Pose]:
        """Of each solid, as the engine has it now."""
        model, engine = self._model, self._engine
        angles, turn, shift = (
            model.angles(engine.angles[row]),
            np.eye(3),
            np.array([0, 0, model.mount_m or 0.0]),
        )
        if model.passive:
            angles |= zip(model.passive, engine.passive()[0][row].tolist(), strict=True)
        if model.mount_m is None:
            base = engine.base()[0][row]
            turn, shift = (
                scipy.spatial.transform.Rotation.from_quat(np.roll(base[3:], -1)).as_matrix(),
                base[:3],
            )
        poses = [(turn @ own, turn @ at + shift) for own, at in model.body.frames(angles)]
        states = engine.objects.read()[row] if model.objects else ()
        for each, (*place, yaw, travel) in zip(model.objects, states, strict=True):
            turn, (origin, *axes) = rotation((0, 0, 1), yaw), each.carried(travel, np.eye(4, 3, -1))
            poses += [(turn, np.array(place)), (turn @ (axes - origin).T, turn @ origin + place)]
        return poses + [(np.eye(3), balls[row].copy()) for balls in (engine.balls() if model.toy else ())]

    @cached_property
    def _renderer(self) -> Any:
        from robotrl_sim.scene.renderer import Renderer  # MuJoCo is slow to import

        return Renderer(self._camera, self._settings, self._solids)
