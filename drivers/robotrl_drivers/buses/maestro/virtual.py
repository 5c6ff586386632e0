"""A virtual Maestro in USB Dual Port mode: the smallest that has the robot's channels."""

import math
from collections.abc import Callable

from robotrl.robot.spec import RobotModel
from robotrl.robot.state import State
from robotrl_drivers.buses.maestro import codec as maestro
from robotrl_drivers.virtual.device import Answer, Damage, Mounts, Quirks, ServoCommand, VirtualBoard

_BOOT_S = 1.0
_NEUTRAL, _RANGE = 6000, 1905  # of a Mini SSC target
FACTORY_US, WIDENED_US = (992, 2000), (496, 2512)


class VirtualMaestro(VirtualBoard):
    VENDOR, SPARED = maestro.VENDOR, ("corrupt", "echo")  # USB checks its packets

    def __init__(self, model: RobotModel, mounts: Mounts, baud: int, quirks: Quirks) -> None:
        super().__init__(model, mounts, baud, quirks)
        self._size = next(size for size in maestro.SIZES if size > max(mount.id for mount in mounts))
        self.limits_us, self._now_s, self._pending = WIDENED_US, 0.0, b""
        self.brown_out(-math.inf, None, None)

    def receive(
        self, data: bytes, baud: int, now_s: float, sense: Callable[[], State], damage: Damage
    ) -> list[Answer]:
        if now_s < self._asleep_until_s:
            return []
        self.tick(now_s)
        orders, self._pending = maestro.split(self._pending + data)
        reply = b"".join([self._obey(*order) for order in orders])
        return [(0.0, 1, reply)] if reply and (reply := damage(1, reply)) else []

    def tick(self, now_s: float) -> bool:
        passed_s, self._now_s = max(now_s - self._now_s, 0.0), max(now_s, self._now_s)
        for n, (pulse, target, speed) in enumerate(
            zip(self._pulses, self._targets, self._speeds, strict=True)
        ):
            most = speed * maestro.SPEED_US_S * maestro.PER_US * passed_s if speed else math.inf
            self._pulses[n] = pulse + min(max(target - pulse, -most), most)
        return False

    def drives(self) -> list[ServoCommand]:
        return [
            self.drive(
                index, target > 0, target / maestro.PER_US, self._speeds[mount.id] * maestro.SPEED_US_S
            )
            for index, mount in enumerate(self.mounts)
            for target in [self._targets[mount.id]]
        ]

    def brown_out(self, now_s: float, id: int | None, asleep_s: float | None) -> None:
        self._asleep_until_s = now_s + (_BOOT_S if asleep_s is None else asleep_s)
        self._targets, self._speeds, self._pulses = [0] * self._size, [0] * self._size, [0.0] * self._size
        self._pending, self._errors = b"", 0

    def _obey(self, code: int, arguments: bytes) -> bytes:
        channel, *numbers = arguments or b"\0"
        words = [low | high << 7 for low, high in zip(numbers[-2::-2], numbers[::-2], strict=False)][::-1]
        if code == maestro.TARGETS:
            channel = numbers[0]
        if code == maestro.MINI_SSC:
            if channel < self._size:
                self._aim(channel, round(_NEUTRAL + _RANGE * (numbers[0] - 127) / 127))
        elif code in (0, maestro.HOME) or channel + max(len(words), 1) > self._size:
            # Any error sends every channel home, which by default is off.
            self._errors |= maestro.PROTOCOL_ERROR * (code != maestro.HOME)
            self._targets, self._pulses = [0] * self._size, [0.0] * self._size
        elif code in (maestro.TARGET, maestro.TARGETS):
            for number, word in enumerate(words, channel):
                self._aim(number, word)
        elif code == maestro.SPEED:
            self._speeds[channel] = words[0]
        elif code == maestro.POSITION:
            return round(self._pulses[channel]).to_bytes(2, "little")
        elif code == maestro.MOVING:
            return bytes([self._pulses != self._targets])
        elif code == maestro.ERRORS:
            errors, self._errors = self._errors, 0
            return errors.to_bytes(2, "little")
        return b""

    def _aim(self, channel: int, target: int) -> None:
        least, most = (maestro.PER_US * end for end in self.limits_us)
        self._targets[channel] = target = target and min(max(target, least), most)
        if not (target and self._pulses[channel] and self._speeds[channel]):
            self._pulses[channel] = target  # from off, no speed applies
