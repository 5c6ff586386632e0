"""Slow a robot as its servos warm or its supply sags, and have it sit before a limit would drop it."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from robotrl.robot.battery import Battery
from robotrl.robot.spec import RobotSpec
from robotrl.robot.state import State
from robotrl.safety.estimates import best, marked
from robotrl.safety.limits import PAUSE_BELOW_STOP_C, Limits
from robotrl.types import Array

LEAST_PACE = 0.25
SIT_BELOW_STOP_C = 2.0
_WINDOW_S = 1.0  # of readings, so that no wild one and no single stride's dip counts
_JUDGED_EVERY_S = 0.2
_EASE_S = 2.0
_WEAK = 0.85  # of the supply that a gait was learnt on, below which the servos cannot keep up with it
_HEADROOM = 1.06  # over the voltage at which it sits, from which it slows at the latest


class Concern(NamedTuple):
    kind: str
    room: float  # 1 or more where it need not slow, and 0 where it must sit
    cause: str


class Governor:
    """`pace` is the share of a command that the robot may follow."""

    def __init__(self, spec: RobotSpec, limits: Limits, battery: Battery | None, learnt_at_v: float) -> None:
        self._names, self._period_s, self._battery = spec.model.names, spec.period_s, battery
        self.slow_c, self.sit_c = limits.stop_c - PAUSE_BELOW_STOP_C, limits.stop_c - SIT_BELOW_STOP_C
        least_v = limits.voltage_v[0]
        self._supply_v = least_v, max(_WEAK * learnt_at_v, _HEADROOM * least_v)
        self._seen: deque[State] = deque(maxlen=max(round(_WINDOW_S / spec.period_s), 5))
        self._judged_s = -math.inf
        self.pace, self.volts, self.temperature_c = 1.0, math.nan, np.full(len(self._names), math.nan)
        self.concern = Concern("", 1.0, "")

    @property
    def must_sit(self) -> bool:
        return self.concern.room <= 0

    @property
    def charge(self) -> float:
        return self._battery.charge(self.volts) if self._battery else math.nan

    def watch(self, reading: State) -> None:
        """It is called in every control period, powered or not."""
        self._seen.append(reading)
        if len(self._seen) >= 5 and reading.time_s >= self._judged_s + _JUDGED_EVERY_S:
            self._judged_s = reading.time_s
            self.concern = min(self._concerns(), key=lambda concern: concern.room)
        wanted = LEAST_PACE + (1 - LEAST_PACE) * max(self.concern.room, 0.0)
        self.pace += min(self._period_s / _EASE_S, 1.0) * (wanted - self.pace)

    def _concerns(self) -> list[Concern]:
        concerns, layout = [Concern("", 1.0, "")], self._seen[0].layout
        values = np.array([state.values for state in self._seen])
        if channel := best(layout, "temperature"):
            # A slow bus may not have read a servo's heat within the window.
            heat = _quantile(values[:, layout.slices[channel]], 0.5)
            self.temperature_c = heat = np.where(np.isnan(heat), self.temperature_c, heat)
            rooms = np.nan_to_num((self.sit_c - heat) / (self.sit_c - self.slow_c), nan=1.0)
            worst = int(rooms.argmin())
            cause = f"{self._names[worst]} is at {heat[worst]:.0f} °C{marked(channel)}"
            concerns.append(Concern("heat", rooms[worst], cause))
        if "voltage" in layout:
            # The servo at the far end of the wires is the first to reach the limit.
            self.volts = volts = float(np.fmin.reduce(_quantile(values[:, layout.slices["voltage"]], 0.3)))
            spans = {"supply": self._supply_v}
            if self._battery:
                spans["battery"] = self._battery.empty_v, self._battery.low_v
            for kind, (sit_v, slow_v) in spans.items() if math.isfinite(volts) else ():
                room = (volts - sit_v) / (slow_v - sit_v)
                concerns.append(Concern(kind, room, f"the {kind} is down to {volts:.1f} V"))
        return concerns


def _quantile(rows: Array, share: float) -> Array:
    """Of each column, leaving out missed readings. NumPy's own would take a twentieth of a control period."""
    ranks = (share * np.isfinite(rows).sum(axis=0)).astype(int)
    return np.asarray(np.sort(rows, axis=0)[ranks, np.arange(rows.shape[1])])
