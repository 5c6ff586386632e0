"""Draw a recorded trial as a GIF. It needs no physics engine, so it serves real robots too."""

import io
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial import ConvexHull

from robotrl.episode import Trace
from robotrl.robot.body import Shape, from_rpy
from robotrl.robot.objects import placed
from robotrl.robot.spec import RobotModel
from robotrl.robot.state import Layout, State
from robotrl.robot.terrain import PITCH_M, Ground
from robotrl.types import Array, vec3

SIZE = (640, 400)
_FRAME_S = 0.04
_MAX_ROUGH_FRAMES = 125  # all of such a picture changes in each
_MAX_FRAMES = 200
_SHADES = 16
_PAPER, _GRID, _INK, _FIRST_SHADE = range(4)
_COLOURS = (
    (70, 110, 170),
    (150, 160, 175),
    (235, 140, 50),
    (226, 222, 200),
)  # base, limbs, their ends, ground
_PALETTE = [247, 248, 250, 205, 210, 218, 40, 44, 52] + [
    round(part * (0.5 + 0.6 * shade / _SHADES))
    for colour in _COLOURS
    for shade in range(_SHADES)
    for part in colour
]
_AZIMUTH, _ELEVATION = math.radians(-65), math.radians(20)
_TOWARD = from_rpy(0.0, -_ELEVATION, _AZIMUTH)[:, 0]
_SCREEN = from_rpy(0.0, -_ELEVATION, _AZIMUTH)[:, 1:] * (1, -1)  # right, and down
_LIGHT = np.array([0.3, -0.45, 0.84])


def animate(model: RobotModel, trace: Trace) -> bytes:
    """The camera follows the robot over a fixed grid or its ground, in real time."""
    most = _MAX_ROUGH_FRAMES if trace.ground else _MAX_FRAMES
    frame_s = max(_FRAME_S, round(trace.times[-1] / most + 0.0049, 2))
    first, *rest = _draw(model, trace, np.arange(0, trace.times[-1] + 1e-9, frame_s))
    data = io.BytesIO()
    first.save(
        data, "GIF", save_all=True, append_images=rest, duration=1000 * frame_s, loop=0, optimize=False
    )
    return data.getvalue()


def still(model: RobotModel, pose: Array) -> bytes:
    """One pose as a PNG, seen from the robot's front right."""
    data, posed = io.BytesIO(), _instant(State(0.0, np.zeros(0), Layout({})), pose)
    _draw(model, posed, np.zeros(1), "forward is to the right")[0].save(data, "PNG")
    return data.getvalue()


def frame(model: RobotModel, state: State, command: Array, ground: Ground | None = None) -> NDArray[np.uint8]:
    """One reading as rows of RGB pixels. The command stands for angles that are not measured."""
    instant = replace(_instant(state, command), ground=ground)
    return np.array(_draw(model, instant, np.zeros(1), " ")[0].convert("RGB"))


def _instant(state: State, command: Array) -> Trace:
    commands = command[None]
    return Trace(
        state.layout, np.arange(2.0), np.tile(state.values, (2, 1)), commands, commands, commands, np.zeros(1)
    )


def _draw(model: RobotModel, trace: Trace, times: Array, caption: str | None = None) -> list[Image.Image]:
    joints = trace.resampled("position", times) if "position" in trace.layout else trace.commanded(times)
    tilt, location, heading = (
        trace.resampled(channel, times) if channel in trace.layout else np.zeros((len(times), 2))
        for channel in ("tilt", "location", "heading")
    )
    attitude = from_rpy(tilt[:, 0], tilt[:, 1], heading[:, 0])
    angles = model.hinge_angles(joints)
    if "passive_position" in trace.layout:
        angles |= zip(model.passive, trace.resampled("passive_position", times).T, strict=True)
    frames = model.body.frames(angles)
    solids = []
    for index, (link, (turn, shift)) in enumerate(zip(model.body.links, frames, strict=True)):
        colour = 0 if index == 0 else 2 if index in model.feet else 1
        world = (attitude @ turn).transpose(0, 2, 1)
        offset = (attitude @ shift[..., None]).transpose(0, 2, 1)
        for faces, normals in map(_faces, link.shapes):
            solids.append((faces.reshape(-1, 3) @ world + offset, normals @ world, colour))
    # The lowest point stands on the floor, unless the height was measured.
    height = -np.min([corners[..., 2].min(axis=1) for corners, _, _ in solids], axis=0)
    if "height" in trace.layout:
        height = trace.resampled("height", times)[:, 0]
    span = float(np.linalg.norm(np.ptp(model.body.points(model.angles(model.home)), axis=0)))
    focus, ties = 0.25 * span, None
    if model.mount_m is not None:
        height, focus = np.full(len(times), model.mount_m), 0.62 * model.mount_m
    if model.command.sets_torque:
        # The whole swing must fit, and a long rail need not.
        span, focus = model.reach_m * (3.6 if any(map(model.slides, model.names)) else 2.6), height[0]
    if model.toy and "ball" in trace.layout:
        ball = trace.resampled("ball", times)
        faces, normals = _faces(Shape("sphere", vec3([2 * model.toy.ball_radius_m] * 3), (0, 0, 0)))
        solids.append((faces.reshape(-1, 3) + ball[:, None], np.tile(normals, (len(times), 1, 1)), 2))
        ties = np.stack([model.toy.carried(model.body, angles)[0], ball], axis=1)
    if model.objects:
        solids += _objects(model, trace, times)
        span *= 1.25
    images, ground = [], trace.ground
    # The camera rides the slope, and not the bumps.
    levels = -location @ ground.turn[:2, 2] / ground.turn[2, 2] if ground else 0 * times
    commands = (
        trace["command"][np.searchsorted(trace.times[:-1], times)] if "command" in trace.layout else None
    )
    for at, time_s in enumerate(times):
        camera = _Camera(np.array([*location[at], focus + levels[at]]), span)
        walked = f"   {math.dist(location[at], location[0]):.2f} m" * ("location" in trace.layout)
        pitch = camera.ground(ground) if ground else camera.floor()
        camera.write(0, (caption or f"{time_s:.1f} s{walked}") + f"   grid {pitch:g} m" * bool(pitch))
        if commands is not None:
            camera.write(
                1, "told: {:.2f} m/s ahead, {:.2f} left, {:.2f} rad/s".format(*commands[at].round(2) + 0.0)
            )
        base = np.array([*location[at], height[at]])
        for corners, normals, colour in sorted(solids, key=lambda s: s[0][at].mean(axis=0) @ _TOWARD):
            camera.solid((corners[at] + base).reshape(-1, 3, 3), normals[at], colour)
        if ties is not None:
            camera.line(ties[at] + base)
        images.append(camera.image)
    return images


def _objects(model: RobotModel, trace: Trace, times: Array) -> Iterator[tuple[Array, Array, int]]:
    """Their solids about the base, as measured or else as the config has them. A table is left to the grid."""
    if model.mount_m is None:
        return
    for each, usual in zip(model.objects, placed(model.objects), strict=True):
        if not each.channels:
            continue
        poses, travels = np.tile(usual, (len(times), 1)), np.zeros(len(times))
        if each.pose_channel in trace.layout:
            poses = trace.resampled(each.pose_channel, times)
            poses[:] = poses if each.loose else np.median(poses, axis=0)
        if (channel := f"{each.name}.travel") in trace.layout:
            travels = trace.resampled(channel, times)[:, 0]
        posed = [each.solids(pose, travel) for pose, travel in zip(poses, travels, strict=True)]
        for number, shapes in enumerate(zip(*posed, strict=True)):
            faces, normals = _faces(Shape("box", shapes[0].size, (0, 0, 0)))
            turns, centres = np.array([s.turn for s in shapes]).mT, np.array([[s.centre] for s in shapes])
            yield faces.reshape(-1, 3) @ turns + centres, normals @ turns, 2 + (number < len(each.fixed))


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(18)


def _faces(shape: Shape) -> tuple[Array, Array]:
    points = shape.points()
    hull = ConvexHull(points, qhull_options="QJ")
    return points[hull.simplices], hull.equations[:, :3]


class _Camera:
    def __init__(self, target: Array, span_m: float) -> None:
        self._target, self._span_m = target, span_m
        self.image = Image.new("P", SIZE, _PAPER)
        self.image.putpalette(_PALETTE)
        self._pen = ImageDraw.Draw(self.image)

    def _pixels(self, points: Array) -> Array:
        return np.asarray(
            (points - self._target) @ _SCREEN * (0.95 * SIZE[1] / self._span_m) + np.divide(SIZE, 2)
        )

    def write(self, line: int, text: str) -> None:
        self._pen.text((12, 8 + 22 * line), text, _INK, _font())

    def floor(self) -> float:
        """Returns the grid's pitch."""
        pitch = 0.1 if self._span_m < 0.6 else 0.25
        count = min(math.ceil(2.2 * self._span_m / pitch), 50)
        middle = np.round(self._target / pitch) * (1, 1, 0)
        for k in range(-count, count + 1):
            for ends in ([(k, -count, 0), (k, count, 0)], [(-count, k, 0), (count, k, 0)]):
                self._pen.line(self._pixels(pitch * (middle + ends)).ravel().tolist(), _GRID)
        return pitch

    def ground(self, ground: Ground) -> float:
        """Tiles, lit from one side and lighter where they are higher. Returns any grid's pitch."""
        pitch, reach = 0.05 * math.ceil(self._span_m / 0.6), 2.6 * self._span_m
        middle, steps = self._target @ ground.turn, np.arange(-(count := math.ceil(reach / pitch)), count + 1)
        x, y = (pitch * (round(place / pitch) + steps) for place in middle[:2])
        if width := ground.block_width_m:
            blocks, _ = ground.blocks(np.unique(ground.block_at(np.arange(x[0], x[-1], PITCH_M / 2))))
            edges = np.add.outer(blocks, (-width / 2, width / 2)).ravel()
            # A line on each side of an edge makes its face upright.
            x = np.union1d(x[abs(x[:, None] - edges).min(axis=1) > 1e-3], [edges - 1e-4, edges + 1e-4])
        x, y = np.meshgrid(x, y)
        points = np.stack([x, y, ground.heights(x, y)], axis=-1)
        tiles = np.stack([points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1]], axis=2)
        pixels = self._pixels(tiles @ ground.turn.T)
        shown = (pixels.max(axis=2) > 0).all(axis=-1) & (pixels.min(axis=2) < SIZE).all(axis=-1)
        tiles, pixels = tiles[shown], pixels[shown].reshape(-1, 8)
        normals, middles = np.cross(tiles[:, 2] - tiles[:, 0], tiles[:, 3] - tiles[:, 1]), tiles.mean(axis=1)
        facing = normals[:, :2] @ (-0.9, 0.45) / np.linalg.norm(normals, axis=1)
        top_m = ground.terrain.roughness_m + ground.terrain.sills_m + 3 * ground.terrain.steps_m
        light = 0.68 + np.clip(facing, -0.3, 0.15) + (0.25 * middles[:, 2] / top_m if top_m else 0.2)
        shades = _FIRST_SHADE + 3 * _SHADES + np.clip(light * _SHADES, 2, _SHADES - 1).astype(int)
        order = np.argsort(middles @ ground.turn.T @ _TOWARD)
        lined = not ground.terrain.roughness_m  # bumps show motion by themselves, and lines swell the file
        for corners, shade in zip(pixels[order].tolist(), shades[order].tolist(), strict=True):
            self._pen.polygon(corners, shade, shade - lined)
        return pitch * lined

    def line(self, ends: Array) -> None:
        self._pen.line(self._pixels(ends).ravel().tolist(), _INK)

    def solid(self, faces: Array, normals: Array, colour: int) -> None:
        seen = normals @ _TOWARD > 0
        shades = np.clip((normals[seen] @ _LIGHT + 1) / 2 * _SHADES, 0, _SHADES - 1).astype(int)
        for corners, shade in zip(
            self._pixels(faces[seen]).reshape(-1, 6).tolist(), shades.tolist(), strict=True
        ):
            self._pen.polygon(corners, _FIRST_SHADE + colour * _SHADES + shade)
