"""Feetech SCS servos. They have no watchdog, group read, current reading or torque cap."""

from robotrl.robot.backend import Caps
from robotrl_drivers.buses.chain.driver import Chain
from robotrl_drivers.buses.scs.registers import SCS


class ScsServos(Chain):
    FAMILY = SCS
    FIELDS = (*(name for name in Chain.FIELDS if name != "current"), "torque")
    FAULT_MASK, CAPS_DRIVE, HARMLESS_RELEASE = 0xFF, False, True
    REMARK = "load and current are estimated from each servo's drive and speed"

    def _switch_on(self, caps: Caps) -> None:
        self._marks = self._speed_counts(caps.speed_rad_s)
        self._set("travel_time", 0, energises=True)
        self._set("speed_cap", self._marks, energises=True)
        self._hold()
        self._set("torque", 1, energises=True)
