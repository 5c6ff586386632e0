"""What robotrl needs of a bus's driver."""

import itertools
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import ClassVar, NamedTuple

from robotrl.errors import InputError
from robotrl.robot.backend import Caps
from robotrl.robot.command import Command
from robotrl.robot.serial_link import Clock, SerialLink
from robotrl.robot.servo import Servo
from robotrl.robot.spec import RobotModel
from robotrl.types import Array, Json
from robotrl_drivers.calibration import Scale
from robotrl_drivers.guardian.gate import Gate, Release
from robotrl_drivers.port import latency_advice

BUSY_SHARE = 0.85  # of a control period: the most that its write and read may take
BOOT_S = 4.0  # opening the port resets an Uno, and its bootloader swallows what comes meanwhile
BANNER_S = 2.5  # a bootloader's wait, and the start of the firmware
PATIENCE_S = 0.06  # beyond the wire time: an FTDI adapter alone may hold a reply for 16 ms
ATTEMPTS = 4
USB_S = 0.001  # what a good adapter adds to each request and its reply
_INSIST_S = 1.0


class Greeting(NamedTuple):
    """A controller board's answer."""

    protocol: str
    times_s: tuple[float, float]  # as from `connect`
    details: Json
    diagnoses: list[str]


class Counts(NamedTuple):
    """How a bus numbers a servo's angle."""

    per_rad: float
    least: int
    most: int


class Pace(NamedTuple):
    """What a wire makes of one control rate."""

    lag_s: float  # from a goal's leaving the host to its taking effect
    turns: int = 1  # each servo is read in one cycle of this many
    speed_rad_s: float = math.inf  # the most at which a goal can change


class Servos(ABC):
    """Any frame that could switch torque on goes out through the gate."""

    NAME: ClassVar[str]
    CHANNELS: ClassVar[tuple[str, ...]]  # the joint channels that `read` gives, in order
    BAUDS: ClassVar[tuple[int, ...]]  # the likeliest first; a lone rate overrules the config's
    IDS: ClassVar[Sequence[int]]
    UNIT: ClassVar[str]  # of its counts
    FRAME: ClassVar[tuple[str, ...]] = ()  # the stored settings that a calibration depends on
    COMMANDS: ClassVar[tuple[Command, ...]] = (Command.POSITION,)
    INPUTS: ClassVar[tuple[str, ...]] = ()  # the kinds of reading that it can put in `inputs`
    CAPS_DRIVE: ClassVar[bool] = True
    STOPS_ITSELF: ClassVar[bool] = False  # whether torque goes off when the host falls silent
    HARMLESS_RELEASE: ClassVar[bool] = False  # whether its release may be sent to bus servos of any family
    ARMS_SLOWLY: ClassVar[bool] = False  # whether that may outlast another port's time-out
    USB_VENDOR: ClassVar[int | None] = None  # if it has one that no plain adapter has
    REMARK: ClassVar[str] = ""  # for `check`

    @classmethod
    def baud(cls, wanted: int) -> int:
        if wanted not in cls.BAUDS and len(cls.BAUDS) > 1:
            rates = ", ".join(map(str, cls.BAUDS))
            raise InputError(f"these servos have no such rate; choose from {rates}", "hardware.baud")
        return wanted if wanted in cls.BAUDS else cls.BAUDS[0]

    @classmethod
    def usual_ids(cls, model: RobotModel, taken: int) -> list[int]:
        """Unless the config says. `taken` joints are on earlier ports."""
        return list(range(1, len(model.joints) + 1))

    @classmethod
    @abstractmethod
    def counts(cls, servo: Servo) -> Counts: ...

    @classmethod
    @abstractmethod
    def pace(cls, ids: Sequence[int], baud: int, period_s: float, share: float) -> Pace | None:
        """With a good adapter, and this share of each period. None if the wire is too slow."""

    @classmethod
    @abstractmethod
    def release(cls, ids: Sequence[int]) -> bytes:
        """What releases these servos, and may be sent at any time."""

    @classmethod
    def blind_release(cls, ids: Sequence[int]) -> Release:
        """For the guardian, which reads nothing. The first may be swallowed by half a frame, or meet a reply."""
        return Release((cls.release(ids),) * 6, 0.02)

    @classmethod
    @abstractmethod
    def unreleased(cls, link: SerialLink, clock: Clock, ids: Sequence[int]) -> list[int]:
        """Release these once more, and return those for which that was not read back."""

    def __init__(
        self,
        link: SerialLink,
        clock: Clock,
        gate: Gate,
        model: RobotModel,
        scale: Scale,
        share: float = BUSY_SHARE,
    ) -> None:
        """It may be busy for this share of each period."""
        self.link, self.clock, self.gate = link, clock, gate
        self.model, self.scale, self.ids, self.share = model, scale, scale.ids, share
        self.armed = False
        self.lost = Counter[str]()  # readings that did not arrive, by joint
        self.inputs: dict[str, float] = {}
        self.wanted: Collection[str] = ()  # the kinds of input that sensors will read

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
        """A row for each of CHANNELS, with NaN for a servo that did not answer in time, or was not asked."""

    def confirm_release(self) -> list[str]:
        """Repeat the release until it is read back. Returns the joints for which it never was."""
        waiting = insist(type(self), self.link, self.clock, self.ids)
        return [name for name, id in zip(self.model.names, self.ids, strict=True) if id in waiting]


def insist(driver: type[Servos], link: SerialLink, clock: Clock, ids: Sequence[int]) -> list[int]:
    """Send the release again and again. Returns the IDs for which it was never read back."""
    end_s, frame, waiting = clock.now() + _INSIST_S, driver.release(ids), list(ids)
    for attempt in itertools.count():
        if not waiting or (attempt >= ATTEMPTS and clock.now() > end_s):
            break
        for _ in range(3 if attempt else 1):
            link.write(frame)
            clock.sleep_until(clock.now() + wire_s(len(frame), link.baud))
        waiting = driver.unreleased(link, clock, waiting)
    return waiting


def wire_s(count: float, baud: int) -> float:
    return 10 * count / baud


def arrivals(link: SerialLink, clock: Clock, deadline_s: float) -> Iterator[bytes]:
    """What comes by the deadline, however much more there is."""
    while data := link.read(deadline_s):
        yield data
        if clock.now() > deadline_s:
            return


def require_rate(link: SerialLink, top_baud: int, cycle_s: float, wire_s: float, period_s: float) -> None:
    if cycle_s <= BUSY_SHARE * period_s:
        return
    if wire_s > cycle_s / 2 and link.baud < top_baud:
        cure = f"The baud rate, {link.baud}, is the limit: raise hardware.baud and run `robotrl setup`"
    else:
        cure = (
            "The answers come slowly. If the computer is not busy, run `robotrl setup`; "
            f"and if the adapter is an FTDI, {latency_advice(link.name)}"
        )
    raise InputError(
        f"a cycle takes {1000 * cycle_s:.1f} ms, so this link holds {int(BUSY_SHARE / cycle_s)} Hz and not "
        f"{1 / period_s:g} Hz. {cure}. Or lower this rate",
        "robot.control_hz",
    )
