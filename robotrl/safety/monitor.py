"""Watch what a batch of robots measures, from arming to release. These are pure functions of a `Watch`.

One reading never trips a limit, since real sensors give wild samples. Time beyond a limit is added up, and
leaks away at half that rate within it: so a real excursion trips even when its readings flicker.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from robotrl.errors import OutOfSight, RobotFault, SafetyStop
from robotrl.robot.state import JOINT_CHANNELS, SENSOR_SLACK_M, States
from robotrl.safety.gauges import Gauges, distance_m
from robotrl.types import Array, Rows

_FAULTS = {
    "temperature": "Let it cool, and look for a jam",
    "voltage": "Check the supply and its wires",
}

Trip = SafetyStop | RobotFault | OutOfSight


class Watch(NamedTuple):
    """A row for each robot. A single column of times stands for all of them."""

    times_s: Array
    held: Array  # the newest value of every reading
    origin: Array  # and the first
    allowed: Array  # how far each gauge may be from its middle
    seen_s: Array  # when each reading last came
    gauged_s: Array  # and each gauge's
    spent_s: Array  # beyond each gauge's limit
    frozen_s: Array  # since the robot's clock last moved


def begun(gauges: Gauges, first: States) -> Watch:
    times, values = first.times_s[:, None], first.values
    allowed = gauges.allowed(values)
    return Watch(times, values, values, allowed, times, times, np.zeros_like(allowed), 0 * times)


def restarted(gauges: Gauges, watch: Watch, rows: Rows, first: States) -> Watch:
    """These robots begin anew, and the others go on."""
    anew = np.zeros((len(first.values), 1), dtype=bool)
    anew[rows] = True
    return Watch(*(np.where(anew, new, old) for new, old in zip(begun(gauges, first), watch, strict=True)))


def checked(
    gauges: Gauges, watch: Watch, reading: States, rows: Collection[int], ignore: Collection[str] = ()
) -> tuple[Watch, dict[int, Trip]]:
    """Take in a reading. Of these robots, one trips once it has passed a limit, or missed a reading, for long."""
    times, values, trips = reading.times_s[:, None], reading.values, dict[int, Trip]()
    frozen_s = watch.frozen_s
    if np.count_nonzero(stood := times <= watch.times_s) or np.count_nonzero(frozen_s):
        times, frozen_s = np.maximum(times, watch.times_s), (frozen_s + gauges.period_s) * stood
        stopped = np.flatnonzero(frozen_s > gauges.max_stale_s).tolist()
        trips |= dict.fromkeys(stopped, RobotFault("stale: the robot's clock has stopped. Check the link"))
    if "travel" in gauges.places:
        values = _without_jumps(gauges, watch, times, values)
    fresh = np.isfinite(values)
    whole = np.count_nonzero(fresh) == fresh.size
    held = values if whole else np.where(fresh, values, watch.held)
    seen_s = times if whole else np.where(fresh, times, watch.seen_s)
    excess = gauges.excess(values, watch.origin, watch.allowed)
    for name in ignore:
        excess[:, gauges.places.get(name, slice(0))] = -1.0
    beyond, spent_s, gauged_s = excess > 0, watch.spent_s, times
    if not whole or np.count_nonzero(beyond) or np.count_nonzero(spent_s):
        # A slow sensor's sample stands for the time since its last, but one sample is never enough.
        gained_s = np.minimum(times - watch.gauged_s, gauges.half_s) * (1.5 * beyond - 0.5)
        if not whole:
            missed = np.isnan(excess)
            gained_s, gauged_s = np.where(missed, 0.0, gained_s), np.where(missed, watch.gauged_s, times)
        spent_s = np.maximum(spent_s + gained_s, 0.0)
        if np.count_nonzero(over := spent_s >= gauges.trip_s):
            # If the cause lasts while the robot parks, it trips again in half the time.
            spent_s = np.where(over, gauges.half_s, spent_s)
            for row in set(over.nonzero()[0].tolist()).intersection(rows):
                trips.setdefault(row, _passed(gauges, over[row], held[row], watch.origin[row]))
    if not whole:
        trips |= _stale(gauges, times - seen_s, "travel" not in ignore)
    return Watch(times, held, watch.origin, watch.allowed, seen_s, gauged_s, spent_s, frozen_s), trips


def _without_jumps(gauges: Gauges, watch: Watch, times: Array, values: Array) -> Array:
    """A location that the robot could not have reached is a flipped marker or a lost echo: no reading."""
    layout = gauges.layout
    place = layout.slices["location"]
    moved_m = distance_m(values[:, place], watch.held[:, place])
    if not np.count_nonzero(moved_m > SENSOR_SLACK_M):
        return values
    unseen_s = (times - watch.seen_s)[:, min(place.start, watch.seen_s.shape[1] - 1)]
    jumped = moved_m > SENSOR_SLACK_M + gauges.top_speed * unseen_s
    if np.count_nonzero(jumped):
        values = values.copy()
        # The same marker gave the heading.
        for channel in ("location", "heading") if layout.has_pose else ("location",):
            values[jumped, layout.slices[channel]] = math.nan
    return values


def _stale(gauges: Gauges, ages_s: Array, located: bool) -> dict[int, Trip]:
    trips = dict[int, Trip]()
    for row in np.flatnonzero(ages_s[:, gauges.needed].max(axis=1, initial=0) > gauges.max_stale_s).tolist():
        for channel in gauges.channels:
            if (ages := ages_s[row, gauges.layout.slices[channel]]).max() <= gauges.stale_s[channel]:
                continue
            if channel != "location":
                source = gauges.names[ages.argmax()] if channel in JOINT_CHANNELS else "its sensor"
                trips[row] = RobotFault(
                    f"stale: no {channel} reading from {source} for {ages.max():.2f} s. "
                    "Check its cable and power; a brown-out also silences it for a while"
                )
                break
            if located:
                trips[row] = OutOfSight()
    return trips


def _passed(gauges: Gauges, over: np.ndarray, held: Array, origin: Array) -> Trip:
    rule = next(rule for rule in gauges.rules if over[gauges.places[rule.name]].any())
    joints = np.flatnonzero(over[gauges.places[rule.name]]).tolist()
    detail = gauges.describe(rule, held, origin, joints[0])
    if rule.name in _FAULTS:
        return RobotFault(f"{rule.name}: {detail}. {_FAULTS[rule.name]}")
    return SafetyStop(rule.name, detail, joints)
