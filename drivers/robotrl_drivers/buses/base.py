"""What robotrl needs of a bus's driver."""

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from robotrl.errors import InputError
from robotrl.robot.backend import Caps
from robotrl.robot.command import Command
from robotrl.robot.serial_link import Clock, SerialLink
from robotrl.robot.spec import RobotModel
from robotrl.types import Array, Json
from robotrl_drivers.buses.chain.bus import ATTEMPTS
from robotrl_drivers.calibration import Scale
from robotrl_drivers.guardian.gate import Gate
from robotrl_drivers.port import latency_advice

BUSY_SHARE = 0.85  # of a control period: the most that its write and read may take
BOOT_S = 4.0  # opening the port resets an Uno, and its bootloader swallows what comes meanwhile
_INSIST_S = 1.0


class Greeting(NamedTuple):
    """A controller board's answer."""

    protocol: str
    times_s: tuple[float, float]  # as from `connect`
    armed: bool
    ids: range
    details: Json
    diagnoses: list[str]


class Servos(ABC):
    """Any frame that could switch torque on goes out through the gate."""

    CHANNELS: ClassVar[tuple[str, ...]]  # the joint channels that `read` gives, in order
    RELEASE: ClassVar[bytes]  # the frame that releases every servo
    BAUDS: ClassVar[tuple[int, ...]]  # the likeliest first; a lone rate overrules the config's
    IDS: ClassVar[range]
    UNIT: ClassVar[str]  # of its counts
    COUNTS: ClassVar[tuple[int, int]]
    COUNTS_PER_RAD: ClassVar[float]
    FRAME: ClassVar[tuple[str, ...]] = ()  # the stored settings that a calibration depends on
    COMMANDS: ClassVar[tuple[Command, ...]] = (Command.POSITION,)
    HAS_PINS: ClassVar[bool] = False  # whether it fills `inputs`
    CAPS_DRIVE: ClassVar[bool] = True

    @classmethod
    def baud(cls, wanted: int) -> int:
        if wanted not in cls.BAUDS and len(cls.BAUDS) > 1:
            rates = ", ".join(map(str, cls.BAUDS))
            raise InputError(f"these servos have no such rate; choose from {rates}", "hardware.baud")
        return wanted if wanted in cls.BAUDS else cls.BAUDS[0]

    @classmethod
    def greet(cls, link: SerialLink, clock: Clock, within_s: float) -> Greeting | None:
        """Look for this bus's controller board, if it has one."""
        return None

    def __init__(self, link: SerialLink, clock: Clock, gate: Gate, model: RobotModel, scale: Scale) -> None:
        self.link, self.clock, self.gate = link, clock, gate
        self.model, self.scale = model, scale
        self.armed = False
        self.lost = Counter[str]()  # readings that did not arrive, by joint
        self.inputs: dict[str, float] = {}

    @abstractmethod
    def connect(self, period_s: float) -> tuple[float, float]:
        """Check that these are the servos that the config describes, with no torque and no EEPROM write.

        Returns how long a cycle takes, and how much of that is time on the wire, in s.
        """

    @abstractmethod
    def arm(self, caps: Caps) -> None: ...

    @abstractmethod
    def command(self, command: Array) -> None: ...

    @abstractmethod
    def read(self, deadline_s: float) -> Array:
        """A row for each of CHANNELS, with NaN for a servo that did not answer in time."""

    def insist(self) -> Iterator[None]:
        """Send the release again and again, for the caller to read back in between."""
        end_s = self.clock.now() + _INSIST_S
        for attempt in itertools.count():
            if attempt >= ATTEMPTS and self.clock.now() > end_s:
                return
            for _ in range(3 if attempt else 1):
                self.link.write(self.RELEASE)
                self.clock.sleep_until(self.clock.now() + 10 * len(self.RELEASE) / self.link.baud)
            yield

    @abstractmethod
    def confirm_release(self) -> list[str]:
        """Repeat the release until it is read back. Returns the joints for which it never was."""


def require_rate(link: SerialLink, cycle_s: float, wire_s: float, period_s: float) -> None:
    if cycle_s <= BUSY_SHARE * period_s:
        return
    if wire_s > cycle_s / 2:
        cure = f"The baud rate, {link.baud}, is the limit: raise hardware.baud and run `robotrl setup`"
    else:
        cure = (
            f"The adapter or the servos answer slowly: {latency_advice(link.name)}, and run `robotrl setup`"
        )
    raise InputError(
        f"a cycle takes {1000 * cycle_s:.1f} ms, so this link holds {int(BUSY_SHARE / cycle_s)} Hz and not "
        f"{1 / period_s:g} Hz. {cure}. Or lower this rate",
        "robot.control_hz",
    )
