"""Virtual servos on a chain: what every maker's do alike, each alone and on the wire."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import reduce
from typing import ClassVar, NamedTuple

from robotrl.robot.command import Command
from robotrl.robot.servo import Servo
from robotrl.robot.spec import RobotModel
from robotrl.robot.state import JOINT_CHANNELS, State
from robotrl_drivers.buses.chain.registers import OVERHEATED, TICK_RAD, TURN, Family
from robotrl_drivers.buses.framing import BROADCAST, PING, READ, REBOOT, SYNC_READ, SYNC_WRITE, WRITE, Packet
from robotrl_drivers.calibration import JointCalibration
from robotrl_drivers.virtual.device import Answer, Damage, Device, Drive, Mounts, Quirks

_MAX_PARAMS = 1000
_ABANDON_S = 0.01  # a real servo waits 1.5 ms within a frame; a pseudo-terminal's timing is coarser
_TURNAROUND_S = 0.00002
_UNKNOWN_INSTRUCTION, _ACCESS = 2, 7


class Readings(NamedTuple):
    position: float
    velocity: float
    load: float
    current: float
    voltage: float
    temperature: float
    duty: float


class VirtualServo(ABC):
    FAMILY: ClassVar[Family]
    SIZE: ClassVar[int]
    EEPROM: ClassVar[frozenset[int]]
    BOOT_S: ClassVar[float]
    FACTORY_BAUD: ClassVar[int]
    PINGED: ClassVar[tuple[int, ...]] = ()  # the addresses that it answers a ping with
    ALL_REPLIES: ClassVar[int]  # the reply level at which it acknowledges writes
    SURVIVES: ClassVar[int] = 0  # the faults that leave its torque on

    def __init__(
        self, servo: Servo, mount: JointCalibration, command: Command, baud: int, quirks: Quirks
    ) -> None:
        """It begins as `setup` would leave it."""
        self.servo, self.zero, self.direction, self.quirks = servo, mount.zero, mount.direction, quirks
        self.memory = bytearray(self.SIZE)
        self.plugged = True
        self.asleep_until_s = -math.inf
        self.eeprom_writes = 0
        self.raw_ticks = 0  # counting whole turns
        self.leak_a = 0.0  # what a short circuit draws while torque is on
        self._id_at, self._baud_at = self.FAMILY["id"].address, self.FAMILY["baud"].address
        self.store(id=mount.id, baud=self.FAMILY.bauds[baud])
        self.renew()
        values = {name: self[name] for name in self.FAMILY.registers}
        self.store(**self.FAMILY.settings(values, servo, command))
        self.boot(-math.inf)

    def __getitem__(self, name: str) -> int:
        return self.FAMILY.registers[name].unpack(self.memory)

    def __setitem__(self, name: str, value: int) -> None:
        register = self.FAMILY.registers[name]
        self.memory[register.address : register.address + register.size] = register.pack(value)

    @property
    def id(self) -> int:
        return self.memory[self._id_at]

    def store(self, **values: int) -> None:
        """Change the EEPROM as the factory or another tool would."""
        for name, value in values.items():
            self[name] = value
        self.stored = bytes(byte * (at in self.EEPROM) for at, byte in enumerate(self.memory))

    def renew(self) -> None:
        """Give it the factory's settings, all but its address on the bus."""
        self["model"] = {kind.name: n for n, kind in self.FAMILY.models.items()}[self.servo.reported_name]
        self.store(max_position=TURN - 1, max_temperature=int(self.servo.shutdown_c), **self._factory())
        self.boot(-math.inf)

    def hears(self, baud: int, now_s: float) -> bool:
        awake = self.plugged and now_s >= self.asleep_until_s
        return awake and self.memory[self._baud_at] == self.FAMILY.bauds.get(baud)

    def boot(self, now_s: float, asleep_s: float | None = None) -> None:
        self.memory[:] = self.stored
        self.asleep_until_s = now_s + (self.BOOT_S if asleep_s is None else asleep_s)
        self.fed_s = now_s
        self._start()

    def angle(self, ticks: float) -> float:
        """The joint's angle at a goal. It lies the way that the encoder counts, however long that is."""
        turns = self.raw_ticks - self.raw_ticks % TURN
        return self.direction * (ticks + turns - self.zero) * TICK_RAD

    def sense(self, readings: Readings, now_s: float) -> None:
        self.raw_ticks = round(self.zero + self.direction * readings.position / TICK_RAD)
        self._show(readings, now_s)
        if readings.temperature > self["max_temperature"]:
            self.trip(OVERHEATED)

    def limited(self, goal: int, old: int) -> int:
        low, high = self["min_position"], self["max_position"]
        return goal if low <= goal <= high else min(max(goal, low), high) if self.quirks.clamps_goals else old

    def trip(self, fault: int) -> None:
        """Set a fault bit, and switch torque off if that is its protection."""
        self["faults"] |= fault
        if fault & self["protections"] & ~self.SURVIVES:
            self["torque"] = 0

    def tick(self, now_s: float) -> bool:
        """Let time pass. True if that changed what the motor does."""
        return False

    @abstractmethod
    def _factory(self) -> dict[str, int]:
        """What its EEPROM holds when new."""

    @abstractmethod
    def _start(self) -> None:
        """Fill the RAM."""

    @abstractmethod
    def _show(self, readings: Readings, now_s: float) -> None: ...

    @abstractmethod
    def write(self, address: int, data: bytes) -> int:
        """Returns the protocol's error number."""

    @abstractmethod
    def error(self, number: int) -> int:
        """A reply's error byte."""

    @abstractmethod
    def drive(self) -> Drive: ...


class VirtualChain(Device):
    def __init__(
        self, kind: type[VirtualServo], model: RobotModel, mounts: Mounts, baud: int, quirks: Quirks
    ) -> None:
        pairs = zip(model.joints, mounts, strict=True)
        self.servos = [kind(joint.servo, mount, model.command, baud, quirks) for joint, mount in pairs]
        self._codec, self._quirks = kind.FAMILY.codec, quirks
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
        width, params = self._codec.WIDTH, packet.params
        address, size = (int.from_bytes(params[at : at + width], "little") for at in (0, width))
        by_id: dict[int, list[VirtualServo]] = {}
        for servo in servos:
            by_id.setdefault(servo.id, []).append(servo)

        def answer(servo: VirtualServo, id: int, error: int = 0, data: bytes = b"") -> tuple[float, bytes]:
            frame = self._codec.status(id, servo.error(error), data)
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
                yield id, [answer(s, id, 0, bytes(s.memory[at] for at in s.PINGED)) for s in named]
        elif packet.code == READ and packet.id != BROADCAST:
            yield packet.id, [read(servo, packet.id) for servo in servos]
        else:
            replies = []
            for servo in servos:
                error = servo.write(address, params[width:]) if packet.code == WRITE else _UNKNOWN_INSTRUCTION
                if packet.id != BROADCAST and servo["reply_level"] == servo.ALL_REPLIES:
                    replies.append(answer(servo, packet.id, 0 if packet.code == REBOOT else error))
                if packet.code == REBOOT:
                    servo.boot(now_s)
            yield packet.id, replies
