"""A virtual Arduino bridge. It behaves as firmware/ does; tests hold both to the same checks."""

import math
import struct
from collections.abc import Callable

import numpy as np

from robotrl.robot.spec import RobotModel
from robotrl.robot.state import State
from robotrl_drivers.buses.board import PULSE_US
from robotrl_drivers.buses.bridge import codec as bridge
from robotrl_drivers.buses.bridge.codec import BridgeCodec, Power, Status
from robotrl_drivers.virtual.device import Answer, Damage, Mounts, Quirks, ServoCommand, VirtualBoard

METRES_PER_COUNT = 0.0002
SUPPLY_PER_VOLT = 3.0  # the divider from the servos' supply to A0
_BOOT_S = 1.0
_ABANDON_S = 0.01
_TURNAROUND_S = 0.0001
_GYRO_BIAS_RAD_S = (0.04, -0.03, 0.02)  # an MPU-6050 may have 0.35


class VirtualBridge(VirtualBoard):
    """It has the I²C image, and every device for that, if the robot has an IMU or over twelve channels."""

    SENSORS = ({"name": "analogue", "pin": "A0", "field": "voltage_v", "per_volt": SUPPLY_PER_VOLT},)

    def __init__(self, model: RobotModel, mounts: Mounts, baud: int, quirks: Quirks) -> None:
        super().__init__(model, mounts, baud, quirks)
        self._codec = BridgeCodec()
        self._pending, self._heard_s, self._fed_s = b"", 0.0, 0.0
        self._asleep_until_s = -math.inf
        self.power, self.image, self.devices = Power.BOOTED, bridge.PINS_ONLY, 0
        self._limits = [(0, 0, 0, 0)] * bridge.I2C.channels
        self._goals = [0] * bridge.I2C.channels
        self._samples, self._sums, self._sampled = 0, np.zeros(6), 0
        if max(mount.id for mount in mounts) > bridge.CHANNELS:
            self.fit_imu()

    def fit_imu(self) -> None:
        self.image, self.devices = bridge.I2C, 2 ** len(bridge.DEVICES) - 1

    def lose(self, device: int) -> None:
        """Pull out one of the I²C devices."""
        self.devices &= ~(1 << device)
        if self.power == Power.ARMED and any(most for _, most, _, _ in self._limits[16 * device :][:16]):
            self.power = Power.LOST_BOARD

    def receive(
        self, data: bytes, baud: int, now_s: float, sense: Callable[[], State], damage: Damage
    ) -> list[Answer]:
        if baud != bridge.BAUD or now_s < self._asleep_until_s:
            return []
        count, channel = self.image.channels, self.image.channel
        kept = self._pending if now_s - self._heard_s < _ABANDON_S else b""
        packets, self._pending, _ = self._codec.split(kept + data, count * channel.size)
        self._heard_s, answers = now_s, []
        for number, kind, payload in packets:
            if kind == bridge.POLL:
                if frame := damage(
                    1, self._codec.encode(number, bridge.STATUS, self._status(sense(), now_s))
                ):
                    answers.append((_TURNAROUND_S, 1, frame))
            elif kind == bridge.RELEASE:
                self.power = Power.RELEASED
            elif kind == bridge.ARM and len(payload) == count * channel.size and self.power != Power.BUTTON:
                self._arm(list(channel.iter_unpack(payload)), now_s)
            elif (
                kind == bridge.GOALS
                and len(payload) in range(2, 2 * count + 1, 2)
                and self.power == Power.ARMED
            ):
                wanted = zip(struct.unpack(f"<{len(payload) // 2}H", payload), self._limits, strict=False)
                self._goals[: len(payload) // 2] = [
                    min(max(goal, least), most) for goal, (least, most, _, _) in wanted
                ]
                self._fed_s = now_s
        return answers

    def _status(self, state: State, now_s: float) -> bytes:
        count = round(float(state["location"][0]) / METRES_PER_COUNT) if "location" in state.layout else 0
        supply = min(round(float(state["voltage"][0]) / SUPPLY_PER_VOLT / 5 * 1024), 1023)
        before, self._sampled = self._sampled, int(now_s / bridge.SAMPLE_S)
        if self.devices & bridge.HAS_IMU and "gyro" in state.layout:
            # Its accelerometer feels gravity alone.
            felt = np.concatenate([-state["gravity"], state["gyro"] + _GYRO_BIAS_RAD_S])
            self._sums += (self._sampled - before) * np.rint(felt / bridge.IMU_UNITS)
            self._samples += self._sampled - before
        sums = tuple(int(total) % 2**32 for total in self._sums)
        analogue = (max(supply, 0), 0, 0, 0)
        return Status(
            self.image.version, self.power, count, analogue, self.devices, self._samples % 2**16, sums
        ).pack()

    def _arm(self, limits: list[tuple[int, int, int, int]], now_s: float) -> None:
        shortest, longest = PULSE_US
        sound = all(
            not most or (shortest <= least <= first <= most <= longest and stride > 0)
            for least, most, first, stride in limits
        )
        outputs = Status(self.image.version, 0, 0, (), self.devices).outputs
        there = all(channel in outputs for channel, row in enumerate(limits, 1) if row[1])
        self.power = Power.REFUSED if not sound else Power.ARMED if there else Power.LOST_BOARD
        self._limits, self._goals, self._fed_s = limits, [row[2] for row in limits], now_s

    def tick(self, now_s: float) -> bool:
        expired = self.power == Power.ARMED and now_s - self._fed_s > bridge.TIMEOUT_S
        if expired:
            self.power = Power.TIMED_OUT
        return expired

    def drives(self) -> list[ServoCommand]:
        drives = []
        for index, mount in enumerate(self.mounts):
            _, most, _, stride = self._limits[mount.id - 1]
            on = self.power == Power.ARMED and most > 0
            drives.append(self.drive(index, on, self._goals[mount.id - 1], stride / bridge.FRAME_S))
        return drives

    def brown_out(self, now_s: float, id: int | None, asleep_s: float | None) -> None:
        self.power, self._samples, self._sums = Power.BOOTED, 0, np.zeros(6)
        self._asleep_until_s = now_s + (_BOOT_S if asleep_s is None else asleep_s)


class VirtualPca9685(VirtualBridge):
    def __init__(self, model: RobotModel, mounts: Mounts, baud: int, quirks: Quirks) -> None:
        super().__init__(model, mounts, baud, quirks)
        self.fit_imu()
