"""Feetech STS servos. They have no watchdog, and writing a goal switches their torque on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robotrl.robot.backend import Caps
from robotrl_drivers.buses.chain.driver import Chain
from robotrl_drivers.buses.chain.registers import TICK_RAD
from robotrl_drivers.buses.feetech.registers import FEETECH, FINE_SPEED, OVERCURRENT

# A goal switches a tripped servo on again and wipes its fault bit, so a trip between a reading and the next
# goal would go unseen. The driver therefore applies the servo's own rule to its current, in half the time.
_OVERCURRENT_S = 1.0


class FeetechServos(Chain):
    FAMILY = FEETECH
    FIELDS = (*Chain.FIELDS, "torque")
    FAULT_MASK, HARMLESS_RELEASE = 0xFF, True  # to an AX or an MX, its torque switch's address is read-only

    def connect(self, period_s: float) -> tuple[float, float]:
        times = super().connect(period_s)
        ticks_per_s = [1 if servo.values["phase"] & FINE_SPEED else 50 for servo in self.found]
        self._rad_s = self.scale.direction * ticks_per_s * TICK_RAD
        self._most_current = np.array([servo.values["overcurrent_level"] for servo in self.found])
        return times

    def _switch_on(self, caps: Caps) -> None:
        self._marks = self._speed_counts(caps.speed_rad_s)
        self._set("acceleration", 0, energises=True)
        self._set("speed_cap", self._marks, energises=True)
        self._set("drive_cap", 1000 * caps.drive, energises=True)
        self._hold()
        self._set("torque", 1, energises=True)
        self._eased_s = np.full(len(self.ids), self.clock.now())  # when each last drew less than its most

    def _ticks(self, positions: Any) -> Any:
        return self._signed(positions, "position")

    def _watch_power(self, raw: Mapping[str, Any], heard: Any) -> None:
        super()._watch_power(raw, heard)
        now_s, high = self.clock.now(), raw["current"] & 0x7FFF >= self._most_current
        self._eased_s[~high & heard] = now_s
        if high.any() and (over := high & (now_s - self._eased_s > _OVERCURRENT_S)).any():
            raise self._faulted(int(over.argmax()), OVERCURRENT)
