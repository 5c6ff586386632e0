"""Dynamixel AX and MX servos. They have no watchdog, group read or current reading, and a goal switches them on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robotrl.robot.backend import Caps
from robotrl_drivers.buses.chain.driver import Chain
from robotrl_drivers.buses.chain.registers import gain_counts
from robotrl_drivers.buses.dynamixel1.registers import AX_SLOPE, DYNAMIXEL1, FULL_DUTY, most_drive


class Dynamixel1Servos(Chain):
    FAMILY = DYNAMIXEL1
    FIELDS = (*(name for name in Chain.FIELDS if name != "current"), "torque", "drive_cap")
    FAULT_MASK = sum(DYNAMIXEL1.faults)  # the other bits are about the last instruction
    REMARK = "load and current are estimated from each servo's drive and speed"

    def _switch_on(self, caps: Caps) -> None:
        servos, mx = [joint.servo for joint in self.model.joints], [kind.wraps for kind in self.kinds]
        self._marks = np.minimum(self._speed_counts(caps.speed_rad_s), 1023)
        self._set("margins", np.where(mx, 0, 0x0101))
        self._set("p_gain", [gain_counts(s, 254) if s.duty_per_gain else AX_SLOPE for s in servos])
        if ax := {id: AX_SLOPE for id, is_mx in zip(self.ids, mx, strict=True) if not is_mx}:
            self.bus.send(self.bus.group_write("other_slope", ax))
        drive = np.clip(FULL_DUTY * caps.drive, 1, list(map(most_drive, servos)))
        # A speed switches an AX on, as a goal does (Luos-io/Pyluos, issue 59), so neither may come first.
        self._hold(speed_cap=self._marks, drive_cap=drive)
        self._set("speed_cap", self._marks, energises=True)
        self._set("drive_cap", drive, energises=True)
        self._set("torque", 1, energises=True)

    def _watch_power(self, raw: Mapping[str, Any], heard: Any) -> None:
        if (shut_down := (raw["drive_cap"] == 0) & heard).any():
            raise self._tripped(int(shut_down.argmax()))
        super()._watch_power(raw, heard)
