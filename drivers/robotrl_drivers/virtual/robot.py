"""A virtual robot: a device and a wire for each port, and a sensor board, over a plant. It does no I/O."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from robotrl.errors import InputError
from robotrl.robot.spec import RobotModel
from robotrl.robot.state import JOINT_CHANNELS, Layout, State
from robotrl.types import Array
from robotrl_drivers.buses.registry import BUSES
from robotrl_drivers.calibration import Calibration, JointCalibration, usable_range
from robotrl_drivers.virtual.board import FIELDS, Board
from robotrl_drivers.virtual.camera import VirtualCamera
from robotrl_drivers.virtual.device import Device, Quirks, ServoCommand
from robotrl_drivers.virtual.plant import Plant
from robotrl_drivers.virtual.wire import Wire
from robotrl_drivers.wiring import Line

NAME = "virtual robot"
_CHUNK_S = 0.02
_SETTLING_S = 3.0  # after this long limp, physics stops even if something still trembles


class Limb(NamedTuple):
    """What hangs on one port."""

    line: Line
    device: Device
    wire: Wire


class VirtualRobot:
    def __init__(
        self, model: RobotModel, plant: Plant, lines: Sequence[Line], quirks: Quirks, seed: int
    ) -> None:
        self.model, self.plant = model, plant
        self._rng, wire_rng, self._board_rng = np.random.default_rng(seed).spawn(3)
        self.limbs, mounts = list[Limb](), dict[str, JointCalibration]()
        for line in lines:
            own = _mounts(line)
            device = BUSES[line.driver.NAME].virtual(line.model, own, line.baud, quirks)
            self.limbs.append(Limb(line, device, Wire(wire_rng, device.FULL_DUPLEX)))
            mounts |= zip(line.model.names, own, strict=True)
        _, self.device, self.wire = self.limbs[0]
        self._order = np.argsort([joint for line in lines for joint in line.joints])
        self.board = Board(
            [channel for channel in (*FIELDS, *model.object_channels) if channel in plant.layout]
        )
        self.camera = VirtualCamera()
        self.calibration = Calibration.begun(NAME, model)
        for joint in model.joints:
            self.calibration.add(joint, mounts[joint.name])
        self._layout = Layout(plant.layout.sizes | {"duty": len(model.joints)})
        self.now_s = 0.0
        self.powered_s = 0.0  # how long any servo has had torque, in all
        self.warming_c_s = np.zeros(len(model.joints))  # heat from outside the model, while powered
        self.scheduled: list[tuple[float, Callable[[], object]]] = []  # by powered_s
        self.watcher: Callable[[], None] | None = None  # called after each stretch of physics
        self.put_back()

    @property
    def powered(self) -> bool:
        return bool(self._settings[0].any())

    def put_back(self, pose: Array | None = None, roll_rad: float = 0.0) -> None:
        """Set it down as a hand would, in its rest pose. Given a pose, the hand holds it there."""
        self.plant.place(self.model.rest if pose is None else pose, self._rng, roll_rad)
        self._held, self._limp_s = pose is not None, 0.0
        self._hand: Iterator[Array] | None = None
        self._state: State | None = None
        self._settings = np.zeros((4, len(self.model.joints)))  # as last given to the plant
        self._drives: list[ServoCommand] = []
        self.refresh()

    def guide(self, poses: Iterator[Array], period_s: float) -> None:
        """A hand takes the limp robot through these poses, and then holds it. The plant's servos stand in for it."""
        if self.powered:
            raise InputError("a hand can guide the robot only while its torque is off")
        figure = self.model.figure
        self.plant.switch(np.ones(len(self.model.joints)), figure("free_speed_rad_s"), figure("gain_per_rad"))
        self._hand, self._hand_period_s, self._hand_due_s = poses, period_s, self.now_s

    def _guided(self, steps: int) -> bool:
        if self._hand and not self.powered and self.now_s >= self._hand_due_s:
            self._hand_due_s += self._hand_period_s
            if (pose := next(self._hand, None)) is None:
                self._hand, self._held = None, True
                self.plant.switch(*self._settings[:2])
            else:
                self._hand_pose = pose
        if self.powered or not self._hand:
            self._hand = None
            return False
        self._state = None
        self.plant.advance(self._hand_pose, steps)
        return True

    def sense(self) -> State:
        if self._state is None:
            self._state = State(
                self.now_s, np.concatenate([self.plant.read(), self.plant.duty]), self._layout
            )
        return self._state

    def receive(self, data: bytes, baud: int, now_s: float, port: int = 0) -> None:
        """Take bytes that the host wrote to a servo port at this time."""
        line, device, wire = self.limbs[port]
        arrival_s, data = wire.carry(data, baud, now_s)
        self.advance(arrival_s)
        if data:
            sense = self.sense if len(self.limbs) == 1 else partial(self._sense_part, line.joints)
            wire.answer(device.receive(data, baud, arrival_s, sense, wire.damage), baud)
            if device.stirred:
                self.refresh()

    def _sense_part(self, joints: list[int]) -> State:
        state = self.sense()
        parts = {
            n: state[n][joints] if n in (*JOINT_CHANNELS, "duty") else state[n] for n in state.layout.sizes
        }
        layout = Layout({name: len(part) for name, part in parts.items()})
        return State(state.time_s, np.concatenate(list(parts.values())), layout)

    def tell_board(self, data: bytes, now_s: float) -> None:
        self.advance(now_s)
        if self.board.wants_reset(data):
            self.board.scale = 1 + self.board.noise * self._board_rng.standard_normal()
            self.put_back()

    def tell_camera(self, data: bytes, now_s: float) -> None:
        self.advance(now_s)
        self.camera.hear(data, self.plant.image(), now_s)

    def board_line(self, now_s: float) -> bytes:
        if now_s < self.board.due_s:
            return b""
        self.advance(now_s)
        return self.board.line(self.sense(), now_s)

    def refresh(self) -> None:
        """Have the motors do what the device now asks."""
        drives = [drive for limb in self.limbs for drive in limb.device.drives()]
        if drives == self._drives:
            return
        self._drives = drives
        caps, speeds, gains, self._commands, ramps = np.array(drives, dtype=float)[self._order].T
        settings = np.where(caps == 0, 0.0, [caps, speeds, gains, ramps])
        if not np.array_equal(settings, self._settings):
            caps, speeds, gains, ramps = self._settings = settings
            own_gains = gains if self.model.command.sets_pose else None
            self.plant.switch(caps, speeds, own_gains, ramps if ramps.any() else None)

    def advance(self, to_s: float) -> None:
        dt = self.plant.dt
        while steps := max(int(min(to_s - self.now_s, _CHUNK_S) / dt + 1e-6), 0):
            self._state, powered = None, self.powered
            self._limp_s = 0.0 if powered else self._limp_s + steps * dt
            self._held &= not powered
            asleep = self._limp_s > _SETTLING_S or (self._limp_s > 0.1 and self.plant.is_still())
            if self._guided(steps):
                self.now_s += steps * dt
            elif self._held or asleep:
                self.plant.rest(to_s - self.now_s)
                self.now_s = to_s
            else:
                self.plant.advance(self._commands, steps)
                self.now_s += steps * dt
            if powered:
                self.powered_s += steps * dt
                if self.warming_c_s.any():
                    self.plant.heat(self.warming_c_s * steps * dt)
                if self.watcher:
                    self.watcher()
            changed = any([limb.device.tick(self.now_s) for limb in self.limbs])  # noqa: C419 (each must run)
            while self.scheduled and self.scheduled[0][0] <= self.powered_s:
                self.scheduled.pop(0)[1]()
                changed = True
            if changed:
                self.refresh()


def _mounts(line: Line) -> list[JointCalibration]:
    """Horns are fitted as a builder would: a little off centre, and every other one mirrored."""
    mounts = []
    for index, id, joint in zip(line.joints, line.ids, line.model.joints, strict=True):
        (per_rad, least, most), span = line.driver.counts(joint.servo), usable_range(line.model, joint)
        direction, middle = -1 if index % 2 else 1, sum(span or (0, 0)) / 2
        if span and span[1] - span[0] > (travel := (most - least) / per_rad):
            # The servo cannot cover the joint's range, so it is centred on the poses that the robot needs.
            slack = (span[1] - span[0] - travel) / 2
            middle = min(max((joint.home_rad + joint.rest_rad) / 2, middle - slack), middle + slack)
        zero = round(
            math.ceil((least + most) / 2) + per_rad * (0.05 * math.sin(3 * index + 1) - direction * middle)
        )
        low, high = sorted(direction * (end - zero) / per_rad for end in (least, most))
        mounts.append(
            JointCalibration(
                id=id,
                zero=zero,
                direction=1 if direction > 0 else -1,
                counts_per_rad=per_rad,
                range_rad=span and (max(low, span[0]), min(high, span[1])),
                settings=dict.fromkeys(line.driver.FRAME, 0),
            )
        )
    return mounts
