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
from robotrl_drivers.buses.chain.registers import OVERHEATED, Family
from robotrl_drivers.buses.framing import BROADCAST, PING, READ, REBOOT, SYNC_READ, SYNC_WRITE, WRITE, Packet
from robotrl_drivers.calibration import JointCalibration
from robotrl_drivers.virtual.device import Answer, Damage, Device, Mounts, Quirks, ServoCommand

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
        self.memory, self.kind = bytearray(self.SIZE), self.FAMILY.model_of(servo)
        self._inner: dict[str, int] = {}  # what other families have registers for
        self.plugged = True
        self.asleep_until_s = -math.inf
        self.eeprom_writes = 0
        self.raw_ticks = 0  # counting whole turns
        self.leak_a = 0.0  # what a short circuit draws while torque is on
        self._id_at = self.FAMILY["id"].address
        self.store(id=mount.id, baud=self.FAMILY.bauds[baud])
        self.renew()
        values = {name: self[name] for name in self.FAMILY.registers}
        self.store(**self.FAMILY.settings(values, servo, command))
        self.boot(-math.inf)

    def __getitem__(self, name: str) -> int:
        register = self.FAMILY.registers.get(name)
        return register.unpack(self.memory) if register else self._inner.get(name, 0)

    def __setitem__(self, name: str, value: int) -> None:
        if register := self.FAMILY.registers.get(name):
            self.memory[register.address : register.address + register.size] = register.pack(value)
        else:
            self._inner[name] = value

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
        usual = {"max_position": self.kind.top, "max_temperature": int(self.servo.shutdown_c)}
        self.store(**usual | self._factory())
        self.boot(-math.inf)

    def hears(self, baud: int, now_s: float) -> bool:
        awake = self.plugged and now_s >= self.asleep_until_s
        return awake and self["baud"] == self.FAMILY.bauds.get(baud)

    def boot(self, now_s: float, asleep_s: float | None = None) -> None:
        self.memory[:] = self.stored
        self.asleep_until_s = now_s + (self.BOOT_S if asleep_s is None else asleep_s)
        self.fed_s, self["faults"] = now_s, 0
        self._start()

    def angle(self, ticks: float) -> float:
        """The joint's angle at a goal. It lies the way that the encoder counts, however long that is."""
        turns = (self.raw_ticks - self.ticks) * self.kind.wraps
        return self.direction * (ticks + turns - self.zero) * self.kind.tick_rad

    @property
    def ticks(self) -> int:
        """As its encoder or potentiometer shows them."""
        top = self.kind.top
        return self.raw_ticks % (top + 1) if self.kind.wraps else min(max(self.raw_ticks, 0), top)

    def sense(self, readings: Readings, now_s: float) -> None:
        self.raw_ticks = round(self.zero + self.direction * readings.position / self.kind.tick_rad)
        self._show(readings, now_s)
        if readings.temperature > self["max_temperature"]:
            self.trip(OVERHEATED)

    def show(self, readings: Readings, rad_s: float) -> None:
        """For servos that report a duty and no current. `rad_s` is a count of speed."""
        family = self.FAMILY
        self["position"], self["velocity"] = self.ticks, round(self.direction * readings.velocity / rad_s)
        sign = -self.direction if self.quirks.duty_reversed else self.direction
        self["duty"] = round(sign * readings.duty / family.duty_per_count)
        self["voltage"] = min(max(round(readings.voltage / family.volts_per_count), 0), 255)
        self["temperature"] = min(max(round(readings.temperature), 0), 255)

    def take(self, address: int, data: bytes) -> None:
        """A write, for servos that a goal switches on."""
        was_on, goal = self["torque"], self["goal"]
        self.memory[address : address + len(data)] = data
        if address <= self.FAMILY["goal"].address < address + len(data):
            self["goal"] = self.limited(self["goal"], goal)
            if self.quirks.goal_arms:
                self["torque"] = 1
        elif self["torque"] and not was_on and not self.quirks.stale_goal:
            self["goal"] = self["position"]
        if address in self.EEPROM:
            self.eeprom_writes += 1
            if not self["lock"]:
                self.store()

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
    def drive(self) -> ServoCommand: ...


class VirtualChain(Device):
    def __init__(
        self, kind: type[VirtualServo], model: RobotModel, mounts: Mounts, baud: int, quirks: Quirks
    ) -> None:
        pairs = zip(model.joints, mounts, strict=True)
        self.servos = [kind(joint.servo, mount, model.command, baud, quirks) for joint, mount in pairs]
        self._family, self._codec, self._quirks = kind.FAMILY, kind.FAMILY.codec, quirks
        self._pending, self._heard_s = b"", 0.0
        self.wild: dict[tuple[int, str], float] = {}  # what the next reading of a joint's channel will show

    def receive(
        self, data: bytes, baud: int, now_s: float, sense: Callable[[], State], damage: Damage
    ) -> list[Answer]:
        kept = self._pending if now_s - self._heard_s < _ABANDON_S else b""
        packets, self._pending, _ = self._codec.split(kept + data, _MAX_PARAMS)
        self._heard_s, self.stirred, answers = now_s, False, []
        for packet in packets:
            named = [servo for servo in self.servos if packet.id in (servo.id, BROADCAST)]
            addressed = [servo for servo in named if servo.hears(baud, now_s)]
            for servo in self.servos if self._quirks.any_packet_feeds else addressed:
                servo.fed_s = now_s if servo.hears(baud, now_s) else servo.fed_s
            # Servos that are read one by one get hundreds of packets a second, so each must cost only one's work.
            before = addressed[0].drive() if len(addressed) == 1 else None
            if addressed and self._reads(packet):
                self._sense(sense(), addressed, now_s)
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
            self.stirred |= bool(addressed) and (not before or before != addressed[0].drive())
        return answers

    def tick(self, now_s: float) -> bool:
        return any([servo.tick(now_s) for servo in self.servos])  # noqa: C419 (each must run)

    def drives(self) -> list[ServoCommand]:
        return [servo.drive() for servo in self.servos]

    def reachable(self) -> list[bool]:
        return [servo.plugged for servo in self.servos]

    def brown_out(self, now_s: float, id: int | None, asleep_s: float | None) -> None:
        for servo in self.servos:
            if id in (None, servo.id):
                servo.boot(now_s, asleep_s)

    def _reads(self, packet: Packet) -> bool:
        return packet.code != SYNC_WRITE

    def _sense(self, state: State, servos: list[VirtualServo], now_s: float) -> None:
        rows = zip(*(state[channel].tolist() for channel in (*JOINT_CHANNELS, "duty")), strict=True)
        for servo, row in zip(self.servos, rows, strict=True):
            if servo in servos:
                servo.sense(Readings(*row), now_s)
        for index, name in [key for key in self.wild if self.servos[key[0]] in servos]:
            unit = self._family.volts_per_count if name == "voltage" else 1
            self.servos[index][name] = round(self.wild.pop((index, name)) / unit)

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
        elif packet.code == SYNC_READ and self._family.has_sync_read:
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
