"""Images of rigid solids on a floor, with no display or GPU.

MuJoCo's ray caster finds what each pixel sees, whichever engine moves the solids: it is several times quicker than
PyBullet's software renderer. A second cast, from the lamp, finds the shadows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from robotrl.robot.camera import Camera, SimulatedCamera
from robotrl.types import Array, Pixels, Rng
from robotrl_sim.engines.mujoco_spec import add_shape
from robotrl_sim.scene.cameras import Pose, Solid

_FLOOR, _SKY = (0.72, 0.62, 0.48), (0.8, 0.8, 0.8)
_FINE = 2  # rays along each side of a pixel. Blended edges show motion of less than a pixel
_FAR_M = 50.0
_AMBIENT, _DIRECT = 0.45, 0.55
_LAMP_M = np.array([0.3, -0.3, 1.5])  # from the point that the camera looks at
_LAMP_SPREAD_M = np.array([2.0, 2.0, 0.0])
_TINT = 0.4  # of the spread of the light
_TILE_M, _TILE_CONTRAST = 0.05, 0.08
_SKIN_M = 1e-4  # surfaces nearer than this are one. The floor is so far down, so that a table on it shows


class Appearance(NamedTuple):
    colours: Array  # of the floor, each solid and the sky, in this light
    lamp_m: Array


class Renderer:
    def __init__(self, camera: Camera, settings: SimulatedCamera, solids: Sequence[Solid]) -> None:
        spec = mujoco.MjSpec()
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, -_SKIN_M))
        for solid in solids:
            body = spec.worldbody.add_body(mocap=True)
            for shape in solid.shapes:
                add_shape(spec, body, shape)
        self._model = spec.compile()
        self._data = mujoco.MjData(self._model)
        self._surfaces = np.append(
            self._model.geom_bodyid, len(solids) + 1
        )  # a ray that hits nothing gives −1
        self._colours = np.array([_FLOOR, *(solid.colour for solid in solids), _SKY])
        self._camera, self._settings, self._rays = camera, settings, camera.rays(_FINE * camera.pixels)

    def appearance(self, rng: Rng) -> Appearance:
        """The colours and the light of one trial."""
        settings = self._settings
        colours = self._colours + settings.colours * rng.uniform(-1, 1, self._colours.shape)
        brightness, tint, place = (settings.light * rng.uniform(-1, 1, size) for size in (1, 3, 3))
        light = (1 + brightness) * (1 + _TINT * tint)
        return Appearance(np.clip(colours, 0, 1) * light, _LAMP_M + _LAMP_SPREAD_M * place)

    def render(self, mount: Pose, poses: Sequence[Pose], appearance: Appearance, rng: Rng) -> Pixels:
        """`mount` is the pose of the link that carries the camera."""
        camera, data, (turn, shift) = self._camera, self._data, mount
        for place, quaternion, pose in zip(data.mocap_pos, data.mocap_quat, poses, strict=True):
            mujoco.mju_mat2Quat(quaternion, pose[0].ravel())
            place[:] = pose[1]
        mujoco.mj_kinematics(self._model, data)
        eye, rays = turn @ np.add(camera.at_m, self._settings.shift_m) + shift, self._rays @ turn.T
        lamp = turn @ camera.look_at_m + shift + appearance.lamp_m
        normals = np.zeros_like(rays)
        geoms, depths = self._cast(eye, rays, normals.ravel())
        beams = rays * depths[:, None]
        beams += eye - lamp
        lengths = np.sqrt(np.einsum("ij,ij->i", beams, beams))
        # A beam ends on the point that is seen, so it is 1 long by its own measure.
        lit = (1 - self._cast(lamp, beams)[1]) * lengths < _SKIN_M
        shades = _AMBIENT + _DIRECT * lit * np.maximum(-np.einsum("ij,ij->i", normals, beams) / lengths, 0)
        x, y = (np.floor((beams[:, axis] + lamp[axis]) / _TILE_M).astype(int) for axis in (0, 1))
        shades *= 1 - _TILE_CONTRAST * ((geoms == 0) & (x + y))
        shades[geoms < 0] = 1.0
        fine = appearance.colours.take(self._surfaces[geoms], axis=0) * shades[:, None]
        side = camera.pixels
        image = np.einsum("iajbc->ijc", fine.reshape(side, _FINE, side, _FINE, 3)) / _FINE**2
        image += self._settings.noise * rng.standard_normal(image.shape)
        return np.asarray(np.rint(255 * np.clip(image, 0, 1)), np.uint8)

    def _cast(self, origin: Array, rays: Array, normals: Array | None = None) -> tuple[np.ndarray, Array]:
        count = len(rays)
        geoms, depths = np.empty(count, np.int32), np.empty(count)
        scene = self._model, self._data
        mujoco.mj_multiRay(
            *scene, origin, rays.ravel(), None, True, -1, geoms, depths, normals, count, _FAR_M
        )
        return geoms, depths
