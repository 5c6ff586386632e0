"""A virtual Arduino bridge. It behaves as firmware/ does; tests hold both to the same checks."""

import math
import struct
from collections.abc import Callable

from robotrl.robot.spec import RobotModel
from robotrl.robot.state import State
from robotrl_drivers.buses.bridge import codec as bridge
from robotrl_drivers.buses.bridge.codec import BridgeCodec, Power
from robotrl_drivers.virtual.device import Answer, Damage, Device, Drive, Mounts, Quirks

METRES_PER_COUNT = 0.0002
SUPPLY_PER_VOLT = 3.0  # the divider from the servos' supply to A0
_BOOT_S = 1.0
_ABANDON_S = 0.01
_TURNAROUND_S = 0.0001


class VirtualBridge(Device):
    SENSORS = ({"name": "analogue", "pin": "A0", "field": "voltage_v", "per_volt": SUPPLY_PER_VOLT},)
    WAIVED = ("position", "speed", "load", "stall", "temperature")

    def __init__(self, model: RobotModel, mounts: Mounts, baud: int, quirks: Quirks) -> None:
        self._model, self._mounts = model, mounts
        self._codec = BridgeCodec()
        self._pending, self._heard_s, self._fed_s = b"", 0.0, 0.0
        self._asleep_until_s = -math.inf
        self.power = Power.BOOTED
        self._limits = [(0, 0, 0, 0)] * bridge.CHANNELS
        self._goals = [0] * bridge.CHANNELS

    def receive(
        self, data: bytes, baud: int, now_s: float, sense: Callable[[], State], damage: Damage
    ) -> list[Answer]:
        if baud != bridge.BAUD or now_s < self._asleep_until_s:
            return []
        kept = self._pending if now_s - self._heard_s < _ABANDON_S else b""
        packets, self._pending, _ = self._codec.split(kept + data, bridge.MAX_PAYLOAD)
        self._heard_s, answers = now_s, []
        for number, kind, payload in packets:
            if kind == bridge.POLL:
                state = sense()
                count = (
                    round(float(state["location"][0]) / METRES_PER_COUNT) if "location" in state.layout else 0
                )
                supply = min(round(float(state["voltage"][0]) / SUPPLY_PER_VOLT / 5 * 1024), 1023)
                body = bridge.STATUS_BODY.pack(bridge.VERSION, self.power, count, max(supply, 0), 0, 0, 0)
                if frame := damage(1, self._codec.encode(number, bridge.STATUS, body)):
                    answers.append((_TURNAROUND_S, 1, frame))
            elif kind == bridge.RELEASE:
                self.power = Power.RELEASED
            elif kind == bridge.ARM and len(payload) == bridge.MAX_PAYLOAD and self.power != Power.BUTTON:
                self._arm(list(bridge.CHANNEL.iter_unpack(payload)), now_s)
            elif kind == bridge.GOALS and len(payload) == 2 * bridge.CHANNELS and self.power == Power.ARMED:
                wanted = zip(struct.unpack(f"<{bridge.CHANNELS}H", payload), self._limits, strict=True)
                self._goals = [min(max(goal, least), most) for goal, (least, most, _, _) in wanted]
                self._fed_s = now_s
        return answers

    def _arm(self, limits: list[tuple[int, int, int, int]], now_s: float) -> None:
        shortest, longest = bridge.PULSE_US
        sound = all(
            not most or (shortest <= least <= first <= most <= longest and stride > 0)
            for least, most, first, stride in limits
        )
        self.power = Power.ARMED if sound else Power.REFUSED
        self._limits, self._goals, self._fed_s = limits, [row[2] for row in limits], now_s

    def tick(self, now_s: float) -> bool:
        expired = self.power == Power.ARMED and now_s - self._fed_s > bridge.TIMEOUT_S
        if expired:
            self.power = Power.TIMED_OUT
        return expired

    def drives(self) -> list[Drive]:
        drives = []
        for joint, mount in zip(self._model.joints, self._mounts, strict=True):
            _, most, _, stride = self._limits[mount.id - 1]
            angle = mount.direction * (self._goals[mount.id - 1] - mount.zero) / mount.counts_per_rad
            speed = stride / bridge.FRAME_S / mount.counts_per_rad
            drives.append(
                Drive(self.power == Power.ARMED and most > 0, speed, joint.servo.gain_per_rad, angle)
            )
        return drives

    def brown_out(self, now_s: float, id: int | None, asleep_s: float | None) -> None:
        self.power = Power.BOOTED
        self._asleep_until_s = now_s + (_BOOT_S if asleep_s is None else asleep_s)
