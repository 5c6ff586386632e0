"""Any board that prints its readings as lines on a serial port of its own."""

import math
import re
from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from robotrl.errors import InputError
from robotrl.options import Options
from robotrl.robot.sensor import Sensor, Site
from robotrl.robot.spec import RobotModel
from robotrl_drivers.sensors.fields import Fields
from robotrl_drivers.sensors.numbers import last_digit, value, words_in

_MAX_LINE = 500
_BOOT_S = 5.0
_UNREAD_S = 0.6  # lines that have waited this long are history
_WAKE_EVERY_S = 2.0  # opening the port reboots an Arduino, which misses what it is sent meanwhile
_WOKEN_S = 20.0  # a woken IMU may calibrate itself first
_PROMPT = re.compile(rb"\b(?:press|send|hit|type|enter)\b[^\r\n]*\b(?:key|char|character)\b", re.IGNORECASE)
# For "nothing in range", the VL53L0X gives 8190 or 8191, and Pololu's library 65535 on a time-out.
_NO_RANGE_MM = (8190, 8191, 65535)
# A tilt that is printed in coarser steps than this can stay the same through a gentle trial.
_FINE_RAD, _COARSE_FROZEN_S = math.radians(0.15), 30.0


class LinesOptions(Options):
    port: str
    baud: PositiveInt = 115_200
    fields: tuple[str, ...] = Field(min_length=1)
    scale: dict[str, float] = Field(default_factory=dict)
    mount_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    max_range_m: PositiveFloat | None = None
    frozen_s: PositiveFloat | None = None
    wake: str | None = Field(default=None, coerce_numbers_to_str=True)
    before_trial: str | None = None
    wait_s: NonNegativeFloat = 10.0


class Lines(Sensor):
    Options = LinesOptions

    def __init__(self, model: RobotModel, options: Any) -> None:
        super().__init__(model, options)
        self._fields = Fields(options.fields, model, "fields", options.mount_deg)
        self.channels, self.partly = self._fields.channels, self._fields.partly
        for name in options.scale.keys() - set(options.fields):
            raise InputError(f"{name} is not among the fields", "scale")
        self._scales = [options.scale.get(name, 1.0) for name in options.fields]
        self._units = [abs(a * b) for a, b in zip(self._scales, self._fields.factors, strict=True)]
        self._ranges = [at for at, name in enumerate(options.fields) if name.startswith("range")]
        self._tilts = [at for at, name in enumerate(options.fields) if name.startswith(("roll", "pitch"))]
        if options.max_range_m and not self._ranges:
            raise InputError("there is no range among the fields", "max_range_m")
        self.frozen_s = options.frozen_s or _COARSE_FROZEN_S

    def open(self, site: Site) -> None:
        super().open(site)
        self._link = site.open_port(self.options.port, self.options.baud)
        self._pending: bytes | None = None  # None until a line's end shows where the next begins
        self._last_line, self._heard, self._read_s = b"", b"", -math.inf
        self._told_of_range = False
        try:
            first = self._first_reading()
        except BaseException:
            self._link.close()
            raise
        if "gravity" in first and self.model.mount_m is None and first["gravity"][2] > -0.5:
            site.operator.say(
                f"By {self._link.name}, the robot is on its side or its back. If it is upright, say in `mount_deg` "
                "how the IMU is mounted: [180, 0, 0] is upside down."
            )

    def _first_reading(self) -> dict[str, list[float]]:
        """Wait for the board to start. It is sent nothing unless `wake` is set, or it asks for a key."""
        clock, wake = self.site.clock, self.options.wake
        began_s, patience_s = clock.now(), _BOOT_S
        wake_s = began_s + _WAKE_EVERY_S / 2 if wake is not None else math.inf
        while not (reading := self.read()):
            if _PROMPT.search(self._heard) or clock.now() >= wake_s:
                self._link.write((wake or "").encode() + b"\n")
                self._heard, patience_s = b"", _WOKEN_S
                wake_s = clock.now() + _WAKE_EVERY_S if wake is not None else math.inf
            if clock.now() > began_s + patience_s:
                seen = f"Its last line was {self._last_line[:80]!r}" if self._last_line else "No line came"
                raise InputError(
                    f"{self._link.name} printed no line of {len(self._scales)} numbers in {patience_s:g} s. {seen}. "
                    "Check its baud rate and `fields`, and print a decimal point, not a comma. "
                    "If it waits to be sent something, set `wake`",
                    "hardware.sensors",
                )
            clock.sleep_until(clock.now() + 0.02)
        return reading

    def begin(self) -> None:
        if self.options.before_trial is not None:
            self._link.write(self.options.before_trial.encode() + b"\n")
            self.site.clock.sleep_until(self.site.clock.now() + self.options.wait_s)

    def read(self) -> dict[str, list[float]]:
        data, now_s = self._link.read(0.0), self.site.clock.now()
        self._heard = (self._heard + data)[-_MAX_LINE:]
        if now_s - self._read_s > _UNREAD_S:
            # The system's buffer may hold many reads' worth; a board that floods must not hold us here.
            for _ in range(100):
                if not self._link.read(0.0):
                    break
            data, self._pending = b"", None
        self._read_s = now_s
        *lines, rest = re.split(rb"[\r\n]", (self._pending or b"") + data)
        if self._pending is None and not lines:
            return {}
        whole = lines[self._pending is None :]
        self._pending = rest if len(rest) <= _MAX_LINE else None
        for line in filter(None, reversed(whole)):
            self._last_line = line
            if len(line) <= _MAX_LINE and (words := words_in(line, len(self._scales))):
                return self._reading(words)
        return {}

    def _reading(self, words: list[str]) -> dict[str, list[float]]:
        numbers = [value(word) for word in words]
        for at in self._ranges:
            metres = numbers[at] * self._units[at]
            if (
                metres <= 0
                or metres > (self.options.max_range_m or math.inf)
                or any(abs(1000 * metres - code) < 0.5 for code in _NO_RANGE_MM)
            ):
                numbers[at] = math.nan
                if not self._told_of_range:
                    self._told_of_range = True
                    self.site.operator.say(
                        f"{self._link.name} printed {words[at]} for {self.options.fields[at]}: nothing is in its range."
                    )
        if self.options.frozen_s is None and self.frozen_s > Sensor.frozen_s:
            steps = [
                last_digit(words[at]) * self._units[at] for at in self._tilts if not math.isnan(numbers[at])
            ]
            if min(steps, default=math.inf) < _FINE_RAD:
                self.frozen_s = Sensor.frozen_s
        return self._fields.spread(n * scale for n, scale in zip(numbers, self._scales, strict=True))

    def close(self) -> None:
        self._link.close()
