"""Virtual servos on one half-duplex bus."""

from collections.abc import Callable, Iterator
from functools import reduce

from robotrl.core.state import JOINT_CHANNELS, State
from robotrl_drivers.codecs.framing import BROADCAST, PING, READ, REBOOT, SYNC_READ, SYNC_WRITE, WRITE, Packet
from robotrl_drivers.tables import DYNAMIXEL
from robotrl_drivers.virtual.device import Answer, Damage, Device
from robotrl_drivers.virtual.quirks import Quirks
from robotrl_drivers.virtual.servo import Drive, Readings, VirtualServo

_MAX_PARAMS = 1000
_ABANDON_S = 0.01  # a real servo waits 1.5 ms within a frame; a pseudo-terminal's timing is coarser
_TURNAROUND_S = 0.00002
_UNKNOWN_INSTRUCTION, _ACCESS = 2, 7


class VirtualChain(Device):
    def __init__(self, servos: list[VirtualServo], quirks: Quirks) -> None:
        self.servos, self._quirks = servos, quirks
        self._family = servos[0].FAMILY
        self._codec = self._family.codec
        self._pending, self._heard_s = b"", 0.0
        self.wild: dict[tuple[int, str], float] = {}  # what the next reading of a joint's channel will show

    def receive(
        self, data: bytes, baud: int, now_s: float, sense: Callable[[], State], damage: Damage
    ) -> list[Answer]:
        kept = self._pending if now_s - self._heard_s < _ABANDON_S else b""
        packets, self._pending, _ = self._codec.split(kept + data, _MAX_PARAMS)
        self._heard_s, answers = now_s, []
        for packet in packets:
            awake = [servo for servo in self.servos if servo.hears(baud, now_s)]
            addressed = [servo for servo in awake if packet.id in (servo.id, BROADCAST)]
            for servo in awake if self._quirks.any_packet_feeds else addressed:
                servo.fed_s = now_s
            if addressed and packet.code != SYNC_WRITE:
                self._sense(sense(), now_s)
            for id, replies in self._obey(packet, addressed, now_s):
                if len(replies) > 1 and self._quirks.collides:
                    # On the wire, a zero from either servo wins. They are never quite in step.
                    frames = [
                        bytes(n) + frame + bytes(len(replies) - n) for n, (_, frame) in enumerate(replies)
                    ]
                    mixed = reduce(lambda a, b: bytes(x & y for x, y in zip(a, b, strict=False)), frames)
                    replies = [(replies[0][0], mixed)]
                heard = [(delay_s, id, damage(id, frame)) for delay_s, frame in replies]
                answers += [answer for answer in heard if answer[2]]
                if packet.code == SYNC_READ and self._quirks.chain_breaks and not any(a[2] for a in heard):
                    break
        return answers

    @property
    def ramps(self) -> bool:
        return any(servo.ramp for servo in self.servos)

    def tick(self, now_s: float) -> bool:
        return any([servo.tick(now_s) for servo in self.servos])  # noqa: C419 (each must run)

    def drives(self) -> list[Drive]:
        return [servo.drive() for servo in self.servos]

    def brown_out(self, now_s: float, id: int | None, asleep_s: float | None) -> None:
        for servo in self.servos:
            if id in (None, servo.id):
                servo.boot(now_s, asleep_s)

    def _sense(self, state: State, now_s: float) -> None:
        rows = zip(*(state[channel].tolist() for channel in (*JOINT_CHANNELS, "duty")), strict=True)
        for servo, row in zip(self.servos, rows, strict=True):
            servo.sense(Readings(*row), now_s)
        while self.wild:
            (index, name), value = self.wild.popitem()
            self.servos[index][name] = round(value * (10 if name == "voltage" else 1))

    def _obey(
        self, packet: Packet, servos: list[VirtualServo], now_s: float
    ) -> Iterator[tuple[int, list[tuple[float, bytes]]]]:
        """For each ID in turn, the delay and frame of every servo that answers as it."""
        width, params, robotis = self._codec.WIDTH, packet.params, self._family is DYNAMIXEL
        address, size = (int.from_bytes(params[at : at + width], "little") for at in (0, width))
        by_id: dict[int, list[VirtualServo]] = {}
        for servo in servos:
            by_id.setdefault(servo.id, []).append(servo)

        def answer(servo: VirtualServo, id: int, error: int = 0, data: bytes = b"") -> tuple[float, bytes]:
            frame = self._codec.status(id, servo.error() | (error if robotis else 0), data)
            return _TURNAROUND_S + 2e-6 * servo["return_delay"], frame

        def read(servo: VirtualServo, id: int) -> tuple[float, bytes]:
            data = bytes(servo.memory[address : address + size])
            return answer(servo, id, 0, data) if len(data) == size < 254 else answer(servo, id, _ACCESS)

        if packet.code == SYNC_WRITE:
            for at in range(2 * width, len(params) - size, size + 1):
                for servo in by_id.get(params[at], ()):
                    servo.write(address, params[at + 1 : at + 1 + size])
        elif packet.code == SYNC_READ:
            for id in params[2 * width :]:
                yield id, [read(servo, id) for servo in by_id.get(id, ())]
        elif packet.code == PING:
            for id, named in sorted(by_id.items()):
                yield id, [answer(s, id, 0, bytes(s.memory[:2] + s.memory[6:7]) * robotis) for s in named]
        elif packet.code == READ and packet.id != BROADCAST:
            yield packet.id, [read(servo, packet.id) for servo in servos]
        else:
            replies = []
            for servo in servos:
                error = servo.write(address, params[width:]) if packet.code == WRITE else _UNKNOWN_INSTRUCTION
                if packet.id != BROADCAST and servo["reply_level"] == (2 if robotis else 1):
                    replies.append(answer(servo, packet.id, 0 if packet.code == REBOOT else error))
                if packet.code == REBOOT:
                    servo.boot(now_s)
            yield packet.id, replies
