"""LX-16A servos. Each goal and each reading is a frame of its own, so the readings take turns.

They have no watchdog, caps or fault bits, and report only position, voltage and temperature. Speed is taken from
successive positions. Load is taken from how far a servo is from where it would be with none, times its gain.
"""

import itertools
import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from robotrl.errors import RobotFault
from robotrl.robot.backend import Caps
from robotrl.types import Array
from robotrl_drivers.buses.base import Pace
from robotrl_drivers.buses.chain.driver import Chain
from robotrl_drivers.buses.hiwonder.registers import HIWONDER

_PER_SLOW_READING = 6  # in each round, one servo in so many also gives its temperature
_DELAY_S = 0.01  # of a servo's own, as the simulator assumes
_SPEED_S = 0.3  # positions further apart than this give no speed


class HiwonderServos(Chain):
    FAMILY, FIELDS = HIWONDER, ("position",)
    FAULT_MASK, CAPS_DRIVE, HARMLESS_RELEASE = 0, False, True
    REMARK = "speed, load and current are estimated from each servo's position and goal"

    @classmethod
    def round_reads(cls, count: int) -> int:
        return count + 2 + math.ceil(count / _PER_SLOW_READING)

    @classmethod
    def pace(cls, ids: Sequence[int], baud: int, period_s: float, share: float) -> Pace | None:
        pace = super().pace(ids, baud, period_s, share)
        return pace and pace._replace(lag_s=pace.lag_s / 2)  # each servo acts on its own frame

    def connect(self, period_s: float) -> tuple[float, float]:
        times, count = super().connect(period_s), len(self.ids)
        self._period_s, self._gain = period_s, self.model.figure("gain_per_rad")
        self._warm, self._switch, self._supply = (itertools.cycle(range(count)) for _ in range(3))
        self._due: deque[tuple[int, str]] = deque()
        self._angles_then, self._then_s = np.zeros(count), np.full(count, -math.inf)
        self._volts = float(self._nominal_v.min())
        self._follows_s = self._load_per_speed / self._gain + _DELAY_S + self._write_s / 2
        return times

    def _switch_on(self, caps: Caps) -> None:
        self._ticks_per_s = caps.speed_rad_s / self._tick_rad
        self._hold()
        self._set("torque", 1, energises=True)
        self._aim, self._free, self._free_s = self._held, self._held, self.clock.now()
        self._due.clear()

    def command(self, command: Array) -> None:
        # With no cap in the servo, each move is cut to a period's worth, and is given the time that it needs.
        stride = self._ticks_per_s * self._period_s
        self._follow()
        ahead = np.clip(self._goal_ticks(command) - self._aim, -stride, stride)
        self._aim = self._aim + ahead
        moves = np.rint(self._aim) + np.floor(1000 * abs(ahead) / self._ticks_per_s) * 2**16
        self.gate.send(self._goals("goal", moves, self.silent < 2))

    def read(self, deadline_s: float) -> Array:
        out = np.full((len(self.CHANNELS), len(self.ids)), math.nan)
        position, velocity, load, current, voltage, temperature = out
        load[:] = 0.0
        if not self.armed:
            everything = itertools.product(range(len(self.ids)), ("position", "temperature"))
            self._due = deque([(next(self._supply), "voltage"), *everything])
        asked: list[tuple[int, str]] = []
        while self._has_time(deadline_s, len(asked)) and (self._due or self.armed):
            if not self._due:
                self._due.extend(self._round())
            if self._due[0] in asked:
                break
            asked.append(self._due.popleft())
            index, name = asked[-1]
            spare_s = self._spare_s(deadline_s, max(self.round_reads(len(self.ids)) - len(asked), 0))
            if (value := self._reading(index, name, spare_s)) is None:
                continue
            if name == "position":
                position[index] = (value - self.scale.zero[index]) / self.scale.per_rad[index]
                apart_s, self._then_s[index] = self.clock.now() - self._then_s[index], self.clock.now()
                velocity[index] = (
                    (position[index] - self._angles_then[index]) / apart_s * (apart_s < _SPEED_S)
                )
                self._angles_then[index] = position[index]
                if self.armed:
                    load[index] = (
                        self._gain[index] * (self._follow()[index] - value) / self.scale.per_rad[index]
                    )
            elif name == "voltage":
                voltage[:] = self._volts = value * self.FAMILY.volts_per_count  # they share one supply
            elif name == "temperature":
                temperature[index] = value
        # A position that was missed is tried again at once, so that two losses do not make it stale.
        missed = [n for n, name in asked if name == "position" and 0 < self.silent[n] < 3]
        self._due.extendleft((index, "position") for index in missed if (index, "position") not in self._due)
        supply = np.clip(self._volts / self._nominal_v, 0.8, 1.15)  # a wild voltage must not make a load
        load[:] = np.clip(load, -1, 1) * supply + 0 * position
        np.multiply(load, self._stall_a, out=current)
        return out

    def _follow(self) -> Array:
        """Where each servo would now be with no load, in ticks."""
        passed_s, self._free_s = self.clock.now() - self._free_s, self.clock.now()
        self._free = self._aim + (self._free - self._aim) * np.exp(-passed_s / self._follows_s)
        return np.asarray(self._free)

    def _round(self) -> list[tuple[int, str]]:
        count = len(self.ids)
        warm = [(next(self._warm), "temperature") for _ in range(math.ceil(count / _PER_SLOW_READING))]
        others = [(next(self._supply), "voltage"), (next(self._switch), "torque")]
        return [*((index, "position") for index in range(count)), *warm, *others]

    def _reading(self, index: int, name: str, spare_s: float) -> int | None:
        """After a miss the torque switch is read first. That shows a reboot, and lets a late reply go by."""
        for each in ("torque", name) if self.silent[index] and name != "torque" else (name,):
            register = self.FAMILY[each]
            if not (reply := self._ask(self.ids[index], register.address, register.size, spare_s)):
                self.silent[index] += 1
                self.lost[self.model.names[index]] += 1
                return None
            value = register.unpack(reply.data, register.address)
            if each == "torque" and self.armed and not value:
                raise self._unpowered(index)
        self.silent[index] = 0
        return value

    def _unpowered(self, index: int) -> RobotFault:
        return self._rebooted(index) if self.silent[index] else self._limp(index)
