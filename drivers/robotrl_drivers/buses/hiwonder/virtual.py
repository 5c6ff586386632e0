"""Virtual LX-16A servos, in servo mode."""

import math
from collections.abc import Iterator

from robotrl_drivers.buses.chain.virtual import Readings, VirtualChain, VirtualServo
from robotrl_drivers.buses.framing import BROADCAST, Packet
from robotrl_drivers.buses.hiwonder.codec import QUERIES, place
from robotrl_drivers.buses.hiwonder.registers import HIWONDER
from robotrl_drivers.virtual.device import ServoCommand

_SETS = {command: query for query, (_, command) in QUERIES.items() if command}
_ID = 14
_TURNAROUND_S = 0.0001


class VirtualHiwonder(VirtualServo):
    FAMILY = HIWONDER
    SIZE = place(max(QUERIES) + 1)
    EEPROM = frozenset(range(place(14), place(26)))
    BOOT_S = 0.3
    FACTORY_BAUD, ALL_REPLIES = 115_200, 0

    def _factory(self) -> dict[str, int]:
        return {"voltage_limits": 6500 | 12_000 << 16}

    def _start(self) -> None:
        self._speed_rad_s, self._unfit = math.inf, False

    def _show(self, readings: Readings, now_s: float) -> None:
        self["position"] = self.raw_ticks - self["offset"]
        self["voltage"] = max(round(1000 * readings.voltage), 0)
        self["temperature"] = min(max(round(readings.temperature), 0), 255)
        most, least = divmod(self["voltage_limits"], 2**16)
        self._unfit = not least <= self["voltage"] <= most or self["temperature"] > self["max_temperature"]

    def limited(self, goal: int, old: int) -> int:
        time_ms, ticks = divmod(goal, 2**16)
        ticks = min(max(ticks, self["min_position"]), self["max_position"])
        # An equal goal leaves the move that is under way as it is.
        if apart := abs(ticks - old % 2**16):
            self._speed_rad_s = 1000 * apart * self.kind.tick_rad / time_ms if time_ms else math.inf
        return ticks + time_ms * 2**16

    def write(self, address: int, data: bytes) -> int:
        self.take(address, data)
        return 0

    def error(self, number: int) -> int:
        return 0

    def drive(self) -> ServoCommand:
        goal = self.angle(self["goal"] % 2**16 + self["offset"])
        return ServoCommand(
            self["torque"] and not self._unfit, self._speed_rad_s, self.servo.gain_per_rad, goal
        )


class VirtualHiwonderChain(VirtualChain):
    SPARED = ("overload", "model")  # they have no such protection, and no model number

    def _reads(self, packet: Packet) -> bool:
        return packet.code in QUERIES

    def _obey(
        self, packet: Packet, servos: list[VirtualServo], now_s: float
    ) -> Iterator[tuple[int, list[tuple[float, bytes]]]]:
        id, code, params = packet
        if code in _SETS and len(params) == QUERIES[_SETS[code]][0]:
            for servo in servos:
                servo.write(place(_SETS[code]), params)
        elif code in QUERIES and not params and (id != BROADCAST or code == _ID):
            answer = slice(place(code), place(code) + QUERIES[code][0])
            frames = [self._codec.status(servo.id, code, bytes(servo.memory[answer])) for servo in servos]
            yield id, [(_TURNAROUND_S, frame) for frame in frames]
