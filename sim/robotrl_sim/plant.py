"""A batch of simulated robots as their servos' firmware would see them: goals in, noisy readings out."""

import math
import pkgutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from robotrl.robot.body import from_rpy, rotation
from robotrl.robot.engines import require_engine
from robotrl.robot.sections import SimulationSection
from robotrl.robot.spec import RobotModel
from robotrl.robot.terrain import Ground
from robotrl.types import ALL, Array, Pixels, Rng, Rows
from robotrl_sim.actuator import Actuators
from robotrl_sim.engines.base import Engine, Placement
from robotrl_sim.scene import scene_of
from robotrl_sim.scene.cameras import Cameras
from robotrl_sim.scene.objects import Objects
from robotrl_sim.scene.pushes import Kicks
from robotrl_sim.scene.sensors import body_channels
from robotrl_sim.servos import TICK_S, Servos
from robotrl_sim.variation import Variation, as_built, usual

# Each is slow to import, so only the one in use is.
ENGINES = {
    "pybullet": "robotrl_sim.engines.bullet:BulletEngine",
    "mujoco": "robotrl_sim.engines.mujoco:MujocoEngine",
}
BLOWN_UP = (
    "the simulation blew up, so this trial has no score. "
    "Check the robot's masses, inertias and servo figures with `robotrl check`"
)
_STILL_RAD_S = 0.01
_NO_RAMP_RAD_S2 = 1e9
_NOISE_ROWS = 32  # drawn at a time
# Standard deviations, estimated for an operator's hand.
_START_JOINT_RAD = 0.02
_START_HEADING_RAD = 0.03


def engine_class(settings: SimulationSection) -> Any:
    require_engine(settings.engine)
    return pkgutil.resolve_name(ENGINES[settings.engine])


def physics_step_s(
    model: RobotModel, settings: SimulationSection, period_s: float, most_s: float = 1.0
) -> float:
    """The longest that holds in the engine and divides the control period, cut into `substeps`."""
    built = as_built(model, settings)[0]
    longest_s = min(engine_class(settings).longest_step_s(built, scene_of(built, settings)), most_s)
    return period_s / math.ceil(period_s / longest_s - 1e-9) / settings.substeps


class Plant:
    """Arrays have a row for each robot. A robot must be placed before it is stepped."""

    def __init__(self, model: RobotModel, settings: SimulationSection, dt: float, robots: int = 1) -> None:
        built, self._built_offsets = as_built(model, settings)
        self._model, self._settings, self.dt, self.size = built, settings, dt, robots
        self._scene = scene = scene_of(built, settings)
        self.layout, self._tick = scene.sensors.layout, built.figure("step_rad")
        self._by_position = model.command.sets_pose
        self._engine: Engine = engine_class(settings)(built, scene, robots, dt)
        most_delay_s = settings.delay_s + (settings.randomise.delay_s if settings.randomise else 0.0)
        self._figures = figures = Actuators.of([joint.servo for joint in built.joints], robots)
        self.servos = servos = Servos(
            self._engine, figures, self._by_position, settings.supply_sag, most_delay_s
        )
        # An effort becomes a duty by the stall torque that the driver believes, whatever the servo's own.
        servos.gain[:] = (
            built.figure("gain_per_rad") if self._by_position else 1 / model.figure("stall_torque_nm")
        )
        # With Coulomb's friction alone, a MotorDrive holds for any length of time.
        self._tick_steps = max(int((1 if figures.plain else TICK_S / settings.substeps) / dt + 1e-9), 1)
        self._ramps = built.figure("acceleration_rad_s2")
        self._offsets = np.zeros_like(servos.gain)
        self._origin = np.array([0, 0, model.mount_m or 0.0])
        self._objects = (
            Objects(built.objects, self._engine.objects, robots, self._origin) if built.objects else None
        )
        self._cameras = Cameras(built, settings.camera, self._engine) if built.camera else None
        self._outline = [
            np.vstack([s.points() for s in link.shapes] or [np.array(link.com)]) for link in built.body.links
        ]
        self._overlap = np.zeros((robots, 3))
        self._rngs = [np.random.default_rng(0)] * robots
        self._noise, self._draw = np.zeros((robots, _NOISE_ROWS, self.layout.size)), 0
        self._std, self._bias = np.tile(scene.sensors.std, (robots, 1)), np.zeros((robots, self.layout.size))
        self.grounds, self._laid_at, self._kicks = [Ground()] * robots, np.zeros((robots, 2)), Kicks(robots)
        self.switch(ALL, 0.0, 0.0)

    @property
    def blown(self) -> np.ndarray:
        """Which simulations have blown up."""
        return self._engine.blown

    @property
    def settles_s(self) -> float:
        """How much longer than the robot the scene's balls need, before a trial."""
        return max((each.settles_s for each in self._scene.balls), default=0.0)

    def place(
        self,
        rows: Sequence[int],
        poses: Array,
        rngs: Sequence[Rng],
        variations: Sequence[Variation] = (),
        roll_rad: float = 0.0,
    ) -> None:
        """Set these robots down, released, as a hand would: near the pose, and near the right heading."""
        model, settings, servos = self._model, self._settings, self.servos
        spread, passive = settings.start_noise, len(model.passive)
        noise = np.array([rng.normal(0, spread * _START_JOINT_RAD, len(model.joints)) for rng in rngs])
        angles = np.clip(poses + noise, *model.ranges)
        variations = variations or [usual(model, settings)] * len(rows)
        free, stall = model.mount_m is None, servos.figures.stall_torque_nm.copy()
        outlines = self._outlines(angles, roll_rad)
        for row, rng, pose, outline, own in zip(rows, rngs, angles, outlines, variations, strict=True):
            yaw = rng.normal(0, spread * _START_HEADING_RAD) * free
            placement = Placement(
                np.append(pose, rng.normal(0, spread * _START_JOINT_RAD, passive)),
                rng.normal(0, settings.start_speed_rad_s, len(pose) + passive),
                _set_down(outline, roll_rad, yaw, own.ground)
                if free
                else np.append(self._origin, (1, 0, 0, 0)),
                [each.start(model.angles(pose), spread, rng) + self._origin for each in self._scene.balls],
            )
            self._engine.place(row, placement, own)
            if self._objects:
                self._objects.place(row, rng)
            if self._cameras:
                self._cameras.begin(row, rng.spawn(1)[0])
            if free:
                self.grounds[row] = own.ground
                self._lay(row, placement.base[:3])
                self._kicks.begin(row, own.pushes, rng)
                self._std[row], self._bias[row] = self._scene.sensors.errors(
                    own.imu_noise, own.gyro_bias_rad_s, own.imu_tilt_rad
                )
            stall[row] = self._figures.stall_torque_nm[row] * own.strength
            servos.supply_v[row], servos.delay_s[row] = own.supply_v, own.delay_s
            self._offsets[row], self._rngs[row] = self._built_offsets + own.offset_rad, rng
            rng.standard_normal(out=self._noise[row, self._draw :])
        if self._objects:
            self._objects.update()
        servos.figures = replace(servos.figures, stall_torque_nm=stall)
        self._overlap[list(rows)] = 0.0
        self.switch(list(rows), 0.0, 0.0)
        servos.rest(list(rows), 0.0)

    def switch(
        self,
        rows: Rows,
        drive_caps: Array | float,
        speed_caps: Array | float,
        gains: Array | None = None,
        ramps_rad_s2: Array | None = None,
    ) -> None:
        """Set each servo's caps. A drive cap of zero releases it; one that comes on holds its joint still."""
        servos, off = self.servos, self.servos.cap == 0
        servos.cap[rows], servos.speed_rad_s[rows] = drive_caps, speed_caps
        if gains is not None:
            servos.gain[rows] = gains
        ramps = self._ramps if ramps_rad_s2 is None else ramps_rad_s2
        servos.acceleration_rad_s2 = np.where(ramps > 0, ramps, _NO_RAMP_RAD_S2) if ramps.any() else None
        off |= servos.cap == 0
        servos.hold(off, self._engine.angles[off] * self._by_position)

    def settle(self, rows: Rows, poses: Array, duration_s: float) -> None:
        """Let these robots come to rest at a pose, while time stands still for the others."""
        self.servos.hold(rows, np.rint(poses / self._tick) * self._tick + self._offsets[rows])
        self.servos.settle(rows, round(duration_s / self.dt))
        if self._objects:
            self._objects.update()

    def advance(self, command: Array, steps: int, rows: Rows = ALL) -> None:
        """Run some physics steps. Each servo slews to the command at its speed cap, after the delay.

        The robots that are left out must be placed again before they are stepped or read.
        """
        servos, tick = self.servos, self._tick
        target = (
            np.rint(command / tick) * tick + self._offsets
            if self._by_position
            else command + 0 * self._offsets
        )
        for row, (x_m_s, y_m_s) in self._kicks.due(steps * self.dt):
            self.kick(row, x_m_s, y_m_s)
        if uneven := self._scene.uneven:
            places = self._engine.base()[0]
            for row in uneven.outrun(places, self._laid_at):
                self._lay(row, places[row, :3])
        ticks, total = -(-steps // self._tick_steps), 0.0 * target
        for number in range(ticks):
            some = (steps + number) // ticks
            servos.advance(rows, target[:, None], some)
            total = servos.load if ticks == 1 else total + servos.load * (some / steps)
        servos.load = total
        if self._objects:
            self._objects.update()
        if self._cameras:
            self._cameras.advance(np.arange(self.size)[rows].tolist(), steps * self.dt)
        self._next_noise()

    def kick(self, row: int, x_m_s: float, y_m_s: float) -> None:
        """Add this to a free robot's velocity, along the world's axes."""
        self._engine.kick(row, x_m_s, y_m_s)

    def rest(self, duration_s: float) -> None:
        """Let the released servos cool, with nothing moving."""
        self.servos.rest(ALL, duration_s)
        if self._cameras:
            self._cameras.advance(range(self.size), duration_s)
        self._next_noise()

    def look_for_overlap(self, rows: list[int]) -> None:
        """Fill these robots' channel `overlap`, which then holds until the next look."""
        if rows and len(self._model.body.links) > 2:
            angles, deepest = self._engine.angles, self._self_contact.deepest
            self._overlap[rows] = [deepest(angles[row]) for row in rows]

    @cached_property
    def _self_contact(self) -> Any:
        from robotrl_sim.self_contact import SelfContact  # MuJoCo is slow to import

        return SelfContact(self._model)

    def is_still(self) -> bool:
        loose = self._scene.balls or self._objects
        return not loose and bool(abs(self._engine.speeds).max() < _STILL_RAD_S)

    def read(self) -> Array:
        engine, servos, tick = self._engine, self.servos, self._tick
        current, volts = servos.load * servos.figures.stall_current_a, servos.volts + 0 * tick
        parts = [
            engine.angles - self._offsets,
            engine.speeds,
            servos.load,
            current,
            volts,
            servos.temperature_c,
            self._overlap,
        ]
        if self._model.mount_m is None:
            parts += [*body_channels(*engine.base()), engine.contacts()]
        if self._model.passive:
            parts += engine.passive()
        if self._scene.balls:
            parts += [position - self._origin for position in engine.balls()]
        if self._objects:
            parts.append(self._objects.read())
        if self._cameras:
            parts.append(np.array([[self._cameras.age_s(row)] for row in range(self.size)]))
        values = np.concatenate(parts, axis=1)
        values += self._std * self._noise[:, self._draw] + self._bias
        angles = values[:, : len(tick)]
        np.multiply(np.rint(angles / tick), tick, angles)
        return values

    def images(self) -> Sequence[Pixels | None]:
        """The newest from each robot's camera. It is drawn only now, and only once."""
        return [self._cameras.image(row) for row in range(self.size)] if self._cameras else ()

    def image(self) -> Pixels | None:
        """The first robot's."""
        return self._cameras.image(0) if self._cameras else None

    def close(self) -> None:
        self._engine.close()

    def _next_noise(self) -> None:
        """Each robot's noise comes from its own generator, in the same order wherever the table's end falls."""
        self._draw = (self._draw + 1) % _NOISE_ROWS
        for rng, table in () if self._draw else zip(self._rngs, self._noise, strict=True):
            rng.standard_normal(out=table)

    def _lay(self, row: int, place: Array) -> None:
        if uneven := self._scene.uneven:
            self._engine.lay(row, self.grounds[row], uneven.laid(self.grounds[row], place))
            self._laid_at[row] = place[:2]

    def _outlines(self, angles: Array, roll_rad: float) -> Array:
        """(robots, points, 3), about the base."""
        frames, each = (
            self._model.body.frames(self._model.hinge_angles(angles)),
            np.zeros((len(angles), 1, 1)),
        )
        posed = [
            points @ turn.swapaxes(-1, -2) + shift[..., None, :] + each
            for points, (turn, shift) in zip(self._outline, frames, strict=True)
        ]
        return np.asarray(np.concatenate(posed, axis=1) @ rotation((1, 0, 0), roll_rad).T)


def _set_down(outline: Array, roll_rad: float, yaw_rad: float, ground: Ground) -> Array:
    """The base's place and quaternion, for its lowest point to be just clear of the ground."""
    x, y, z = rotation((0, 0, 1), yaw_rad) @ outline.T
    turn = ground.turn @ from_rpy(roll_rad, 0.0, yaw_rad)
    place = ground.turn[:, 2] * (0.001 + (ground.heights(x, y) - z).max())
    return np.append(place, np.roll(scipy.spatial.transform.Rotation.from_matrix(turn).as_quat(), 1))
