"""What a motion asks of the servos' windings and the supply, and how long they can bear it.

A servo warms toward a rise that goes as its current squared. So a `current_ratio`, the highest of any servo's RMS
current over its continuous rating, says how long a motion can go on from cold.
"""

import math
from dataclasses import replace

import numpy as np

from robotrl.episode import Ending, Episode, Trace
from robotrl.robot.servo import ROOM_C
from robotrl.robot.spec import RobotModel
from robotrl.safety.estimates import best
from robotrl.types import Array

AIM = 0.95  # a search aims at this share of the ratio allowed, so that fresh trials stay within it
MARGIN = 0.88  # of the ratio that would just last: one robot draws up to a fifth more than the mean of many
_STEEPNESS = 4  # speed grows about as the current to the power 1.5, so going beyond the aim never pays


class CurrentMeter:
    def __init__(self, model: RobotModel, steady_after_s: float) -> None:
        self._steady_after_s, self._rating_a = steady_after_s, model.figure("continuous_current_a")
        self._supply_a_v = model.figure("stall_current_a") * model.figure("nominal_v")
        full_nm = model.figure("stall_torque_nm") + model.figure("coulomb_nm")
        self._duty_per_rad_s = model.figure("back_emf_nm_s") / full_nm

    def measures(self, trace: Trace) -> dict[str, float]:
        """For servos that report nothing, only the two that their estimated current gives."""
        if not (channel := best(trace.layout, "current")):
            return {}
        current = trace.resampled(channel, trace.times)
        # A trial that was stopped in its ramp has no steady part.
        steady = current[np.searchsorted(trace.times, min(self._steady_after_s, trace.times[-1] / 2)) :]
        rms_a = np.sqrt(np.einsum("ij,ij->j", steady, steady) / len(steady))
        found = {"rms_current_a": rms_a.max(), "current_ratio": (rms_a / self._rating_a).max()}
        if trace.layout.sizes.keys() >= set(needed := ("load", "velocity", "voltage")):
            load, speed, volts = (trace.resampled(channel, trace.times) for channel in needed)
            # The supply feeds each winding for its duty's share of the time.
            drawn = load * (load + speed * self._duty_per_rad_s) * self._supply_a_v / np.maximum(volts, 1.0)
            supply_a = drawn.sum(axis=1)
            power_w = (np.maximum(supply_a, 0) * volts.mean(axis=1))[-len(steady) :].mean()
            found |= {"peak_supply_a": supply_a.max(), "power_w": power_w}
        return dict(zip(found, np.round(list(found.values()), 4).tolist(), strict=True))


def allowed_ratio(
    model: RobotModel, stop_c: Array, endurance_s: float | None, margin: float = MARGIN
) -> float:
    """The rating itself, or as much more as lasts that long before any servo is at `stop_c`, less a margin."""
    warmed = 1.0 if endurance_s is None else -np.expm1(-endurance_s / model.figure("heat_time_s"))
    lasting = float(np.sqrt((stop_c - ROOM_C) / (model.figure("heat_rise_c") * warmed)).min())
    return min(lasting, 1.0) if endurance_s is None else margin * lasting


def endurance_s(model: RobotModel, stop_c: Array, ratio: float) -> float:
    """Infinite if the servos level off below `stop_c`."""
    rise_c, room_c = model.figure("heat_rise_c") * ratio**2, stop_c - ROOM_C
    hot = rise_c > room_c
    return float(
        (-model.figure("heat_time_s")[hot] * np.log1p(-room_c[hot] / rise_c[hot])).min(initial=math.inf)
    )


def discounted(episode: Episode, allowed: float) -> Episode:
    """A trial as a searcher should value it: what it gains by too much current counts for little."""
    beyond = episode.measures.get("current_ratio", 0.0) / (AIM * allowed)
    if beyond <= 1 or episode.ending is not Ending.FINISHED or episode.score is None:
        return episode
    share, trace = beyond**-_STEEPNESS, episode.trace
    return replace(
        episode,
        score=min(episode.score, share * episode.score),
        measures=episode.measures | {"undiscounted": episode.score},
        trace=trace and replace(trace, rewards=share * trace.rewards) if episode.score > 0 else trace,
    )
