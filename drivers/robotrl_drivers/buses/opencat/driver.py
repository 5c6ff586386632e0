"""A Bittle's or Nybble's own board. Joints are in whole degrees, and each move is awaited before the next command.

- `p` ends the pulses, but it is a toggle, and the other way it resumes a pose. Any other command resets it, so it is
  only ever sent after one. `d` is never sent, since it moves to the rest pose first.
- Balancing, and with it self-righting, is switched off. A NyBoard then no longer reads its IMU.
- After a rest or a start, any command switches balancing on. So the first should be the one that switches it off.
"""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from robotrl.errors import InputError, RobotFault
from robotrl.robot.backend import Caps
from robotrl.robot.serial_link import Clock, SerialLink
from robotrl.robot.servo import Servo
from robotrl.robot.spec import RobotModel
from robotrl.types import Array
from robotrl_drivers.buses.base import ATTEMPTS, BANNER_S, PATIENCE_S, Counts, Greeting, Pace, arrivals
from robotrl_drivers.buses.board import Board
from robotrl_drivers.buses.opencat import codec as opencat
from robotrl_drivers.buses.opencat.codec import Firmware
from robotrl_drivers.guardian.gate import Release

_BOOT_S = 15.0  # opening the port may reset it, and it then plays a tune and starts its IMU
_LONGEST_MOVE_S = 1.2
_LEAST_RAD_S = 1.9  # a rate that leaves less is of no use for walking
_IMU_S = 0.02  # in which a balancing NyBoard reads its IMU anew
_SHIELD_S = 0.001  # for a servo to be done with a stray byte
_MAX_LINE = 200


class Console:
    def __init__(self, link: SerialLink, clock: Clock) -> None:
        self._link, self._clock, self._pending = link, clock, b""
        self.lines: list[str] = []  # since the last command
        self.earlier: list[str] = []  # and since the one before

    def tell(
        self, command: bytes, within_s: float = PATIENCE_S, send: Callable[[bytes], None] | None = None
    ) -> bool:
        """Whether its letter came back in time."""
        self.forget()
        (send or self._link.write)(command)
        return self.hear(chr(command[0]), self._clock.now() + within_s)

    def forget(self) -> None:
        self.hear("", 0.0)
        self.lines, self.earlier = [], self.lines

    def hear(self, letter: str, deadline_s: float) -> bool:
        for data in arrivals(self._link, self._clock, deadline_s):
            *whole, rest = (self._pending + data).split(b"\n")
            lines, self._pending = [line.strip().decode("latin-1") for line in whole], rest[-_MAX_LINE:]
            self.lines += lines
            # A toggle answers in either case, and may follow a `G` or a `p` that says what was reset.
            if lines and lines[-1].lower() == letter.lower() != "" and not rest and self._settled(letter):
                return True
        return False

    def _settled(self, letter: str) -> bool:
        return letter.lower() not in "gp" or self.lines[-1] == {"p": "P"}.get(letter, "g")

    def identify(self, firmware: str, within_s: float) -> tuple[str, str] | None:
        """`firmware` is what it is taken to have. A NyBoard's toggle is not risked: it may be off already."""
        end_s, hush = self._clock.now() + within_s, firmware.startswith(opencat.BIBOARD.letter)
        while True:
            # To a NyBoard that is another toggle, of how finely it balances, which answers in either case.
            heard = not hush or self.tell(opencat.UNBALANCE) or "G" in self.lines
            if heard and self.tell(opencat.QUERY) and (found := opencat.version(self.lines)):
                if hush and found[1].startswith(opencat.NYBOARD.letter):
                    self.tell(opencat.UNBALANCE)  # which puts that back
                return found
            if self._clock.now() >= end_s:
                return None

    def overhear(self, within_s: float) -> tuple[str, str] | None:
        """Listen for its banner. Only then is it known which way a NyBoard's toggle will go."""
        self.hear("", self._clock.now() + within_s)
        found = opencat.version(self.lines) if opencat.BANNER in self.lines else None
        if found and found[1].startswith(opencat.NYBOARD.letter):
            self.tell(opencat.TOGGLE_BALANCE)
        return found

    def await_start(self, firmware: str) -> tuple[str, str] | None:
        if found := self.identify(firmware, 0.0):
            return found
        banner = self.overhear(BANNER_S)
        return self.identify(banner[1] if banner else firmware, _BOOT_S)

    def calm(self, firmware: str) -> bool:
        """Switch its balancing off. A NyBoard has only a toggle, but its IMU shows which way that is."""
        if firmware.startswith(opencat.BIBOARD.letter):
            return self.tell(opencat.UNBALANCE)
        readings = []
        for _ in range(2):
            self._clock.sleep_until(self._clock.now() + _IMU_S)
            if not self.tell(b"v\n"):
                return False
            readings.append(self.lines[-2:])
        return readings[0] == readings[1] or self.tell(opencat.TOGGLE_BALANCE)


class _OpenCat(Board):
    BAUDS, IDS, UNIT = (opencat.BAUD,), opencat.JOINTS, "deg"
    EXACT = PRINTS_BANNER = ARMS_SLOWLY = True
    FIRMWARE: ClassVar[Firmware]

    @classmethod
    def usual_ids(cls, model: RobotModel, taken: int) -> list[int]:
        """Legs by where they are. Other joints get 0 to 3 in turn: pan, tilt and tail."""
        hinges, ids = model.body.hinges, dict[str, int]()
        chains = [
            (hinges[hinges[foot].parent], hinges[foot])
            for foot in model.feet
            if hinges[foot].parent in hinges
        ]
        middle = np.mean([shoulder.pivot for shoulder, _ in chains] or [(0.0, 0.0, 0.0)], axis=0)
        for shoulder, knee in chains * (len(chains) == 4):
            front, left = np.greater(shoulder.pivot[:2], middle[:2]).tolist()
            corner = (not left) if front else 2 + left
            ids |= {shoulder.name: 8 + corner, knee.name: 12 + corner}
        spare = iter(range(len(model.joints)))
        return [ids[name] if name in ids else next(spare) for name in model.driven]

    @classmethod
    def counts(cls, servo: Servo) -> Counts:
        return Counts(math.degrees(1), -opencat.MOST_DEG, opencat.MOST_DEG)

    @classmethod
    def pace(cls, ids: Sequence[int], baud: int, period_s: float, share: float) -> Pace | None:
        reach_deg = cls.FIRMWARE.reach_deg(share * period_s)
        speed_rad_s = math.radians(reach_deg) / period_s
        return Pace(cls.FIRMWARE.other_s, 1, speed_rad_s) if speed_rad_s >= _LEAST_RAD_S else None

    @classmethod
    def release(cls, ids: Sequence[int]) -> bytes:
        return b""  # nothing is safe to send unawaited

    @classmethod
    def blind_release(cls, ids: Sequence[int]) -> Release:
        # A gap outlasts a cycle's move. Should one query be lost, the other still resets the toggle.
        return Release((opencat.QUERY, opencat.QUERY, opencat.PAUSE) * 2, 0.08)

    @classmethod
    def unreleased(cls, link: SerialLink, clock: Clock, ids: Sequence[int]) -> list[int]:
        console = Console(link, clock)
        found = console.identify(cls.FIRMWARE.letter, 0.0)
        return [] if found and console.tell(opencat.PAUSE) and console.calm(found[1]) else list(ids)

    @classmethod
    def socket(cls, id: int, ids: Sequence[int]) -> str:
        return f"joint {id}"

    @classmethod
    def outputs(cls, link: SerialLink, clock: Clock) -> Sequence[int]:
        Console(link, clock).await_start(cls.FIRMWARE.letter)
        return cls.IDS

    @classmethod
    def overhear(cls, link: SerialLink, clock: Clock, within_s: float) -> Greeting | None:
        link.set_baud(opencat.BAUD)
        console = Console(link, clock)
        if not (found := console.overhear(within_s)) and opencat.BANNER not in console.lines:
            return None
        banner = cls._greeting(found, {})
        kind = NyBoardServos if banner.protocol == NyBoardServos.NAME else BiBoardServos
        return kind.greet(link, clock, _BOOT_S) or banner

    @classmethod
    def shield(cls, link: SerialLink, clock: Clock) -> None:
        # What follows an unfinished query, within 5 ms or while the board is busy, is only its argument.
        if cls.FIRMWARE is opencat.BIBOARD and link.set_baud(opencat.BAUD):  # one serves both boards
            link.write(opencat.QUERY[:1])
            clock.sleep_until(clock.now() + _SHIELD_S)

    @classmethod
    def greet(cls, link: SerialLink, clock: Clock, within_s: float) -> Greeting | None:
        link.set_baud(opencat.BAUD)
        console = Console(link, clock)
        if not (found := console.identify(cls.FIRMWARE.letter, within_s)):
            return None
        any(console.calm(found[1]) for _ in range(ATTEMPTS))
        seen = (
            found[1].startswith(opencat.BIBOARD.letter)
            and console.tell(b"gp\n")
            and opencat.attitude(console.lines, found[1])
        )
        return cls._greeting(found, dict(zip(("yaw_deg", "pitch_deg", "roll_deg"), seen or (), strict=False)))

    @classmethod
    def _greeting(cls, found: tuple[str, str] | None, details: dict[str, float]) -> Greeting:
        model, firmware = found or ("", "")
        kind = NyBoardServos if firmware.startswith(opencat.NYBOARD.letter) else BiBoardServos
        return Greeting(kind.NAME, (0.0, 0.0), {"model": model, "firmware": firmware, **details}, [])

    def _connect(self) -> tuple[float, float]:
        self._console = console = Console(self.link, self.clock)
        if not (found := console.await_start(self.FIRMWARE.letter)):
            raise InputError(f"no OpenCat board answers on {self.link.name}. Is its battery on?")
        if not found[1].startswith(self.FIRMWARE.letter):
            own = self._greeting(found, {}).protocol
            raise InputError(f"this {found[0]} has firmware {found[1]}, so its bus is {own}", "hardware.bus")
        self._firmware, self._moving = found[1], False
        if not any(console.calm(self._firmware) for _ in range(ATTEMPTS)):
            raise RobotFault(f"{self.TITLE} does not switch its balancing off")
        if "imu" in self.wanted and not any(self._read_imu(PATIENCE_S) for _ in range(ATTEMPTS)):
            raise InputError(f"{self.TITLE} does not answer `gp`; update its firmware", "hardware.sensors")
        return 0.0, 0.0  # the firmware's moves set the rate, which `pace` has seen to

    def _switch_on(self, caps: Caps) -> None:
        self._stride = np.minimum(
            caps.speed_rad_s * self._period_s,
            math.radians(self.FIRMWARE.reach_deg(self.share * self._period_s)),
        )
        console, self._missed = self._console, 0
        for _ in range(ATTEMPTS):
            # A remote control, or a reboot, may have switched it on again.
            if not console.calm(self._firmware):
                continue
            end_s = self.clock.now() + _LONGEST_MOVE_S
            done = console.tell(self._goals(self._counted(self._last)), send=self.gate.send)
            while not done and self.clock.now() < end_s:
                self.gate.send(b"")  # the first move may outlast the lease
                done = console.hear("I", self.clock.now() + PATIENCE_S)
            self.gate.send(b"")
            # In an interrupted gait a NyBoard may not read its IMU, and so seem calm, until this move.
            if done and (self.FIRMWARE is opencat.BIBOARD or console.calm(self._firmware)):
                self.gate.send(b"")
                return
        raise self._silent()

    def command(self, command: Array) -> None:
        self._console.forget()
        self._raise_alarms(self._console.earlier)
        if self._missed > 1:
            self.gate.send(b"")  # it may be rebooting, with balancing on
            return
        self._moving, self._sent_s = True, self.clock.now()
        super().command(self._last + np.clip(command - self._last, -self._stride, self._stride))

    def confirm_release(self) -> list[str]:
        self._await_move()
        return super().confirm_release()

    def _goals(self, counts: Array) -> bytes:
        return opencat.move(self.ids, counts.tolist())

    def _await_move(self) -> bool:
        moving, self._moving = self._moving, False
        return moving and self._console.hear("I", self._sent_s + self._period_s + PATIENCE_S / 2)

    def _poll(self, deadline_s: float) -> bool:
        console, heard = self._console, self._await_move()
        self._raise_alarms(console.lines)
        if "imu" in self.wanted:
            heard = self._read_imu(PATIENCE_S / 2) or heard
        elif self.armed and not heard:
            heard = console.tell(opencat.QUERY)
        else:
            return True
        self._raise_alarms(console.earlier + console.lines)
        return heard

    def _read_imu(self, within_s: float) -> bool:
        console = self._console
        if found := console.tell(b"gp\n", within_s) and opencat.attitude(console.lines, self._firmware):
            self.inputs.update(zip(("yaw", "pitch", "roll"), map(math.radians, found), strict=True))
        return bool(found)

    def _raise_alarms(self, lines: Sequence[str]) -> None:
        for line in lines if self.armed else ():
            if line in (opencat.BANNER, "G"):  # it says G when its balancing comes on, after a rest
                raise RobotFault(
                    f"brown-out: {self.TITLE} rebooted or rested in mid-trial. Charge its battery"
                )
            if line.startswith("Low power"):
                raise RobotFault(f"voltage: {self.TITLE} says that its battery is flat or off")


class BiBoardServos(_OpenCat):
    NAME, TITLE, FIRMWARE, INPUTS = "opencat", "the BiBoard", opencat.BIBOARD, ("imu",)


class NyBoardServos(_OpenCat):
    NAME, TITLE, FIRMWARE = "opencat-nyboard", "the NyBoard", opencat.NYBOARD
    REMARK = "a NyBoard reads its IMU only while it balances, which is switched off"
