"""The limits on motion, in the form that both the monitor and a planner read."""

from dataclasses import dataclass

from robotrl.types import Array


@dataclass(frozen=True)
class Envelope:
    """Arrays run joint by joint."""

    low_rad: Array
    high_rad: Array
    speed_rad_s: Array
    braking_rad_s2: Array  # how fast a joint under effort commands can count on being stopped
    reaction_s: float  # and how long it may take to begin
    max_load: float
    stall_load: float  # a joint is stalled above this load, at its nominal supply or more,
    still_rad_s: Array  # and below this speed
    max_tilt_rad: float
