"""Watch what a robot measures, from arming to release.

One reading never trips a limit, since real sensors give wild samples. Time beyond a limit is added up, and
leaks away at half that rate within it: so a real excursion trips even when its readings flicker.
"""

import math
from collections.abc import Collection

import numpy as np

from robotrl.core.errors import OutOfSight, RobotFault, SafetyStop
from robotrl.core.spec import RobotSpec
from robotrl.core.state import JOINT_CHANNELS, SENSOR_SLACK_M, State
from robotrl.safety.gauges import Gauges
from robotrl.safety.limits import SENSORS, Limits

_RATES = np.array([-0.5, 1.0])  # within a limit, and beyond it
_FAULTS = {
    "temperature": "Let it cool, and look for a jam",
    "voltage": "Check the supply and its wires",
}


class Monitor:
    def __init__(self, spec: RobotSpec, limits: Limits, first: State) -> None:
        self._spec, self._limits = spec, limits
        self._gauges = gauges = Gauges(spec, limits, first)
        self._spent_s = np.zeros_like(gauges.hold_s)
        self._now_s, self._gauged_s = first.time_s, self._spent_s + first.time_s
        self._half_s, self._trip_s = gauges.hold_s / 2, gauges.hold_s - 1e-9
        self._channels = sorted({channel for name in limits.watched for channel in SENSORS[name]})
        self._seen_s = np.full(len(first.values), first.time_s)
        self._frozen_s = 0.0
        self._top_speed = spec.model.top_speed_m_s
        self.held = first
        self.tripped: list[int] = []

    def check(self, state: State, ignore: Collection[str] = ()) -> None:
        """Take in a reading, and raise if a limit has been passed for long enough."""
        if "travel" in self._limits.watched:
            state = self._without_jump(state)
        whole = self._hold(state, ignore)
        excess = self._gauges.excess(state)
        for name in ignore:
            excess[self._gauges.places.get(name, slice(0))] = -1.0
        # A slow sensor's sample stands for the time since its last, but one sample is never enough.
        self._now_s = max(self._now_s, state.time_s)
        span = np.minimum(self._now_s - self._gauged_s, self._half_s)
        fresh = True if whole else ~np.isnan(excess)
        np.copyto(self._gauged_s, self._now_s, where=fresh)
        np.add(self._spent_s, span * _RATES.take(excess > 0), out=self._spent_s, where=fresh)
        np.maximum(self._spent_s, 0.0, out=self._spent_s)
        if np.count_nonzero(self._spent_s >= self._trip_s):
            self._trip()

    def _without_jump(self, state: State) -> State:
        """A location that the robot could not have reached is a flipped marker or a lost echo: no reading."""
        place = state.layout.slices["location"]
        reach_m = SENSOR_SLACK_M + self._top_speed * (state.time_s - self._seen_s[place.start])
        if not math.dist(state.values[place].tolist(), self.held.values[place].tolist()) > reach_m:
            return state
        values = state.values.copy()
        values[place] = math.nan
        if state.layout.has_pose:  # the same marker gave the heading
            values[state.layout.slices["heading"]] = math.nan
        return State(state.time_s, values, state.layout)

    def _hold(self, state: State, ignore: Collection[str]) -> bool:
        """Keep the newest value of every reading, and trip on any that is too old. True if none is missing."""
        max_stale_s = self._limits.settings.max_stale_s
        self._frozen_s = 0.0 if state.time_s > self.held.time_s else self._frozen_s + self._spec.period_s
        if self._frozen_s > max_stale_s:
            raise RobotFault("stale: the robot's clock has stopped. Check the link")
        fresh = np.isfinite(state.values)
        if np.count_nonzero(fresh) == len(fresh):
            self._seen_s.fill(state.time_s)
            self.held = state
            return True
        self._seen_s[fresh] = state.time_s
        self.held = State(state.time_s, np.where(fresh, state.values, self.held.values), state.layout)
        ages = State(state.time_s, state.time_s - self._seen_s, state.layout)
        stale = [channel for channel in self._channels if ages[channel].max() > max_stale_s]
        for channel in stale:
            if channel != "location":
                joint = self._spec.model.names[ages[channel].argmax()] if channel in JOINT_CHANNELS else None
                raise RobotFault(
                    f"stale: no {channel} reading from {joint or 'its sensor'} for "
                    f"{ages[channel].max():.2f} s. Check its cable and power; a brown-out also silences it for a while"
                )
        if stale and "travel" not in ignore:
            raise OutOfSight
        return False

    def _trip(self) -> None:
        over = self._spent_s >= self._trip_s
        # If the cause lasts while the robot parks, it trips again in half the time.
        np.copyto(self._spent_s, self._half_s, where=over)
        rule = next(rule for rule in self._gauges.rules if over[self._gauges.places[rule.name]].any())
        self.tripped = np.flatnonzero(over[self._gauges.places[rule.name]]).tolist()
        detail = rule.describe(self.held, self.tripped[0])
        if rule.name in _FAULTS:
            raise RobotFault(f"{rule.name}: {detail}. {_FAULTS[rule.name]}")
        raise SafetyStop(rule.name, detail)
