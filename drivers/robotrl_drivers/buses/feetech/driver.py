"""Feetech STS servos. They have no watchdog, and writing a goal switches their torque on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robotrl.robot.backend import Caps
from robotrl.types import Array
from robotrl_drivers.buses.chain.driver import Chain
from robotrl_drivers.buses.chain.registers import TICK_RAD, TURN
from robotrl_drivers.buses.feetech.registers import FEETECH, FINE_SPEED, OVERCURRENT

# Every 16-bit word, read as a sign in bit 15 and a magnitude.
_SIGNED = np.concatenate([np.arange(2.0**15), -np.arange(2.0**15)])
# A goal switches a tripped servo on again and wipes its fault bit, so a trip between a reading and the next
# goal would go unseen. The driver therefore applies the servo's own rule to its current, in half the time.
_OVERCURRENT_S = 1.0


class FeetechServos(Chain):
    FAMILY = FEETECH
    FIELDS = (*Chain.FIELDS, "torque")
    FAULT_MASK = 0xFF

    def connect(self, period_s: float) -> tuple[float, float]:
        times = super().connect(period_s)
        self._speed_unit = np.array([1 if s.values["phase"] & FINE_SPEED else 50 for s in self.found])
        self._rad_s = self.scale.direction * self._speed_unit * TICK_RAD
        self._most_current = np.array([servo.values["overcurrent_level"] for servo in self.found])
        return times

    def command(self, command: Array) -> None:
        # A servo that has fallen silent may be rebooting, and a goal would arm it again with no caps.
        self.gate.send(self._goals("goal", self._goal_ticks(command), self.silent < 2))

    def _switch_on(self, caps: Caps) -> None:
        self._marks = self._speed_counts(caps.speed_rad_s, self._speed_unit)
        self._set("acceleration", 0, energises=True)
        self._set("speed_cap", self._marks, energises=True)
        self._set("drive_cap", 1000 * caps.drive, energises=True)
        self._hold()
        self._set("torque", 1, energises=True)
        self._eased_s = np.full(len(self.ids), self.clock.now())  # when each last drew less than its most

    def _fault_bits(self, index: int) -> int:
        return self._errors[index]  # every reply has them, and a release clears some

    def _ticks(self, positions: Any) -> Any:
        return _SIGNED[positions]

    def _decode(self, raw: Mapping[str, Any], out: Array) -> None:
        position, velocity, load, _, voltage, _ = out
        np.multiply(_SIGNED[raw["velocity"]], self._rad_s, out=velocity)
        # Sources disagree on the duty's sign, and on whether the current is the winding's or the supply's.
        # Neither is used: duty pushes toward the goal.
        ahead = (raw["goal"] - self.scale.zero) / self.scale.per_rad - position
        ahead -= TURN * TICK_RAD * np.rint(ahead / (TURN * TICK_RAD))
        duty = np.copysign((raw["duty"] & 0x3FF) * 0.001, ahead)
        np.multiply(self._load(duty, voltage, velocity), raw["torque"] == 1, out=load)

    def _watch_power(self, raw: Mapping[str, Any], heard: Any) -> None:
        super()._watch_power(raw, heard)
        if (limp := (raw["torque"] != 1) & heard).any():
            raise self._limp(int(limp.argmax()))
        now_s, high = self.clock.now(), raw["current"] & 0x7FFF >= self._most_current
        self._eased_s[~high & heard] = now_s
        if high.any() and (over := high & (now_s - self._eased_s > _OVERCURRENT_S)).any():
            raise self._faulted(int(over.argmax()), OVERCURRENT)
