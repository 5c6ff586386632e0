"""What the controller boards of hobby servos share. Such servos report nothing: no position, load or heat."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from robotrl.errors import InputError, RobotFault
from robotrl.robot.backend import Caps
from robotrl.robot.serial_link import Clock, SerialLink
from robotrl.robot.servo import Servo
from robotrl.types import Array
from robotrl_drivers.buses.base import Counts, Greeting, Servos

PULSE_US = (500, 2500)
_SILENCE_S = 0.25


class Board(Servos):
    CHANNELS, CAPS_DRIVE, UNIT = (), False, "us"
    TITLE: ClassVar[str]
    PRINTS_BANNER: ClassVar[bool] = False
    UNHEARD: ClassVar[str] = "Is its power on?"
    EXACT: ClassVar[bool] = False  # whether its counts for a radian are known, so that none are measured

    @classmethod
    def counts(cls, servo: Servo) -> Counts:
        return Counts(1 / servo.step_rad, *PULSE_US)

    @classmethod
    @abstractmethod
    def greet(cls, link: SerialLink, clock: Clock, within_s: float) -> Greeting | None:
        """Look for the board, with requests that move nothing on it or on another board."""

    @classmethod
    def overhear(cls, link: SerialLink, clock: Clock, within_s: float) -> Greeting | None:
        """Know it by the banner that it prints on starting, with nothing sent."""
        return None

    @classmethod
    def shield(cls, link: SerialLink, clock: Clock) -> None:
        """Make harmless what is sent next, should this board be there and too busy to have answered."""

    @classmethod
    def socket(cls, id: int, ids: Sequence[int]) -> str:
        """Where the servo with this ID is plugged in, on a robot that has these."""
        return f"channel {id}"

    @classmethod
    def outputs(cls, link: SerialLink, clock: Clock) -> Sequence[int]:
        """Those that this board has. It is about to be released."""
        return cls.IDS

    @abstractmethod
    def _connect(self) -> tuple[float, float]: ...

    @abstractmethod
    def _switch_on(self, caps: Caps) -> None:
        """With the joints at `_last`."""

    @abstractmethod
    def _goals(self, counts: Array) -> bytes: ...

    @abstractmethod
    def _poll(self, deadline_s: float) -> bool:
        """Fill `inputs`, and raise if the armed board has stopped. False if it did not answer."""

    def connect(self, period_s: float) -> tuple[float, float]:
        usual, least, most = np.array([self.counts(joint.servo) for joint in self.model.joints]).T
        if (abs(np.log(abs(self.scale.per_rad) / usual)) > math.log(3)).any():
            raise InputError(
                f"this was not made for {self.TITLE}; run `robotrl calibrate`", "hardware.calibration"
            )
        self._ends = np.clip(np.sort(self.scale.counts(self.scale.ranges), axis=0), least, most)
        self._last, self._period_s, self._missed = self.model.rest, period_s, 0
        return self._connect()

    def arm(self, caps: Caps) -> None:
        self._switch_on(caps)
        self.armed, self._heard_s, self._missed = True, self.clock.now(), 0

    def command(self, command: Array) -> None:
        self._last = command
        self.gate.send(self._goals(self._counted(command)))

    def read(self, deadline_s: float) -> Array:
        self.inputs.clear()
        if self._poll(deadline_s):
            self._heard_s, self._missed = self.clock.now(), 0
        else:
            self.lost[self.NAME] += 1
            self._missed += 1
            # With no joint readings to go stale, nothing above would notice.
            if self.armed and self.clock.now() - self._heard_s > _SILENCE_S:
                raise self._silent()
        return np.empty((0, len(self.ids)))

    def _counted(self, angles: Array) -> Array:
        return np.clip(self.scale.counts(angles), *self._ends).astype(int)

    def _silent(self) -> RobotFault:
        return RobotFault(
            f"stale: {self.TITLE} does not answer. Check its cable; a brown-out also silences it for a while"
        )
