"""One virtual servo's memory, and what Dynamixel and Feetech servos do alike."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from robotrl.core.servo import Servo
from robotrl.core.spec import Command
from robotrl_drivers.tables import TICK_RAD, TURN, Family
from robotrl_drivers.virtual.quirks import Quirks


class Drive(NamedTuple):
    """What a servo asks of its motor."""

    cap: float  # a share of full duty; 0 is limp
    speed_rad_s: float
    gain_per_rad: float
    command: float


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
    ramp = 0.0  # the most acceleration of its inner goal, in ticks/s²; 0 is no limit

    def __init__(self, servo: Servo, id: int, baud: int, zero: float, direction: int, quirks: Quirks) -> None:
        """The encoder reads `zero` ticks at the joint's zero."""
        self.servo, self.zero, self.direction, self.quirks = servo, zero, direction, quirks
        self.memory = bytearray(self.SIZE)
        self.plugged = True
        self.asleep_until_s = -math.inf
        self.eeprom_writes = 0
        self.raw_ticks = 0  # counting whole turns
        self.leak_a = 0.0  # what a short circuit draws while torque is on
        self._rates = {code: rate for rate, code in self.FAMILY.bauds.items()}
        self._id_at, self._baud_at = self.FAMILY["id"].address, self.FAMILY["baud"].address
        self.store(id=id, baud=self.FAMILY.bauds[baud])
        self.renew()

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
        self["model"] = next(
            n for n, kind in self.FAMILY.models.items() if kind.name == self.servo.reported_name
        )
        self.store(max_position=TURN - 1, max_temperature=int(self.servo.shutdown_c), **self._factory())
        self.boot(-math.inf)

    def set_up(self, command: Command) -> None:
        """Leave it as `setup` would."""
        values = {name: self[name] for name in self.FAMILY.registers}
        self.store(**self.FAMILY.settings(values, self.servo, command))
        self.boot(-math.inf)

    def hears(self, baud: int, now_s: float) -> bool:
        return (
            self.plugged
            and now_s >= self.asleep_until_s
            and self._rates.get(self.memory[self._baud_at]) == baud
        )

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

    def limited(self, goal: int, old: int) -> int:
        low, high = self["min_position"], self["max_position"]
        return goal if low <= goal <= high else min(max(goal, low), high) if self.quirks.clamps_goals else old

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
    def error(self) -> int:
        """The fault bits of every reply."""

    @abstractmethod
    def trip(self, fault: int) -> None:
        """Set a fault bit, and act on it if that protection is in force."""

    @abstractmethod
    def drive(self) -> Drive: ...
